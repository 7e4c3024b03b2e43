"""Say in one line what a comparison has shown."""

from devport.files.paths import relative
from devport.reports.text import count
from devport.runtime.comparison.records import Place
from devport.runtime.comparison.results import Comparison, Difference, Kind

HEADLINES = {
    Kind.RESULT: "A result differs from that of",
    Kind.LOSS: "The loss differs from that of",
    Kind.GRADIENT: "A gradient differs from that of",
    Kind.WEIGHT: "The weights differ from those of",
    Kind.COURSE: "The program takes another course than",
    Kind.LOST_COPY: "A move no longer copies, so a value differs from that of",
}


def summarize(comparison: Comparison, original: str = "the original on a simulated GPU") -> str:
    extent = count(comparison.operations, "operation")
    if comparison.steps:
        extent = count(comparison.steps, "step")
    if difference := comparison.difference:
        return f"{HEADLINES[difference.kind]} {original}{_at(difference.place)}, after {extent}"
    if comparison.unrepeatable:
        reason = f"two runs of {original} differ from each other after {extent}"
        return f"The values cannot be compared: {reason}"
    if not comparison.agrees:
        return "Nothing was compared: the runs have no step and no operation in common"
    text = f"The same {'weights' if comparison.steps else 'results'} as {original}"
    if comparison.expected:
        text += f", apart from {_cause(comparison.expected)}"
    text += f", over {extent}"
    if comparison.steps and comparison.operations_after_steps:
        text += f" and {count(comparison.operations_after_steps, 'later operation')}"
    return f"{text}; only a part was compared, as {comparison.limit}" if comparison.limit else text


def _cause(expected: Difference) -> str:
    old, new = (sample and sample.value for sample in (expected.before, expected.after))
    if expected.kind is Kind.ROUNDING:
        return "rounding"
    if old and new and old.dtype != new.dtype:
        return f"{new.dtype} in place of {old.dtype}"
    return "half precision"


def _at(place: Place | None) -> str:
    return f" at {relative(place.path)}:{place.number}" if place else ""
