"""What a port did, for a person and as JSON."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum

import click

from devport.findings import Finding, Report
from devport.registry import all_rules
from devport.reports import machine, text
from devport.reports.text import count, location, printable
from devport.verify.display import headline, place
from devport.verify.run import Run
from devport.verify.source import text_of

from .loop import Loop, Mend
from .obstacles import Obstacle

UNKNOWN_AGE = (
    "The code is old, and some of torch's changes raise no error. "
    "To keep the results that it had, pass `--from-torch VERSION`."
)


class Exit(IntEnum):
    RUNS = 0
    NOT_MENDED = 1
    OTHER_FAILURE = 3


@dataclass(frozen=True)
class Account:
    fixed: Report  # before the first run
    loop: Loop
    left: Report  # after the last
    obstacle: Obstacle | None
    knows_age: bool

    @property
    def status(self) -> Exit:
        if self.obstacle is None:
            return Exit.RUNS
        return Exit.NOT_MENDED if self.obstacle.is_recognised else Exit.OTHER_FAILURE

    @property
    def steps(self) -> int:
        return self.loop.last.steps if self.loop.last else 0

    @property
    def requirements(self) -> list[Finding]:
        """The findings in manifests, which no run could reach."""
        codes = {rule.code for rule in all_rules() if rule.reads_manifests_with}
        return [each for each in self.left.findings if each.code in codes]

    @property
    def mac(self) -> str | None:
        """What became of the simulated Mac, if one was wanted."""
        run = self.loop.last
        if run and run.on_simulated_mac:
            on_mps, on_cpu = run.on_simulated_mac
            return f"The Mac was simulated: {on_mps} operations ran on MPS and {on_cpu} on the CPU."
        if run and run.needs:
            return f"It ran on the CPU only: a simulated Mac needs at least {run.needs}."
        return None

    def not_reached(self) -> list[str]:
        requirements = set(self.requirements)
        in_code = [each for each in self.left.findings if each not in requirements]
        run, found = self.loop.last, list(text.concise(replace(self.left, findings=in_code)))
        if run and run.status is None:
            where = place(run.progress.line) if run.progress else "the place where it was stopped"
            found.insert(0, printable(f"What comes after {where} did not run."))
        return [
            *map(click.unstyle, found),
            *map(str.strip, text.behind_switches(self.left.dormant)),
        ]

    def cautions(self) -> list[str]:
        changes = [*self.fixed.changes, *(c for m in self.loop.mends for c in m.attempt.changes)]
        edits = [finding for change in changes for finding in change.fixed]
        effects = {rule.code: rule.effect for rule in all_rules()}
        found = [f"{location(e)}: {e.code} {effects[e.code]}" for e in edits if effects[e.code]]
        is_old = any(each.code.startswith("AGE") for each in edits)
        is_unknown = is_old and not self.knows_age and not self.fixed.assumptions
        return [*map(printable, self.fixed.assumptions), *found, *[UNKNOWN_AGE] * is_unknown]


def for_people(account: Account) -> Iterator[str]:
    fixed, loop = account.fixed, account.loop
    yield ""
    if fixed.changes:
        yield click.style("Fixed before the first run:", bold=True)
        yield from (f"  {line}" for line in text.changes(fixed) if line)
    if loop.mends:
        yield click.style("Mended after a run:", bold=True)
    for mend in loop.mends:
        yield from (f"  {line}" for line in edits_of(mend))
        yield printable(f"    for {place(mend.error.site.line)}: {headline(mend.error)}")
    sections = {
        "Tried and taken back:": [line for each in loop.taken_back for line in edits_of(each)],
        "Not reached:": account.not_reached(),
        "What may change results:": account.cautions(),
        "Requirements that need CUDA:": list(text.concise(Report(account.requirements))),
    }
    for heading, lines in sections.items():
        yield from [click.style(heading, bold=True), *(f"  {e}" for e in lines)] if lines else ()
    yield from text.how_to_install(account.left.install) if account.left.install else ()
    yield from text.problems(fixed)
    yield from [printable(account.mac)] if account.mac else ()
    yield from map(printable, _ending(account))


def edits_of(mend: Mend) -> list[str]:
    findings = (finding for change in mend.attempt.changes for finding in change.fixed)
    return [f"{location(each)}: {each.code} {printable(each.message)}" for each in findings]


def _ending(account: Account) -> Iterator[str]:
    runs, steps = count(account.loop.runs, "run"), count(account.steps, "optimizer step")
    obstacle, run = account.obstacle, account.loop.last
    if obstacle is None:
        yield f"devport port: it runs. The command {_how(run)} {steps}; that took {runs}."
        return
    if obstacle.error:
        yield f"{place(obstacle.line)}: {obstacle.error}"
    if obstacle.line and (code := text_of(obstacle.line).strip()):
        yield f"    {code}"
    yield f"devport port: stopped after {runs} and {steps}. {obstacle.advice}"


def _how(run: Run | None) -> str:
    return "ended well after" if run and run.status == 0 else "was stopped, with no fault, after"


def as_json(account: Account) -> Iterator[str]:
    def mend(each: Mend) -> object:
        edits = [machine.fields(f) for change in each.attempt.changes for f in change.fixed]
        return {"error": str(each.error), "place": place(each.error.site.line), "edits": edits}

    obstacle = account.obstacle
    document = {
        "works": obstacle is None,
        "runs": account.loop.runs,
        "steps": account.steps,
        "simulated_mac": bool(account.loop.last and account.loop.last.on_simulated_mac),
        "mac": account.mac,
        "fixed": [machine.fields(f) for change in account.fixed.changes for f in change.fixed],
        "mended": list(map(mend, account.loop.mends)),
        "taken_back": list(map(mend, account.loop.taken_back)),
        "not_reached": account.not_reached(),
        "may_change_results": account.cautions(),
        "problems": list(map(machine.fields, account.fixed.problems)),
        "requirements": list(map(machine.fields, account.requirements)),
        "install": account.left.install and machine.fields(account.left.install),
        "obstacle": obstacle
        and {
            "kind": obstacle.kind,
            "advice": obstacle.advice,
            "error": obstacle.error,
            "place": obstacle.line and place(obstacle.line),
        },
    }
    yield json.dumps(document, indent=2)
