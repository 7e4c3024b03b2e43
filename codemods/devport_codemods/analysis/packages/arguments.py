"""What a call of a library is given, also through variables and `**keywords`."""

import ast
from collections.abc import Iterator

from devport.semantic.branches import conditions_over
from devport.semantic.calls import makes_record
from devport.semantic.names import argument, call_of, text_of
from devport.syntax.tree import last_identifier, parent
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.values.interpreter import AbstractInterpreter
from devport_codemods.data.torch_api import called, full_name

MAX_ORIGINS = 48


class Arguments:
    def __init__(self, interpreter: AbstractInterpreter) -> None:
        self._interpreter = interpreter

    def callee_names(self, call: ast.Call) -> list[str]:
        """Its full name, and those of the bases of a class that leaves `__init__` to them."""
        symbols = self._interpreter.symbols
        found = [] if symbols.callees(call, guess=False) else symbols.declarations(call.func)
        classes = (each for each in found if isinstance(each, ast.ClassDef))
        return [called(call), *(full_name(b) for each in classes for b in symbols.bases(each))]

    def given(self, call: ast.Call, keyword: str, position: int | None = None) -> list[ast.expr]:
        if direct := argument(call, keyword, position):
            return [direct]
        records = (each for unpacked in unpacked_by(call) for each in self.origins(unpacked))
        return list(dict.fromkeys(e for each in records for e in self._entries(each, keyword)))

    def origins(self, value: ast.expr) -> list[ast.expr]:
        """The expressions that may make this value on a machine without a GPU."""
        trail, ends = [value], []
        for each in trail:
            steps = self.steps_back(each) if len(trail) < MAX_ORIGINS else []
            trail += [step for step in steps if step not in trail and self.is_live(step)]
            ends += [] if steps else [each]
        return ends

    def steps_back(self, value: ast.expr) -> list[ast.expr]:
        match value:
            case ast.IfExp():
                return [value.body, value.orelse]
            case ast.BoolOp(op=ast.Or()):
                return value.values
        return [each.value for each in self._interpreter.reads.definitions(value) if each.value]

    def is_live(self, node: ast.AST) -> bool:
        # Without a GPU these raise, or are ported to say that it can do nothing.
        tests = (condition.test for condition in conditions_over(node))
        if heuristics.any_word(heuristics.asks_what_gpu_can_do, *tests):
            return False
        return self._interpreter.reach.runs_in_its_function(node)

    def items_stored_in(self, record: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
        """The key and the value of each `record[key] = value`."""
        for each in self._holders(record):
            match parent(each), parent(parent(each)):
                case ast.Subscript(ctx=ast.Store(), slice=key), ast.Assign(value=value):
                    yield key, value

    def _entries(self, record: ast.expr, keyword: str) -> Iterator[ast.expr]:
        if not (isinstance(record, ast.Dict) or makes_record(record)):
            return
        yield from _written_in(record, keyword)
        yield from (value for key, value in self.items_stored_in(record) if text_of(key) == keyword)
        for method in map(parent, self._holders(record)):
            if last_identifier(method) == "update" and (update := call_of(method)):
                yield from (
                    e for part in [update, *update.args] for e in _written_in(part, keyword)
                )

    def _holders(self, value: ast.expr) -> Iterator[ast.expr]:
        return self._interpreter.flow.aliases(value, self.is_live)


def unpacked_by(call: ast.Call) -> list[ast.expr]:
    return [each.value for each in call.keywords if each.arg is None]


def _written_in(record: ast.expr, keyword: str) -> list[ast.expr]:
    if isinstance(record, ast.Dict):
        return [v for k, v in zip(record.keys, record.values, strict=True) if text_of(k) == keyword]
    value = argument(record, keyword) if makes_record(record) else None
    return [value] if value else []
