import ast
from collections.abc import Iterator

from devport.errors import CannotFix
from devport.fixing.edits import Edit, Wrap, stands_alone
from devport.rule import Hazard
from devport.semantic.bindings import assigned_targets
from devport.semantic.names import argument, text_of
from devport.syntax.tree import dotted, parent, walk
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule

BUILD_ERRORS = ({"OSError", "RuntimeError"},)
USE_ERRORS = ({"AttributeError"},)


class CudaExtension(DeviceRule):
    """A C++ extension is built from CUDA sources, which needs `nvcc`, and then a GPU to run.

    No rewrite can port a kernel. But many projects keep a version in plain torch beside it, and if
    the CPU takes that at every use, the fix builds the extension only where there is a GPU.

    ```diff
    -fused = load("fused", sources)
    +fused = load("fused", sources) if torch.cuda.is_available() else None
    ```
    """

    code = "DP703"
    name = "cuda-extension"
    suggestion = "Build it only if there is a GPU, and give the operation a version in plain torch."
    precondition = "Every use of the extension can be followed, and none is reached without a GPU."
    error_pattern = r"(?i)ninja|Error building extension"
    names = words("CUDAExtension cpp_extension")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        name = called(node).removeprefix("torch.utils.cpp_extension.")
        is_loaded = name in ("load", "load_inline") and self._has_cuda_sources(node)
        if not (is_loaded or name == "CUDAExtension") or not self.runs(node, BUILD_ERRORS):
            return
        if is_loaded and self._is_used_only_on_gpu(node):
            message = "This extension is not used without a GPU; build it only if there is one"
            yield self.hazard(node, message, lambda builder: self._on_gpu(node, builder))
        else:
            message = "This extension needs `nvcc` and a GPU; give it a version in plain torch"
            yield Hazard(node, message)

    def _has_cuda_sources(self, call: ast.Call) -> bool:
        sources = argument(call, "sources", 1)
        roots = self.analysis.before_fixes.reaching.roots(sources) if sources else []
        has_kernel = any(text_of(each).endswith(".cu") for each in walk(*roots))
        options = ("cuda_sources", "extra_cuda_cflags")
        return has_kernel or any(argument(call, each) for each in options)

    def _is_used_only_on_gpu(self, build: ast.Call) -> bool:
        flow = self.analysis.after_fixes.flow
        cuts, uses = flow.truncations, list(flow.aliases(build, lambda _: True))
        ends = [each for each in uses if isinstance(parent(each), ast.Attribute)]
        is_kept = any(map(assigned_targets, uses)) and not argument(build, "is_python_module")
        if flow.truncations > cuts or not is_kept:
            return False
        is_guarded = ends or any(map(self._is_named_elsewhere, assigned_targets(build)))
        return bool(is_guarded) and not any(self.runs(each, USE_ERRORS) for each in ends)

    def _is_named_elsewhere(self, target: ast.expr) -> bool:
        reads = self.context.module.mentions(dotted(target))
        return len(reads) > 1 and not any(
            self.runs(e, USE_ERRORS) for e in reads if e is not target
        )

    def _on_gpu(self, build: ast.Call, builder: DeviceFixBuilder) -> Edit:
        if not self.analysis.timing.is_early(build):
            return builder.otherwise(build, "None")
        statement, names = parent(build), list(map(dotted, assigned_targets(build)))
        if not (names and all(names) and stands_alone(statement)):
            raise CannotFix("a check here would start the driver too early")
        handler = f"if {builder.has_gpu()}:\n        raise\n    {' = '.join(names)} = None"
        return Wrap(statement, f"try:\n    ...\nexcept (OSError, RuntimeError):\n    {handler}")
