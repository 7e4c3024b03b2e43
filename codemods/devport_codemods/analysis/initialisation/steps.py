"""A project's initialisation steps: what must happen before the first `torch.cuda.is_available()`.

That call starts the driver. After it, a change of `CUDA_VISIBLE_DEVICES` has no effect, and a
forked child cannot use CUDA.
"""

import ast
import math
import re
import sys
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from devport.index.distance import are_few
from devport.index.modules import computes_imports
from devport.index.packaging import is_library
from devport.index.project import FileSet, Project, lasting
from devport.index.symbols import Symbols, are_whole
from devport.semantic.branches import is_under_main, loops_around
from devport.semantic.calls import is_method
from devport.semantic.names import (
    argument,
    call_of,
    called_word,
    calls_to,
    is_constant,
    method_of,
    qualified,
    text_of,
)
from devport.semantic.summary import Role
from devport.syntax.tree import (
    Function,
    Module,
    function_of,
    last_identifier,
    module_of,
    once_per_node,
    parent,
    start_of,
    statement_of,
    walk,
)
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.initialisation import environment
from devport_codemods.analysis.syntax import find, of_type
from devport_codemods.data.torch_api import EXTERNAL

FORKS = ("Process", "Pool", "ProcessPoolExecutor", "fork", "start_processes")
RUNS_IN_POOL = re.compile(r"i?(star)?map\w*|apply\w*|submit")
DISPATCHERS = ("Fire", "globals", "getattr")
MAX_WORKER_FUNCTIONS = 24


class Step(NamedTuple):
    path: str
    function: int  # the first line of the function that holds it; 0 at the top level
    line: int  # its last line, or that of the loop around it
    is_direct: bool  # and not a call that leads to one
    is_prompt: bool  # made before any of the project's modules is imported
    calls_before: frozenset[str]


class Chain(NamedTuple):
    """The initialisation steps of one function, and the calls that lead to them."""

    found: list[Step]
    not_followed: frozenset[str]  # the functions that lead to one, whose calls are not listed
    # The files at whose top level it begins, and whether only as a script. None for anywhere.
    entries: frozenset[tuple[str, bool]] | None


class Steps(NamedTuple):
    """Those that can happen in a process that has a certain file."""

    own: list[tuple[int, int]]  # the function and the line of each in that file
    not_followed: frozenset[str]
    has_any: bool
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
        frozenset().union(*(chain.not_followed for chain in chains)),
        bool(found),
        is_one_late=not all(step.is_prompt for step in others),
        is_one_imported=any(project.may_be_imported(step.path) for step in others),
    )


@lasting
def is_called_before_a_step(project: Project, path: str, name: str) -> bool:
    chains = _chains_around(project, path)
    return any(name in step.calls_before for chain in chains for step in chain.found)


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
        "forks": _files_that_may_fork(program),
        "loaders": _files_with_loaders(project, program),
    }
    pairs = ((start, kind) for kind, paths in starts.items() for start in paths)
    return [chain for pair in pairs for chain in _chains_from(project, *pair)]


def calls_between(module: Module, start: tuple[int, int], end: tuple[int, int]) -> frozenset[str]:
    calls, starts = _calls_in_order(module.tree)
    return frozenset(calls[bisect_left(starts, start) : bisect_left(starts, end)])


@once_per_node
def _calls_in_order(tree: ast.Module) -> tuple[list[str], list[tuple[int, int]]]:
    calls = sorted(module_of(tree).nodes[ast.Call], key=start_of)
    return list(map(called_word, calls)), list(map(start_of, calls))


@lasting
def _chains_from(project: Project, path: str, kind: str) -> list[Chain]:
    find = {"environment": environment.writes, "forks": _forks, "loaders": _loaders}[kind]
    symbols = Symbols(project, EXTERNAL)
    modules = list(project.modules([path]))
    by_function: dict[ast.AST, list[ast.AST]] = {}
    for node in (node for module in modules for node in find(symbols, module)):
        by_function.setdefault(function_of(node) or node, []).append(node)
    if not are_whole(modules, [path]):
        anywhere = Step(path, 0, sys.maxsize, True, False, frozenset(project.summary(path).words))
        return [Chain([anywhere], frozenset(), None)]
    # A function that chooses the GPU is there to be called first, if only by a script not yet here.
    is_for_anybody = find is environment.writes
    return [_chain(symbols, starts, is_for_anybody) for starts in by_function.values()]


