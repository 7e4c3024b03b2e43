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
    combinations = product(*(each.options for each in operands))
    options = frozenset(attempt(function, *each) for each in combinations)
    return union([Value(options, max(each.cause for each in operands))])


def compare(function: Callable[[Any, Any], Any], left: Value, right: Value, guess: bool) -> Value:
    """With `guess`, an unknown that is compared with a device's name is taken for the CPU."""
    if guess:
        left, right = _as_cpu(left, right), _as_cpu(right, left)
    return apply(function, left, right)


def _as_cpu(value: Value, other: Value) -> Value:
    names = [name for each in other.options for name in (each if type(each) is tuple else [each])]
    named = next((name for name in names if needs_gpu(name) or name in ("cpu", "gpu", CPU)), None)
    if named is None or UNKNOWN in other.options:
        return value
    cpu = CPU if isinstance(named, Device) else "gloo" if is_gpu_backend(named) else "cpu"
    options = frozenset(cpu if each is UNKNOWN else each for each in value.options)
    return Value(options, max(value.cause, Cause.FLAG))


def negate(value: Value) -> Value:
    truths = (UNKNOWN if each is UNKNOWN else not each for each in value.options)
    return Value(frozenset(truths), value.cause)


def short_circuit(stops_at: bool, operands: Sequence[Callable[[], Value]], guess: bool) -> Value:
    """`or` stops at True, `and` at False. Only where there is no GPU is there any `guess`."""
    values = []
    for operand in operands:
        values.append(value := operand())
        if value.verdict() is stops_at:
            earlier = [_only(stops_at, each, keep_unknown=False) for each in values[:-1]]
            return Value(union([*earlier, value]).options, value.cause)
    *earlier, last = values
    if all(each.verdict() is not None for each in values):
        return last.because(union(earlier).cause)
    if guess and not stops_at and _is_fallback(values):
        return exactly(True, Cause.CHECK)
    found = union([*(_only(stops_at, each, keep_unknown=True) for each in earlier), last])
    # An operand with no cause, such as a constant `DEBUG`, must not settle the whole.
    return found if found.truth() is None else Value(found.options)


def _is_fallback(values: list[Value]) -> bool:
    """`wants_gpu and not available` matters just when the GPU is wanted, so suppose that it is."""
    lacks_gpu = any(each.cause is Cause.CHECK and each.truth() for each in values)
    return lacks_gpu and all(each.cause and each.may_be(bool) for each in values)


def _only(truth: bool, value: Value, keep_unknown: bool) -> Value:
    kept = (o for o in value.options if (keep_unknown if o is UNKNOWN else bool(o) is truth))
    return Value(frozenset(kept), value.cause)


def arithmetic(node: ast.BinOp, left: Value, right: Value) -> Value:
    function = OPERATORS.get(type(node.op))
    return apply(function, left, right) if function else ANYTHING
