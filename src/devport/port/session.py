"""One port from start to end: the runs, the comparison, and writing the edits."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from devport.engine import history, runner
from devport.engine.targets import Targets
from devport.errors import FileError
from devport.files import disk
from devport.files.discovery import is_code
from devport.files.paths import relative
from devport.findings import Change
from devport.interrupts import Interrupted, interrupts_as_exception, interrupts_held_back
from devport.runtime.isolation.outputs import keep_outputs
from devport.verify.display import say
from devport.verify.launch import Job
from devport.verify.run import Run
from devport.verify.trials import Trials, trials_in

from .draft import Draft
from .editor import Editor
from .loop import MAX_RUNS, Loop, State, loaded_by
from .obstacles import Obstacle, obstacle_of
from .summary import Summary
from .values import ValueCheck


class Session:
    def __init__(self, targets: Targets, folder: str, job: Job, options: Mapping[str, Any]) -> None:
        self._targets = targets
        self._folder = folder
        self._job = job
        self._options = options
        self._trials: Trials | None = None
        self._loop = Loop(Editor(targets), self._launch, _tell)
        knows_version = any(target.settings.from_torch for target in targets)
        self._summary = Summary(job, knows_version)

    def port(self, compares: bool, writes: bool) -> Summary:
        summary, loop = self._summary, self._loop
        try:
            with interrupts_as_exception(), trials_in(Path(self._folder)) as self._trials:
                self._run_and_compare(self._trials, compares)
        except Interrupted as interrupt:
            summary.signal = interrupt.signal
            summary.obstacle = Obstacle("other", f"It was interrupted by {interrupt.signal.name}.")
        except OSError as error:
            advice = "Make room there, or set TMPDIR to another folder."
            summary.obstacle = Obstacle("other", f"A scratch file failed: {error}. {advice}")
        summary.runs, summary.reverted, summary.draft = loop.runs, loop.reverted, loop.draft
        if loop.state:
            summary.run = loop.state.run
            summary.draft = loop.draft.limited_to(loaded_by(loop.state.run, loop.draft))
        if writes:
            self._write(summary.draft.changes)
        return summary

    def _run_and_compare(self, trials: Trials, compares: bool) -> None:
        summary, loop = self._summary, self._loop
        summary.sandbox = trials.sandbox.name
        _tell("fixing what reading the code can show")
        state = loop.start(self._job.command)
        summary.outputs = keep_outputs(trials.sandbox)
        summary.obstacle = self._obstacle(state)
        if compares and not summary.obstacle:
            summary.values = ValueCheck(loop, trials, self._job, self._options, _tell).go(state)
            if summary.values.are_same is False:
                advice = f"{summary.values.summary}. No edit that devport knows makes them agree."
                summary.obstacle = Obstacle("difference", advice, line=summary.values.line)
        assert loop.state
        settings = {target.path for target in self._targets if not is_code(target.path)}
        scope = frozenset(loaded_by(loop.state.run, loop.draft) | settings)
        targets = loop.editor.targets_of(replace(loop.draft, scope=scope))
        summary.left = runner.survey(targets, loop.draft.evidence)

    def _launch(self, draft: Draft) -> Run:
        assert self._trials
        _tell(f"run {self._loop.runs}")
        return self._trials.run(self._job, draft.contents)

    def _obstacle(self, state: State) -> Obstacle | None:
        project = self._targets.project(self._folder)
        found = obstacle_of(state.run, self._job, state.findings, project, self._loop.editor.paths)
        if found and self._loop.runs >= MAX_RUNS:
            return found._replace(advice=f"That is the limit of {MAX_RUNS} runs; port again.")
        return found

    def _write(self, changes: list[Change]) -> None:
        """All of them, or none."""
        summary = self._summary
        with interrupts_held_back(), ExitStack() as undoing:
            if warning := history.record("port", changes):
                summary.warnings.append(warning)
            for change in changes:
                try:
                    disk.apply(change)
                except FileError as error:
                    advice = f"No edit was written: {relative(change.path)} {error}."
                    summary.obstacle, summary.draft = Obstacle("not-mended", advice), Draft()
                    return
                undoing.callback(disk.undo, change)
            undoing.pop_all()
            summary.is_written = True


def _tell(text: str) -> None:
    say(f"devport port: {text}")
