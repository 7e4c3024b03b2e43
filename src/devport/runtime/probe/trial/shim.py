"""What a trial's PATH holds in place of Python, of downloaders, and of programs that write."""

import os
import shutil
import signal
import subprocess
import sys
from typing import NoReturn

from .. import journal, settings
from . import downloaders, inheritance, programs

PYTHONS = ("python", "python3", *(f"python3.{minor}" for minor in range(6, 16)))
LAUNCHERS = ("torchrun", "accelerate", "deepspeed", "pytest", "jupyter")


def names(is_copy: bool) -> "set[str]":
    return {*PYTHONS, *LAUNCHERS, *downloaders.NAMES, *(programs.WRITERS if is_copy else ())}


def run_in_place_of(name: str, *arguments: str) -> None:
    folders = (folder for folder in os.get_exec_path() if folder != inheritance.SHIMS)
    program = shutil.which(name, path=os.pathsep.join(folders))
    if program is None:
        report_not_found(name)
    os.environ["PYTHONPATH"] = inheritance.led_by_probe("PYTHONPATH", os.getenv("PYTHONPATH", ""))
    check_and_run(program, *arguments)


def report_not_found(name: str) -> NoReturn:
    journal.write("not found", name=name)
    sys.stderr.write(f"{name}: command not found\n")
    sys.exit(127)


def check_and_run(*command: str) -> None:
    name = os.path.basename(command[0])
    if settings.tree:
        try:
            programs.check(command)
        except PermissionError as error:
            sys.exit(f"{name}: {error}")
    if name in downloaders.NAMES:
        sys.exit(downloaders.run_once(list(command)))
    if sys.platform == "win32":  # there `exec` would leave the caller with nothing to wait for
        sys.exit(subprocess.call(command))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(command[0], command)
