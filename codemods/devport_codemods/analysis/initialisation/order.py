"""Where a new `torch.cuda.is_available()` would come too early: before an initialisation step."""

import ast
import sys
from itertools import filterfalse

from devport.index.distance import are_few
from devport.index.packaging import is_library
from devport.index.symbols import Symbols
from devport.semantic.branches import is_under_main
from devport.syntax.tree import (
    Function,
    Module,
    end_of,
    function_of,
    last_identifier,
    module_of,
    parent,
    statement_of,
)
from devport_codemods.analysis.initialisation.steps import (
    calls_between,
    imports_project,
    is_called_before_a_step,
    steps_around,
)
from devport_codemods.analysis.syntax import of_type

MAX_CALLERS = 40


class InitialisationOrder:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._project = symbols.project

    def is_early(self, node: ast.AST) -> bool:
        if function_of(node) is None and self._is_imported_by_strangers(node):
            return True
        return self._precedes_step(node, getattr(node, "lineno", 0), [])

    def import_may_be_early(self, module: Module, line: int) -> bool:
        """The same for a new line at the top of a module, where any doubt counts."""
        if is_library(self._project, module.path) or self._follows_import(module):
            return True
        own = steps_around(self._project, module.path).own
        return any(function or last > line for function, last in own)

    def _is_imported_by_strangers(self, node: ast.AST) -> bool:
        return not is_under_main(node) and is_library(self._project, module_of(node).path)

    def _precedes_step(self, node: ast.AST, line: int, seen: list[Function]) -> bool:
        module, function = module_of(node), function_of(node)
        while isinstance(function, ast.Lambda):
            function = function_of(function)
        steps = steps_around(self._project, module.path)
        first, not_followed = function.lineno if function else 0, steps.not_followed
        if any(start == first and last >= line for start, last in steps.own):
            return True
        if not_followed and not not_followed.isdisjoint(_calls_after(line, function, module)):
            return True
        if function is None:
            return not _is_script(module) and self._follows_import(module)
        if not steps.has_any or function in seen:
            return False
        seen.append(function)
        opened = {module_of(callee).path for callee in seen}
        opened.update(self._symbols.files_naming(function))
        is_far = len(seen) > MAX_CALLERS or not are_few(opened)
        if is_far or (references := self._callers(function)) is None:
            name = self._symbols.invoked_as(function).name
            return is_called_before_a_step(self._project, module.path, name)
        callers = ((use, end_of(statement_of(use))[0] + 1) for use in references)
        return any(self._precedes_step(caller, after, seen) for caller, after in callers)

    def _callers(
        self, declaration: Function | ast.ClassDef, depth: int = 0
    ) -> list[ast.expr] | None:
        """To name a class as a base is not to call it, but to make the subclass is."""
        found: list[ast.expr] = []
        if (references := self._symbols.references(declaration)) is None or depth > MAX_CALLERS:
            return None
        for reference in filterfalse(self._leads_to_static_method, references):
            subclass = parent(reference)
            if not isinstance(subclass, ast.ClassDef) or reference not in subclass.bases:
                found.append(reference)
            elif (makers := self._callers(subclass, depth + 1)) is None:
                return None
            else:
                own = module_of(subclass).mentions("__init__", subclass)
                found += [*makers, *of_type(ast.Attribute, own)]
        return found

    def _leads_to_static_method(self, reference: ast.expr) -> bool:
        member = parent(reference)
        found = self._symbols.declarations(member) if isinstance(member, ast.Attribute) else []
        marks = (map(last_identifier, getattr(node, "decorator_list", [])) for node in found)
        return bool(found) and all("staticmethod" in mark for mark in marks)

    def _follows_import(self, module: Module) -> bool:
        """Whether an initialisation step in another file can come after this module is imported."""
        steps = steps_around(self._project, module.path)
        if not (steps.is_one_late or steps.is_one_imported):
            return False
        if not _is_script(module) or self._project.may_be_imported(module.path):
            return True
        return steps.is_one_imported and imports_project(self._project, module)


def _calls_after(line: int, function: Function | None, module: Module) -> frozenset[str]:
    return calls_between(module, (line, 0), end_of(function) if function else (sys.maxsize, 0))


def _is_script(module: Module) -> bool:
    return module.has_main or module.path.lower().endswith(".ipynb")
