"""A notebook as one program: its code cells, one after another."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from devport.errors import FileError
from devport.syntax.source import Position, Source, Splice, splice

SEPARATORS = re.compile(r"[\s,:\ufeff]*")
ESCAPED_LINE = re.compile(r"(?:[^\\]|\\[^n])*\\n|.+")
FIRST_MARGIN = re.compile(rb"\A(?:[ \t]*\r?\n)*([ \t]+)(?=[^\s#])")
DECODER = json.JSONDecoder()


class Cell(NamedTuple):
    number: int
    start: int
    text: bytes
    margin: bytes  # that of its first line, which IPython takes off every line


def code_cells(data: bytes) -> list[Cell]:
    """The Python cells, each with its offset in their joined text."""
    try:
        notebook = json.loads(data.decode("utf-8-sig"))
        if not _is_python(notebook.get("metadata", {})):
            return []
        cells, start = [], 0
        for number, cell in enumerate(notebook["cells"], 1):
            if cell["cell_type"] == "code":
                text = "".join(cell["source"]).encode()
                margin = b"".join(FIRST_MARGIN.findall(text))
                lines = (line.removeprefix(margin) for line in text.splitlines(keepends=True))
                cells.append(Cell(number, start, b"".join(lines), margin))
                start += len(cells[-1].text) + 1
        return cells
    except (ValueError, RecursionError) as error:
        raise FileError(f"is not valid JSON in UTF-8 ({error})") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise FileError("is not a notebook of format 4; open and save it in Jupyter") from error


def _is_python(metadata: dict[str, Any]) -> bool:
    kernel = metadata.get("kernelspec", {})
    language = kernel.get("language") or metadata.get("language_info", {}).get("name")
    if language:
        return "python" in str(language).lower()
    return not re.fullmatch(r"(?i)ir?|r|julia.*|bash|xcpp.*", str(kernel.get("name")))


def joined(cells: list[Cell]) -> bytes:
    return b"".join(cell.text + b"\n" for cell in cells)


class Notebook(Source):
    """A notebook's text is its code cells, joined. Edits go back into its JSON."""

    def _decode(self) -> bytes:
        self.cells = code_cells(self.data)
        return joined(self.cells)

    def cell_at(self, offset: int) -> Cell:
        return self.cells[bisect_right(self.cells, offset, key=lambda cell: cell.start) - 1]

    def position(self, offset: int) -> Position:
        cell, (line, column, _) = self.cell_at(offset), super().position(offset)
        return Position(line - self.line_at(cell.start) + 1, column + len(cell.margin), cell.number)

    def cell_around(self, offset: int) -> tuple[int, int]:
        cell = self.cell_at(offset)
        return cell.start, cell.start + len(cell.text) + 1

    def shown_line(self, offset: int) -> bytes:
        return self.cell_at(offset).margin + super().shown_line(offset)

    def edited(self, splices: Iterable[Splice]) -> bytes:
        by_cell: dict[Cell, list[Splice]] = {}
        for start, end, text in splices:
            cell = self.cell_at(start)
            by_cell.setdefault(cell, []).append(Splice(start - cell.start, end - cell.start, text))
        document = self.data.decode()
        cell_starts = [start for _, start, _ in _members(document, _field(document, 0, "cells")[0])]
        for cell in sorted(by_cell, reverse=True):
            start, end = _field(document, cell_starts[cell.number - 1], "source")
            new = splice(cell.text, by_cell[cell]).splitlines(keepends=True)
            new = _indented(new, cell.margin, "".join(json.loads(document[start:end])).encode())
            source = _rewrite(document[start:end], [line.decode() for line in new])
            document = document[:start] + source + document[end:]
        return document.encode()


def _indented(lines: list[bytes], margin: bytes, old: bytes) -> list[bytes]:
    """With the cell's margin again, but for the lines that had none."""
    result = [margin + line if line.strip() else line for line in lines]
    before = old.splitlines(keepends=True)
    dedented = [line.removeprefix(margin) for line in before]
    matcher = SequenceMatcher(None, dedented, lines, autojunk=False)
    for was, new, length in matcher.get_matching_blocks():
        result[new : new + length] = before[was : was + length]
    return result


def _members(document: str, start: int) -> Iterator[tuple[Any, int, int]]:
    """Each key and value of the JSON object or array at `start`, with its span."""
    at = _skip(document, start) + 1
    while document[at := _skip(document, at)] not in "]}":
        value, end = DECODER.raw_decode(document, at)
        yield value, at, end
        at = end


def _skip(document: str, at: int) -> int:
    separators = SEPARATORS.match(document, at)
    return separators.end() if separators else at


def _field(document: str, start: int, name: str) -> tuple[int, int]:
    members = _members(document, start)  # keys and values alternate, so `zip` pairs them
    return {key[0]: value[1:] for key, value in zip(members, members, strict=True)}[name]


def _rewrite(source: str, lines: list[str]) -> str:
    """A cell's `source` with new lines; those that stay keep their spelling in JSON."""
    if source.startswith('"'):
        spelled = [f'"{line}"' for line in ESCAPED_LINE.findall(source[1:-1])]
        return '"' + "".join(line[1:-1] for line in _respell(spelled, lines)) + '"'
    spans = [span[1:] for span in _members(source, 0)]
    head, tail = source[: spans[0][0]], source[spans[-1][1] :]
    separator = source[spans[0][1] : spans[1][0]] if spans[1:] else "," + head[1:]
    spelled = [source[start:end] for start, end in spans]
    return head + separator.join(_respell(spelled, lines)) + tail


def _respell(spelled: list[str], lines: list[str]) -> list[str]:
    escapes = all(map(str.isascii, spelled))
    result = [json.dumps(line, ensure_ascii=escapes) for line in lines]
    matcher = SequenceMatcher(None, [json.loads(line) for line in spelled], lines, autojunk=False)
    for old, new, length in matcher.get_matching_blocks():
        result[new : new + length] = spelled[old : old + length]
    return result
