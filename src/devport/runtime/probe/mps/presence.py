"""What the core of a Mac's torch answers. `torch.mps` and `torch.accelerator` run as they are."""

from __future__ import annotations

import itertools
import platform
import time
from collections.abc import Callable
from typing import Any

from ..cuda import streams
from ..cuda.runtime import MEMORY
from ..imports import after_import
from ..machines import torch

MACOS = (15, 0)
DO_NOTHING = (
    "_accelerator_emptyCache", "_accelerator_emptyHostCache", "_accelerator_setDeviceIndex",
    "_accelerator_setStream", "_accelerator_synchronizeDevice", "_mps_deviceSynchronize",
    "_mps_emptyCache", "_mps_profilerStartTrace", "_mps_profilerStopTrace", "_mps_releaseEvent",
    "_mps_setMemoryFraction", "_mps_synchronizeEvent", "_mps_waitForEvent",
)  # fmt: skip
CONSTANTS = {
    "_accelerator_exchangeDevice": 0,
    "_accelerator_getAccelerator": torch.device("mps"),
    "_accelerator_getDeviceIndex": 0,
    "_accelerator_getMemoryInfo": (MEMORY, MEMORY),
    "_accelerator_isAllocatorInitialized": False,
    "_accelerator_maybeExchangeDevice": 0,
    "_get_accelerator": torch.device("mps"),
    "_mps_currentAllocatedMemory": 0,
    "_mps_driverAllocatedMemory": 0,
    "_mps_get_core_count": 8,
    "_mps_get_default_generator": torch.default_generator,
    "_mps_get_name": "Simulated Mac",
    "_mps_is_available": True,
    "_mps_isCaptureEnabled": False,
    "_mps_isCapturing": False,
    "_mps_queryEvent": True,
    "_mps_recommendedMaxMemory": MEMORY,
}


def install() -> None:
    core = torch._C
    core._has_mps = True
    for name, value in {**dict.fromkeys(DO_NOTHING), **CONSTANTS}.items():
        setattr(core, name, _always(value))
    core._mps_is_on_macos_or_newer = lambda major, minor: (major, minor) <= MACOS
    core._accelerator_getStream = streams.Stream
    _time_events(core)
    torch.backends.mps.is_available.cache_clear()
    for package in ("lightning.fabric", "lightning_fabric"):
        after_import(f"{package}.accelerators.mps", _show_apple_silicon)


def _always(value: object) -> Callable[..., object]:
    return lambda *args, **kwargs: value


def _time_events(core: Any) -> None:
    numbers, seconds = itertools.count(1), {}

    def record(event: int) -> None:
        seconds[event] = time.perf_counter()

    core._mps_acquireEvent = lambda enable_timing: next(numbers)
    core._mps_recordEvent = record
    core._mps_elapsedTimeOfEvents = lambda start, end: (seconds[end] - seconds[start]) * 1000


class _AppleSilicon:
    def __getattr__(self, name: str) -> Any:
        return _always("arm") if name == "processor" else getattr(platform, name)


def _show_apple_silicon(lightning: Any) -> None:
    """Only Lightning is told: other packages choose their binaries by the processor."""
    lightning.platform = _AppleSilicon()
