"""What a port did."""

from dataclasses import dataclass, field, replace
from enum import IntEnum

import click

from devport.engine.registry import all_rules
from devport.environment.virtual import VirtualEnvironment
from devport.findings import Finding, Report
from devport.installer.installation import Built
from devport.reports import text
from devport.reports.text import count, location, printable
from devport.runtime.isolation.outputs import Outputs
from devport.verify.display import headline, place
from devport.verify.run import Run

from .draft import Draft
from .loop import Reverted
from .obstacles import Obstacle
from .plan.plan import NO_PLAN, Plan
from .values import Result

UNKNOWN_VERSION = (
    "The code is old, and some of torch's changes raise no error. "
    "To keep the results that it had, pass `--from-torch VERSION`."
)
NO_OUTPUTS = Outputs([], None)


class Exit(IntEnum):
    RUNS = 0
    NOT_FIXED = 1
    OTHER_FAILURE = 3


@dataclass
class Summary:
    knows_version: bool  # of the torch that the code was written for
    draft: Draft = field(default_factory=Draft)
    is_written: bool = False
    reverted: list[Reverted] = field(default_factory=list)
    runs: int = 0
    run: Run | None = None  # of the draft
    sandbox: str = ""
    outputs: Outputs = NO_OUTPUTS
    values: Result | None = None
    left: Report = field(default_factory=Report)
    obstacle: Obstacle | None = None
    signal: int = 0  # that cut it short
    warnings: list[str] = field(default_factory=list)
    plan: Plan = NO_PLAN
    command: str = ""
    """The shell line that repeats the last run, from the project's folder."""
    next_command: str = ""
    """The same, from the working folder."""
    packages: Built | None = None
    environment: VirtualEnvironment | None = None

    @property
    def status(self) -> int:
        if self.signal:
            return 128 + self.signal
        if self.obstacle is None:
            return Exit.RUNS
        return Exit.NOT_FIXED if self.obstacle.is_recognised else Exit.OTHER_FAILURE

    @property
    def steps(self) -> int:
        return self.run.steps if self.run else 0

    @property
    def fixed_by_reading(self) -> list[Finding]:
        return [f for edit in self.draft.edits if not edit.reason for f in edit.findings]

    @property
    def requirements(self) -> list[Finding]:
        """The findings in manifests, which no run could reach."""
        codes = {rule.code for rule in all_rules() if rule.reads_manifests_with}
        return [finding for finding in self.left.findings if finding.code in codes]

    @property
    def mac(self) -> str | None:
        """What became of the simulated Mac, if one was wanted."""
        run = self.run
        if run and run.on_simulated_mac:
            on_mps, on_cpu = run.on_simulated_mac
            return f"The Mac was simulated: {on_mps} operations ran on MPS and {on_cpu} on the CPU."
        if run and run.needs:
            return f"It ran on the CPU only: a simulated Mac needs at least {run.needs}."
        return None

    @property
    def faked(self) -> list[str]:
        return [*self.plan.fakes, *(self.run.notes.faked if self.run else [])]

    @property
    def step_seconds(self) -> float | None:
        return self.run.notes.step_seconds if self.run else None

    @property
    def epoch_seconds(self) -> float | None:
        """Not for made-up data, whose length says nothing."""
        loader = self.run.notes.loader if self.run and not self.faked else None
        length, seconds = loader and loader.length, self.step_seconds
        return length * seconds if length and seconds else None

    def not_finite(self) -> list[str]:
        found = {seen.what: seen for seen in reversed(self.run.not_finite if self.run else [])}
        return [
            f"The {what} became NaN or infinite at {place(line)}, after {count(steps, 'step')}."
            for what, steps, line in sorted(found.values())
        ]

    def caught(self) -> list[str]:
        errors = (error.chain[0] for error in (self.run.caught if self.run else []))
        return list(dict.fromkeys(f"{place(e.site.line)}: {headline(e)}" for e in errors))

    def not_reached(self) -> list[str]:
        requirements = set(self.requirements)
        in_code = [finding for finding in self.left.findings if finding not in requirements]
        run, found = self.run, list(text.concise(replace(self.left, findings=in_code)))
        if run and run.status is None:
            line = run.progress and run.progress.line
            where = place(line) if line else "the place where it was stopped"
            found.insert(0, printable(f"What comes after {where} did not run."))
        if run and not (run.steps or run.notes.has_begun or self.obstacle):
            searches = (
                x for x in run.notes.lookups if x.kind in ("pattern", "folder") and x.is_own
            )
            found[:0] = [printable(f"It took no step, and found no {x.name}.") for x in searches]
        return [
            *map(click.unstyle, found),
            *map(str.strip, text.behind_flags(self.left.dormant)),
        ]

    def cautions(self) -> list[str]:
        fixed = [finding for edit in self.draft.edits for finding in edit.findings]
        effects = {rule.code: rule.effect for rule in all_rules()}
        found = [f"{location(f)}: {f.code} {effects[f.code]}" for f in fixed if effects[f.code]]
        is_old = any(finding.code.startswith("AGE") for finding in fixed)
        changes = (change for change in self.plan.changes if change.alters_training)
        found += [f"The command has {change.change}, which changes training." for change in changes]
        if is_old and not self.knows_version and not self.draft.assumptions:
            found.append(UNKNOWN_VERSION)
        return [*map(printable, self.draft.assumptions), *found]
