"""Whether code can run on a given machine. A guard is nothing but a branch that cannot."""

import ast
import re
from typing import TYPE_CHECKING

from devport.analysis.branches import conditions_on, handlers_over, within_scope
from devport.analysis.calls import is_method
from devport.analysis.names import argument, called_word
from devport.analysis.project import module_name
from devport.analysis.tree import (
    Function,
    Module,
    block_of,
    inner_scope,
    lineage,
    module_of,
    parent,
    scope_of,
    walk,
    word_of,
)
from devport_codemods import helpers
from devport_codemods.analysis import exits
from devport_codemods.analysis.exits import GPU_ERRORS, Errors
from devport_codemods.analysis.relevance import may_concern_gpu
from devport_codemods.analysis.values import ANYTHING, Cause, Value, is_gpu_device

if TYPE_CHECKING:
    from devport_codemods.analysis.world import World

Declaration = Function | ast.ClassDef
MAX_CALLERS_DEEP = 8
FOR_GPU_ONLY = re.compile(
    r"(?i)(require|need|only|skip_?(if|unless)_?(no|not)|skip_?unless)\w*(cuda|gpu)\w*"
    r"|(cuda|gpu)_?(only|test|required)|(multi_?)?(cuda|gpu)"
)
MAY_STOP = re.compile(r"(?i)cuda|gpu|require|ensure|exit|die|abort|fail|fatal")
CALLED_BY_OTHERS = re.compile(r"__\w+__|forward|backward|main|test.*|run|setUp\w*")
HAS_GUARDS = re.compile(rb"(?i)cuda|gpu|amp|apex|_available|except")
TEST_FILE = re.compile(r"(^|[\\/])(tests?[\\/]|test_[^\\/]*$|conftest\.py$)|_test\.py$")


