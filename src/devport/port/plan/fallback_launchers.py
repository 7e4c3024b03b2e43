"""Programs of the launchers' names that start one process, for a script that must stay whole."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from devport.engine.cache import store
from devport.files.disk import digest_of
from devport.runtime.probe.trial.shim import LAUNCHERS

from .command import Command
from .launchers import single_process

PASSES_RANK, USE_ENV = "torch.distributed.launch", ("--use_env", "--use-env")


def write(program: str) -> Path:
    """`program` is what the script launches with. It is a Python if the launcher is a module."""
    names = sorted({*LAUNCHERS, program})
    key = digest_of(os.fsencode(shlex.join([sys.executable, *names])))[:8]
    home = store.folder().resolve() / "launchers" / key
    home.mkdir(parents=True, exist_ok=True)
    for name in names:
        words = shlex.join([sys.executable, "-I", "-B", "-m", __name__, str(home), name])
        (home / name).write_bytes(os.fsencode(f'#!/bin/sh\nexec {words} "$@"\n'))
        (home / name).chmod(0o755)
    return home


def main(home: str, *words: str) -> None:
    """What is no launch, such as `accelerate config`, goes to the real program."""
    single, path = single_process(Command(words)), os.get_exec_path()
    command = single.command if single else Command(words)
    if single and single.launcher == PASSES_RANK and {*words}.isdisjoint(USE_ENV):
        at = command.first_argument
        command = command.with_words([*command.words[:at], "--local-rank=0", *command.words[at:]])
    others = path if single or home not in path else path[path.index(home) + 1 :]
    names = [command.words[0], *(["python3"] if command.is_python else [])]
    for program in filter(None, (shutil.which(n, path=os.pathsep.join(others)) for n in names)):
        os.execve(program, [program, *command.words[1:]], os.environ | command.environment())
    sys.exit(f"{names[0]}: command not found")


if __name__ == "__main__":
    main(*sys.argv[1:])
