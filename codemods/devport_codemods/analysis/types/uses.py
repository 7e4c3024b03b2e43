"""Where a value goes within its function, and what its uses prove of it."""

import ast
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice

from devport.semantic.bindings import assigned_targets, assigned_value, bindings_of
from devport.semantic.names import call_of, called_word
from devport.syntax.tree import (
    Module,
    dotted,
    last_identifier,
    module_of,
    once_per_node,
    parent,
    scope_of,
)
from devport_codemods.analysis import heuristics
from devport_codemods.data.operations import CASTS, MAKE_MASKS, RESHAPES_IN_PLACE, TENSORS_ONLY

MAX_TERMS = 50


@once_per_node
def reads_of(binding: ast.AST) -> list[ast.expr]:
    """The reads that a variable's binding can reach; for a field, all in the file."""
    word, module = last_identifier(binding), module_of(binding)
    if isinstance(binding, ast.Attribute):
        return [read for read in _loads(module, word, None) if dotted(read) == dotted(binding)]
    if not isinstance(binding, ast.Name | ast.arg):
        return []
    scope = scope_of(binding).owner(word) if isinstance(binding, ast.Name) else None
    within = scope.node if scope else parent(parent(binding))
    return _reads_by_binding(within)(word).get(binding, [])


@once_per_node
def _reads_by_binding(within: ast.AST) -> Callable[[str], dict[ast.AST, list[ast.expr]]]:
    """One pass over the reads of a variable serves all its bindings."""

    @cache
    def of_variable(word: str) -> dict[ast.AST, list[ast.expr]]:
        found: dict[ast.AST, list[ast.expr]] = {}
        for read in _loads(module_of(within), word, within):
            for binding in bindings_of(read)[0] if isinstance(read, ast.Name) else ():
                found.setdefault(binding, []).append(read)
        return found

    return of_variable


def _loads(module: Module, word: str, within: ast.AST | None) -> list[ast.expr]:
    return [
        node
        for node in module.mentions(word, within)
        if isinstance(node, ast.Name | ast.Attribute)
        and (isinstance(node.ctx, ast.Load) or isinstance(parent(node), ast.AugAssign))
    ]


def final_uses(value: ast.expr) -> Iterator[ast.expr]:
    """The value itself, or the reads of the variables that it is put in."""
    aliases = [value]
    for alias in aliases:
        if targets := assigned_targets(alias):
            for target in targets:
                aliases += [read for read in reads_of(target) if read not in aliases]
                yield from () if isinstance(target, ast.Name) else [alias]
        else:
            yield alias


def method_called_on(value: ast.AST) -> tuple[str, ast.Call] | None:
    holder = parent(value)
    call = call_of(holder) if isinstance(holder, ast.Attribute) else None
    return (holder.attr, call) if call else None


@once_per_node
def is_loss(value: ast.expr) -> bool:
    """Whether `backward()` is called on it, or on a sum that it is part of."""
    terms = [value] if module_of(value).has("backward") else []
    for term in islice(terms, MAX_TERMS):
        for use in final_uses(term):
            word, call = method_called_on(use) or ("", None)
            if call and word == "backward":
                return not call.args and all(keyword.arg != "gradient" for keyword in call.keywords)
            holder = parent(use)
            if isinstance(holder, ast.BinOp) and not isinstance(holder.op, ast.MatMult):
                terms += [] if holder in terms else [holder]
    return False


def may_be_mask(value: ast.expr) -> bool:
    """A quick look, by its name and by how it is made, before it is followed through calls."""
    pending: list[ast.expr | None] = [value]
    for node in pending:
        word = called_word(node) or last_identifier(node)
        if isinstance(node, ast.Compare) or word in MAKE_MASKS or heuristics.is_mask(word):
            return True
        match node:
            case ast.Name() | ast.Attribute():
                sources = list(map(assigned_value, bindings_of(node)[0]))
            case ast.Subscript(value=inner) | ast.UnaryOp(op=ast.Invert(), operand=inner):
                sources = [inner]
            case ast.Call(func=ast.Attribute(value=inner)) if word not in CASTS:
                sources = [inner]
            case ast.BinOp(left=left, op=ast.BitAnd() | ast.BitOr() | ast.Mult(), right=right):
                sources = [left, right]
            case _:
                sources = []
        pending += [other for other in sources if other and other not in pending]
    return False


def changes_made_by(read: ast.expr) -> tuple[str, ...]:
    """What this use changes of the tensor or the array itself: its "rank", its "dtype"."""
    holder = parent(read)
    if not isinstance(holder, ast.Attribute):
        return ()
    if isinstance(holder.ctx, ast.Store):
        return {"data": ("rank", "dtype"), "shape": ("rank",)}.get(holder.attr, ())
    return ("rank",) if holder.attr in RESHAPES_IN_PLACE else ()


def is_used_as_tensor(value: ast.expr) -> bool:
    word, call = method_called_on(value) or ("", None)
    return word in TENSORS_ONLY or bool(call and word == "size" and call.args)
