"""A clock by which the user's code measures the same durations in every recorded run.

Many programs average their timings in tensors, which would then differ from run to run.
"""

import functools
import math
import sys
import time

from . import callers
from .type_names import Callable

TICK = 1 / 64  # a sum of these is exact


class Clock:
    """Not a function, which would become a method if a class held it."""

    elapsed = 0.0

    def __init__(self, name: str) -> None:
        self.__module__, self.__name__ = "time", name
        self._real: Callable[[], float] = getattr(time, name)
        self._start = float(int(self._real()))

    def __call__(self) -> float:
        if not _is_called_by_user():
            return self._real()
        Clock.elapsed += TICK
        return self._start + Clock.elapsed

    def __reduce__(self) -> str:
        return self.__name__


def install() -> None:
    sleep = time.sleep

    def counted(seconds: float) -> None:
        Clock.elapsed += TICK * math.ceil(seconds / TICK) if _is_called_by_user() else 0
        sleep(seconds)

    time.sleep = functools.partial(counted)
    for name in ("time", "perf_counter"):
        setattr(time, name, Clock(name))


def _is_called_by_user() -> bool:
    return callers.owner(sys._getframe(2).f_code.co_filename) == callers.USER
