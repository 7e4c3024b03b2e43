import ast
from collections.abc import Iterator

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.bindings import assigned_targets
from devport.semantic.names import called_word, method_of
from devport.semantic.summary import Role
from devport_codemods.analysis.taint.sinks import is_index_slot
from devport_codemods.data.torch_api import words
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule


class GetDevice(DeviceRule):
    """`x.get_device()` is used as a device. For a tensor on the CPU it is -1, which is none.

    ```diff
    -mask = torch.ones(n, device=x.get_device())
    +mask = torch.ones(n, device=x.device)
    ```
    """

    code = "DP103"
    name = "get-device"
    suggestion = "Use `x.device`."
    precondition = (
        "The method is the tensor's, as the project defines none of that name, and its result is "
        "used as a device. If it is also printed or counted with, only those uses change."
    )
    names = words("get_device")
    role = Role.CALLED

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        method = method_of(node)
        if called_word(node) != "get_device" or not method or node.args:
            return
        if self.model.value_of(node).options != {-1} or self.is_anothers(node):
            return
        holders = self.model.uses(node)
        failing = [holder for holder in holders if is_index_slot(holder) and self.runs(holder)]
        # Any other use may print the index or count with it, also on a GPU.
        is_only_a_device = all(is_index_slot(use) or _is_given_a_name(use) for use in holders)

        def edit_for(place: ast.expr, builder: DeviceFixBuilder) -> Edit:
            if place is node:
                return Replace(node, f"{quote(method[0])}.device")
            return Replace(place, f'{quote(place)} if {quote(place)} >= 0 else "cpu"')

        message = "`get_device()` is -1 on the CPU, which is no device; use `.device`"
        yield from self.at_source_or_uses(node, failing, is_only_a_device, message, edit_for)


def _is_given_a_name(node: ast.expr) -> bool:
    targets = assigned_targets(node)
    return bool(targets) and all(isinstance(target, ast.Name) for target in targets)
