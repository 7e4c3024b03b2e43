"""Find the user's own line in a stack."""

import functools
import os
import sys
import traceback

from .type_names import TYPE_CHECKING, FrameType, Iterable

if TYPE_CHECKING:
    Line = tuple[str, int]
    Site = tuple[Line | None, Line | None]

USER, LIBRARY, TORCH, UNSAVED, MACHINERY = range(5)

_FIRST_DIRECTORY = os.getcwd()
_MACHINERY = (
    os.path.dirname(__file__) + os.sep,
    os.path.dirname(os.__file__) + os.sep,
    os.path.join(sys.prefix, "bin", ""),
    "<frozen ",
)


@functools.lru_cache(maxsize=None)  # noqa: UP033 (`cache` needs Python 3.9)
def owner(filename: str) -> int:
    torch = sys.modules.get("torch")
    if torch and filename.startswith(os.path.dirname(torch.__file__ or "") + os.sep):
        return TORCH
    if {"site-packages", "dist-packages"} & set(filename.split(os.sep)):
        return LIBRARY
    if filename.startswith(_MACHINERY):
        return MACHINERY
    return UNSAVED if filename.startswith("<") else USER


def absolute(filename: str) -> str:
    return os.path.join(_FIRST_DIRECTORY, filename)


def site(stack: "Iterable[Line]") -> "Site":
    """The user's innermost line, and the library's line that it led to. Innermost comes first."""
    library = unsaved = None
    for filename, number in stack:
        whose = owner(filename)
        if whose == USER:
            return (absolute(filename), number), library
        if whose == LIBRARY:
            library = library or (filename, number)
        elif whose == UNSAVED:
            unsaved = unsaved or (filename, number)
    return library or unsaved, None


def lines(frames: "Iterable[tuple[FrameType, int]]") -> "Iterable[Line]":
    return ((frame.f_code.co_filename, number) for frame, number in frames)


def here() -> "Site":
    return site(lines(traceback.walk_stack(sys._getframe(1))))
