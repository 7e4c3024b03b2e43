"""Compare the values that two runs recorded: the original's, and those of its port."""

from .edits import Hunk, Suspects, suspect_edits
from .records import Place, Recording
from .results import Comparison, Difference, Kind, LostCopy, Sample
from .runs import compare
from .summary import summarize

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
