"""Which bindings of a name can be in force where it is read."""

import ast
from bisect import bisect_right
from typing import Protocol

from devport.semantic.branches import loops_around, within_scope
from devport.syntax.tree import (
    Comprehension,
    Scope,
    adopt,
    block_of,
    dotted,
    end_of,
    last_identifier,
    once_per_node,
    parent,
    scope_of,
    start_of,
    statement_of,
)

MAX_BINDINGS = 24  # before or after a read; the rest count as one, whose value is unknown
LEAVES = ast.Return | ast.Raise | ast.Continue | ast.Break


class Oracle(Protocol):
    """An oracle tells what is known of the branches that will be taken."""

    def verdict(self, test: ast.expr) -> bool | None: ...

    def runs_in_its_function(self, node: ast.AST) -> bool: ...


def reaching(
    name: str, scope: Scope, read: ast.AST | None, oracle: Oracle
) -> tuple[list[ast.AST], bool]:
    """The bindings that can reach `read` (or the scope's end), and whether one is sure to.

    Those that the oracle rules out are listed too, since being ruled out tells of a value's cause.
    """
    bindings = scope.bindings.get(name, [])
    if isinstance(scope.node, Comprehension | ast.Lambda):
        return bindings, bool(bindings)
    if read is None:
        split, blocks = len(bindings), {id(getattr(scope.node, "body", None))}
    else:
        split = bisect_right(bindings, start_of(read), key=start_of)
        around = (outer for outer in within_scope(read) if isinstance(outer, ast.stmt))
        blocks = {id(block_of(outer)[0]) for outer in around}
    found: list[ast.AST] = []
    covered: set[int] = set()
    last: ast.AST | None = None
    for binding in reversed(bindings[max(0, split - MAX_BINDINGS) : split]):
        if isinstance(binding, ast.arg):
            found.append(last := binding)
        elif _is_before(binding, read, scope) and not _is_excluded(binding, blocks):
            found.append(binding)
            if oracle.runs_in_its_function(binding) and _covers(binding, blocks, covered, oracle):
                last = binding
                break
    if last is None and split > MAX_BINDINGS:
        found += [bindings[0], _unknown_binding(bindings[1])]
    loops = set() if read is None else set(loops_around(read))
    if repeated := loops.difference(loops_around(last) if last else ()):
        end = split + MAX_BINDINGS
        later = bindings[max(0, split - 1) : end]
        later += map(_unknown_binding, bindings[end : end + 1])
        found += [binding for binding in later if not repeated.isdisjoint(loops_around(binding))]
    # A binding through `global` can run at any time.
    found += scope.bound_elsewhere.get(name, [])
    return list(dict.fromkeys(found)), last is not None


@once_per_node
def _unknown_binding(beside: ast.AST) -> ast.AST:
    return adopt(ast.Name(last_identifier(beside), ast.Store()), beside)


class EveryBranch:
    """This oracle rules nothing out."""

    def verdict(self, test: ast.expr) -> bool | None:
        return None

    def runs_in_its_function(self, node: ast.AST) -> bool:
        return True


@once_per_node
def bindings_of(read: ast.expr) -> tuple[list[ast.AST], bool]:
    """Those that can reach a name or a dotted name, and whether one is sure to."""
    name, scope = dotted(read), scope_of(read)
    owner = scope.owner(name) if isinstance(read, ast.Name) else scope
    if owner is None:
        return [], False
    if owner is scope:
        return reaching(name, scope, read, EveryBranch())
    return owner.bindings.get(name, []), True


def is_borrowed(binding: ast.AST, scope: Scope) -> bool:
    return bool(scope_of(binding).borrowed) and scope_of(binding) is not scope


def assigned_value(target: ast.AST) -> ast.expr | None:
    """What `target = value` binds, also within `a, b = x, y`."""
    holder = parent(target)
    if isinstance(holder, ast.Assign | ast.AnnAssign | ast.NamedExpr):
        return holder.value
    if isinstance(holder, ast.Tuple | ast.List) and isinstance(target, ast.expr):
        values = assigned_value(holder)
        if isinstance(values, ast.Tuple | ast.List) and len(values.elts) == len(holder.elts):
            return values.elts[holder.elts.index(target)]
    return None


def assigned_targets(value: ast.AST) -> list[ast.expr]:
    """The converse of `assigned_value`."""
    holder = parent(value)
    if isinstance(holder, ast.Assign) and holder.value is value:
        return holder.targets
    if isinstance(holder, ast.AnnAssign | ast.NamedExpr) and holder.value is value:
        return [holder.target]
    if isinstance(holder, ast.Tuple | ast.List) and isinstance(value, ast.expr):
        return [
            targets.elts[holder.elts.index(value)]
            for targets in assigned_targets(holder)
            if isinstance(targets, ast.Tuple | ast.List) and len(targets.elts) == len(holder.elts)
        ]
    return []


def _is_before(binding: ast.AST, read: ast.AST | None, scope: Scope) -> bool:
    if is_borrowed(binding, scope):
        return False
    holder = parent(binding)
    if isinstance(holder, ast.AnnAssign) and holder.value is None:
        return False
    assignment = holder if isinstance(holder, ast.NamedExpr) else statement_of(binding)
    if isinstance(assignment, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr):
        return read is None or end_of(assignment) <= start_of(read)
    return True


def _is_excluded(binding: ast.AST, blocks: set[int]) -> bool:
    """Whether the read is in the other branch of an `if` that holds the binding."""
    for outer in within_scope(binding):
        if isinstance(outer, ast.stmt) and isinstance(holder := parent(outer), ast.If):
            other = holder.orelse if block_of(outer)[0] is holder.body else holder.body
            if id(other) in blocks:
                return True
    return False


def _covers(binding: ast.AST, blocks: set[int], covered: set[int], oracle: Oracle) -> bool:
    """Note the blocks that now surely bind the name, and tell whether the read is in one."""
    statement = statement_of(binding)
    if isinstance(statement, ast.For | ast.AsyncFor):
        return id(statement.body) in blocks
    while id(block := block_of(statement)[0]) not in blocks:
        covered.add(id(block))
        holder = parent(statement)
        if isinstance(holder, ast.If):
            other = holder.orelse if block is holder.body else holder.body
            is_covered = id(other) in covered or (other and isinstance(other[-1], LEAVES))
            if not is_covered and oracle.verdict(holder.test) != (block is holder.body):
                return False
        elif not isinstance(holder, ast.With):
            return False
        statement = holder
    return True
