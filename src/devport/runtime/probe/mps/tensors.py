"""The tensor methods that differ on a Mac from those on the simulated GPU."""

from __future__ import annotations

import sys
import traceback
from typing import Any

from .. import callers
from ..cuda import moves
from ..cuda.tensors import GpuTensors
from ..machines import CPU, MPS, refusals, torch
from ..machines.mac import refuse_doubles
from ..machines.tagging import TaggingMachine

# Where torch passes on the `non_blocking` of its caller: `Module.to` and `PackedSequence.to`.
PASSING_ON = ("module.py", "rnn.py")


class MacTensors(GpuTensors):
    def __init__(self, mac: TaggingMachine) -> None:
        super().__init__(mac)
        self.handlers.update(
            copy_=self.copy,
            cuda=lambda cuda, *args, **kwargs: cuda(*args, **kwargs),
            pin_memory=self.pin,
            to=self.to,
            type=self.change_type,
        )

    def to(self, function: object, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        moved = moves.to(tensor, *args, **kwargs)
        flags = [argument for argument in args if isinstance(argument, bool)]
        if kwargs.get("non_blocking") or any(flags[:1]):
            self._refuse_crossing(tensor, moved)
        return moved

    def copy(self, copy: Any, tensor: Any, other: Any, non_blocking: bool = False) -> Any:
        if non_blocking and torch.is_tensor(other):
            self._refuse_crossing(other, tensor)
        return self.gpu.compute("copy_", copy, (tensor, other), {}, None)

    def change_type(
        self, change: Any, tensor: Any, dtype: Any = None, non_blocking: bool = False
    ) -> Any:
        device = self.gpu.device_of(tensor)
        if device != MPS:
            return change(tensor, dtype, non_blocking)
        if dtype is None:
            return change(tensor).replace("torch.", "torch.mps.")
        if isinstance(dtype, torch.dtype):
            return moves.move(tensor, device, dtype)
        if dtype == self.change_type(change, tensor):
            raise ValueError(f"invalid type: '{dtype}'")
        return change(moves.move(tensor, CPU), dtype)

    def pin(self, function: object, tensor: Any, device: Any = None) -> Any:
        if self.gpu.device_of(tensor) == MPS:
            name = self.change_type(torch.Tensor.type, tensor)
            raise RuntimeError(f"cannot pin '{name}' only dense CPU tensors can be pinned")
        if self.gpu.pins_on_device:
            raise refusals.pinning()
        return tensor.clone()

    def rebuild(self, rebuild: Any, *args: Any) -> Any:
        """This is where a checkpoint's storage gets its dtype."""
        tensor = rebuild(*args)
        if self.gpu.device_of(tensor) == MPS:
            refuse_doubles([tensor])
        return tensor

    def _refuse_crossing(self, source: Any, target: Any) -> None:
        devices = [self.gpu.device_of(tensor) for tensor in (source, target)]
        if set(devices) == {CPU, MPS} and not _is_torchs_own_choice():
            raise refusals.non_blocking(*devices)


def _is_torchs_own_choice() -> bool:
    files = (file for file, _ in callers.lines(traceback.walk_stack(sys._getframe())))
    caller = next(
        file
        for file in files
        if callers.owner(file) != callers.MACHINERY and not file.endswith("_device.py")
    )
    return callers.owner(caller) == callers.TORCH and not caller.endswith(PASSING_ON)
