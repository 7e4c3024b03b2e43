"""From a launch of one process for each GPU to a single process."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from devport.runtime.probe.trial.shim import ANY_LAUNCHERS, LAUNCHER_MODULES, LAUNCHERS

from .command import INTERPRETERS, Command, is_python

# With port 0 the system picks a free one, and no other process has to know it.
ONE_OF_ONE = {
    "RANK": "0",
    "LOCAL_RANK": "0",
    "WORLD_SIZE": "1",
    "MASTER_ADDR": "127.0.0.1",
    "MASTER_PORT": "0",
}
SET_RANKS = ("torchrun", "deepspeed", *LAUNCHER_MODULES)
ACCELERATE_MODULE = "accelerate.commands.launch"
SHELLS = ("bash", "sh")


class Single(NamedTuple):
    command: Command
    launcher: str


def launcher_of(command: Command) -> str:
    """The program or the module, if it is one."""
    words, start = command.words, command.first_argument
    is_module = command.is_python and words[start - 2 : start - 1] == ("-m",)
    launcher = words[start - 1] if is_module else os.path.basename(words[0])
    return launcher if launcher in (*LAUNCHERS, *LAUNCHER_MODULES, ACCELERATE_MODULE) else ""


def single_process(command: Command) -> Single | None:
    """None if it uses no launcher, or if nothing in it looks like what is launched."""
    words, start, launcher = command.words, command.first_argument, launcher_of(command)
    if not launcher or (launcher == "accelerate" and words[1:2] != ("launch",)):
        return None
    python = words[: start - 2] if command.is_python else ("python",)
    rest = words[start:]
    program = _program_in(rest) if launcher in ANY_LAUNCHERS else _script_in(rest, python)
    if not program:
        return None
    single = command.with_words(program).with_variables(ONE_OF_ONE if launcher in SET_RANKS else {})
    inner = single_process(single)
    return Single(inner.command if inner else single, launcher)


def _program_in(words: Sequence[str]) -> Sequence[str]:
    for index, word in enumerate(words):
        if is_python(word) or os.path.basename(word) in (*LAUNCHERS, *SHELLS):
            return words[index:]
        if (interpreter := INTERPRETERS.get(os.path.splitext(word)[1])) and word[0] != "-":
            return [interpreter, *words[index:]]
    return ()


def _script_in(words: Sequence[str], python: Sequence[str]) -> Sequence[str]:
    for index, word in enumerate(words):
        if word.endswith(".py") and not word.startswith("-"):
            return [*python, *words[index:]]
        if word in ("-m", "--module", "--no-python", "--no_python"):
            rest = _after_options(words[index + 1 :])
            return rest and (rest if "python" in word else [*python, "-m", *rest])
    return ()


def _after_options(words: Sequence[str]) -> Sequence[str]:
    """A launcher's values are numbers, addresses and files, and none of those names a module."""
    for index, word in enumerate(words):
        is_name = all(part.isidentifier() for part in word.replace("-", "_").split("."))
        is_value = index and words[index - 1].startswith("--") and "=" not in words[index - 1]
        is_switch = is_value and words[index - 1] in ("--standalone", "--multi_gpu", "--use_env")
        if not word.startswith("-") and (is_name or os.sep in word) and (is_switch or not is_value):
            return words[index:]
    return ()
