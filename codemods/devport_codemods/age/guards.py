"""Code that already copes with more than one version, or with more than one type."""

import ast
import re
from collections.abc import Iterator

from devport.semantic.branches import Condition, conditions_on
from devport.semantic.exits import Errors, falls_back, leaves, suppresses
from devport.semantic.names import called_word
from devport.syntax.tree import block_of, dotted, lineage, parent, walk, word_of
from devport_codemods.age.versions import verdict_today

ABOUT_VERSIONS = re.compile(
    r"(?i)\w*version\w*|hasattr|find_spec|_?(is_)?py(thon)?_?[23]\w*|TYPE_CHECKING"
    r"|\w*(torch|numpy|np|scipy|pil)\w*_(\d|major|minor|greater|less|lower|higher|[lg][et]\b|[lg][et]_)\w*"
)
ABOUT_TYPES = {"dim", "ndim", "ndimension", "dtype", "type", "isinstance", "is_tensor", "shape"}
ABOUT_TYPES |= {"size", "is_contiguous", "is_floating_point", "requires_grad"}
EXPECTS_ERROR = re.compile(r"raises|assertRaises\w*|assert_raises\w*|expectedFailure|xfail")


def is_guarded(node: ast.AST, errors: Errors) -> bool:
    """By a test of a version, by a fallback, or because a test expects the error."""
    for test, holds in _tests_over(node):
        if any(map(ABOUT_VERSIONS.fullmatch, _words(test))) and verdict_today(test) is not holds:
            return True
    for each in lineage(node):
        holder = parent(each)
        if isinstance(holder, ast.Try) and _has_another_way(holder, each, node, errors):
            return True
        managers = [item.context_expr for item in getattr(each, "items", ())]
        wrappers = [*managers, *getattr(each, "decorator_list", ())]
        if any(EXPECTS_ERROR.fullmatch(called_word(w) or word_of(w)) for w in [each, *wrappers]):
            return True
        if suppresses(each, errors):
            return True
    return False


def is_examined(operand: ast.expr) -> bool:
    """Whether it is only reached after a test of its type, dtype or rank."""
    names = {name for each in walk(operand) if (name := dotted(each))}
    return any(
        ABOUT_TYPES & _words(test) and not names.isdisjoint(map(dotted, walk(test)))
        for test, _ in _tests_over(operand)
    )


def _tests_over(node: ast.AST) -> Iterator[Condition]:
    for each in lineage(node):
        if not isinstance(parent(each), ast.For):
            yield from conditions_on(each)
        if isinstance(each, ast.stmt):
            block, index = block_of(each)
            exits = (s for s in block[:index] if isinstance(s, ast.If) and _returns(s))
            yield from (Condition(each.test, False) for each in exits)


def _returns(statement: ast.If) -> bool:
    return leaves(statement.body[-1]) and not isinstance(statement.body[-1], ast.Raise)


def _has_another_way(statement: ast.Try, part: ast.AST, node: ast.AST, errors: Errors) -> bool:
    """A handler that does the same again, as after `StopIteration`, is no other way."""
    if isinstance(part, ast.ExceptHandler):
        return not _repeats(statement.body, node) and _is_short(statement.body)
    if part not in statement.body or _repeats(
        [s for h in statement.handlers for s in h.body], node
    ):
        return False
    return falls_back(statement, errors, is_direct=True) and _is_short(statement.body, 8)


def _is_short(block: list[ast.stmt], limit: int = 3) -> bool:
    return sum(isinstance(each, ast.stmt) for each in walk(*block)) <= limit


def _repeats(block: list[ast.stmt], node: ast.AST) -> bool:
    return any(type(e) is type(node) and ast.dump(e) == ast.dump(node) for e in walk(*block))


def _words(test: ast.expr) -> set[str]:
    return {word_of(each) for each in walk(test) if not isinstance(each, ast.Constant)}
