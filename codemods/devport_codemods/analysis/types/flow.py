"""Where a value may go: through variables and containers, into callees and back to callers."""

import ast
from collections.abc import Callable, Iterator

from devport.index.symbols import Symbols
from devport.semantic.bindings import assigned_targets, bindings_of
from devport.semantic.calls import receiving
from devport.semantic.names import call_of, call_taking, called_word
from devport.syntax.tree import Function, function_of, parent, walk
from devport_codemods.analysis.types import sources
from devport_codemods.analysis.types.uses import reads_of

MAX_ALIASES = 500
# These give something through which no gradient flows.
WITHOUT_GRAPH = ("data", "detach", "item", "size", "shape", "numpy", "tolist")
# From a use, the expression that counts as the value too, if any.
Step = Callable[[ast.expr], ast.expr | None]


def aliases_of(
    value: ast.expr, step: Step, symbols: Symbols, enters_calls: bool = True
) -> Iterator[ast.expr]:
    """Each expression that may hold the value, or what `step` makes of it."""
    aliases = [value]
    for alias in aliases:
        yield alias
        if len(aliases) < MAX_ALIASES:
            successors = [*_stored(alias), *_returned(alias, symbols), step(alias)]
            successors += _passed(alias, symbols) if enters_calls else ()
            distinct = dict.fromkeys(successors)
            aliases += [other for other in distinct if other and other not in aliases]


def may_be_differentiated(value: ast.expr, symbols: Symbols) -> bool:
    """Whether what is computed from it gets to `backward` or `grad`."""
    aliases = aliases_of(value, computed_from, symbols, enters_calls=False)
    return any(called_word(alias) in ("backward", "grad") for alias in aliases)


def computed_from(use: ast.expr) -> ast.expr | None:
    """The expression around `use`, if a gradient can flow from there to it."""
    match holder := parent(use):
        case ast.Attribute(attr=word):
            return None if word in WITHOUT_GRAPH else holder
        case ast.Subscript(value=indexed):
            return holder if indexed is use else None
        case ast.BinOp() | ast.UnaryOp():
            return holder
    call, _ = call_taking(use) or (call_of(use), None)
    return None if called_word(call) in ("len", "int", "float") else call


def _stored(value: ast.expr) -> Iterator[ast.expr]:
    holder, targets = parent(value), assigned_targets(value)
    match holder:
        case ast.For(target=target) | ast.comprehension(target=target) if holder.iter is value:
            targets = [target]
        case ast.AugAssign(target=target):
            targets = [target]
        case ast.IfExp(test=test) if test is value:
            return
        case ast.Tuple() | ast.List() | ast.Dict() | ast.ListComp() | ast.IfExp() | ast.Starred():
            yield from () if targets else [holder]
        case ast.Call(func=ast.Attribute(value=container, attr="append" | "extend")):
            yield from _reads_beside(container) if value in holder.args else ()
    for node in walk(*targets):
        if isinstance(getattr(node, "ctx", None), ast.Store):
            yield from (
                _reads_beside(node.value) if isinstance(node, ast.Subscript) else reads_of(node)
            )


def _reads_beside(read: ast.expr) -> Iterator[ast.expr]:
    """All the reads of the variable that this one reads."""
    if isinstance(read, ast.Attribute):
        yield from reads_of(read)
    elif isinstance(read, ast.Name):
        yield from (other for binding in bindings_of(read)[0] for other in reads_of(binding))


def _passed(value: ast.expr, symbols: Symbols) -> Iterator[ast.expr]:
    call, slot = call_taking(value) or (None, 0)
    for callee in symbols.callees(call) if call else ():
        if call and (parameter := receiving(callee, call, slot)):
            yield from reads_of(parameter)


def _returned(value: ast.expr, symbols: Symbols) -> Iterator[ast.expr]:
    function = function_of(value)
    if isinstance(parent(value), ast.Return | ast.Yield) and isinstance(function, Function):
        yield from sources.known_calls_of(function, symbols)
