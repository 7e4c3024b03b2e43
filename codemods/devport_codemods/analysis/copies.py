"""A move to or from the GPU was also a copy. This tells where the program relies on that."""

import ast
import re
from bisect import bisect_right
from collections.abc import Iterator

from devport.analysis.bindings import assigned_targets
from devport.analysis.branches import loops_around, may_follow
from devport.analysis.calls import is_self
from devport.analysis.names import argument, call_of, call_taking, called_word, method_of, text_of
from devport.analysis.tree import (
    class_of,
    dotted,
    function_of,
    module_of,
    parent,
    start_of,
    statement_of,
    word_of,
)
from devport_codemods.analysis.receivers import looks_like_model
from devport_codemods.analysis.world import World
from devport_codemods.torch_api import words

# These give, or may give, the memory of what they are called on.
SHARING_METHODS = words("""
    contiguous detach expand flatten float long narrow numpy permute reshape squeeze t transpose
    unsqueeze view view_as
""")
SHARING_FUNCTIONS = words("Variable Parameter as_tensor from_numpy")
IN_PLACE = re.compile(r"(?!requires_grad_|share_memory_|apply_|detach_)[a-z]\w*[a-z\d]_|fill|sort")
MAX_MENTIONS = 200


def relies_on_copy(world: World, move: ast.Call, receiver: ast.expr) -> bool:
    if argument(move, "copy") or not _is_needed_by_use(world, move, receiver):
        return False
    return not looks_like_model(world, receiver)


def _is_needed_by_use(world: World, move: ast.Call, receiver: ast.expr) -> bool:
    if isinstance(receiver, ast.Subscript) and _is_gapped(receiver.slice):
        if any(word_of(parent(each)) == "view" for each in [move, *_later_uses(move)]):
            return True
    original = _shared_with(receiver)
    if original is None:
        return False
    if any(map(_is_changed, [move, *_later_uses(move)])):
        return _is_seen_again(world, original, move)
    is_kept = any(dotted(each) != dotted(original) for each in assigned_targets(_outermost(move)))
    if is_kept or called_word(parent(_outermost(move))) == "append":
        return any(map(_is_changed, _uses_after(original, move)))
    return False


def is_on_gpu(world: World, node: ast.expr) -> bool:
    """Whether a tensor or a model was put on the GPU in so many words."""
    original = _shared_with(node) or node
    for root in world.places.roots(original):
        while method := method_of(root):
            if method[1] == "cuda":
                return True
            if method[1] == "to" or argument(root, "device"):  # type: ignore[arg-type]
                break
            root = method[0]
        if isinstance(root, ast.Call):
            device = argument(root, "device", 0 if called_word(root) == "to" else None)
            if device and world.value(device).may_be(lambda each: str(each).startswith("cuda")):
                return True
    return False


def _is_gapped(index: ast.expr) -> bool:
    if isinstance(index, ast.Tuple):
        return any(ast.unparse(each) not in (":", "...", "None") for each in index.elts[1:])
    return isinstance(index, ast.Slice) and index.step is not None


def _shared_with(node: ast.expr) -> ast.expr | None:
    """The variable whose memory `node` may share; None for a new tensor."""
    while True:
        method = method_of(node)
        if isinstance(node, ast.Call) and called_word(node) in SHARING_FUNCTIONS and node.args:
            node = node.args[0]
        elif method and method[1] in SHARING_METHODS:
            node = method[0]
        elif isinstance(node, ast.Subscript) or (
            word_of(node) in ("data", "T")
            and isinstance(node, ast.Attribute)
            and not is_self(node.value)
        ):
            node = node.value  # type: ignore[attr-defined]
        else:
            return node if dotted(node) else None


def _outermost(node: ast.expr) -> ast.expr:
    """The largest expression around `node` that may share its memory."""
    while True:
        holder = parent(node)
        if isinstance(holder, ast.Attribute) and holder.attr in SHARING_METHODS and call_of(holder):
            node = parent(holder)
        elif (
            (isinstance(holder, ast.Attribute) and holder.attr in ("data", "T"))
            or (
                isinstance(holder, ast.Subscript)
                and holder.value is node
                and not text_of(holder.slice)
            )
            or called_word(holder) == "Variable"
        ):
            node = holder
        else:
            return node


def _is_changed(use: ast.expr) -> bool:
    node = _outermost(use)
    holder = parent(node)
    if isinstance(holder, ast.AugAssign):
        return holder.target is node
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        return True
    if isinstance(holder, ast.Attribute):
        return bool(call_of(holder) and IN_PLACE.fullmatch(holder.attr))
    taken = call_taking(node)
    word = called_word(taken[0]) if taken else ""
    return bool(taken) and (
        taken[1] == "out"
        or (taken[1] == 0 and (word == "Parameter" or "init." in dotted(taken[0].func)))
    )  # type: ignore[index]


def _later_uses(move: ast.Call) -> Iterator[ast.expr]:
    for target in assigned_targets(_outermost(move)):
        yield from _uses_after(target, move)


def _uses_after(variable: ast.expr, move: ast.AST) -> Iterator[ast.expr]:
    """Its uses up to its next binding, round the loop too; for `self.x`, those in the class."""
    name, statement = dotted(variable), statement_of(move)
    mentions = module_of(move).mentions(word_of(variable)) if name else []
    split = bisect_right(
        mentions, start_of(statement), key=lambda each: start_of(statement_of(each))
    )
    nearby = mentions[split : split + MAX_MENTIONS] + mentions[max(0, split - MAX_MENTIONS) : split]
    is_rebound = False
    for node in nearby:
        if not isinstance(node, ast.expr) or dotted(node) != name:
            continue
        if function_of(node) is not function_of(move):
            if name.startswith("self.") and class_of(node) is class_of(move):
                yield node
        elif not is_rebound and may_follow(node, move):
            is_store = isinstance(getattr(node, "ctx", None), ast.Store)
            is_rebound = is_store and not isinstance(parent(node), ast.AugAssign)
            if is_rebound and not name.startswith("self."):
                return
            if not is_rebound and (statement_of(node) is not statement or loops_around(move)):
                yield node


def _is_seen_again(world: World, original: ast.expr, move: ast.Call) -> bool:
    """Whether anything but the move's result can still see the memory."""
    definitions = world.places.definitions(original)
    is_rebound = any(dotted(t) == dotted(original) for t in assigned_targets(_outermost(move)))
    is_own = bool(definitions) and all(
        isinstance(each.site, ast.Name)
        and function_of(each.site) is function_of(move)
        and isinstance(each.value, ast.Call | ast.BinOp)
        and _shared_with(each.value) is None
        for each in definitions
    )
    return not is_own or (not is_rebound and any(_uses_after(original, move)))
