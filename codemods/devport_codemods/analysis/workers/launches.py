"""The calls that start workers, and where a loader's workers start."""

import ast
import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from devport.index.definitions import ReachingDefinitions
from devport.index.flow import Flow
from devport.index.project import Project
from devport.index.solver import Solver
from devport.index.symbols import Symbols
from devport.semantic.bindings import EveryBranch
from devport.semantic.branches import is_under_main
from devport.semantic.definitions import Topic
from devport.semantic.names import (
    argument,
    call_of,
    call_taking,
    called_word,
    calls_to,
    is_constant,
    method_of,
    text_of,
)
from devport.semantic.summary import Role
from devport.syntax.tree import Module, module_of, parent
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.syntax import arguments_of, entries_of
from devport_codemods.data import processes
from devport_codemods.data.torch_api import EXTERNAL, called

WORDS = (
    "DataLoader",
    "Manager",
    "Pool",
    "Process",
    "ProcessPoolExecutor",
    "spawn",
    "start_processes",
)
EVERYTHING = Topic(lambda word: True, clue=".*", intrinsic=frozenset(["data"]), needs_hint=False)
MULTIPROCESSING = re.compile(r"(torch\.)?multiprocessing\.((pool|context|spawn)\.)?(?P<word>\w+)")
LOADER_ARGUMENTS = (("dataset", 0), ("collate_fn", 6), ("worker_init_fn", 10))
HOLDS = ast.Assign | ast.AnnAssign | ast.Return | ast.IfExp | ast.Compare | ast.If | ast.BoolOp
CONTAINERS = ast.Dict | ast.DictComp | ast.List | ast.ListComp | ast.Tuple


class Kind(Enum):
    """This says when the workers start, and what they are sent."""

    LOADER = auto()
    POOL = auto()
    EXECUTOR = auto()  # it starts a worker only when it is given a task
    PROCESS = auto()


class Launch(NamedTuple):
    """This is a call that starts workers, or makes the object that does."""

    call: ast.Call
    kind: Kind
    is_certain: bool  # with the default options


