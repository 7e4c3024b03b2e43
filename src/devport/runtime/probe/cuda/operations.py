"""Route every call of torch's Python API through the machine."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from ..machines import CPU, torch
from ..machines.machine import machine, resolve, resolve_gpu
from . import moves

FACTORIES = frozenset({
    "arange", "as_tensor", "asarray", "bartlett_window", "blackman_window", "empty",
    "empty_strided", "eye", "fft_fftfreq", "fft_rfftfreq", "full", "hamming_window", "hann_window",
    "kaiser_window", "linspace", "logspace", "ones", "rand", "randint", "randn", "randperm",
    "scalar_tensor", "tensor", "tril_indices", "triu_indices", "zeros",
})  # fmt: skip
CONVERSIONS = frozenset({"as_tensor", "asarray", "tensor"})
# These neither compute nor make a tensor, or work on any mix of devices.
BOOKKEEPING = frozenset({
    "__delete__", "__hash__", "__len__", "__reduce_ex__", "__set__", "__setstate__",
    "_has_compatible_shallow_copy_type", "_set_grad_enabled", "data_ptr", "dim", "element_size",
    "is_complex", "is_contiguous", "is_floating_point", "ndimension", "nelement", "numel",
    "register_hook", "set_", "size", "storage", "storage_offset", "stride", "untyped_storage",
})  # fmt: skip


class Operations(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, handlers: dict[str, Callable[..., Any]]) -> None:
        """A handler stands in for the function of that name, and is given that function first."""
        super().__init__()
        self.handlers = handlers

    def __torch_function__(
        self, function: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name in self.handlers:
            return self.handlers[name](function, *args, **kwargs)
        if name in BOOKKEEPING:
            return function(*args, **kwargs)
        if name in moves.METHODS:
            return moves.METHODS[name](*args, **kwargs)
        if function is torch.device:
            return _name_device(*args, **kwargs)
        if name in FACTORIES or "device" in kwargs or "pin_memory" in kwargs:
            return _make(name, function, args, dict(kwargs))
        return machine.compute(name, function, args, kwargs, None)


def _name_device(*args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and isinstance(args[0], int):
        if machine.has_no_gpu or args[0] < 0:
            return resolve(args[0])
        return torch.device(machine.kind, args[0])
    return torch.device(*args, **kwargs)


def _make(name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if kwargs.pop("pin_memory", False):
        machine.note("pin_memory", resolve_gpu(None, "DP402"))
        if machine.pins_on_device:
            kwargs["device"] = machine.kind
    converts_tensor = name in CONVERSIONS and args and torch.is_tensor(args[0])
    spec = kwargs.get("device")
    if spec is None and name in FACTORIES and kwargs.get("out") is None:
        spec = _device_of_context() or (None if converts_tensor else machine.default)
    if spec is None:
        return machine.compute(name, function, args, kwargs, None)
    target = resolve(spec)
    kwargs["device"] = moves.real(target)
    if converts_tensor:
        dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
        args = (moves.move(args[0], target, dtype), *args[1:])
    result = machine.compute(name, function, args, kwargs, target)
    if name in CONVERSIONS and not converts_tensor and target != CPU:
        return moves.move(result, target, copy=True)  # it may share the memory of an array
    return result


def _device_of_context() -> Any:
    """What `torch.set_default_device` or `with torch.device(...)` has chosen."""
    return getattr(sys.modules.get("torch.utils._device"), "CURRENT_DEVICE", None)
