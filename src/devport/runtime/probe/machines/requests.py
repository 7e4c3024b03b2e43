"""The machine of `--keep-going`: it has no GPU, and lists who asks for one."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from .. import callers, journal
from . import CPU


class RequestList:
    kind = "cuda"
    has_no_gpu = True
    pins_on_device = False
    current = 0
    default = CPU

    def __init__(self) -> None:
        self._listed: set[object] = set()

    def claim(self, device: Any, rule: str) -> Any:
        """Where to carry out a request for the CUDA `device`."""
        site = callers.here()
        if (site, rule) not in self._listed:
            self._listed.add((site, rule))
            journal.write("request", site=site, rule=rule)
        return CPU

    def device_of(self, tensor: Any) -> Any:
        return tensor.device

    def put(self, value: Any, device: Any) -> Any:
        return value

    def differentiating(self, outputs: Any) -> AbstractContextManager[None]:
        return nullcontext()

    def leaves(self, tensor: Any) -> None:
        """There is no other device to go to."""

    def note(self, name: str, device: Any) -> None:
        """No trace is kept."""

    def compute(
        self, name: str, function: Callable[..., Any], args: Any, kwargs: Any, target: Any
    ) -> Any:
        return function(*args, **kwargs)
