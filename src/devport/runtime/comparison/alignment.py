"""Find where two sequences of operations meet again after one has no counterpart."""

from devport.runtime.comparison.agreement import Agreement
from devport.runtime.comparison.history import LOOKAHEAD, History
from devport.runtime.comparison.records import Operation

NEAR = 24


def skips(before: History, after: History, agreement: Agreement) -> tuple[int, int] | None:
    """How many operations to skip on each side. None if the first two are meant to be the same."""
    old, new = before.ahead(NEAR), after.ahead(NEAR)
    if agreement.hides_other_numbers(old[0], new[0]):
        return None
    is_unedited = old[0].code == new[0].code
    if not is_unedited and (near := _nearest(old, new, agreement)):
        return near
    old, new = before.ahead(LOOKAHEAD), after.ahead(LOOKAHEAD)
    return _after_insertion(old, new, agreement, is_unedited) or (None if is_unedited else (1, 1))


def _nearest(
    old: list[Operation], new: list[Operation], agreement: Agreement
) -> tuple[int, int] | None:
    for total in range(1, len(old) + len(new) - 1):
        for left in range(max(0, total - len(new) + 1), min(total + 1, len(old))):
            if agreement.operations(old[left], new[total - left]):
                return left, total - left
    return None


def _after_insertion(
    old: list[Operation], new: list[Operation], agreement: Agreement, is_unedited: bool
) -> tuple[int, int] | None:
    """For a stretch that only one run has. Far off, a single pair may be chance."""
    for length in range(1, max(len(old), len(new))):
        for left, right in ((length, 0), (0, length)):
            width = 1 if length < NEAR else 2
            pairs = list(zip(old[left : left + width], new[right : right + width], strict=False))
            if not pairs or (is_unedited and old[left].code != new[right].code):
                continue
            if all(agreement.operations(*pair) for pair in pairs):
                return left, right
    return None
