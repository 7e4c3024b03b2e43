"""A move to or from the GPU was also a copy. This tells where the program relies on that."""

import ast
import re
from bisect import bisect_right
from collections.abc import Iterator

from devport.semantic.bindings import assigned_targets
from devport.semantic.branches import loops_around, may_follow
from devport.semantic.calls import is_self, receiving
from devport.semantic.definitions import Definition, Kind
from devport.semantic.names import argument, call_of, call_taking, called_word, text_of
from devport.syntax.tree import (
    class_of,
    dotted,
    function_of,
    module_of,
    parent,
    start_of,
    statement_of,
    word_of,
)
from devport_codemods.facts.torch_api import words
from devport_codemods.gpu.receivers import Receivers
from devport_codemods.gpu.values import is_gpu_device
from devport_codemods.gpu.world import World

# These give, or may give, the memory of what they are called on.
SHARING_METHODS = words("""
    contiguous detach expand flatten float long narrow numpy permute reshape squeeze t transpose
    unsqueeze view view_as
""")
SHARING_FUNCTIONS = words("Variable Parameter as_tensor from_numpy")
IN_PLACE = re.compile(r"(?!requires_grad_|share_memory_|apply_|detach_)[a-z]\w*[a-z\d]_|fill")
MAX_MENTIONS = 60
MAX_HOPS = 4


class Copies:
    def __init__(self, world: World, receivers: Receivers) -> None:
        self._world = world
        self._receivers = receivers

    def are_relied_on(self, move: ast.Call, receiver: ast.expr) -> bool:
        is_needed = not argument(move, "copy") and self._is_needed(move, receiver)
        return is_needed and not self._receivers.looks_like_model(receiver)

    def is_on_gpu(self, node: ast.expr) -> bool:
        """Whether a tensor was put on the GPU in so many words."""
        holders = [_shared_with(node) or node]
        while isinstance(holders[-1], ast.Attribute) and word_of(holders[0]) in ("weight", "bias"):
            holders.append(holders[-1].value)
        return any(self._puts_on_gpu(r) for each in holders for r in self._world.places.roots(each))

    def _puts_on_gpu(self, node: ast.AST) -> bool:
        while isinstance(node, ast.Call) and (word := called_word(node)) != "cpu":
            if word == "cuda":
                return True
            if device := argument(node, "device", 0 if word == "to" else None):
                return self._world.value(device).may_be(is_gpu_device)
            node = getattr(node.func, "value", node.func)
        return False

    def _is_needed(self, move: ast.Call, receiver: ast.expr) -> bool:
        original, targets = _shared_with(receiver), assigned_targets(_outermost(move))
        if original is None and not _has_gaps(receiver):
            return False
        uses = [move, *(use for target in targets for use in _uses_after(target, move))]
        if _has_gaps(receiver) and any(word_of(parent(each)) == "view" for each in uses):
            return True
        if original is None:
            return False
        is_rebound = not {dotted(original), ast.unparse(receiver)}.isdisjoint(
            map(ast.unparse, targets)
        )
        if any(_is_changed(each) or self._is_changed_by_callee(each) for each in uses):
            is_used_again = not is_rebound and any(_reads_after(original, receiver, move))
            return is_used_again or not self._is_private(original)
        is_kept = (targets and not is_rebound) or called_word(parent(_outermost(move))) == "append"
        return bool(is_kept) and (
            any(map(_is_changed, _reads_after(original, receiver, move)))
            or _is_trained_later(original, move)
        )

    def _is_changed_by_callee(self, use: ast.expr) -> bool:
        call, slot = call_taking(_outermost(use)) or (None, 0)
        for function in self._world.symbols.callees(call, guess=False) if call else []:
            parameter = call and receiving(function, call, slot)
            for node in module_of(function).mentions(parameter.arg, function) if parameter else []:
                if isinstance(node, ast.Name) and _is_changed(node):
                    return True
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    break
        return False

    def _is_private(self, variable: ast.expr, hops: int = MAX_HOPS) -> bool:
        """Whether its memory is new, and nothing that had it on its way here looks at it again."""
        definitions = self._world.places.definitions(variable) if hops else []
        return bool(definitions) and all(self._is_new(e, variable, hops - 1) for e in definitions)

    def _is_new(self, definition: Definition, variable: ast.expr, hops: int) -> bool:
        site, value = definition.site, definition.value
        is_local = isinstance(site, ast.Name) and function_of(site) is function_of(variable)
        if not is_local and definition.kind is not Kind.ARGUMENT:
            return False
        if value is None and is_local:
            statement = statement_of(site)
            if isinstance(statement, ast.For):
                return "loader" in ast.unparse(statement.iter).lower()  # which collates new tensors
            value = getattr(statement, "value", None)
        if value is None or not (earlier := _shared_with(value)):
            return isinstance(value, ast.Call | ast.BinOp)
        is_left = isinstance(earlier, ast.Name) and not any(_uses_after(earlier, value))
        return is_left and self._is_private(earlier, hops)


