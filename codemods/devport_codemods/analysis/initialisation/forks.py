"""Where a program forks a worker that may use the GPU."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator

from devport.index.fields import is_named_like_settings
from devport.index.project import FileSet, Project, lasting
from devport.index.symbols import Symbols
from devport.semantic.bindings import assigned_value
from devport.semantic.calls import is_self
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
    Module,
    class_of,
    function_of,
    last_identifier,
    module_of,
    parent,
    walk,
)
from devport.syntax.words import children_of
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.syntax import find, is_loaded, of_type
from devport_codemods.analysis.workers.launches import LOADER_ARGUMENTS, Kind, Launch, Launches
from devport_codemods.analysis.workers.payloads import Code, parts_of
from devport_codemods.data.torch_api import called

FORKS = ("Process", "Pool", "ProcessPoolExecutor", "fork", "start_processes")
RUNS_IN_POOL = re.compile(r"i?(star)?map\w*|apply\w*|submit")
CALLED_IMPLICITLY = ("__getitem__", "__getitems__", "__iter__", "__next__", "__call__", "forward")
STARTED_BY = {"Process": ("start",), "ProcessPoolExecutor": ("submit", "map")}
MAX_PARTS = 5000
HOOKS = ("collate_fn", "worker_init_fn")


def files_that_may_fork(program: FileSet) -> Iterator[str]:
    with_module = set(program.matching(r"multiprocess(ing)?|ProcessPool\w*|fork"))
    return filter(with_module.__contains__, program.mentioning(*FORKS))


def processes(symbols: Symbols, module: Module) -> Iterator[ast.AST]:
    choices = calls_to(module, "get_context", "set_start_method")
    if any(text_of(argument(call, "method", 0)) in ("spawn", "forkserver") for call in choices):
        return
    for name in _names_of_forks(module):
        if call := call_of(name):
            found = [symbols.declarations(worker) for worker in _workers(call)]
            roots = [declaration for declared in found for declaration in declared]
            if not found or not all(found) or _may_reach(symbols, roots, _names_gpu, lambda c: [c]):
                yield from (call, *_starts(call))
        elif isinstance(subclass := parent(name), ast.ClassDef):
            yield subclass
            yield from symbols.references(subclass) or []


def _names_of_forks(module: Module) -> Iterator[ast.AST]:
    for node in module.containing(*FORKS):
        if last_identifier(node) in FORKS and not re.search(r"psutil|dummy", qualified(node)):
            is_renamed = isinstance(node, ast.alias) and node.asname
            yield from module.mentions(getattr(node, "asname", "")) if is_renamed else [node]


def _starts(fork: ast.Call) -> Iterator[ast.Call]:
    """A pool forks as it is made, but a process and an executor only when they are put to work."""
    words = STARTED_BY.get(called(fork).rpartition(".")[2] or called_word(fork), ())
    calls = find(ast.Call, function_of(fork) or module_of(fork).tree) if words else ()
    return (c for c in calls if called_word(c) in words and function_of(c) is function_of(fork))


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


def _names_gpu(function: ast.AST) -> bool:
    guesses = (heuristics.names_gpu, heuristics.names_device)
    is_named = any(heuristics.any_word(guess, function) for guess in guesses)
    return is_named or "torch.load" in map(qualified, walk(function))


def files_with_loaders(project: Project, program: FileSet) -> list[str]:
    """A `DataLoader` forks too, which matters if some worker of the program uses the GPU."""
    paths = program.matching(r"\w*DataLoader\w*")
    giving = sorted({*paths, *program.mentioning(*HOOKS)}) if paths else []
    return paths if any(_gives_gpu_code(project, path) for path in giving) else []


def loaders(symbols: Symbols, module: Module) -> Iterator[ast.AST]:
    """Where they are made, and where they are iterated, which is when they fork."""
    launches = Launches(symbols.project)
    counts = of_type(ast.keyword, module.mentions("num_workers"))
    calls = [parent(count) for count in counts if not is_constant(count.value, 0)]
    found = launches.in_files([module.path])
    calls += [launch.call for launch in found if launch.kind is Kind.LOADER]
    for call in of_type(ast.Call, dict.fromkeys(calls)):
        yield call
        yield from (start for start, _ in launches.starts(Launch(call, Kind.LOADER, False)))


@lasting
def _gives_gpu_code(project: Project, path: str) -> bool:
    """Whether the file gives a loader something that uses the GPU."""
    launches, program = Launches(project), project.program_of(path)
    given = [pair for module in project.modules([path]) for pair in _given_to_loaders(module)]
    found = [(word, parts_of([value], launches, MAX_PARTS)) for word, value in given]
    if any(len(parts) >= MAX_PARTS or _run_uses_gpu(launches, parts) for _, parts in found):
        return True
    # A data set often comes from a registry, in full or in part, so any of them may be given.
    patterns = ["__getitems?__|__iter__"]
    hooks = (parts for word, parts in found if word in HOOKS)
    if not all(any(isinstance(part, Code) for part in parts) for parts in hooks):
        patterns.append(heuristics.LOADER_HOOKS)
    candidates = ((other, p) for p in patterns for other in program.matching(p, Role.FUNCTION))
    return any(_has_gpu_code(project, *candidate) for candidate in candidates)


def _given_to_loaders(module: Module) -> Iterator[tuple[str, ast.expr]]:
    given: list[tuple[str, ast.expr | None]] = []
    renamed = (alias.asname for alias in module.nodes[ast.alias] if "DataLoader" in alias.name)
    for call in calls_to(module, "DataLoader", *filter(None, renamed)):
        given += [(word, argument(call, word, position)) for word, position in LOADER_ARGUMENTS]
        given += [("", keyword.value) for keyword in call.keywords if keyword.arg is None]
    for hook in module.containing(*HOOKS):
        is_keyword = isinstance(hook, ast.keyword)
        value = getattr(hook, "value", None) if is_keyword else assigned_value(hook)
        given += [] if is_loaded(hook) else [(last_identifier(hook), value)]
    pairs = dict.fromkeys(given)
    return ((word, value) for word, value in pairs if value and not is_constant(value, None))


@lasting
def _has_gpu_code(project: Project, path: str, pattern: str) -> bool:
    """Whether a function in the file whose name matches uses the GPU."""
    launches = Launches(project)

    def may_be_given(function: ast.FunctionDef) -> bool:
        """What wraps a loader has an `__iter__` too."""
        if function.name != "__iter__" or not (owner := class_of(function)):
            return True
        return any("Iter" in ast.unparse(base) for base in launches.symbols.bases(owner))

    modules, matches = project.modules([path]), re.compile(pattern).fullmatch
    found = (f for m in modules for f in m.find(ast.FunctionDef, where=lambda f: matches(f.name)))
    return _run_uses_gpu(launches, [function for function in found if may_be_given(function)])


def _run_uses_gpu(launches: Launches, parts: list[ast.AST]) -> bool:
    """Whether the code among the parts of what a worker is sent does so."""
    symbols, sent = launches.symbols, set(parts)

    def is_use(node: ast.AST) -> bool:
        if not isinstance(node, ast.Call):
            return _is_cuda(node) and not isinstance(parent(node), ast.arguments | ast.Compare)
        if called_word(node) == "cuda" or re.fullmatch(r"torch\.cuda\.\w*Tensor", called(node)):
            return True
        device = argument(node, "device", 0 if called_word(node) == "to" else None)
        return device is not None and may_be_gpu(device)

    def may_be_gpu(device: ast.AST) -> bool:
        trail = [device]
        for value in trail:
            holder = value.value if isinstance(value, ast.Attribute) else None
            if holder and is_self(holder) and class_of(value) in sent:
                # Another object of the class may be given a GPU, and stay in this process.
                steps = [p for p in parts if _is_cuda(p) or called(p) == "torch.device"]
            elif holder and not (
                is_self(holder) or qualified(holder) or is_named_like_settings(holder)
            ):
                steps = []  # as `x.device`, which starts nothing
            elif isinstance(value, ast.IfExp | ast.JoinedStr) or called(value) == "torch.device":
                steps = children_of(value)
            else:
                steps = [step.value for step in launches.reaching.definitions(value) if step.value]
            trail += [step for step in steps if step not in trail]
            if _is_cuda(value):
                return True
        return False

    def methods(class_: ast.ClassDef) -> list[ast.AST]:
        line = symbols.mro(class_)
        return [method for word in CALLED_IMPLICITLY for method in symbols.member(line, word)]

    roots = [part for part in parts if isinstance(part, Code)]
    return _may_reach(symbols, roots, lambda function: any(map(is_use, walk(function))), methods)


def _is_cuda(node: ast.AST) -> bool:
    return text_of(node).startswith("cuda")


def _may_reach(
    symbols: Symbols,
    roots: Iterable[ast.AST],
    test: Callable[[ast.AST], bool],
    parts_of: Callable[[ast.ClassDef], list[ast.AST]],
) -> bool:
    """Whether the test holds of code that these may run, or there is too much of it to tell."""
    found, opened = list(dict.fromkeys(roots)), set[str]()
    for root in found:
        for code in parts_of(root) if isinstance(root, ast.ClassDef) else [root]:
            opened.add(path := module_of(code).path)
            if not symbols.project.can_search(opened, path) or test(code):
                return True
            for node in walk(code):
                found += [other for other in _named_by(symbols, node) if other not in found]
    return False


def _named_by(symbols: Symbols, node: ast.AST) -> list[ast.AST]:
    """A function counts if it is only passed on, as to `map`."""
    if isinstance(node, ast.Call):
        return list(symbols.callees(node, guess=called_word(node) != "to"))
    is_whole = is_loaded(node) and not isinstance(parent(node), ast.Attribute | ast.Subscript)
    return symbols.declarations(node) if is_whole else []
