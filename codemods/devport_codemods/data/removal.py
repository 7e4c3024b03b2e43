"""The one type of row in the tables of what libraries have lost."""

from collections.abc import Mapping
from typing import NamedTuple


class Removal(NamedTuple):
    """This is a name, a function, a member or a keyword that is gone, with what replaces it.

    In code, `{a.b}` is a full name, `{x}` an argument, and `{rest}` the others that are given.
    """

    old: str
    since: str  # the release that removed it
    new: str = ""  # a name, or code
    needs: str = ""  # the first release on which the replacement runs
    advice: str = ""  # for the finding, where `new` does not tell it
    # A regular expression for what has the member or takes the keyword.
    owner: str = ""
    # The rest is for replacing a whole call.
    signature: str = "self"
    # By code that goes before `new`: the constants or the patterns that the arguments must match.
    cases: Mapping[str, Mapping[str, object]] = {}
    field: str = ""  # if set, the code gives only the first of the results, which had this name
    helper: str = ""  # in `templates/helpers/upgrades.py`, for the calls that no code fits


def by_name(*rows: Removal) -> dict[str, Removal]:
    return {row.old: row for row in rows}
