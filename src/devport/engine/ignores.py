"""Ignore comments: `# devport: ignore` and `# devport: ignore[CODE, ...]`."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from devport.rule import Hazard
from devport.syntax.source import Source, Splice
from devport.syntax.tree import (
    Function,
    Module,
    blocks_in,
    first_line,
    inner_scope,
    own_nodes,
    statement_of,
)

COMMENT = re.compile(rb"#\s*devport:\s*ignore(?![\w-])(?:\s*\[([^\]\r\n]*)\])?")


class Comment(NamedTuple):
    span: tuple[int, int]
    codes: tuple[str, ...]  # none stands for all


class Ignores:
    """A comment on any line of a statement (of its header, for a compound one) covers it all."""

    def __init__(self, source: Source, module: Module | None) -> None:
        self._source = source
        self._module = module
        self._used: set[tuple[int, str]] = set()
        self._comments: dict[int, Comment] = {}
        for match in COMMENT.finditer(source.text):
            if not self._is_in_string(match.start()):
                codes = (match[1] or b"").decode().upper().replace(",", " ").split()
                self._comments[source.line_at(match.start())] = Comment(match.span(), tuple(codes))

    def silences(self, hazard: Hazard, code: str, name: str) -> bool:
        for line in self._lines(hazard) if self._comments else ():
            if comment := self._comments.get(line):
                matching = [c for c in comment.codes if code.startswith(c) or c == name.upper()]
                if matching or not comment.codes:
                    self._used.update((line, each) for each in matching or [""])
                    return True
        return False

    def unused(self, unjudged: list[str]) -> Iterator[Hazard]:
        """`unjudged` are the codes and names of the rules that did not run."""
        for line, comment in self._comments.items():
            for code in comment.codes or [""]:
                is_judged = not any(each.upper().startswith(code) for each in unjudged)
                if is_judged and (line, code) not in self._used:
                    subject = f"`ignore[{code}]`" if code else "This ignore comment"
                    yield Hazard(comment.span, f"{subject} silences nothing; delete it")

    def additions(self, hazards: list[tuple[Hazard, str]]) -> Iterator[Splice]:
        """The comments that would silence these hazards."""
        wanted: dict[int, set[str]] = {}
        for hazard, code in hazards:
            lines = [line for line in self._lines(hazard) if self._takes_comment(line)]
            own = getattr(hazard.where, "lineno", 0)
            if lines:
                wanted.setdefault(own if own in lines else lines[-1], set()).add(code)
        for line, codes in wanted.items():
            end, comment = self._source.end_of_line(line), self._comments.get(line)
            listed = ", ".join(sorted(codes.union(comment.codes if comment else ())))
            text = f"# devport: ignore[{listed}]".encode()
            yield Splice(*comment.span, text) if comment else Splice(end, end, b"  " + text)

    def _lines(self, hazard: Hazard) -> range:
        if not isinstance(hazard.where, ast.AST):
            start, end = hazard.where
            return range(self._source.line_at(start), self._source.line_at(max(start, end - 1)) + 1)
        statement = statement_of(hazard.where)
        if isinstance(statement, Function):
            inner_scope(statement)
        last = statement.end_lineno or 0
        if body := next(blocks_in(statement), None):
            last = max(statement.lineno, first_line(body[0]) - 1)
        return range(first_line(statement), last + 1)

    def _takes_comment(self, line: int) -> bool:
        text = self._source.line(line)
        is_open = text.endswith(b"\\") or self._is_in_string(self._source.end_of_line(line))
        return bool(text.strip()) and not is_open

    def _is_in_string(self, offset: int) -> bool:
        statements = (
            self._module.statements_on([self._source.line_at(offset)]) if self._module else []
        )
        for node in (node for statement in statements for node in own_nodes(statement)):
            if isinstance(node, ast.Constant | ast.JoinedStr):
                start, end = self._source.span(node)
                if start < offset < end and _is_within_quotes(self._source.text[start:offset]):
                    return True
        return False


def _is_within_quotes(opening: bytes) -> bool:
    """Not so between the parts of a string that is written in several."""
    closed = rb"""(?s)(?:\s|#[^\n]*\n|\w{0,2}(\"\"\"|'''|"(?!"")|'(?!''))(?:\\.|(?!\1)[^\\])*\1)*"""
    return not re.fullmatch(closed, opening)
