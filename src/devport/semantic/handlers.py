"""What is skipped when an error is caught, and what runs in its place."""

import ast
from collections.abc import Iterator

from devport.semantic import heuristics
from devport.semantic.branches import Loop, within_scope
from devport.semantic.exits import leaves
from devport.semantic.names import called_word
from devport.syntax.tree import ancestors, block_of, dotted, parent, scope_of, walk

Catcher = ast.Try | ast.With
RETURNED = "return"


def skipped(catcher: Catcher, handler: list[ast.stmt]) -> list[ast.stmt]:
    """The statements that the handler takes the place of."""
    rest = [*catcher.body, *getattr(catcher, "orelse", [])]
    if handler and leaves(handler[-1]) and not leaves(rest[-1]):
        rest += _following(catcher, is_within_loop=not isinstance(handler[-1], ast.Return))
    return rest


def substitute(catcher: Catcher, handler: list[ast.stmt]) -> list[ast.stmt]:
    """The statements that run only if the error is caught."""
    last = (getattr(catcher, "orelse", None) or catcher.body)[-1]
    if leaves(last) and not (handler and leaves(handler[-1])):
        return [*handler, *_following(catcher, is_within_loop=not isinstance(last, ast.Return))]
    return handler


def _following(statement: ast.stmt, is_within_loop: bool) -> Iterator[ast.stmt]:
    for around in within_scope(statement):
        if is_within_loop and isinstance(around, Loop):
            return
        if isinstance(around, ast.stmt):
            block, index = block_of(around)
            yield from block[index + 1 :]


def results(block: list[ast.stmt]) -> dict[str, ast.expr]:
    """By the place that it goes to, each value that the block assigns or returns."""
    found: dict[str, ast.expr] = {}
    for node in walk(*block):
        match node:
            case ast.Assign(targets=targets, value=value):
                parts = (part for target in targets for part in getattr(target, "elts", [target]))
                found.update(dict.fromkeys(map(ast.unparse, parts), value))
            case (
                ast.AugAssign(target=target, value=value)
                | ast.AnnAssign(target=target, value=ast.expr() as value)
            ):
                found[ast.unparse(target)] = value
            case ast.Return(value=ast.expr() as value):
                found[RETURNED] = value
    return found


def is_needed_later(place: str, catcher: Catcher) -> bool:
    """Not so a variable that is read only inside the statement."""
    owner = scope_of(catcher).owner(place)
    if owner is None or not place.isidentifier():
        return True
    return any(
        isinstance(mention, ast.Name)
        and isinstance(mention.ctx, ast.Load)
        and catcher not in ancestors(mention)
        for mention in owner.module.mentions(place, owner.node)
    )


def is_logging(node: ast.AST) -> bool:
    call = node.value if isinstance(node, ast.Expr) else node
    return heuristics.is_logger(called_word(call))


def is_placeholder(value: ast.expr) -> bool:
    """A literal, such as `None`, `0` or `[]`."""
    return not any(isinstance(node, ast.Name) for node in walk(value))


def inputs(*nodes: ast.AST) -> set[str]:
    """The variables and fields that are read, without imported modules and called functions."""
    found = set()
    for node in walk(*nodes):
        holder = parent(node)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            bindings = scope_of(node).lookup(node.id)
            if any(isinstance(binding, ast.Name | ast.arg) for binding in bindings):
                is_field = node.id == "self" and isinstance(holder, ast.Attribute)
                found.add(dotted(holder) if is_field else node.id)
    return found
