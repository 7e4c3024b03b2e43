"""Giving every run of a command the same standard input."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

CHUNK_BYTES = 1 << 16
STDIN = 0
END_OF_INPUT = b"\x04"


class RepeatedInput:
    """It reads devport's own input only as fast as a run takes it, since that may never end."""

    def __init__(self, spool: Path) -> None:
        self._spool = spool
        self._spool.touch()
        self._reading = threading.Lock()
        self._has_ended = not _can_be_read()

    @contextmanager
    def opened(self) -> Iterator[int]:
        """Yield a descriptor from which one run reads the input from its start."""
        is_terminal = sys.platform != "win32" and os.isatty(STDIN)
        reader, writer = _new_terminal() if is_terminal else os.pipe()
        # A terminal lasts only while its other end is open.
        kept = [reader, os.dup(writer)] if is_terminal else [reader]
        end = END_OF_INPUT * is_terminal
        threading.Thread(target=self._feed, args=(writer, end), daemon=True).start()
        try:
            yield reader
        finally:
            for descriptor in kept:
                os.close(descriptor)

    def _feed(self, writer: int, end: bytes) -> None:
        with suppress(OSError), open(writer, "wb") as pipe, self._spool.open("rb") as spool:
            while (chunk := spool.read(CHUNK_BYTES)) or self._read_on(spool.tell()):
                pipe.write(chunk)
                pipe.flush()
            pipe.write(end)

    def _read_on(self, size: int) -> bool:
        """Whether the spool now has more than `size` bytes. An earlier run may add them."""
        with self._reading:
            if not self._has_ended and self._spool.stat().st_size == size:
                chunk = os.read(STDIN, CHUNK_BYTES)
                self._has_ended = not chunk
                with self._spool.open("ab") as spool:
                    spool.write(chunk)
            return self._spool.stat().st_size > size


def _new_terminal() -> tuple[int, int]:
    """One of the same size as devport's. Progress bars ask `stty` for that, on standard input."""
    import fcntl
    import termios

    writer, reader = os.openpty()
    fcntl.ioctl(reader, termios.TIOCSWINSZ, fcntl.ioctl(STDIN, termios.TIOCGWINSZ, bytes(8)))
    modes = termios.tcgetattr(reader)
    modes[3] &= ~termios.ECHO  # nothing would read it
    termios.tcsetattr(reader, termios.TCSANOW, modes)
    return reader, writer


def _can_be_read() -> bool:
    """A job in the background would be stopped for reading the terminal."""
    try:
        os.fstat(STDIN)
        has_jobs = hasattr(os, "tcgetpgrp") and os.isatty(STDIN)
        return not has_jobs or os.tcgetpgrp(STDIN) == os.getpgrp()
    except OSError:
        return False
