"""Make this process a Mac. `torch.cuda` is left alone, so that it fails as it does there."""

from __future__ import annotations

from ..cuda import checkpoints, runtime, torch
from ..cuda.install import follow, route
from ..cuda.machine import machine
from ..cuda.parallel import wrap
from . import collectives, presence
from .simulation import SimulatedMac
from .tensors import MacTensors


def install() -> None:
    assert isinstance(machine, SimulatedMac)
    for part in (checkpoints, collectives, presence):
        part.install()
    torch.Generator = runtime.generator_type(torch.Generator)
    tensors = MacTensors(machine)
    wrap(torch._utils, "_rebuild_tensor", tensors.rebuild)
    route(follow(tensors))
