"""A look at the lines around a move, which shows for most that no run need follow them."""

import ast
from enum import IntEnum

from devport.semantic.bindings import assigned_targets, assigned_value, bindings_of
from devport.semantic.branches import loops_around
from devport.semantic.calls import is_self, receiving
from devport.semantic.names import (
    argument,
    call_of,
    call_taking,
    called_word,
    method_of,
    qualified,
    text_of,
)
from devport.syntax.tree import (
    Function,
    class_of,
    function_of,
    inner_scope,
    module_of,
    once_per_node,
    parameters,
    parent,
    scope_of,
    start_of,
    statement_of,
)
from devport_codemods.analysis.types.uses import reads_of
from devport_codemods.data import aliasing as facts
from devport_codemods.data.operations import ELEMENTWISE, REDUCTIONS, TO_FLOAT
from devport_codemods.data.torch_api import called

MAX_USES = 60
GIVE_NEW_MEMORY = (REDUCTIONS | ELEMENTWISE | TO_FLOAT | facts.TO_PYTHON | facts.METADATA) | {
    "astype",
    "clone",
    "copy",
    "eq",
    "new_ones",
    "new_zeros",
    "repeat",
    "topk",
}
MAY_KEEP_THEIR_OPERAND = facts.SHARING | facts.WRAP_MEMORY | facts.NUMPY_VIEWS | {"Variable"}
READERS = ("float", "int", "len", "print", "str")


class Use(IntEnum):
    """A use is the most that happens to a value."""

    READ_AT_ONCE = 0
    READ_LATER = 1
    WRITTEN = 2
    UNKNOWN = 3


@once_per_node
def is_harmless(move: ast.Call) -> bool:
    """Whether nothing can write to one side while the other is still to be read."""
    operand = operand_of(move)
    if operand is None or is_state_after_a_move(move):
        return False
    if argument(move, "copy") or _is_private(operand, move):
        return True
    use = _use_of(move, [])
    if use is Use.READ_LATER:
        return called_word(move) != "cpu" and _is_input(_base_of(operand), move)
    return use is Use.READ_AT_ONCE


def is_suspect(move: ast.Call) -> bool:
    """Whether it is worth running functions that no script is seen to call.

    Most moves to the GPU in a library are there in case the tensor is not there already.
    """
    if called_word(move) in ("cpu", "state_dict") or text_of(argument(move, "device", 0)) == "cpu":
        return True
    seen: list[ast.AST] = []
    _use_of(move, seen)
    operand = operand_of(move)
    is_written = any(_is_written(use) for use in seen if isinstance(use, ast.expr))
    return is_written or (operand is not None and _is_made_on_the_cpu(operand))


def _is_made_on_the_cpu(operand: ast.expr, hops: int = 2) -> bool:
    node: ast.expr | None = operand
    while node:
        if _library_word(node) in ("from_numpy", "Parameter") or argument(node, "requires_grad"):
            return True
        if _library_word(node) in facts.WRAP_MEMORY and not argument(node, "device"):
            return True
        if isinstance(node, ast.Name) and hops:
            values = filter(None, map(assigned_value, bindings_of(node)[0]))
            return any(_is_made_on_the_cpu(value, hops - 1) for value in values)
        node = shared_operand(node)
    return False


def operand_of(move: ast.Call) -> ast.expr | None:
    method = method_of(move)
    return method[0] if method and not _library_word(move) else argument(move, None, 0)


def is_state_after_a_move(call: ast.Call) -> bool:
    """`module.cpu().state_dict()`, which is a snapshot once the module has moved on."""
    method = method_of(call)
    return (
        method is not None and method[1] == "state_dict" and called_word(method[0]) in ("cpu", "to")
    )


def shared_operand(node: ast.AST) -> ast.expr | None:
    """The operand whose memory an expression may share."""
    match node:
        case ast.Subscript(value=base) | ast.Attribute(value=base, attr="data" | "T"):
            return base
        case ast.Call(args=[first, *_]) if _library_word(node) in MAY_KEEP_THEIR_OPERAND:
            return first
        case ast.Call(func=ast.Attribute(value=base, attr=word)) if word in facts.SHARING:
            return base
    return None


def _base_of(node: ast.expr) -> ast.expr:
    while base := shared_operand(node):
        node = base
    return node


