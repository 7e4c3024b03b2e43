"""One port from start to end: the fix, the runs, and the account of both."""

import tempfile
from pathlib import Path

from devport import runner
from devport.errors import CannotWrite
from devport.findings import Report
from devport.index.project import Project
from devport.interrupts import Interrupted, interrupts_as_exception, interrupts_held_back
from devport.reports.progress import progress_bar
from devport.reports.text import count, location
from devport.results import Action
from devport.targets import Targets
from devport.verify.display import say
from devport.verify.launch import Job, launch
from devport.verify.run import Run

from .account import Account, edits_of
from .fault import has_failed
from .loop import MAX_RUNS, Loop, Mend
from .obstacles import Obstacle, obstacle_of


class Session:
    def __init__(self, targets: Targets, folder: str, job: Job) -> None:
        self._targets = targets
        self._folder = folder
        self._job = job
        self._loop = Loop(targets, self._launch, _announce, _retract)
        self._fixed, self._left = Report(), Report()

    def port(self) -> tuple[Account, int]:
        """The account, and the signal that cut the port short if one did."""
        signal = 0
        try:
            with interrupts_as_exception():
                self._fix()
                self._loop.go()
                self._left = runner.survey(self._targets, self._loop.evidence)
            obstacle = self._obstacle()
        except Interrupted as interrupt:
            signal = interrupt.signal
            advice = f"It was interrupted by {interrupt.signal.name}; the edits above are in place."
            obstacle = Obstacle("other", advice)
        except CannotWrite as error:
            obstacle = Obstacle("not-mended", f"{location(error.problem)} {error.problem.message}.")
        knows_age = any(each.settings.from_torch for each in self._targets)
        return Account(self._fixed, self._loop, self._left, obstacle, knows_age), signal

    def _fix(self) -> None:
        say("devport port: fixing what reading the code can show")
        with progress_bar() as progress:
            report = runner.run(self._targets, Action.FIX, progress)
        with interrupts_held_back():
            runner.write(report)
            self._fixed = report
        self._targets.add_written(each.path for each in report.changes if each.is_new)

    def _launch(self) -> Run:
        say(f"devport port: run {self._loop.runs}")
        with tempfile.TemporaryDirectory(prefix="devport-") as scratch:
            return launch(self._job, Path(scratch).resolve())

    def _obstacle(self) -> Obstacle | None:
        run = self._loop.last
        if run is None or not has_failed(run):
            return None
        project = Project(self._folder, (each.path for each in self._targets), {})
        found = obstacle_of(run, self._loop.findings, project, self._folder)
        if self._loop.runs < MAX_RUNS:
            return found
        return found._replace(advice=f"That is the limit of {count(MAX_RUNS, 'run')}; port again.")


def _announce(mend: Mend) -> None:
    for line in edits_of(mend):
        say(f"devport port: mending {line}")


def _retract(mend: Mend) -> None:
    say("devport port: that did not get the run past its fault, so it is taken back")
