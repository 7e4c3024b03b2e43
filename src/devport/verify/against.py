"""`--against`: run a git revision and the working tree alike, and compare them."""

from pathlib import Path

from devport.reports.text import count

from .copies import Checkout
from .display import headline, say, show_difference
from .faults import device_faults
from .launch import Job, launch
from .run import Run
from .traces import RanInCheckout, Trace, compare
from .verdict import Exit, conclude, failure, judge


def verify_against(job: Job, revision: str, scratch: Path) -> Exit:
    checkout = Checkout()
    old = checkout.copy_revision(checkout.commit(revision), scratch / "old")
    new = checkout.copy_working_tree(scratch / "new")
    for name in checkout.linked:
        say(f"devport verify: {name} is too large to copy; both runs use the one in the checkout")
    say(f"devport verify: running {revision}")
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
