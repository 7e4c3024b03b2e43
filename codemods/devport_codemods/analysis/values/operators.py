"""Python's operators, on values that are only partly known."""

import ast
import operator
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from devport.semantic.branches import ORDERINGS
from devport_codemods.analysis.values.domain import (
    ANYTHING,
    CPU,
    UNKNOWN,
    Cause,
    Device,
    Value,
    attempt,
    exactly,
    is_gpu_backend,
    needs_gpu,
    union,
)

OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    **ORDERINGS,
    ast.Is: lambda a, b: type(a) is type(b) and a == b,
    ast.IsNot: lambda a, b: type(a) is not type(b) or a != b,
    ast.In: lambda a, b: a in b,
    ast.NotIn: lambda a, b: a not in b,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
}


def apply(function: Callable[..., Any], *operands: Value) -> Value:
    combinations = product(*(operand.options for operand in operands))
    options = frozenset(attempt(function, *choice) for choice in combinations)
    return union([Value(options, max(operand.cause for operand in operands))])


def compare(function: Callable[[Any, Any], Any], left: Value, right: Value, guess: bool) -> Value:
    """With `guess`, an unknown that is compared with a device's name is taken for the CPU."""
    if guess:
        left, right = _as_cpu(left, right), _as_cpu(right, left)
    return apply(function, left, right)


def _as_cpu(value: Value, other: Value) -> Value:
    names = [
        name for option in other.options for name in (option if type(option) is tuple else [option])
    ]
    named = next((name for name in names if needs_gpu(name) or name in ("cpu", "gpu", CPU)), None)
    if named is None or UNKNOWN in other.options:
        return value
    cpu = CPU if isinstance(named, Device) else "gloo" if is_gpu_backend(named) else "cpu"
    options = frozenset(cpu if option is UNKNOWN else option for option in value.options)
    return Value(options, max(value.cause, Cause.FLAG))


def negate(value: Value) -> Value:
    truths = (UNKNOWN if option is UNKNOWN else not option for option in value.options)
    return Value(frozenset(truths), value.cause)


def short_circuit(stops_at: bool, operands: Sequence[Callable[[], Value]], guess: bool) -> Value:
    """`or` stops at True, `and` at False. Only where there is no GPU is there any `guess`."""
    values = []
    for operand in operands:
        values.append(value := operand())
        if value.verdict() is stops_at:
            earlier = [_only(stops_at, other, keep_unknown=False) for other in values[:-1]]
            return Value(union([*earlier, value]).options, value.cause)
    *earlier, last = values
    if all(other.verdict() is not None for other in values):
        return last.because(union(earlier).cause)
    if guess and not stops_at and _is_fallback(values):
        return exactly(True, Cause.CHECK)
    found = union([*(_only(stops_at, value, keep_unknown=True) for value in earlier), last])
    # An operand with no cause, such as a constant `DEBUG`, must not settle the whole.
    return found if found.truth() is None else Value(found.options)


def _is_fallback(values: list[Value]) -> bool:
    """`wants_gpu and not available` matters just when the GPU is wanted, so suppose that it is."""
    lacks_gpu = any(value.cause is Cause.CHECK and value.truth() for value in values)
    return lacks_gpu and all(value.cause and value.may_be(bool) for value in values)


def _only(truth: bool, value: Value, keep_unknown: bool) -> Value:
    def is_kept(option: object) -> bool:
        return keep_unknown if option is UNKNOWN else bool(option) is truth

    kept = filter(is_kept, value.options)
    return Value(frozenset(kept), value.cause)


def arithmetic(node: ast.BinOp, left: Value, right: Value) -> Value:
    function = OPERATORS.get(type(node.op))
    return apply(function, left, right) if function else ANYTHING
