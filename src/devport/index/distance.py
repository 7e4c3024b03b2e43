"""Which files to look in, when a name is all there is to go by."""

import os
from collections.abc import Iterable

from devport.files.discovery import ancestors

# In a program of more files than this, a name such as `device` leads from anywhere to everywhere,
# so a search by name alone stops at a few files.
LARGE_PROGRAM = 500
MAX_NAMESAKES = 12


def nearest_first(paths: Iterable[str], origin: str) -> list[str]:
    """The file itself, its neighbours, what is below them, and so on up."""
    rest, ordered = sorted(paths, key=lambda path: path.count(os.sep)), []
    for place in (origin, *(os.path.join(each, "") for each in ancestors(os.path.dirname(origin)))):
        ordered += [path for path in rest if path.startswith(place)]
        rest = [path for path in rest if not path.startswith(place)]
    return ordered
