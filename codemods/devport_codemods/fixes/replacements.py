"""The forms of code that a row of the tables offers in place of a call."""

from collections.abc import Mapping
from typing import NamedTuple

from devport_codemods.data.removal import Removal


class Form(NamedTuple):
    code: str
    when: Mapping[str, object] = {}  # arguments that must be these constants, or match a pattern


def forms_of(removal: Removal) -> list[Form]:
    """The first that fits a call counts."""
    general = [Form(removal.new)] if removal.new else []
    return [*map(Form._make, removal.cases.items()), *general]
