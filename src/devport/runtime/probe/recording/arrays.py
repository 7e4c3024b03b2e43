"""Notice NumPy arrays that a program collects, and that all follow one live tensor.

What NumPy then does with them is out of sight.
"""

from __future__ import annotations

import weakref
from typing import Any

MOST_PLACES = 10_000


class HandedOut:
    def __init__(self) -> None:
        self._arrays: dict[object, list[tuple[weakref.ref[Any], list[Any]]]] = {}

    def overwritten(self, array: Any, site: int, fingerprint: list[Any]) -> list[Any] | None:
        """What an earlier array from this line and this memory held, if it has changed since.

        The latest one does not count: it may be in the variable that is about to be assigned.
        """
        if len(self._arrays) > MOST_PLACES:
            self._arrays.clear()
        place = (site, array.ctypes.data, array.shape)
        alive = [entry for entry in self._arrays.get(place, []) if entry[0]() is not None]
        self._arrays[place] = [*alive[:2], (weakref.ref(array), fingerprint)]
        if len(alive) < 2:
            return None
        _, _, sample_then, *_ = oldest = alive[0][1]
        _, _, sample_now, *_ = fingerprint
        return oldest if sample_then != sample_now else None
