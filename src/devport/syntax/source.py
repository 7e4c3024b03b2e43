"""A file's code, and the way from a position in it back to the bytes on disk."""

import ast
import io
import re
import tokenize
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from devport.errors import FileError


class Splice(NamedTuple):
    start: int
    end: int
    text: bytes


class Position(NamedTuple):
    line: int
    column: int
    cell: int | None = None


def splice(text: bytes, splices: Iterable[Splice]) -> bytes:
    pieces, done = [], 0
    for start, end, replacement in sorted(splices, key=lambda change: change[:2]):
        pieces += [text[done:start], replacement]
        done = end
    return b"".join([*pieces, text[done:]])


class Source:
    """Offsets count bytes of `text`, which is UTF-8 whatever the file is, as `ast` does."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.text = self._decode()
        # As long as `text`, with placeholders for what is not Python: magics, `async=`.
        self.code = self.text
        self.broken_cells: dict[bytes, FileError] = {}

    def _decode(self) -> bytes:
        if b"\0" in self.data:
            raise FileError("holds NUL bytes, as UTF-16 does; save it as UTF-8")
        try:
            self._encoding, _ = tokenize.detect_encoding(io.BytesIO(self.data).readline)
            return self.data.decode(self._encoding).encode()
        except (SyntaxError, UnicodeError, LookupError) as error:
            raise FileError(f"cannot be decoded ({error}); save it as UTF-8") from error

    def edited(self, splices: Iterable[Splice]) -> bytes:
        """The file's new content."""
        try:
            if self.text.decode().encode(self._encoding) == self.data:
                return splice(self.text, splices).decode().encode(self._encoding)
        except UnicodeError:
            pass
        raise FileError(f"cannot be written back as {self._encoding} without changing other bytes")

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.text.splitlines(keepends=True)))]

    def line_at(self, offset: int) -> int:
        return min(bisect_right(self.line_starts, offset), len(self.line_starts) - 1)

    def magics(self) -> Iterator[tuple[int, str]]:
        """The number and the text of each line of a parsed notebook that is not Python."""
        if self.text and self.cell_around(0):
            lines = zip(self.text.splitlines(), self.code.splitlines(), strict=False)
            for number, (text, code) in enumerate(lines, 1):
                if text != code:
                    yield number, text.decode()

    def line(self, number: int) -> bytes:
        return self.text[self.line_starts[number - 1] : self.line_starts[number]].rstrip(b"\r\n")

    def end_of_line(self, number: int) -> int:
        return self.line_starts[number - 1] + len(self.line(number))

    def span(self, node: ast.AST) -> tuple[int, int]:
        where = vars(node)
        return (
            self.line_starts[where["lineno"] - 1] + where["col_offset"],
            self.line_starts[where["end_lineno"] - 1] + where["end_col_offset"],
        )

    def of(self, node: ast.AST) -> bytes:
        start, end = self.span(node)
        return self.text[start:end]

    def position(self, offset: int) -> Position:
        line = self.line_at(offset)
        before = self.text[self.line_starts[line - 1] : offset]
        return Position(line, len(before.decode(errors="replace")) + 1)

    def cell_around(self, offset: int) -> tuple[int, int] | None:
        """Its span, if this is a notebook."""
        return None

    def shown_line(self, offset: int) -> bytes:
        return self.line(self.line_at(offset))

    @cached_property
    def newline(self) -> str:
        first = re.search(rb"\r\n|\r|\n", self.text)
        return first[0].decode() if first else "\n"
