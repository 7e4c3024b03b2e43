"""Changes to objects and modules, which a forked worker inherits and a spawned one does not."""

import ast
import re
from collections.abc import Iterator, Sequence

from devport.index.symbols import Symbols
from devport.semantic.bindings import assigned_value
from devport.semantic.calls import is_self
from devport.semantic.definitions import Kind
from devport.semantic.heuristics import is_logger
from devport.semantic.names import argument, called_word, method_of, qualified, text_of
from devport.syntax.tree import (
    Module,
    function_of,
    last_identifier,
    module_of,
    parent,
    scope_of,
)
from devport.syntax.words import children_of
from devport_codemods.analysis.syntax import entries_of, is_loaded, lookup, of_type
from devport_codemods.analysis.workers.launches import CONTAINERS, Launches
from devport_codemods.data import processes
from devport_codemods.data.torch_api import called, words

Part = str | None  # the key or the attribute that is changed: "" for any, None for the whole
CHANGES_ITS_ARGUMENT = re.compile(
    r"(.*\.)?(shuffle|(set|del)(attr|item)|next|heap(ify|push\w*|pop|replace)|insort\w*)"
    r"|numpy\.(copyto|put\w*|place|fill_diagonal|\w+\.at)|torch\.nn\.init\.\w+"
    r"|(dict|list|set|omegaconf\.OmegaConf)\.(update|append|extend|add)"
)
# These give the object itself, a view of it, or its parts.
VIEWS = words("""
    as_tensor asarray detach enumerate flatten from_numpy get getattr items iter next numpy
    parameters ravel reshape reversed setdefault squeeze transpose values vars view zip
""")


def changed_by(nodes: list[ast.AST], launches: Launches) -> list[ast.AST]:
    """The expressions whose objects this code changes, under any name, in whole or in part."""
    run = set(nodes)
    functions, methods = set(map(function_of, nodes)), list(filter(None, map(method_of, nodes)))

    def sources(node: ast.AST, part: Part) -> Iterator[tuple[ast.AST | None, Part]]:
        match node:
            case ast.Attribute() | ast.Subscript() | ast.Starred():
                yield node.value, last_identifier(node)
            case ast.IfExp():
                yield from ((node.body, part), (node.orelse, part))
            case ast.BoolOp() | ast.NamedExpr():
                yield from ((operand, part) for operand in children_of(node))
            case ast.Dict() if part:
                named = ((v, text_of(key)) for key, v in entries_of(node))
                yield from ((value, "") for value, key in named if key in (part, ""))
            case _ if part is not None and isinstance(node, CONTAINERS | ast.BinOp):
                yield from ((item, "") for item in children_of(node))
            case ast.Call(func=callee, args=given) if called_word(node) in VIEWS:
                receivers = [callee.value] if isinstance(callee, ast.Attribute) else []
                is_function = not receivers or called(node).startswith(("numpy.", "torch."))
                yield from ((value, "") for value in (given if is_function else receivers))
            case ast.Name() if is_self(node):
                word = last_identifier(function_of(node))
                yield from ((receiver, part) for receiver, name in methods if name == word)
        for step in launches.reaching.definitions(node):
            is_anothers = step.kind is Kind.ARGUMENT and step.site not in run
            if step.value and not (is_anothers and function_of(node) in functions):
                yield step.value, part
            elif isinstance(step.site, ast.Name) and not is_loaded(step.site):
                yield _unpacked_into(step.site), ""

    places = dict.fromkeys(place for node in nodes for place in _targets(node))
    trail: list[tuple[ast.AST, Part]] = [(place, None) for place in places]
    seen = set(trail)
    for step in trail:
        for source, part in sources(*step):
            if source and (source, part) not in seen:
                seen.add((source, part))
                trail.append((source, part))
    return [node for node, _ in trail]


def _targets(node: ast.AST) -> Iterator[ast.AST]:
    """What the node itself changes."""
    match node:
        case ast.Attribute() | ast.Subscript() if not is_loaded(node):
            yield node.value
        case ast.AugAssign(target=ast.Name() as name) if _may_be_mutable(name):
            yield from filter(None, map(assigned_value, lookup(name)))
        case ast.Call():
            first = node.args[:1] if CHANGES_ITS_ARGUMENT.fullmatch(called(node)) else []
            yield from filter(None, [*first, argument(node, "out"), argument(node, "namespace")])
            if (method := method_of(node)) and not is_logger(last_identifier(method[0])):
                is_in_place = method[1] in processes.MUTATING_METHODS or method[1].endswith("_")
                yield from [method[0]] if is_in_place or isinstance(parent(node), ast.Expr) else []


def _may_be_mutable(name: ast.Name, depth: int = 0) -> bool:
    """`+=` changes a list or an array in place, and leaves a number as it was."""
    for value in filter(None, map(assigned_value, lookup(name))):
        if isinstance(value, CONTAINERS | ast.Set) or called(value).startswith(
            ("numpy.", "torch.")
        ):
            return True
        whole = value.value if isinstance(value, ast.Subscript) else value
        if isinstance(whole, ast.Name) and depth < 3 and _may_be_mutable(whole, depth + 1):
            return True
    return False


def _unpacked_into(target: ast.AST) -> ast.expr | None:
    """What a loop, a `with` or an assignment to several names takes it from."""
    while isinstance(holder := parent(target), ast.Tuple | ast.List | ast.Starred):
        target = holder
    taken = getattr(holder, "iter", None) or getattr(holder, "context_expr", None)
    return taken or assigned_value(target)


def changed_outside(node: ast.AST, script: Module, symbols: Symbols) -> list[str]:
    """The names of what it sets, as `cv2.setNumThreads(0)` or `Image.MAX_PIXELS = 0` does."""
    match node:
        case ast.Global(names=names) if module_of(node) is not script:
            return names
        case ast.Call() if processes.PROCESS_SETTINGS.fullmatch(called_word(node)) and called(node):
            return [called_word(node)]
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            holders = _holders_of(node)
            is_given = any(processes.NOT_FOR_WORKERS.fullmatch(qualified(h)) for h in holders)
            if not is_given and _is_imported(holders[-1]):
                name = last_identifier(node) or last_identifier(holders[0])
                return variables_among(holders, script, symbols) or [name]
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


def variables_among(places: Sequence[ast.AST], script: Module, symbols: Symbols) -> list[str]:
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