class Launches:
    """This follows any value, whereas the analyses of devices follow only those about devices."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.symbols = Symbols(project, EXTERNAL)
        self.reaching = ReachingDefinitions(self.symbols, EVERYTHING, EveryBranch(), Solver())
        self.flow = Flow(self.symbols, self.reaching.definitions)

    def files_in_program(self, path: str) -> list[str]:
        program = self.project.program_of(path)
        loaders = set(program.mentioning("DataLoader"))
        starting = program.mentioning("multiprocessing", "ProcessPoolExecutor", role=Role.ANY)
        return sorted(loaders | set(starting).intersection(program.mentioning(*WORDS)))

    def in_files(self, paths: Iterable[str]) -> Iterator[Launch]:
        for module in self.project.modules(paths):
            yield from self._in_module(module)

    def _in_module(self, module: Module) -> list[Launch]:
        imports = (alias for alias in module.nodes[ast.alias] if alias.name in WORDS)
        renamed = [alias.asname for alias in imports if alias.asname]
        return list(filter(None, map(self.of, calls_to(module, *WORDS, *renamed))))

    def of(self, call: ast.Call) -> Launch | None:
        if processes.LOADER.fullmatch(called(call)):
            count = argument(call, "num_workers", 5)
            may_be_unpacked = any(keyword.arg is None for keyword in call.keywords)
            if is_constant(count, 0) or not (count or may_be_unpacked):
                return None
            if self._forks(argument(call, "multiprocessing_context")):
                return None
            counts = [count] if count else list(self._unpacked_counts(call))
            is_certain = bool(counts) and all(map(self._is_positive, counts))
            return Launch(call, Kind.LOADER, is_certain)
        if re.fullmatch(r"concurrent\.futures\.(process\.)?ProcessPoolExecutor", called(call)):
            forks = self._forks(argument(call, "mp_context", 1))
            return None if forks else Launch(call, Kind.EXECUTOR, True)
        word = self._word_in_multiprocessing(call)
        if word not in WORDS or self._forks(argument(call, "start_method", 5)):
            return None
        return Launch(call, Kind.POOL if word in ("Pool", "Manager") else Kind.PROCESS, True)

    def chooses_fork(self, path: str) -> bool:
        """Whether the program asks for `fork`, which macOS has too."""
        paths = self.project.program_of(path).mentioning("set_start_method")
        calls = (c for m in self.project.modules(paths) for c in calls_to(m, "set_start_method"))
        return {text_of(argument(call, "method", 0)) for call in calls} == {"fork"}

    def sent_by(self, launch: Launch) -> list[ast.expr]:
        """The expressions whose values are pickled for the workers."""
        call = launch.call
        if launch.kind is Kind.LOADER:
            return list(filter(None, (argument(call, *slot) for slot in LOADER_ARGUMENTS)))
        given = arguments_of(call)
        if launch.kind is Kind.PROCESS:
            return given
        for task in self._tasks_of(call):
            # A callback runs in the parent.
            keywords = (kw for kw in task.keywords if not heuristics.is_callback(kw.arg or ""))
            given += task.args[: None if launch.kind is Kind.EXECUTOR else 3]
            given += [keyword.value for keyword in keywords]
        return given

    def starts(self, launch: Launch) -> Iterator[tuple[ast.expr, bool]]:
        """The expressions at which its workers may start, each with whether they surely do."""
        call = launch.call
        if launch.kind is Kind.LOADER:
            yield from self._iterations(launch)
        elif launch.kind is Kind.EXECUTOR:
            yield from ((task, True) for task in self._tasks_of(call))
        elif called_word(call) == "Process":
            yield call, not all(map(is_under_main, calls_to(module_of(call), "start")))
        else:
            yield call, True

    def _iterations(self, launch: Launch) -> Iterator[tuple[ast.expr, bool]]:
        for use in self.flow.aliases(launch.call, lambda _: True, _carried):
            holder, taken = parent(use), call_taking(use)
            word = called_word(taken[0]) if taken else ""
            is_looped = isinstance(holder, ast.For | ast.comprehension) and holder.iter is use
            if is_looped or word in processes.ITERATING or word == "fit":
                yield use, launch.is_certain
            elif taken and not list(_carried(use)):
                if word not in ("len", "print") and not self.symbols.callees(taken[0]):
                    yield use, False
            elif isinstance(holder, ast.Attribute):
                if call_of(holder):
                    yield use, launch.is_certain and holder.attr == "__iter__"
            elif not isinstance(holder, HOLDS | CONTAINERS) and not list(_carried(use)):
                yield use, False

    def _tasks_of(self, pool: ast.Call) -> Iterator[ast.Call]:
        def entered(value: ast.expr) -> Iterator[ast.expr]:
            if isinstance(item := parent(value), ast.withitem) and item.optional_vars:
                yield from self.flow.reads_of(item.optional_vars, None)

        for use in self.flow.aliases(pool, lambda _: True, entered):
            method = parent(use)
            is_task = isinstance(method, ast.Attribute) and method.attr in processes.TASK_METHODS
            if is_task and (task := call_of(method)):
                yield task

    def _word_in_multiprocessing(self, call: ast.Call) -> str:
        if found := MULTIPROCESSING.fullmatch(called(call)):
            return found["word"]
        method = method_of(call)
        if not method or method[1] not in ("Pool", "Process"):
            return ""
        contexts = self.reaching.roots(method[0])
        is_context = all(called_word(context) == "get_context" for context in contexts)
        return method[1] if contexts and is_context and not self._forks(method[0]) else ""

    def _forks(self, context: ast.expr | None) -> bool:
        roots = self.reaching.roots(context) if context else []
        return any(text_of(argument(root, "method", 0) or root) == "fork" for root in roots)

    def _unpacked_counts(self, call: ast.Call) -> Iterator[ast.expr]:
        """Of `**kwargs`. A dictionary that names none stands for itself, which is no number."""
        for keyword in (named for named in call.keywords if named.arg is None):
            for root in self.reaching.roots(keyword.value):
                pairs = entries_of(root) if type(root) is ast.Dict else ()
                counts = (value for key, value in pairs if text_of(key) == "num_workers")
                yield next(counts, None) or argument(root, "num_workers") or keyword.value

    def _is_positive(self, count: ast.AST, depth: int = 0) -> bool:
        def is_positive(root: ast.AST) -> bool:
            word, given = called_word(root), getattr(root, "args", [])
            if word in ("int", "min", "max") and given and depth < 3:
                answers = [self._is_positive(value, depth + 1) for value in given]
                return any(answers) if word == "max" else all(answers)
            value = root.value if isinstance(root, ast.Constant) else None
            return word == "cpu_count" or (type(value) is int and value > 0)

        roots = self.reaching.roots(count)
        return bool(roots) and all(map(is_positive, roots))


def _carried(loader: ast.expr) -> Iterator[ast.expr]:
    """Into a container, out of it again, and through `enumerate` and its like."""
    holder = parent(loader)
    if isinstance(holder, CONTAINERS) and not isinstance(parent(holder), ast.Return):
        is_unpacked = isinstance(getattr(parent(holder), "targets", [None])[0], ast.Tuple)
        yield from [] if is_unpacked else [holder]
    elif isinstance(holder, ast.Subscript) and holder.value is loader:
        yield holder
    elif (taken := call_taking(loader)) and called_word(taken[0]) in processes.WRAPPING_ITERATORS:
        yield taken[0]
