"""What a trial's PATH holds in place of Python, of downloaders, and of programs that write."""

import os
import shutil
import signal
import sys

from .. import settings
from . import downloaders, inheritance, programs

PYTHONS = ("python", "python3", *(f"python3.{minor}" for minor in range(6, 16)))
LAUNCHERS = ("torchrun", "accelerate", "deepspeed", "pytest", "jupyter")


def names(is_enforced: bool) -> "set[str]":
    return {*PYTHONS, *LAUNCHERS, *downloaders.NAMES, *(() if is_enforced else programs.WRITERS)}


def main(name: str, *arguments: str) -> None:
    own_folder = os.path.join(settings.site, "bin")
    search_path = os.pathsep.join(folder for folder in os.get_exec_path() if folder != own_folder)
    program = shutil.which(name, path=search_path)
    if program is None:
        sys.stderr.write(f"{name}: command not found\n")
        sys.exit(127)
    if not settings.is_enforced:
        try:
            programs.check([program, *arguments])
        except PermissionError as error:
            sys.exit(f"{name}: {error}")
    if name in downloaders.NAMES:
        sys.exit(downloaders.run_once([program, *arguments]))
    os.environ["PYTHONPATH"] = inheritance.with_probe(os.environ.get("PYTHONPATH", ""))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, [program, *arguments])
