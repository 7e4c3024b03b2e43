"""No backend of `torch.distributed` takes MPS tensors."""

from __future__ import annotations

import functools
from typing import Any

from ..machines import MPS, refusals, torch
from ..machines.machine import machine
from ..machines.tags import tensors_in
from ..patching import wrap

COLLECTIVE = ("all", "_all", "broadcast", "gather", "recv", "reduce", "_reduce", "scatter", "send")


def install() -> None:
    if not torch.distributed.is_available():
        return
    group = torch.distributed.ProcessGroup
    for name in [attribute for attribute in vars(group) if attribute.startswith(COLLECTIVE)]:
        wrap(group, name, functools.partial(_communicate, name))
    wrap(torch.nn.parallel.DistributedDataParallel, "__init__", _build_distributed)


def _refuse_mps(name: str, values: Any) -> None:
    if any(machine.device_of(tensor) == MPS for tensor in tensors_in(values)):
        raise refusals.no_kernel(f"c10d::{name}" + "_" * (name != "send"))


def _communicate(name: str, method: Any, *args: Any, **kwargs: Any) -> Any:
    _refuse_mps(name, (*args, *kwargs.values()))
    return method(*args, **kwargs)


def _build_distributed(build: Any, self: Any, module: Any, *args: Any, **kwargs: Any) -> None:
    _refuse_mps("allgather", module.parameters())
    build(self, module, *args, **kwargs)
