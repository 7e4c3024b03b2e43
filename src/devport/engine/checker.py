"""Running the rules over one file. `lint` and `fix` are this same pass."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from devport.context import Context
from devport.engine.dispatch import rules_for_file
from devport.engine.ignores import Ignores
from devport.engine.registry import all_rules, rules_for
from devport.engine.results import Action, Result
from devport.errors import FileError
from devport.evidence import EVERY_FLAG, Evidence, Flag
from devport.files.discovery import is_code, suffix_of
from devport.findings import Dormant, Finding, Problem
from devport.fixing.edits import Mark
from devport.index.project import Project
from devport.rule import Hazard, Rule, UnusedIgnore
from devport.semantic.summary import summary_of_broken
from devport.settings import Settings
from devport.syntax.parsing import TOO_DEEP, load, parse
from devport.syntax.plain import PlainText
from devport.syntax.source import Source
from devport.syntax.tree import Module

MAX_SHOWN_CHARACTERS = 400


class Found(NamedTuple):
    rule: type[Rule]
    hazard: Hazard


def check_file(
    path: str, project: Project, settings: Settings, action: Action, evidence: Evidence
) -> Result:
    if action is Action.SURVEY:
        return _survey(path, project, settings, evidence)
    result = _check_safely(Context(path, project, settings, evidence), action)
    taken = {rule.assumption(project, path, settings) for rule in rules_for(settings)}
    return result._replace(assumptions=tuple(sorted(filter(None, taken))))


def _check_safely(context: Context, action: Action) -> Result:
    path = context.path
    try:
        return _check(context, action)
    except FileError as error:
        return Result([], [], problem=Problem(Path(path), str(error), error.line, error.cell))
    except RecursionError:
        return Result([], [], problem=Problem(Path(path), TOO_DEEP))
    except Exception as error:
        message = f"met a fault in devport ({error!r}) and is left as it is; please report this"
        return Result([], [], problem=Problem(Path(path), message), is_fluke=True)


def _survey(path: str, project: Project, settings: Settings, evidence: Evidence) -> Result:
    """What a fix did not look at: the upgrade rules, and the code behind flags."""
    upgrades = check_file(path, project, settings.for_unselected_upgrade, Action.LINT, evidence)
    evidence = evidence._replace(flags_on=frozenset([EVERY_FLAG]))
    behind = check_file(path, project, settings.without_upgrade, Action.LINT, evidence)
    return Result(upgrades.left, [], problem=upgrades.problem, dormant=behind.dormant)


def _check(context: Context, action: Action) -> Result:
    rules = rules_for_file(context)
    converter = next((rule for rule in rules if rule.converts_files), None)
    if converter and (result := _convert(context, converter, action)):
        return result
    rules = {rule: words for rule, words in rules.items() if rule is not converter}
    if codes := context.evidence.codes:
        rules = {rule: words for rule, words in rules.items() if rule.code in codes}
    if not rules or action is Action.CONVERT:
        return Result([], [])
    module = context.module if is_code(context.path) else None
    reader = PlainText if any(rule.reads_manifests_with for rule in rules) else Source
    source = module.source if module else reader(context.project.data(context.path))
    for text, error in source.broken_cells.items():
        cell = summary_of_broken(text.decode())
        named = (rule for rule in rules if any(word in (rule.names or ()) for word in cell.words))
        if any(rule.concerns_broken_file(cell) for rule in named):
            raise error
    ignores = Ignores(source, module)
    found = [
        Found(rule, hazard)
        for rule, words in rules.items()
        for hazard in _hazards(rule(context), words, source, module)
        if not ignores.silences(hazard, rule.code, rule.name)
    ]
    if UnusedIgnore in rules and action is not Action.ADD_IGNORES:
        found += [Found(UnusedIgnore, each) for each in ignores.unused(_unjudged(context))]
    found.sort(key=lambda each: _outermost_first(source, each.hazard))
    findings = [finding_of(context.path, source, *each) for each in found]
    if action is Action.ADD_IGNORES and suffix_of(context.path) != ".json":
        wanted = [n for n, each in enumerate(found) if not each.rule.reads_manifests_with]
        if comments := list(
            ignores.additions([(found[n].hazard, findings[n].code) for n in wanted])
        ):
            return Result([], [findings[n] for n in wanted], (source.data, source.edited(comments)))
    elif action is Action.FIX and module:
        return apply_hazards(module, [each.hazard for each in found], findings, context)
    if EVERY_FLAG in context.evidence.flags_on:
        return Result([], [], dormant=tuple(_dormant(context, found, findings)))
    return Result(findings, [])


def _dormant(
    context: Context, found: list[Found], findings: list[Finding]
) -> Iterator[tuple[Flag, Dormant]]:
    for (kind, (node, *_)), at in zip(found, findings, strict=True):
        if isinstance(node, ast.AST) and (flag := (rule := kind(context)).flag_over(node)):
            label, subject = f"`{flag.option}`", rule.subject_of(node)
            yield flag, Dormant(at.path, at.line, at.code, label, at.message, at.cell, subject)


def _convert(context: Context, rule: type[Rule], action: Action) -> Result | None:
    source = load(context.path, context.project.data(context.path))
    try:
        parse(source)
    except FileError as error:
        from devport.syntax.python2 import converted

        if data := converted(source):
            line = error.line or 1
            hazard = Hazard((source.line_starts[line - 1], source.end_of_line(line)), rule.summary)
            finding = replace(finding_of(context.path, source, rule, hazard), fix="safe")
            is_done = action is Action.CONVERT
            return Result([], [finding], (source.data, data)) if is_done else Result([finding], [])
        raise
    return None


def _hazards(
    rule: Rule, words: list[str], source: Source, module: Module | None
) -> Iterator[Hazard]:
    if rule.reads_manifests_with:
        yield from rule.check_manifest()
        return
    if module is None:
        yield from rule.check_config(source.text)
        return
    seen = set()
    for node in rule.candidates(module, words):
        for hazard in rule.check(node) if isinstance(node, rule.node_types) else ():
            if hazard.where not in seen:
                seen.add(hazard.where)
                yield hazard


def _unjudged(context: Context) -> list[str]:
    ignored = context.settings.ignored_in(context.path)
    return [
        word
        for rule in all_rules()
        if rule.code.startswith(ignored) or not rule.applies(context.settings)
        for word in (rule.code, rule.name)
    ]


def apply_hazards(
    module: Module, hazards: list[Hazard], findings: list[Finding], context: Context
) -> Result:
    allowed = ("safe", "unsafe") if context.settings.unsafe_fixes else ("safe",)
    fixes = {i: hazards[i].edits for i, finding in enumerate(findings) if finding.fix in allowed}
    if not fixes:
        return Result(findings, [])
    from devport.fixing.apply import apply_fixes

    data, applied, refused = apply_fixes(module, fixes, context.project)
    if data != module.source.data:
        marks = frozenset(e.what for index in applied for e in fixes[index] if isinstance(e, Mark))
        fixed = [findings[index] for index in applied]
        return Result([], fixed, (module.source.data, data), marks=marks)
    for index, reason in refused.items():
        message = f"{findings[index].message} (no fix: {reason})"
        findings[index] = replace(findings[index], fix=None, message=message)
    return Result(findings, [])


def _span(source: Source, hazard: Hazard) -> tuple[int, int]:
    return source.span(hazard.where) if isinstance(hazard.where, ast.AST) else hazard.where


def _outermost_first(source: Source, hazard: Hazard) -> tuple[int, int]:
    start, end = _span(source, hazard)
    return start, -end


def finding_of(path: str, source: Source, rule: type[Rule], hazard: Hazard) -> Finding:
    start, end = _span(source, hazard)
    callee = getattr(hazard.where, "func", None)
    if isinstance(callee, ast.Attribute) and not _is_plain(callee, source):
        start = max(start, source.span(callee)[1] - len(callee.attr.encode()))
    if hasattr(hazard.where, "body") and isinstance(hazard.where, ast.stmt):
        end = source.end_of_line(hazard.where.lineno)
    first, last = source.position(start), source.position(end)
    shown = source.shown_line(start)[: MAX_SHOWN_CHARACTERS * 4]
    return Finding(
        Path(path),
        first.line,
        first.column,
        last.line,
        last.column,
        rule.code,
        hazard.message,
        shown.decode(errors="replace")[:MAX_SHOWN_CHARACTERS],
        ("safe" if hazard.is_safe else "unsafe") if hazard.edits else None,
        first.cell,
    )


def _is_plain(callee: ast.Attribute, source: Source) -> bool:
    """A finding on `a.b()` starts at `a`; one at the end of a long chain, at its method."""
    return bool(re.fullmatch(rb"[\w.]+", source.of(callee)))
