"""`--against`: run a git revision and the working tree alike, and compare them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from devport.findings import Change
from devport.reports.text import count

from . import traces
from .comparison import Comparison, Recording, compare, summarize, suspect_edits
from .copies import Checkout, Copy
from .differences import show_cause, show_values
from .display import headline, place, say, show_difference
from .faults import device_faults
from .launch import Job, launch
from .probe import settings
from .run import Line, Run
from .verdict import Exit, conclude, failure, judge

MendAge = Callable[[Path, Callable[[], Run], bool, Path], list[Change]]
LARGEST_SOURCE = 1 << 20
WORKING_TREE = "working tree"


@dataclass(frozen=True)
class Recorded:
    """A run in a copy, with the values that it computed."""

    copy: Copy
    run: Run
    values: Recording


def _record(job: Job, scratch: Path, copy: Copy) -> Recorded:
    folder = copy.traces.with_name("values")
    folder.mkdir()
    run = launch(replace(job, values=folder), scratch, copy)
    return Recorded(copy, run, Recording(folder, run.status == 0, copy.relocate))


class Revision:
    """The original. It runs on a simulated GPU, each time in a new copy."""

    def __init__(self, name: str, job: Job, scratch: Path) -> None:
        self.name, self.scratch = name, scratch
        self.job = replace(job, mode=settings.GPU, one_gpu=job.mode != settings.GPU)
        self.checkout = Checkout()
        self.commit = self.checkout.commit(name)
        self.upgrades: dict[Path, bytes] = {}
        self._runs = 0

    def record(self) -> Recorded:
        self._runs += 1
        copy = self.checkout.copy_revision(self.commit, self.scratch / f"old-{self._runs}")
        for name, content in self.upgrades.items():
            (copy.root / name).write_bytes(content)
        return _record(self.job, self.scratch, copy)

    def upgrade(self, mend_age: MendAge, ported: Path) -> int:
        """Fix its version incompatibilities for the runs to come, and give their number."""
        # The runs that find the fixes leave files behind, so they have a copy of their own.
        trial = self.checkout.copy_revision(self.commit, self.scratch / "trial")
        again = partial(launch, replace(self.job, is_repeated=True), self.scratch, trial)
        trusts_checkpoints = self.checkout.adds(self.commit, "weights_only=False")
        changes = mend_age(trial.root, again, trusts_checkpoints, ported)
        self.upgrades = {change.path.relative_to(trial.root): change.after for change in changes}
        return sum(len(change.fixed) for change in changes)

    def sources(self, copy: Copy) -> dict[Path, tuple[str, str]]:
        """The text of each edited file as it ran in `copy`, and as the working tree has it."""
        root = self.checkout.root
        names = sorted({*self.checkout.edited(self.commit), *self.upgrades})
        texts = {root / name: (_text(copy.root / name), _text(root / name)) for name in names}
        return {path: pair for path, pair in texts.items() if all(pair)}


def verify_against(job: Job, name: str, scratch: Path, mend_age: MendAge) -> Exit:
    revision = Revision(name, job, scratch)
    checkout = revision.checkout
    working_tree = checkout.copy_working_tree(scratch / "new")
    for linked in checkout.linked:
        say(f"devport verify: {linked} is too large to copy; both runs use the one in the checkout")
    say(f"devport verify: running {name} on a simulated GPU")
    for path in sorted(checkout.left_out):
        say(f"devport verify: no link to {path} could be made; neither run finds ../{path.name}")
    before = revision.record()
    if before.run.needs:
        return conclude(Exit.USAGE, f"--against needs at least {before.run.needs} in the command")
    has_failed = before.run.status and not device_faults(before.run, on_gpu=True)
    if has_failed and (fixes := revision.upgrade(mend_age, working_tree.root)):
        mends = count(fixes, "mend")
        say(f"devport verify: running {name} with {mends} for age, and none for devices")
        before = revision.record()
    machine = "a simulated GPU" if job.mode == settings.GPU else "the CPU"
    say(f"devport verify: running the working tree on {machine}")
    after = _record(job, scratch, working_tree)

    has_enough = after.run.status is None and 0 < job.steps <= after.run.steps
    status = judge(job, replace(after.run, status=0) if has_enough else after.run)
    if status == Exit.USAGE:
        return status
    if stray := _file_of_working_tree(before):
        reason = f"the run of {name} used {stray} of the working tree, so nothing is proved"
        return conclude(Exit.USAGE, reason)
    return _compare(job, revision, before, after, status)


def _compare(job: Job, revision: Revision, before: Recorded, after: Recorded, status: Exit) -> Exit:
    name, root = revision.name, before.copy.root
    comparison = compare(before.values, after.values)
    if comparison.difference:
        say(f"devport verify: the values differ; running {name} again, to see if it repeats itself")
        again = revision.record()
        in_first_copy = partial(_moved, again.copy.root, root)
        repeated = replace(again.values, relocate=in_first_copy)
        comparison = compare(before.values, after.values, repeated)
    _show(comparison, revision, before.copy)
    summary = summarize(comparison, f"{name} on a simulated GPU")
    summary = summary[0].lower() + summary[1:]
    if comparison.difference:
        return conclude(Exit.FAULT, summary)

    if job.mode == settings.GPU:
        old, new = (traces.Trace(side.copy, side.run.status == 0) for side in (before, after))
        devices = traces.compare(old, new)
        agreed = count(devices.agreed, "operation")
        if devices.difference and not comparison.unrepeatable:
            show_difference(devices.difference, name, root)
            return conclude(Exit.FAULT, f"the working tree differs from {name} after {agreed}")
        if devices.agreed and not devices.difference:
            say(f"devport verify: no device or dtype differs from {name} in {agreed}")
    if mishap := _own_failure(before.run, root):
        agreed = count(comparison.operations, "operation")
        unfinished = f"{name} stopped after {agreed} in common: {mishap}"
        return conclude(status or Exit.OTHER_FAILURE, unfinished)
    if not comparison.agrees:
        return conclude(status or Exit.OTHER_FAILURE, summary)
    return conclude(status, f"until then, {summary}" if status else summary)


def _show(comparison: Comparison, revision: Revision, copy: Copy) -> None:
    sides = revision.name, WORKING_TREE
    if at := comparison.autocast:
        where = place(Line(at.path, at.number), copy.root)
        say(f"devport verify: autocast at {where} is off in the simulation; a real GPU rounds more")
    if expected := comparison.expected:
        show_values(expected, f"an expected difference: {expected.kind.value}", sides, copy.root)
    if itself := comparison.unrepeatable:
        message = f"{revision.name} does not repeat itself; seed it, and not from the clock"
        show_values(itself, message, ("first run", "second run"), copy.root)
    if difference := comparison.difference:
        show_values(difference, f"the values part here ({comparison.process})", sides, copy.root)
        show_cause(difference, suspect_edits(difference, revision.sources(copy)), copy.root)


def _moved(source: Path, target: Path, filename: str) -> Path:
    path = Path(filename)
    return target / path.relative_to(source) if path.is_relative_to(source) else path


def _file_of_working_tree(before: Recorded) -> Path | None:
    copy = before.copy
    for path in sorted(before.values.files):
        is_elsewhere = "site-packages" in path.parts or path.is_relative_to(copy.root)
        if path.is_relative_to(copy.checkout) and not is_elsewhere:
            return path
    return None


def _text(path: Path) -> str:
    """Empty for a file that is missing, large or binary."""
    with suppress(OSError):
        if path.stat().st_size <= LARGEST_SOURCE and b"\0" not in (content := path.read_bytes()):
            return content.decode(errors="replace")
    return ""


def _own_failure(run: Run, root: Path) -> str | None:
    for fault in device_faults(run, on_gpu=True):
        if fault.raised:
            return f"it has a device fault of its own, {headline(fault.raised)}"
    return failure(run, on_gpu=True, root=root) if run.status else None
