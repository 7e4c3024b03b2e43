"""What to give for the size of a card's memory where there is no card."""

import ast
import operator
from collections.abc import Callable, Iterator
from typing import Any

from devport.semantic.bindings import assigned_targets
from devport.semantic.names import is_divisor
from devport.syntax.tree import last_identifier, parent
from devport_codemods.analysis.devices.counts import is_passed_on, is_printed
from devport_codemods.analysis.guards import stops_on_its_test
from devport_codemods.analysis.values.interpreter import AbstractInterpreter
from devport_codemods.data.torch_api import PROPERTIES, called

GIBIBYTES = (8, 16, 32, 80)
ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: lambda base, power: float(base) ** power,
    ast.LShift: lambda number, bits: number * 2.0**bits,
    ast.RShift: lambda number, bits: number // 2.0**bits,
}
CONVERSIONS: dict[str, Callable[[float], float]] = {
    "int": int,
    "math.floor": int,
    "round": round,
    "float": float,
}


def memory_without_gpu(query: ast.Call, interpreter: AbstractInterpreter) -> str:
    """As code. The least that keeps every size that is computed from it above 0."""
    uses = _Figure(query, interpreter, 1).values
    if not any(map(_depends_on_it, uses)):
        return "1" if any(map(is_divisor, uses)) else "0"
    enough = (size for size in GIBIBYTES if _Figure(query, interpreter, size * 2**30).is_positive())
    return f"{next(enough, GIBIBYTES[0])} * 2**30"


def sizes_work(query: ast.Call, interpreter: AbstractInterpreter) -> bool:
    """Whether a whole number, such as a batch size, is computed from the memory of all cards."""
    is_query = called(query) in ("torch.cuda.get_device_properties", "torch.cuda.mem_get_info")
    uses = _Figure(query, interpreter, 1).values if is_query else {}
    return any(map(_is_total, uses)) and any(map(_is_a_size, uses))


def _is_total(use: ast.expr) -> bool:
    return called(use) == "sum" or isinstance(parent(use), ast.AugAssign)


def _is_a_size(use: ast.expr) -> bool:
    is_whole = isinstance(getattr(use, "op", None), ast.FloorDiv | ast.RShift)
    return (is_whole or called(use) == "int") and not is_printed(use)


def _depends_on_it(use: ast.expr) -> bool:
    holder = parent(use)
    if _is_a_size(use):
        return True
    if isinstance(holder, ast.Compare):
        return stops_on_its_test(parent(holder))
    is_other_field = isinstance(holder, ast.Attribute) and last_identifier(holder) in PROPERTIES
    is_end = not (is_other_field or is_passed_on(use) or any(_computed_from(use)))
    return is_end and not is_printed(use) and not isinstance(holder, ast.Expr)


def _computed_from(node: ast.expr) -> Iterator[ast.expr]:
    holder = parent(node)
    is_memory = isinstance(holder, ast.Attribute) and holder.attr == "total_memory"
    is_item = isinstance(holder, ast.Subscript) and holder.value is node
    is_gathered = getattr(holder, "elt", None) is node or called(holder) == "sum"
    is_number = isinstance(holder, ast.BinOp) or called(holder) in CONVERSIONS
    if is_memory or is_item or is_gathered or is_number:
        yield holder


class _Figure:
    """The expressions that are computed from the memory, with the values that are known."""

    def __init__(self, query: ast.Call, interpreter: AbstractInterpreter, size: int) -> None:
        self._interpreter = interpreter
        self.values: dict[ast.expr, float | None] = {query: size}
        self._runs = interpreter.reach.runs_in_its_function
        list(interpreter.flow.aliases(query, self._runs, self._carry))

    def is_positive(self) -> bool:
        return all(value is None or value > 0 for value in self.values.values())

    def _carry(self, node: ast.expr) -> list[ast.expr]:
        flow, value = self._interpreter.flow, self.values.get(node)
        parts = (part for target in assigned_targets(node) for part in getattr(target, "elts", []))
        reads = [read for part in parts for read in flow.reads_of(part, None)]
        if isinstance(total := parent(node), ast.AugAssign) and total.value is node:
            reads += flow.reads_of(total.target, None)
        for same in filter(self._runs, [*reads, *flow.successors(node)]):
            self.values.setdefault(same, value)
        computed = list(_computed_from(node))
        for result in computed:
            is_number = isinstance(result, ast.BinOp) or called(result) in CONVERSIONS
            self.values[result] = self._evaluate(result) if is_number else value
        return [*reads, *computed]

    def _evaluate(self, node: ast.expr) -> float | None:
        match node:
            case ast.BinOp(left=left, op=op, right=right) if type(op) in ARITHMETIC:
                function, operands = ARITHMETIC[type(op)], [left, right]
            case ast.Call(args=[operand]) if called(node) in CONVERSIONS:
                function, operands = CONVERSIONS[called(node)], [operand]  # type: ignore[assignment]
            case _:
                options = list(self._interpreter.value(node).options)
                is_number = len(options) == 1 and type(options[0]) in (int, float)
                return options[0] if is_number else None
        known = [self.values[n] if n in self.values else self._evaluate(n) for n in operands]
        try:
            return float(function(*known))
        except (TypeError, ArithmeticError):
            return None
