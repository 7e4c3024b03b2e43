"""Passing on what a command writes to stderr, but for the frames of its tracebacks."""

import re
import sys
from pathlib import Path

LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)")
# torch puts the rank before each line.
HEADING = re.compile(rb"(\[rank\d+\]: )?(Original )?Traceback \(most recent call last\)")
FRAME = re.compile(rb"(\[rank\d+\]: )?  ")


class Echo:
    """A port meets many errors that it then mends. Their last lines say enough."""

    def __init__(self, path: Path) -> None:
        self.file = path.open("ab")
        self._reader = path.open("rb")
        self._reader.seek(self.file.tell())
        self._rest = b""
        self._is_in_traceback = False

    def catch_up(self) -> None:
        text, end = self._rest + self._reader.read(), 0
        for line in LINE.finditer(text):
            end = line.end()
            is_frame = self._is_in_traceback and bool(FRAME.match(line[0]))
            self._is_in_traceback = is_frame or bool(HEADING.search(line[0]))
            if not self._is_in_traceback:
                sys.stderr.buffer.write(line[0])
        self._rest = text[end:]
        sys.stderr.buffer.flush()

    def close(self) -> None:
        self.catch_up()
        self.file.write(b"\n" * bool(self._rest))
        self.file.close()
        self.catch_up()
        self._reader.close()
