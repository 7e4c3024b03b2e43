"""`--against`: run a git revision and the working tree alike, and compare them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from devport.findings import Change
from devport.reports.text import count

from .copies import Checkout
from .display import headline, say, show_difference
from .faults import device_faults
from .launch import Job, launch
from .run import Run
from .traces import RanInCheckout, Trace, compare
from .verdict import Exit, conclude, failure, judge

MendAge = Callable[[Path, Callable[[], Run], bool, Path], list[Change]]


def verify_against(job: Job, revision: str, scratch: Path, mend_age: MendAge) -> Exit:
    checkout = Checkout()
    commit = checkout.commit(revision)
    old = checkout.copy_revision(commit, scratch / "old")
    new = checkout.copy_working_tree(scratch / "new")
    for name in checkout.linked:
        say(f"devport verify: {name} is too large to copy; both runs use the one in the checkout")
    for path in sorted(checkout.left_out):
        say(f"devport verify: no link to {path} could be made; neither run finds ../{path.name}")
    say(f"devport verify: running {revision}")
    before = launch(job, scratch, old)
    if before.status and not device_faults(before, on_gpu=True):
        # The runs that find the mends leave files behind, so they have a copy of their own.
        trial = checkout.copy_revision(commit, scratch / "trial")
        again = partial(launch, replace(job, is_repeated=True), scratch, trial)
        trusts_checkpoints = checkout.adds(commit, "weights_only=False")
        if changes := mend_age(trial.root, again, trusts_checkpoints, new.root):
            old = checkout.copy_revision(commit, scratch / "mended")
            for each in changes:
                (old.root / each.path.relative_to(trial.root)).write_bytes(each.after)
            mends = count(sum(len(each.fixed) for each in changes), "mend")
            say(f"devport verify: running {revision} with {mends} for age, and none for devices")
            before = launch(job, scratch, old)
    say("devport verify: running the working tree")
    after = launch(job, scratch, new)

    status = judge(job, after)
    if status == Exit.USAGE:
        return status
    try:
        comparison = compare(Trace(old, before.status == 0), Trace(new, after.status == 0))
    except RanInCheckout as error:
        reason = f"the run of {revision} used {error} of the working tree, so nothing is proved"
        return conclude(Exit.USAGE, reason)
    agreed = count(comparison.agreed, "operation")
    if comparison.difference:
        show_difference(comparison.difference, revision, old.root)
        return conclude(Exit.FAULT, f"the working tree differs from {revision} after {agreed}")
    if mishap := _own_failure(before, old.root):
        unfinished = f"{revision} stopped after {agreed} in common: {mishap}"
        return conclude(status or Exit.OTHER_FAILURE, unfinished)
    if status:
        return conclude(status, f"until then, {agreed} agreed with {revision}")
    if not comparison.agreed:
        return conclude(status, "there was no operation to compare")
    return conclude(status, f"no device or dtype differs from {revision} in {agreed}")


def _own_failure(run: Run, root: Path) -> str | None:
    for fault in device_faults(run, on_gpu=True):
        if fault.raised:
            return f"it has a device fault of its own, {headline(fault.raised)}"
    return failure(run, on_gpu=True, root=root) if run.status else None
