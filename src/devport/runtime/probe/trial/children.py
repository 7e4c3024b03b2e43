"""Report a child that crashed or could not start, which its parent may not look at."""

import functools
import os
import signal

from .. import journal
from ..imports import after_import
from ..type_names import Any

CRASHES = {-getattr(signal, name, 9) for name in ("SIGKILL", "SIGSEGV", "SIGABRT", "SIGBUS")}
NOT_FOUND = 127 << 8  # as `os.system` gives a shell's status

_killed: "set[int]" = set()  # by the program itself


def install() -> None:
    os.system = functools.partial(_system, os.system)
    after_import("multiprocessing.process", _watch)


def _system(system: "Any", command: "Any") -> int:
    status: int = system(command)
    words = os.fsdecode(command).split()
    if status == NOT_FOUND and any(word.endswith(".py") for word in words):
        journal.write("not found", name=next(word for word in words if "=" not in word))
    return status


def _watch(module: "Any") -> None:
    process = module.BaseProcess
    process.join = functools.partialmethod(_join, process.join)
    process.kill = functools.partialmethod(_kill, process.kill)


def _join(process: "Any", join: "Any", timeout: "float | None" = None) -> None:
    join(process, timeout)
    if process.exitcode in CRASHES and not process.daemon and process.pid not in _killed:
        journal.write("child crashed")


def _kill(process: "Any", kill: "Any") -> None:
    _killed.add(process.pid)
    kill(process)
