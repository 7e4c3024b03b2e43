"""A port's summary, for a person and as JSON."""

import json
from collections.abc import Iterator, Sequence

import click

from devport.files.paths import relative, working_folder
from devport.findings import Finding, Report
from devport.installer import report as packages
from devport.reports import machine, text
from devport.reports.patch import folder_for
from devport.reports.text import count, printable
from devport.verify.display import place
from devport.verify.limits import GIGABYTE
from devport.verify.source import text_of

from .draft import Reason
from .loop import describe
from .summary import Summary

MOST_LINES = 8  # of a section
UNITS = (86_400, "days"), (3600, "hours"), (60, "minutes"), (1, "s")
MOST_OUTPUTS = 3
MOST_OUTPUTS_IN_JSON = 1000


def for_people(summary: Summary) -> Iterator[str]:
    yield ""
    headline, *rest = map(printable, _outcome(summary))
    yield from (click.style(headline, bold=True), *rest)
    changes = text.changes(Report(changes=summary.draft.changes))
    from_runs = [edit for edit in summary.draft.edits if edit.reason]
    missing = summary.obstacle.missing if summary.obstacle else ()
    yield from _section("It looked for:", [printable(x) for m in missing for x in m.lines()], None)
    yield from _section("Edits:", list(filter(None, changes)), limit=None)
    edited = [printable(f"{change.change}, as {change.reason}") for change in summary.plan.changes]
    yield from _section("Changes to the command:", edited, limit=None)
    sections = {
        "Made up for the trial:": list(map(printable, summary.faked)),
        "Of those, a run called for:": [
            f"{describe(edit.findings[0])}, for {_words_for(edit.reason)}"
            for edit in from_runs
            if edit.reason and edit.findings
        ],
        "Reverted:": [describe(f) for reverted in summary.reverted for f in reverted.findings],
        "Errors that the program caught:": list(map(printable, summary.caught())),
        "Not reached:": summary.not_reached(),
        "What may change results:": summary.cautions(),
    }
    for heading, lines in sections.items():
        yield from _section(heading, lines, MOST_LINES)
    if summary.packages and summary.environment:
        heading = packages.heading(summary.packages, summary.environment)
        reasons = packages.reasons(summary.packages)
        yield from _section(heading, reasons, MOST_LINES) if reasons else [heading]
    else:
        requirements = list(text.concise(Report(summary.requirements)))
        yield from _section("Requirements that need CUDA:", requirements, MOST_LINES)
    yield from text.problems(Report(problems=list(summary.draft.problems)))
    yield from map(printable, filter(None, [summary.mac, _outputs(summary), *summary.warnings]))
    yield from _next_step(summary)


def _outcome(summary: Summary) -> Iterator[str]:
    runs, steps = count(summary.runs, "run"), count(summary.steps, "optimizer step")
    obstacle, run = summary.obstacle, summary.run
    if obstacle:
        yield f"devport port: stopped after {runs} and {steps}. {obstacle.advice}"
        if obstacle.error:
            yield f"{place(obstacle.line)}: {obstacle.error}" if obstacle.line else obstacle.error
        if obstacle.line and (code := text_of(obstacle.line).strip()):
            yield f"    {code}"
        yield from summary.not_finite()
        return
    how = "ended well after" if run and run.status == 0 else "was stopped, with no fault, after"
    but = ", but not all of its numbers are finite" if summary.not_finite() else ""
    yield f"devport port: it runs{but}. The command {how} {steps}; that took {runs}."
    yield from summary.not_finite()
    if summary.faked:
        yield "The data was fake: this shows that the code runs, and not that it learns."
    yield f"{summary.values.summary}." if summary.values else "No values were compared."
    if summary.step_seconds and run:
        epoch = (
            f", and an epoch {_duration(summary.epoch_seconds)}" if summary.epoch_seconds else ""
        )
        memory = f"{run.peak_memory / GIGABYTE:.1f} GB"
        yield f"A step takes {_duration(summary.step_seconds)}{epoch}. Memory peaked at {memory}."


