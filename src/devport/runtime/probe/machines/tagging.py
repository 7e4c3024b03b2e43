"""A simulated device: values are computed on the CPU, and each tensor's device is a tag."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from .. import callers, settings
from . import CPU, mixing, torch
from .tags import tags_of, tensors_in
from .trace import PREPARATIONS, Trace

DEVICE, ORIGIN = "_devport_device", "_devport_origin"


def _in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


class TaggingMachine(ABC):
    kind: str
    has_no_gpu = False
    pins_on_device = False
    default = CPU

    def __init__(self) -> None:
        self._operations = Trace("operations")

    @abstractmethod
    def _run(self, name: str, function: Any, args: Any, kwargs: Any, device: Any) -> Any:
        """Call the function as an operation on `device`."""

    @abstractmethod
    def _card(self, device: Any) -> str:
        """What a trace calls the device."""

    def differentiating(self, outputs: Any) -> AbstractContextManager[None]:
        return nullcontext()

    def leaves(self, tensor: Any) -> None:  # noqa: B027 (only a machine that tags gradients cares)
        """The tensor is read on another device, from which its gradient will come back."""

    def device_of(self, tensor: Any) -> Any:
        return tags_of(tensor).get(DEVICE) or tensor.device

    def put(self, value: Any, device: Any) -> Any:
        """Say that a new tensor or storage was placed on `device` by the line that is running."""
        tags = tags_of(value)
        if settings.traces:
            tags.setdefault(ORIGIN, callers.here()[0])
        if device.type == self.kind:
            tags[DEVICE] = device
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
        result = self._run(name, function, args, kwargs, device)
        if device.type != self.kind and not settings.traces and target is None:
            return result
        made = tensors_in((result[0] if name in mixing.PACKING else result,))
        for tensor in made:
            tag = tags_of(tensor)
            if any(tag is given for given in tags):
                continue  # a view of an operand stays where that is
            if target is not None or name in PREPARATIONS:
                self.put(tensor, device)
            elif device.type == self.kind:
                tag[DEVICE] = device
        return result

    def _common_device(self, name: str, tensors: list[Any], args: Any) -> Any:
        if _in_backward():  # the gradients that autograd hands over have no tag
            return next(device for device in map(self.device_of, tensors) if device != CPU)
        return mixing.common_device(name, tensors, self.device_of, args)

    def _record(self, name: str, tensors: list[Any], tags: list[Any], target: Any) -> None:
        origins: dict[tuple[Any, Any], object] = {("", target): None} if target else {}
        for position, tag in enumerate(tags):
            origins.setdefault((tensors[position].dtype, tag.get(DEVICE)), tag.get(ORIGIN))
        operands = tuple(
            (dtype, self._card(device), origin) for (dtype, device), origin in origins.items()
        )
        self._operations.write(name, operands, any(card != "CPU" for _, card, _ in operands))
