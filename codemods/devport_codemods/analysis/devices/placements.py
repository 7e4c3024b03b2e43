"""Which checks of the GPU decide where tensors go."""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from devport.semantic.bindings import assigned_targets
from devport.semantic.branches import conditions_over
from devport.semantic.exits import leaves
from devport.semantic.names import call_of, called_word, is_constant, method_of, text_of
from devport.syntax.tree import block_of, parent, walk
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.taint.sinks import is_torch_device_slot
from devport_codemods.analysis.values.domain import is_gpu_device, is_gpu_type
from devport_codemods.analysis.values.interpreter import AbstractInterpreter
from devport_codemods.analysis.values.literals import written_down
from devport_codemods.data.torch_api import called, called_in_cuda, is_torch

Block = Sequence[ast.AST]
FOLLOW_THE_DEVICE = ("synchronize", "empty_cache")


class Placements:
    def __init__(self, interpreter: AbstractInterpreter) -> None:
        self._interpreter = interpreter

    def are_decided_by(self, check: ast.expr, by_moves_alone: bool = False) -> bool:
        """Not so if it also stops the program, which is a gate's matter until that is lifted."""
        reach = self._interpreter.reach
        if _knows_others(*(condition.test for condition in conditions_over(check))):
            return False  # it tells CUDA from the other accelerators
        uses = list(self._interpreter.flow.aliases(check, lambda _: True, _as_a_truth))
        tests = [each for each in uses if getattr(parent(each), "test", None) is each]
        verdicts = {each: verdict for each in tests if (verdict := reach.verdict(each)) is not None}
        if any(self._is_gate(parent(test), verdict) for test, verdict in verdicts.items()):
            return False
        choices = (_branches(parent(test), verdict) for test, verdict in verdicts.items())
        # A flag that a configuration file may also set has no verdict.
        open_ones = (parent(each) for each in tests if each not in verdicts)
        words = {called_word(each) for each in walk(*open_ones)}
        return "cuda" in words or any(self._places(*each, by_moves_alone) for each in choices)

    def _is_gate(self, choice: ast.AST, verdict: bool) -> bool:
        if isinstance(choice, ast.Assert):
            return not verdict
        taken = _branches(choice, verdict)[1] if isinstance(choice, ast.If) else []
        return any(isinstance(e, ast.stmt) and self._interpreter.reach.gives_up(e) for e in taken)

    def _places(self, with_gpu: Block, without: Block, by_moves_alone: bool) -> bool:
        if _knows_others(*without[:1]):
            return False
        if any(called_word(e) == "cuda" for e in walk(*without)):
            return False  # both branches move
        if any(map(self._moves, walk(*with_gpu))):
            return True
        if by_moves_alone:
            return False
        overrides = (e for e in walk(*without) if text_of(e) == "cpu" and _is_assigned(e))
        return any(map(_names_a_gpu, walk(*with_gpu))) or (not with_gpu and any(overrides))

    def _moves(self, node: ast.AST, is_direct: bool = True) -> bool:
        if not isinstance(node, ast.Call):
            return False
        if called_word(node) == "cuda" and method_of(node):
            return not is_torch(node.func)
        if called_in_cuda(node) in FOLLOW_THE_DEVICE or is_gpu_type(called(node)):
            return is_direct
        if called_word(node) == "to" and node.args:
            return heuristics.any_word(heuristics.names_device, node.args[0]) or _names_a_gpu(
                node.args[0]
            )
        callees = self._interpreter.symbols.callees(node, guess=False) if is_direct else []
        return any(self._moves(each, is_direct=False) for each in walk(*callees))


def _knows_others(*code: ast.AST) -> bool:
    """Whether it names another accelerator, or asks a helper such as `get_device()`."""
    calls = (node for node in walk(*code) if isinstance(node, ast.Call) and not node.args)
    is_asked = any(called_word(call).endswith("_device") for call in calls)
    return is_asked or heuristics.any_word(heuristics.names_mps_or_xpu, *code)


def _branches(choice: ast.AST, verdict: bool) -> tuple[Block, Block]:
    """What runs with a GPU, and what runs without, where the test comes out as `verdict`."""
    if isinstance(choice, ast.IfExp):
        both: list[Block] = [[choice.orelse], [choice.body]]
    elif isinstance(choice, ast.If):
        block, index = block_of(choice)
        rest = block[index + 1 :] if leaves(choice.body[-1]) else []
        both = [choice.orelse or rest, choice.body]
    else:
        return [], []
    return both[not verdict], both[verdict]


def _names_a_gpu(node: ast.AST) -> bool:
    """As a device of torch's, and not as a word to print or to give to another library."""
    if called(node) == "torch.device":
        return isinstance(node, ast.Call) and not any(text_of(each) == "cpu" for each in node.args)
    value: Any = node
    while isinstance(parent(value), ast.IfExp):
        value = parent(value)
    is_kept = assigned_targets(value) or isinstance(parent(value), ast.Return)
    is_used = is_kept or called(parent(value)) == "torch.device" or is_torch_device_slot(value)
    return is_gpu_device(written_down(node)) and bool(is_used)


def _is_assigned(value: ast.AST) -> bool:
    return bool(
        assigned_targets(parent(value) if called(parent(value)) == "torch.device" else value)
    )


def _as_a_truth(value: ast.expr) -> Iterator[ast.expr]:
    """Through `not`, `and` and `bool`, and to the flags that its branches set."""
    holder = parent(value)
    if isinstance(holder, ast.BoolOp | ast.UnaryOp) or (
        called(holder) == "bool" and not call_of(value)
    ):
        yield holder
    elif isinstance(holder, ast.IfExp) and holder.test is value:
        yield from filter(_is_flag, [holder.body, holder.orelse])
    elif isinstance(holder, ast.If) and holder.test is value:
        statements = (e for e in [*holder.body, *holder.orelse] if isinstance(e, ast.Assign))
        yield from filter(_is_flag, (each.value for each in statements))


def _is_flag(value: ast.expr) -> bool:
    return is_constant(value, True) or is_constant(value, False)
