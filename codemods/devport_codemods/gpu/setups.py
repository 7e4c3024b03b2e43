"""The set-ups of a project: what must happen before the first `torch.cuda.is_available()`.

That call starts the driver. After it, a change of `CUDA_VISIBLE_DEVICES` has no effect, and a
forked child cannot use CUDA.
"""

import ast
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from devport.index.project import Project
from devport.index.symbols import Symbols
from devport.semantic.branches import loops_around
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

DRIVER_VARIABLE = r"CUDA_(?!HOME|PATH|ROOT|ARCH|VERSION)[A-Z_]+"
MAY_BE_WRITTEN = re.compile(
    rf"""{DRIVER_VARIABLE}(?:["']\s*(?:\]\s*=[^=]|[,:\r\n])|=| \d)""".encode()
)
NOTEBOOK_MAGIC = re.compile(rf"%(?:set_)?env\s+{DRIVER_VARIABLE}".encode())
FORKS = ("Process", "Pool", "ProcessPoolExecutor", "fork", "start_processes")
FORK_NAME = re.compile(rf"(?:{'|'.join(FORKS)})(?:\(|\)| as )".encode())
RUN_BY_LOADERS = re.compile(rb"def (?:__getitem__|__iter__|\w*collate\w*|worker_init\w*)\(")
RUNS_IN_POOL = re.compile(r"i?(star)?map\w*|apply\w*|submit")
NEVER_FORKS = re.compile(rb"""(get_context|set_start_method)\(\s*(method=)?["'](spawn|forks)""")
USES_GPU = re.compile(rb"(?i)cuda|device|gpu|torch\.load")


class Setup(NamedTuple):
    path: str
    function: int  # the first line of the function that holds it; 0 at the top level
    line: int  # its last line, or that of the loop around it
    is_direct: bool  # and not a call that leads to one
    is_prompt: bool  # made before any of the project's modules is imported
    calls_before: frozenset[bytes]


def find_setups(symbols: Symbols) -> Iterator[Setup]:
    project = symbols.project
    pending = [(node, True) for node in (*_writes(project), *_forks(symbols), *_loaders(project))]
    followed: set[ast.AST] = set()
    for node, is_direct in pending:
        function, module = function_of(node), module_of(node)
        line = getattr([statement_of(node), *loops_around(node)][-1], "end_lineno", 0)
        first = function.lineno if function else 0
        is_prompt = function is None and not imports_project(project, module, line)
        before = module.source.text[module.source.line_starts[first] : module.source.span(node)[0]]
        calls = frozenset(re.findall(rb"(?<!def )\b(\w+)\(", before))
        yield Setup(module.path, first, line, is_direct, is_prompt, calls)
        is_far = not is_direct and project.is_large
        if isinstance(function, Function) and function not in followed and not is_far:
            followed.add(function)
            pending += [(each, False) for each in symbols.references(function) or []]


def imports_project(project: Project, module: Module, before: float = math.inf) -> bool:
    """Whether the file imports any of the project's modules, or may do so by a computed name."""
    statements = module.statements_on(n for n in module.source.lines_with(b"import") if n < before)
    aliases = (each for s in statements for each in own_nodes(s) if isinstance(each, ast.alias))
    is_computed = re.search(rb"import_module|__import__|runpy", module.source.text)
    return bool(is_computed) or any(map(project.files_imported_by, aliases))


def _writes(project: Project) -> Iterator[ast.AST]:
    paths = (each for each in project.containing(b"CUDA_") if _may_write(project.text(each)))
    for module in project.modules(paths):
        yield from module.statements_on(module.lines_matching(NOTEBOOK_MAGIC.pattern))
        for node in module.nodes_near(MAY_BE_WRITTEN.pattern):
            is_key = isinstance(node, ast.Constant | ast.keyword)
            if is_key and re.fullmatch(DRIVER_VARIABLE, word_of(node)):
                yield from filter(_is_written_key, _uses_of(node))


def _may_write(text: bytes) -> bool:
    return b"env" in text and bool(MAY_BE_WRITTEN.search(text))


def _uses_of(key: ast.AST) -> list[ast.AST]:
    holder = parent(key)
    is_named = isinstance(holder, ast.Assign)
    return module_of(key).mentions(word_of(holder.targets[0])) if is_named else [key]


def _is_written_key(key: ast.AST) -> bool:
    holder = parent(key)
    if isinstance(holder, ast.Subscript):
        return not isinstance(holder.ctx, ast.Load) and "environ" in ast.unparse(holder.value)
    call = parent(holder) if isinstance(holder, ast.Dict) else holder
    is_setter = called_word(call) in ("putenv", "unsetenv", "setdefault", "update", "pop", "setenv")
    return is_setter and "env" in ast.unparse(call.func)


def _forks(symbols: Symbols) -> Iterator[ast.AST]:
    project = symbols.project
    modules = (b"multiprocess", b"ProcessPool", b"os.fork", b"import fork")
    texts = {path: project.text(path) for word in modules for path in project.containing(word)}
    paths = (p for p, t in texts.items() if FORK_NAME.search(t) and not NEVER_FORKS.search(t))
    for module in project.modules(paths):
        for name in _names_of_forks(module):
            if call := call_of(name):
                yield from [call] if _may_use_gpu(symbols, list(_workers(call))) else []
            elif isinstance(heir := parent(name), ast.ClassDef):
                yield heir
                yield from symbols.references(heir) or []


def _names_of_forks(module: Module) -> Iterator[ast.AST]:
    for node in module.nodes_near(FORK_NAME.pattern):
        if word_of(node) in FORKS and not re.search(r"psutil|dummy", qualified(node)):
            is_renamed = isinstance(node, ast.alias) and node.asname
            yield from module.mentions(getattr(node, "asname", "")) if is_renamed else [node]


def _loaders(project: Project) -> Iterator[ast.AST]:
    """A `DataLoader` forks too, which matters if some data set of the project uses the GPU."""
    paths = (p for p in project.containing(b"cuda") if _is_near(b"cuda", project.text(p)))
    hooks = (
        s
        for m in project.modules(paths)
        for s in m.statements_on(m.lines_matching(RUN_BY_LOADERS.pattern))
    )
    if any(re.search(rb"""\.cuda\(|["']cuda""", module_of(each).source.of(each)) for each in hooks):
        for module in project.modules(project.matching("num_workers", r"DataLoader")):
            counts = (
                each for each in module.mentions("num_workers") if isinstance(each, ast.keyword)
            )
            yield from (parent(each) for each in counts if not is_constant(each.value, 0))


def _is_near(word: bytes, text: bytes) -> bool:
    return any(
        word in text[each.end() : each.end() + 3000] for each in RUN_BY_LOADERS.finditer(text)
    )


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
        is_too_far = len(functions) > symbols.project.max_files
        if is_too_far or USES_GPU.search(module_of(function).source.of(function)):
            return True
        for call in (node for node in walk(function) if isinstance(node, ast.Call)):
            callees = symbols.declarations(call.func) or symbols.callees(call)
            functions += [each for each in callees if each not in functions]
    return False
