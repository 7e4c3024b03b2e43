"""Put faults and differences into words. They go to stderr; stdout belongs to the command."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

import devport

from .faults import Fault
from .run import Line, Raised
from .signatures import Cause
from .source import text_of
from .traces import Difference, Operation

if TYPE_CHECKING:
    from devport import Finding

INDENT = "    "
# A run shows that a device was CUDA, but not how it was spelled; `lint` may see that.
SPELLINGS = ("DP101", "DP102", "DP103", "DP107", "DP201")


def say(text: str) -> None:
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    click.echo(shown, err=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def place(line: Line | None) -> str:
    if line is None:
        return "an unknown line"
    is_near = line.path.is_absolute() and "site-packages" not in line.path.parts
    return f"{os.path.relpath(line.path) if is_near else line.path}:{line.number}"


def headline(raised: Raised) -> str:
    return str(raised).partition("\n")[0].removesuffix(": ")


def show_fault(fault: Fault) -> None:
    line, library = fault.site
    if isinstance(fault.cause, Cause):
        label, cure, is_news = fault.cause.name, fault.cause.cure, False
        summary = ""
    else:
        known = _lint_codes(line)
        code = fault.cause
        if code == "DP102":
            code = next((each for each in SPELLINGS if each in known), code)
        rule = next(rule for rule in devport.rules() if rule.code == code)
        label, cure, summary, is_news = f"{code} {rule.name}", rule.cure, rule.summary, not known
    _show_line(line, f"{label}: {headline(fault.raised) if fault.raised else summary}")
    if library:
        say(f"{INDENT}through {place(library)}: {text_of(library).strip()}")
    say(f"{INDENT}cure: {cure}")
    if is_news:
        say(f"{INDENT}not known to lint at this line: the cause may be written elsewhere")


def show_difference(difference: Difference, revision: str, root: Path) -> None:
    """`root` is the folder of the revision's files."""

    def place_in_revision(line: Line | None) -> str:
        if line and line.path.is_relative_to(root):
            return f"{line.path.relative_to(root)}:{line.number}"
        return place(line)

    before, after = difference.before, difference.after
    message = f"the first operation that differs ({difference.worker})"
    if after:
        _show_line(after.line, message)
    else:
        say(message)
    _show_side(revision, before, after, place_in_revision)
    _show_side("working tree", after, before, place)


def _show_side(
    side: str, own: Operation | None, other: Operation | None, name: Callable[[Line | None], str]
) -> None:
    if own is None:
        say(f"{INDENT}{side}: no further operation")
        return
    say(f"{INDENT}{side}: {own} at {name(own.line)}")
    alike = set(map(str, other.operands)) if other else set()
    for operand in own.operands:
        if operand.origin and str(operand) not in alike:
            source = text_of(operand.origin).strip()
            say(f"{INDENT * 2}{operand} since {name(operand.origin)}: {source}")


def _show_line(line: Line | None, message: str) -> None:
    text = text_of(line) if line else ""
    column = len(text) - len(text.lstrip()) + 1
    say(f"{place(line)}:{column}: {message}" if line else message)
    if text:
        say(f"{INDENT}{text.strip()}")


def _lint_codes(line: Line | None) -> set[str]:
    if line is None or not line.path.is_file():
        return set()
    return {each.code for each in _findings(line.path) if each.line <= line.number <= each.end_line}


@functools.cache
def _findings(path: Path) -> "list[Finding]":
    return list(devport.lint([path]).findings)
