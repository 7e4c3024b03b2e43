"""A file's code, and the way from a position in it back to the bytes on disk."""

import ast
import io
import re
import tokenize
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from devport.errors import FileError
from devport.syntax.words import ONLY_WORDS, offsets_of_word

SEARCHES_BEFORE_INDEX = 200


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
    for start, end, replacement in sorted(splices, key=lambda each: each[:2]):
        pieces += [text[done:start], replacement]
        done = end
    return b"".join([*pieces, text[done:]])


class Source:
    """Offsets count bytes of `text`, which is UTF-8 whatever the file is, as `ast` does."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._bytes_searched = 0
        self.text = self._decode()
        # As long as `text`, with stand-ins for what is not Python: magics, `async=`.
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

    def lines_with(self, word: bytes, first: int = 1, last: int | None = None) -> list[int]:
        """Those on which `word` stands as a whole word."""
        start, end = self.line_starts[first - 1], self.line_starts[last or -1]
        self._bytes_searched += end - start
        if (
            self._bytes_searched > SEARCHES_BEFORE_INDEX * len(self.text)
            and word.translate(ONLY_WORDS) == word
        ):
            lines = self._lines_by_word.get(word, [])
            return lines[bisect_left(lines, first) : bisect_right(lines, last) if last else None]
        return [self.line_at(at) for at in offsets_of_word(word, self.text, start, end)]

    @cached_property
    def _lines_by_word(self) -> dict[bytes, list[int]]:
        found = defaultdict(list)
        for number, line in enumerate(self.text.splitlines(), 1):
            for word in line.translate(ONLY_WORDS).split():
                found[word].append(number)
        return found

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
