"""The edits that a rule can ask for. They are plain data, so `lint` needs no LibCST.

New code is a Python string, in which `quote(node)` stands for code that is already there. Write
strings in double quotes and indent by four: the file's own style is applied, as are parentheses.
"""

import ast
import re
from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from devport.errors import CannotFix
from devport.syntax.tree import ancestors, module_of, parent

QUOTATION = re.compile(r"__quote_(\d+)_(\d+)__")
NOTHING: Mapping[ast.expr, str] = MappingProxyType({})


def quote(node: ast.expr) -> str:
    return "__quote_{}_{}__".format(*module_of(node).source.span(node))


def quoted_arguments(call: ast.Call) -> list[str]:
    positional = (
        f"*{quote(arg.value)}" if isinstance(arg, ast.Starred) else quote(arg) for arg in call.args
    )
    keywords = ((f"{kw.arg}=" if kw.arg else "**") + quote(kw.value) for kw in call.keywords)
    return [*positional, *keywords]


class Replace(NamedTuple):
    node: ast.expr
    code: str


class EditCall(NamedTuple):
    """Change a call and keep its layout. An argument is named by its value."""

    node: ast.Call
    rename: str | None = None  # the last name before the parenthesis
    prepend: str | None = None
    append: tuple[tuple[str, str], ...] = ()  # keywords, or "**", and their values
    values: Mapping[ast.expr, str] = NOTHING
    keywords: Mapping[ast.expr, str] = NOTHING  # an empty keyword makes an argument positional
    remove: tuple[ast.expr, ...] = ()
    inside: str | None = None  # a function to pass the result to


class RenameKeyword(NamedTuple):
    node: ast.keyword
    name: str


class ReplaceOperator(NamedTuple):
    node: ast.BinOp | ast.AugAssign
    operator: str  # of the same precedence


class ListOf(NamedTuple):
    """Make a list comprehension of a generator expression."""

    node: ast.GeneratorExp


class Rewrite(NamedTuple):
    """Replace a simple statement with one or more, a line each. Its comments stay."""

    node: ast.stmt
    code: str


class Wrap(NamedTuple):
    """Put statements that stand on their own lines in the place of the `...` in `code`."""

    node: ast.stmt
    code: str
    last: ast.stmt | None = None  # of the same block


class Unwrap(NamedTuple):
    """Replace a statement with one of its blocks, or with nothing. Its comments stay."""

    node: ast.stmt
    keep: str | None = None  # "body" or "orelse"


class TakeOut(NamedTuple):
    """Remove a statement with its comments, as a `Prepend` has it. `code` takes its place."""

    node: ast.stmt
    code: str = ""


class MoveToEnd(NamedTuple):
    """Make a statement that stands on its own lines the last of its block, with its comments."""

    node: ast.stmt


class Prepend(NamedTuple):
    """Add a statement before one that stands on its own lines. Equal ones are added once."""

    node: ast.stmt
    code: str
    is_moved: bool = False  # the code is the user's, with its own quotation marks and comments


class AddElse(NamedTuple):
    """Give an `if` that has no `else` one, with these statements."""

    node: ast.If
    code: str


class Define(NamedTuple):
    """Add an import or a definition to the module, once, after the earliest `node` asked for."""

    node: ast.stmt | None  # None for the top of the file
    code: str
    rank: int = 0  # a class has a higher one than its bases


class Import(NamedTuple):
    """As `Define`, for `from module import name`. Those from one module share a statement."""

    node: ast.stmt | None
    modules: tuple[str, ...]  # or two: for when the file is part of a package, and when it is not
    name: str


class Mark(NamedTuple):
    """No change: it tells whoever plans the port of the whole project what this fix uses."""

    what: Hashable


Edit = (
    Replace
    | EditCall
    | RenameKeyword
    | ReplaceOperator
    | ListOf
    | Rewrite
    | Wrap
    | Unwrap
    | TakeOut
    | MoveToEnd
    | Prepend
    | AddElse
    | Define
    | Import
    | Mark
)


def import_statement(name: str) -> str:
    package, _, word = name.rpartition(".")
    return f"from {package} import {word}" if package else f"import {word}"


def stands_alone(statement: ast.stmt) -> bool:
    """Whether no other statement, and no `if ...:`, shares its lines."""
    source = module_of(statement).source
    start, end = source.span(statement)
    before = source.text[source.line_starts[statement.lineno - 1] : start]
    after = source.text[end : source.end_of_line(statement.end_lineno or 0)]
    return not before.strip() and after.lstrip(b" \t;")[:1] in (b"", b"#")


def refuse_if_printed(node: ast.AST) -> None:
    """`f"{x=}"` prints its own source, so an edit there would change the output."""
    for field in (outer for outer in ancestors(node) if isinstance(outer, ast.FormattedValue)):
        parts = parent(field).values
        label = getattr(parts[parts.index(field) - 1], "value", "")
        if isinstance(label, str) and label.rstrip().endswith("="):
            _, end = module_of(node).source.span(field.value)
            if re.match(rb"[\s)]*=(?!=)", module_of(node).source.text[end : end + 40]):
                raise CannotFix("the f-string prints its own source")
