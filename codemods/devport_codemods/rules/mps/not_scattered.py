import ast
import re
from collections.abc import Iterator

from devport.rule import Hazard
from devport_codemods.data.torch_api import called, words
from devport_codemods.rules.base.device import OnAccelerator
from devport_codemods.templates import accelerator_helpers as helpers


class NotScattered(OnAccelerator):
    """With `device = "auto"`: `DataParallel` moves its inputs to the GPU, but not to MPS.

    Much code relies on that, and gives it tensors on the CPU. The fix writes a subclass that does.

    ```diff
    -net = nn.DataParallel(net)
    +net = (nn.DataParallel if torch.cuda.is_available() else AcceleratorParallel)(net)
    ```
    """

    code = "DP607"
    name = "not-scattered"
    suggestion = "Move the inputs to the model's device."
    precondition = "The class is torch's `DataParallel`, by its import. With CUDA it is still used."
    names = words("DataParallel")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        is_torchs = re.fullmatch(r"torch\.nn\.(\w+\.)*DataParallel", called(node))
        if is_torchs and self.runs_on_mps(node):
            yield self.hazard(
                node,
                "`DataParallel` does not move its inputs to MPS; use a subclass that does",
                lambda builder: builder.otherwise(node.func, builder.helper(helpers.PARALLEL)),
            )
