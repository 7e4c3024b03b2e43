"""Who else can see a tensor's memory, which decides whether a copy may take its place."""

import ast

from devport.index.symbols import Symbols
from devport.semantic.bindings import assigned_value, bindings_of
from devport.semantic.branches import loops_around, may_follow
from devport.semantic.names import argument, call_of, call_taking, called_word, qualified
from devport.syntax.tree import Function, dotted, end_of, function_of, inner_scope, parent, start_of
from devport_codemods.analysis.types.flow import aliases_of
from devport_codemods.analysis.types.inference import Inference
from devport_codemods.analysis.types.uses import method_called_on, reads_of
from devport_codemods.data.operations import LAYERS, VIEWS

MAX_DEPTH = 16
LAYOUT_QUERIES = ("size", "shape", "dim", "ndim", "numel", "dtype", "device")
KEEP_VALUES = ("requires_grad_", "detach_", "share_memory_")
# Functions of `torch.distributed` that write to their first argument.
COLLECTIVES = ("all_reduce", "broadcast", "reduce", "recv")


def writes_in_place(word: str) -> bool:
    return word.endswith("_") and not word.endswith("__") and word not in KEEP_VALUES


def base_of(view: ast.AST | None) -> ast.expr | None:
    """The tensor whose memory the result of this expression may share."""
    match view:
        case ast.Subscript(value=base) | ast.Attribute(value=base, attr="data" | "T"):
            return base
        case ast.Call(func=callee):
            word = called_word(view)
            if word in VIEWS or word.endswith("_") or argument(view, "inplace"):
                is_method = isinstance(callee, ast.Attribute) and not qualified(callee)
                return getattr(callee, "value", None) if is_method else argument(view, "input", 0)
    return None


def _view_of(use: ast.expr) -> ast.expr | None:
    views = (parent(use), call_of(parent(use)))
    return next((view for view in views if base_of(view) is use), None)


def may_be_written(value: ast.expr, symbols: Symbols) -> bool:
    """Whether it, or a view of it, is changed in place later on."""
    return any(map(_is_written, aliases_of(value, _view_of, symbols)))


def base_may_be_written(view: ast.expr) -> bool:
    """Whether the variable that it is a view of is changed in place later in the function."""
    base = view
    while inner := base_of(base):
        base = inner
    bindings = bindings_of(base)[0] if dotted(base) else []
    for read in (read for binding in bindings for read in reads_of(binding)):
        use: ast.expr | None = read
        while use and read is not base and may_follow(read, view):
            if _is_written(use):
                return True
            use = _view_of(use)
    return False


def _is_written(use: ast.expr) -> bool:
    holder, (word, _) = parent(use), method_called_on(use) or ("", None)
    if isinstance(holder, ast.Subscript) and holder.value is use:
        return isinstance(holder.ctx, ast.Store)
    if isinstance(holder, ast.AugAssign):
        return holder.target is use
    call, slot = call_taking(use) or (None, None)
    if call and slot == 0 and qualified(call.func):
        word = called_word(call)
        return writes_in_place(word) or word in COLLECTIVES
    return slot == "out" or writes_in_place(word)


def is_unshared(value: ast.expr, inference: Inference, is_rebound: bool = False) -> bool:
    """Whether nothing else can see a write to it.

    With `is_rebound` it is a variable that will be bound to the copy, so later reads see the write.
    """

    def unshared(node: ast.expr | None, depth: int) -> bool:
        if node is None or depth > MAX_DEPTH:
            return False
        if base := base_of(node):
            return unshared(base, depth + 1)
        parts: list[ast.expr | None]
        match node:
            case ast.Name():
                is_alone = _is_only_alias(node, is_rebound and node is value)
                parts = list(map(_source_of, bindings_of(node)[0])) if is_alone else [None]
            case ast.Tuple(elts=members):
                parts = [*members]
            case ast.Call():
                parts = _may_return(node, inference)
            case _:
                return isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.Constant)
        return all(unshared(part, depth + 1) for part in parts)

    return unshared(value, 0)


def _is_only_alias(name: ast.Name, is_rebound: bool) -> bool:
    """Whether no other read of the variable keeps a reference, or comes after this one."""
    bindings, _ = bindings_of(name)
    for binding in bindings:
        is_local = function_of(binding) is function_of(name)
        if not is_local or not set(loops_around(name)) <= set(loops_around(binding)):
            return False
        for read in reads_of(binding):
            if read is name or getattr(parent(read), "attr", "") in LAYOUT_QUERIES:
                continue
            if function_of(read) is not function_of(name):
                return False
            is_later = start_of(read) >= end_of(name)
            if not (is_rebound if is_later else isinstance(parent(read), ast.BinOp | ast.Compare)):
                return False
    return bool(bindings)


def _source_of(binding: ast.AST) -> ast.expr | None:
    """The value that a variable is bound to, or unpacked from."""
    holder = parent(binding)
    if isinstance(holder, ast.Assign) and len(holder.targets) > 1:
        return None
    is_unpacked = isinstance(holder, ast.Tuple | ast.List)
    return assigned_value(binding) or (assigned_value(holder) if is_unpacked else None)


def _may_return(call: ast.Call, inference: Inference) -> list[ast.expr | None]:
    """The expressions whose memory the result may share. Torch's own operations make new memory."""
    symbols, callee = inference.symbols, call.func
    functions: list[ast.AST] = [*symbols.callees(call, guess=False)]
    types = inference.from_text(callee)
    for type_ in types:
        if type_.kind and isinstance(type_.origin, ast.ClassDef):
            functions += symbols.member(symbols.mro(type_.origin), "forward")
    if functions:
        scopes = (inner_scope(found) for found in functions if isinstance(found, Function))
        return [statement.value for scope in scopes for statement in scope.returns]
    is_layer = all(type_.name.rpartition(".")[2] in LAYERS for type_ in types)
    is_method = isinstance(callee, ast.Attribute) and inference.is_tensor(callee.value)
    if is_layer or is_method or symbols.is_external(callee):
        return []
    return [*call.args, *(keyword.value for keyword in call.keywords)] or [None]
