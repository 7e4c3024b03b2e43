"""Whether a value is used where only an integer will do."""

import ast
import re
from collections.abc import Callable

from devport.semantic.bindings import assigned_targets
from devport.semantic.branches import handlers_over
from devport.semantic.calls import receiving
from devport.semantic.names import call_taking, called_word, qualified, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import dotted, last_identifier, module_of, parent
from devport_codemods.analysis.types.certainty import certain_reads_of, certain_uses
from devport_codemods.analysis.types.inference import Inference
from devport_codemods.analysis.types.types import ARRAY, LIST, NUMBER, TENSOR, TEXT, TUPLE
from devport_codemods.analysis.types.uses import final_uses, reads_of
from devport_codemods.data.torch_api import called, words

Reads = Callable[[ast.AST], list[ast.expr]]
MAX_ALIASES = 40
METHODS = words("view reshape expand repeat narrow resize_ chunk")
# A method of one of these names, with one argument, may well be another library's.
COMMON_METHODS = words("expand repeat narrow chunk")
TAKE_FLOATS = words("loc ix mgrid ogrid r_ c_")
SEQUENCES = (TENSOR, ARRAY, LIST, TUPLE, TEXT)
SHAPES = re.compile(r"(torch|numpy)\.(zeros|ones|empty)|torch\.(randn?|\w*Tensor)")
LAYERS = re.compile(
    r"torch\.nn\.(Linear|Conv\w*d|BatchNorm\dd|InstanceNorm\dd|LSTM\w*|GRU\w*|Embedding"
    r"|(Adaptive)?(Max|Avg)Pool\dd)"
)
SIZE_KEYWORDS = words("""
    in_features out_features in_channels out_channels kernel_size stride padding groups hidden_size
""")
# Functions and methods with an argument that holds positions, and where it stands in a method.
TAKE_POSITIONS = {"index_select": 1, "gather": 1, "scatter": 1, "scatter_": 1, "index_add_": 1}


def is_used_as_size(division: ast.BinOp | ast.AugAssign, inference: Inference) -> bool:
    """Whether a float for its quotient raises: at a use that always follows, or at every use."""
    return _is_surely_a_size(division, inference) or _is_only_a_size(division, inference)


def _is_surely_a_size(division: ast.BinOp | ast.AugAssign, inference: Inference) -> bool:
    aliases: list[ast.expr] = []
    aliases += [division] if isinstance(division, ast.BinOp) else certain_reads_of(division.target)
    for alias in aliases:
        for use in certain_uses(alias) if len(aliases) < MAX_ALIASES else ():
            if _takes_only_sizes(use, inference):
                return True
            successors = _successors(use, inference, certain_reads_of)
            aliases += [other for other in successors if other not in aliases]
    return False


def _is_only_a_size(division: ast.BinOp | ast.AugAssign, inference: Inference) -> bool:
    """Then no code that works can tell the quotient from another."""
    aliases: list[ast.expr] = []
    aliases += [division] if isinstance(division, ast.BinOp) else reads_of(division.target)
    if isinstance(division, ast.AugAssign) and _has_unseen_reads(division.target, inference):
        return False
    has_sizes = False
    for alias in aliases:
        for use in final_uses(alias) if len(aliases) < MAX_ALIASES else ():
            if _takes_only_sizes(use, inference):
                has_sizes = True
            elif successors := _successors(use, inference, reads_of):
                aliases += [other for other in successors if other not in aliases]
            elif not (targets := assigned_targets(use)) or any(
                _has_unseen_reads(target, inference) for target in targets
            ):
                return False
    return has_sizes and len(aliases) < MAX_ALIASES


def _has_unseen_reads(target: ast.expr, inference: Inference) -> bool:
    """`reads_of` gives those of a field that are spelled alike, in one file."""
    if not isinstance(target, ast.Attribute):
        return not isinstance(target, ast.Name)
    module = module_of(target)
    fields = (node for node in module.mentions(target.attr) if isinstance(node, ast.Attribute))
    program = inference.symbols.project.program_of(module.path)
    files = program.mentioning(target.attr, role=Role.READ)
    is_named_elsewhere = any(path != module.path for path in files)
    return is_named_elsewhere or any(dotted(node) != dotted(target) for node in fields)


