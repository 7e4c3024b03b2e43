"""The record that `--against` compares: a file for each thread, a line for each operation."""

from __future__ import annotations

import functools
import json
import multiprocessing
import os
import tempfile
import threading
from typing import Any

from .. import callers, settings

MOST_OPERATIONS = 500_000  # of a thread; training repeats itself
# A right port may reach the same tensor by other steps, so only what is done with it is compared.
PREPARATIONS = frozenset({
    "arange", "as_tensor", "asarray", "bfloat16", "bool", "byte", "char", "clone", "contiguous",
    "detach", "double", "empty", "empty_like", "eye", "float", "full", "full_like", "half", "int",
    "linspace", "long", "new", "new_empty", "new_full", "new_ones", "new_tensor", "new_zeros",
    "ones", "ones_like", "requires_grad_", "short", "tensor", "zeros", "zeros_like",
})  # fmt: skip


class Trace(threading.local):
    def __init__(self, subject: str) -> None:
        self._subject = subject
        self._pid = self._written = 0

    def write(self, name: str, operands: tuple[Any, ...], on_gpu: bool) -> None:
        """Each operand is a dtype, a device, and the line that put it there."""
        if self._pid != os.getpid():
            self._open()
        if (on_gpu or not self._in_background) and self._written < MOST_OPERATIONS:
            self._written += 1
            os.write(self._file, _encode(name, operands, callers.here()[0]))

    def _open(self) -> None:
        process, thread = multiprocessing.current_process(), threading.current_thread()
        self._pid, self._written = os.getpid(), 0
        # How far a data loader's worker gets is a matter of timing.
        self._in_background = process.daemon or thread is not threading.main_thread()
        self._file, _ = tempfile.mkstemp(prefix=f"{self._pid:010}-", dir=settings.traces)
        rank = os.environ.get("RANK", "0")
        header = {
            "subject": self._subject,
            "worker": f"rank {rank}, {process.name}, {thread.name.split(' (')[0]}",
            "in_background": self._in_background,
        }
        os.write(self._file, f"{json.dumps(header)}\n".encode())


@functools.lru_cache(maxsize=1 << 16)
def _encode(*operation: object) -> bytes:
    return f"{json.dumps(operation, default=str)}\n".encode()
