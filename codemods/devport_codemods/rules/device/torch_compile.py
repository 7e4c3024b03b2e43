import ast
import re
from collections.abc import Iterator

from devport.errors import CannotFix
from devport.evidence import Failure
from devport.fixing.edits import Edit, EditCall, Replace, quote
from devport.index.packaging import is_library
from devport.rule import Hazard
from devport.semantic.names import argument, call_of, has_unpacking
from devport.semantic.summary import Role
from devport.syntax.tree import Function, parent
from devport_codemods.data.torch_api import full_name, words
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import OptIn

SLOW = "`torch.compile` takes minutes on the CPU; skip it without a GPU"


class TorchCompile(OptIn):
    """`torch.compile` runs on the CPU too, but needs a C++ compiler there and takes minutes.

    `--unsafe-fixes` compiles only where there is a GPU. It leaves an installable library, whose
    users may want it on the CPU too, unless a run of `devport port` fails on the compiler.

    ```diff
    -model = torch.compile(model)
    +model = torch.compile(model, disable=not torch.cuda.is_available())
    ```
    """

    code = "DP802"
    name = "torch-compile"
    suggestion = "Compile only if there is a GPU, as `devport fix --unsafe-fixes` does."
    precondition = (
        "The program does not depend on being compiled, which only you can say. With a GPU it is "
        "compiled as before."
    )
    fix = "unsafe"
    error_pattern = r"InductorError|BackendCompilerFailed|InvalidCxxCompiler|CppCompileError"
    names = words("compile")
    only_with = ("torch",)
    node_types = (ast.Attribute,)

    def check(self, node: ast.Attribute) -> Iterator[Hazard]:
        if not _compiles(node) or not self.is_unasked(node):
            return
        if is_library(self.project, self.context.path):
            yield Hazard(node, SLOW)
        else:
            yield self._only_with_gpu(node, is_safe=False)

    def candidate_fixes(self, failure: Failure) -> Iterator[list[Hazard]]:
        """It fails at the first call of what was compiled, which may be anywhere."""
        project = self.project
        if re.search(self.error_pattern, failure.error):
            modules = project.modules(project.everything.mentioning("compile"))
            nodes = (node for module in modules for node in module.mentions("compile"))
            found = (node for node in nodes if isinstance(node, ast.Attribute) and _compiles(node))
            yield [self._only_with_gpu(site, is_safe=True) for site in found]

    def _only_with_gpu(self, node: ast.Attribute, is_safe: bool) -> Hazard:
        def fix(builder: DeviceFixBuilder) -> Edit:
            call, check = call_of(node), builder.has_gpu(starts_cuda=False)
            # With `disable` the result is the model itself, which has no `_orig_mod`.
            if self.context.program.mentioning("_orig_mod", role=Role.READ):
                option = "backend", f'"inductor" if {check} else "eager"'
            else:
                option = "disable", f"not {check}"
            if call is None:
                return Replace(node, f"{quote(node)}({'='.join(option)})")
            if has_unpacking(call):
                raise CannotFix("its arguments cannot be told")
            return EditCall(call, append=(option,))

        return self.hazard(node, SLOW, fix, is_safe=is_safe)


def _compiles(node: ast.Attribute) -> bool:
    holder = parent(node)
    is_used = isinstance(holder, Function) or call_of(node)
    is_tuned = argument(holder, "backend") or argument(holder, "disable")
    return full_name(node) == "torch.compile" and bool(is_used) and not is_tuned
