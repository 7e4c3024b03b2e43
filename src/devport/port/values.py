"""The end of a port: compare its values with the original's, and undo what changed them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from devport.reports.text import count
from devport.runtime.comparison.edits import suspect_edits
from devport.runtime.comparison.results import Comparison, Difference
from devport.runtime.comparison.runs import compare
from devport.runtime.comparison.summary import summarize
from devport.runtime.probe import settings
from devport.verify import source
from devport.verify.against import own_failure
from devport.verify.faults import device_faults
from devport.verify.launch import Job, Output
from devport.verify.limits import Stop
from devport.verify.run import Frame, Line
from devport.verify.trials import Recorded

from . import original
from .attempts import attempts_at
from .draft import Draft, Edit, Reason
from .fault import has_failed
from .loop import MAX_RUNS, Loop, Reverted, State, describe
from .stage import Stage

LOST_COPY = "LostCopy"
MOST_SUSPECTS = 3
MOST_CORRECTIONS = 10
# A run that took longer is compared over its first steps only.
WHOLE_RUN_SECONDS, FIRST_STEPS = 60, 3
# The simulation and the recording slow a run down.
SLOWDOWN, LEAST_SECONDS = 10, 120


class Result(NamedTuple):
    summary: str
    are_same: bool | None = None  # None if nothing could be compared
    line: Line | None = None  # where they part


class Correction(NamedTuple):
    draft: Draft
    reverted: Reverted | None = None


class ValueCheck:
    def __init__(
        self,
        loop: Loop,
        stage: Stage,
        job: Job,
        options: Mapping[str, Any],
        say: Callable[[str], None],
    ) -> None:
        self._loop = loop
        self._stage = stage
        self._job = job
        self._options = options
        self._say = say
        self._contents: Mapping[str, bytes] = {}  # of the original, as it runs
        self._upgrades = 0  # that the original was given
        self._recordings: list[Recorded] = []  # of the original

    def go(self, state: State) -> Result:
        if not state.run.imported_torch:
            return Result("Nothing was compared: the command does not import torch")
        is_short = state.run.status == 0 and state.run.seconds < WHOLE_RUN_SECONDS
        self._job = replace(
            self._job,
            steps=self._job.steps or (0 if is_short else min(FIRST_STEPS, state.run.steps)),
            timeout=max(LEAST_SECONDS, SLOWDOWN * state.run.seconds),
            output=Output.HIDDEN,
        )
        before = self._record_original(state.draft)
        if before.run.needs:
            return Result(f"Nothing was compared: the simulated GPU needs {before.run.needs}")
        if before.run.stop is Stop.MEMORY:
            return Result("Nothing was compared: the simulated GPU needs more memory than is free")
        comparison = self._compare(state.draft)
        for _ in range(MOST_CORRECTIONS):
            if not (comparison.difference and (better := self._corrected(state, comparison))):
                break
            state, comparison = better
        self._loop.restore(state)
        result = _result(comparison, own_failure(before.run))
        if result.are_same and self._upgrades:
            shared = f"Both had {count(self._upgrades, 'upgrade')} that the original needs today"
            return result._replace(summary=f"{result.summary}. {shared}")
        return result

    def _record_original(self, port: Draft) -> Recorded:
        folder, job = str(self._stage.trials.sandbox.project), self._original_job
        self._say("running the original on a simulated GPU")
        draft = original.with_old_results(folder, self._options, port.scope)
        before = self._stage.record(job, port.plan, draft.contents, on_gpu=True)
        has_upgrades = any(f.code.startswith("AGE") for e in port.edits for f in e.findings)
        if has_upgrades and before.run.status and not device_faults(before.run, on_gpu=True):
            self._say("it does not run on these libraries; giving it the upgrades alone")
            run = partial(self._stage.run, job, port.plan, on_gpu=True)
            draft = original.upgraded(folder, self._options, run, port.plan.on_gpu, {})
            before = self._stage.record(job, port.plan, draft.contents, on_gpu=True)
        self._contents, self._recordings = draft.contents, [before]
        self._upgrades = sum(len(change.fixed) for change in draft.changes)
        return before

    @property
    def _original_job(self) -> Job:
        return replace(self._job, mode=settings.GPU, one_gpu=True)

    def _compare(self, draft: Draft) -> Comparison:
        self._say("comparing the port's values with it")
        after = self._stage.record(
            replace(self._job, mode=settings.PLAIN), draft.plan, draft.contents
        )
        comparison = compare(self._recordings[0].values, after.values)
        if not comparison.difference:
            return comparison
        if len(self._recordings) == 1:
            self._say("they differ; running the original again, to see if it repeats itself")
            again = self._stage.record(self._original_job, draft.plan, self._contents, on_gpu=True)
            self._recordings.append(again)
        return compare(self._recordings[0].values, after.values, self._recordings[1].values)

    def _corrected(self, state: State, comparison: Comparison) -> tuple[State, Comparison] | None:
        """A correction stays only if the command still runs, and agrees for longer."""
        assert comparison.difference
        reason = Reason(summarize(comparison), _line_of(comparison.difference))
        loop, listed = self._loop, len(self._loop.reverted)
        for draft, reverted in self._corrections(state.draft, comparison.difference, reason):
            if loop.runs >= MAX_RUNS:
                break
            if reverted:
                self._say(f"trying without {', '.join(map(describe, reverted.findings))}")
                loop.rejected.update(reverted.findings)
                loop.reverted.append(reverted)
            other = loop.go(draft)
            if not has_failed(other.run):
                again = self._compare(other.draft)
                if _is_better(again, comparison):
                    return other, again
            del loop.reverted[listed:]
            loop.rejected.clear()
            loop.restore(state)
        return None

    def _corrections(
        self, draft: Draft, difference: Difference, reason: Reason
    ) -> Iterator[Correction]:
        editor = self._loop.editor
        if difference.lost_copy and (move := difference.lost_copy.after):
            frame = Frame(str(move.path), move.number, move.span, [])
            for attempt in attempts_at(frame, LOST_COPY, editor.targets_of(draft), draft.evidence):
                edit = Edit(attempt.changes, reason)
                self._say(f"fixing {', '.join(map(describe, edit.findings))}")
                yield Correction(draft.with_edit(edit))
        if any(change.asks_for_the_cpu for change in draft.plan.changes):
            self._say("trying with the flags for the GPU, and edits in their place")
            yield Correction(replace(draft, plan=draft.plan.with_gpu_flags()))
        suspects = suspect_edits(difference, source.versions(self._contents, draft.contents))
        for hunk in suspects.hunks[: 1 if suspects.is_clear else MOST_SUSPECTS]:
            for index, edit in reversed(list(enumerate(draft.edits))):
                if edit.reason and any(_wrote(edit, hunk.path, line) for line in hunk.new_lines):
                    earlier = replace(draft, edits=draft.edits[:index])
                    yield Correction(
                        editor.fixed(earlier, draft.scope), Reverted(edit.findings, reason)
                    )
            for other, finding in editor.reversals(draft, hunk.path, hunk.new_numbers.start):
                yield Correction(other, Reverted([finding], reason))


def _wrote(edit: Edit, path: object, line: str) -> bool:
    text = line.strip().encode()
    return any(c.path == path and c.after.count(text) > c.before.count(text) for c in edit.changes)


def _is_better(new: Comparison, old: Comparison) -> bool:
    if not new.difference:
        return new.agrees
    return (new.steps, new.operations) > (old.steps, old.operations)


def _line_of(difference: Difference) -> Line | None:
    at = (difference.lost_copy and difference.lost_copy.after) or difference.place
    return Line(at.path, at.number) if at else None


def _result(comparison: Comparison, original_failure: str | None) -> Result:
    if comparison.difference:
        return Result(summarize(comparison), False, _line_of(comparison.difference))
    if original_failure and comparison.agrees:
        return Result(f"{summarize(comparison)}. Then it stopped: {original_failure}", True)
    if original_failure:
        return Result(f"Nothing was compared, as the original does not run: {original_failure}")
    return Result(summarize(comparison), comparison.agrees or None)
