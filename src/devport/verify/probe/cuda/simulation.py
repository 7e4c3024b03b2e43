"""The machine of `--gpu`: values are computed on the CPU, and each tensor's device is a tag."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from .. import callers, journal, settings
from . import CPU, mixing, torch
from .driver import Driver
from .tags import tags_of, tensors_in
from .trace import PREPARATIONS, Trace

DEVICE, ORIGIN = "_devport_device", "_devport_origin"


class _PerThread(threading.local):
    current = 0


def _in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


class SimulatedGpu:
    has_no_gpu = False
    default = CPU

    def __init__(self) -> None:
        self.driver = Driver()
        self._thread = _PerThread()
        self._used: set[Any] = set()
        self._operations = Trace("operations")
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

    def device_of(self, tensor: Any) -> Any:
        return tags_of(tensor).get(DEVICE) or tensor.device

    def put(self, value: Any, device: Any) -> Any:
        """Say that a new tensor or storage was placed on `device` by the line that is running."""
        tags = tags_of(value)
        if settings.traces:
            tags.setdefault(ORIGIN, callers.here()[0])
        if device.type == "cuda":
            tags[DEVICE] = device
            if device not in self._used:
                self._on_first_use(device)
        return value

    def note(self, name: str, device: Any) -> None:
        if settings.traces:
            self._operations.write(name, (("", self._card(device), None),), device != CPU)

    def compute(
        self, name: str, function: Callable[..., Any], args: Any, kwargs: Any, target: Any
    ) -> Any:
        """Run an operation. `target` is the device that it was told to make its result on."""
        tensors = tensors_in((*args, *kwargs.values()))
        if name == "tensor" or name == "as_tensor":  # a list of tensors is read as numbers
            tensors = [first for first in args[:1] if torch.is_tensor(first)]
        tags = [tags_of(tensor) for tensor in tensors]
        if settings.traces and name not in PREPARATIONS and (tensors or target):
            self._record(name, tensors, tags, target)
        devices = {tag.get(DEVICE) for tag in tags}
        if target is None and len(devices) > 1:
            device = self._common_device(name, tensors, args)
        else:
            device = target or (devices.pop() if devices else None) or CPU
        if device.type == "cuda":
            self.driver.use(device.index)
        elif not settings.traces:
            return function(*args, **kwargs)

        result = function(*args, **kwargs)
        made = tensors_in((result[0] if name in mixing.PACKING else result,))
        for tensor in made:
            tag = tags_of(tensor)
            if any(tag is given for given in tags):
                continue  # a view of an operand stays where that is
            if target is not None or name in PREPARATIONS:
                self.put(tensor, device)
            elif device.type == "cuda":
                tag[DEVICE] = device
        return result

    def _common_device(self, name: str, tensors: list[Any], args: Any) -> Any:
        if _in_backward():  # the gradients that autograd hands over have no tag
            return next(device for device in map(self.device_of, tensors) if device != CPU)
        return mixing.common_device(name, tensors, self.device_of, args)

    def _card(self, device: Any) -> str:
        on_gpu = device is not None and device.type == "cuda"
        return f"GPU {self.driver.cards()[device.index]}" if on_gpu else "CPU"

    def _on_first_use(self, device: Any) -> None:
        self._used.add(device)
        journal.write("gpu used")
        if settings.traces:
            self._cards.write("first tensor", (("", self._card(device), None),), on_gpu=True)

    def _record(self, name: str, tensors: list[Any], tags: list[Any], target: Any) -> None:
        origins: dict[tuple[Any, Any], object] = {("", target): None} if target else {}
        for position, tag in enumerate(tags):
            origins.setdefault((tensors[position].dtype, tag.get(DEVICE)), tag.get(ORIGIN))
        operands = tuple(
            (dtype, self._card(device), origin) for (dtype, device), origin in origins.items()
        )
        self._operations.write(name, operands, any(card != "CPU" for _, card, _ in operands))
