import ast
import re
from collections.abc import Iterator
from functools import cached_property, partial

from devport.evidence import Failure
from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.names import argument, called_word
from devport.syntax.tree import Module, ancestors, statement_of, walk
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.devices.casts import FULL, HALF_NAMES, UNKNOWN, is_autocast
from devport_codemods.data.torch_api import called
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.precision import Precision, dtype_at

NO_HALF_ON_CPU = re.compile(r"torch\.(fft\.\w*fft\w*|linalg\.inv|inverse|cdist)")


class HalfPrecision(Precision):
    """A model runs in half precision, which works on most processors but many times slower.

    `fft`, `linalg.inv` and `cdist` raise on it. `--unsafe-fixes` gives the model and its inputs
    float32 where there is no GPU, which changes the results there and takes twice the memory.

    ```diff
    -model = model.half()
    +model = model.half() if torch.cuda.is_available() else model.float()
    ```

    `devport port` does the same when a run fails on two precisions that DP804 could not see.
    """

    code = "DP801"
    name = "half-precision"
    suggestion = "Use float32 when there is no GPU, as `devport fix --unsafe-fixes` does."
    precondition = (
        "Results in float32 will do on the CPU, which only you can say. A `half()` of the "
        "project's own class stays, and one that may be keeps being called on whatever has no "
        "`float()`."
    )
    fix = "unsafe"
    effect = "computes in float32 where there is no GPU"
    error_pattern = (
        r"(?i)(same|expected|input|but got|but found|mixed).*(dtype|type).*(half|float16)"
        r"|not implemented for '(Half|BFloat16)'|(?:Half|BFloat16).* should be the same|mixed dtype"
        r"|unsupported (scalartype|dtype) (half|bfloat16)|^AssertionError"
    )
    names = HALF_NAMES

    def check(self, node: ast.Call | ast.Attribute) -> Iterator[Hazard]:
        if isinstance(node, ast.Call) and NO_HALF_ON_CPU.fullmatch(called(node)):
            sites = (part for part in walk(*node.args) if dtype_at(part))
            if any(map(self.runs, sites)):
                yield Hazard(node, f"`{called_word(node)}` raises on half precision; use float32")
        elif dtype_at(node) and self._is_slow and (casts := self.casts_from(node)):
            message = "This goes with a model in half precision; use float32 on the CPU"
            if any(map(self.casts.is_of_a_model, casts)):
                message = "Half precision is very slow on most CPUs; use float32 there"
            if not self.is_unasked(node):
                return
            yield self.hazard(node, message, partial(self.on_the_cpu, node, FULL), is_safe=False)

    def candidate_fixes(self, failure: Failure) -> Iterator[list[Hazard]]:
        """The casts of the failing file, then those of the whole project, then a new one."""
        project, statement = self.project, statement_of(failure.node)
        if isinstance(statement, ast.Assert):
            yield list(self._only_asked_of_gpu(statement))
        elif re.search(self.error_pattern, failure.error) and "AssertionError" not in failure.error:
            for paths in ([self.context.path], project.everything.mentioning(*HALF_NAMES)):
                yield [h for module in project.modules(paths) for h in self._only_on_gpu(module)]
            yield from ([hazard] for hazard in self._cast_at_the_call(failure))

    def _cast_at_the_call(self, failure: Failure) -> Iterator[Hazard]:
        """Do for one layer's input what CUDA autocast did."""
        call, half = failure.node, "bfloat16" if "bfloat16" in failure.error.lower() else "float16"
        given = argument(call, None, 0)
        if not given or not isinstance(call, ast.Call) or called(call).startswith("torch."):
            return

        def fix(dtype: str, builder: DeviceFixBuilder) -> Edit:
            choice = f"None if {builder.has_gpu(starts_cuda=False)} else {builder.torch}.{dtype}"
            return Replace(given, f"{quote(given)}.to(dtype={choice})")

        for dtype in (FULL, half):
            message = f"Without CUDA autocast this input has another dtype; make it {dtype}"
            yield self.hazard(given, message, partial(fix, dtype))

    @cached_property
    def _is_slow(self) -> bool:
        return self.holds_of_program(HalfPrecision._has_slow_model)

    def _has_slow_model(self) -> bool:
        casts = (cast for cast in self.casts.of_models if cast.dtypes - {FULL, UNKNOWN})
        return any(self.is_unasked(cast.call) for cast in casts)

    def _only_asked_of_gpu(self, assertion: ast.Assert) -> Iterator[Hazard]:
        """Kernels for the GPU take only half precision, and autocast saw to that."""
        test = assertion.test
        nodes = (origin for node in walk(test) for origin in self.model.origins(node))
        if heuristics.any_word(heuristics.is_dtype, test) and any(map(dtype_at, walk(*nodes))):
            yield self.hazard(
                test,
                "Only a GPU's kernel needs half precision; do not ask for it on the CPU",
                lambda builder: Replace(test, f"{quote(test)} or not {builder.has_gpu()}"),
            )

    def _only_on_gpu(self, module: Module) -> Iterator[Hazard]:
        message = "Only one side of an operation is in half precision; use float32 without a GPU"
        for node in self.candidates(module, sorted(HALF_NAMES)):
            is_apart = any(is_autocast(up) or isinstance(up, ast.Compare) for up in ancestors(node))
            is_site = isinstance(node, ast.expr) and dtype_at(node) and not is_apart
            is_site = is_site and not self.is_own(node)
            if is_site and isinstance(node, ast.expr) and self.model.is_reachable(node):
                yield self.hazard(node, message, partial(self.on_the_cpu, node, FULL))
