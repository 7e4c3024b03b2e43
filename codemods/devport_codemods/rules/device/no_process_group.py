import ast
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from devport.errors import CannotFix
from devport.evidence import Failure
from devport.fixing.edits import AddElse, Edit, Wrap, stands_alone
from devport.rule import Hazard
from devport.semantic.branches import is_under_main, loops_around, within_scope
from devport.semantic.exits import leaves
from devport.semantic.names import argument, call_of, called_word, calls_to, has_unpacking, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import (
    Function,
    ancestors,
    block_of,
    dotted,
    function_of,
    module_of,
    parent,
    scope_of,
    start_of,
    statement_of,
    walk,
)
from devport_codemods.analysis.guards import tests_over
from devport_codemods.analysis.model import GPU_COUNTS
from devport_codemods.analysis.syntax import find, is_elif, is_stored, of_type
from devport_codemods.analysis.values.domain import Cause
from devport_codemods.analysis.workers.launches import Kind
from devport_codemods.data.processes import COLLECTIVES, GROUP_MAKERS, NO_GROUP
from devport_codemods.data.torch_api import called
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import CpuPathRule
from devport_codemods.templates.device_helpers import INIT_CPU_GROUP, recognise

INIT = "init_process_group"
ERRORS = ({"ValueError"}, {"RuntimeError"})
MAX_CALLERS = 4


