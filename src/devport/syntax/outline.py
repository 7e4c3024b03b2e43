"""Parsing a large file without the bodies of its functions and classes. Few are ever looked at.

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

MIN_FILE_BYTES = 5_000
MIN_BODY_BYTES = 120
# Each piece is padded with blank lines up to its place, so many pieces cost more than the file.
MAX_PADDING_PER_BYTE = 4

LONG_STRING = re.compile(
    rb'"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""|' rb"'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''",
    re.DOTALL,
)
DEF = re.compile(rb"\n( *)(?:def |class (?=\w+[(:]))")
END_OF_HEADER = re.compile(rb"\)(?: *->[^:\n]*)?: *(?:#[^\n]*)?\r?\n")
BARE_CLASS = re.compile(rb"\w+: *(?:#[^\n]*)?\r?\n")

Declaration = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Outline:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._bodies: dict[int, tuple[int, int]] = {}
        self._padding = 0
        self.error: FileError | None = None
        self.parsed_bytes = len(source.code)
        self.tree = self._parse_outline() or parse(source)
        self.parsed_bytes -= sum(end - start for start, end in self._bodies.values())

    def fill_in(self, owner: Declaration) -> None:
        if span := self._bodies.pop(owner.lineno, None):
            try:
                owner.body = self._parse_body(owner, *span) or self._whole[owner.lineno].body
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
            stand_ins = _stand_ins(code)
            tree = parse_piece(splice(code, stand_ins.values()), ast.parse)
            self._pass_over(stand_ins, 0)
            return tree
        return None

    def _pass_over(self, stand_ins: dict[int, Splice], offset: int) -> None:
        for header, (start, end, _) in stand_ins.items():
            self._bodies[self._source.line_at(offset + header)] = offset + start, offset + end

    def _parse_body(self, owner: Declaration, start: int, end: int) -> list[ast.stmt] | None:
        padding = self._source.line_at(start) - 2
        self._padding += padding
        if self._padding > MAX_PADDING_PER_BYTE * len(self._source.code):
            return None
        body = self._source.code[start - 1 : end] + b"\n"
        methods = _stand_ins(body) if isinstance(owner, ast.ClassDef) else {}
        piece = b"\n" * padding + b"if _:" + splice(body, methods.values())
        with suppress(SyntaxError):
            match parse_piece(piece, ast.parse).body:
                case [ast.If(body=statements)]:
                    self._pass_over(methods, start - 1)
                    self.parsed_bytes += len(body) - sum(b - a for a, b, _ in methods.values())
                    return statements
        return None

    @cached_property
    def _whole(self) -> dict[int, Declaration]:
        self.parsed_bytes += len(self._source.code)
        pending: list[ast.AST] = [parse(self._source)]
        for node in pending:
            pending += [n for n in ast.iter_child_nodes(node) if not isinstance(n, ast.expr)]
        return {node.lineno: node for node in pending if isinstance(node, Declaration)}


def _stand_ins(code: bytes) -> dict[int, Splice]:
    """By the offset of its header: blank lines, and a statement that ends where the body does."""
    found, at = {}, 0
    flat = LONG_STRING.sub(lambda string: b"_" * len(string[0]), code)
    while definition := DEF.search(flat, at):
        margin, name = len(definition[1]), definition.end()
        following = re.compile(rb"\n {0,%d}[^\s#)\]}]" % margin).search(flat, name)
        at = end = following.start() if following else len(flat)
        header = BARE_CLASS.match(flat, name) or END_OF_HEADER.search(flat, name, end)
        if not header or end - (start := header.end()) < MIN_BODY_BYTES:
            continue
        if flat.count(b"(", name, start) != flat.count(b")", name, start):
            continue
        while flat[flat.rfind(b"\n", 0, end) + 1 : end].lstrip()[:1] in (b"", b"#"):
            end = flat.rfind(b"\n", 0, end)
        if end > start:
            width = len(code[code.rfind(b"\n", 0, end) + 1 : end].rstrip())
            last_line = (b" " * margin + b" (").ljust(width - 1) + b")"
            found[name] = Splice(start, end, b"\n" * code.count(b"\n", start, end) + last_line)
    return found
