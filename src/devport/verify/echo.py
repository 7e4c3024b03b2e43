"""Passing on what a command writes to stderr, but for the frames of its tracebacks."""

import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

CHUNK_BYTES = 1 << 16
LAST_WORDS_SECONDS = 2
TRACEBACK = b"Traceback (most recent call last)"
# torch puts the rank before each line.
HEADING = re.compile(rb"(\[rank\d+\]: )?(Original )?" + re.escape(TRACEBACK))
FRAME = re.compile(rb"(\[rank\d+\]: )?  ")
LONGEST_PREFIX = len(b"[rank9999]: ")


class FrameFilter:
    """A port meets many errors that it then fixes. Their last lines say enough."""

    def __init__(self) -> None:
        self._is_in_traceback = False
        self._is_line_dropped: bool | None = None  # None until enough of the line has come
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        text, self._held = self._held + chunk, b""
        if not self._is_in_traceback and TRACEBACK not in text:
            return text
        return b"".join(map(self._kept, text.splitlines(keepends=True)))

    def rest(self) -> bytes:
        return self._held

    def _kept(self, part: bytes) -> bytes:
        is_whole = part.endswith((b"\n", b"\r"))
        if self._is_line_dropped is None:
            is_frame = self._is_in_traceback and bool(FRAME.match(part))
            if self._is_in_traceback and not (is_frame or is_whole or part[LONGEST_PREFIX:]):
                self._held = part
                return b""
            self._is_in_traceback = self._is_line_dropped = is_frame or bool(HEADING.search(part))
        kept = b"" if self._is_line_dropped else part
        if is_whole or not self._is_line_dropped:
            self._is_line_dropped = None
        return kept


@contextmanager
def echoed() -> Iterator[int]:
    """Yield a descriptor for a command to write to."""
    reader, writer = os.pipe()
    thread = threading.Thread(target=_copy, args=(reader,), daemon=True)
    thread.start()
    try:
        yield writer
    finally:
        os.close(writer)
        thread.join(LAST_WORDS_SECONDS)


def _copy(reader: int) -> None:
    frames, last = FrameFilter(), b"\n"
    while chunk := os.read(reader, CHUNK_BYTES):
        if kept := frames.feed(chunk):
            _show(last := kept)
    os.close(reader)
    _show(frames.rest() + b"\n" * (not (frames.rest() or last).endswith(b"\n")))


def _show(data: bytes) -> None:
    with suppress(OSError), open(sys.stderr.fileno(), "wb", closefd=False) as stderr:
        stderr.write(data)