def _chain(symbols: Symbols, starts: list[ast.AST], is_for_anybody: bool) -> Chain:
    project, nodes, is_open = symbols.project, list(starts), False
    followed, opened, not_followed = set[ast.AST](), {module_of(starts[0]).path}, set[str]()
    for node in nodes:
        function = function_of(node)
        is_open = is_open or isinstance(function, ast.Lambda)
        if isinstance(function, Function) and function not in followed:
            followed.add(function)
            is_far = not are_few(more := opened.union(symbols.files_naming(function)))
            if is_far or (references := symbols.references(function)) is None:
                not_followed.add(symbols.invoked_as(function).name)
            else:
                opened, is_open = more, is_open or (is_for_anybody and not references)
                is_open = is_open or _may_be_called_unseen(project, function, references)
                nodes += references
    tops = (part for part in nodes if function_of(part) is None)
    entries = frozenset((module_of(top).path, is_under_main(top)) for top in tops)
    found = [_step(project, part, part in starts) for part in nodes]
    return Chain(found, frozenset(not_followed), None if is_open or not_followed else entries)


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
    before = calls_between(module, (first + 1, 0), start_of(node))
    return Step(module.path, first, line, is_direct, is_prompt, before)


def imports_project(project: Project, module: Module, before: float = math.inf) -> bool:
    """Whether the file imports any of the project's modules, or may do so by a computed name."""
    aliases = module.find(ast.alias, where=lambda alias: alias.lineno < before)
    is_computed = computes_imports(project.summary(module.path))
    return is_computed or any(map(project.files_imported_by, aliases))


def _files_that_may_fork(program: FileSet) -> Iterator[str]:
    with_module = set(program.matching(r"multiprocess(ing)?|ProcessPool\w*|fork"))
    return filter(with_module.__contains__, program.mentioning(*FORKS))


def _forks(symbols: Symbols, module: Module) -> Iterator[ast.AST]:
    choices = calls_to(module, "get_context", "set_start_method")
    if any(text_of(argument(call, "method", 0)) in ("spawn", "forkserver") for call in choices):
        return
    for name in _names_of_forks(module):
        if call := call_of(name):
            yield from [call] if _may_use_gpu(symbols, list(_workers(call))) else []
        elif isinstance(subclass := parent(name), ast.ClassDef):
            yield subclass
            yield from symbols.references(subclass) or []


def _names_of_forks(module: Module) -> Iterator[ast.AST]:
    for node in module.containing(*FORKS):
        if last_identifier(node) in FORKS and not re.search(r"psutil|dummy", qualified(node)):
            is_renamed = isinstance(node, ast.alias) and node.asname
            yield from module.mentions(getattr(node, "asname", "")) if is_renamed else [node]


def _files_with_loaders(project: Project, program: FileSet) -> list[str]:
    """A `DataLoader` forks too, which matters if some data set of the program uses the GPU."""
    moving = set(program.matching("cuda(:.*)?", Role.CALLED | Role.STRING))
    paths = filter(moving.__contains__, program.matching(heuristics.RUN_BY_LOADERS, Role.FUNCTION))
    if not any(_hooks_use_gpu(project, path) for path in paths):
        return []
    with_loaders = set(program.matching(r"\w*DataLoader\w*"))
    return [path for path in program.mentioning("num_workers") if path in with_loaders]


@lasting
def _hooks_use_gpu(project: Project, path: str) -> bool:
    functions = (f for module in project.modules([path]) for f in module.find(ast.FunctionDef))
    hooks = (hook for hook in functions if re.fullmatch(heuristics.RUN_BY_LOADERS, hook.name))
    return any(called_word(n) == "cuda" or text_of(n).startswith("cuda") for n in walk(*hooks))


def _loaders(symbols: Symbols, module: Module) -> Iterator[ast.AST]:
    counts = of_type(ast.keyword, module.mentions("num_workers"))
    yield from (parent(count) for count in counts if not is_constant(count.value, 0))


def _workers(fork: ast.Call) -> Iterator[ast.expr]:
    """The functions that a process or a pool is given."""
    given = [argument(fork, "target"), argument(fork, "initializer")]
    if "Pool" in qualified(fork.func) + called_word(fork):
        for node in walk(function_of(fork) or module_of(fork).tree):
            if method_of(node) and RUNS_IN_POOL.fullmatch(called_word(node)):
                given.append(argument(node, "func", 0))
    for worker in filter(None, given):
        is_partial = called_word(worker) == "partial" and getattr(worker, "args", None)
        yield worker.args[0] if isinstance(worker, ast.Call) and is_partial else worker


def _uses_gpu(function: ast.AST) -> bool:
    guesses = (heuristics.names_gpu, heuristics.names_device)
    is_named = any(heuristics.any_word(guess, function) for guess in guesses)
    return is_named or "torch.load" in map(qualified, walk(function))


def _may_use_gpu(symbols: Symbols, workers: list[ast.expr]) -> bool:
    found = [symbols.declarations(worker) for worker in workers]
    if not found or not all(found):
        return True
    functions = [declaration for declared in found for declaration in declared]
    for function in functions:
        is_too_far = len(functions) > MAX_WORKER_FUNCTIONS
        if is_too_far or _uses_gpu(function):
            return True
        for call in find(ast.Call, function):
            callees = symbols.declarations(call.func) or symbols.callees(call)
            functions += [callee for callee in callees if callee not in functions]
    return False
