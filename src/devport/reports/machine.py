"""Reports for other programs: JSON, SARIF 2.1.0 and GitHub's annotations."""

import json
import os
from collections.abc import Iterator
from dataclasses import asdict
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from devport.engine.registry import all_rules
from devport.files.paths import relative
from devport.findings import Dormant, Finding, Install, Note, Problem, Report
from devport.reports.text import location, printable


def fields(item: Finding | Problem | Note | Dormant | Install) -> dict[str, Any]:
    return asdict(item) | {"path": relative(item.path)}


def as_json(report: Report) -> Iterator[str]:
    document = {
        "findings": [fields(finding) for finding in report.findings],
        "fixed": [fields(finding) for change in report.changes for finding in change.fixed],
        "problems": [fields(problem) for problem in report.problems],
        "notes": [fields(note) for note in report.notes],
        "dormant": [fields(hazard) for hazard in report.dormant],
        "assumptions": report.assumptions,
        "install": report.install and fields(report.install),
    }
    yield json.dumps(document, indent=2)


def sarif(report: Report) -> Iterator[str]:
    rules = [
        {
            "id": rule.code,
            "name": rule.name,
            "shortDescription": {"text": rule.summary},
            "help": {"text": rule.suggestion, "markdown": rule.explanation},
        }
        for rule in all_rules()
    ]
    invocation = {
        "executionSuccessful": not report.problems,
        "toolExecutionNotifications": [_sarif_item(problem) for problem in report.problems],
    }
    run = {
        "tool": {"driver": {"name": "devport", "version": version("devport"), "rules": rules}},
        "invocations": [invocation],
        "columnKind": "unicodeCodePoints",
        "results": [
            {"ruleId": finding.code, **_sarif_item(finding)} for finding in report.findings
        ],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    yield json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _sarif_item(item: Finding | Problem) -> dict[str, Any]:
    place: dict[str, Any] = {"artifactLocation": {"uri": _uri(relative(item.path))}}
    if isinstance(item, Finding) and not item.cell:
        place["region"] = {
            "startLine": item.line,
            "startColumn": item.column,
            "endLine": item.end_line,
            "endColumn": item.end_column,
        }
    # In a SARIF message, square brackets make a link.
    text = _with_cell(item).replace("[", r"\[").replace("]", r"\]")
    return {"level": "error", "message": {"text": text}, "locations": [{"physicalLocation": place}]}


def _uri(path: str) -> str:
    """Only a path on another drive of Windows is absolute here."""
    if not os.path.isabs(path):
        return quote(os.fsencode(path))
    return ("file:" if path.startswith("//") else "file:///") + quote(os.fsencode(path), "/:")


def github(report: Report) -> Iterator[str]:
    items: list[Finding | Problem] = [*report.findings, *report.problems]
    for item in items:
        title = f"devport {item.code}" if isinstance(item, Finding) else "devport"
        fields = {"title": title, "file": relative(item.path)}
        if isinstance(item, Finding) and not item.cell:
            fields |= {
                "line": str(item.line),
                "endLine": str(item.end_line),
                "col": str(item.column),
            }
        listed = ",".join(f"{key}={_escape(value, ':,')}" for key, value in fields.items())
        yield f"::error {listed}::{_escape(f'{location(item)}: {item.message}')}"


def _with_cell(item: Finding | Problem) -> str:
    """A cell's lines are not the file's, so they are given in words."""
    return f"Cell {item.cell}, line {item.line}: {item.message}" if item.cell else item.message


def _escape(text: str, separators: str = "") -> str:
    for character in "%\r\n" + separators:
        text = text.replace(character, f"%{ord(character):02X}")
    return printable(text)
