"""Whether a function, a class or a module is entered at all.

What nothing refers to is an entry point. What only guarded code refers to is guarded.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from functools import cache

from devport.index.project import Project, lasting
from devport.index.solver import Query
from devport.semantic.branches import handlers_over
from devport.semantic.calls import receiving
from devport.semantic.exits import Errors, handler_of
from devport.semantic.names import argument, call_of, call_taking, called_word, has_unpacking
from devport.syntax.tree import (
    Function,
    Module,
    ancestors,
    inner_scope,
    last_identifier,
    module_of,
    parent,
    scope_of,
    walk,
)
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.values.protocols import Parts
from devport_codemods.templates import device_helpers

Declaration = Function | ast.ClassDef
WEIGHT_OF_A_CALLER = 32
CALLED_BY_OTHERS = re.compile(r"__\w+__|forward|backward|test.*|run|setUp\w*")
SKIPPING = ("pytestmark", "setUp", "setUpClass")
TEST_FILE = re.compile(r"[\\/](tests?[\\/]|test_[^\\/]*$|conftest\.py$)|_test\.py$")


# A node that refers to a function, a class or a module. None is all of a file that does not parse.
Use = ast.AST | None


class Entries:
    """This decides whether a function, a class or a module is ever entered."""

    def __init__(self, interpreter: Parts) -> None:
        self._interpreter = interpreter
        self._project = interpreter.project
        self._is_entered = Query(interpreter.solver, self._look, True, WEIGHT_OF_A_CALLER)

    def is_entered(self, owner: Declaration | ast.Module, errors: Errors) -> bool:
        return self._is_entered((owner, tuple(map(frozenset, errors))))

    def _look(self, query: tuple[Declaration | ast.Module, Errors]) -> bool:
        return not self._is_skipped(query[0]) and self._is_used(*query)

    def _is_used(self, owner: Declaration | ast.Module, errors: Errors) -> bool:
        module = module_of(owner)
        if isinstance(owner, ast.Module):
            if _is_plainly_imported(self._project, module.path):
                return True
            importers = _others(self._project, self._project.importers(module.path), module.path)
            return module.has_main or self._any_runs(self._imports(module, importers), errors)
        # A DataLoader calls the hook `pin_memory` only if there is a GPU.
        if device_helpers.recognise(owner) or owner.name == "pin_memory":
            return False
        if not self._interpreter.reach.runs(owner, errors, is_direct=False):
            return False
        match owner.decorator_list:
            case [mark] if self._is_attempted(owner, ast.Call(mark, [], []), 0, errors):
                return False
        if CALLED_BY_OTHERS.fullmatch(owner.name):
            return True
        others = _others(self._project, self._interpreter.symbols.files_naming(owner), module.path)
        uses = self._uses(owner, [module.path, *others])
        return self._any_runs(uses, errors) or any(
            self._runs(use, errors) for use in self._doubtful_uses(owner)
        )

    def _any_runs(self, uses: Iterable[Use], errors: Errors) -> bool:
        is_entry_point = True
        for use in uses:
            if self._runs(use, errors):
                return True
            is_entry_point = False
        return is_entry_point

    def _runs(self, use: Use, errors: Errors) -> bool:
        if use is None:
            return True
        if not self._interpreter.reach.runs(use, errors, is_direct=False):
            return False
        taken = call_taking(use)
        found = self._interpreter.symbols.declarations(use) if taken else []
        return not (taken and len(found) == 1 and self._is_attempted(found[0], *taken, errors))

    def _is_attempted(
        self, given: ast.AST, call: ast.Call, slot: int | str, errors: Errors
    ) -> bool:
        """Whether the call only tries a function, and returns something else if that fails."""
        if not isinstance(call.func, ast.Name) or has_unpacking(call):
            return False
        match self._interpreter.symbols.declarations(call.func):
            case [ast.FunctionDef() as callee] if parameter := receiving(callee, call, slot):
                mentions = module_of(callee).mentions(parameter.arg, callee)
                names = (node for node in mentions if isinstance(node, ast.Name))
                reads = [name for name in names if called_word(parent(name)) != "wraps"]
                are_tried = reads and all(_is_tried_call(read, errors) for read in reads)
                if are_tried and _runs_whole_when_called(given):
                    return not any(self._runs(read, errors) for read in reads)
        return False

    def _uses(self, declaration: Declaration, paths: list[str]) -> Iterator[Use]:
        for module in self._opened(paths):
            if module is None:
                yield None
                return
            references = self._interpreter.symbols.references_in(module, declaration)
            yield from (node for node in references if declaration not in ancestors(node))

    def _doubtful_uses(self, declaration: Declaration) -> Iterator[Use]:
        symbols, origin, word = self._interpreter.symbols, module_of(declaration), declaration.name
        if scope_of(declaration) is origin.scope:
            paths = _others(self._project, symbols.possible_users(origin.path, word), origin.path)
            for module in self._opened(paths):
                yield from symbols.unresolved_in(module, word) if module else [None]

    def _imports(self, module: Module, paths: list[str]) -> Iterator[Use]:
        for importer in self._opened(paths):
            yield from self._project.imports_in(importer, module.path) if importer else [None]

    def _opened(self, paths: list[str]) -> Iterator[Module | None]:
        return (next(self._project.modules([path]), None) for path in paths)

    def _is_skipped(self, owner: Declaration | ast.Module) -> bool:
        marks = list(getattr(owner, "decorator_list", []))
        members = {} if isinstance(owner, Function) else inner_scope(owner).bindings
        for binding in members.get("pytestmark", []):
            value = getattr(parent(binding), "value", None)
            marks += getattr(value, "elts", [value] if value else [])
        preparing = [*members.get("setUp", []), *members.get("setUpClass", [])]
        functions = (node for node in preparing if isinstance(node, Function))
        return any(map(self._skips, marks)) or any(
            map(self._interpreter.reach.never_returns, functions)
        )

    def _skips(self, mark: ast.expr) -> bool:
        """Whether a decorator or a pytest mark skips the test on this machine."""
        word = called_word(mark) or last_identifier(mark)
        if self._is_failed_condition(mark) or heuristics.is_gpu_only_mark(word):
            return True
        if not heuristics.may_be_a_test_mark(word):
            return False
        made = self._interpreter.reaching.roots(mark.func if isinstance(mark, ast.Call) else mark)
        return any(map(self._is_failed_condition, walk(*made)))

    def _is_failed_condition(self, mark: ast.AST) -> bool:
        skips_when = {"skipif": True, "skip_if": True, "skipunless": False}
        word = called_word(mark).lower()
        condition = argument(mark, "condition", 0) if word in skips_when else None
        return (
            condition is not None and self._interpreter.reach.verdict(condition) is skips_when[word]
        )


def _is_tried_call(callee: ast.expr, errors: Errors) -> bool:
    attempt = next(handlers_over(callee), None) if call_of(callee) else None
    handlers = (attempt and handler_of(attempt, kinds) for kinds in errors)
    return all(handler and isinstance(handler.body[-1], ast.Return) for handler in handlers)


def _runs_whole_when_called(declaration: ast.AST) -> bool:
    """Not so a class, a generator, or a function that makes others."""
    later = Declaration | ast.Lambda | ast.GeneratorExp | ast.Yield | ast.YieldFrom
    is_plain = isinstance(declaration, ast.FunctionDef)
    return is_plain and not any(isinstance(node, later) for node in list(walk(declaration))[1:])


@lasting
def _is_plainly_imported(project: Project, path: str) -> bool:
    """Whether imports that nothing guards lead to it, as the summaries alone can show."""
    chain: list[str] = []
    while path not in chain:
        chain.append(path)
        if any(map(project.summary(path).has, SKIPPING)):
            return False
        importers = _others(project, project.importers(path), path)
        if not importers or project.summary(path).has("__main__"):
            return True
        early = (other for other in importers if project.imports_early(other, chain[-1]))
        if not (path := next(early, "")):
            return False
    return True


def _others(project: Project, paths: list[str], own: str) -> list[str]:
    """Any one that runs will do, so the small ones come first."""
    others = (path for path in paths if path != own and not _is_test(path, len(project.root)))
    return sorted(others, key=lambda path: len(project.all_summaries[path].words))


@cache
def _is_test(path: str, start: int) -> bool:
    return bool(TEST_FILE.search(path, start))
