"""The sets of edits that may get a run past its fault, the likeliest first."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from devport import runner
from devport.checker import Found, apply_hazards, finding_of
from devport.errors import FileError
from devport.evidence import Evidence, Failure, Switch
from devport.findings import Change, Finding
from devport.interpreter import room_for_trees
from devport.results import Action
from devport.syntax.tree import Module, module_of, start_of
from devport.targets import Targets
from devport.verify.diagnosis import Diagnosis, Remedy
from devport.verify.run import Frame, Raised

from .twins import twins_of


class Attempt(NamedTuple):
    changes: Sequence[Change]
    switches_on: frozenset[str] = frozenset()


class Options(NamedTuple):
    attempts: list[Attempt]
    findings: list[Finding]  # what the rules know of the fault, whether or not they can mend it


def options_for(
    errors: Sequence[Raised], arguments: Sequence[str], targets: Targets, evidence: Evidence
) -> Options:
    with room_for_trees():
        diagnosis = Diagnosis(targets, evidence)
        failures = list(diagnosis.failures(errors))
        remedies = [remedy for failure in failures for remedy in diagnosis.remedies(failure)]
        attempts = [each for remedy in remedies for each in _variants(remedy, diagnosis)]
        last = (remedy for failure in failures[:1] for remedy in diagnosis.last_resorts(failure))
        attempts += [Attempt(list(_changes(each.found, diagnosis))) for each in last]
        findings = [_finding(each) for remedy in remedies for each in remedy.found]
    if any(each.device_rule for each in failures):
        attempts[:0] = _behind_switches(failures, arguments, targets, evidence)
    distinct = {tuple(change.after for change in each.changes): each for each in attempts}
    return Options([each for each in distinct.values() if each.changes], findings)


def attempts_at(frame: Frame, error: str, targets: Targets, evidence: Evidence) -> list[Attempt]:
    """For a fault that raised nothing, and that a comparison of values has placed."""
    with room_for_trees():
        diagnosis = Diagnosis(targets, evidence)
        failures = diagnosis.failures_in(frame, error)
        remedies = [remedy for failure in failures for remedy in diagnosis.remedies(failure)]
        attempts = [Attempt(list(_changes(remedy.found, diagnosis))) for remedy in remedies]
    return [attempt for attempt in attempts if attempt.changes]


def _variants(remedy: Remedy, diagnosis: Diagnosis) -> Iterator[Attempt]:
    """With its twins, alone, and in the form that suits other values too."""
    failure = remedy.failure

    def same_rule(other: Failure) -> list[Found]:
        found = (each for each in diagnosis.remedies(other) if each.rule is remedy.rule)
        return next((each.found for each in found), [])

    project = diagnosis.context(module_of(failure.node).path).project
    twins = [
        each
        for twin in twins_of(failure, project)
        if diagnosis.owns(twin.node)
        for each in same_rule(twin)
    ]
    mixed = same_rule(failure._replace(is_mixed=True))
    for found in ([*remedy.found, *twins], remedy.found, mixed):
        yield Attempt(list(_changes(found, diagnosis)))


def _changes(found: Sequence[Found], diagnosis: Diagnosis) -> Iterator[Change]:
    by_module: dict[Module, dict[ast.AST, Found]] = {}
    for each in found:
        by_module.setdefault(module_of(_node(each)), {}).setdefault(_node(each), each)
    for module, by_node in by_module.items():
        ordered = [by_node[node] for node in sorted(by_node, key=start_of)]
        hazards, findings = [each.hazard for each in ordered], list(map(_finding, ordered))
        try:
            result = apply_hazards(module, hazards, findings, diagnosis.context(module.path))
        except FileError:
            continue
        if result.change:
            yield Change(findings[0].path, *result.change, tuple(result.fixed))


def _node(found: Found) -> ast.AST:
    assert isinstance(found.hazard.where, ast.AST)
    return found.hazard.where


def _finding(found: Found) -> Finding:
    module = module_of(_node(found))
    return finding_of(module.path, module.source, *found)


def _behind_switches(
    failures: Sequence[Failure], arguments: Sequence[str], targets: Targets, evidence: Evidence
) -> Iterator[Attempt]:
    """Port what `fix` left behind a switch, if the run failed there or was given that option."""
    lines = {(module_of(each.node).path, start_of(each.node)[0]) for each in failures}
    flags = {each.partition("=")[0] for each in arguments}
    places = runner.dormant_by_switch(targets)

    def is_on(switch: Switch) -> bool:
        return any((str(each.path), each.line) in lines for each in places[switch])

    given = [each for each in places if each.label.strip("`") in flags]
    for switch in dict.fromkeys([*filter(is_on, places), *given]):
        turned_on = evidence._replace(switches_on=evidence.switches_on | switch.names)
        yield Attempt(runner.run(targets, Action.FIX, evidence=turned_on).changes, switch.names)
