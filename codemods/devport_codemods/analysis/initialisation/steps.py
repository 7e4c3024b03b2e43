"""A project's initialisation steps: what must happen before the first `torch.cuda.is_available()`.

That call starts the driver. After it, a change of `CUDA_VISIBLE_DEVICES` has no effect, and a
forked child cannot use CUDA.
"""

import ast
import math
import sys
from typing import NamedTuple

from devport.index.modules import computes_imports
from devport.index.packaging import is_library
from devport.index.project import Project, lasting
from devport.index.symbols import Symbols, are_whole
from devport.semantic.branches import is_under_main, loops_around
from devport.semantic.calls import is_method
from devport.semantic.names import (
    call_of,
    called_word,
    calls_to,
)
from devport.semantic.summary import Role
from devport.syntax.tree import (
    Function,
    Module,
    function_of,
    module_of,
    parent,
    statement_of,
)
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.initialisation import environment, forks
from devport_codemods.data.torch_api import EXTERNAL

DISPATCHERS = ("Fire", "globals", "getattr")


class Step(NamedTuple):
    path: str
    function: int  # the first line of the function that holds it; 0 at the top level
    line: int  # its last line, or that of the loop around it
    is_direct: bool  # and not a call that leads to one
    is_prompt: bool  # made before any of the project's modules is imported


class Chain(NamedTuple):
    """The initialisation steps of one function, and the calls that lead to them."""

    found: list[Step]
    is_truncated: bool  # not all of those calls are listed
    # The files at whose top level it begins, and whether only as a script. None for anywhere.
    entries: frozenset[tuple[str, bool]] | None


class Steps(NamedTuple):
    """Those that can happen in a process that has a certain file."""

    own: list[tuple[int, int]]  # the function and the line of each in that file
    is_truncated: bool
    # Of the direct ones in other files:
    is_one_late: bool
    is_one_imported: bool


@lasting
def steps_around(project: Project, path: str) -> Steps:
    chains = _chains_around(project, path)
    found = [step for chain in chains for step in chain.found]
    others = [step for step in found if step.is_direct and step.path != path]
    return Steps(
        [(step.function, step.line) for step in found if step.path == path],
        any(chain.is_truncated for chain in chains),
        is_one_late=not all(step.is_prompt for step in others),
        is_one_imported=any(project.may_be_imported(step.path) for step in others),
    )


def _chains_around(project: Project, path: str) -> list[Chain]:
    program, loaders = project.program_of(path), project.loaders_of(path)
    return [
        chain
        for chain in _chains_in_program(project, project.representative(path))
        if chain.entries is None
        or any(entry in (loaders if is_main else program) for entry, is_main in chain.entries)
    ]


@lasting
def _chains_in_program(project: Project, path: str) -> list[Chain]:
    program = project.program_of(path)
    starts = {
        "environment": environment.files_that_may_write(program),
        "forks": forks.files_that_may_fork(program),
        "loaders": forks.files_with_loaders(project, program),
    }
    pairs = ((start, kind) for kind, paths in starts.items() for start in paths)
    return [chain for pair in pairs for chain in _chains_from(project, *pair)]


@lasting
def _chains_from(project: Project, path: str, kind: str) -> list[Chain]:
    finders = {"environment": environment.writes, "forks": forks.processes}
    find = finders.get(kind, forks.loaders)
    symbols = Symbols(project, EXTERNAL)
    modules = list(project.modules([path]))
    by_function: dict[ast.AST, list[ast.AST]] = {}
    for node in (node for module in modules for node in find(symbols, module)):
        by_function.setdefault(function_of(node) or node, []).append(node)
    if not are_whole(modules, [path]):
        anywhere = Step(path, 0, sys.maxsize, True, False)
        return [Chain([anywhere], False, None)]
    # A function that chooses the GPU is there to be called first, if only by a script not yet here.
    is_for_anybody = find is environment.writes
    return [_chain(symbols, starts, is_for_anybody) for starts in by_function.values()]


def _chain(symbols: Symbols, starts: list[ast.AST], is_for_anybody: bool) -> Chain:
    project, nodes, is_open = symbols.project, list(starts), False
    origin = module_of(starts[0]).path
    followed, opened, is_truncated = set[ast.AST](), {origin}, False
    for node in nodes:
        function = function_of(node)
        is_open = is_open or isinstance(function, ast.Lambda)
        if isinstance(function, Function) and function not in followed:
            followed.add(function)
            is_far = not project.can_search(
                more := {*opened, *symbols.files_naming(function)}, origin
            )
            if is_far or (references := symbols.references(function)) is None:
                is_truncated = True
            else:
                opened, is_open = more, is_open or (is_for_anybody and not references)
                is_open = is_open or _may_be_called_unseen(project, function, references)
                nodes += references
    tops = (part for part in nodes if function_of(part) is None)
    entries = frozenset((module_of(top).path, is_under_main(top)) for top in tops)
    found = [_step(project, part, part in starts) for part in nodes]
    return Chain(found, is_truncated, None if is_open or is_truncated else entries)


def _may_be_called_unseen(project: Project, function: Function, seen: list[ast.expr]) -> bool:
    path = module_of(function).path
    is_hook = is_method(function) and (not seen or heuristics.is_hook(function.name))
    if function.decorator_list or is_hook or is_library(project, path):
        return True
    loaders = project.loaders_of(path)
    is_looked_up = loaders.mentioning(function.name, role=Role.STRING)
    if heuristics.may_be_a_test(function.name) or is_looked_up:
        return True
    paths = loaders.mentioning(*DISPATCHERS, role=Role.CALLED)
    return any(_dispatches(project, path) for path in paths)


@lasting
def _dispatches(project: Project, path: str) -> bool:
    """Whether the file calls a function whose name is known only when it runs."""
    for call in (c for module in project.modules([path]) for c in calls_to(module, *DISPATCHERS)):
        word = called_word(call)
        is_indexed = isinstance(parent(call), ast.Subscript | ast.Attribute)
        if {"Fire": not call.args, "globals": is_indexed, "getattr": call_of(call)}[word]:
            return True
    return False


def _step(project: Project, node: ast.AST, is_direct: bool) -> Step:
    function, module = function_of(node), module_of(node)
    line = getattr([statement_of(node), *loops_around(node)][-1], "end_lineno", 0)
    first = function.lineno if function else 0
    is_prompt = function is None and not imports_project(project, module, line)
    return Step(module.path, first, line, is_direct, is_prompt)


def imports_project(project: Project, module: Module, before: float = math.inf) -> bool:
    """Whether the file imports any of the project's modules, or may do so by a computed name."""
    aliases = module.find(ast.alias, where=lambda alias: alias.lineno < before)
    is_computed = computes_imports(project.summary(module.path))
    return is_computed or any(map(project.files_imported_by, aliases))
