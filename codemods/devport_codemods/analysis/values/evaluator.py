"""The value of an expression on a given machine."""

import ast
import operator
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from devport.index.solver import Query
from devport.semantic.calls import is_self
from devport.semantic.names import argument, called_word, method_of, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import function_of, last_identifier, module_of, parent
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.values import operators
from devport_codemods.analysis.values.domain import (
    ANYTHING,
    CPU,
    CUDA,
    MPS,
    NOTHING,
    OBJECT,
    UNKNOWN,
    Cause,
    Device,
    Value,
    exactly,
    is_gpu_device,
    is_gpu_type,
    needs_gpu,
    on_the_cpu,
    union,
)
from devport_codemods.analysis.values.literals import written_down
from devport_codemods.analysis.values.machine import answer
from devport_codemods.analysis.values.protocols import Parts
from devport_codemods.analysis.values.relevance import may_concern_gpu
from devport_codemods.data.gpu_packages import FOR_ATTENTION
from devport_codemods.data.torch_api import STREAMS, called, called_in_cuda, full_name
from devport_codemods.templates import device_helpers

MAX_ITEMS = 6
PURE_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "bool": bool,
    "float": float,
    "int": int,
    "len": len,
    "list": tuple,
    "max": max,
    "min": min,
    "str": str,
    "tuple": tuple,
    "range": lambda count: () if count == 0 else UNKNOWN,
}
PURE_METHODS: dict[str, Callable[..., Any]] = {
    "lower": str.lower,
    "strip": str.strip,
    "split": lambda text, *separator: tuple(text.split(*separator)),
}
# What a port's helper gives without a GPU.
HELPER_RESULTS = {
    device_helpers.GET_DEVICE: CPU,
    device_helpers.HAS_GPU: False,
    device_helpers.HAS_GPU_LAZILY: False,
    device_helpers.HAS_GPU_DRIVER: False,
}


