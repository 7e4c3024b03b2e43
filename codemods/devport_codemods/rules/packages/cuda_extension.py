import ast
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from devport.errors import CannotFix
from devport.fixing.edits import Edit, Replace, Wrap, quote, stands_alone
from devport.index.project import Project
from devport.rule import Hazard
from devport.semantic.bindings import assigned_targets
from devport.semantic.exits import may_be_caught
from devport.semantic.names import argument, nodes_beside
from devport.semantic.summary import ModuleSummary, Role
from devport.syntax.tree import Module, dotted, parent, statement_of
from devport_codemods.analysis.extensions.builds import is_load, may_compile_cuda, strings_behind
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.packages.references import still_needed
from devport_codemods.analysis.packages.uses import Use, source_name
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.fixes.setup_script import (
    can_build,
    needs_of_the_toolkit,
    only_with_toolkit,
    without_any_extension,
    without_extension,
)
from devport_codemods.rules.base.package import PackageRule

BUILD_ERRORS = ({"OSError", "RuntimeError"},)
USE_ERRORS = ({"AttributeError"},)
NOT_INSTALLED = "`setup.py` fails without the CUDA toolkit; build the extension only if it is there"


class CudaExtension(PackageRule):
    """A C++ extension is built from CUDA sources, which needs `nvcc`, and then a GPU to run.

    A `setup.py` leaves it out where there is no toolkit, so that the rest installs. One that is
    compiled while the program runs is compiled only where there is a GPU.

    ```diff
    -fused = load("fused", sources)
    +fused = load("fused", sources) if torch.cuda.is_available() else None
    ```

    That is all if the code has a branch of its own for the CPU. Otherwise an operator calls the
    project's reference in plain torch, or gets a fallback, or raises an error with its name.
    """

    code = "DP703"
    name = "cuda-extension"
    suggestion = "Build it only if there is a GPU, and give the operation a version in plain torch."
    precondition = (
        "A CUDA source is compiled on every path, nothing catches the error, and every use of the "
        "extension can be followed. An operator gets a fallback only if the project's kernel is "
        "the one that it was written for."
    )
    error_pattern = r"(?i)ninja|Error building extension"
    names = words("CUDAExtension cpp_extension")
    role = Role.CODE

    @classmethod
    def more_names(cls, project: Project, summary: ModuleSummary) -> list[str]:
        return []

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        return nodes_beside(module, [*words, "ext_modules"])

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        module = self.context.module
        if argument(node, "ext_modules") and module.has("CUDAExtension"):
            for need in needs_of_the_toolkit(module.tree):
                if self._fails_without_toolkit(need, {"KeyError", "TypeError"}):
                    yield self.hazard(need, NOT_INSTALLED, partial(only_with_toolkit, need))
        if called(node) == "torch.utils.cpp_extension.CUDAExtension":
            if self._fails_without_toolkit(node, *BUILD_ERRORS):
                yield self.hazard(node, NOT_INSTALLED, partial(_leave_out, node))
        elif is_load(node) or may_compile_cuda(node, self.model.is_locally_reachable):
            if self.runs(node, BUILD_ERRORS):
                yield self._hazard_of_load(node)
        elif (made := argument(node, "ext_modules")) and self._gives_up(made):
            yield self.hazard(made, NOT_INSTALLED, partial(_call_only_with_cuda, made))

    def _fails_without_toolkit(self, need: ast.expr, errors: set[str]) -> bool:
        is_reached = self.model.is_reachable(need, Target.CPU_BUILD, (errors,))
        return is_reached and not may_be_caught(need, errors, self.model.symbols.references)

    def _gives_up(self, extensions: ast.expr) -> bool:
        """Whether the function that makes them raises where it finds no CUDA."""
        if not isinstance(extensions, ast.Call) or not self.context.module.has("CUDAExtension"):
            return False
        return any(map(self.model.never_returns, self.model.symbols.callees(extensions)))

    def _hazard_of_load(self, load: ast.Call) -> Hazard:
        truncations, uses = self.packages.truncations, self.packages.uses_of(load)
        reached = [use for use in uses if self.bindings.is_reached(use)]
        is_lost = self.packages.truncations > truncations or argument(load, "is_python_module")
        if is_lost or not (uses or any(map(self._is_named_elsewhere, assigned_targets(load)))):
            message = "This extension needs `nvcc` and a GPU; give it a version in plain torch"
            return Hazard(load, message)
        if reached:
            name = source_name(load, "")
            message = f"The extension `{name}` needs a GPU; {self.describe(reached)}"
        else:
            message = "This extension is not used without a GPU; build it only if there is one"
        is_caught = may_be_caught(load, BUILD_ERRORS[0], self.model.symbols.references)
        has_failed = statement_of(load) in map(statement_of, self.failures)
        is_sure = has_failed or (is_load(load) and not is_caught)
        message += "" if is_sure else " (unless it builds without CUDA, or the error is handled)"
        fix = partial(self._on_gpu, load, uses, reached)
        return self.hazard(load, message, fix, is_safe=is_sure)

    def _is_named_elsewhere(self, target: ast.expr) -> bool:
        reads = self.context.module.mentions(dotted(target))
        others = [read for read in reads if read is not target]
        return len(reads) > 1 and not any(self.runs(read, USE_ERRORS) for read in others)

    def _on_gpu(
        self, load: ast.Call, uses: list[Use], reached: list[Use], builder: DeviceFixBuilder
    ) -> list[Edit]:
        references = self.references_for(reached)
        reached = still_needed(reached, references)
        value = self.bindings.value(load, "", reached, builder) if reached else "None"
        edits = self.side_edits(uses, references, builder)
        has_cpu_code = any(text.endswith("cpu.cpp") for text in strings_behind(load))
        if is_load(load) and not has_cpu_code and not self.model.is_early(load):
            return [builder.otherwise(load, value), *edits]
        statement, names = parent(load), list(map(dotted, assigned_targets(load)))
        if not (names and all(names) and stands_alone(statement)):
            raise CannotFix("a check here would start the driver too early")
        handler = f"if {builder.has_gpu()}:\n        raise\n    {' = '.join(names)} = {value}"
        code = f"try:\n    ...\nexcept (OSError, RuntimeError):\n    {handler}"
        return [Wrap(statement, code), *edits]


def _leave_out(extension: ast.Call, builder: DeviceFixBuilder) -> Edit | list[Edit]:
    with suppress(CannotFix):
        return without_extension(extension, builder)
    return without_any_extension(extension, builder)


def _call_only_with_cuda(extensions: ast.expr, builder: DeviceFixBuilder) -> Edit:
    return Replace(extensions, f"{quote(extensions)} if {can_build(builder)} else []")
