"""Whether a command that has ended has left its program running, as `nohup python a.py &` does."""

import time
from contextlib import suppress
from pathlib import Path

import psutil

from devport.runtime.processes import Family

from .run import read_events

START_SECONDS = 1  # for what is left to show which program it is


class Background:
    def __init__(self, family: Family, journal: Path) -> None:
        self._family = family
        self._journal = journal
        self._patience_ends: float | None = None

    def is_at_work(self) -> bool:
        """A server that a script starts beside the training is not waited for."""
        living = self._family.living()
        if not living:
            return False
        self._patience_ends = self._patience_ends or time.monotonic() + START_SECONDS
        events, pids = read_events(self._journal), {process.pid for process in living}
        if stepping := {event["pid"] for event in events["step"]}:
            return not stepping.isdisjoint(pids)
        has_own_code = any(event["pid"] in pids for event in events["loaded"] if event.get("path"))
        is_starting = time.monotonic() < self._patience_ends
        return has_own_code or is_starting or any(map(_names_a_script, living))


def _names_a_script(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return any(word.endswith((".py", ".sh")) for word in process.cmdline())
    return False
