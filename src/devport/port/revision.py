"""Mending an old revision for its age alone, so that `verify --against` can run it."""

from collections.abc import Callable
from pathlib import Path

from devport import runner
from devport.findings import Change
from devport.results import Action
from devport.targets import Targets
from devport.verify.run import Run

from .loop import Loop

# `async=` is a matter of Python's age, although a device rule mends it.
SELECTION = ["AGE", "DP106"]


def mend_age(
    root: Path, launch: Callable[[], Run], trusts_checkpoints: bool, ported: Path
) -> list[Change]:
    """Edit the copy at `root` as the one at `ported` was, and give the changes in their order."""
    options = {"select": SELECTION, "trust-checkpoints": trusts_checkpoints}
    left = runner.run(Targets.of([ported], options), Action.LINT).findings
    restores_results = not any(each.fix == "unsafe" for each in left)
    targets = Targets.of([root], options | {"unsafe-fixes": restores_results})
    report = runner.run(targets, Action.FIX)
    runner.write(report)
    loop = Loop(targets, launch)
    loop.go()
    return [*report.changes, *(change for each in loop.mends for change in each.attempt.changes)]
