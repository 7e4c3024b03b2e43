import ast
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import takewhile

from devport.errors import CannotFix
from devport.evidence import Failure
from devport.fixing.edits import Edit, Replace, Wrap, quote, stands_alone
from devport.rule import Hazard
from devport.semantic.bindings import assigned_targets
from devport.semantic.exits import IMPORT_ERRORS, Errors
from devport.semantic.names import argument, call_of
from devport.syntax.tree import block_of, dotted, parent, statement_of
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.syntax import of_type
from devport_codemods.analysis.values.machine import GPU_ERRORS
from devport_codemods.data.faiss_api import GPU_ONLY, GPU_ONLY_METHODS, SETUP
from devport_codemods.data.torch_api import words
from devport_codemods.fixes.device_builder import TOO_EARLY, DeviceFixBuilder
from devport_codemods.fixes.faiss import CpuEquivalents, in_faiss
from devport_codemods.rules.base.device import DeviceRule

# Those of faiss-cpu, and of faiss-gpu where there is none.
ERRORS = ({"AttributeError", "NameError", "RuntimeError", "ValueError"},)
LACKS_NAME = "faiss-cpu lacks the name"


class FaissOnGpu(DeviceRule):
    """faiss is asked for an index on a GPU.

    The port asks faiss whether it has one, and else uses the same kind of index on the CPU.

    ```diff
    -res = faiss.StandardGpuResources()
    -index = faiss.GpuIndexFlatL2(res, d)
    +if faiss.get_num_gpus() > 0:
    +    res = faiss.StandardGpuResources()
    +    index = faiss.GpuIndexFlatL2(res, d)
    +else:
    +    index = faiss.IndexFlatL2(d)
    ```

    It covers the flat, `IVFFlat` and `IVFPQ` indexes, `index_cpu_to_gpu` and its kin, `knn_gpu`,
    `pairwise_distance_gpu` and `Kmeans(gpu=2)`. Resources and settings that are made elsewhere are
    `None` without a GPU. `Kmeans(gpu=True)` falls back by itself, and stays.
    `faiss.get_num_gpus()` and `hasattr(faiss, "StandardGpuResources")` are guards.
    """

    code = "DP113"
    name = "faiss-on-gpu"
    suggestion = "Use an index on the CPU when `faiss.get_num_gpus()` is 0."
    precondition = (
        "The CPU has an index of the same kind and metric, and the code calls no method that only"
        " the GPU's has. Where faiss has a GPU, the original runs."
    )
    error_pattern = (
        r"module 'faiss' has no attribute '(\w*Gpu|\w+_gpu)"
        r"|cannot import name '\w*Gpu\w+' from 'faiss"
        r"|name '(\w*GpuResources\w*|index_cpu_to_gpu|DistanceDataType_\w+)' is not defined"
        r"|this build supports exactly one GPU"
    )
    names = words("faiss")
    node_types = (ast.Call, ast.Attribute, ast.ImportFrom, ast.Assert)

    def check(
        self, node: ast.Call | ast.Attribute | ast.ImportFrom | ast.Assert
    ) -> Iterator[Hazard]:
        if isinstance(node, ast.Call):
            if self._needs_gpu(node) and self._runs(node, ERRORS):
                yield from self._hazards(node)
        elif reason := self._obstacle(node):
            yield Hazard(node, f"This fails where faiss has no GPU (no fix: {reason})")

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        call = call_of(failure.node) or failure.node
        if isinstance(call, ast.Call) and (_gpus_of(call) or self._needs_gpu(call)):
            yield list(self._hazards(self._index_after(statement_of(call)) or call))

    def _obstacle(self, node: ast.Attribute | ast.ImportFrom | ast.Assert) -> str:

        match node:
            case ast.ImportFrom(module="faiss") if any("Gpu" in alias.name for alias in node.names):
                return LACKS_NAME if self._runs(node, IMPORT_ERRORS) else ""
            case ast.Attribute() if "Gpu" in in_faiss(node) and not call_of(node):
                return LACKS_NAME if self._runs(node, ERRORS) else ""
            case ast.Assert() if heuristics.any_word(heuristics.names_faiss, node.test):
                insists = self.model.verdict(node.test, Target.FAISS_CPU) is False
                insists = insists and self._runs(node, GPU_ERRORS)
                return "the author insists on one" if insists else ""
        return ""

    def _needs_gpu(self, call: ast.Call) -> bool:
        if gpus := _gpus_of(call):
            value = self.model.value_of(gpus, Target.FAISS_CPU)
            return value.may_be(lambda count: type(count) is int and count > 1)
        return bool(GPU_ONLY.fullmatch(in_faiss(call.func)))

    def _hazards(self, call: ast.Call) -> Iterator[Hazard]:
        message = f"`faiss.{in_faiss(call.func)}` raises without a GPU; fall back on the CPU"
        if gpus := _gpus_of(call):
            yield self.hazard(call, message, partial(self._choose, gpus, "False"))
        elif not _is_setup(call):
            yield self.hazard(call, message, partial(self._fix_index, call))
        elif not self._index_after(statement_of(call)) and not self._is_within_index(call):
            yield self.hazard(call, message, partial(self._fix_setup, call))

    def _is_within_index(self, setup: ast.Call) -> bool:
        outer = parent(setup)
        return isinstance(outer, ast.Call) and self._needs_gpu(outer)

    def _has_gpu(self, builder: DeviceFixBuilder, place: ast.AST) -> str:
        if self.model.is_early(place) and _is_setup(place):
            raise CannotFix(TOO_EARLY)
        return f"{builder.named('faiss.get_num_gpus')}() > 0"

    def _choose(self, value: ast.expr, fallback: str, builder: DeviceFixBuilder) -> Edit:
        return Replace(value, f"{quote(value)} if {self._has_gpu(builder, value)} else {fallback}")

    def _fix_index(self, call: ast.Call, builder: DeviceFixBuilder) -> Edit:

        if lacking := GPU_ONLY_METHODS & {member.attr for member in self._members(call)}:
            raise CannotFix(f"an index on the CPU has no `{min(lacking)}`")
        statement = statement_of(call)
        if _index_made_by(statement) is call:
            target = dotted(assigned_targets(call)[0])
            equivalent = CpuEquivalents(self.model, builder, self._spelling).of(call)
            setup = self._setup_of(statement)
            otherwise = "" if equivalent == target else f"\nelse:\n    {target} = {equivalent}"
            if setup or not otherwise:
                code = f"if {self._has_gpu(builder, call)}:\n    ...{otherwise}"
                return Wrap([*setup, statement][0], code, statement)
        return self._choose(call, CpuEquivalents(self.model, builder, quote).of(call), builder)

    def _spelling(self, node: ast.expr) -> str:
        """A `Wrap` cannot quote."""
        return self.context.module.source.of(node).decode()

    def _fix_setup(self, call: ast.Call, builder: DeviceFixBuilder) -> list[Edit]:
        """It is `None` without a GPU, and so what is done to it must be guarded."""
        members = self._members(call)
        if not all(self.is_here(member) and _is_only_set(member) for member in members):
            raise CannotFix("it is used for more than to make an index")
        settings = list(dict.fromkeys(map(statement_of, members)))
        guard = f"if {self._has_gpu(builder, call)}:\n    ..."
        edits = [self._choose(call, "None", builder)]
        for setting in settings:
            block, at = block_of(setting)
            if not at or block[at - 1] not in settings:
                *_, last = takewhile(settings.__contains__, block[at:])
                edits.append(Wrap(setting, guard, last))
        return edits

    def _runs(self, node: ast.AST, errors: Errors) -> bool:
        return self.model.is_reachable(node, Target.FAISS_CPU, errors)

    def _members(self, made: ast.Call) -> list[ast.Attribute]:
        return list(of_type(ast.Attribute, map(parent, self._uses(made))))

    def _uses(self, made: ast.Call) -> list[ast.expr]:
        return self.model.uses(made, Target.FAISS_CPU, in_containers=True)

    def _setup_of(self, making: ast.stmt) -> list[ast.stmt]:
        """The statements just before the making of an index that serve nothing but it."""
        block, at = block_of(making)
        for start in range(at - len(list(takewhile(_may_set_up, block[:at][::-1]))), at):
            if self._is_self_contained(block[start:at], making):
                return block[start:at]
        return []

    def _is_self_contained(self, setup: list[ast.stmt], making: ast.stmt) -> bool:
        calls = filter(None, map(_setup_made_by, setup))
        uses = [use for call in calls for use in self._uses(call)]
        others = [use for use in uses if statement_of(use) is not making and not _is_setup(use)]
        are_only_set = all(_is_only_set(parent(use)) for use in others)
        return are_only_set and set(map(statement_of, uses)) - {making} == set(setup)

    def _index_after(self, statement: ast.stmt) -> ast.Call | None:
        """The index whose fix takes this statement along."""
        block, at = block_of(statement)
        for other in block[at:]:
            if not _may_set_up(other):
                index = _index_made_by(other)
                return index if index and statement in self._setup_of(other) else None
        return None


