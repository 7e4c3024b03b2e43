"""The set-ups of a project: what must happen before the first `torch.cuda.is_available()`.

That call starts the driver. After it, a change of `CUDA_VISIBLE_DEVICES` has no effect, and a
forked child cannot use CUDA.
"""

import ast
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from devport.index.modules import computes_imports
from devport.index.packaging import is_library
from devport.index.project import FileSet, Project
from devport.index.symbols import Symbols, are_whole
from devport.semantic.branches import is_under_main, loops_around
from devport.semantic.calls import is_method
from devport.semantic.names import argument, call_of, called_word, is_constant, method_of, qualified
from devport.syntax.tree import (
    Function,
    Module,
    function_of,
    module_of,
    own_nodes,
    parent,
    statement_of,
    walk,
    word_of,
)
from devport_codemods.gpu import environment

FORKS = ("Process", "Pool", "ProcessPoolExecutor", "fork", "start_processes")
FORK_NAME = re.compile(rf"(?:{'|'.join(FORKS)})(?:\(|\)| as )".encode())
RUN_BY_LOADERS = re.compile(rb"def (?:__getitem__|__iter__|\w*collate\w*|worker_init\w*)\(")
RUNS_IN_POOL = re.compile(r"i?(star)?map\w*|apply\w*|submit")
NEVER_FORKS = re.compile(rb"""(get_context|set_start_method)\(\s*(method=)?["'](spawn|forks)""")
USES_GPU = re.compile(rb"(?i)cuda|device|gpu|torch\.load")
HOOKS = re.compile(r"__(?!init__)\w+__|forward|run|setup|prepare_data")
DISPATCHERS = (("Fire", r"{}\(\)"), ("globals", r"{}\(\)[\[.]"), ("getattr", r"{}\([^()]*\)\("))
MAX_WORKER_FUNCTIONS = 24

Finder = Callable[[Symbols, Module], Iterator[ast.AST]]


class Setup(NamedTuple):
    path: str
    function: int  # the first line of the function that holds it; 0 at the top level
    line: int  # its last line, or that of the loop around it
    is_direct: bool  # and not a call that leads to one
    is_prompt: bool  # made before any of the project's modules is imported
    calls_before: frozenset[bytes]


class Setups(NamedTuple):
    found: list[Setup]
    not_followed: frozenset[bytes]  # the functions that lead to one, whose calls are not listed


class Chain(NamedTuple):
    """The set-ups of one function, and the calls that lead to them."""

    setups: Setups
    # The files at whose top level it begins, and whether only as a script. None for anywhere.
    entries: frozenset[tuple[str, bool]] | None


def setups_around(symbols: Symbols, path: str) -> Setups:
    """Those that can happen in a process that has this file."""
    project = symbols.project
    program, loaders = project.program_of(path), project.loaders_of(path)

    def chains() -> list[Chain]:
        finders: dict[Finder, Iterable[str]] = {
            environment.writes: environment.files_that_may_write(program),
            _forks: _files_that_may_fork(project, program),
            _loaders: _files_with_loaders(project, program),
        }
        return [
            chain
            for find, paths in finders.items()
            for each in paths
            for chain in project.fact((find, each), partial(_chains_from, symbols, each, find))
        ]

    parts = [
        each.setups
        for each in project.fact((Chain, program), chains)
        if each.entries is None
        or any(entry in (loaders if is_main else program) for entry, is_main in each.entries)
    ]
    names = frozenset(name for each in parts for name in each.not_followed)
    return Setups([setup for each in parts for setup in each.found], names)


def calls_in(text: bytes) -> frozenset[bytes]:
    return frozenset(re.findall(rb"(?<!def )\b(\w+)\(", text))


def _chains_from(symbols: Symbols, path: str, find: Finder) -> list[Chain]:
    project = symbols.project
    modules = list(project.modules([path]))
    by_function: dict[ast.AST, list[ast.AST]] = {}
    for node in (node for module in modules for node in find(symbols, module)):
        by_function.setdefault(function_of(node) or node, []).append(node)
    if not are_whole(modules, [path]):
        anywhere = Setup(path, 0, sys.maxsize, True, False, calls_in(project.text(path)))
        return [Chain(Setups([anywhere], frozenset()), None)]
    # A function that chooses the GPU is there to be called first, if only by a script not yet here.
    is_for_anybody = find is environment.writes
    return [_chain(symbols, each, is_for_anybody) for each in by_function.values()]


def _chain(symbols: Symbols, starts: list[ast.AST], is_for_anybody: bool) -> Chain:
    project, nodes, is_open = symbols.project, list(starts), False
    followed, opened, not_followed = set[ast.AST](), {module_of(starts[0]).path}, set[bytes]()
    for node in nodes:
        function = function_of(node)
        is_open = is_open or isinstance(function, ast.Lambda)
        if isinstance(function, Function) and function not in followed:
            followed.add(function)
            is_far = not project.are_few(more := opened.union(symbols.files_naming(function)))
            if is_far or (references := symbols.references(function)) is None:
                not_followed.add(symbols.invoked_as(function).name.encode())
            else:
                opened, is_unused = more, is_for_anybody and not references
                is_open = (
                    is_open or is_unused or _may_be_called_unseen(project, function, references)
                )
                nodes += references
    tops = (each for each in nodes if function_of(each) is None)
    entries = frozenset((module_of(each).path, is_under_main(each)) for each in tops)
    found = [_setup(project, each, each in starts) for each in nodes]
    return Chain(
        Setups(found, frozenset(not_followed)), None if is_open or not_followed else entries
    )


