"""Whether the code that catches an error from torch falls back to the CPU, or only hides it."""

import ast
from collections.abc import Iterator

from devport.index.symbols import Symbols
from devport.semantic import exits
from devport.semantic.bindings import assigned_targets
from devport.semantic.branches import handlers_over, loops_around, within_scope
from devport.semantic.exits import Errors
from devport.semantic.handlers import (
    RETURNED,
    Catcher,
    inputs,
    is_logging,
    is_needed_later,
    is_placeholder,
    results,
    skipped,
    substitute,
)
from devport.semantic.names import argument, called_word, is_constant, method_of, text_of
from devport.syntax.tree import dotted, last_identifier, parent, statement_of, walk
from devport_codemods.analysis.values.effects import (
    MAX_CALLS_DEEP,
    is_move,
    places_data,
    without_moves,
    working_calls,
)
from devport_codemods.analysis.values.literals import written_down
from devport_codemods.data.torch_api import called, is_torch

# To catch one of these by name says nothing of the GPU: a bad sample raises them too.
UNSPECIFIC = {"AssertionError", "RuntimeError", "SystemExit", "ValueError"}
# The errors of code that could run on the CPU, unlike those of a missing package or tool.
PORTABLE = {*UNSPECIFIC, "ZeroDivisionError", "IndexError", "KeyError", "ModuleAttributeError"}


class Handlers:
    """This decides whether an exception handler falls back to the CPU."""

    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols

    def guard(self, node: ast.AST, errors: Errors, is_direct: bool) -> bool:
        """Whether a `try` or a `suppress` around `node` copes with its raising these errors."""
        is_work = all(kinds <= PORTABLE for kinds in errors)
        is_work = is_work and not isinstance(node, ast.alias)
        for attempt in handlers_over(node):
            if is_work and self.falls_back(attempt, errors):
                return True
            if not is_work and exits.falls_back(attempt, errors, is_direct):
                return True
        for block in within_scope(node):
            if isinstance(block, ast.With) and block is not node:
                if exits.expects(block, errors):
                    return True
                if exits.suppresses(block, errors):
                    return not is_work or self._loses_nothing(block, [])
        return False

    def falls_back(self, attempt: ast.Try, errors: Errors) -> bool:
        if _cannot_fail(attempt.body):
            return False
        for kinds in errors:
            handler = exits.handler_of(attempt, kinds)
            if handler is None or exits.fails(handler.body[-1]):
                return False
            is_foreseen = exits.caught_by(handler) & (kinds - UNSPECIFIC)
            if not is_foreseen and not self._loses_nothing(attempt, handler.body):
                return False
        return True

    def _loses_nothing(self, catcher: Catcher, handler: list[ast.stmt]) -> bool:
        lost, instead = skipped(catcher, handler), substitute(catcher, handler)
        calls, given = list(working_calls(lost, self._symbols)), results(instead)
        needed = {
            place: value
            for place, value in results(lost).items()
            if place == RETURNED or is_needed_later(place, catcher)
            if any(node in calls for node in walk(value)) or self._is_data(value, lost)
            if place in given or not _is_moved_in_place(place, value)
        }
        if not (calls or needed) or _tries_the_cpu_next(catcher):
            return True
        if any(place not in given or is_placeholder(given[place]) for place in needed):
            return False
        if any(_computes(value) and not _computes(given[place]) for place, value in needed.items()):
            return False
        retries = list(_calls_in(instead))
        is_redone = all(any(_replaces(retry, call) for retry in retries) for call in calls)
        return is_redone and _leaves_the_gpu(calls, lost, instead)

    def _is_data(self, value: ast.expr, block: list[ast.stmt], depth: int = 0) -> bool:
        """As opposed to a flag, or a fact about the GPU."""
        if isinstance(parent(value), ast.AugAssign):
            return True
        is_answer = isinstance(value, ast.Compare) or called(value) == "bool"
        if is_answer or last_identifier(value) in ("device", "is_cuda"):
            return False
        if any(map(places_data, walk(value))):
            return True
        if isinstance(value, ast.BinOp):
            moves = (node for node in walk(*block) if is_move(node))
            moved = (dotted(target) for move in moves for target in assigned_targets(move))
            return not inputs(value).isdisjoint(moved)
        if not isinstance(value, ast.Call) or depth == MAX_CALLS_DEEP:
            return False
        bodies = (callee.body for callee in self._symbols.callees(value, guess=False))
        returned = ((results(body).get(RETURNED), body) for body in bodies)
        return any(self._is_data(result, body, depth + 1) for result, body in returned if result)


