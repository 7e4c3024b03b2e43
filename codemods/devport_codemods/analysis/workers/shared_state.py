"""Changes to other modules, which a forked worker inherits and a spawned one does not."""

import ast

from devport.index.symbols import Symbols
from devport.semantic.heuristics import is_logger
from devport.semantic.names import called_word, qualified
from devport.syntax.tree import Module, last_identifier, module_of, parent, scope_of
from devport_codemods.analysis.syntax import lookup, of_type
from devport_codemods.data import processes
from devport_codemods.data.torch_api import called


def changed_outside(node: ast.AST, script: Module, symbols: Symbols) -> list[str]:
    """The names of what it sets, as `cfg.merge_from_file(path)` or `Image.MAX_PIXELS = 0` does."""
    match node:
        case ast.Global(names=names) if module_of(node) is not script:
            return names
        case ast.Call() if processes.PROCESS_SETTINGS.fullmatch(called_word(node)) and called(node):
            return [called_word(node)]
        case ast.Call(func=ast.Attribute(value=receiver, attr=word) as method):
            is_update = word in processes.MUTATING_METHODS or isinstance(parent(node), ast.Expr)
            if is_update and not is_logger(last_identifier(receiver)):
                return _variables_among(_holders_of(method), script, symbols)
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            holders = _holders_of(node)
            if any(processes.NOT_FOR_WORKERS.fullmatch(qualified(holder)) for holder in holders):
                return []
            if variables := _variables_among(holders, script, symbols):
                return variables
            if _is_imported(holders[-1]):
                return [last_identifier(node) or last_identifier(holders[0])]
    return []


def _holders_of(place: ast.expr) -> list[ast.expr]:
    """`a.b`, then `a`, for `a.b.c` or `a.b[0]`."""
    holders = []
    while isinstance(place, ast.Attribute | ast.Subscript):
        place = place.value
        holders.append(place)
    return holders


def _is_imported(node: ast.expr) -> bool:
    bindings = lookup(node)
    return any(of_type(ast.alias, bindings))


def _variables_among(places: list[ast.expr], script: Module, symbols: Symbols) -> list[str]:
    """The global variables of the project's other files that these name."""
    found = []
    for place in (node for node in places if isinstance(node, ast.Name | ast.Attribute)):
        module, home = module_of(place), symbols.global_named_by(place)
        if not home and isinstance(place, ast.Name):
            home = (module, place.id) if scope_of(place).owner(place.id) is module.scope else None
        if home and home[0] is not script:
            bindings = home[0].scope.bindings[home[1]]
            found += [home[1]] if any(of_type(ast.Name, bindings)) else []
    return found
