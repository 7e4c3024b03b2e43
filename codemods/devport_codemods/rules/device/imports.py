import ast
from collections.abc import Iterator

from devport.errors import CannotFix
from devport.fixing.edits import Edit, Wrap, stands_alone
from devport.rule import Hazard, Trigger
from devport.semantic.branches import conditions_over
from devport.semantic.exits import IMPORT_ERRORS
from devport.semantic.names import imported_name
from devport.syntax.tree import function_of, module_of, parent
from devport_codemods.gpu.rule import DeviceRule

PORTABLE = {
    "apex": "`torch.amp`, `torch.optim` and `torch.nn.LayerNorm`",
    "amp_C": "`torch.optim`",
    "cupy": "`numpy`",
    "cupyx": "`scipy`",
    "cudf": "`pandas`",
    "cuml": "`scikit-learn`",
    "flash_attn": "`torch.nn.functional.scaled_dot_product_attention`",
    "xformers": "`torch.nn.functional.scaled_dot_product_attention`",
    "triton": "plain torch operations",
    "pycuda": "plain torch operations",
    "pynvrtc": "plain torch operations",
    "tinycudann": "`torch.nn`",
    "transformer_engine": "`torch.nn`",
    "tensorrt": "ONNX Runtime",
    "torch_tensorrt": "the model as it is",
    "nvidia.dali": "`torch.utils.data.DataLoader`",
    "nvdiffrast": "PyTorch3D's rasteriser",
    "causal_conv1d": "`torch.nn.functional.conv1d`",
    "mamba_ssm": None,
    "diff_gaussian_rasterization": None,
}


class GpuOnlyImport(DeviceRule):
    """A package that needs CUDA, such as apex, cupy, flash_attn or triton, is imported unguarded.

    If all its uses are behind options that are off by default, the import is made optional.
    Otherwise it is reported, with the portable equivalent.

    ```diff
    -import apex
    +try:
    +    import apex
    +except ImportError:
    +    apex = None
    ```
    """

    code = "DP702"
    name = "gpu-only-import"
    cure = "Use the portable equivalent, or import the package only where it is needed."
    triggers = tuple(
        Trigger(f" {name}", rf"\b(?:(?<=import {name})|(?<=from {name})|(?<=, {name}))")
        for name in PORTABLE
    )
    node_types = (ast.Import, ast.ImportFrom)

    def check(self, node: ast.Import | ast.ImportFrom) -> Iterator[Hazard]:
        packages = [self._package(alias) for alias in node.names]
        package = next(filter(None, packages), None)
        if not package or _is_conditional(node) or not self.runs_by_default(node, IMPORT_ERRORS):
            return
        names = [alias.asname or alias.name.partition(".")[0] for alias in node.names]
        if all(packages) and function_of(node) is None and self._is_unused_by_default(names):
            message = (
                f"`{package}` needs CUDA, and is not used by default; make its import optional"
            )
            yield self.hazard(node, message, lambda _: _optional(node, names))
        else:
            way_out = (
                f"use {PORTABLE[package]}"
                if PORTABLE[package]
                else "import it only if there is one"
            )
            yield Hazard(node, f"`{package}` cannot be used without a GPU; {way_out}")

    def _package(self, alias: ast.alias) -> str | None:
        name = alias.name if isinstance(parent(alias), ast.Import) else imported_name(alias)
        package = next((each for each in PORTABLE if f"{name}.".startswith(f"{each}.")), None)
        home = self.context.project.locate(package, self.context.path) if package else None
        return package if home in (None, self.context.path) else None

    def _is_unused_by_default(self, names: list[str]) -> bool:
        module = self.context.module
        uses = [
            each for name in names for each in module.mentions(name) if isinstance(each, ast.Name)
        ]
        return bool(uses) and not any(self.runs_by_default(each, ()) for each in uses)


def _is_conditional(statement: ast.stmt) -> bool:
    """Under a test of whether it is installed, however that is spelled."""
    tests = (
        module_of(each.test).source.of(each.test).lower() for each in conditions_over(statement)
    )
    return any(
        word in test
        for test in tests
        for word in (b"avail", b"has_", b"have_", b"spec", b"type_checking", b"install")
    )


def _optional(statement: ast.stmt, names: list[str]) -> Edit:
    if not stands_alone(statement):
        raise CannotFix("it shares its line with another statement")
    return Wrap(
        statement,
        f"try:\n    ...\nexcept ImportError:\n    {' = '.join(dict.fromkeys(names))} = None",
    )
