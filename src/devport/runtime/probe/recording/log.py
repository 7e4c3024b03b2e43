"""The two files of a process: its records, and the lines of source that they refer to.

Each record is one line of JSON, written at once, so a kill loses nothing. A long run keeps its
beginning, ever fewer of its later steps, its last step, and the operations after that.
"""

from __future__ import annotations

import contextlib
import json
import linecache
import multiprocessing
import os
import sys
import time
import traceback
from typing import Any, BinaryIO

from .. import callers, settings, spans

RECORDS, SITES = ".records", ".sites"
BEGINNING_BYTES = 32 << 20
BYTES_BETWEEN_STEPS = 24 << 20
STEPS_PER_DOUBLING = 8
OMISSION = ["omission"]


class Log:
    _records: BinaryIO

    def __init__(self) -> None:
        self._pid = self._steps = 0
        self._kept = 0  # the bytes that stay when the next step is written

    def is_wanted(self) -> bool:
        """How far a data loader's worker gets is a matter of timing, so it records nothing."""
        if self._pid != os.getpid():
            self._pid = os.getpid()
            self._is_open = self.is_full = False
        # A spawned process is `_inheriting` until it knows whether it is a daemon.
        process = multiprocessing.current_process()
        return not process.daemon and not getattr(process, "_inheriting", False)

    def site(self, with_span: bool = False) -> int:
        """The number of the user's line that is running."""
        self._open()
        key: tuple[Any, ...] = ()
        for frame, line in traceback.walk_stack(sys._getframe(1)):
            owner = callers.owner(frame.f_code.co_filename)
            if owner == callers.USER:
                key += (frame.f_code.co_filename, line, frame.f_lasti if with_span else None)
                break
            if owner in (callers.LIBRARY, callers.UNSAVED) and not key:
                key = (frame.f_code.co_filename, line)
        if key not in self._sites:
            self._sites[key] = len(self._sites)
            own, library = callers.here()
            span = None
            if own and with_span and callers.owner(frame.f_code.co_filename) == callers.USER:
                with contextlib.suppress(Exception):
                    span = spans.failing_span(frame.f_code, frame.f_lasti, own[0])
            text = linecache.getline(*own).rstrip() if own else ""
            self.note("site", own, text, library, span)
        return self._sites[key]

    def note(self, *fact: object) -> None:
        self._open()
        self._notes.write(_encode(fact))

    def operation(self, record: list[Any]) -> None:
        self._records.write(_encode(record))
        if self._records.tell() - self._kept > BYTES_BETWEEN_STEPS:
            self.is_full = True
            self._records.write(_encode(OMISSION))

    def step(self, details: list[Any]) -> None:
        self._steps += 1
        is_beginning = self._kept < BEGINNING_BYTES
        if not is_beginning:
            self._records.truncate(self._kept)
            self._records.seek(self._kept)
        record = _encode(["step", self._steps, *details])
        self._records.write(record if is_beginning else _encode(OMISSION) + record)
        interval = max(1, 2 ** (self._steps.bit_length() - 1) // STEPS_PER_DOUBLING)
        if is_beginning or self._steps % interval == 0:
            self._kept = self._records.tell()
        self.is_full = False

    def _open(self) -> None:
        if self._is_open:
            return
        self._is_open, self._kept, self._steps = True, 0, 0
        self._sites: dict[object, int] = {}
        stem = os.path.join(settings.values, f"{time.time_ns()}-{self._pid}")
        has_folder = os.path.isdir(settings.values)  # a process may outlive the run
        self._notes, self._records = (
            open(stem + suffix if has_folder else os.devnull, "wb", buffering=0)  # noqa: SIM115
            for suffix in (SITES, RECORDS)
        )
        rank = os.environ.get("RANK", "0")
        self.note("process", f"rank {rank}, {multiprocessing.current_process().name}")


def _encode(record: object) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"


log = Log()