def _library_word(call: ast.AST) -> str:
    """The last word of a function of torch or NumPy."""
    name = called(call)
    return name.rpartition(".")[2] if name.startswith(("torch.", "numpy.")) else ""


def _is_private(operand: ast.expr, move: ast.Call, hops: int = 2) -> bool:
    """Whether it is new, dense and no leaf, and the move is the last to look at it."""
    node = operand
    while base := shared_operand(node):
        is_plain = not isinstance(node, ast.Subscript) and called_word(node) not in facts.EXPANSIONS
        if not is_plain or argument(node, "requires_grad"):
            return False
        node = base
    if isinstance(node, ast.Name) and hops:
        bindings = bindings_of(node)[0]
        are_last = (_is_last_use(node, binding, move, hops) for binding in bindings)
        return bool(bindings) and all(are_last)
    if isinstance(node, ast.Call) and not argument(node, "requires_grad"):
        word = _library_word(node)
        if word and called(node).startswith("torch.nn.") and word[0].isupper():
            return word in facts.WITHOUT_WEIGHTS or word.endswith("Loss")
        is_function = word and not word.endswith("_") and not argument(node, "out")
        return bool(is_function) or (
            not qualified(node.func) and called_word(node) in GIVE_NEW_MEMORY
        )
    return isinstance(node, ast.BinOp | ast.Compare | ast.UnaryOp | ast.List | ast.ListComp)


def _is_last_use(read: ast.Name, binding: ast.AST, move: ast.Call, hops: int) -> bool:
    value = assigned_value(binding)
    if value is None or not function_of(move) or scope_of(binding) is not scope_of(move):
        return False
    others = (other for other in reads_of(binding) if other is not read)
    return (
        set(loops_around(read)) <= set(loops_around(binding))
        and all(start_of(other) < start_of(read) and _ends_at_once(other) for other in others)
        and _is_private(value, move, hops - 1)
    )


def _ends_at_once(read: ast.expr) -> bool:
    """Whether no other variable comes to share its memory."""
    seen: list[ast.AST] = []
    return _use_of(read, seen) <= Use.WRITTEN and not any(map(assigned_targets, seen))


def _is_input(base: ast.expr, move: ast.Call) -> bool:
    """A parameter or a loop's variable, which only its own function could change meanwhile."""
    bindings = bindings_of(base)[0] if isinstance(base, ast.Name) else []
    return bool(bindings) and all(
        (isinstance(binding, ast.arg) or isinstance(statement_of(binding), ast.For))
        and all(read is base or _use_of(read, []) <= Use.READ_LATER for read in reads_of(binding))
        for binding in bindings
    )


def _use_of(value: ast.expr, seen: list[ast.AST]) -> Use:
    if value in seen or len(seen) > MAX_USES:
        return Use.READ_AT_ONCE if value in seen else Use.UNKNOWN
    seen.append(value)
    holder = parent(value)
    if targets := assigned_targets(value):
        return max(_use_of_variable(target, seen) for target in targets)
    if taken := call_taking(value):
        return _use_as_argument(*taken, seen)
    match holder:
        case ast.AugAssign(target=target):
            return Use.WRITTEN if target is value else Use.READ_AT_ONCE
        case ast.Subscript(value=base, ctx=context) if base is value:
            return _use_of(holder, seen) if isinstance(context, ast.Load) else Use.WRITTEN
        case ast.Attribute(attr=word, ctx=ast.Load()):
            return _use_of_member(holder, word, seen)
        case ast.IfExp(test=test) if test is not value:
            return _use_of(holder, seen)
        case ast.List() | ast.Tuple() if _library_word(parent(holder)) in facts.JOINS:
            return Use.READ_AT_ONCE
        case ast.Tuple() if isinstance(parent(holder), ast.Subscript):
            return Use.READ_AT_ONCE
    readers = ast.BinOp | ast.Compare | ast.UnaryOp | ast.Subscript | ast.FormattedValue | ast.If
    return Use.READ_AT_ONCE if isinstance(holder, readers) else Use.UNKNOWN


