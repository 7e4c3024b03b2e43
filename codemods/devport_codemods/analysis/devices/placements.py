"""Which checks of the GPU decide where tensors go."""

import ast
from collections.abc import Iterator
from typing import Any

from devport.semantic.bindings import assigned_targets
from devport.semantic.names import call_of, called_word, is_constant, method_of, text_of
from devport.syntax.tree import parent, walk
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.guards import branch_taken, tests_over
from devport_codemods.analysis.syntax import is_test, of_type
from devport_codemods.analysis.taint.sinks import is_torch_device_slot
from devport_codemods.analysis.values.domain import is_gpu_device, is_gpu_type
from devport_codemods.analysis.values.interpreter import AbstractInterpreter
from devport_codemods.analysis.values.literals import written_down
from devport_codemods.data.torch_api import called, called_in_cuda, is_torch

FOLLOW_THE_DEVICE = ("synchronize", "empty_cache")


class Placements:
    def __init__(self, interpreter: AbstractInterpreter) -> None:
        self._interpreter = interpreter

    def are_decided_by(self, check: ast.expr, by_moves_alone: bool = False) -> bool:
        """Not so if it also stops the program, until that check is lifted."""
        reach = self._interpreter.reach
        if _knows_others(*tests_over(check)):
            return False  # it tells CUDA from the other accelerators
        uses = list(self._interpreter.flow.aliases(check, lambda _: True, _as_a_truth))
        tests = [use for use in uses if is_test(use)]
        verdicts = {test: verdict for test in tests if (verdict := reach.verdict(test)) is not None}
        if any(self._stops(parent(test), verdict) for test, verdict in verdicts.items()):
            return False
        choices = ((parent(test), verdict) for test, verdict in verdicts.items())
        # A flag that a configuration file may also set has no verdict.
        open_ones = (parent(test) for test in tests if test not in verdicts)
        words = {called_word(node) for node in walk(*open_ones)}
        return "cuda" in words or any(self._places(*choice, by_moves_alone) for choice in choices)

    def _stops(self, choice: ast.AST, verdict: bool) -> bool:
        if isinstance(choice, ast.Assert):
            return not verdict
        taken = branch_taken(choice, verdict) if isinstance(choice, ast.If) else []
        return any(map(self._interpreter.reach.gives_up, of_type(ast.stmt, taken)))

    def _places(self, choice: ast.AST, verdict: bool, by_moves_alone: bool) -> bool:
        """`verdict` is that of its test without a GPU."""
        with_gpu, without = branch_taken(choice, not verdict), branch_taken(choice, verdict)
        if _knows_others(*without[:1]):
            return False
        if any(called_word(node) == "cuda" for node in walk(*without)):
            return False  # both branches move
        if any(map(self._moves, walk(*with_gpu))):
            return True
        if by_moves_alone:
            return False
        overrides = (node for node in walk(*without) if text_of(node) == "cpu")
        return any(map(_names_a_gpu, walk(*with_gpu)) if with_gpu else map(_is_assigned, overrides))

    def _moves(self, node: ast.AST, is_direct: bool = True) -> bool:
        if not isinstance(node, ast.Call):
            return False
        if called_word(node) == "cuda" and method_of(node):
            return not is_torch(node.func)
        if called_in_cuda(node) in FOLLOW_THE_DEVICE or is_gpu_type(called(node)):
            return is_direct
        if called_word(node) == "to" and node.args:
            device = node.args[0]
            return heuristics.any_word(heuristics.names_device, device) or _names_a_gpu(device)
        callees = self._interpreter.symbols.callees(node, guess=False) if is_direct else []
        return any(self._moves(part, is_direct=False) for part in walk(*callees))


def _knows_others(*code: ast.AST) -> bool:
    """Whether it names another accelerator, or asks a helper such as `get_device()`."""
    calls = (node for node in walk(*code) if isinstance(node, ast.Call) and not node.args)
    is_asked = any(heuristics.gives_a_device(called_word(call)) for call in calls)
    return is_asked or heuristics.any_word(heuristics.names_mps_or_xpu, *code)


def _names_a_gpu(node: ast.AST) -> bool:
    """As a device of torch's, and not as a word to print or to give to another library."""
    if called(node) == "torch.device":
        return isinstance(node, ast.Call) and "cpu" not in map(text_of, node.args)
    value: Any = node
    while isinstance(parent(value), ast.IfExp):
        value = parent(value)
    is_kept = assigned_targets(value) or isinstance(parent(value), ast.Return)
    is_used = is_kept or called(parent(value)) == "torch.device" or is_torch_device_slot(value)
    return is_gpu_device(written_down(node)) and bool(is_used)


def _is_assigned(value: ast.AST) -> bool:
    whole = parent(value) if called(parent(value)) == "torch.device" else value
    return bool(assigned_targets(whole))


def _as_a_truth(value: ast.expr) -> Iterator[ast.expr]:
    """Through `not`, `and` and `bool`, and to the flags that its branches set."""
    holder = parent(value)
    is_converted = called(holder) == "bool" and not call_of(value)
    if isinstance(holder, ast.BoolOp | ast.UnaryOp) or is_converted:
        yield holder
    elif isinstance(holder, ast.IfExp) and holder.test is value:
        yield from filter(_is_flag, [holder.body, holder.orelse])
    elif isinstance(holder, ast.If) and holder.test is value:
        statements = of_type(ast.Assign, [*holder.body, *holder.orelse])
        yield from filter(_is_flag, (statement.value for statement in statements))


def _is_flag(value: ast.expr) -> bool:
    return is_constant(value, True) or is_constant(value, False)
