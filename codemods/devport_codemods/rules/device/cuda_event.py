import ast
from collections.abc import Iterator

from devport.rule import Hazard
from devport_codemods.data.torch_api import EVENTS, called_in_cuda, words
from devport_codemods.rules.base.device import DeviceRule
from devport_codemods.templates import device_helpers
from devport_codemods.templates.accelerator_helpers import CLOCK_EVENT


class CudaEvent(DeviceRule):
    """A CUDA event is made, most often to time something.

    The fix writes a small class into the file that reads the clock, so that `elapsed_time` is
    still the real time in milliseconds.

    ```diff
    -start = torch.cuda.Event(enable_timing=True)
    +start = torch.cuda.Event(enable_timing=True) if torch.cuda.is_available() else CpuEvent()
    ```
    """

    code = "DP404"
    name = "cuda-event"
    suggestion = "Time with `time.perf_counter()` when there is no GPU."
    precondition = (
        "The call is `torch.cuda.Event`, by its import. Work on the CPU has finished when its "
        "call returns, so the clock gives its real time."
    )
    names = words("cuda")
    only_with = tuple(EVENTS)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        if called_in_cuda(node) in EVENTS and self.runs(node):
            clock = CLOCK_EVENT if self.model.has_accelerator else device_helpers.CPU_EVENT
            yield self.hazard(
                node,
                "A CUDA event raises without a GPU; read the clock there",
                lambda p: p.otherwise(node, f"{p.helper(clock)}()", starts_cuda=False),
            )
