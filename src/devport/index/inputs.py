"""All that an answer about a project can rest on, besides its list of files."""

import glob
import re
from typing import Any, NamedTuple

from devport.index.words import Lookup


class Names(NamedTuple):
    """An answer rests on the names in a folder that match a regular expression."""

    folder: str
    pattern: str

    def found(self) -> list[str]:
        matches = re.compile(self.pattern).fullmatch
        return sorted(filter(matches, glob.iglob("*", root_dir=self.folder)))


class Links(NamedTuple):
    """An answer rests on a file's place in the graph of imports."""

    path: str


class Derived(NamedTuple):
    """An answer rests on a `lasting` function's value, and outlives edits that keep it."""

    function: str
    arguments: tuple[str | int, ...]


# A string is a file's content, or one of the two below.
Input = str | Lookup | Names | Links | Derived
COMMITS = "HEAD"
EVERY_FILE = "*"  # words were looked up beyond one program
Fact = tuple[Any, set[Input]]
