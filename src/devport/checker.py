"""Running the rules over one file. `lint` and `fix` are this same pass."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import NamedTuple

from devport.analysis.project import Project
from devport.analysis.tree import Module, own_nodes
from devport.errors import FileError
from devport.files.discovery import CODE_SUFFIXES
from devport.files.parsing import TOO_DEEP
from devport.files.source import Source
from devport.findings import Finding, Problem
from devport.ignores import Ignores
from devport.rule import Context, Hazard, Rule, Trigger, UnusedIgnore, all_rules
from devport.settings import Settings

MAX_SHOWN_CHARACTERS = 400


class Action(Enum):
    LINT = auto()
    FIX = auto()
    ADD_IGNORES = auto()


class Result(NamedTuple):
    """If the file changed, its findings must be sought again."""

    left: list[Finding]
    fixed: list[Finding]
    change: tuple[bytes, bytes] | None = None
    problem: Problem | None = None


class Found(NamedTuple):
    rule: type[Rule]
    hazard: Hazard


def check_file(path: str, project: Project, settings: Settings, action: Action) -> Result:
    try:
        return _check(Context(path, project, settings), action)
    except FileError as error:
        return Result([], [], problem=Problem(Path(path), str(error), error.line, error.cell))
    except RecursionError:
        return Result([], [], problem=Problem(Path(path), TOO_DEEP))
    except Exception as error:
        message = f"met a fault in devport ({error!r}) and is left as it is; please report this"
        return Result([], [], problem=Problem(Path(path), message))


def triggered(path: str, project: Project, settings: Settings) -> dict[type[Rule], list[Trigger]]:
    is_code = path.endswith(CODE_SUFFIXES)
    # A data file that is too large or unreadable is no concern of ours.
    text = project.code(path) if is_code else project.text(path)
    if is_code and b"\0" in text:
        project.parse(path)
    holds = cache(lambda word: word.encode() in text)
    ignored = settings.ignored_in(path)
    found = {
        rule: [trigger for trigger in rule.triggers if trigger.is_in(text, holds)]
        for rule in _applying(settings)
        if rule.reads_config_files != is_code and not rule.code.startswith(ignored)
    }
    return {rule: triggers for rule, triggers in found.items() if triggers}


@cache
def _applying(settings: Settings) -> list[type[Rule]]:
    return [rule for rule in all_rules() if rule.applies(settings)]


def _check(context: Context, action: Action) -> Result:
    rules = triggered(context.path, context.project, context.settings)
    if not rules:
        return Result([], [])
    module = context.module if context.path.endswith(CODE_SUFFIXES) else None
    source = module.source if module else Source(context.project.data(context.path))
    ignores = Ignores(source, module)
    found = [
        Found(rule, hazard)
        for rule, triggers in rules.items()
        for hazard in _hazards(rule(context), triggers, source, module)
        if not ignores.silences(hazard, rule.code, rule.name)
    ]
    if UnusedIgnore in rules and action is not Action.ADD_IGNORES:
        found += [Found(UnusedIgnore, each) for each in ignores.unused(_unjudged(context))]
    found.sort(key=lambda each: _outermost_first(source, each.hazard))
    findings = [_finding(context.path, source, *each) for each in found]
    if action is Action.ADD_IGNORES and not context.path.endswith(".json"):
        if comments := list(ignores.additions([(f.hazard, f.rule.code) for f in found])):
            return Result([], findings, (source.data, source.edited(comments)))
    elif action is Action.FIX and module:
        return _fix(module, [each.hazard for each in found], findings, context.settings)
    return Result(findings, [])


def _hazards(
    rule: Rule, triggers: list[Trigger], source: Source, module: Module | None
) -> Iterator[Hazard]:
    if module is None:
        yield from rule.check_config(source.text)
        return
    lines = {line for trigger in triggers for line in module.lines_matching(trigger.pattern)}
    for statement in module.statements_on(sorted(lines)):
        for alias in _aliases(statement):
            lines.update(module.lines_matching(re.escape(alias.encode()) + rb"\b"))
    seen = set()
    for statement in module.statements_on(sorted(lines)):
        for node in own_nodes(statement):
            for hazard in rule.check(node) if isinstance(node, rule.node_types) else ():
                if hazard.where not in seen:
                    seen.add(hazard.where)
                    yield hazard


def _aliases(statement: ast.stmt) -> list[str]:
    """The other names under which a trigger goes from here on."""
    match statement:
        case ast.Import(names=names) | ast.ImportFrom(names=names):
            return [
                each.asname or each.name for each in names if "." not in (each.asname or each.name)
            ]
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Attribute()):
            return [name]
    return []


def _unjudged(context: Context) -> list[str]:
    ignored = context.settings.ignored_in(context.path)
    return [
        word
        for rule in all_rules()
        if rule.code.startswith(ignored) or not rule.applies(context.settings)
        for word in (rule.code, rule.name)
    ]


def _fix(
    module: Module, hazards: list[Hazard], findings: list[Finding], settings: Settings
) -> Result:
    allowed = ("safe", "unsafe") if settings.unsafe_fixes else ("safe",)
    fixes = {i: hazards[i].edits for i, finding in enumerate(findings) if finding.fix in allowed}
    if not fixes:
        return Result(findings, [])
    from devport.fixing.apply import apply_fixes

    data, applied, refused = apply_fixes(module, fixes)
    if data != module.source.data:
        return Result([], [findings[index] for index in applied], (module.source.data, data))
    for index, reason in refused.items():
        message = f"{findings[index].message} (no fix: {reason})"
        findings[index] = replace(findings[index], fix=None, message=message)
    return Result(findings, [])


def _span(source: Source, hazard: Hazard) -> tuple[int, int]:
    return source.span(hazard.where) if isinstance(hazard.where, ast.AST) else hazard.where


def _outermost_first(source: Source, hazard: Hazard) -> tuple[int, int]:
    start, end = _span(source, hazard)
    return start, -end


def _finding(path: str, source: Source, rule: type[Rule], hazard: Hazard) -> Finding:
    start, end = _span(source, hazard)
    callee = getattr(hazard.where, "func", None)
    if isinstance(callee, ast.Attribute) and not _is_plain(callee, source):
        start = max(start, source.span(callee)[1] - len(callee.attr.encode()))
    if hasattr(hazard.where, "body") and isinstance(hazard.where, ast.stmt):
        end = source.end_of_line(hazard.where.lineno)
    first, last = source.position(start), source.position(end)
    shown = source.line(source.line_at(start))[: MAX_SHOWN_CHARACTERS * 4]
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
