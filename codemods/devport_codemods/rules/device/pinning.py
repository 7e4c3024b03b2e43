import ast
from collections.abc import Iterator

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard, Trigger
from devport.semantic.names import argument, called_word, is_constant, method_of
from devport.syntax.tree import dotted
from devport_codemods.facts.torch_api import called
from devport_codemods.gpu import helpers
from devport_codemods.gpu.provider import Provider
from devport_codemods.gpu.rule import DeviceRule

MESSAGE = "Pinning memory raises without a GPU; pin only if there is one"


class PinnedMemory(DeviceRule):
    """A tensor is pinned. `DataLoader(pin_memory=True)` only warns, and is left alone.

    ```diff
    -batch = batch.pin_memory()
    +batch = batch.pin_memory() if torch.cuda.is_available() else batch
    -buffer = torch.empty(n, pin_memory=True)
    +buffer = torch.empty(n, pin_memory=torch.cuda.is_available())
    ```
    """

    code = "DP402"
    name = "pinned-memory"
    cure = "Pin only if `torch.cuda.is_available()`."
    triggers = (Trigger("pin_memory", r"\(|\s*=\s*True"),)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        method, flag = method_of(node), argument(node, "pin_memory")
        if method and method[1] == "pin_memory" and not called(node).startswith("torch."):
            if self._fails(node):
                yield self.hazard(node, MESSAGE, lambda provider: _pin(provider, node, method[0]))
        elif flag and is_constant(flag, True) and _is_factory(node) and self._fails(node):
            yield self.hazard(flag, MESSAGE, lambda provider: Replace(flag, provider.has_gpu()))

    def _fails(self, call: ast.Call) -> bool:
        return self.runs(call) and not self.is_anothers(call)


def _is_factory(call: ast.Call) -> bool:
    is_function = called(call).startswith("torch.") and called(call).count(".") == 1
    return is_function or called_word(call).startswith("new_")


def _pin(provider: Provider, call: ast.Call, tensor: ast.expr) -> Edit:
    if dotted(tensor) or call.args or call.keywords or provider.is_scripted:
        return provider.otherwise(call, quote(tensor))
    return Replace(call, f"{provider.helper(helpers.PINNED)}({quote(tensor)})")