def is_index(use: ast.expr) -> bool:
    index = parent(use) if isinstance(parent(use), ast.Tuple) else use
    call, slot = call_taking(use) or (None, None)
    if isinstance(parent(index), ast.Subscript) and parent(index).slice is index:
        return True
    if not (position := TAKE_POSITIONS.get(called_word(call))):
        return False
    is_function = called(call).startswith("torch.")  # then the tensor comes first
    return slot in ("index", position + 1 if is_function else position)


def is_used_as_position(value: ast.expr) -> bool:
    """Whether a tensor indexes another."""
    return any(map(is_index, final_uses(value)))


def inputs_of(node: ast.AST) -> list[ast.expr]:
    """The arguments of a call, or the indices and the bounds of a subscript."""
    pending: list[ast.expr | None] = []
    if isinstance(node, ast.Call):
        pending += [*node.args, *(keyword.value for keyword in node.keywords)]
    elif isinstance(node, ast.Subscript):
        pending.append(node.slice)
    for part in pending:
        if isinstance(part, ast.Tuple):
            pending += part.elts
        elif isinstance(part, ast.Slice):
            pending += [part.lower, part.upper, part.step]
    return [part for part in pending if part and not isinstance(part, ast.Tuple | ast.Slice)]


def _successors(use: ast.expr, inference: Inference, reads_of: Reads) -> list[ast.expr]:
    holder, (call, slot) = parent(use), call_taking(use) or (None, 0)
    if isinstance(holder, ast.BinOp) and isinstance(holder.op, ast.Add | ast.Sub | ast.Mult):
        return [holder]
    functions = inference.symbols.callees(call, guess=False) if call else []
    parameters = (receiving(function, call, slot) for function in functions if call)
    return [read for parameter in parameters if parameter for read in reads_of(parameter)]


def may_take_size(use: ast.expr) -> bool:
    """By the name of the function or the method that it is passed to."""
    is_listed = isinstance(parent(use), ast.Tuple)
    call, slot = call_taking(parent(use) if is_listed else use) or (None, None)
    if call is None:
        return False
    name = called(call)
    if LAYERS.fullmatch(name):
        return slot in SIZE_KEYWORDS or slot in ((0,) if "Norm" in name else (0, 1, 2))
    if SHAPES.fullmatch(name):
        return isinstance(slot, int) and not (is_listed and name.endswith("Tensor"))
    is_method = not name and isinstance(call.func, ast.Attribute) and call.func.attr in METHODS
    return isinstance(slot, int) and (is_method or qualified(call.func) in ("range", "xrange"))


def _takes_only_sizes(use: ast.expr, inference: Inference) -> bool:
    """As `may_take_size`, with proof. Other classes take floats as bounds and as arguments."""

    def kinds(node: ast.expr) -> set[str]:
        return {value.kind for value in inference.from_text(node)}

    handlers = (handler for statement in handlers_over(use) for handler in statement.handlers)
    if any(last_identifier(handler.type) == "TypeError" for handler in handlers):
        return False
    holder = parent(use)
    if isinstance(holder, ast.BinOp):
        other = holder.right if holder.left is use else holder.left
        is_repeated = isinstance(other, ast.List) or bool(text_of(other))
        return is_repeated and isinstance(holder.op, ast.Mult)
    index = holder if isinstance(holder, ast.Slice) else use
    index = parent(index) if isinstance(parent(index), ast.Tuple) else index
    if isinstance(subscript := parent(index), ast.Subscript) and subscript.slice is index:
        indexed = kinds(subscript.value)
        if not isinstance(holder, ast.Slice):
            return indexed <= {*SEQUENCES} and kinds(use) == {NUMBER}
        if indexed == {""}:
            return (
                isinstance(index, ast.Tuple) and last_identifier(subscript.value) not in TAKE_FLOATS
            )
        return indexed <= {*SEQUENCES, ""}
    if not may_take_size(use):
        return False
    call, _ = call_taking(holder if isinstance(holder, ast.Tuple) else use) or (None, None)
    assert call
    is_alone = len(call.args) == 1 and call.args[0] is use
    if called(call):
        return not (is_alone and called(call).endswith("Tensor")) or kinds(use) == {NUMBER}
    assert isinstance(call.func, ast.Attribute)
    receivers = kinds(call.func.value)
    if receivers <= {TENSOR, ARRAY}:
        return True
    is_rare = not is_alone or call.func.attr not in COMMON_METHODS
    return is_rare and receivers <= {TENSOR, ARRAY, ""} and not inference.may_run_own_code(call)
