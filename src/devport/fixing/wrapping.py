"""Breaking the lines that an edit has made too long, and no others."""

import ast
import io
import re
import tokenize
from collections.abc import Iterator
from itertools import pairwise
from tokenize import TokenInfo
from typing import NamedTuple

from devport.fixing.formatters import as_statement
from devport.syntax.source import Source, Splice

PRAGMA = re.compile(r"#\s*(devport|noqa|type|pylint|pyright|mypy|fmt|ruff|nosec|pragma|yapf)\b")
LONE_F_STRING = re.compile(r"""(\s+[fF](["']))((?:(?!\2).)*)\2,?""")
NO_CODE = (tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)
TAB_WIDTH = 4
MIN_ROOM = 30


class Break(NamedTuple):
    depth: int
    is_at_word: bool
    column: int
    margin: str  # for the rest of the line


def wrapped(old: Source, new: Source, limit: int, indent: str) -> Iterator[Splice]:
    known = set(old.text.splitlines())
    rows = range(1, len(new.line_starts))
    edited = (row for row in rows if new.line(row) not in known)
    long = {row for row in edited if _width(new.line(row).decode()) > limit}
    for tokens in _logical_lines(new) if long else ():
        first, last = tokens[0].start[0], tokens[-1].end[0]
        start, end = new.line_starts[first - 1], new.end_of_line(last)
        is_python = new.code[start:end] == new.text[start:end]
        if is_python and (own := {row - first for row in long if first <= row <= last}):
            lines = [new.line(row).decode() for row in range(first, last + 1)]
            if (shorter := _wrap(lines, own, limit, indent)) != lines:
                yield Splice(start, end, new.newline.join(shorter).encode())


def _logical_lines(source: Source) -> Iterator[list[TokenInfo]]:
    tokens: list[TokenInfo] = []
    for token in _tokens(source.code.decode()):
        if token.type == tokenize.NEWLINE:
            yield from [tokens] if tokens else ()
            tokens = []
        elif token.type not in NO_CODE and (tokens or token.type != tokenize.COMMENT):
            tokens.append(token)


def _tokens(code: str) -> Iterator[TokenInfo]:
    return tokenize.generate_tokens(io.StringIO(code, newline=None).readline)