def _reads_after(variable: ast.expr, receiver: ast.expr, move: ast.AST) -> Iterator[ast.expr]:
    """After a move of `batch["x"]`, a use of `batch["y"]` is none."""
    key = _key_of(receiver)
    for each in _uses_after(variable, move):
        other = _key_of(parent(each))
        yield from [each] if key is None or other in (None, key) else ()


def _key_of(node: ast.AST) -> object:
    match node:
        case ast.Subscript(value=ast.Name() | ast.Attribute(), slice=ast.Constant(value=key)):
            return key if isinstance(key, str) or (type(key) is int and key >= 0) else None
    return None


def _is_trained_later(original: ast.expr, move: ast.Call) -> bool:
    """An optimizer changes a layer's weights in place."""
    if not isinstance(original, ast.Attribute) or original.attr not in ("weight", "bias"):
        return False
    steps = module_of(move).mentions("step", function_of(move))
    return any(call_of(each) and may_follow(each, move) for each in steps)


def _has_gaps(node: ast.expr) -> bool:
    """A slice such as `x[:, :3]`, which the copy made dense."""
    match node:
        case ast.Subscript(slice=ast.Tuple(elts=[_, *rest])):
            return any(ast.unparse(each) not in (":", "...", "None") for each in rest)
        case ast.Subscript(slice=ast.Slice(step=step)):
            return step is not None
    return False


def _shared_with(node: ast.expr) -> ast.expr | None:
    """The variable whose memory `node` may share; None for a new tensor."""
    while True:
        match node:
            case ast.Call(args=[first, *_]) if called_word(node) in SHARING_FUNCTIONS:
                node = first
            case ast.Call(func=ast.Attribute(value=inner, attr=word)) if word in SHARING_METHODS:
                node = inner
            case ast.Subscript(value=inner):
                node = inner
            case ast.Attribute(value=inner, attr="data" | "T") if not is_self(inner):
                node = inner
            case _:
                return node if dotted(node) else None


def _outermost(node: ast.expr) -> ast.expr:
    """The largest expression around `node` that may share its memory."""
    while True:
        match holder := parent(node):
            case ast.Attribute(attr=word) if word in SHARING_METHODS and call_of(holder):
                node = parent(holder)
            case ast.Attribute(attr="data" | "T") | ast.Call(func=ast.Name(id="Variable")):
                node = holder
            case ast.Subscript(value=inner, slice=index) if inner is node and not text_of(index):
                node = holder
            case _:
                return node


def _is_changed(use: ast.expr) -> bool:
    node = _outermost(use)
    match parent(node), call_taking(node):
        case ast.AugAssign(target=target), _:
            return target is node
        case ast.Attribute(attr=word) as method, _:
            return bool(call_of(method) and IN_PLACE.fullmatch(word))
        case _, (call, 0):
            return called_word(call) == "Parameter" or "init." in dotted(call.func)
        case _, (_, "out"):
            return True
    return isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)


def _uses_after(variable: ast.expr, move: ast.AST) -> Iterator[ast.expr]:
    """Its uses up to its next binding, round the loop too; for `self.x`, those in the class."""
    name, statement = dotted(variable), statement_of(move)
    within = class_of(move) if name.startswith("self.") else function_of(move)
    mentions = module_of(move).mentions(word_of(variable), within) if name else []
    split = bisect_right(mentions, start_of(statement), key=lambda n: start_of(statement_of(n)))
    nearby = mentions[split : split + MAX_MENTIONS] + mentions[max(0, split - MAX_MENTIONS) : split]
    is_rebound = False
    for node in (each for each in nearby if isinstance(each, ast.expr) and dotted(each) == name):
        if function_of(node) is not function_of(move):
            if name.startswith("self.") and class_of(node) is class_of(move):
                yield node
        elif not is_rebound and may_follow(node, move):
            is_store = isinstance(getattr(node, "ctx", None), ast.Store)
            is_rebound = is_store and not isinstance(parent(node), ast.AugAssign)
            if not is_rebound and (statement_of(node) is not statement or loops_around(move)):
                yield node
