"""What a call of a library is given, also through variables and `**keywords`."""

import ast
from collections.abc import Iterator

from devport.index.fields import Fields
from devport.semantic.calls import makes_record
from devport.semantic.names import argument, call_of, text_of
from devport.syntax.tree import Module, last_identifier, parent
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.guards import is_guarded_by
from devport_codemods.analysis.syntax import entries_of, of_type
from devport_codemods.analysis.values.interpreter import AbstractInterpreter
from devport_codemods.analysis.values.machine import TOPIC
from devport_codemods.data.torch_api import called, full_name

MAX_ORIGINS = 48


class Arguments:
    def __init__(self, interpreter: AbstractInterpreter) -> None:
        self._interpreter = interpreter

    def callee_names(self, call: ast.Call) -> list[str]:
        """Its full name, and those of the bases of a class that leaves `__init__` to them."""
        symbols = self._interpreter.symbols
        found = [] if symbols.callees(call, guess=False) else symbols.declarations(call.func)
        classes = of_type(ast.ClassDef, found)
        return [called(call), *(full_name(b) for class_ in classes for b in symbols.bases(class_))]

    def given(self, call: ast.Call, keyword: str, position: int | None = None) -> list[ast.expr]:
        if direct := argument(call, keyword, position):
            return [direct]
        records = (origin for unpacked in unpacked_by(call) for origin in self.origins(unpacked))
        entries = (entry for record in records for entry in self._entries(record, keyword))
        return list(dict.fromkeys(entries))

    def defaults_of(self, module: Module, option: str) -> list[ast.expr]:
        fields = Fields(self._interpreter.symbols, TOPIC, self._interpreter.rough_reach)
        return [default.value for default in fields.options(module, option) if default.value]

    def origins(self, value: ast.expr) -> list[ast.expr]:
        """The expressions that may make this value on a machine without a GPU."""
        trail, ends = [value], []
        for node in trail:
            steps = self.steps_back(node) if len(trail) < MAX_ORIGINS else []
            trail += [step for step in steps if step not in trail and self.is_live(step)]
            ends += [] if steps else [node]
        return ends

    def steps_back(self, value: ast.expr) -> list[ast.expr]:
        match value:
            case ast.IfExp():
                return [value.body, value.orelse]
            case ast.BoolOp(op=ast.Or()):
                return value.values
        return [step.value for step in self._interpreter.reads.definitions(value) if step.value]

    def is_live(self, node: ast.AST) -> bool:
        # Without a GPU these raise, or are ported to say that it can do nothing.
        if is_guarded_by(heuristics.asks_what_gpu_can_do, node):
            return False
        return self._interpreter.reach.runs_in_its_function(node)

    def items_stored_in(self, record: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
        """The key and the value of each `record[key] = value`."""
        for holder in self._holders(record):
            match parent(holder), parent(parent(holder)):
                case ast.Subscript(ctx=ast.Store(), slice=key), ast.Assign(value=value):
                    yield key, value

    def _entries(self, record: ast.expr, keyword: str) -> Iterator[ast.expr]:
        if not (isinstance(record, ast.Dict) or makes_record(record)):
            return
        yield from _written_in(record, keyword)
        yield from (value for key, value in self.items_stored_in(record) if text_of(key) == keyword)
        for method in map(parent, self._holders(record)):
            if last_identifier(method) == "update" and (update := call_of(method)):
                for part in [update, *update.args]:
                    yield from _written_in(part, keyword)

    def _holders(self, value: ast.expr) -> Iterator[ast.expr]:
        return self._interpreter.flow.aliases(value, self.is_live)


def unpacked_by(call: ast.Call) -> list[ast.expr]:
    return [keyword.value for keyword in call.keywords if keyword.arg is None]


def _written_in(record: ast.expr, keyword: str) -> list[ast.expr]:
    if isinstance(record, ast.Dict):
        return [value for key, value in entries_of(record) if text_of(key) == keyword]
    value = argument(record, keyword) if makes_record(record) else None
    return [value] if value else []
