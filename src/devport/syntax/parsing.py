"""From a source to a syntax tree, or to a message that says why there is none."""

import ast
import re
import symtable
import sys
import warnings
from contextlib import suppress

from devport.errors import FileError
from devport.syntax.magics import FOREIGN_CELL, hide_magic
from devport.syntax.source import Source

# A placeholder for `async` as a keyword argument, which has been a syntax error since Python 3.7.
ASYNC = "asyn_"
ASYNC_KEYWORD = re.compile(rb"\basync(?=\s*=[^=])")
PYTHON_2 = re.compile(
    rb"""^\s*(.*:\s*)?(print|exec)\s+[\w"'>]|except\s+[\w.]+\s*,\s*\w+\s*:|raise\s+\w+\s*,"""
    rb"""|\bur["']|\b\d+L\b|<>"""
)
TOO_DEEP = "is nested too deeply to analyse; split the longest expression or `elif` chain"


def load(path: str, data: bytes) -> Source:
    if path.lower().endswith(".ipynb"):
        from devport.syntax.notebook import Notebook

        return Notebook(data)
    return Source(data)


def parse(source: Source) -> ast.Module:
    """Parse `source`, and leave in its `code` the placeholders that this took."""
    cells = getattr(source, "cells", None)
    if cells is not None:
        source.code = b"".join(_cell_code(source, cell.text, cell.number) + b"\n" for cell in cells)
    source.code, tree = _parse_with_placeholders(source.code)
    return tree


def compiles(source: Source) -> bool:
    """Stricter than parsing, which lets a repeated keyword or a misplaced `__future__` through."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(source.code.decode(), "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)
    except (SyntaxError, RecursionError):
        return False
    return True


def _cell_code(source: Source, text: bytes, number: int) -> bytes:
    """A cell that cannot run stops no other, so it is noted and passed over."""
    try:
        if not FOREIGN_CELL.match(text):
            return _parse_with_placeholders(text, number)[0]
    except FileError as error:
        source.broken_cells[text] = error
    return re.sub(rb"[^\r\n]", b" ", text)


def _parse_with_placeholders(code: bytes, cell: int | None = None) -> tuple[bytes, ast.Module]:
    """Only the line that the parser stops on is replaced, so strings are never touched."""
    while True:
        try:
            return code, _parse_text(code.decode())
        except SyntaxError as error:
            lines = code.splitlines(keepends=True)
            number = min(error.lineno or 1, len(lines))
            line = lines[number - 1]
            if not (cell and hide_magic(lines, number - 1)):
                lines[number - 1] = ASYNC_KEYWORD.sub(ASYNC.encode(), line)
            if lines[number - 1] == line:
                raise FileError(_why(code, line, error), number, cell) from error
            code = b"".join(lines)


def _parse_text(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if sys.version_info < (3, 11) and len(text) > 50_000:
                # Here `ast.parse` overflows the C stack on a very long chain; this raises instead.
                with suppress(SyntaxError):
                    symtable.symtable(text, "", "exec")
            return ast.parse(text)
    except (RecursionError, MemoryError) as error:
        raise FileError(TOO_DEEP) from error


def _why(code: bytes, line: bytes, error: SyntaxError) -> str:
    if "too many" in error.msg:
        return f"{TOO_DEEP} ({error.msg})"
    if PYTHON_2.search(line) or "leading zeros" in error.msg or isinstance(error, TabError):
        return f"is Python 2 ({error.msg}); `devport fix --upgrade` converts it"
    if _is_newer_syntax(code, line, error):
        running = "{}.{}".format(*sys.version_info)
        return (
            f"uses syntax newer than Python {running}, which devport is running on; "
            "install devport under a newer Python"
        )
    return f"does not parse: {error.msg}"


def _is_newer_syntax(code: bytes, line: bytes, error: SyntaxError) -> bool:
    """LibCST's parser knows every version, but also accepts some code that none does."""
    newer = rb"""(def|class) \w+\[|type \w+|except\s*\*|\[.*\*|: \*|\b[rR]?[ftFT][rR]?["']"""
    if "f-string" not in error.msg and not re.search(newer, line):
        return False
    import libcst

    try:
        libcst.parse_module(code.decode())
    except (libcst.ParserSyntaxError, libcst.CSTValidationError):
        return False
    return True
