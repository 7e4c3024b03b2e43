import ast
from collections.abc import Iterator
from itertools import chain

from devport.fixing.edits import Edit, EditCall, quote
from devport.rule import Hazard
from devport.semantic.names import argument, has_unpacking, text_of
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.syntax import find
from devport_codemods.analysis.values.domain import is_gpu_device
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule


class AutocastFollowsDevice(DeviceRule):
    """`autocast` takes a device that is about to fall back on the CPU.

    CUDA autocast switches itself off without a GPU, but CPU autocast does not, and half precision
    is many times slower on most processors. The fix keeps it off.

    ```diff
    -with torch.autocast(device_type=device):
    +with torch.autocast(device_type=device, enabled=torch.cuda.is_available()):
    ```
    """

    code = "DP108"
    name = "autocast-follows-device"
    suggestion = "Pass `enabled=torch.cuda.is_available()`."
    precondition = (
        "The call is torch's, and its device is a GPU before the port and the CPU after it. "
        "Without a GPU the block then computes in float32."
    )
    names = words("autocast")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        if called(node) not in ("torch.autocast", "torch.amp.autocast") or has_unpacking(node):
            return
        device, enabled = argument(node, "device_type", 0), argument(node, "enabled", 2)
        if not device or not self.model.value_of(device, Target.BEFORE_FIXES).may_be(is_gpu_device):
            return
        ported = self.model.value_of(device)
        is_off = enabled and self.model.value_of(enabled).truth() is False
        is_off = is_off or (enabled and _excludes_cpu(enabled))
        is_chosen = not self.model.has_accelerator and "mps" in ported.options
        if is_off or is_chosen or ported.may_be(is_gpu_device) or not self.runs(node):
            return

        def fix(builder: DeviceFixBuilder) -> Edit:
            check = builder.has_accelerator() if builder.target == "auto" else builder.has_gpu()
            if enabled:
                return EditCall(node, values={enabled: f"{quote(enabled)} and {check}"})
            return EditCall(node, append=(("enabled", check),))

        message = "Once its device is the CPU this autocast is slow; switch it off there"
        yield self.hazard(node, message, fix)


def _excludes_cpu(test: ast.expr) -> bool:
    pairs = (zip(node.ops, node.comparators, strict=True) for node in find(ast.Compare, test))
    return any(isinstance(op, ast.NotEq) and text_of(right) == "cpu" for op, right in chain(*pairs))
