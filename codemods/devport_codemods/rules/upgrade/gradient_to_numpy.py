import ast
from collections.abc import Iterator

from devport.rule import Hazard
from devport.semantic.names import method_of
from devport.semantic.summary import Role
from devport.syntax.tree import ancestors
from devport_codemods.analysis.types.flow import may_be_differentiated
from devport_codemods.analysis.types.inference import SearchDepth
from devport_codemods.analysis.types.types import Trait
from devport_codemods.analysis.types.volatility import stops_gradients
from devport_codemods.data.operations import MOVES
from devport_codemods.data.torch_api import words
from devport_codemods.rules.base.upgrade import UpgradeRule, calling


class GradientToNumpy(UpgradeRule):
    """`.numpy()` is called on a tensor that needs a gradient, as a volatile one did not.

    ```diff
    -scores = model(inputs).numpy()
    +scores = model(inputs).detach().numpy()
    ```

    Only a run shows this for a model's output; `fix` sees it on a parameter.
    """

    code = "AGE213"
    name = "gradient-to-numpy"
    changed_in = ("torch 0.4",)
    suggestion = "Call `.detach()` first."
    precondition = (
        "The tensor becomes an array there, so no gradient is lost. An argument of a library's "
        "function is detached only if the result does not get to `backward`."
    )
    error_pattern = r"Can't call numpy\(\) on \w+ that requires grad"
    reach = SearchDepth.FILE
    names = words("numpy")
    role = Role.CALLED

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        message = "a tensor that needs a gradient cannot become an array; call `.detach()` first"
        failure = self.failure(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr == "numpy":
            tensor = node.func.value
            is_off = any(map(stops_gradients, ancestors(node)))
            raises = failure or (not is_off and self._is_parameter(tensor))
            if raises and not self.model.may_run_own_code(node):
                yield from self.report(node, message, calling("detach()", tensor))
        elif failure and self._needs_no_gradient(node):
            for value in node.args:
                if self.surely(value, lambda t: t.has(Trait.NEEDS_GRADIENT)):
                    yield from self.report(value, message, calling("detach()", value))

    def _is_parameter(self, tensor: ast.expr) -> bool:
        while (method := method_of(tensor)) and method[1] in MOVES:
            tensor = method[0]
        return self.surely(tensor, lambda t: t.has(Trait.PARAMETER))

    def _needs_no_gradient(self, call: ast.Call) -> bool:
        """Each frame on the way to the error is asked, and a model's input must stay attached."""
        is_module = self.sometimes(call.func, lambda t: "Module" in t.name.split())
        if is_module or self.model.may_run_own_code(call):
            return False
        return not may_be_differentiated(call, self.model.inference.symbols)