def _gpus_of(call: ast.Call) -> ast.expr | None:
    return argument(call, "gpu") if in_faiss(call.func) == "Kmeans" else None


def _is_setup(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and bool(SETUP.fullmatch(in_faiss(node.func)))


def _assigned_call(statement: ast.stmt) -> ast.Call | None:
    match statement:
        case ast.Assign(targets=[target], value=ast.Call() as call) if dotted(target):
            return call if stands_alone(statement) else None
    return None


def _index_made_by(statement: ast.stmt) -> ast.Call | None:
    call = _assigned_call(statement)
    is_index = call and GPU_ONLY.fullmatch(in_faiss(call.func)) and not _is_setup(call)
    return call if is_index else None


def _setup_made_by(statement: ast.stmt) -> ast.Call | None:
    """Only into a variable, since an attribute may be read where that cannot be seen."""
    call = _assigned_call(statement)
    is_made = call and _is_setup(call) and isinstance(assigned_targets(call)[0], ast.Name)
    return call if is_made else None


def _is_simple(statement: ast.stmt) -> bool:
    """Whether it is like `config.device = 0` or `resources.noTempMemory()`."""
    match statement:
        case ast.Assign(targets=[ast.Attribute()]) | ast.Expr(ast.Call(func=ast.Attribute())):
            return stands_alone(statement)
    return False


def _is_only_set(member: ast.AST) -> bool:
    """Whether its statement does nothing but assign or call this member."""
    while isinstance(parent(member), ast.Attribute):
        member = parent(member)
    statement = statement_of(member)
    is_set = isinstance(statement, ast.Assign) and statement.targets == [member]
    is_called = isinstance(statement, ast.Expr) and statement.value is call_of(member)
    return (is_set or is_called) and _is_simple(statement)


def _may_set_up(statement: ast.stmt) -> bool:
    is_setup = _setup_made_by(statement) or _is_simple(statement)
    return bool(is_setup) and not _index_made_by(statement)
