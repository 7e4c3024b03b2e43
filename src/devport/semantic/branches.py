"""The conditions under which a piece of code runs, as they are written."""

import ast
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from devport.syntax.tree import (
    Comprehension,
    Declaration,
    block_of,
    once_per_node,
    parent,
    scope_of,
    start_of,
)

Loop = ast.For | ast.AsyncFor | ast.While
Unit = Declaration | ast.Module
ORDERINGS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class Condition(NamedTuple):
    test: ast.expr
    holds: bool


def conditions_on(node: ast.AST) -> Iterator[Condition]:
    """What the parent of `node` requires before it runs `node`."""
    holder = parent(node)
    match holder:
        case ast.If() | ast.While() if isinstance(node, ast.stmt):
            in_body = block_of(node)[0] is holder.body
            if in_body or isinstance(holder, ast.If):
                yield Condition(holder.test, in_body)
        case ast.For() if isinstance(node, ast.stmt) and block_of(node)[0] is holder.body:
            yield Condition(holder.iter, True)
        case ast.IfExp() if node is not holder.test:
            yield Condition(holder.test, node is holder.body)
        case ast.Assert() if node is holder.msg:
            yield Condition(holder.test, False)
        case ast.match_case(guard=ast.expr() as guard) if isinstance(node, ast.stmt):
            yield Condition(guard, True)
        case ast.BoolOp() if isinstance(node, ast.expr):
            for earlier in holder.values[: holder.values.index(node)]:
                yield Condition(earlier, isinstance(holder.op, ast.And))
        case ast.comprehension() if isinstance(node, ast.expr) and node in holder.ifs:
            yield from (Condition(test, True) for test in holder.ifs[: holder.ifs.index(node)])
        case _ if isinstance(holder, Comprehension) and isinstance(node, ast.expr):
            for clause in holder.generators:
                yield from (Condition(test, True) for test in (clause.iter, *clause.ifs))


@once_per_node
def conditions_over(node: ast.AST) -> tuple[Condition, ...]:
    """All that is required within the function, the innermost first."""
    holder = parent(node)
    is_outermost = holder is None or isinstance(holder, Unit)
    return () if is_outermost else (*conditions_on(node), *conditions_over(holder))


def is_under_main(node: ast.AST) -> bool:
    """Whether it runs only if its file is started as a script."""
    tests = (ast.unparse(condition.test) for condition in conditions_over(node) if condition.holds)
    return "__name__ == '__main__'" in tests


def within_scope(node: ast.AST) -> list[ast.AST]:
    """The node and its ancestors, up to the function, class or module."""
    found = [node]
    while (node := parent(node)) is not None and not isinstance(node, Unit):
        found.append(node)
    return found


def loops_around(node: ast.AST) -> list[ast.AST]:
    return [outer for outer in within_scope(node)[1:] if isinstance(outer, Loop)]


def may_follow(later: ast.AST, earlier: ast.AST) -> bool:
    """Whether `later` can run after `earlier`, which is in the same function."""
    if scope_of(later).module is not scope_of(earlier).module:
        return False
    shares_a_loop = not set(loops_around(later)).isdisjoint(loops_around(earlier))
    return shares_a_loop or start_of(later) > start_of(earlier)


def handlers_over(node: ast.AST) -> Iterator[ast.Try]:
    """The `try` statements whose body holds `node`."""
    for outer in within_scope(node):
        holder = parent(outer)
        if (
            isinstance(holder, ast.Try)
            and isinstance(outer, ast.stmt)
            and block_of(outer)[0] is holder.body
        ):
            yield holder
