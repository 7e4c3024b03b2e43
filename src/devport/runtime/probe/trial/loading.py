"""Report which of the user's code files the process loads."""

import os
import sys

from .. import callers, journal
from ..type_names import Any
from . import audit

SUFFIXES = (".py", ".ipynb")
# They read code to back it up or to show it, and not to run it.
READERS = ("shutil", "zipfile", "tarfile", "linecache", "tokenize", "devport_probe")

_reported: "set[str]" = set()


def install() -> None:
    if audit.IS_AVAILABLE:
        journal.write("loaded", path=None)
        audit.listen("exec", lambda code: _report(getattr(code, "co_filename", "")))
        audit.listen("open", _on_open)


def _on_open(path: "Any", mode: object, flags: int) -> None:
    """This sees a file that does not compile, and one that is given to `exec` as text."""
    if not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_RDWR):
        name = os.fsdecode(path)
        if name.endswith(SUFFIXES) and not _is_only_read():
            _report(name)


def _is_only_read() -> bool:
    frame = sys._getframe(2).f_back  # None when Python opens the main script
    return bool(frame and frame.f_globals.get("__name__", "").partition(".")[0] in READERS)


def _report(name: str) -> None:
    if name not in _reported and callers.owner(name) == callers.USER:
        _reported.add(name)
        journal.write("loaded", path=os.path.realpath(name))
