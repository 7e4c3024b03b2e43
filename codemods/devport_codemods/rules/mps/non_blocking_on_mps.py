import ast
from collections.abc import Iterator

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.names import argument, called_word, is_constant, method_of
from devport_codemods.data.torch_api import words
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import OnAccelerator


class NonBlockingOnMps(OnAccelerator):
    """With `device = "auto"`: a copy with `non_blocking=True` can give wrong data on MPS.

    That is PyTorch's issue 139550. The copy stays asynchronous on CUDA.

    ```diff
    -x = x.to(device, non_blocking=True)
    +x = x.to(device, non_blocking=torch.cuda.is_available())
    ```
    """

    code = "DP805"
    name = "non-blocking-on-mps"
    suggestion = "Pass `non_blocking=torch.cuda.is_available()`."
    precondition = (
        "Always: a blocking copy gives the same data, and with CUDA the argument keeps its value."
    )
    error_pattern = r"non_blocking"
    names = words("non_blocking")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        wanted = argument(node, "non_blocking")
        is_copy = method_of(node) and called_word(node) in ("to", "cuda", "copy_", "type")
        if not wanted or not is_copy:
            return
        if self.model.value_of(wanted).truth() is not False and self.runs_on_mps(node):

            def fix(builder: DeviceFixBuilder) -> Edit:
                asked = "" if is_constant(wanted, True) else f"{quote(wanted)} and "
                return Replace(wanted, asked + builder.has_gpu(starts_cuda=False))

            message = "`non_blocking` can give wrong data on MPS; keep it for CUDA"
            yield self.hazard(wanted, message, fix)
