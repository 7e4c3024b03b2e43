"""The tensor methods that carry data between devices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..machines import CPU, torch
from ..machines.machine import machine, resolve, resolve_gpu
from . import legacy

_parse_to = torch._C._nn._parse_to


def real(device: Any) -> Any:
    return CPU if device.type == machine.kind else device


def move(tensor: Any, target: Any, dtype: Any = None, copy: bool = False, **layout: Any) -> Any:
    if target != machine.device_of(tensor):
        copy = True
        machine.leaves(tensor)
    moved = tensor.to(real(target), dtype or tensor.dtype, copy=copy, **layout)
    return moved if moved is tensor else machine.put(moved, target)


def parse_to(*args: Any, **kwargs: Any) -> Any:
    """Read the arguments of `.to`, in which a CPU build refuses a GPU's index."""
    if args and torch.is_tensor(args[0]):
        args = (machine.device_of(args[0]), args[0].dtype, *args[1:])
    elif args and type(args[0]) is int:
        args = (resolve(args[0]), *args[1:])
    elif isinstance(kwargs.get("device"), int):
        kwargs["device"] = resolve(kwargs["device"])
    return _parse_to(*args, **kwargs)


def to(tensor: Any, *args: Any, copy: bool = False, **kwargs: Any) -> Any:
    if len(args) > 2 and isinstance(args[-1], bool) and isinstance(args[-2], bool):
        args, copy = args[:-1], args[-1]
    device, dtype, _, memory_format = parse_to(*args, **kwargs)
    target = machine.device_of(tensor) if device is None else resolve(device)
    return move(tensor, target, dtype, copy, memory_format=memory_format or torch.preserve_format)


def cuda(tensor: Any, device: Any = None, non_blocking: bool = False, **layout: Any) -> Any:
    return move(tensor, resolve_gpu(device, "DP101"), **layout)


def change_type(tensor: Any, dtype: Any = None, non_blocking: bool = False) -> Any:
    spec, device = legacy.named(dtype), machine.device_of(tensor)
    if spec is None:
        return tensor.type().replace("torch.", "torch.cuda." if device.type == "cuda" else "torch.")
    if isinstance(spec, torch.dtype):
        return move(tensor, device, spec)
    if isinstance(spec, legacy.CudaTensorType):
        target = device if device.type == "cuda" else resolve_gpu(None, "DP201")
        return move(tensor, target, spec.dtype)
    target = resolve(machine.default) if spec is torch.Tensor else CPU
    return move(move(tensor, CPU).type(spec), target)


def pin_memory(tensor: Any, device: Any = None) -> Any:
    if machine.device_of(tensor) != CPU:
        raise RuntimeError("cannot pin a GPU tensor: only dense CPU tensors can be pinned")
    machine.note("pin_memory", resolve_gpu(None, "DP402"))
    return tensor.clone()


METHODS: dict[str, Callable[..., Any]] = {
    "_parse_to": parse_to,
    "cpu": lambda tensor, **layout: move(tensor, CPU, **layout),
    "cuda": cuda,
    "pin_memory": pin_memory,
    "to": to,
    "type": change_type,
    "type_as": lambda tensor, other: move(tensor, machine.device_of(other), other.dtype),
}
