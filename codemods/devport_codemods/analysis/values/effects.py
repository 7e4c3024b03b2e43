"""Whether code does part of the program's work, or only sets up and inspects the GPU."""

import ast
import builtins
from collections.abc import Iterator

from devport.index.symbols import Symbols
from devport.semantic.bindings import assigned_targets
from devport.semantic.exits import fails
from devport.semantic.handlers import is_logging
from devport.semantic.names import argument, called_word, method_of
from devport.syntax.tree import dotted, parent, scope_of, walk
from devport_codemods.data.torch_api import called, words

MAX_CALLS_DEEP = 2
MOVES = words("cuda to pin_memory")
ABOUT_THE_GPU = ("torch.cuda.", "torch.backends.", "torch.accelerator.", "torch.version.")
SETTINGS = words("torch.device torch.set_default_device torch.set_default_tensor_type")
FACTORIES = words("""
    torch.tensor torch.Tensor torch.FloatTensor torch.zeros torch.ones torch.empty torch.full
    torch.rand torch.randn torch.arange torch.eye
""")
TEXT_METHODS = words("format join split strip lower upper startswith endswith")
ACTING_BUILTINS = words("open next exec eval setattr input")


def is_move(node: ast.AST) -> bool:
    return bool(method_of(node)) and called_word(node) in MOVES


def places_data(node: ast.AST) -> bool:
    """Whether it moves a value to a device, or makes one there."""
    is_query = called(node).startswith(ABOUT_THE_GPU)
    return is_move(node) or (bool(argument(node, "device")) and not is_query)


def without_moves(value: ast.expr) -> ast.expr:
    while is_move(value) and (method := method_of(value)):
        value = method[0]
    return value


def working_calls(block: list[ast.stmt], symbols: Symbols, depth: int = 0) -> Iterator[ast.Call]:
    """Those that compute with the program's own data, or may have an effect beyond the GPU."""
    for call in (node for node in walk(*block) if isinstance(node, ast.Call)):
        if _is_incidental(call) or (_is_scratch(call, block) and not _is_shown(call)):
            continue
        callees = symbols.callees(call, guess=False) if depth < MAX_CALLS_DEEP else []
        if not callees or any(working_calls([*callees], symbols, depth + 1)):
            yield call


def _is_incidental(call: ast.Call) -> bool:
    name, holder = called(call), parent(call)
    if isinstance(holder, ast.stmt) and fails(holder):
        return True
    if hasattr(builtins, name):
        return name not in ACTING_BUILTINS
    if called_word(call) == "append" and len(call.args) == 1:
        return _is_about_a_gpu(call.args[0])
    is_setting = name in SETTINGS or name.startswith(ABOUT_THE_GPU)
    return is_setting or is_move(call) or is_logging(call) or called_word(call) in TEXT_METHODS


def _is_about_a_gpu(item: ast.expr) -> bool:
    """A GPU's number or name, or a fact about it."""
    if isinstance(item, ast.Name):
        loops = (parent(binding) for binding in scope_of(item).lookup(item.id))
        return all(called(getattr(loop, "iter", None)) == "range" for loop in loops)
    name = called(item)
    return isinstance(item, ast.JoinedStr) or name in SETTINGS or name.startswith(ABOUT_THE_GPU)


def _is_scratch(value: ast.AST, block: list[ast.stmt], depth: int = 0) -> bool:
    """Whether it is a tensor that the block makes from nothing, or is computed from such."""
    if depth > 8:
        return False
    match value:
        case ast.Call(args=sizes) if called(value) in FACTORIES:
            return not any(map(_is_given_or_tried, walk(*sizes)))
        case ast.Call(args=operands) if called(value).startswith("torch."):
            is_function = called(value).count(".") == 1 and called(value) != "torch.save"
            return is_function and any(_is_scratch(part, block, depth + 1) for part in operands)
        case ast.Call(func=inner) | ast.Attribute(value=inner) | ast.BinOp(left=inner):
            return _is_scratch(inner, block, depth + 1)
        case ast.Name(id=name):
            given = (
                node
                for node in walk(*block)
                if name in map(dotted, assigned_targets(node)) and value not in walk(node)
            )
            return any(_is_scratch(node, block, depth + 1) for node in given)
    return False


def _is_given_or_tried(node: ast.AST) -> bool:
    """A size that varies, as in a search for the largest batch."""
    bindings = scope_of(node).lookup(node.id) if isinstance(node, ast.Name) else []
    return len(bindings) > 1 or any(
        isinstance(binding, ast.arg) or isinstance(parent(binding), ast.For) for binding in bindings
    )


def _is_shown(value: ast.AST) -> bool:
    while not isinstance(value, ast.stmt):
        value = parent(value)
    return is_logging(value)
