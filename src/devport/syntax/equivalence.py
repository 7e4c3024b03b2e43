"""Whether two sources have the same code and the same comments."""

import ast
import io
import re
import tokenize
from collections import Counter
from contextlib import suppress
from typing import Any

from devport.errors import FileError
from devport.syntax.parsing import parse
from devport.syntax.source import Source

FROM_A_HASH = re.compile(rb"#[^\r\n]*")


def differs_in_layout_only(source: Source, tree: ast.Module, other: Source) -> bool:
    """`tree` is that of `source`."""

    def are_equal(left: Any, right: Any) -> bool:
        if type(left) is not type(right):
            return False
        if isinstance(left, list):
            return len(left) == len(right) and all(map(are_equal, left, right))
        if not isinstance(left, ast.AST):
            return bool(left == right)
        is_spelled_alike = isinstance(left, ast.stmt) and source.of(left) == other.of(right)
        # A statement's text begins after its decorators.
        fields = ["decorator_list"] if is_spelled_alike else left._fields
        return all(are_equal(getattr(left, key, None), getattr(right, key, None)) for key in fields)

    try:
        return are_equal(tree, parse(other)) and _have_same_comments(source.code, other.code)
    except FileError:
        return False


def _have_same_comments(first: bytes, second: bytes) -> bool:
    """Tokenizing is slow, and is needed only if a line with a `#` has changed."""
    are_untouched = FROM_A_HASH.findall(first) == FROM_A_HASH.findall(second)
    return are_untouched or comments_in(first) == comments_in(second)


def comments_in(code: bytes) -> Counter[str]:
    """It may be any part of a file."""
    found: Counter[str] = Counter()
    if b"#" in code:
        with suppress(tokenize.TokenError, SyntaxError):
            lines = io.StringIO(f"({code.decode()}\n)", newline=None)
            for token in tokenize.generate_tokens(lines.readline):
                if token.type == tokenize.COMMENT:
                    found[token.string] += 1
    return found
