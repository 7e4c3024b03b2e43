"""Report that the process ended by itself, since a pipe can hide the status of one that crashed."""

import atexit
import functools
import os

from .. import journal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def install() -> None:
    atexit.register(journal.write, "end", status=0)
    os._exit = functools.partial(_exit, os._exit)  # type: ignore[assignment]


def _exit(exit_now: "Callable[[int], object]", status: int) -> None:
    journal.write("end", status=int(status))
    exit_now(status)
