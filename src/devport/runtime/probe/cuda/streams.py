"""Replacements for streams and events. All work is done at once, so nothing is waited for."""

from __future__ import annotations

import contextlib
import time
from typing import Any

from ..machines import torch
from ..machines.machine import resolve_gpu


class _Finished:
    def query(self) -> bool:
        return True

    def wait(self, other: object = None) -> None:
        """Returns at once."""

    synchronize = wait_event = wait_stream = wait


class Event(_Finished):
    def __init__(self, *options: object, **more: object) -> None:
        self.device = resolve_gpu(None, "DP404")

    def record(self, stream: object = None) -> None:
        self.seconds = time.perf_counter()

    def elapsed_time(self, end: Event) -> float:
        return (end.seconds - self.seconds) * 1000


class Stream(_Finished, contextlib.nullcontext):  # type: ignore[type-arg]
    def __init__(self, device: Any = None, *options: object, **more: object) -> None:
        super().__init__(self)
        self.device = resolve_gpu(device, "DP403")

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event


def install() -> None:
    cuda = torch.cuda
    # The classes themselves stay, because torch checks their base classes.
    cuda.Event.__new__ = lambda cls, *args, **kwargs: Event(*args, **kwargs)
    cuda.Stream.__new__ = lambda cls, *args, **kwargs: Stream(*args, **kwargs)
    cuda.current_stream = cuda.default_stream = lambda device=None: Stream(device)
    cuda.stream = lambda stream: stream or contextlib.nullcontext()
    cuda.set_stream = lambda stream: None
    torch.Tensor.record_stream = lambda tensor, stream: Stream().wait()
