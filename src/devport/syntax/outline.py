"""Parsing a large file without the bodies of its functions, few of which are ever looked at.

The bodies are found by their indentation, which odd layout can defeat. Then a piece does not
parse, and the whole file is parsed instead.
"""

import ast
import re
from contextlib import suppress
from functools import cached_property

from devport.errors import FileError
from devport.syntax.parsing import ASYNC_KEYWORD, parse, parse_piece, symbol_table
from devport.syntax.source import Source, Splice, splice

MIN_FILE_BYTES = 12_000
MIN_BODY_BYTES = 120
# Each piece is padded with blank lines up to its place, so many pieces cost more than the file.
MAX_PADDING_PER_BYTE = 4

LONG_STRING = re.compile(
    rb'"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""|' rb"'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''",
    re.DOTALL,
)
DEF = re.compile(rb"\n( *)def ")
END_OF_HEADER = re.compile(rb"\)(?: *->[^:\n]*)?: *(?:#[^\n]*)?\r?\n")


class Outline:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._bodies: dict[int, tuple[int, int]] = {}
        self._padding = 0
        self.error: FileError | None = None
        self.tree = self._parse_outline() or parse(source)
        self.parsed_bytes = len(source.code) - sum(b - a for a, b in self._bodies.values())

    def fill_in(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        if span := self._bodies.pop(function.lineno, None):
            self.parsed_bytes += span[1] - span[0]
            try:
                function.body = self._parse_body(*span) or self._whole[function.lineno].body
            except FileError as error:
                # Raised here, it would be blamed on whichever file consults this one.
                self.error = error

    def check_the_rest(self) -> None:
        """Raise if a body that was passed over does not parse."""
        if self._bodies:
            try:
                parse_piece(self._source.code, symbol_table)
            except SyntaxError:
                parse(self._source)

    def _parse_outline(self) -> ast.Module | None:
        code = self._source.code
        is_plain = type(self._source) is Source and code.count(b"\r") == code.count(b"\r\n")
        if len(code) < MIN_FILE_BYTES or not is_plain:
            return None
        if b"async" in code and ASYNC_KEYWORD.search(code):
            return None
        with suppress(SyntaxError, FileError):
            return parse_piece(splice(code, self._stand_ins()), ast.parse)
        self._bodies.clear()
        return None

    def _stand_ins(self) -> list[Splice]:
        """For each body, blank lines and then a statement that ends where the body does."""
        code, found, at = self._source.code, [], 0
        flat = LONG_STRING.sub(lambda string: b"_" * len(string[0]), code)
        while definition := DEF.search(flat, at):
            margin = len(definition[1])
            following = re.compile(rb"\n {0,%d}[^\s#)\]}]" % margin).search(flat, definition.end())
            at = end = following.start() if following else len(flat)
            header = END_OF_HEADER.search(flat, definition.end(), end)
            if not header or end - header.end() < MIN_BODY_BYTES:
                continue
            if flat.count(b"(", definition.end(), header.end()) != flat.count(
                b")", definition.end(), header.end()
            ):
                continue
            start = header.end()
            while flat[flat.rfind(b"\n", 0, end) + 1 : end].lstrip()[:1] in (b"", b"#"):
                end = flat.rfind(b"\n", 0, end)
            if end > start:
                width = len(code[code.rfind(b"\n", 0, end) + 1 : end].rstrip())
                last_line = (b" " * margin + b" (").ljust(width - 1) + b")"
                found.append(Splice(start, end, b"\n" * code.count(b"\n", start, end) + last_line))
                self._bodies[self._source.line_at(definition.end())] = start, end
        return found

    def _parse_body(self, start: int, end: int) -> list[ast.stmt] | None:
        padding = self._source.line_at(start) - 2
        self._padding += padding
        if self._padding < MAX_PADDING_PER_BYTE * len(self._source.code):
            with suppress(SyntaxError):
                piece = b"\n" * padding + b"if _:\n" + self._source.code[start:end] + b"\n"
                match parse_piece(piece, ast.parse).body:
                    case [ast.If(body=body)]:
                        return body
        return None

    @cached_property
    def _whole(self) -> dict[int, ast.FunctionDef]:
        self.parsed_bytes += len(self._source.code)
        pending: list[ast.AST] = [parse(self._source)]
        for node in pending:
            if not isinstance(node, ast.FunctionDef) or node.lineno not in self._bodies:
                pending += [n for n in ast.iter_child_nodes(node) if not isinstance(n, ast.expr)]
        return {node.lineno: node for node in pending if isinstance(node, ast.FunctionDef)}