class Evaluator:
    """This gives the abstract value of an expression in the target environment."""

    def __init__(self, interpreter: Parts) -> None:
        self._interpreter = interpreter
        self._machine = interpreter.machine
        self._guesses = not interpreter.machine.has_gpu
        # A value that depends on itself, round a loop, starts as nothing and grows.
        self.before_its_own_fix = Query(
            interpreter.solver, self._evaluate, ANYTHING, first_guess=NOTHING, widen=_widened
        )

    def __call__(self, node: ast.AST) -> Value:
        value = self.before_its_own_fix(node)
        if value.may_be(needs_gpu) and self._interpreter.falls_back(node):
            return value.map(on_the_cpu).because(Cause.CHECK)
        return value

    def _evaluate(self, node: ast.AST) -> Value:
        if literal := written_down(node):
            return exactly(literal)
        match node:
            case ast.Constant():
                return exactly(node.value)
            case ast.UnaryOp(op=ast.Not()):
                return operators.negate(self(node.operand))
            case ast.UnaryOp(op=ast.USub()):
                return self(node.operand).map(operator.neg)
            case ast.BoolOp():
                operands = [partial(self, operand) for operand in node.values]
                return operators.short_circuit(isinstance(node.op, ast.Or), operands, self._guesses)
            case ast.BinOp() if type(node.op) in operators.OPERATORS:
                return operators.arithmetic(node, self(node.left), self(node.right))
            case ast.Compare():
                links = zip(
                    [node.left, *node.comparators], node.ops, node.comparators, strict=False
                )
                operands = [partial(self._compare, *link) for link in links]
                return operators.short_circuit(False, operands, self._guesses)
            case ast.IfExp():
                return self._choice(node)
            case ast.NamedExpr():
                return self(node.value)
            case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
                return self._sequence(node, items)
            case ast.Call():
                return self._call(node)
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return self._access(node)
        return ANYTHING

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Value:
        if (
            self._guesses
            and full_name(right) == "sys.argv"
            and heuristics.is_gpu_flag(text_of(left))
        ):
            return exactly(isinstance(op, ast.NotIn), Cause.FLAG)
        is_match = isinstance(op, ast.Eq | ast.NotEq | ast.In | ast.NotIn)
        if self._guesses and is_match and _is_gpu_member(right) and UNKNOWN in self(left).options:
            return exactly(isinstance(op, ast.NotEq | ast.NotIn), Cause.FLAG)
        function = operators.OPERATORS[type(op)]
        # There, what is compared with "cuda" is the name of an attribute.
        is_look_up = last_identifier(function_of(left)).startswith("__getattr")
        return operators.compare(
            function, self(left), self(right), self._guesses and not is_look_up
        )

    def _choice(self, node: ast.IfExp) -> Value:
        test = self._interpreter.rough_reach.value_of_test(node.test)
        if (outcome := test.verdict()) is None:
            return union([self(node.body), self(node.orelse)])
        return self(node.body if outcome else node.orelse).because(test.cause)

    def _sequence(self, node: ast.AST, items: list[ast.expr]) -> Value:
        is_final = isinstance(parent(node), ast.Compare | ast.IfExp | ast.arguments | ast.keyword)
        may_be_filled = isinstance(node, ast.List) and not items and not is_final
        if may_be_filled or len(items) > MAX_ITEMS:
            return ANYTHING
        values = [self(item) for item in items]
        if any(len(value.options) != 1 for value in values):
            return ANYTHING
        options = tuple(next(iter(value.options)) for value in values)
        return ANYTHING if UNKNOWN in options else exactly(options, union(values).cause)

    def _call(self, call: ast.Call) -> Value:
        name, word = called(call), called_word(call)
        if known := answer(f"{name}()", self._machine):
            is_checked = argument(call, "check_available", 0) and not self._machine.has_gpu
            return exactly(None, Cause.CHECK) if is_checked and "accelerator" in name else known
        if name == "torch.device" and (kind := argument(call, "type", 0)):
            return self(kind).map(_device)
        if name == "isinstance" and call.args and (first := self._none_for_a_reason(call.args[0])):
            return first.map(bool)
        if name in PURE_FUNCTIONS and 0 < len(call.args) <= 2:
            return operators.apply(PURE_FUNCTIONS[name], *map(self, call.args))
        if name in ("any", "all") and call.args and (item := getattr(call.args[0], "elt", None)):
            return self(item).map(bool)
        if (method := method_of(call)) and word in PURE_METHODS:
            return operators.apply(PURE_METHODS[word], *map(self, [method[0], *call.args]))
        if method and word == "startswith" and call.args:
            text, start = self(method[0]).map(str), self(call.args[0])
            return operators.compare(str.startswith, text, start, self._guesses)
        if (
            device_helpers.called_by(call, self._interpreter.symbols)
            is device_helpers.GET_ACCELERATOR
        ):
            return Value(frozenset([CUDA] if self._machine.has_gpu else [CPU, MPS]), Cause.CHECK)
        if not self._machine.has_gpu and (lacking := self._lack_of_gpu(call)):
            return lacking
        return ANYTHING if name.startswith("torch.") else self._interpreter.reads.value(call)

    def _none_for_a_reason(self, node: ast.expr) -> Value | None:
        value = self(node) if may_concern_gpu(node) else ANYTHING
        return value if value.options == {None} and value.cause is Cause.CHECK else None

    def _lack_of_gpu(self, call: ast.Call) -> Value | None:
        name, first = called(call), text_of(argument(call, None, 0))
        if called_word(call) == "get_device" and not name and not call.args:
            program = self._interpreter.project.program_of(module_of(call).path)
            is_own = program.mentioning("get_device", role=Role.METHOD)
            return None if is_own and not _is_tested_as_index(call) else exactly(-1, Cause.CHECK)
        if called_in_cuda(call) in STREAMS and self._interpreter.is_ported:
            return exactly(None, Cause.CHECK)
        if name in ("shutil.which", "importlib.util.find_spec") and first:
            is_nvidia = first.startswith("nv") or heuristics.is_gpu_flag(first)
            if self._machine.has_packages and first in FOR_ATTENTION:
                return exactly(OBJECT, Cause.CHECK)
            return exactly(None, Cause.FLAG) if is_nvidia else None
        if name == "isinstance" and len(call.args) == 2:
            types = self(call.args[1])
            is_gpu = types.options and all(map(is_gpu_type, types.options))
            return exactly(False, Cause.CHECK) if is_gpu else None
        helper = device_helpers.called_by(call, self._interpreter.symbols)
        if helper in device_helpers.USABLE and call.args:
            usable = self(call.args[0]).map(_usable).because(Cause.CHECK)
            return union([usable, exactly("mps")]) if self._machine.has_accelerator else usable
        return exactly(HELPER_RESULTS[helper], Cause.CHECK) if helper in HELPER_RESULTS else None

    def _access(self, node: ast.Name | ast.Attribute | ast.Subscript) -> Value:
        match node:
            case ast.Subscript(value=items, slice=ast.Constant(value=int(index))):
                return self(items).map(operator.itemgetter(index))
            case ast.Attribute(value=holder, attr="is_cuda" | "is_cpu") if (
                not self._machine.has_gpu
            ):
                if self._machine.has_accelerator and node.attr == "is_cpu":
                    return ANYTHING
                if not (is_self(holder) and self._interpreter.reaching.definitions(node)):
                    return exactly(node.attr == "is_cpu", Cause.CHECK)
            case ast.Attribute(value=holder, attr="type") if self._machine.has_gpu:
                if (devices := self(holder)).options <= {CPU, CUDA}:
                    return devices.map(str)
            case ast.Attribute(value=holder, attr="type" | "index") if not self._machine.has_gpu:
                if heuristics.is_device_object(last_identifier(holder) or called_word(holder)):
                    return self._part_of_device(holder, node.attr)
        return answer(full_name(node), self._machine) or self._interpreter.reads.value(node)

    def _part_of_device(self, device: ast.expr, part: str) -> Value:
        kinds = set(self(device).map(_device).options)
        if UNKNOWN in kinds:
            kinds = kinds - {UNKNOWN} | ({CPU, MPS} if self._machine.has_accelerator else {CPU})
        if part == "type":
            return Value(frozenset(kind.type for kind in kinds), Cause.CHECK)
        return exactly(None, Cause.CHECK) if kinds == {CPU} else ANYTHING


def _widened(earlier: Value, later: Value) -> Value:
    """A value that still changes, such as a counter, may be anything."""
    both = union([earlier, later])
    return Value(frozenset([UNKNOWN, *filter(needs_gpu, both.options)]), both.cause)


def _is_tested_as_index(call: ast.Call) -> bool:
    holder = parent(call)
    return isinstance(holder, ast.Compare) and ast.unparse(holder.comparators[0]) in ("0", "-1")


def _usable(option: object) -> object:
    return "cpu" if type(option) is int else on_the_cpu(option)


def _is_gpu_member(node: ast.expr) -> bool:
    """`DistributedType.MULTI_GPU`, alone or among other accelerators."""
    names = [item.attr for item in getattr(node, "elts", [node]) if isinstance(item, ast.Attribute)]
    members = " ".join(filter(str.isupper, names))
    return bool(re.search("CUDA|GPU", members)) and not re.search(r"CPU|NO\b|HOME", members)


def _device(option: object) -> object:
    if isinstance(option, Device):
        return option
    if is_gpu_device(option) or type(option) is int:
        return CUDA
    return next((device for device in (CPU, MPS) if option == device.type), UNKNOWN)
