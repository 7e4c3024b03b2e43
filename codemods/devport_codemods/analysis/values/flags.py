"""Which option, being off by default, keeps a piece of code from running."""

import ast
from collections.abc import Iterator

from devport.evidence import Flag
from devport.semantic.branches import conditions_over, within_scope
from devport.semantic.calls import field_read
from devport.semantic.definitions import Kind
from devport.semantic.names import text_of
from devport.syntax.tree import Function, block_of, function_of, last_identifier, module_of, walk
from devport_codemods.analysis.values.domain import Cause
from devport_codemods.analysis.values.interpreter import AbstractInterpreter

MAX_READS = 60


class Flags:
    def __init__(self, interpreter: AbstractInterpreter) -> None:
        self._interpreter = interpreter

    def over(self, node: ast.AST) -> Flag | None:
        """The flag around `node`, a call of its function, or an import of its file."""
        places = [node]
        for place in places:
            if test := next(self._closed_tests(place), None):
                return self._read_by(test)
            if isinstance(function := function_of(place), Function):
                found = self._interpreter.symbols.references(function) or []
                places += [each for each in found if each not in places]
            else:
                places += [each for each in self._imports_of(place) if each not in places]
        return None

    def _imports_of(self, place: ast.AST) -> Iterator[ast.AST]:
        project, path = self._interpreter.project, module_of(place).path
        for module in project.modules(project.importers(path)):
            yield from project.imports_in(module, path)

    def _closed_tests(self, node: ast.AST) -> Iterator[ast.expr]:
        tests = [each.test for each in conditions_over(node)]
        for block, index in (block_of(s) for s in within_scope(node) if isinstance(s, ast.stmt)):
            tests += [each.test for each in block[:index] if isinstance(each, ast.If)]
        if not self._interpreter.reach.runs_in_its_function(node):
            for test in tests:
                value = self._interpreter.reach.value_of_test(test)
                if value.cause is Cause.FLAG and value.verdict() is not None:
                    yield test

    def _read_by(self, test: ast.expr) -> Flag:
        reads, flags = list(_reads_in(test)), []
        for read in reads:
            for each in (
                self._interpreter.reaching.definitions(read) if len(reads) < MAX_READS else ()
            ):
                if each.kind is Kind.OPTION and isinstance(each.site, ast.Call):
                    flags.append(max(map(text_of, each.site.args), key=len, default=""))
                elif each.value:
                    reads += [other for other in _reads_in(each.value) if other not in reads]
        option = next(filter(None, flags), ast.unparse(reads[0] if reads else test))
        return Flag(option, frozenset(map(_name_of, reads)))


def _reads_in(value: ast.expr) -> Iterator[ast.AST]:
    holders: set[ast.AST] = set()
    for node in walk(value):
        if (field := field_read(node)) or isinstance(node, ast.Name):
            yield from () if node in holders else [node]
            holders.update(field[:1] if field else ())
        holders.update([node.func] if isinstance(node, ast.Call) else [])


def _name_of(read: ast.AST) -> str:
    field = field_read(read)
    return field[1] if field else last_identifier(read)
