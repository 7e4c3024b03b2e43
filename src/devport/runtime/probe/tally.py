"""How many operations ran on MPS and on the CPU: a mapped file a process, which a kill leaves."""

import glob
import mmap
import os
import struct
import tempfile

from . import settings

COUNTS = struct.Struct("2Q")
SUFFIX = ".tally"


class Tally:
    def __init__(self) -> None:
        self._pid = 0

    def count(self, on_mps: bool) -> None:
        if self._pid != os.getpid():
            self._counts, self._pid = _new_counts(), os.getpid()
        self._counts[0 if on_mps else 1] += 1


def _new_counts() -> memoryview:
    try:
        descriptor, _ = tempfile.mkstemp(SUFFIX, dir=os.path.dirname(settings.journal))
    except FileNotFoundError:  # the process has outlived the run
        return memoryview(bytearray(COUNTS.size)).cast("Q")
    with open(descriptor, "r+b", buffering=0) as file:
        file.write(bytes(COUNTS.size))
        return memoryview(mmap.mmap(descriptor, COUNTS.size)).cast("Q")


def totals(journal: str) -> "tuple[int, int]":
    """Of all processes: on MPS, and on the CPU."""
    on_mps = on_cpu = 0
    for path in glob.glob(os.path.join(glob.escape(os.path.dirname(journal)), "*" + SUFFIX)):
        with open(path, "rb") as file:
            mps, cpu = COUNTS.unpack(file.read(COUNTS.size).ljust(COUNTS.size, b"\0"))
        on_mps, on_cpu = on_mps + mps, on_cpu + cpu
    return on_mps, on_cpu
