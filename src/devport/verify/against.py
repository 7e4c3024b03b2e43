"""`--against`: run a git revision and the working tree alike, and compare them."""

from collections.abc import Callable
from dataclasses import replace

from devport.reports.text import count
from devport.runtime.comparison.edits import suspect_edits
from devport.runtime.comparison.results import Comparison
from devport.runtime.comparison.runs import compare
from devport.runtime.comparison.summary import summarize
from devport.runtime.probe import settings

from . import source, traces
from .differences import show_cause, show_values
from .display import headline, place, say, show_difference
from .faults import device_faults
from .launch import Job
from .revision import Revision
from .run import Run
from .summary import Exit, conclude, failure, judge
from .trials import Contents, Recorded, Trials

# It returns the revision with its version incompatibilities fixed, and the number of those.
Upgrade = Callable[[Revision, Trials, Job], tuple[Contents, int]]
WORKING_TREE = "working tree"


def verify_against(job: Job, revision: Revision, trials: Trials, upgrade: Upgrade) -> Exit:
    name, old = revision.name, revision.contents
    old_job = replace(job, mode=settings.GPU, one_gpu=job.mode != settings.GPU)
    say(f"devport verify: running {name} on a simulated GPU")
    before = trials.record(old_job, old)
    if before.run.needs:
        return conclude(Exit.USAGE, f"--against needs at least {before.run.needs} in the command")
    if before.run.status and not device_faults(before.run, on_gpu=True):
        upgraded, fixes = upgrade(revision, trials, old_job)
        if fixes:
            say(f"devport verify: running {name} with {count(fixes, 'upgrade')}, and no device fix")
            before, old = trials.record(old_job, upgraded), dict(upgraded)
    machine = "a simulated GPU" if job.mode == settings.GPU else "the CPU"
    say(f"devport verify: running the working tree on {machine}")
    after = trials.record(job, {})

    has_enough = after.run.status is None and 0 < job.steps <= after.run.steps
    status = judge(job, replace(after.run, status=0) if has_enough else after.run)
    if status == Exit.USAGE:
        return status
    if stray := before.run.bypassed:
        reason = f"the run of {name} used {stray} of the working tree, so nothing is proved"
        return conclude(Exit.USAGE, reason)
    comparison = compare(before.values, after.values)
    if comparison.difference:
        say(f"devport verify: the values differ; running {name} again, to see if it repeats itself")
        comparison = compare(before.values, after.values, trials.record(old_job, old).values)
        source.read_from({})
    _show(comparison, name, old)
    if not comparison.difference and job.mode == settings.GPU:
        devices = traces.compare(before.devices, after.devices)
        agreed = count(devices.agreed, "operation")
        if devices.difference and not comparison.unrepeatable:
            show_difference(devices.difference, name, _code_in(old))
            return conclude(Exit.FAULT, f"the working tree differs from {name} after {agreed}")
        if devices.agreed and not devices.difference:
            say(f"devport verify: no device or dtype differs from {name} in {agreed}")
    return _conclude(comparison, name, before, status)


def _conclude(comparison: Comparison, name: str, before: Recorded, status: Exit) -> Exit:
    summary = summarize(comparison, f"{name} on a simulated GPU")
    summary = summary[0].lower() + summary[1:]
    if comparison.difference:
        return conclude(Exit.FAULT, summary)
    if reason := own_failure(before.run):
        agreed = count(comparison.operations, "operation")
        unfinished = f"{name} stopped after {agreed} in common: {reason}"
        return conclude(status or Exit.OTHER_FAILURE, unfinished)
    if not comparison.agrees:
        return conclude(status or Exit.OTHER_FAILURE, summary)
    return conclude(status, f"until then, {summary}" if status else summary)


def _show(comparison: Comparison, name: str, old: Contents) -> None:
    sides = name, WORKING_TREE
    if at := comparison.autocast:
        where = place(at)
        say(f"devport verify: autocast at {where} is off in the simulation; a real GPU rounds more")
    if expected := comparison.expected:
        show_values(expected, f"an expected difference: {expected.kind.value}", sides)
    if itself := comparison.unrepeatable:
        message = f"{name} does not repeat itself; seed it, and not from the clock"
        show_values(itself, message, ("first run", "second run"))
    if difference := comparison.difference:
        show_values(difference, f"the values part here ({comparison.process})", sides)
        show_cause(difference, suspect_edits(difference, source.versions(_code_in(old), {})))


def _code_in(contents: Contents) -> dict[str, bytes]:
    return {path: data for path, data in contents.items() if isinstance(data, bytes)}


def own_failure(run: Run) -> str | None:
    """Why the original stopped on the simulated GPU, if it did."""
    for fault in device_faults(run, on_gpu=True):
        if fault.raised:
            return f"it has a device fault of its own, {headline(fault.raised)}"
    return failure(run, on_gpu=True) if run.status else None
