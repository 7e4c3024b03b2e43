"""Code that already copes with more than one version, or with more than one type."""

import ast
from collections.abc import Iterator

from devport.semantic.branches import Condition, conditions_on
from devport.semantic.exits import (
    ANY_ERROR,
    Errors,
    caught_by,
    fails,
    handler_of,
    suppresses,
)
from devport.semantic.handlers import (
    inputs,
    is_logging,
    is_placeholder,
    results,
    skipped,
    substitute,
)
from devport.semantic.names import called_word, qualified
from devport.syntax.tree import ancestors, dotted, last_identifier, parent, walk
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.guards import exits_before
from devport_codemods.analysis.syntax import find
from devport_codemods.analysis.versions.comparisons import verdict_before_fixes

ABOUT_TYPES = {"dim", "ndim", "ndimension", "dtype", "type", "isinstance", "is_tensor", "shape"}
ABOUT_TYPES |= {"size", "is_contiguous", "is_floating_point", "requires_grad"}
# Whoever catches just these expects that another version lacks a name or an argument.
MISSING_API = {"ImportError", "ModuleNotFoundError", "NameError", "AttributeError", "TypeError"}
VERSION_ERRORS = {"RuntimeError", "ValueError", "IndexError", "AssertionError", "UnpicklingError"}


def is_guarded(node: ast.AST, errors: Errors) -> bool:
    """By a test of a version, by a fallback, or because a test expects the error."""
    for test, holds in _tests_over(node):
        is_about_version = any(map(heuristics.asks_for_version, _words(test)))
        if is_about_version and verdict_before_fixes(test) is not holds:
            return True
    for outer in ancestors(node):
        holder = parent(outer)
        if isinstance(holder, ast.Try) and _has_another_way(holder, outer, node, errors):
            return True
        managers = [item.context_expr for item in getattr(outer, "items", ())]
        wrappers = [*managers, *getattr(outer, "decorator_list", ())]
        names = (called_word(part) or last_identifier(part) for part in [outer, *wrappers])
        if any(map(heuristics.expects_an_error, names)):
            return True
        if isinstance(outer, ast.With) and outer is not node and suppresses(outer, errors):
            return all(map(_only_names, outer.body)) or _names_missing_api(outer)
    return False


def is_examined(operand: ast.expr) -> bool:
    """Whether it is only reached after a test of its type, dtype or rank."""
    names = {name for node in walk(operand) if (name := dotted(node))}
    tests = (test for test, _ in _tests_over(operand) if ABOUT_TYPES & _words(test))
    return any(not names.isdisjoint(map(dotted, walk(test))) for test in tests)


def _tests_over(node: ast.AST) -> Iterator[Condition]:
    for outer in ancestors(node):
        if not isinstance(parent(outer), ast.For):
            yield from conditions_on(outer)
        for choice in exits_before([outer]):
            if not isinstance(choice.body[-1], ast.Raise):
                yield Condition(choice.test, False)


def _has_another_way(statement: ast.Try, part: ast.AST, node: ast.AST, errors: Errors) -> bool:
    """A handler that does the same again, as after `StopIteration`, is no other way."""
    if isinstance(part, ast.ExceptHandler):
        is_for_old_versions = caught_by(part) & {*MISSING_API, *ANY_ERROR, *VERSION_ERRORS}
        is_other = _is_short(statement.body) and not _repeats(statement.body, node)
        return bool(is_for_old_versions) and is_other and _replaces(statement.body, part.body)
    handlers = [handler_of(statement, kinds) for kinds in errors]
    copes = (handler is not None and _copes(statement, handler, node) for handler in handlers)
    return part in statement.body and all(copes)


def _copes(statement: ast.Try, handler: ast.ExceptHandler, node: ast.AST) -> bool:
    if fails(handler.body[-1]) or _repeats(handler.body, node) or not _is_short(statement.body, 8):
        return False
    lost = skipped(statement, handler.body)
    if all(map(_only_names, lost)):
        return True
    if caught_by(handler) <= MISSING_API and not isinstance(handler.body[-1], ast.Continue):
        return True
    return _replaces(substitute(statement, handler.body), statement.body)


def _replaces(other: list[ast.stmt], block: list[ast.stmt]) -> bool:
    """Whether the two blocks give the same result, or make the same call, in different ways."""
    if all(map(_only_names, block)) or all(map(_only_names, other)):
        is_import = any(find(ast.alias, *other))
        if is_import or all(map(_only_names, block)):
            return True
    ours, theirs = results(block), results(other)
    for place in ours.keys() & theirs.keys():
        needed = inputs(ours[place])
        if not is_placeholder(theirs[place]) and (not needed or needed & inputs(theirs[place])):
            return True
    return any(
        called_word(first) == called_word(second) or inputs(first) == inputs(second) != set()
        for first in _commands(block)
        for second in _commands(other)
    )


def _commands(block: list[ast.stmt]) -> Iterator[ast.expr]:
    statements = find(ast.Expr, *block)
    return (statement.value for statement in statements if not is_logging(statement))


def _only_names(statement: ast.stmt) -> bool:
    """An import, an alias such as `range = xrange`, or a flag that says that it worked."""
    match statement:
        case ast.Assign(value=value) | ast.Expr(value=value) | ast.Return(ast.expr() as value):
            is_name = bool(dotted(value)) and not inputs(value)
            return is_name or isinstance(value, ast.Constant) or is_logging(statement)
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.Pass)


def _names_missing_api(block: ast.With) -> bool:
    return not MISSING_API.isdisjoint(map(last_identifier, walk(*block.items)))


def _is_short(block: list[ast.stmt], limit: int = 3) -> bool:
    return sum(isinstance(node, ast.stmt) for node in walk(*block)) <= limit


def _repeats(block: list[ast.stmt], node: ast.AST) -> bool:
    return any(type(part) is type(node) and _form(part) == _form(node) for part in walk(*block))


def _form(node: ast.AST) -> object:
    """Another file, or another device, does not change how `torch.load` reads it."""
    if isinstance(node, ast.Call) and qualified(node.func) == "torch.load":
        return {keyword.arg for keyword in node.keywords} - {"f", "map_location"}
    return ast.dump(node)


def _words(test: ast.expr) -> set[str]:
    return {last_identifier(node) for node in walk(test) if not isinstance(node, ast.Constant)}
