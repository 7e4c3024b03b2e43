"""Where a new `torch.cuda.is_available()` would come too early: before an initialisation step."""

import ast
import math
from itertools import filterfalse

from devport.index.packaging import is_library
from devport.index.symbols import Symbols
from devport.semantic.branches import is_under_main
from devport.semantic.names import call_taking, called_word
from devport.syntax.tree import (
    Declaration,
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
    imports_project,
    steps_around,
)
from devport_codemods.analysis.syntax import of_type


class InitialisationOrder:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._project = symbols.project

    def is_early(self, node: ast.AST) -> bool:
        if function_of(node) is None and self._is_imported_by_strangers(node):
            return True
        return self._precedes_step(node)

    def import_may_be_early(self, module: Module, line: int) -> bool:
        """The same for a new line at the top of a module, where any doubt counts."""
        if is_library(self._project, module.path) or self._follows_import(module):
            return True
        own = steps_around(self._project, module.path).own
        return any(function or last > line for function, last in own)

    def _is_imported_by_strangers(self, node: ast.AST) -> bool:
        return not is_under_main(node) and is_library(self._project, module_of(node).path)

    def _precedes_step(self, node: ast.AST) -> bool:
        """Whether one may follow it, or a call that leads to it. Past a limit, one may."""
        origin = module_of(node).path
        places, seen, opened = [(node, getattr(node, "lineno", 0))], set[Function](), {origin}
        for place, line in places:
            module, function = module_of(place), function_of(place)
            while isinstance(function, ast.Lambda):
                function = function_of(function)
            steps = steps_around(self._project, module.path)
            first = function.lineno if function else 0
            if any(start == first and last >= line for start, last in steps.own):
                return True
            if steps.is_truncated and _has_call_from(line, function or module.tree):
                return True
            if function is None:
                if not _is_script(module) and self._follows_import(module):
                    return True
            elif function not in seen and (steps.own or steps.is_one_late or steps.is_one_imported):
                seen.add(function)
                opened.update(self._symbols.files_naming(function))
                is_near = self._project.can_search(opened, origin)
                if not is_near or (callers := self._callers(function)) is None:
                    return True
                places += [(caller, end_of(statement_of(caller))[0] + 1) for caller in callers]
        return False

    def _callers(self, function: Function) -> list[ast.expr] | None:
        """To name a class as a base is not to call it, but to make the subclass is."""
        found: list[ast.expr] = []
        declarations: list[Declaration] = [function]
        for declaration in declarations:
            if (references := self._symbols.references(declaration)) is None:
                return None
            for reference in filterfalse(self._leads_to_static_method, references):
                subclass = parent(reference)
                if _runs_in_a_child(reference):
                    continue
                if not isinstance(subclass, ast.ClassDef) or reference not in subclass.bases:
                    found.append(reference)
                elif subclass not in declarations:
                    declarations.append(subclass)
                    own = module_of(subclass).mentions("__init__", subclass)
                    found += of_type(ast.Attribute, own)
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


def _runs_in_a_child(function: ast.expr) -> bool:
    call, slot = call_taking(function) or (None, "")
    return (called_word(call), slot) == ("Process", "target")


def _has_call_from(line: int, body: ast.AST) -> bool:
    last = end_of(body)[0] or math.inf
    return any(line <= call.lineno <= last for call in module_of(body).nodes[ast.Call])


def _is_script(module: Module) -> bool:
    return module.has_main or module.path.lower().endswith(".ipynb")
