"""The uses that a value is sure to get to. Only such a use proves that the unfixed code raises."""

import ast
from collections.abc import Iterator

from devport.semantic.bindings import assigned_targets
from devport.semantic.branches import conditions_over
from devport.semantic.calls import function_having, is_self
from devport.syntax.tree import (
    Function,
    class_of,
    dotted,
    function_of,
    inner_scope,
    last_identifier,
    module_of,
    parent,
    scope_of,
    start_of,
    statement_of,
)
from devport_codemods.analysis.types.uses import reads_of

# An object is of no use unless these run.
MAIN_METHODS = ("__init__", "forward", "__call__", "__getitem__", "__iter__")


def certain_uses(value: ast.expr) -> Iterator[ast.expr]:
    """As `final_uses`, through certain reads only."""
    aliases = [value]
    for alias in aliases:
        targets = assigned_targets(alias)
        for target in targets:
            aliases += [read for read in certain_reads_of(target) if read not in aliases]
        if not targets:
            yield alias


def certain_reads_of(binding: ast.AST) -> list[ast.expr]:
    """The reads that run whenever the binding has, and that no later binding comes before."""
    later = _later_bindings(binding)
    return [
        read
        for read in reads_of(binding)
        if _always_follows(read, binding)
        if all(_is_before(read, other) for other in later)
    ]


def _always_follows(read: ast.expr, binding: ast.AST) -> bool:
    is_parameter = isinstance(binding, ast.arg)
    owner = function_having(binding) if isinstance(binding, ast.arg) else function_of(binding)
    function, start = function_of(read), start_of(binding)
    if not _conditions(read) <= (set() if is_parameter else _conditions(binding)):
        return False
    if function is not owner:
        is_field = isinstance(binding, ast.Attribute) and is_self(binding.value)
        is_main = last_identifier(function or read) in MAIN_METHODS
        if not (is_field and is_main and class_of(read) is class_of(binding)):
            return False
        start = (0, 0)
    returns = inner_scope(function).returns if isinstance(function, Function) else []
    exits = (start_of(other) for other in returns if other is not statement_of(read))
    return start <= start_of(read) and not any(start < at < start_of(read) for at in exits)


def _later_bindings(binding: ast.AST) -> list[ast.AST]:
    """For a field, also those in other functions, which may run at any time."""
    word = last_identifier(binding)
    if not isinstance(binding, ast.Attribute):
        scope = (
            inner_scope(function_having(binding))
            if isinstance(binding, ast.arg)
            else scope_of(binding)
        )
        return [other for other in scope.lookup(word) if start_of(other) > start_of(binding)]
    return [
        other
        for other in module_of(binding).mentions(word)
        if isinstance(other, ast.Attribute) and isinstance(other.ctx, ast.Store)
        if dotted(other) != dotted(binding) or class_of(other) is class_of(binding)
        if function_of(other) is not function_of(binding) or start_of(other) > start_of(binding)
    ]


def _is_before(read: ast.expr, binding: ast.AST) -> bool:
    is_beside = function_of(read) is function_of(binding)
    return is_beside and start_of(statement_of(read)) <= start_of(statement_of(binding))


def _conditions(node: ast.AST) -> set[object]:
    """Those under which it runs, other than that a loop is not empty."""

    def is_loop(test: ast.expr) -> bool:
        return getattr(parent(test), "iter", None) is test

    return {condition for condition in conditions_over(node) if not is_loop(condition.test)}
