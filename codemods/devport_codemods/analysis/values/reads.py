"""The value of a read: that of its definitions, less those which a GPU check rules out."""

import ast

from devport.evidence import EVERY_FLAG
from devport.index.solver import Memo
from devport.semantic.branches import conditions_over
from devport.semantic.calls import fallback_of, field_read, is_self
from devport.semantic.definitions import Definition, Kind
from devport.semantic.names import argument, called_word, text_of
from devport.syntax.tree import (
    Function,
    last_identifier,
    module_of,
    parent,
    scope_of,
    start_of,
    statement_of,
)
from devport.syntax.words import words_in
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.values.configs import configured_values
from devport_codemods.analysis.values.domain import (
    ANYTHING,
    OBJECT,
    UNKNOWN,
    Cause,
    Value,
    exactly,
    needs_gpu,
    union,
)
from devport_codemods.analysis.values.installed import is_tried
from devport_codemods.analysis.values.machine import TOPIC
from devport_codemods.analysis.values.protocols import Parts
from devport_codemods.data.torch_api import is_torch
from devport_codemods.templates import device_helpers

OFF = exactly(False, Cause.FLAG)


class Reads:
    """This gives the value of a variable, a field or a call from its definitions."""

    def __init__(self, interpreter: Parts) -> None:
        self._interpreter = interpreter
        self._machine = interpreter.machine
        self.definitions = Memo(interpreter.solver, self._definitions)

    def value(self, read: ast.AST) -> Value:
        word, has_packages = _name_of(read), self._machine.has_packages
        if has_packages is not None and is_tried(read, self._interpreter.project):
            return exactly(OBJECT if has_packages else None, Cause.CHECK)
        if has_packages and word == "is_xformers_available":
            return exactly(True, Cause.CHECK)
        definitions = self.definitions(read)
        values = [self._defined(definition, word) for definition in definitions]
        if not (values := values + self.configured(read)):
            return self._from_outside(read, word)
        found = union(values).because(self._cause_of_definitions(read, definitions))
        is_predicate = isinstance(read, ast.Call) and heuristics.is_predicate(word)
        is_predicate = is_predicate and heuristics.is_boolean_gpu_flag(word)
        if is_predicate and UNKNOWN in found.options and not self._machine.has_gpu:
            return OFF
        if not self._interpreter.is_ported and found.may_be(needs_gpu):
            # Before the fixes, what matters is the case in which the code asks for the GPU.
            found = Value(frozenset(filter(needs_gpu, found.options)), found.cause)
        is_flag = heuristics.is_gpu_flag(word) or self._machine.takes_defaults
        return found.because(Cause.FLAG) if is_flag else found

    def _definitions(self, read: ast.AST) -> list[Definition]:
        if device_helpers.called_by(read, self._interpreter.symbols):
            return []
        runs = self._interpreter.rough_reach.runs_in_its_function
        found = [
            definition
            for definition in self._interpreter.reaching.definitions(read)
            if all(map(runs, _sites_of(definition))) and not _is_torchscripts_answer(definition)
        ]
        if len(found) < 2 or not (checks := list(filter(self._is_check, found))):
            return found
        return [
            other
            for other in found
            if other in checks or not any(self._overrides(check, other) for check in checks)
        ]

    def configured(self, read: ast.AST) -> list[Value]:
        """What the project's configuration files give for the field that is read."""
        field = field_read(read)
        if not field or not TOPIC.covers(field[1]):
            return []
        (holder, key), reaching = field, self._interpreter.reaching
        if not (values := configured_values(self._interpreter.project, key)):
            return []
        if isinstance(read, ast.Attribute) and (
            is_self(holder) or not reaching.is_settings(holder)
        ):
            return []
        found = reaching.definitions(read)
        is_assigned = {definition.kind for definition in found} == {Kind.ASSIGNMENT}
        return [] if is_assigned or any(map(self._is_check, found)) else list(map(exactly, values))

    def _defined(self, definition: Definition, word: str) -> Value:
        if definition.value is None:
            return exactly(OBJECT) if isinstance(definition.site, Function) else ANYTHING
        value = self._interpreter.value(definition.value)
        # `--evaluate` is off by default too, but the code behind it must be ported all the same.
        is_open = definition.kind in (Kind.OPTION, Kind.DEFAULT) and not value.cause
        is_about_gpu = (
            heuristics.is_gpu_flag(word) or value.may_be(needs_gpu) or "gpu" in value.options
        )
        if is_open and self._may_be_on(word):
            return union([value, ANYTHING])
        return ANYTHING if is_open and not (is_about_gpu or self._machine.takes_defaults) else value

    def _may_be_on(self, word: str) -> bool:
        if self._machine.has_accelerator and heuristics.asks_for_gpu(word):
            return True
        return not self._machine.flags_on.isdisjoint([word, EVERY_FLAG])

    def _from_outside(self, read: ast.AST, word: str) -> Value:
        if is_torch(read):
            return exactly(OBJECT) if word == "is_available" else ANYTHING
        if (
            self._machine.has_gpu
            or not heuristics.is_boolean_gpu_flag(word)
            or self._may_be_on(word)
        ):
            return ANYTHING
        is_tested = isinstance(parent(read), ast.If | ast.IfExp | ast.BoolOp | ast.UnaryOp)
        is_index, is_move = word.lower() == "gpu" and not is_tested, called_word(read) == "cuda"
        return ANYTHING if is_index or is_move else OFF

    def _is_check(self, definition: Definition) -> bool:
        """A store such as `args.cuda = args.cuda and torch.cuda.is_available()`."""
        if definition.kind is not Kind.STORE or definition.value is None:
            return False
        tests = (condition.test for condition in conditions_over(definition.site))
        relevant = (test for test in tests if "__name__" not in words_in(test))
        values = list(map(self._interpreter.rough_reach.value_of_test, relevant))
        if any(value.verdict() is None for value in values):
            return False
        return union([*values, self._interpreter.value(definition.value)]).cause is Cause.CHECK

    def _overrides(self, check: Definition, other: Definition) -> bool:
        check_path, other_path = module_of(check.site).path, module_of(other.site).path
        if other.kind is not Kind.STORE:
            return check_path == other_path or bool(self._interpreter.project.importers(other_path))
        is_of_instance = isinstance(other.site, ast.Attribute) and is_self(other.site.value)
        is_later = check_path == other_path and start_of(check.site) > start_of(other.site)
        return is_later and not is_of_instance

    def _cause_of_definitions(self, read: ast.AST, kept: list[Definition]) -> Cause:
        """A value that is given, or not given, under a check has that check for its cause."""
        found = self._interpreter.reaching.definitions(read)
        sites = (definition.site for definition in found if definition.kind is not Kind.ARGUMENT)
        tests = (condition.test for site in sites for condition in conditions_over(site))
        values = map(self._interpreter.rough_reach.value_of_test, tests)
        cause = union(value for value in values if value.verdict() is not None).cause
        is_pruned = len(kept) < len(found)
        blocks = ast.Try if self._machine.has_packages is None else ast.Try | ast.ExceptHandler
        parents = (parent(statement_of(definition.site)) for definition in found)
        is_attempted = is_pruned and any(isinstance(holder, blocks) for holder in parents)
        return Cause.CHECK if is_attempted else cause


def _sites_of(definition: Definition) -> list[ast.AST]:
    """What is unpacked from a call's result is made in another function."""
    _, site, value = definition
    return [site, value] if value and scope_of(value) is not scope_of(site) else [site]


def _name_of(read: ast.AST) -> str:
    if field := field_read(read):
        return field[1]
    variable = text_of(argument(read, None, 0)) if fallback_of(read) else ""
    return variable or called_word(read) or last_identifier(read)


def _is_torchscripts_answer(definition: Definition) -> bool:
    """A check that TorchScript cannot compile returns True there, and is a check all the same."""
    if not isinstance(getattr(definition.value, "value", None), bool):
        return False
    tests = (condition.test for condition in conditions_over(definition.site) if condition.holds)
    return "is_scripting" in map(called_word, tests)