class NoProcessGroup(CpuPathRule):
    """The process group is made only with a GPU, and a collective is called without one too.

    `all_reduce`, `barrier`, `get_rank`, `DistributedSampler` and `DistributedDataParallel` all
    raise without a group. The fix makes one on the CPU, with `gloo`. It repeats the call if that
    names its ranks. Otherwise a helper joins the launcher's group, or makes one of one process.

    Where a run fails for want of a group and no GPU check is seen to skip it, `port` calls the
    helper just before the failing line. A program that starts its own processes gets no helper,
    as it could not tell their ranks.

    ```diff
     if torch.cuda.is_available():
         dist.init_process_group("nccl", init_method=url, rank=rank, world_size=size)
    +else:
    +    dist.init_process_group("gloo", init_method=url, rank=rank, world_size=size)
     dist.all_reduce(total)
    ```
    """

    code = "DP609"
    name = "no-process-group"
    suggestion = 'Call `init_process_group("gloo")` when there is no GPU.'
    precondition = (
        "No call of `init_process_group` runs without a GPU, and a collective does so whatever the "
        "options, or a run shows that it raises."
    )
    error_pattern = NO_GROUP
    names = (INIT,)
    role = Role.CALLED

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        if self.context.program.mentioning(*GROUP_MAKERS) or node not in self._inits:
            return
        if any(self.runs(init) or _is_in_helper(init) for init in self._inits):
            return
        if use := self._sure_use():
            yield from self._at_checks(node, f"`{called_word(use)}`")

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        for init in (call for call in self._inits if not _is_in_helper(call)):
            yield list(self._at_checks(init, f"`{called_word(failure.node) or 'a collective'}`"))

    def last_resort(self, failure: Failure) -> Sequence[Hazard]:
        """Where no GPU check is seen to skip the group, it is made just before its first use."""
        statement = _whole(statement_of([failure.node, *loops_around(failure.node)][-1]))

        def fix(builder: DeviceFixBuilder) -> Edit:
            return _before(statement, self._helper(builder), builder)

        message = "There is no process group here; make one when there is no GPU"
        return [self.hazard(statement, message, fix)]

    @cached_property
    def _inits(self) -> list[ast.Call]:
        calls = filter(None, map(call_of, self.model.mentions(INIT)))
        return [call for call in calls if called(call).startswith("torch.distributed.")]

    def _at_checks(self, init: ast.Call, use: str) -> Iterator[Hazard]:
        message = f"Without a GPU there is no process group for {use}; make one with `gloo`"
        for check in self._checks_over(init):
            if self.is_here(check) or self.failures:
                yield self.hazard(check, message, partial(self._fix, init, check))
            else:
                yield Hazard(init, f"{message} (no fix: the GPU check is in another file)")

    def _checks_over(self, node: ast.AST, depth: int = 0) -> Iterator[ast.If]:
        """The `if` statements that run without a GPU, and then keep `node` from running."""
        statements = list(of_type(ast.stmt, within_scope(node)))
        for statement in reversed(statements):
            if self.model.is_locally_reachable(statement):
                continue
            block, index = block_of(statement)
            exits = (s for s in reversed(block[:index]) if self.model.is_locally_reachable(s))
            check = next(exits, parent(statement))
            if isinstance(check, ast.If) and self.runs(check):
                is_check = self.model.value_of(check.test).cause is Cause.CHECK
                yield from [check] if is_check or self.failures else []
                return
            break
        if isinstance(function := function_of(node), Function) and depth < MAX_CALLERS:
            for reference in self.model.symbols.references(function) or []:
                yield from self._checks_over(reference, depth + 1)

    def _sure_use(self) -> ast.Call | None:
        words = [*COLLECTIVES, "DistributedSampler", "DistributedDataParallel", "DDP"]
        paths = self.context.program.mentioning(*words, role=Role.CALLED)
        calls = (c for m in self.project.modules(paths) for c in calls_to(m, *words))
        return next((call for call in calls if _needs_group(call) and self._is_sure(call)), None)

    def _is_sure(self, node: ast.AST, depth: int = 0) -> bool:
        """Whether only tests that are settled without a GPU lie on the way to it."""
        conditions = tests_over(node)
        for block, index in (block_of(s) for s in within_scope(node) if isinstance(s, ast.stmt)):
            choices = find(ast.If, *block[:index])
            same = (s for s in choices if scope_of(s) is scope_of(block[0]))
            conditions += [s.test for s in same if any(map(leaves, [*s.body, *s.orelse]))]
        tests = (t for t in conditions if not isinstance(parent(t), ast.For | ast.comprehension))
        undecided = [test for test in tests if self.model.verdict(test) is None]
        is_tried = any(attempt.handlers for attempt in of_type(ast.Try, within_scope(node)))
        if len(undecided) > is_under_main(node) or is_tried or not self.runs(node, ERRORS):
            return False
        if not isinstance(function := function_of(node), Function):
            return function is None
        references = self.model.symbols.references(function) if depth < MAX_CALLERS else None
        return any(self._is_sure(reference, depth + 1) for reference in references or [])

    def _fix(self, init: ast.Call, check: ast.If, builder: DeviceFixBuilder) -> Edit:
        call = self._repeated(init, check) or self._helper(builder)
        is_only_for_gpu = all(self.model.verdict(check.test, target) for target in GPU_COUNTS)
        if is_only_for_gpu and not check.orelse and _whole(check) is check:
            return AddElse(check, call)
        return _before(_whole(check), call, builder)

    def _repeated(self, init: ast.Call, check: ast.If) -> str:
        """The call for `gloo`, if it names its ranks and all that it reads is set by then."""
        if scope_of(init) is not scope_of(check) or has_unpacking(init):
            return ""
        if not argument(init, "rank", 4) or not argument(init, "world_size", 3):
            return ""
        method = argument(init, "init_method", 1)
        if not argument(init, "store", 5) and (not method or text_of(method) == "env://"):
            prepared = (n for n in walk(_whole(check)) if text_of(n).startswith("MASTER_"))
            if not self._starts_processes or any(prepared):
                return ""
        kept = [k for k in init.keywords if k.arg not in ("backend", "device_id", "pg_options")]
        given = [*init.args[1:], *kept]
        read = set(map(dotted, walk(*given))) - {""}
        for store in walk(*block_of(_whole(check))[0]):
            is_between = start_of(_whole(check)) <= start_of(store) < start_of(init)
            is_bound = is_stored(store) and dotted(store) in read
            if is_between and (is_bound or isinstance(store, ast.alias)):
                return ""
        if any(called(node).startswith("torch.cuda.") for node in walk(*given)):
            return ""
        codes = [module_of(init).source.of(value).decode() for value in given]
        if any("\n" in code or ("'" in code and '"' in code) or "\\" in code for code in codes):
            return ""
        backend = '"gloo"' if init.args else 'backend="gloo"'
        return f"{ast.unparse(init.func)}({', '.join([backend, *codes])})"

    def _helper(self, builder: DeviceFixBuilder) -> str:
        if self._starts_processes:
            raise CannotFix("the program starts its own processes, whose ranks cannot be told")
        return f"{builder.helper(INIT_CPU_GROUP)}()"

    @cached_property
    def _starts_processes(self) -> bool:
        launches = self.model.launches
        found = launches.in_files(launches.files_in_program(self.context.path))
        return any(launch.kind is Kind.PROCESS for launch in found)


def _is_in_helper(init: ast.Call) -> bool:
    function = function_of(init)
    return function is not None and recognise(function) is INIT_CPU_GROUP


def _needs_group(call: ast.Call) -> bool:
    name = called(call)
    word = name.rpartition(".")[2]
    if not name.startswith("torch.") or has_unpacking(call):
        return False
    if word == "DistributedSampler":
        return not (argument(call, "num_replicas", 1) and argument(call, "rank", 2))
    is_collective = name.startswith("torch.distributed.") and word in COLLECTIVES
    return is_collective or word == "DistributedDataParallel"


def _whole(statement: ast.stmt) -> ast.stmt:
    """The first `if` of an `elif` chain."""
    chain = of_type(ast.stmt, ancestors(statement))
    return next(outer for outer in chain if not is_elif(outer))


def _before(statement: ast.stmt, call: str, builder: DeviceFixBuilder) -> Edit:
    if not stands_alone(statement):
        raise CannotFix("the statement shares its line with another")
    return Wrap(statement, f"if not {builder.has_gpu(starts_cuda=False)}:\n    {call}\n...")
