"""The one machine of this process, and how a request names a device on it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import settings
from . import torch

if TYPE_CHECKING:
    from .gpu import SimulatedGpu
    from .mac import SimulatedMac
    from .requests import RequestList


def _choose() -> RequestList | SimulatedGpu | SimulatedMac:
    if settings.mode == settings.MPS:
        from .mac import SimulatedMac

        return SimulatedMac()
    if settings.mode == settings.GPU:
        from .gpu import SimulatedGpu

        return SimulatedGpu()
    from .requests import RequestList

    return RequestList()


machine = _choose()


def resolve(spec: Any, rule: str | None = None) -> Any:
    """The device for a `device=` argument of any kind. With no `rule`, its spelling decides."""
    if isinstance(spec, int):
        if spec < 0 and not machine.has_no_gpu:
            raise RuntimeError("Device index must not be negative")
        rule = "DP103" if spec < 0 else rule or "DP104"
        return machine.claim(torch.device(machine.kind, max(spec, 0)), rule)
    device = torch.device(spec)
    return machine.claim(device, rule or "DP102") if device.type == machine.kind else device


def resolve_gpu(spec: Any, rule: str) -> Any:
    """The device for an argument that has to name a GPU; None is the current one."""
    if spec is None or isinstance(spec, int):
        return resolve(machine.kind if spec is None else spec, rule)
    device = torch.device(spec)
    if device.type != machine.kind and not machine.has_no_gpu:
        raise ValueError(f"Expected a cuda device, but got: {device}")
    return machine.claim(device, rule)
