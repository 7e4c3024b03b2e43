"""Put faults and differences into words. They go to stderr; stdout belongs to the command."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from devport import api
from devport.errors import SettingsError
from devport.files.paths import relative
from devport.findings import Finding
from devport.reports.text import printable
from devport.runtime.comparison.records import Place
from devport_codemods.data.known_errors import ErrorKind

from .diagnosis import upgrade_fix_for
from .faults import Fault
from .recognition import lookup
from .run import Line, Raised
from .source import read_from, text_of
from .traces import Difference, Operation

INDENT = "    "
# A run shows that a device was CUDA, but not how it was spelled; `lint` may see that.
SPELLINGS = ("DP101", "DP102", "DP103", "DP104", "DP107", "DP109", "DP201")


def say(text: str) -> None:
    click.echo(printable(text), err=True)


def place(line: Line | Place | None) -> str:
    if line is None:
        return "an unknown line"
    is_near = line.path.is_absolute() and "site-packages" not in line.path.parts
    return f"{relative(line.path) if is_near else line.path}:{line.number}"


def headline(raised: Raised) -> str:
    return str(raised).partition("\n")[0].removesuffix(": ")


def show_fault(fault: Fault) -> None:
    line, library = fault.site
    label, suggestion, summary, is_news = fault.name, fault.advice, "", False
    if not fault.advice:
        known, code = _lint_codes(line), fault.name
        if code == "DP102":
            code = next((spelling for spelling in SPELLINGS if spelling in known), code)
        rule = next(rule for rule in api.rules() if rule.code == code)
        label, suggestion, summary = f"{code} {rule.name}", rule.suggestion, rule.summary
        is_news = not known
    show_line(line, f"{label}: {headline(fault.raised) if fault.raised else summary}")
    if library:
        say(f"{INDENT}through {place(library)}: {text_of(library).strip()}")
    say(f"{INDENT}help: {suggestion}")
    if is_news:
        say(f"{INDENT}not known to lint at this line: the cause may be written elsewhere")


def show_upgrade_fix(errors: Sequence[Raised]) -> None:
    if not errors:
        return
    if candidate := upgrade_fix_for(errors):
        rule, hazard = candidate.rule, candidate.hazards[0]
        show_line(errors[0].site.line, f"{rule.code} {rule.name}: {hazard.message}")
        offer = " `devport port` does that." if hazard.edits else ""
        say(f"{INDENT}help: {rule.suggestion}{offer}")
    elif change := lookup(ErrorKind.NO_FIX, errors[0]):
        show_line(errors[0].site.line, change.advice)


def show_difference(difference: Difference, revision: str, old: Mapping[str, bytes]) -> None:
    before, after = difference.before, difference.after
    message = f"the first operation that differs ({difference.worker})"
    if after:
        show_line(after.line, message)
    else:
        say(message)
    read_from(old)
    _show_side(revision, before, after)
    read_from({})
    _show_side("working tree", after, before)


def _show_side(side: str, own: Operation | None, other: Operation | None) -> None:
    if own is None:
        say(f"{INDENT}{side}: no further operation")
        return
    say(f"{INDENT}{side}: {own} at {place(own.line)}")
    alike = set(map(str, other.operands)) if other else set()
    for operand in own.operands:
        if operand.origin and str(operand) not in alike:
            source = text_of(operand.origin).strip()
            say(f"{INDENT * 2}{operand} since {place(operand.origin)}: {source}")


def show_line(line: Line | Place | None, message: str) -> None:
    text = getattr(line, "text", "") or (text_of(Line(*line[:2])) if line else "")
    column = len(text) - len(text.lstrip()) + 1
    say(f"{place(line)}:{column}: {message}" if line else message)
    if text:
        say(f"{INDENT}{text.strip()}")


def _lint_codes(line: Line | None) -> set[str]:
    if line is None or not line.path.is_file():
        return set()
    return {
        finding.code
        for finding in _findings(line.path)
        if finding.line <= line.number <= finding.end_line
    }


@functools.cache
def _findings(path: Path) -> list[Finding]:
    try:
        return api.lint(path).findings
    except SettingsError as error:
        say(f"devport verify: lint could not be asked: {error}")
        return []