def _use_of_variable(binding: ast.AST, seen: list[ast.AST]) -> Use:
    if not isinstance(binding, ast.Name | ast.arg):
        return Use.UNKNOWN
    if (
        isinstance(binding, ast.Name)
        and scope_of(binding).owner(binding.id) is module_of(binding).scope
    ):
        return Use.UNKNOWN
    return max([Use.READ_LATER, *(_use_of(read, seen) for read in reads_of(binding))])


def _use_of_member(member: ast.Attribute, word: str, seen: list[ast.AST]) -> Use:
    if not (call := call_of(member)):
        is_metadata = word == "device" or word in facts.METADATA_ATTRIBUTES
        return Use.READ_AT_ONCE if is_metadata else _use_of(member, seen)
    if word in ("view", "view_as"):  # it may need the copy to be dense
        is_direct = isinstance(member.value, ast.Call) or len(seen) == 2
        return max(_use_of(call, seen), Use.WRITTEN if is_direct else Use.READ_AT_ONCE)
    if word in facts.SHARING:
        return _use_of(call, seen)
    return Use.READ_AT_ONCE if word in GIVE_NEW_MEMORY else Use.UNKNOWN


def _use_as_argument(call: ast.Call, slot: int | str, seen: list[ast.AST]) -> Use:
    if word := _library_word(call):
        if word in MAY_KEEP_THEIR_OPERAND and not argument(call, "requires_grad"):
            return _use_of(call, seen)
        is_plain = (
            word.islower()
            and not word.endswith("_")
            and slot != "out"
            and word != "from_pretrained"
        )
        may_write = called(call) in facts.WRITE_TO_FIRST or ".init." in called(call)
        has_flag = bool(argument(call, "inplace") or argument(call, "copy"))
        return Use.READ_AT_ONCE if is_plain and not may_write and not has_flag else Use.UNKNOWN
    if called(call) in READERS or (method_of(call) and called_word(call) in facts.READ_ARGUMENTS):
        return Use.READ_AT_ONCE
    declared = _declared_beside(call.func)
    if declared and isinstance(declared[0], Function):
        parameter = receiving(declared[0], call, slot)
        return _use_of_variable(parameter, seen) if parameter else Use.UNKNOWN
    # What is on its way to the CPU goes to no module, but to a logger or a callback.
    is_input = called_word(seen[0]) != "cpu" and _may_be_module(call.func, declared)
    is_read = is_input and not _may_change_inputs(module_of(call).tree)
    return Use.READ_AT_ONCE if is_read else Use.UNKNOWN


def _may_be_module(callee: ast.expr, bindings: list[ast.AST]) -> bool:
    if isinstance(callee, ast.Attribute):
        return is_self(callee.value) and not bindings
    values = map(assigned_value, bindings)
    return (
        bool(bindings)
        and all(isinstance(binding, ast.Name | ast.arg) for binding in bindings)
        and not any(
            isinstance(value, ast.Lambda) or called_word(value) in ("namedtuple", "partial")
            for value in values
        )
    )


def _declared_beside(callee: ast.expr) -> list[ast.AST]:
    if isinstance(callee, ast.Name):
        return scope_of(callee).lookup(callee.id)
    if isinstance(callee, ast.Attribute) and is_self(callee.value) and (owner := class_of(callee)):
        return inner_scope(owner).bindings.get(callee.attr, [])
    return []


@once_per_node
def _may_change_inputs(tree: ast.Module) -> bool:
    """Whether the file has a callable object that may write to its argument, or keep it."""
    module = module_of(tree)
    layers = (call_of(node) for word in facts.WORK_IN_PLACE for node in module.mentions(word))
    if module.mentions("__call__") or any(call and (call.args or call.keywords) for call in layers):
        return True
    methods = (node for node in module.mentions("forward") if isinstance(node, Function))
    inputs = (parameter for method in methods for parameter in parameters(method)[1:])
    reads = (read for parameter in inputs for read in reads_of(parameter))
    return any(map(_is_written, reads))


def _is_written(read: ast.expr) -> bool:
    match parent(read):
        case ast.Attribute(attr=word):
            return word.endswith("_") or word in ("data", *facts.ARRAY_WRITES)
        case ast.AugAssign(target=target):
            return target is read
        case ast.Subscript(value=base, ctx=context):
            return base is read and isinstance(context, ast.Store)
    taken = call_taking(read)
    return taken is not None and argument(taken[0], "inplace") is not None
