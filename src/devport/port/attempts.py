"""The sets of edits that may get a run past its fault, the likeliest first."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from devport.engine import runner
from devport.engine.checker import Found, apply_hazards, finding_of
from devport.engine.interpreter import room_for_trees
from devport.engine.results import Action
from devport.engine.targets import Targets
from devport.errors import FileError
from devport.evidence import Evidence, Failure, Flag
from devport.findings import Change, Finding
from devport.port.similar_sites import similar_sites
from devport.syntax.tree import Module, module_of, start_of
from devport.verify.diagnosis import CandidateFix, Diagnosis
from devport.verify.run import Frame, Raised


class Attempt(NamedTuple):
    changes: Sequence[Change]
    flags_on: frozenset[str] = frozenset()


class Options(NamedTuple):
    attempts: list[Attempt]
    findings: list[Finding]  # what the rules know of the fault, whether or not they can fix it


def options_for(
    errors: Sequence[Raised], arguments: Sequence[str], targets: Targets, evidence: Evidence
) -> Options:
    with room_for_trees():
        diagnosis = Diagnosis(targets, evidence)
        failures = list(diagnosis.failures(errors))
        fixes = [fix for failure in failures for fix in diagnosis.candidate_fixes(failure)]
        attempts = [attempt for fix in fixes for attempt in _variants(fix, diagnosis)]
        last = (fix for failure in failures[:1] for fix in diagnosis.last_resorts(failure))
        attempts += [_attempt(fix.found, diagnosis) for fix in last]
        findings = [_finding(found) for fix in fixes for found in fix.found]
    if any(failure.device_rule for failure in failures):
        attempts[:0] = _behind_flags(failures, arguments, targets, evidence)
    distinct = {tuple(change.after for change in attempt.changes): attempt for attempt in attempts}
    return Options([attempt for attempt in distinct.values() if attempt.changes], findings)


def attempts_at(frame: Frame, error: str, targets: Targets, evidence: Evidence) -> list[Attempt]:
    """For a fault that raised nothing, and that a comparison of values has placed."""
    with room_for_trees():
        diagnosis = Diagnosis(targets, evidence)
        failures = diagnosis.failures_in(frame, error)
        fixes = (fix for failure in failures for fix in diagnosis.candidate_fixes(failure))
        attempts = [_attempt(fix.found, diagnosis) for fix in fixes]
    return [attempt for attempt in attempts if attempt.changes]


def _variants(candidate: CandidateFix, diagnosis: Diagnosis) -> Iterator[Attempt]:
    """With similar sites, alone, and in the form that suits other values too."""
    failure = candidate.failure

    def same_rule(other: Failure) -> list[Found]:
        found = (fix for fix in diagnosis.candidate_fixes(other) if fix.rule is candidate.rule)
        return next((fix.found for fix in found), [])

    project = diagnosis.context(module_of(failure.node).path).project
    similar = [
        found
        for site in similar_sites(failure, project)
        if diagnosis.owns(site.node)
        for found in same_rule(site)
    ]
    mixed = same_rule(failure._replace(is_mixed=True))
    for found in ([*candidate.found, *similar], candidate.found, mixed):
        yield _attempt(found, diagnosis)


def _attempt(found: Sequence[Found], diagnosis: Diagnosis) -> Attempt:
    changes = []
    by_module: dict[Module, dict[ast.AST, Found]] = {}
    for item in found:
        by_module.setdefault(module_of(_node(item)), {}).setdefault(_node(item), item)
    for module, by_node in by_module.items():
        ordered = [by_node[node] for node in sorted(by_node, key=start_of)]
        hazards, findings = [item.hazard for item in ordered], list(map(_finding, ordered))
        try:
            result = apply_hazards(module, hazards, findings, diagnosis.context(module.path))
        except FileError:
            continue
        if result.change:
            changes.append(Change(findings[0].path, *result.change, tuple(result.fixed)))
    return Attempt(changes)


def _node(found: Found) -> ast.AST:
    assert isinstance(found.hazard.where, ast.AST)
    return found.hazard.where


def _finding(found: Found) -> Finding:
    module = module_of(_node(found))
    return finding_of(module.path, module.source, *found)


def _behind_flags(
    failures: Sequence[Failure], arguments: Sequence[str], targets: Targets, evidence: Evidence
) -> Iterator[Attempt]:
    """Port what `fix` left behind a flag, if the run failed there or was given that option."""
    lines = {(module_of(failure.node).path, start_of(failure.node)[0]) for failure in failures}
    flags = {argument.partition("=")[0] for argument in arguments}
    places = runner.dormant_by_flag(targets)

    def is_on(flag: Flag) -> bool:
        return any((str(place.path), place.line) in lines for place in places[flag])

    given = [flag for flag in places if flag.option in flags]
    for flag in dict.fromkeys([*filter(is_on, places), *given]):
        turned_on = evidence._replace(flags_on=evidence.flags_on | flag.names)
        yield Attempt(runner.run(targets, Action.FIX, evidence=turned_on).changes, flag.names)
