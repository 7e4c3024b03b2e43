"""Run, fix what the run failed on, and run again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from devport.errors import InstallError
from devport.files.paths import relative
from devport.findings import Finding
from devport.reports.text import location, printable
from devport.verify import source
from devport.verify.faults import errors_behind
from devport.verify.recognition import broken_rule, lookup
from devport.verify.run import Raised, Run
from devport_codemods.data.known_errors import ErrorKind

from .attempts import Attempt, options_for
from .draft import Draft, Edit, Reason, changes_between
from .editor import Editor
from .fault import Outcome, has_failed, outcome
from .obstacles import is_missing
from .plan.plan import Plan
from .scope import named_by
from .shortage import shortage_of

MAX_RUNS = 40


class Reverted(NamedTuple):
    findings: Sequence[Finding]
    reason: Reason


class State(NamedTuple):
    """This is a draft with its run, and what is yet to be tried if that failed."""

    draft: Draft
    run: Run
    findings: list[Finding]  # on its error
    attempts: Iterator[Attempt]


Retry = Callable[[Plan], State]
# It tries other plans for a run that has failed, and returns the state that got further, if any.
Strategy = Callable[[State, Retry], State | None]


class OutOfRuns(Exception):
    """A strategy has asked for a run beyond the last."""


class Loop:
    def __init__(
        self,
        editor: Editor,
        launch: Callable[[Draft], Run],
        say: Callable[[str], None],
        before_edits: Sequence[Strategy] = (),
        after_edits: Sequence[Strategy] = (),
    ) -> None:
        self.editor = editor
        self.draft = Draft()
        self.state: State | None = None  # None while the draft has not been run
        self.runs = 0
        self.reverted: list[Reverted] = []
        self.rejected: set[Finding] = set()  # their fixes changed values
        self.install_error: InstallError | None = None  # that kept the last state from going on
        self._before_edits = before_edits
        self._after_edits = after_edits
        self._launch = launch
        self._say = say

    def first_draft(self, plan: Plan) -> Draft:
        return self.editor.widened(Draft(plan=plan), named_by(plan.command.words))

    def go(self, draft: Draft) -> State:
        """If it is interrupted, the last edit stays: most likely the user saw the program work."""
        state = self._settled(self._run(draft))
        unproven: list[tuple[State, Edit]] = []  # the latest edits, each with the state before it
        while has_failed(state.run):
            attempt = next(state.attempts, None) if self.runs < MAX_RUNS else None
            if attempt is None and not unproven:
                if not (better := self._replanned(state, self._after_edits)):
                    break
                state = self._settled(better)
                continue
            if attempt:
                edit = Edit(attempt.changes, reason_for(errors_behind(state.run)[0]))
                if not self.rejected.isdisjoint(edit.findings):
                    continue
                unproven.append((state, edit))
                before, state = state, self._try(state.draft, attempt, edit)
                changes = list(changes_between(before.draft, state.draft))
                result = outcome(before.run, state.run, changes)
                if result is Outcome.PAST or is_missing(state.run):
                    unproven.clear()
                    state = self._settled(state)
                if result is not Outcome.SAME or not unproven:
                    continue
            state, edit = unproven.pop()
            self._say("that did not get the run past its error, so it is reverted")
            self.reverted.append(Reverted(edit.findings, edit.reason or Reason("", None)))
            self.restore(state)
        return state

    def restore(self, state: State) -> State:
        self.draft, self.state = state.draft, state
        source.read_from(self.editor.base | state.draft.contents)
        return state

    def _settled(self, state: State) -> State:
        """With all done that is less intrusive than another edit."""
        while True:
            self.install_error = None
            if better := has_failed(state.run) and self._replanned(state, self._before_edits):
                state = better
            elif (better := self._without_harmful_fixes(state)) is state:
                return state
            else:
                state = better

    def _replanned(self, state: State, strategies: Sequence[Strategy]) -> State | None:
        def retry(plan: Plan) -> State:
            if self.runs >= MAX_RUNS:
                raise OutOfRuns
            for change in plan.changes[len(state.draft.plan.changes) :]:
                self._say(f"trying {change.change}, as {change.reason}")
            return self._run(replace(state.draft, plan=plan))

        for strategy in strategies:
            try:
                if better := strategy(self.restore(state), retry):
                    return self.restore(better)
            except InstallError as error:
                self.install_error = error
            except OutOfRuns:
                break
        self.restore(state)
        return None

    def _try(self, draft: Draft, attempt: Attempt, edit: Edit) -> State:
        for line in map(describe, edit.findings):
            self._say(f"fixing {line}")
        flags_on = draft.evidence.flags_on | attempt.flags_on
        evidence = draft.evidence._replace(flags_on=flags_on)
        return self._run(replace(draft.with_edit(edit), evidence=evidence))

    def _without_harmful_fixes(self, state: State) -> State:
        """A failure on a line that devport has edited is first put down to that edit."""
        errors = errors_behind(state.run)
        if not errors or is_missing(state.run) or _is_about_devices(errors[0]):
            return state
        reason = reason_for(errors[0])
        line = reason.line
        for draft, finding in self.editor.reversals(state.draft, *line) if line else ():
            if self.runs >= MAX_RUNS:
                break
            self._say(f"the run failed on an edited line; trying without {describe(finding)}")
            other = self._run(draft)
            changes = list(changes_between(state.draft, other.draft))
            is_past = outcome(state.run, other.run, changes) is Outcome.PAST
            if is_past and not _needs_the_fix(other.run, finding):
                self.reverted.append(Reverted([finding], reason))
                return other
        return self.restore(state)

    def _run(self, draft: Draft) -> State:
        """Run until the draft has the fixes of all that the run loads."""
        may_narrow = True
        while True:
            self.draft, self.state = draft, None
            run = self._launch(draft)
            self.runs += 1
            loaded = loaded_by(run, draft)
            if may_narrow and not has_failed(run) and not draft.has_edits_from_runs:
                is_exact = loaded & self.editor.paths == draft.scope
                fitted = draft if is_exact else self.editor.fixed(draft, loaded)
                may_narrow = False
            else:
                fitted = self.editor.widened(draft, loaded)
            news = [c.path for c in changes_between(draft, fitted) if str(c.path) in loaded]
            if not news or shortage_of(run):  # which the same run would only meet again
                return self.restore(self._state(fitted, run))
            if self.runs >= MAX_RUNS:
                return self.restore(self._state(draft, run))
            self._say(f"the files that it loads call for other edits in {relative(news[0])}")
            draft = fitted

    def _state(self, draft: Draft, run: Run) -> State:
        if not (errors := errors_behind(run)):
            return State(draft, run, [], iter(()))
        targets = self.editor.targets_of(draft)
        attempts, findings = options_for(errors, run.arguments, targets, draft.evidence)
        return State(draft, run, findings, iter(attempts))


def loaded_by(run: Run, draft: Draft) -> set[str]:
    """Where the run cannot tell, the guess stands, with the files that its errors went through."""
    if run.loaded is not None:
        return set(map(str, run.loaded))
    errors = errors_behind(run)
    lines = filter(None, (error.site.line for error in errors))
    frames = (frame.path for error in errors for frame in error.frames)
    return {*draft.scope, *draft.contents, *frames, *(str(line.path) for line in lines)}


def reason_for(error: Raised) -> Reason:
    return Reason(str(error), error.site.line)


def describe(finding: Finding) -> str:
    return f"{location(finding)}: {finding.code} {printable(finding.message)}"


def _needs_the_fix(run: Run, finding: Finding) -> bool:
    """Whether it now fails for want of a GPU, or on the line that has lost its fix."""
    errors = errors_behind(run)
    lines = filter(None, (error.site.line for error in errors))
    is_there = any(finding.source_line.strip() in source.text_of(line) for line in lines)
    return is_there or any(map(_is_about_devices, errors))


def _is_about_devices(error: Raised) -> bool:
    return bool(broken_rule(error) or lookup(ErrorKind.ON_MAC, error))
