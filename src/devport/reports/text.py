"""Reports for a person. Text from files is never taken for markup or for terminal control."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import click

from devport.engine.registry import all_rules
from devport.files.paths import relative
from devport.findings import Dormant, Finding, Note, Problem, Report

T = TypeVar("T")
MOVE, REQUIREMENT = "DP101", "DP706"
OF_PACKAGES = {"DP702": "imports", "DP707": "uses"}


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def location(item: Finding | Problem | Note | Dormant) -> str:
    numbers = filter(None, [item.line, getattr(item, "column", None)])
    return ":".join([_file(item), *map(str, numbers)])


def _file(item: Finding | Problem | Note | Dormant) -> str:
    return printable(relative(item.path)) + (f":cell {item.cell}" if item.cell else "")


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def concise(report: Report) -> Iterator[str]:
    for finding in report.findings:
        code = click.style(finding.code, fg="red", bold=True)
        mark = click.style(" [*]", fg="cyan") if finding.fix == "safe" else ""
        place = click.style(location(finding), bold=True)
        yield f"{place}: {code}{mark} {printable(finding.message)}"


def full(report: Report) -> Iterator[str]:
    for finding, heading in zip(report.findings, concise(report), strict=True):
        line, start = finding.source_line, finding.column - 1
        end = finding.end_column - 1 if finding.end_line == finding.line else len(line)
        before, marked, whole = (
            printable(p.expandtabs(4)) for p in (line[:start], line[:end], line)
        )
        gutter = " " * len(str(finding.line))
        carets = click.style("^" * (len(marked) - len(before)), fg="red", bold=True)
        yield f"{heading}\n {finding.line} | {whole}\n {gutter} | {' ' * len(before)}{carets}\n"


def statistics(report: Report) -> Iterator[str]:
    names = {rule.code: rule.name for rule in all_rules()}
    for code, number in Counter(finding.code for finding in report.findings).most_common():
        yield f"{number:5}  {code}  {names[code]}"


def problems(report: Report) -> Iterator[str]:
    for problem in report.problems:
        error = click.style("error", fg="red", bold=True)
        yield f"{error}: {location(problem)}: {printable(problem.message)}"


def lint_summary(report: Report) -> Iterator[str]:
    yield from map(printable, report.assumptions)
    if not report.findings:
        if not report.problems:
            yield f"No hazards in {count(report.files_checked, 'file')}."
        return
    fixes = Counter(finding.fix for finding in report.findings)
    yield f"Found {count(len(report.findings), 'hazard')}."
    if fixes["safe"]:
        yield f"[*] {fixes['safe']} fixable with `devport fix`."
    if fixes["unsafe"]:
        yield f"{fixes['unsafe']} more fixable with `devport fix --unsafe-fixes`."
    if any(finding.code == REQUIREMENT for finding in report.findings):
        yield "`devport env` installs the requirements without CUDA."


def changes(report: Report) -> Iterator[str]:
    for change in report.changes:
        codes = Counter(finding.code for finding in change.fixed)
        listed = ", ".join(f"{code} x{number}" for code, number in sorted(codes.items()))
        verb, listed = ("ported", listed) if codes else ("wrote", "helpers that the port imports")
        yield f"{click.style(verb, fg='green')} {printable(relative(change.path))} ({listed})"
    if report.changes:
        yield ""


def fix_summary(report: Report) -> Iterator[str]:
    fixed = sum(len(change.fixed) for change in report.changes)
    files = sum(bool(change.fixed) for change in report.changes)
    done = f"Fixed {count(fixed, 'hazard')} in {count(files, 'file')}."
    yield click.style(done if fixed else "Nothing was changed.", bold=True)
    yield from map(printable, report.assumptions)
    if report.problems:
        yield f"{count(len(report.problems), 'file')} could not be handled."
    elif not (report.findings or report.notes):
        but = " with the default options" if report.dormant else ""
        yield f"No hazard is left{but} that reading the code can show."
        yield "To find and fix the rest, run `devport port -- python your_script.py`."
    if report.findings:
        yield click.style(f"{count(len(report.findings), 'hazard')} left, by cause:", bold=True)
    rules = {rule.code: rule for rule in all_rules()}
    for code, findings in _grouped(report.findings, lambda finding: finding.code):
        yield f"  {code} {rules[code].name} ({len(findings)}): {rules[code].suggestion}"
    if report.notes:
        yield click.style(f"\n{count(len(report.notes), 'version problem')} left:", bold=True)
        for topic, notes in _grouped(report.notes, lambda note: note.topic):
            yield f"  {topic} ({len(notes)}): {_places(notes)}"
        yield "Run `devport fix --upgrade` to fix them, or `devport lint --select AGE` for details."
    if report.dormant:
        yield click.style("\nNot ported, as they are off by default:", bold=True)
        yield from behind_flags(report.dormant)
    if report.install:
        source = printable(relative(report.install.path))
        yield ""
        yield f"{source} needs CUDA. `devport env` installs it without, and so does `devport port`."


def behind_flags(dormant: Sequence[Dormant]) -> Iterator[str]:
    for flag, hazards in _grouped(dormant, lambda hazard: hazard.switch):
        for code, alike in _grouped(hazards, lambda hazard: hazard.code):
            packages = sorted({hazard.subject for hazard in alike if code in OF_PACKAGES} - {""})
            noun = "move" if code == MOVE else f"{code} hazard"
            verb = "stays" if len(alike) == 1 else "stay"
            what = f"{count(len(alike), noun)} {verb} behind {flag}"
            what = f"{flag} {OF_PACKAGES[code]} {', '.join(packages)}" if packages else what
            yield f"  {printable(what)}: {_places(alike)}"


def _grouped(items: Iterable[T], key: Callable[[T], str]) -> list[tuple[str, list[T]]]:
    groups: dict[str, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return sorted(groups.items(), key=lambda group: group[0])


def _places(items: Sequence[Note] | Sequence[Dormant]) -> str:
    """All of them, as in `train.py:3,8, model.py:20`."""
    lines: dict[str, dict[str, None]] = {}
    for item in items:
        lines.setdefault(_file(item), {})[str(item.line)] = None
    return ", ".join(f"{file}:{','.join(numbers)}" for file, numbers in lines.items())
