"""The machine of `--gpu`: several cards behind a driver."""

from __future__ import annotations

import threading
from typing import Any

from .. import journal, settings
from . import torch
from .driver import Driver
from .tagging import TaggingMachine
from .trace import Trace


class _PerThread(threading.local):
    current = 0


class SimulatedGpu(TaggingMachine):
    kind = "cuda"

    def __init__(self) -> None:
        super().__init__()
        self.driver = Driver()
        self._thread = _PerThread()
        self._used: set[Any] = set()
        self._cards = Trace("cards")

    @property
    def current(self) -> int:
        return self._thread.current

    @current.setter
    def current(self, index: int) -> None:
        self._thread.current = index

    def claim(self, device: Any, rule: str) -> Any:
        index = self.current if device.index is None else device.index
        self.driver.use(index)
        return torch.device("cuda", index)

    def put(self, value: Any, device: Any) -> Any:
        if device.type == "cuda" and device not in self._used:
            self._on_first_use(device)
        return super().put(value, device)

    def _run(self, name: str, function: Any, args: Any, kwargs: Any, device: Any) -> Any:
        if device.type == "cuda":
            self.driver.use(device.index)
        return function(*args, **kwargs)

    def _card(self, device: Any) -> str:
        on_gpu = device is not None and device.type == "cuda"
        return f"GPU {self.driver.cards()[device.index]}" if on_gpu else "CPU"

    def _on_first_use(self, device: Any) -> None:
        self._used.add(device)
        journal.write("gpu used")
        if settings.traces:
            self._cards.write("first tensor", (("", self._card(device), None),), on_gpu=True)
