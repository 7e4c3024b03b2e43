"""Whether code can run on a given machine. A guard is nothing but a branch that cannot."""

import ast
import sys
from bisect import bisect_left

from devport.index.solver import Memo, Query
from devport.semantic import exits
from devport.semantic.branches import Condition, Unit, conditions_on, within_scope
from devport.semantic.calls import is_method
from devport.semantic.exits import Errors
from devport.semantic.names import argument, called_word, text_of
from devport.syntax.tree import (
    Function,
    block_of,
    inner_scope,
    last_identifier,
    once_per_node,
    own_nodes,
    parent,
    scope_of,
)
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.values.domain import ANYTHING, Cause, Value, is_gpu_device
from devport_codemods.analysis.values.entries import Declaration, Entries
from devport_codemods.analysis.values.handlers import Handlers
from devport_codemods.analysis.values.installed import is_ruled_out
from devport_codemods.analysis.values.machine import GPU_ERRORS
from devport_codemods.analysis.values.protocols import Parts
from devport_codemods.analysis.values.relevance import may_concern_gpu
from devport_codemods.data.torch_api import called_in_cuda
from devport_codemods.templates import device_helpers

# What may keep code from running: a test, a `case`, or statements that may end its block early.
Barrier = Condition | ast.match_case | list[ast.stmt]


class Reachability:
    """This decides whether code can run.

    Following one value meets other tests, and those more. For that there is a rough instance,
    which follows only the tests that are likely to be about the GPU.
    """

    def __init__(self, interpreter: Parts, is_rough: bool) -> None:
        self._interpreter = interpreter
        self._is_rough = is_rough
        self._entries = Entries(interpreter)
        self._handlers = Handlers(interpreter.symbols)
        self._stops_at = Query(interpreter.solver, self._is_stop, False)
        self._is_reached = Memo(interpreter.solver, self._reaches)

    def verdict(self, test: ast.expr) -> bool | None:
        return self.value_of_test(test).verdict()

    def value_of_test(self, test: ast.expr) -> Value:
        if self._is_rough and not may_concern_gpu(test):
            return ANYTHING
        return self._interpreter.value(test)

    def runs(self, node: ast.AST, errors: Errors = GPU_ERRORS, is_direct: bool = True) -> bool:
        """Whether `node` can run, with no `try` around it that copes with `errors`."""
        if not self.runs_in_its_function(node):
            return False
        if self._handlers.guard(node, errors, is_direct):
            return False
        outermost = within_scope(node)[-1]
        owner = parent(outermost)
        if isinstance(owner, Declaration) and not isinstance(outermost, ast.stmt):
            return self.runs(owner, errors, is_direct)  # a default or a decorator
        return self._entries.is_entered(owner, errors)

    def runs_in_its_function(self, node: ast.AST) -> bool:
        return self._is_reached(node)

    def _reaches(self, node: ast.AST) -> bool:
        if device_helpers.recognise(scope_of(node).node):
            return False  # a port's own helper, in which no value needs following
        has_packages = self._interpreter.machine.has_packages
        if has_packages is not None and any(
            is_ruled_out(outer, has_packages, self._interpreter.project)
            for outer in within_scope(node)
        ):
            return False
        barriers = _barriers_before(node)[self._is_rough]
        return not (barriers and any(map(self._is_closed, barriers)))

    def _is_closed(self, barrier: Barrier) -> bool:
        if isinstance(barrier, Condition):
            return self.verdict(barrier.test) is (not barrier.holds)
        if isinstance(barrier, ast.match_case):
            return self._is_case_for_gpu(barrier)
        return any(map(self._stops_at, barrier))

    def never_returns(self, function: Function) -> bool:
        returns, body = inner_scope(function).returns, function.body
        is_abstract = is_method(function) and len(body) <= 2 and exits.fails(body[-1])
        if is_abstract or device_helpers.recognise(function):
            return False
        return self._never_finishes(body) and not any(map(self.runs_in_its_function, returns))

    def _is_case_for_gpu(self, case: ast.match_case) -> bool:
        pattern = case.pattern
        if not isinstance(pattern, ast.MatchValue) or not is_gpu_device(
            last_identifier(pattern.value)
        ):
            return False
        return not self._interpreter.value(parent(case).subject).may_be(is_gpu_device)

    def _never_finishes(self, block: list[ast.stmt]) -> bool:
        return any(map(self._stops_at, _stops_in(block, self._is_rough)))

    def _is_stop(self, statement: ast.stmt) -> bool:
        if exits.leaves(statement):
            # At the top level it ends one cell of a notebook, or is there for debugging.
            return not isinstance(parent(statement), ast.Module)
        if _is_tried_move(statement):
            # If it is guarded it stays, so nothing after it runs.
            return self._handlers.falls_back(parent(statement), GPU_ERRORS)
        match statement:
            case ast.If():
                return self._always_takes_a_stop(statement)
            case ast.Assert(test=test) if may_concern_gpu(test):
                value = self._interpreter.value(test)
                return value.cause is Cause.CHECK and value.verdict() is False
            case ast.With(body=body):
                return self._never_finishes(body) and not exits.fails(body[-1])
        return self.gives_up(statement)

    def gives_up(self, statement: ast.stmt) -> bool:
        """Whether it raises or exits, itself or through a function such as `die(...)`."""
        match statement:
            case ast.Expr(value=ast.Call() as call) if heuristics.may_stop_the_program(
                called_word(call)
            ):
                callees = self._interpreter.symbols.callees(call, guess=False)
                return exits.fails(statement) or any(map(self.never_returns, callees))
        return exits.fails(statement)

    def _always_takes_a_stop(self, choice: ast.If) -> bool:
        if_true, if_false = self._never_finishes(choice.body), self._never_finishes(choice.orelse)
        if if_true == if_false:
            return if_true
        value = self.value_of_test(choice.test)
        last = (choice.body if if_true else choice.orelse)[-1]
        # Code that insists on a flag is meant to be run with that flag on.
        insists = value.cause is Cause.FLAG and exits.fails(last)
        return value.verdict() is if_true and not insists


