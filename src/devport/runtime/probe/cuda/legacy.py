"""`torch.cuda.FloatTensor` and its kin, also as the default tensor type."""

from __future__ import annotations

from typing import Any

from ..machines import CPU, torch
from ..machines.machine import machine, resolve, resolve_gpu

KINDS = ("BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")


class CudaTensorType(type):
    is_cuda = True
    is_sparse = False

    @property
    def dtype(cls) -> Any:
        return getattr(torch, cls.__name__).dtype

    def __call__(cls, *args: Any, device: Any = None, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            target = resolve_gpu(device, "DP201")
            return machine.put(getattr(torch, cls.__name__)(*args, **kwargs).clone(), target)

    def __instancecheck__(cls, value: Any) -> bool:
        return bool(torch.is_tensor(value) and value.is_cuda and value.dtype == cls.dtype)


def named(spec: Any) -> Any:
    """The type for a name such as "torch.cuda.FloatTensor"; anything else as it is."""
    if isinstance(spec, str) and spec.startswith("torch.cuda."):
        return getattr(torch.cuda, spec[len("torch.cuda.") :], spec)
    return spec


def install() -> None:
    for kind in KINDS:
        name = f"{kind}Tensor"
        setattr(torch.cuda, name, CudaTensorType(name, (), {"__module__": "torch.cuda"}))
    set_cpu_default = torch.set_default_tensor_type

    def set_default_tensor_type(spec: Any) -> None:
        spec, machine.default = named(spec), CPU
        if not isinstance(spec, CudaTensorType):
            set_cpu_default(spec)
            return
        torch.set_default_dtype(spec.dtype)
        if not machine.has_no_gpu:  # the driver starts only at the first allocation
            machine.default = torch.device("cuda")
            torch.Tensor.__init__ = _place_on_default_device
        else:
            resolve_gpu(None, "DP201")

    torch.set_default_tensor_type = set_default_tensor_type


def _place_on_default_device(tensor: Any, *args: Any, **kwargs: Any) -> None:
    """`torch.Tensor(...)` obeys the default type, and is not seen by a TorchFunctionMode."""
    if type(tensor) is torch.Tensor and not any(map(torch.is_tensor, args)):
        with torch._C.DisableTorchFunction():
            machine.put(tensor, resolve(machine.default))
