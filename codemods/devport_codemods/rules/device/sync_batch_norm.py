import ast
from collections.abc import Iterator

from devport.errors import CannotFix
from devport.fixing.edits import Edit, quote
from devport.rule import Hazard
from devport.semantic.names import argument
from devport.semantic.summary import Role
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule
from devport_codemods.templates import device_helpers


class SyncBatchNorm(DeviceRule):
    """`SyncBatchNorm` is used in a project with `DistributedDataParallel`, which refuses it there.

    On the CPU each process keeps statistics of its own.

    ```diff
    -net = nn.SyncBatchNorm.convert_sync_batchnorm(net)
    +net = nn.SyncBatchNorm.convert_sync_batchnorm(net) if torch.cuda.is_available() else net
    ```
    """

    code = "DP603"
    name = "sync-batch-norm"
    suggestion = "Use plain batch norm when there is no GPU."
    precondition = (
        "The class is torch's, and the program uses `DistributedDataParallel`. One process on the "
        "CPU computes what one GPU does; several do not share their statistics."
    )
    names = words("SyncBatchNorm")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        name = called(node)
        is_conversion = name.endswith("SyncBatchNorm.convert_sync_batchnorm")
        if not name.startswith("torch.") or not (is_conversion or name.endswith("SyncBatchNorm")):
            return
        wrapping = self.context.program.mentioning("DistributedDataParallel", role=Role.CALLED)
        if not wrapping or not self.runs(node):
            return

        def fix(builder: DeviceFixBuilder) -> Edit:
            if not is_conversion:
                fallback = builder.helper(device_helpers.CPU_BATCH_NORM)
                return builder.otherwise(node.func, fallback, starts_cuda=False)
            if module := argument(node, "module", 0):
                return builder.otherwise(node, quote(module), starts_cuda=False)
            raise CannotFix("its module cannot be told")

        message = "DDP refuses `SyncBatchNorm` on the CPU; use plain batch norm there"
        yield self.hazard(node, message, fix)
