"""Telling which files have changed, where possible without reading them."""

import os
import time
from typing import NamedTuple

from devport.index.project import Project

# A file can change again within one tick of a coarse clock, and keep its times.
SETTLING_NANOSECONDS = 2_000_000_000


class State(NamedTuple):
    stamp: str  # its times and size, or nothing if they cannot be relied on
    digest: str


class Snapshot:
    def __init__(self, project: Project, earlier: dict[str, list[str]]) -> None:
        self.states: dict[str, State] = {}
        self.changed: set[str] = set()
        self._stamps: dict[str, str] = {}
        settled = time.time_ns() - SETTLING_NANOSECONDS
        for path in project.files:
            stamp, changed_at = _stamp(path)
            self._stamps[path] = stamp
            before = State(*earlier.get(path, ("", "")))
            if path in project.unsaved or not stamp or stamp != before.stamp:
                digest = project.digest(path)
                self.states[path] = State(stamp if digest and changed_at < settled else "", digest)
            else:
                self.states[path] = before
            if self.states[path].digest != before.digest:
                self.changed.add(path)

    def still_holds(self) -> bool:
        return all(_stamp(path)[0] == stamp for path, stamp in self._stamps.items())


def _stamp(path: str) -> tuple[str, int]:
    try:
        status = os.stat(path)
    except OSError:
        return "", 0
    times = status.st_mtime_ns, status.st_ctime_ns
    return f"{times[0]} {times[1]} {status.st_size} {status.st_ino}", max(times)
