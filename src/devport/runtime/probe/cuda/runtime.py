"""Replacements for the calls of `torch.cuda` that raise without a GPU."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from ..machines import torch
from ..machines.machine import machine, resolve, resolve_gpu

NAME = "Simulated GPU"
MEMORY = 8 << 30  # as a port assumes without a GPU, so that both choose the same batch size
CAPABILITY = (8, 0)

# What a call answers, by the device that it is given.
ANSWERS: dict[str, Callable[[Any], object]] = {
    "current_device": lambda gpu: gpu.index or 0,
    "get_device_capability": lambda gpu: CAPABILITY,
    "get_device_name": lambda gpu: NAME,
    "get_device_properties": lambda gpu: SimpleNamespace(
        name=NAME,
        major=CAPABILITY[0],
        minor=CAPABILITY[1],
        total_memory=MEMORY,
        multi_processor_count=1,
    ),
    "get_rng_state": lambda gpu: torch.get_rng_state(),
    "init": lambda gpu: None,
    "initial_seed": lambda gpu: torch.initial_seed(),
    "ipc_collect": lambda gpu: None,
    "is_current_stream_capturing": lambda gpu: False,
    "mem_get_info": lambda gpu: (MEMORY, MEMORY),
    "memory_summary": lambda gpu: f"{NAME}: memory is not modelled",
    "reset_accumulated_memory_stats": lambda gpu: None,
    "reset_max_memory_allocated": lambda gpu: None,
    "reset_max_memory_cached": lambda gpu: None,
    "reset_peak_memory_stats": lambda gpu: None,
    "synchronize": lambda gpu: machine.note("synchronize", gpu),
}


def install() -> None:
    cuda = torch.cuda
    for name, answer in ANSWERS.items():
        setattr(cuda, name, _answering(answer))
    for name in ("mark", "range_pop", "range_push"):
        setattr(cuda.nvtx, name, _accept)
    cuda.set_per_process_memory_fraction = _accept
    cuda.set_device = _set_device
    if not machine.has_no_gpu:
        cuda.memory_stats = lambda device=None: defaultdict(int)
    cuda.device.__init__ = _remember_device
    cuda.device.__enter__ = _enter_device
    cuda.device.__exit__ = lambda context, *error: _set_current(context.before)
    torch.Generator = generator_type(torch.Generator)
    if machine.has_no_gpu and hasattr(torch, "set_default_device"):
        set_default = torch.set_default_device  # list this line, not every allocation after it
        torch.set_default_device = lambda device: set_default(
            None if device is None else resolve(device)
        )


def _answering(answer: Callable[[Any], object]) -> Callable[..., object]:
    return lambda device=None, *options, **more: answer(resolve_gpu(device, "DP401"))


def _accept(*args: object, **kwargs: object) -> None:
    resolve_gpu(None, "DP401")


def _set_current(index: int) -> None:
    machine.current = index


def _set_device(device: Any) -> None:
    if not (isinstance(device, int) and device < 0):
        _set_current(resolve_gpu(device, "DP401").index or 0)


def _remember_device(context: Any, device: Any) -> None:
    context.idx = device


def _enter_device(context: Any) -> None:
    context.before = machine.current
    _set_device(context.idx)


def generator_type(on_cpu: Any) -> type:
    class AnyGenerator(type(on_cpu)):  # type: ignore[misc]
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, on_cpu)

    class Generator(on_cpu, metaclass=AnyGenerator):  # type: ignore[misc]
        device = None

        def __new__(cls, device: Any = "cpu") -> Any:
            target = resolve(device)
            if target.type != machine.kind:
                return on_cpu(target)
            generator = on_cpu.__new__(cls)
            generator.device = target
            return generator

        def __init__(self, device: Any = "cpu") -> None:
            """All is done in `__new__`."""

    return Generator