def _duration(seconds: float) -> str:
    size, unit = next((size, unit) for size, unit in UNITS if seconds >= 2 * size or size == 1)
    amount = seconds / size
    return f"{amount:.2g} {unit}" if amount < 10 else f"{amount:,.0f} {unit}"


def _next_step(summary: Summary) -> Iterator[str]:
    if not summary.next_command:
        return
    run_it = "get the real data and run it" if summary.faked else "run it"
    if summary.obstacle:
        yield "The last run was:"
    elif not summary.draft.changes:
        yield f"It needs no edit. Next, {run_it}:"
    elif summary.is_written:
        yield f"Next, read the edits (`devport undo` reverts them), and {run_it}:"
    else:
        folder = folder_for(summary.draft.changes)
        where = "" if folder == working_folder() else f" in {folder}"
        yield f"Next, apply the patch with `git apply`{where}, and {run_it}:"
    yield printable(summary.next_command)


def _section(heading: str, lines: Sequence[str], limit: int | None) -> Iterator[str]:
    if lines:
        yield click.style(heading, bold=True)
        yield from (f"  {line}" for line in lines[:limit])
    if limit and len(lines) > limit:
        yield f"  and {len(lines) - limit} more, which `--output-format json` lists"


def _words_for(reason: Reason) -> str:
    first_line = reason.text.partition("\n")[0]
    return printable(f"{place(reason.line)}: {first_line}")


def _outputs(summary: Summary) -> str:
    files, folder = summary.outputs
    if not files:
        return ""
    names = ", ".join(_output_names(summary)[:MOST_OUTPUTS])
    more = f" and {len(files) - MOST_OUTPUTS} more" if len(files) > MOST_OUTPUTS else ""
    fate = f"That is kept in {folder}" if folder else "There was no room to keep that"
    return f"In its sandbox, the last run wrote {names}{more}. {fate}."


def _output_names(summary: Summary) -> list[str]:
    paths = summary.outputs.files[:MOST_OUTPUTS_IN_JSON]
    return [relative(p) if p.is_relative_to(working_folder()) else str(p) for p in paths]


def as_json(summary: Summary) -> Iterator[str]:
    def edit(findings: Sequence[Finding], reason: Reason) -> object:
        edits = list(map(machine.fields, findings))
        return {"error": reason.text, "place": place(reason.line), "edits": edits}

    obstacle, values, folder = summary.obstacle, summary.values, summary.outputs.folder
    built, environment = summary.packages, summary.environment
    document = {
        "works": obstacle is None,
        "runs": summary.runs,
        "steps": summary.steps,
        "command": summary.command or None,
        "command_changes": [change._asdict() for change in summary.plan.changes],
        "environment": built and environment and packages.fields(built, environment),
        "fake_data": summary.faked,
        "step_seconds": summary.step_seconds,
        "epoch_seconds": summary.epoch_seconds,
        "peak_memory": summary.run and summary.run.peak_memory,
        "comparison": values and {"same": values.are_same, "summary": values.summary},
        "not_finite": summary.not_finite(),
        "caught": summary.caught(),
        "simulated_mac": bool(summary.run and summary.run.on_simulated_mac),
        "mac": summary.mac,
        "fixed": list(map(machine.fields, summary.fixed_by_reading)),
        "mended": [edit(e.findings, e.reason) for e in summary.draft.edits if e.reason],
        "taken_back": [edit(*reverted) for reverted in summary.reverted],
        "not_reached": summary.not_reached(),
        "may_change_results": summary.cautions(),
        "problems": list(map(machine.fields, summary.draft.problems)),
        "warnings": summary.warnings,
        "requirements": list(map(machine.fields, summary.requirements)),
        "install": summary.left.install and machine.fields(summary.left.install),
        "sandbox": summary.sandbox,
        "outputs": {"files": _output_names(summary), "folder": folder and str(folder)},
        "obstacle": obstacle
        and {
            "kind": obstacle.kind,
            "advice": obstacle.advice,
            "error": obstacle.error,
            "place": obstacle.line and place(obstacle.line),
            "missing": [missing._asdict() for missing in obstacle.missing],
        },
    }
    yield json.dumps(document, indent=2)
