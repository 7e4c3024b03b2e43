"""IPython's magics: the placeholders that hide them, and what they mean for new code."""

import ast
import re
from typing import NamedTuple

from devport.syntax.source import Source

ASSIGNMENT = rb"(?:[^=!%#\r\n[]|\[[^]\r\n]*\])*=\s*"
TIMED = re.compile(
    rb"(\s*)((?:%b)?%%%%?(?:time|timeit|prun|memit)(?: +-[nrpsl] *\w+| +-[tcqo]+)*) +(?!-)"
    % ASSIGNMENT
)
MAGIC = re.compile(
    rb"\s*(?:%b(?=[!%%])|(?=[!%%?]|(?:pip|conda|cd|ls|cat|pwd|mkdir|rm|env)\b|[\w.]+\?))"
    % ASSIGNMENT
)
WRITES_A_MODULE = rb"""(?:writefile|file) [^\n]*\.py["']?\s"""
FOREIGN_CELL = re.compile(rb"\s*%%%%(?!time|capture|prun|debug|%b)" % WRITES_A_MODULE)
ENCLOSED_CELL = re.compile(rb"\s*%%%%(?:timeit|(%b))" % WRITES_A_MODULE)
INSTALLS = rb"(?m)^[ \t]*[!%]?[^#\n]*\b(?:pip3?|conda|mamba)(?: +-\S+)* +install\b"


class Enclosure(NamedTuple):
    """An enclosure is code whose variables the rest of a notebook does not see."""

    start: int
    is_another_file: bool  # so that it does not see the notebook's either


def hide_magic(lines: list[bytes], index: int) -> bool:
    """Put Python of the same length in the place of a magic, if the line has one."""
    if timed := TIMED.match(lines[index]):
        lines[index] = timed[1] + b"0;".ljust(len(timed[2])) + lines[index][timed.end(2) :]
        return True
    magic, first, continues = MAGIC.match(lines[index]), index, True
    while magic and continues and index < len(lines):
        continues = lines[index].rstrip().endswith(b"\\")
        blank = re.sub(rb"[^\r\n]", b" ", lines[index])
        lines[index] = magic[0] + b"0" + blank[magic.end() + 1 :] if index == first else blank
        index += 1
    return bool(magic)


def enclosure_of(node: ast.AST, source: Source) -> Enclosure | None:
    if not (cell := source.cell_around(source.span(node)[0])):
        return None
    if opening := ENCLOSED_CELL.match(source.text, *cell):
        return Enclosure(cell[0], bool(opening[1]))
    line = vars(node)["lineno"]
    return (
        Enclosure(source.line_starts[line - 1], False) if b"%timeit" in source.line(line) else None
    )


def is_seen_from(binding: ast.AST, use: ast.AST, source: Source) -> bool:
    bound_in, used_in = enclosure_of(binding, source), enclosure_of(use, source)
    return bound_in == used_in or (bound_in is None and not (used_in and used_in.is_another_file))


def is_shown(statement: ast.stmt, source: Source) -> bool:
    """Whether it is the last expression of a cell, whose value is the cell's output."""
    end = source.span(statement)[1]
    cell = source.cell_around(end)
    if not cell or statement.col_offset or not isinstance(statement, ast.Expr):
        return False
    return not re.sub(rb"#.*", b"", source.text[end : cell[1]]).strip()