class Reach:
    def __init__(self, world: "World") -> None:
        self._world = world
        self._scanned: dict[int, int] = {}
        self._stops: dict[int, int] = {}
        self._entered: dict[tuple[object, int], bool] = {}
        self._depth = 0

    def verdict(self, test: ast.expr) -> bool | None:
        return self.value_of_test(test).verdict()

    def value_of_test(self, test: ast.expr) -> Value:
        """Following one value meets other tests, and those more. Only likely ones are followed."""
        world = self._world
        is_incidental = world.value.is_busy or world.places.is_busy
        return ANYTHING if is_incidental and not may_concern_gpu(test) else world.value(test)

    def runs(self, node: ast.AST, errors: Errors = GPU_ERRORS, is_direct: bool = True) -> bool:
        """Whether `node` can run, with no `try` around it that copes with `errors`."""
        if not self.runs_in_its_function(node):
            return False
        if any(exits.falls_back(each, errors, is_direct) for each in handlers_over(node)):
            return False
        owner = parent(list(within_scope(node))[-1])
        if isinstance(owner, Declaration) and not _is_in_body(node, owner):
            return self.runs(owner, errors, is_direct)
        return self._is_entered(
            owner if isinstance(owner, Declaration) else module_of(node), errors
        )

    def runs_in_its_function(self, node: ast.AST) -> bool:
        for each in reversed(list(within_scope(node))):
            if isinstance(each, ast.stmt) and self._is_cut_off(*block_of(each)):
                return False
            if isinstance(each, ast.match_case) and self._is_case_for_gpu(each):
                return False
            if any(self.verdict(test) is (not holds) for test, holds in conditions_on(each)):
                return False
        return True

    def _is_case_for_gpu(self, case: ast.match_case) -> bool:
        if not isinstance(case.pattern, ast.MatchValue):
            return False
        subject = self._world.value(parent(case).subject)
        return is_gpu_device(word_of(case.pattern.value)) and not subject.may_be(is_gpu_device)

    def _is_cut_off(self, block: list[ast.stmt], index: int) -> bool:
        """Whether control stops before this statement. Each block is scanned once."""
        key = id(block)
        while key not in self._stops and (position := self._scanned.get(key, 0)) < index:
            self._scanned[key] = len(block)  # for questions that this one leads to
            if self._stops_at(block[position]):
                self._stops[key] = position
            self._scanned[key] = position + 1
        return self._stops.get(key, index) < index

    def never_finishes(self, block: list[ast.stmt]) -> bool:
        return self._is_cut_off(block, len(block))

    def _stops_at(self, statement: ast.stmt) -> bool:
        match statement:
            case ast.If(test=test, body=body, orelse=orelse):
                stops = self.never_finishes(body), self.never_finishes(orelse)
                if all(stops) or not any(stops):
                    return all(stops)
                value = self.value_of_test(test)
                # Code that insists on a switch is meant to be run with that switch on.
                insists = value.cause is Cause.SWITCH and exits.fails((orelse, body)[stops[0]][-1])
                return value.verdict() is stops[0] and not insists
            case ast.Assert(test=test) if not exits.fails(statement):
                if not re.search(rb"(?i)cuda|gpu|device", module_of(test).source.of(test)):
                    return False
                value = self._world.value(test)
                return value.cause is Cause.CHECK and value.verdict() is False
            case ast.With(body=body):
                return self.never_finishes(body) and not exits.fails(body[-1])
            case ast.Expr(value=ast.Call() as call) if MAY_STOP.search(called_word(call)):
                if not exits.leaves(statement):
                    return any(map(self._never_returns, self._world.symbols.callees(call, False)))
        return exits.leaves(statement)

    def _never_returns(self, function: Function) -> bool:
        returns = inner_scope(function).returns
        is_abstract = (
            len(function.body) <= 2 and is_method(function) and exits.fails(function.body[-1])
        )
        stops = not is_abstract and self.never_finishes(function.body)
        return stops and not any(map(self.runs_in_its_function, returns))

    def _is_entered(self, owner: Declaration | Module, errors: Errors) -> bool:
        key = owner, id(errors)
        if key not in self._entered:
            if self._depth > MAX_CALLERS_DEEP:
                return True
            self._entered[key] = True
            self._depth += 1
            try:
                is_module = isinstance(owner, Module)
                self._entered[key] = (self._is_imported if is_module else self._is_used)(
                    owner, errors
                )  # type: ignore[arg-type]
            finally:
                self._depth -= 1
        return self._entered[key]

    def _is_used(self, declaration: Declaration, errors: Errors) -> bool:
        if helpers.recognise(declaration) or not self.runs(declaration, errors, is_direct=False):
            return False
        if any(map(self._skips, [*declaration.decorator_list, *_marks(declaration)])):
            return False
        if isinstance(declaration, ast.ClassDef):
            preparing = (
                inner_scope(declaration).bindings.get(n, []) for n in ("setUp", "setUpClass")
            )
            if any(
                isinstance(f, Function) and self._never_returns(f)
                for each in preparing
                for f in each
            ):
                return False
        elif declaration.name == "pin_memory":
            return False  # the hook of a DataLoader, which calls it only if there is a GPU
        if CALLED_BY_OTHERS.fullmatch(declaration.name) and declaration.name != "main":
            return True
        return self._is_referred_to(declaration, errors)

    def _is_referred_to(self, declaration: Declaration, errors: Errors) -> bool:
        """What nothing refers to is an entry point. What only guarded code refers to is guarded."""
        symbols, own = self._world.symbols, module_of(declaration)

        def runs_in(module: Module) -> list[bool]:
            references = symbols.references_in(module, declaration)
            outside = [each for each in references if declaration not in lineage(each)]
            is_called = any(self.runs(each, errors, is_direct=False) for each in outside)
            return [is_called] if outside else []

        verdicts = runs_in(own)
        if any(verdicts):
            return True
        others = self._possible_guards(symbols.files_naming(declaration), own)
        for module in self._world.project.modules(others or []):
            verdicts += runs_in(module)
            if any(verdicts):
                return True
        return others is None or not verdicts

    def _is_imported(self, module: Module, errors: Errors) -> bool:
        if any(map(self._skips, _marks(module.tree))):
            return False
        if b"__main__" in module.source.text:
            return True
        project, seen = self._world.project, False
        importers = self._possible_guards(project.importers(module.path), module)
        for importer in project.modules(importers or []):
            for node in importer.nodes_near(re.escape(module_name(module.path)).encode()):
                if isinstance(node, ast.alias) and module.path in project.files_imported_by(node):
                    seen = True
                    if self.runs(node, errors, is_direct=False):
                        return True
        return not seen

    def _possible_guards(self, paths: list[str], own: Module) -> list[str] | None:
        """The other files among `paths`, or None if one of them plainly guards nothing."""
        project = self._world.project
        others = [
            p for p in paths if p != own.path and not TEST_FILE.search(p[len(project.root) :])
        ]
        is_plain = len(others) > project.max_files or not all(
            HAS_GUARDS.search(project.text(p)) for p in others
        )
        return None if is_plain else others

    def _skips(self, mark: ast.expr) -> bool:
        """Whether a decorator or a pytest mark skips the test on this machine."""
        word = called_word(mark) or word_of(mark)
        if isinstance(mark, ast.Call) and word.lower() in ("skipif", "skipunless", "skip_if"):
            condition = argument(mark, "condition", 0)
            return bool(condition) and self.verdict(condition) is ("nless" not in word)  # type: ignore[arg-type]
        if FOR_GPU_ONLY.fullmatch(word):
            return True
        if not re.search(r"(?i)skip|require|need|only|mark", word):
            return False
        named = mark.func if isinstance(mark, ast.Call) else mark
        made = (node for root in self._world.places.roots(named) for node in walk(root))
        return any(
            self._skips(each)
            for each in made
            if "skip" in called_word(each).lower() and each is not mark
        )  # type: ignore[arg-type]


def _is_in_body(node: ast.AST, declaration: Declaration) -> bool:
    return isinstance(list(within_scope(node))[-1], ast.stmt) and scope_of(node) is not scope_of(
        declaration
    )


def _marks(owner: ast.AST) -> list[ast.expr]:
    bindings = (
        [] if isinstance(owner, Function) else inner_scope(owner).bindings.get("pytestmark", [])
    )
    values = [getattr(parent(each), "value", None) for each in bindings]
    return [mark for value in values if value for mark in getattr(value, "elts", [value])]
