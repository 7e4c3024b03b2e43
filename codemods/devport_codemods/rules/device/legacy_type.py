import ast
from collections.abc import Iterator, Sequence
from functools import partial

from devport.errors import CannotFix
from devport.evidence import Failure
from devport.fixing.edits import Edit, Replace, quote, quoted_arguments
from devport.index.project import Project
from devport.rule import Hazard
from devport.semantic.names import (
    argument,
    call_of,
    called_word,
    calls_to,
    has_unpacking,
    method_of,
    text_of,
)
from devport.semantic.summary import ModuleSummary
from devport.syntax.tree import last_identifier, walk
from devport.syntax.words import Matching
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.devices.receivers import Definer
from devport_codemods.analysis.model import SemanticModel
from devport_codemods.analysis.syntax import call_given
from devport_codemods.analysis.taint.propagation import TENSOR_TYPE, TaintPath
from devport_codemods.analysis.taint.sinks import starts_cuda
from devport_codemods.analysis.values.domain import is_gpu_type, on_the_cpu
from devport_codemods.analysis.values.literals import written_down
from devport_codemods.data.torch_api import DTYPES, LEGACY_TYPE, called, is_torch
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.taint import TaintRule, comes_from_outside

KINDS = f"(?:{'|'.join(DTYPES)}|Complex[A-Za-z]+)"


class LegacyType(TaintRule):
    """A legacy type such as `torch.cuda.FloatTensor` is called, cast to, tested for or the default.

    A call with a size becomes `torch.empty`, and one with a list of numbers `torch.tensor`.

    ```diff
    -noise = torch.cuda.FloatTensor(n, 100)
    +noise = torch.empty(n, 100, dtype=torch.float32, device=device)
    ```

    `FloatTensor(x)` takes `x` for a size or for data by its type, which often cannot be told.
    There, and in every other use, the CPU's type stands in.

    ```diff
    -Tensor = torch.cuda.FloatTensor
    +Tensor = torch.cuda.FloatTensor if torch.cuda.is_available() else torch.FloatTensor
    ```
    """

    code = "DP201"
    name = "legacy-type"
    suggestion = "Make the tensor with `dtype=` and `device=`, or fall back on the CPU's type."
    precondition = (
        "The type is called, or gets to torch's own `type()`, `isinstance` or default. A call "
        "becomes a factory only if its arguments are plainly sizes or plainly numbers; any other "
        "keeps the legacy constructor, which tells them apart as before."
    )
    taint_kind = TENSOR_TYPE
    names = Matching(rf"(torch\.cuda\.[\w.]*)?{KINDS}(Tensor|Storage)")

    @classmethod
    def more_names(cls, project: Project, summary: ModuleSummary) -> list[str]:
        """`Tensor` and `dtype` are everywhere, and matter only if the project's own is imported."""
        own = {name.rpartition(".")[2] for name in summary.imports if not name.startswith("torch")}
        return sorted(own & {"Tensor", "dtype"})

    def check(self, node: ast.expr) -> Iterator[Hazard]:
        name = self.model.qualified_name(node)
        if name.endswith("Storage") and LEGACY_TYPE.fullmatch(name):
            if call_of(node) and self.runs(node):
                message = f"`{name}` raises without a GPU; use the CPU's storage there"
                word = last_identifier(node)
                yield self.hazard(node, message, lambda p: p.otherwise(node, f"{p.torch}.{word}"))
        elif self.may_carry(node) and not self._goes_to_own_method(node):
            yield from super().check(node)

    def _goes_to_own_method(self, node: ast.expr) -> bool:
        """To a `type()` of the project's that casts nothing."""
        taint_path = self.model.taint.taint_path(node)
        call = taint_path and call_given(taint_path.sink)
        if call is None or called_word(call) != "type":
            return False
        return self.model.receivers.definer_of(call, _casts_nothing) is Definer.PROJECT

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        """A type that is looked up by name in `torch.cuda` is then looked up in `torch`."""
        yield from super().candidate_fixes(failure)
        message = "A legacy type of `torch.cuda` fails without a GPU; fall back on the CPU's type"
        for node in calls_to(self.context.module, "getattr"):
            holder = argument(node, None, 0)
            is_cuda = holder and self.model.qualified_name(holder) == "torch.cuda"
            if holder and is_cuda and failure.device_rule == self.code:
                yield [self.hazard(holder, message, partial(_or_torch, holder))]

    def may_carry(self, node: ast.expr) -> bool:
        is_named = isinstance(node, ast.Name) and heuristics.holds_a_tensor_type(node.id)
        is_imported = is_named and comes_from_outside(node) and not is_torch(node)
        return is_imported or bool(written_down(node))

    def describe(self, node: ast.expr, taint_path: TaintPath) -> str:
        name = written_down(node) or ast.unparse(node)
        used = self.used_at(node, taint_path)
        return f"`{name}` fails without a GPU{used}; fall back on the CPU's type"

    def edit_for(self, builder: DeviceFixBuilder, node: ast.expr, taint_path: TaintPath) -> Edit:
        options = self.model.value_before_its_fix(node).options
        name, *others = filter(is_gpu_type, options)
        if others:
            raise CannotFix("it may be one of several types")
        call = call_of(node)
        dtype = DTYPES.get(name.removeprefix("torch.cuda.").removesuffix("Tensor"))

        if call and dtype and written_down(node) and (factory := _factory(call, self.model)):
            return _as_factory(builder, call, factory, dtype)
        on_cpu = on_the_cpu(name)
        fallback = f'"{on_cpu}"' if text_of(node) else builder.torch + on_cpu.removeprefix("torch")
        if builder.target == "cpu":
            return builder.otherwise(node, fallback, starts_cuda(taint_path.sink))
        if not call or call.keywords:
            raise CannotFix("only CUDA and the CPU have legacy types; use `dtype=` and `device=`")
        data = ", ".join(quoted_arguments(call))
        return builder.otherwise(call, f"{fallback}({data}).to({builder.fallback()})")


def _casts_nothing(class_: ast.ClassDef) -> bool:
    return not any(method_of(node) and called_word(node) == "type" for node in walk(class_))


def _or_torch(module: ast.expr, builder: DeviceFixBuilder) -> Edit:
    return builder.otherwise(module, builder.torch)


def _factory(call: ast.Call, model: SemanticModel) -> str | None:
    is_on_one_line = call.lineno == call.end_lineno
    if call.keywords or not call.args or has_unpacking(call) or not is_on_one_line:
        return None
    only = call.args[0]
    is_number = isinstance(only, ast.Constant) and type(only.value) is int
    # Not `x.shape`: that of a NumPy array is a tuple, which counts as data.
    method = method_of(only)
    is_shape = bool(method and method[1] == "size" and model.is_tensor(method[0]))
    if len(call.args) > 1 or is_number or is_shape or called(only) in ("len", "torch.Size"):
        return "empty"
    return "tensor" if _is_numbers(only) else None


def _is_numbers(node: ast.expr) -> bool:
    if not isinstance(node, ast.List | ast.Tuple):
        return False
    items = [item.operand if isinstance(item, ast.UnaryOp) else item for item in node.elts]
    return all(isinstance(item, ast.Constant) or _is_numbers(item) for item in items)


def _as_factory(builder: DeviceFixBuilder, call: ast.Call, factory: str, dtype: str) -> Edit:
    torch, arguments = builder.torch, ", ".join(map(quote, call.args))
    options = f"dtype={torch}.{dtype}, device={builder.device()}"
    return Replace(call, f"{torch}.{factory}({arguments}, {options})")
