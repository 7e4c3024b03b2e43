import ast
from collections.abc import Iterator
from functools import partial

from devport.fixing.edits import Edit, Replace, quote, quoted_arguments
from devport.rule import Hazard
from devport.semantic.names import argument, call_of, called_word, is_constant, method_of
from devport.semantic.summary import Role
from devport.syntax.tree import dotted, function_of, last_identifier
from devport_codemods.analysis.devices.receivers import Definer
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule
from devport_codemods.templates import device_helpers

FACTORY_METHODS = words("new_empty new_empty_strided new_full new_ones new_tensor new_zeros")
MESSAGE = "Pinning memory raises without a GPU; pin only if there is one"


class PinnedMemory(DeviceRule):
    """A tensor is pinned. `DataLoader(pin_memory=True)` only warns, and is left alone.

    ```diff
    -batch = batch.pin_memory()
    +batch = batch.pin_memory() if torch.cuda.is_available() else batch
    -buffer = torch.empty(n, pin_memory=True)
    +buffer = torch.empty(n, pin_memory=torch.cuda.is_available())
    ```

    Pinning also copies. Where the program relies on that, the CPU gets a `clone()`.
    """

    code = "DP402"
    name = "pinned-memory"
    suggestion = "Pin only if `torch.cuda.is_available()`."
    precondition = (
        "The method or the factory is torch's. A `pin_memory` of the project's own class stays "
        "and its body is ported; where it may be either, a helper tells them apart when it runs."
    )
    names = words("pin_memory")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        method, flag = method_of(node), argument(node, "pin_memory")
        if method and method[1] == "pin_memory" and not called(node).startswith("torch."):
            if self._fails(node):
                yield self.hazard(node, MESSAGE, partial(self._pin, node, method[0]))
        elif flag and is_constant(flag, True) and _is_factory(node) and self._fails(node):
            yield self.hazard(flag, MESSAGE, lambda builder: Replace(flag, builder.has_gpu()))

    def _fails(self, call: ast.Call) -> bool:
        if not (self.runs(call) or self._runs_in_hook(call)) or self.is_anothers(call):
            return False
        return self.model.definer_of(call) is not Definer.PROJECT

    def _runs_in_hook(self, call: ast.Call) -> bool:
        """A loader calls a batch's own `pin_memory` only with a GPU, but the project may too."""
        if last_identifier(function_of(call)) != "pin_memory":
            return False
        callers = map(call_of, self.model.mentions("pin_memory", Role.CALLED))
        return self.model.is_locally_reachable(call) and any(
            self.runs(caller) and self.model.definer_of(caller) is not Definer.LIBRARY
            for caller in filter(None, callers)
        )

    def _pin(self, call: ast.Call, tensor: ast.expr, builder: DeviceFixBuilder) -> Edit:
        is_unsure = self.model.definer_of(call) is Definer.EITHER
        if (lost := self.model.copies.lost_at(call)) and (lost.is_tensor or not is_unsure):
            return builder.otherwise(call, f"{quote(tensor)}.clone()")
        if is_unsure and not builder.is_scripted:
            arguments = ", ".join([quote(tensor), *quoted_arguments(call)])
            return Replace(call, f"{builder.helper(device_helpers.PINNED_IF_TENSOR)}({arguments})")
        if dotted(tensor) or call.args or call.keywords or builder.is_scripted:
            return builder.otherwise(call, quote(tensor))
        return Replace(call, f"{builder.helper(device_helpers.PINNED)}({quote(tensor)})")


def _is_factory(call: ast.Call) -> bool:
    is_function = called(call).startswith("torch.") and called(call).count(".") == 1
    return is_function or (bool(method_of(call)) and called_word(call) in FACTORY_METHODS)
