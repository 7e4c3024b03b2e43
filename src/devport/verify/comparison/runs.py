"""Compare two runs, process by process."""

import math
from dataclasses import replace

from .records import Process, Recording
from .results import Comparison
from .streams import Streams

OTHER_PROCESSES = "the runs have different processes, so the busiest of each was compared"


def compare(before: Recording, after: Recording, again: Recording | None = None) -> Comparison:
    """`again` is a second run of the original. Make one before blaming an edit for a difference."""
    comparison = _compare(before, after)
    if again and comparison.difference:
        itself = _compare(before, again)
        if itself.difference and _position(itself) <= _position(comparison):
            return replace(comparison, difference=None, unrepeatable=itself.difference)
    return comparison


def _position(comparison: Comparison) -> tuple[int, float]:
    """How far the original had come."""
    sample = comparison.difference and comparison.difference.before
    return comparison.steps, math.inf if not sample or sample.position is None else sample.position


def _compare(before: Recording, after: Recording) -> Comparison:
    old, new = before.processes, after.processes
    total = Comparison()
    if not old or not new:
        return total
    pairs = [(old[name], new[name]) for name in old if name in new]
    is_unfinished = (old.keys() < new.keys() and not before.is_whole) or (
        new.keys() < old.keys() and not after.is_whole
    )
    if old.keys() != new.keys() and not is_unfinished:
        pairs = [(_busiest(before), _busiest(after))]
        total = Comparison(limit=OTHER_PROCESSES)
    for pair in pairs:
        found = Streams(*pair, (before.is_whole, after.is_whole)).compare()
        total = replace(
            found,
            steps=max(total.steps, found.steps),
            operations=total.operations + found.operations,
            losses=total.losses + found.losses,
            operations_after_steps=total.operations_after_steps + found.operations_after_steps,
            expected=total.expected or found.expected,
            limit=total.limit or found.limit,
            autocast=total.autocast or found.autocast,
        )
        if total.difference:
            break
    return total


def _busiest(recording: Recording) -> Process:
    return max(recording.processes.values(), key=lambda process: process.file.stat().st_size)
