"""What a simulated tensor says of its device, and what autograd and TorchScript make of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..machines import CPU, torch
from ..machines.tagging import TaggingMachine
from ..machines.tags import tensors_in

ATTRIBUTES: dict[str, Callable[[Any], object]] = {
    "device": lambda device: device,
    "is_cpu": lambda device: device.type == "cpu",
    "is_cuda": lambda device: device.type == "cuda",
    "is_mps": lambda device: device.type == "mps",
}


class GpuTensors:
    def __init__(self, gpu: TaggingMachine) -> None:
        self.gpu = gpu
        self.handlers: dict[str, Callable[..., Any]] = {
            "__array__": self.to_numpy,
            "__get__": self.read_attribute,
            "backward": lambda backward, *args, **kwargs: backward(*args, **kwargs),
            "get_device": self.get_device,
            "grad": self.differentiate,
            "numpy": self.to_numpy,
        }

    def read_attribute(self, getter: Any, tensor: Any) -> Any:
        name = getattr(getter.__self__, "__name__", "")
        if name in ATTRIBUTES:
            return ATTRIBUTES[name](self.gpu.device_of(tensor))
        value = getter(tensor)
        if isinstance(value, torch.Tensor):  # `.grad` is made by autograd, out of sight
            device = self.gpu.device_of(tensor)
            if self.gpu.device_of(value) != device:
                self.gpu.put(value, device)
        return value

    def get_device(self, function: object, tensor: Any) -> int:
        device = self.gpu.device_of(tensor)
        return int(device.index) if device.type == self.gpu.kind else -1

    def to_numpy(self, convert: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        device = self.gpu.device_of(tensor)
        if device.type == self.gpu.kind and not kwargs.get("force"):
            raise TypeError(
                f"can't convert {device} device type tensor to numpy. "
                "Use Tensor.cpu() to copy the tensor to host memory first."
            )
        return self.gpu.compute("numpy", convert, (tensor, *args), kwargs, CPU)

    def differentiate(self, grad: Any, outputs: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        gradients = grad(outputs, inputs, *args, **kwargs)
        for position, tensor in enumerate(tensors_in([inputs])):
            if gradients[position] is not None:
                self.gpu.put(gradients[position], self.gpu.device_of(tensor))
        return gradients

    def follow_torchscript(self) -> None:
        """A scripted function is one operation: its results are where its arguments are."""
        for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod):
            kind.__call__ = self._as_one_operation(kind.__call__)

    def _as_one_operation(self, call: Any) -> Callable[..., Any]:
        def call_script(*args: Any, **kwargs: Any) -> Any:
            with torch._C.DisableTorchFunction():
                return self.gpu.compute("TorchScript", call, args, kwargs, None)

        return call_script
