"""Make this process a Mac. `torch.cuda` is left alone, so that it fails as it does there."""

from __future__ import annotations

from ..cuda import checkpoints, runtime
from ..cuda.install import follow, route
from ..machines import torch
from ..machines.mac import SimulatedMac
from ..machines.machine import machine
from ..patching import wrap
from . import collectives, presence, processes
from .tensors import MacTensors


def install() -> None:
    assert isinstance(machine, SimulatedMac)
    for part in (checkpoints, collectives, presence, processes):
        part.install()
    torch.Generator = runtime.generator_type(torch.Generator)
    tensors = MacTensors(machine)
    wrap(torch._utils, "_rebuild_tensor", tensors.rebuild)
    route(follow(tensors))
