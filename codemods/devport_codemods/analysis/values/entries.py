"""Whether a function, a class or a module is entered at all.

What nothing refers to is an entry point. What only guarded code refers to is guarded.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from functools import cache

from devport.index.project import Project, lasting
from devport.index.solver import Query
from devport.semantic.calls import receiving
from devport.semantic.exits import Errors
from devport.semantic.names import argument, call_of, call_taking, called_word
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


# A place that refers to a function, a class or a module. None is all of a file that does not parse.
Use = ast.AST | None


class Entries:
    def __init__(self, interpreter: Parts) -> None:
        self._interpreter = interpreter
        self._project = interpreter.project
        self._is_entered = Query(interpreter.solver, self._look, True, WEIGHT_OF_A_CALLER)

    def is_entered(self, owner: Declaration | ast.Module, errors: Errors) -> bool:
        return self._is_entered((owner, tuple(map(frozenset, errors))))

    def _look(self, question: tuple[Declaration | ast.Module, Errors]) -> bool:
        return not self._is_skipped(question[0]) and self._is_used(*question)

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
        decorations = (ast.Call(mark, [], []) for mark in owner.decorator_list)
        if not all(self._is_run_by(call, 0, errors) for call in decorations):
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
        return not taken or self._is_run_by(*taken, errors)

    def _is_run_by(self, call: ast.Call, slot: int | str, errors: Errors) -> bool:
        """Not so a function that is only called under a `try`, as by `attempt(function)`."""
        callees = self._interpreter.symbols.callees(call, guess=False)
        parameter = receiving(callees[0], call, slot) if len(callees) == 1 else None
        if parameter is None:
            return True
        mentions = module_of(parameter).mentions(parameter.arg, callees[0])
        names = (node for node in mentions if isinstance(node, ast.Name))
        reads = [name for name in names if called_word(parent(name)) != "wraps"]
        are_calls = reads and all(map(call_of, reads))
        return not are_calls or any(self._runs(read, errors) for read in reads)

    def _uses(self, declaration: Declaration, paths: list[str]) -> Iterator[Use]:
        for module in self._opened(paths):
            if module is None:
                yield None
                return
            references = self._interpreter.symbols.references_in(module, declaration)
            yield from (node for node in references if declaration not in ancestors(node))

    def _doubtful_uses(self, declaration: Declaration) -> Iterator[Use]:
        symbols, home, word = self._interpreter.symbols, module_of(declaration), declaration.name
        if scope_of(declaration) is home.scope:
            paths = _others(self._project, symbols.possible_users(home.path, word), home.path)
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
        functions = (each for each in preparing if isinstance(each, Function))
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
        if not (path := next((i for i in importers if project.imports_early(i, chain[-1])), "")):
            return False
    return True


def _others(project: Project, paths: list[str], own: str) -> list[str]:
    """Any one that runs will do, so the small ones come first."""
    others = (path for path in paths if path != own and not _is_test(path, len(project.root)))
    return sorted(others, key=lambda path: len(project.all_summaries[path].words))


@cache
def _is_test(path: str, start: int) -> bool:
    return bool(TEST_FILE.search(path, start))
