"""From an error that a run ended on to the rules that know it, and the edits that they offer.

What the program reported is data: it only picks among the nodes of the project's own files.
"""

import ast
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from devport.context import Context
from devport.engine.checker import Found
from devport.engine.ignores import Ignores
from devport.engine.interpreter import room_for_trees
from devport.engine.registry import rules_for
from devport.engine.targets import Targets
from devport.errors import SettingsError
from devport.evidence import NO_EVIDENCE, Description, Evidence, Failure
from devport.rule import Hazard, Rule
from devport.settings import AGE
from devport.syntax.tree import end_of, module_of, own_nodes, start_of

from .recognition import broken_rule
from .run import Frame, Raised

FIELDS = {"kind": str, "dtype": str, "class": str, "device": str, "requires_grad": bool}


class CandidateFix(NamedTuple):
    """One way to fix a failure. Its hazards may lack edits, and then only explain it."""

    failure: Failure
    rule: type[Rule]
    hazards: Sequence[Hazard]

    @property
    def found(self) -> list[Found]:
        return [Found(self.rule, hazard) for hazard in self.hazards]


class Diagnosis:
    def __init__(self, targets: Targets, evidence: Evidence = NO_EVIDENCE) -> None:
        self._targets = {target.path: target for target in targets}
        roots = {target.root for target in targets}
        self._projects = {root: targets.project(root) for root in roots}
        self._evidence = evidence

    def context(self, path: str, failures: Sequence[Failure] = ()) -> Context:
        _, root, settings = self._targets[path]
        evidence = self._evidence._replace(failures={failure.node: failure for failure in failures})
        return Context(path, self._projects[root], settings, evidence)

    def owns(self, node: ast.AST) -> bool:
        return module_of(node).path in self._targets

    def failures(self, errors: Sequence[Raised]) -> Iterator[Failure]:
        """For each of the project's own frames, the innermost first."""
        for raised in errors:
            device_rule = broken_rule(raised)
            for frame in raised.frames:
                yield from self.failures_in(frame, str(raised), device_rule)

    def failures_in(self, frame: Frame, error: str, device_rule: str = "") -> Iterator[Failure]:
        path = os.path.realpath(frame.path)
        if path not in self._targets or not path.lower().endswith(".py"):
            return
        for module in self.context(path).project.modules([path]):
            statements = module.statements_on([frame.line])
            nodes = [
                node
                for statement in statements
                for node in own_nodes(statement)
                if start_of(node)[0]
            ]
            by_span = {(*start_of(node), *end_of(node)): node for node in nodes}
            values = {by_span[s]: _checked(seen) for s, seen in frame.values if s in by_span}
            for node in _nodes_at(frame, nodes):
                yield Failure(node, error, values, device_rule)

    def rules_to_try(self, failure: Failure) -> list[type[Rule]]:
        """The rule that the table names for the error, and those that take it for theirs."""
        rules = rules_for(self._targets[module_of(failure.node).path].settings)
        return [rule for rule in rules if rule.code == failure.device_rule or rule.may_fix(failure)]

    def candidate_fixes(self, failure: Failure) -> Iterator[CandidateFix]:
        context = self.context(module_of(failure.node).path, [failure])
        for rule in self.rules_to_try(failure):
            for hazards in rule(context).candidate_fixes(failure):
                if allowed := [hazard for hazard in hazards if self._is_allowed(rule, hazard)]:
                    yield CandidateFix(failure, rule, allowed)

    def last_resorts(self, failure: Failure) -> Iterator[CandidateFix]:
        context = self.context(module_of(failure.node).path, [failure])
        for rule in self.rules_to_try(failure):
            hazards = rule(context).last_resort(failure)
            if hazards and all(self._is_allowed(rule, hazard) for hazard in hazards):
                yield CandidateFix(failure, rule, hazards)

    def _is_allowed(self, rule: type[Rule], hazard: Hazard) -> bool:
        assert isinstance(hazard.where, ast.AST)
        module = module_of(hazard.where)
        target = self._targets.get(module.path)
        if target is None or rule.code.startswith(target.settings.ignored_in(module.path)):
            return False
        return not Ignores(module.source, module).silences(hazard, rule.code, rule.name)


def upgrade_fix_for(errors: Sequence[Raised]) -> CandidateFix | None:
    paths = {frame.path for error in errors for frame in error.frames if os.path.isfile(frame.path)}
    with suppress(SettingsError), room_for_trees():
        diagnosis = Diagnosis(Targets.of(sorted(paths), {"select": [AGE]}))
        return next(
            (
                r
                for failure in diagnosis.failures(errors)
                for r in diagnosis.candidate_fixes(failure)
            ),
            None,
        )
    return None


def _nodes_at(frame: Frame, nodes: list[ast.AST]) -> list[ast.AST]:
    """With only a line to go by, those that are alone of their kind on it."""
    if frame.span is None:
        on_line = [node for node in nodes if start_of(node)[0] == frame.line]
        kinds = list(map(type, on_line))
        return [node for node in on_line if kinds.count(type(node)) == 1]
    ending = [node for node in nodes if end_of(node) == frame.span[2:]]
    exact = [node for node in ending if start_of(node) == frame.span[:2]]
    # A method's call that runs over several lines is said to start at its name.
    calls: list[ast.AST] = [node for node in ending if isinstance(node, ast.Call | ast.Attribute)]
    return exact[-1:] or calls[-1:] or nodes[:1]


def _checked(seen: Any) -> Description:
    given = seen if isinstance(seen, dict) else {}
    description = {key: given[key] for key in FIELDS if type(given.get(key)) is FIELDS[key]}
    shape = given.get("shape")
    if isinstance(shape, list) and all(type(size) is int for size in shape):
        description["shape"] = shape
    return description
