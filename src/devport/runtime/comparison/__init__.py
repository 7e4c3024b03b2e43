"""Compare the values that two runs recorded: the original's, and those of its port."""

from devport.runtime.comparison.edits import Hunk, Suspects, suspect_edits
from devport.runtime.comparison.records import Place, Recording
from devport.runtime.comparison.results import Comparison, Difference, Kind, LostCopy, Sample
from devport.runtime.comparison.runs import compare
from devport.runtime.comparison.summary import summarize

__all__ = [
    "Comparison",
    "Difference",
    "Hunk",
    "Kind",
    "LostCopy",
    "Place",
    "Recording",
    "Sample",
    "Suspects",
    "compare",
    "summarize",
    "suspect_edits",
]
