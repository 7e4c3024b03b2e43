"""Put the replacements in place, in every thread and inside `backward()`."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from ..imports import after_import
from ..machines import torch
from ..machines.machine import machine
from . import checkpoints, legacy, parallel, runtime, streams
from .operations import Operations
from .tensors import GpuTensors


def install() -> None:
    for part in (checkpoints, legacy, parallel, runtime, streams):
        part.install()
    route({} if machine.has_no_gpu else _install_gpu())


def route(handlers: dict[str, Callable[..., Any]]) -> None:
    Operations(handlers).__enter__()

    run_thread = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

    def run_thread_in_mode(thread: threading.Thread) -> None:
        with Operations(handlers):
            run_thread(thread)

    threading.Thread._bootstrap_inner = run_thread_in_mode  # type: ignore[attr-defined]
    variable = torch.autograd.Variable
    variable._execution_engine = _Engine(variable._execution_engine, handlers)


def _install_gpu() -> dict[str, Callable[..., Any]]:
    from ..machines.gpu import SimulatedGpu
    from . import presence

    assert isinstance(machine, SimulatedGpu)
    presence.install(machine)
    return follow(GpuTensors(machine))


def follow(tensors: GpuTensors) -> dict[str, Callable[..., Any]]:
    tensors.follow_torchscript()
    after_import("torch.utils.checkpoint", _trust_recomputation)
    return tensors.handlers


def _trust_recomputation(checkpoint: Any) -> None:
    """Its check reads one device inside an operation, where no tag is seen, and one outside."""
    checkpoint._allowed_determinism_checks_to_fns["default"] = lambda tensor: None


class _Engine:
    """torch leaves a mode while it serves `backward()`, but hooks and Functions run there."""

    def __init__(self, engine: Any, handlers: dict[str, Callable[..., Any]]) -> None:
        self._engine = engine
        self._handlers = handlers

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, outputs: Any, *args: Any, **kwargs: Any) -> Any:
        with Operations(self._handlers), machine.differentiating(outputs):
            return self._engine.run_backward(outputs, *args, **kwargs)
