"""The machine of `--mps`: one device, with no float64 and not every kernel."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ..choice import release_of
from ..tally import Tally
from . import CPU, MPS, kernels, mixing, refusals, torch
from .tagging import DEVICE, TaggingMachine
from .tags import tags_of, tensors_in
from .trace import PREPARATIONS

DOUBLES = (torch.float64, torch.complex128)


class SimulatedMac(TaggingMachine):
    kind = "mps"
    current = 0
    pins_on_device = release_of(torch) < (2, 14)  # until then, pinned memory is MPS memory

    def __init__(self) -> None:
        super().__init__()
        self._tally = Tally()

    def claim(self, device: Any, rule: str) -> Any:
        return MPS

    def put(self, value: Any, device: Any) -> Any:
        if device != MPS:
            tags_of(value).pop(DEVICE, None)  # `backward()` tags whatever comes of an MPS tensor
        elif isinstance(value, torch.Tensor):
            refuse_doubles([value])
            kernels.require("empty.memory_format", kernels.layout_of([value]))
        return super().put(value, device)

    def differentiating(self, outputs: Any) -> AbstractContextManager[None]:
        for tensor in tensors_in([outputs]):  # its first gradient was made out of sight
            if self.device_of(tensor) == MPS:
                self.leaves(tensor)
        return kernels.Backward("backward")

    def leaves(self, tensor: Any) -> None:
        if tensor.grad_fn is None:
            return
        home = self.device_of(tensor)

        def bring_home(gradient: Any) -> Any:
            with torch._C.DisableTorchFunction():
                is_away = gradient is not None and self.device_of(gradient) != home
                return self.put(gradient.clone(), home) if is_away else None

        tensor.register_hook(bring_home)

    def _run(self, name: str, function: Any, args: Any, kwargs: Any, device: Any) -> Any:
        if name == "_pack_padded_sequence" and self.device_of(args[1]) == MPS:
            raise refusals.lengths_on_mps()
        generator = kwargs.get("generator")
        if generator is not None and device.type not in (generator.device.type, "meta", "cuda"):
            raise refusals.generator(device.type, generator.device.type)
        with kernels.Forward(name) if device == MPS else nullcontext():
            result = function(*args, **kwargs)
        made = tensors_in([result])
        if device == MPS:
            refuse_doubles(made)
        if made and name not in PREPARATIONS:
            self._tally.count(on_mps=device == MPS)
        return result

    def _common_device(self, name: str, tensors: list[Any], args: Any) -> Any:
        try:
            device = super()._common_device(name, tensors, args)
        except RuntimeError:
            is_packing = name in mixing.PACKING
            raise refusals.lengths_on_mps() if is_packing else refusals.mixed_devices() from None
        for tensor in tensors:
            if self.device_of(tensor) != device:
                self.leaves(tensor)
        return device

    def _card(self, device: Any) -> str:
        return "CPU" if device in (None, CPU) else str(device.type).upper()


def refuse_doubles(tensors: list[Any]) -> None:
    if any(tensor.dtype in DOUBLES for tensor in tensors):
        raise refusals.float64()
