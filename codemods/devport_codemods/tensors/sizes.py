"""Whether a value is used where only an integer will do."""

import ast
import re

from devport.index.symbols import Symbols
from devport.semantic.bindings import bindings_of
from devport.semantic.calls import receiving
from devport.semantic.names import call_taking, called_word, qualified
from devport.syntax.tree import parent
from devport_codemods.facts.torch_api import called, words
from devport_codemods.tensors.uses import final_uses, reads_of

MAX_HOLDERS = 40
METHODS = words("view reshape expand repeat narrow resize_ chunk")
SHAPES = re.compile(r"(torch|numpy)\.(zeros|ones|empty)|torch\.(randn?|\w*Tensor)")
LAYERS = re.compile(
    r"torch\.nn\.(Linear|Conv\w*d|BatchNorm\dd|InstanceNorm\dd|LSTM\w*|GRU\w*|Embedding|\w+Pool\dd)"
)
SIZE_KEYWORDS = words("""
    in_features out_features in_channels out_channels kernel_size stride padding groups hidden_size
""")
# Functions and methods with an argument that holds positions, and where it stands in a method.
TAKE_POSITIONS = {"index_select": 1, "gather": 1, "scatter": 1, "scatter_": 1, "index_add_": 1}


def is_used_as_size(value: ast.expr, symbols: Symbols, is_stored: bool = False) -> bool:
    """`is_stored` is for the target of `/=`, whose later reads are what counts."""
    holders = [*reads_of(value)] if is_stored else [value]
    for each in holders:
        for use in final_uses(each) if len(holders) < MAX_HOLDERS else ():
            if takes_size(use):
                return True
            holders += [other for other in _next_holders(use, symbols) if other not in holders]
    return False


def is_used_as_position(value: ast.expr) -> bool:
    """Whether a tensor indexes another."""
    for use in final_uses(value):
        index = parent(use) if isinstance(parent(use), ast.Tuple) else use
        call, slot = call_taking(use) or (None, None)
        if isinstance(parent(index), ast.Subscript) and parent(index).slice is index:
            return True
        position = TAKE_POSITIONS.get(called_word(call))
        if position and slot in ("index", position + called(call).startswith("torch.")):
            return True
    return False


def inputs_of(node: ast.AST) -> list[ast.expr]:
    """The arguments of a call, or the indices and the bounds of a subscript."""
    pending: list[ast.expr | None] = []
    if isinstance(node, ast.Call):
        pending += [*node.args, *(each.value for each in node.keywords)]
    elif isinstance(node, ast.Subscript):
        pending.append(node.slice)
    for each in pending:
        pending += each.elts if isinstance(each, ast.Tuple) else []
        pending += [each.lower, each.upper, each.step] if isinstance(each, ast.Slice) else []
    return [each for each in pending if each and not isinstance(each, ast.Tuple | ast.Slice)]


def _next_holders(use: ast.expr, symbols: Symbols) -> list[ast.expr]:
    holder, (call, slot) = parent(use), call_taking(use) or (None, 0)
    if isinstance(holder, ast.BinOp) and isinstance(holder.op, ast.Add | ast.Sub | ast.Mult):
        return [holder]
    functions = symbols.callees(call, guess=False) if call else []
    parameters = (receiving(each, call, slot) for each in functions if call)
    reads = (read for each in parameters if each for read in reads_of(each))
    return [each for each in reads if len(bindings_of(each)[0]) == 1]


def takes_size(use: ast.expr) -> bool:
    is_listed = isinstance(parent(use), ast.Tuple)
    if isinstance(parent(use), ast.Slice):
        sliced = parent(parent(use))
        sliced = parent(sliced) if isinstance(sliced, ast.Tuple) else sliced
        return getattr(sliced.value, "attr", "") not in ("loc", "mgrid", "ogrid", "r_")
    call, slot = call_taking(parent(use) if is_listed else use) or (None, None)
    if call is None:
        return False
    name = called(call)
    if LAYERS.fullmatch(name):
        return slot in SIZE_KEYWORDS or slot in ((0,) if "Norm" in name else (0, 1, 2))
    if SHAPES.fullmatch(name):
        return isinstance(slot, int) and not (is_listed and name.endswith("Tensor"))
    is_method = not name and isinstance(call.func, ast.Attribute) and call.func.attr in METHODS
    is_range = qualified(call.func) in ("range", "xrange")
    return isinstance(slot, int) and (is_method or is_range)
