"""Compare two runs, process by process."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from devport.runtime.comparison.records import Process, Recording
from devport.runtime.comparison.results import Comparison
from devport.runtime.comparison.streams import Noise, Streams

OTHER_PROCESSES = "the runs have different processes, so the busiest of each was compared"
NOISY = "some results differ between two runs of the original"


def compare(before: Recording, after: Recording, again: Recording | None = None) -> Comparison:
    """`again` is a second run of the original. Make one before blaming an edit for a difference."""
    if not again:
        return _compare(before, after, defaultdict(Noise))
    noises: dict[Process, Noise] = defaultdict(partial(Noise, is_known=False))
    itself = _compare(before, again, noises)
    is_noisy = any(noise.indices for noise in noises.values())
    known = {process: replace(noise, is_known=True) for process, noise in noises.items()}
    if itself.steps and not itself.difference:  # the noise does not reach the weights
        comparison = _compare(before, after, defaultdict(Noise, known))
        return replace(comparison, limit=comparison.limit or (NOISY if is_noisy else None))

    comparison = _compare(before, after, defaultdict(Noise))
    itself = _compare(before, again, defaultdict(Noise)) if is_noisy else itself
    if comparison.difference and itself.difference and _position(itself) <= _position(comparison):
        return replace(comparison, difference=None, unrepeatable=itself.difference)
    return comparison


def _position(comparison: Comparison) -> tuple[int, float]:
    """How far the original had come."""
    sample = comparison.difference and comparison.difference.before
    return comparison.steps, math.inf if not sample or sample.position is None else sample.position


def _compare(before: Recording, after: Recording, noises: Mapping[Process, Noise]) -> Comparison:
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
        found = Streams(*pair, (before.is_whole, after.is_whole), noises[pair[0]]).compare()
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
