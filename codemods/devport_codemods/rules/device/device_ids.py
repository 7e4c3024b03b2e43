import ast
from collections.abc import Iterator

from devport.fixing.edits import EditCall, quote
from devport.rule import Hazard
from devport.semantic.names import argument, called_word
from devport_codemods.data.torch_api import called
from devport_codemods.rules.base.device import DeviceRule

GPU_ARGUMENTS = {
    "DistributedDataParallel": (("device_ids", 1), ("output_device", 2)),
    "init_process_group": (("device_id", None),),
}


class DeviceIds(DeviceRule):
    """`DistributedDataParallel` is given GPUs, which it refuses for a module on the CPU.

    ```diff
    -model = DDP(model, device_ids=[rank])
    +model = DDP(model, device_ids=[rank] if torch.cuda.is_available() else None)
    ```
    """

    code = "DP602"
    name = "device-ids"
    suggestion = "Pass `None` for `device_ids` and `output_device` when there is no GPU."
    precondition = (
        "The call is torch's, as the imports show, and the argument is not `None` already when "
        "there is no GPU."
    )
    names = frozenset(GPU_ARGUMENTS)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        name = called(node)
        slots = GPU_ARGUMENTS.get(name.rpartition(".")[2], ()) if name.startswith("torch.") else ()
        given = filter(None, (argument(node, *slot) for slot in slots))
        gpus = [value for value in given if not self._is_absent(value)]
        if gpus and self.runs(node):
            yield self.hazard(
                node,
                f"`{called_word(node)}` raises if it is given GPUs that are not there; pass `None`",
                lambda p: EditCall(
                    node, values={g: f"{quote(g)} if {p.has_gpu()} else None" for g in gpus}
                ),
            )

    def _is_absent(self, gpus: ast.expr) -> bool:
        options = self.model.value_of(gpus).options
        return bool(options) and options <= {None, ()}
