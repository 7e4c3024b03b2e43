"""Put a difference between two runs into words."""

import math

from devport.runtime.comparison.edits import Hunk, Suspects
from devport.runtime.comparison.records import Value
from devport.runtime.comparison.results import Difference, Kind, Sample
from devport.runtime.probe.recording import SAMPLE

from .display import INDENT, place, say, show_line
from .run import Line

MOST_SUSPECTS = 3
MOST_LINES = 6


def show_values(difference: Difference, message: str, sides: tuple[str, str]) -> None:
    if at := difference.place:
        show_line(at, message)
    else:
        say(message)
    samples = difference.before, difference.after
    for side, sample in zip(sides, samples, strict=True):
        say(f"{INDENT}{side}: {_describe(sample, difference.kind)}")


def show_cause(difference: Difference, suspects: Suspects) -> None:
    if lost := difference.lost_copy:
        if move := lost.after or lost.before:
            fate = "makes no copy on the CPU" if lost.after else "is no longer made"
            say(f"{INDENT}the move at {place(move)} {fate}: {move.text.strip()}")
        say(f"{INDENT}help: Copy the tensor there, with `.to(..., copy=True)` or `.clone()`.")
    if suspects.is_clear:
        _show_hunk("the edit behind it is", suspects.hunks[0])
    elif suspects.hunks:
        for hunk in suspects.hunks[:MOST_SUSPECTS]:
            _show_hunk("it may come of the edit", hunk)
    elif not lost:
        say(f"{INDENT}no edit is near it: the code may act differently without a GPU")


def _show_hunk(lead: str, hunk: Hunk) -> None:
    say(f"{INDENT}{lead} at {place(Line(hunk.path, hunk.new_numbers.start))}:")
    for sign, lines in (("-", hunk.old_lines), ("+", hunk.new_lines)):
        for line in lines[:MOST_LINES]:
            say(f"{INDENT * 2}{sign}{line}")
        if len(lines) > MOST_LINES:
            say(f"{INDENT * 2}{sign}... and {len(lines) - MOST_LINES} more")


def _describe(sample: Sample | None, kind: Kind) -> str:
    if sample is None:
        return "nothing that corresponds"
    text = f"{sample.subject} at {place(sample.place)}"
    if sample.value is None:
        return f"{text} is missing" if kind is Kind.GRADIENT else text
    text += f" ({_measure(sample.value)})"
    has_gradient = kind is Kind.GRADIENT and sample.value.tracks_gradient
    return f"{text}, which autograd follows" if has_gradient else text


def _measure(value: Value) -> str:
    sketch = value.whole or value.sample
    is_sampled = not value.whole and math.prod(value.shape) > SAMPLE
    size = f"{'a sample has ' if is_sampled else ''}norm {sketch.norm:.7g}"
    shape = "x".join(map(str, value.shape)) or "scalar"
    return f"{value.dtype}, {shape}, {size}{', not all finite' if sketch.not_finite else ''}"