def _wrap(lines: list[str], long: set[int], limit: int, indent: str) -> list[str]:
    margin = _margin_of(lines[0])
    comments = [token for token in _tokens("\n".join(lines)) if token.type == tokenize.COMMENT]
    if any(re.match(r"#\s*devport", comment.string) for comment in comments):
        return lines  # it must stay on the line that it silences
    above = []
    if len(lines) == 1 and comments and not PRAGMA.match(comments[0].string):
        above, lines = [margin + comments[0].string], [lines[0][: comments[0].start[1]].rstrip()]

    def broken(room: int, at_words: bool) -> list[str] | None:
        return _broken(lines, long, limit, limit - room, at_words, indent)

    shorter = (
        broken(MIN_ROOM, at_words=False)
        # A statement that the author has laid out keeps that layout, unless it gets cramped.
        or (lines[1:] and broken(limit // 2, at_words=True))
        or _by_ruff(lines, limit, indent)
        or broken(MIN_ROOM, at_words=True)
        or lines
    )
    rest = [part for line in shorter[1:] for part in _split_string(line, limit)]
    whole = [*above, shorter[0], *rest]
    keeps_comments = all(comment.string in "\n".join(whole) for comment in comments)
    return whole if keeps_comments else [*above, *lines]


def _broken(
    lines: list[str], long: set[int], limit: int, deepest: int, at_words: bool, indent: str
) -> list[str] | None:
    """Within the brackets that are there: after commas, or also before `if` and the like."""
    lines = list(lines)
    for row in sorted(long, reverse=True):
        while _width(line := lines[row]) > limit:
            fitting = [
                point
                for point in _breaks(lines, row, indent)
                if _width(line[: point.column].rstrip()) <= limit
                and (at_words or not point.is_at_word)
                and _width(point.margin) < min(point.column, deepest)
            ]
            if not fitting:
                return None
            best = min(fitting, key=lambda point: (point.depth, point.is_at_word, -point.column))
            *_, column, margin = best
            lines[row : row + 1] = [line[:column].rstrip(), margin + line[column:]]
            row += 1
    return lines


def _breaks(lines: list[str], row: int, indent: str) -> Iterator[Break]:
    tokens = [token for token in _tokens("\n".join(lines)) if token.type not in NO_CODE]
    margins: list[str | None] = []  # None within an index, which reads badly when broken
    strings, is_in_signature, earlier = 0, False, tokens[0]
    for previous, token in pairwise(tokens):
        kind = tokenize.tok_name[previous.type]
        strings += kind.endswith("STRING_START") - kind.endswith("STRING_END")
        is_in_signature = previous.string == "lambda" or (
            is_in_signature and previous.string != ":"
        )
        if previous.type == tokenize.OP and previous.string in "([{":
            line = lines[token.start[0] - 1]
            margin = _margin_of(line)
            is_remark = token.type == tokenize.COMMENT
            margin += indent if is_remark else " " * (token.start[1] - len(margin))
            is_index = (
                previous.string == "["
                and earlier.end == previous.start
                and earlier.string not in "([{,="
            )
            margins.append(None if is_index else margin)
        elif previous.type == tokenize.OP and previous.string in ")]}":
            margins.pop()
        is_here = previous.end[0] == token.start[0] == row + 1
        is_word = token.type == tokenize.NAME and token.string in ("if", "else", "for", "and", "or")
        follows_comma = previous.string == "," and token.string[:1] not in ")]}#"
        is_free = is_here and not (strings or is_in_signature) and (is_word or follows_comma)
        if is_free and margins and (inner := margins[-1]):
            yield Break(len(margins), is_word, token.start[1], inner)
        earlier = previous


def _by_ruff(lines: list[str], limit: int, indent: str) -> list[str] | None:
    margin, code = _margin_of(lines[0]), "\n".join(lines).lstrip()
    if re.search(r"\"\"\"|\'\'\'", code):
        return None
    last = [
        token for token in _tokens(code) if token.string.strip() and token.type != tokenize.COMMENT
    ][-1]
    header = last.string == ":"
    prefix = "el" if re.match(r"elif\b", code) else ""  # alone, it parses only as an `if`
    whole = code.removeprefix(prefix) + ("\n    pass" if header else "")
    length = limit - _width(margin) - len(prefix)
    try:
        formatted = as_statement(_with_tuple_enclosed(whole) + "\n", length)
        if not formatted or ast.dump(ast.parse(formatted)) != ast.dump(ast.parse(whole)):
            return None
    except (ValueError, SyntaxError):
        return None
    rows = (prefix + formatted).splitlines()[: -1 if header else None]
    return [
        margin + re.sub(r"^(    )+", lambda match: indent * (len(match[0]) // 4), row)
        for row in rows
    ]


def _split_string(line: str, limit: int) -> list[str]:
    """An f-string on a line of its own, which an edit in a field has made longer."""
    string = LONE_F_STRING.fullmatch(line)
    if not string or _width(line) <= limit:
        return [line]
    heads = (
        line[: space.end()] for space in re.finditer(" ", line) if space.start() > string.start(3)
    )
    breaks = [
        len(head) for head in heads if _width(head) < limit and head.count("{") == head.count("}")
    ]
    if not breaks:
        return [line]
    return [line[: breaks[-1]] + string[2], *_split_string(string[1] + line[breaks[-1] :], limit)]


def _with_tuple_enclosed(code: str) -> str:
    """Ruff would break `a, b = x(), y()` inside one of the calls."""
    value = getattr(ast.parse(code).body[0], "value", None)
    if not isinstance(value, ast.Tuple) or "\n" in code:
        return code
    data, start, end = code.encode(), value.col_offset, value.end_col_offset
    return (data[:start] + b"(" + data[start:end] + b")" + data[end:]).decode()


def _margin_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _width(line: str) -> int:
    return len(line.expandtabs(TAB_WIDTH))
