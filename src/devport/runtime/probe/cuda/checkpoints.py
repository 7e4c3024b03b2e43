"""Saving and loading storages that are on a GPU."""

from __future__ import annotations

from typing import Any

from ..machines import torch
from ..machines.machine import machine, resolve, resolve_gpu

BEFORE_TORCHS_OWN = 1


def install() -> None:
    torch.serialization.register_package(BEFORE_TORCHS_OWN, _location, _restore)
    setattr(torch.UntypedStorage, machine.kind, _move)


def _location(storage: Any) -> str | None:
    device = machine.device_of(storage)
    return str(device) if device.type == machine.kind else None


def _restore(storage: Any, location: str) -> Any:
    if location.startswith(machine.kind):
        return machine.put(storage, resolve(location, "DP501"))
    return None


def _move(storage: Any, device: Any = None, non_blocking: bool = False) -> Any:
    return machine.put(storage.clone(), resolve_gpu(device, "DP101"))