def _cannot_fail(block: list[ast.stmt]) -> bool:
    """`torch.device("cuda")` raises nothing. Its first use does."""
    return all(
        isinstance(statement, ast.Assign | ast.Expr) and _only_names(statement.value)
        for statement in block
    )


def _only_names(value: ast.expr) -> bool:
    if isinstance(value, ast.Call) and called(value) == "torch.device":
        return bool(value.args) and bool(text_of(value.args[0]))
    if isinstance(value, ast.Call) and is_logging(value):
        return all(isinstance(part, ast.Constant | ast.Name) for part in value.args)
    return isinstance(value, ast.Constant)


def _computes(value: ast.expr) -> bool:
    """Whether it does more than to move a variable."""
    while method := method_of(value):
        if not is_move(value) and method[1] != "cpu":
            return True
        value = method[0]
    return not dotted(value)


def _is_moved_in_place(place: str, value: ast.expr) -> bool:
    return place in (ast.unparse(without_moves(part)) for part in getattr(value, "elts", [value]))


def _replaces(other: ast.Call, call: ast.Call) -> bool:
    """It is the same function, or another implementation that gets the same arguments."""
    if _callee(other) == _callee(call):
        return True
    if is_logging(other) or is_torch(other.func) or is_torch(call.func):
        return False
    # `failed.append(x)` takes the same argument as `step(x)`, too.
    is_command = isinstance(parent(other), ast.Expr) and isinstance(other.func, ast.Attribute)
    is_used_alike = type(parent(other)) is type(parent(call)) and not is_command
    return is_used_alike and _operands(other) == _operands(call) != []


def _callee(call: ast.Call) -> str:
    """`model` also in `model.cpu()(x)`."""
    function = call.func
    while isinstance(function, ast.Call) and isinstance(function.func, ast.Attribute):
        function = function.func.value
    return last_identifier(function)


def _operands(call: ast.Call) -> list[set[str]]:
    given = [without_moves(value) for value in call.args]
    is_computed = any(isinstance(value, ast.BinOp) for value in given)
    return [] if is_computed else [names for value in given if (names := inputs(value))]


def _leaves_the_gpu(calls: list[ast.Call], lost: list[ast.stmt], instead: list[ast.stmt]) -> bool:
    """Not so a second try of the same, as with a smaller batch or after `empty_cache()`."""
    nodes = list(_outside_logging(instead))
    if any(called_word(node) == "cuda" or written_down(node) for node in nodes):
        return False
    if any(map(_names_the_cpu, nodes)):
        return True
    if any(is_move(node) or called(node) == "torch.load" for node in nodes):
        return False
    is_another = not {*map(_callee, calls)} <= {*map(_callee, _calls_in(instead))}
    return is_another or any(places_data(node) or written_down(node) for node in walk(*lost))


def _calls_in(block: list[ast.stmt]) -> Iterator[ast.Call]:
    return (node for node in walk(*block) if isinstance(node, ast.Call))


def _outside_logging(block: list[ast.stmt]) -> Iterator[ast.AST]:
    return (node for node in walk(*block) if not is_logging(statement_of(node)))


def _names_the_cpu(node: ast.AST) -> bool:
    """Or turns a flag off."""
    if argument(node, "map_location", 1 if called(node) == "torch.load" else None):
        return True
    is_off = is_constant(node, False) and last_identifier(parent(node)) != "strict"
    return is_off or text_of(node) == "cpu" or called_word(node) == "cpu"


def _tries_the_cpu_next(catcher: Catcher) -> bool:
    """As in `for device in ("cuda", "cpu")`."""
    loops = (loop for loop in loops_around(catcher) if isinstance(loop, ast.For))
    return any(text_of(node) == "cpu" for loop in loops for node in walk(loop.iter))