@once_per_node
def _barriers_before(node: ast.AST) -> tuple[list[Barrier], list[Barrier]]:
    """All in its function, the outermost first, and those that a rough instance looks at."""
    holder = parent(node)
    is_outermost = holder is None or isinstance(holder, Unit)
    every, rough = ([], []) if is_outermost else _barriers_before(holder)
    if isinstance(node, ast.stmt):
        block, index = block_of(node)
        if stops := _stops_in(block, False, index):
            every = [*every, stops]
        if stops := _stops_in(block, True, index):
            rough = [*rough, stops]
    elif isinstance(node, ast.match_case):
        every, rough = [*every, node], [*rough, node]
    for condition in conditions_on(node):
        every = [*every, condition]
        rough = [*rough, condition] if may_concern_gpu(condition.test) else rough
    return every, rough


def _stops_in(block: list[ast.stmt], is_rough: bool, before: int = sys.maxsize) -> list[ast.stmt]:
    """The statements after which the block may not go on."""
    indices = _possible_stops(block[0])[is_rough] if block else []
    return [block[index] for index in indices[: bisect_left(indices, before)]]


@once_per_node
def _possible_stops(first: ast.stmt) -> tuple[list[int], list[int]]:
    """Their indices in the block that begins with `first`: all, and those for a rough instance."""
    block = block_of(first)[0]
    every = [index for index, statement in enumerate(block) if _may_stop(statement, False)]
    return every, [index for index in every if _may_stop(block[index], True)]


def _may_stop(statement: ast.stmt, is_rough: bool) -> bool:
    match statement:
        case ast.If(test=test, body=body, orelse=orelse):
            branches = [_stops_in(body, is_rough), _stops_in(orelse, is_rough)]
            return all(branches) or (any(branches) and (not is_rough or may_concern_gpu(test)))
        case ast.With(body=body):
            return bool(_stops_in(body, is_rough))
        case ast.Assert(test=test) if may_concern_gpu(test):
            return True
        case ast.Expr(value=ast.Call() as call) if heuristics.may_stop_the_program(
            called_word(call)
        ):
            return True
    return exits.leaves(statement) or _is_tried_move(statement)


def _is_tried_move(statement: ast.stmt) -> bool:
    holder = parent(statement)
    if not isinstance(holder, ast.Try) or block_of(statement)[0] is not holder.body:
        return False
    is_simple = isinstance(statement, ast.Expr | ast.Assign)
    return is_simple and any(map(_needs_gpu_at_once, own_nodes(statement)))


def _needs_gpu_at_once(node: ast.AST) -> bool:
    if called_word(node) == "cuda" or called_in_cuda(node) in ("init", "current_device"):
        return True
    return text_of(argument(node, "device", 0 if called_word(node) == "to" else None))[:4] == "cuda"
