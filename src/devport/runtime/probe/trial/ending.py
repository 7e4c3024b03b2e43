"""Report how the process ended, since a shell can hide its status."""

import atexit
import errno
import functools
import os
import sys

from .. import errors, journal
from ..type_names import Callable


def install() -> None:
    atexit.register(journal.write, "end", status=0)
    script = getattr(sys, "argv", [""])[0]
    if script and not script.startswith("-") and not os.path.exists(script):
        missing = FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), script)
        journal.write("no script", chain=errors.describe_chain(missing))
    os._exit = functools.partial(_exit, os._exit)  # type: ignore[assignment]


def _exit(exit_now: "Callable[[int], object]", status: int) -> None:
    journal.write("end", status=int(status))
    exit_now(status)
