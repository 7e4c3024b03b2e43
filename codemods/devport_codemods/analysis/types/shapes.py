"""Whether a tensor can take another shape without mixing up its elements."""

import operator
import re
from collections.abc import Sequence
from itertools import accumulate


def shapes_in(error: str) -> list[list[int]]:
    lists = re.findall(r"\[([\d, ]*)\]", error)
    return [[int(size) for size in re.findall(r"\d+", sizes)] for sizes in lists]


def is_regrouping(first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether one only joins dimensions of the other: (2, 3) and (6, 1), but not (3, 2)."""
    ours, theirs = ({*accumulate(shape, operator.mul, initial=1)} for shape in (first, second))
    return max(ours) == max(theirs) and (ours <= theirs or theirs <= ours)
