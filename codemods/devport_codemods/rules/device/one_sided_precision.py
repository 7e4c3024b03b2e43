import ast
from collections.abc import Iterator
from functools import cached_property, partial

from devport.rule import Hazard
from devport.semantic.branches import conditions_over
from devport.syntax.tree import last_identifier, parent, walk
from devport_codemods.analysis.devices.casts import (
    FULL,
    HALF_NAMES,
    UNKNOWN,
    Cast,
    is_under_cuda_autocast,
)
from devport_codemods.analysis.guards import written_branch
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.values.domain import Cause
from devport_codemods.rules.base.precision import Precision, dtype_at


class OneSidedPrecision(Precision):
    """Without a GPU, a model and its inputs get different precisions, which raises.

    One side is cast only under a check of the GPU, or to float16 on one branch and bfloat16 on the
    other, or CUDA autocast made up the difference. The fix gives both sides one dtype there.

    ```diff
     if torch.cuda.is_available():
         model.half()
    -y = model(x.half())
    +y = model(x.to(torch.float16 if torch.cuda.is_available() else torch.float32))
    ```
    """

    code = "DP804"
    name = "one-sided-precision"
    suggestion = "Give the model and its inputs the same dtype when there is no GPU."
    precondition = (
        "The value goes to a model or a product whose other side has another dtype without a GPU,"
        " and the model's `forward` does not begin by casting it. With a GPU the dtype stays."
    )
    names = HALF_NAMES

    def check(self, node: ast.Call | ast.Attribute) -> Iterator[Hazard]:
        if not dtype_at(node) or not (self._may_differ or self.model.has_accelerator):
            return
        if not (casts := self.casts_from(node)) or _restores_a_dtype(node):
            return
        if (dtype := self._beside_cudas_own(node)) and self.runs(node):
            message = f"This was for CUDA alone, as other casts still are; use {dtype} elsewhere"
            yield self.hazard(node, message, partial(self.on_the_cpu, node, dtype))
            return
        models = list(filter(self.casts.is_of_a_model, casts))
        dtype = self._for_model(models[0]) if models else self._for_data(casts, dtype_at(node))
        if dtype and self.runs(node):
            other = "its input is" if models else "the other side is"
            message = f"Without a GPU this is {dtype_at(node)} and {other} {dtype}; use {dtype}"
            yield self.hazard(node, message, partial(self.on_the_cpu, node, dtype))

    def _beside_cudas_own(self, site: ast.expr) -> str:
        """The CPU's dtype, if a check that was widened to MPS has brought the cast along."""
        for test, holds in conditions_over(site) if self.model.has_accelerator else ():
            value, choice = self.model.value_of(test), parent(test)
            if value.cause is Cause.CHECK and value.verdict() is not None:
                break
            is_check = value.cause is Cause.CHECK
            if is_check and self.model.verdict(test, Target.ONE_GPU) in (None, holds):
                sites = walk(*written_branch(choice, not holds))
                return next(filter(None, map(dtype_at, sites)), FULL)
        return ""

    @cached_property
    def _may_differ(self) -> bool:
        if not self.casts.are_all_seen or self.casts.has_cuda_autocast:
            return self.casts.are_all_seen or self.context.module.has("autocast")
        return self.holds_of_program(OneSidedPrecision._has_two_dtypes)

    def _has_two_dtypes(self) -> bool:
        found = [*self.casts.of_models, *self.casts.of_data]
        kinds = {kind for cast in found for kind in cast.dtypes} - {FULL, UNKNOWN}
        return any(map(_is_for_gpu_alone, found)) or len(kinds) > 1

    def _for_data(self, casts: list[ast.Call], own: str) -> str:
        """The dtype of the model that it is fed to, if that is another."""
        operands = (operand for cast in casts for operand in self.casts.multiplied_with(cast))
        if any(map(self._stays_float32, operands)):
            return FULL
        models = self.casts.of_models
        kinds = {kind for model in models for kind in model.dtypes} - {FULL}
        if not self.casts.are_all_seen or kinds & {own, UNKNOWN} or len(kinds) > 1:
            return ""
        differs = kinds or any(map(_is_for_gpu_alone, models)) or self.casts.has_cuda_autocast
        return next(iter(kinds), FULL) if differs and any(map(self.casts.fed_by, casts)) else ""

    def _for_model(self, cast: ast.Call) -> str:
        """Float32, if that is what its inputs stay."""
        data = [other for other in self.casts.of_data if other.is_half_on_gpu]
        if not self.casts.are_all_seen or not all(map(_is_for_gpu_alone, data)):
            return ""
        inputs = (value for call in self.casts.calls_of(cast) for value in call.args[:1])
        return FULL if any(map(self._stays_float32, filter(self.runs, inputs))) else ""

    def _stays_float32(self, value: ast.expr) -> bool:
        """Where a GPU had half precision, through a cast or through autocast."""
        made = set(walk(value, *self.model.origins(value)))
        casts = [cast for cast in self.casts.of_data if cast.call in made and cast.is_half_on_gpu]
        if casts:
            return all(map(_is_for_gpu_alone, casts))
        dtypes = {type_.dtype for type_ in self.model.static_type_of(value)}
        return is_under_cuda_autocast(value) and dtypes <= {FULL, "float"}


def _restores_a_dtype(site: ast.expr) -> bool:
    """As under `if x.dtype == torch.float16:`, around a kernel that takes only float32."""
    for test, holds in conditions_over(site):
        match test:
            case ast.Compare(left=left, ops=[ast.Eq() | ast.Is()], comparators=[right]) if holds:
                if last_identifier(left) == "dtype" and dtype_at(right) == dtype_at(site):
                    return True
    return False


def _is_for_gpu_alone(cast: Cast) -> bool:
    return cast.is_half_on_gpu and cast.dtypes <= {FULL}