def _may_be_called_unseen(project: Project, function: Function, seen: list[ast.expr]) -> bool:
    path = module_of(function).path
    is_hook = is_method(function) and (not seen or HOOKS.fullmatch(function.name))
    if function.decorator_list or is_hook or is_library(project, path):
        return True
    loaders = project.loaders_of(path)
    is_looked_up = loaders.naming(function.name, r"""["']{}["']""")
    return function.name.startswith("test") or bool(
        is_looked_up or any(loaders.naming(word, pattern) for word, pattern in DISPATCHERS)
    )


def _setup(project: Project, node: ast.AST, is_direct: bool) -> Setup:
    function, module = function_of(node), module_of(node)
    line = getattr([statement_of(node), *loops_around(node)][-1], "end_lineno", 0)
    first = function.lineno if function else 0
    is_prompt = function is None and not imports_project(project, module, line)
    before = module.source.text[module.source.line_starts[first] : module.source.span(node)[0]]
    return Setup(module.path, first, line, is_direct, is_prompt, calls_in(before))


def imports_project(project: Project, module: Module, before: float = math.inf) -> bool:
    """Whether the file imports any of the project's modules, or may do so by a computed name."""
    statements = module.statements_on(n for n in module.source.lines_with(b"import") if n < before)
    aliases = (each for s in statements for each in own_nodes(s) if isinstance(each, ast.alias))
    return computes_imports(module.source.text) or any(map(project.files_imported_by, aliases))


def _files_that_may_fork(project: Project, program: FileSet) -> Iterator[str]:
    modules = ("multiprocess", "ProcessPool", "os.fork", "import fork")
    paths = {p for word in modules for p in program.containing(word, FORK_NAME.pattern.decode())}
    return (path for path in sorted(paths) if not NEVER_FORKS.search(project.text(path)))


def _forks(symbols: Symbols, module: Module) -> Iterator[ast.AST]:
    for name in _names_of_forks(module):
        if call := call_of(name):
            yield from [call] if _may_use_gpu(symbols, list(_workers(call))) else []
        elif isinstance(subclass := parent(name), ast.ClassDef):
            yield subclass
            yield from symbols.references(subclass) or []


def _names_of_forks(module: Module) -> Iterator[ast.AST]:
    for node in module.nodes_near(FORK_NAME.pattern):
        if word_of(node) in FORKS and not re.search(r"psutil|dummy", qualified(node)):
            is_renamed = isinstance(node, ast.alias) and node.asname
            yield from module.mentions(getattr(node, "asname", "")) if is_renamed else [node]


def _files_with_loaders(project: Project, program: FileSet) -> list[str]:
    """A `DataLoader` forks too, which matters if some data set of the program uses the GPU."""
    paths = program.containing("cuda", RUN_BY_LOADERS.pattern.decode() + r"(?s:.{0,3000}?)cuda")
    hooks = (
        module.source.of(statement)
        for module in project.modules(paths)
        for statement in module.statements_on(module.lines_matching(RUN_BY_LOADERS.pattern))
    )
    uses_gpu = any(re.search(rb"""\.cuda\(|["']cuda""", each) for each in hooks)
    return program.naming("num_workers", "DataLoader") if uses_gpu else []


def _loaders(symbols: Symbols, module: Module) -> Iterator[ast.AST]:
    counts = (each for each in module.mentions("num_workers") if isinstance(each, ast.keyword))
    yield from (parent(each) for each in counts if not is_constant(each.value, 0))


def _workers(fork: ast.Call) -> Iterator[ast.expr]:
    """The functions that a process or a pool is given."""
    given = [argument(fork, "target"), argument(fork, "initializer")]
    if "Pool" in qualified(fork.func) + called_word(fork):
        for node in walk(function_of(fork) or module_of(fork).tree):
            if isinstance(node, ast.Call) and method_of(node):
                given += (
                    [argument(node, "func", 0)] if RUNS_IN_POOL.fullmatch(called_word(node)) else []
                )
    for each in filter(None, given):
        is_partial = isinstance(each, ast.Call) and called_word(each) == "partial" and each.args
        yield each.args[0] if isinstance(each, ast.Call) and is_partial else each


def _may_use_gpu(symbols: Symbols, workers: list[ast.expr]) -> bool:
    found = [symbols.declarations(each) for each in workers]
    if not found or not all(found):
        return True
    functions = [each for declared in found for each in declared]
    for function in functions:
        is_too_far = len(functions) > MAX_WORKER_FUNCTIONS
        if is_too_far or USES_GPU.search(module_of(function).source.of(function)):
            return True
        for call in (node for node in walk(function) if isinstance(node, ast.Call)):
            callees = symbols.declarations(call.func) or symbols.callees(call)
            functions += [each for each in callees if each not in functions]
    return False
