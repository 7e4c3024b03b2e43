"""Say how far the program has come: at each optimizer step, and when the tool asks."""

import functools
import signal
import sys
import time
import traceback

from . import callers, frames, journal, settings
from .imports import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Ignored by default, so it does no harm to a process that has no probe. Windows has none such.
QUESTION = getattr(signal, "SIGURG", None)
PATIENCE_SECONDS = 60

_steps = 0


def watch() -> None:
    if QUESTION:
        signal.signal(QUESTION, _answer)
    after_import("torch.optim.optimizer", _count_steps)
    after_import("torch.multiprocessing.spawn", _watch_spawn)


def _answer(number: int, frame: object) -> None:
    journal.write("progress", site=callers.here(), steps=_steps, has_torch="torch" in sys.modules)


def _count_steps(optimizers: "Any") -> None:
    if hasattr(optimizers, "register_optimizer_step_post_hook"):
        optimizers.register_optimizer_step_post_hook(_count_step)


def _count_step(*_: object) -> None:
    """An optimizer that wraps another, or extends it, takes one step and not two."""
    global _steps
    stack = traceback.walk_stack(sys._getframe(2))
    if any(frame.f_code is sys._getframe(1).f_code for frame, _ in stack):
        return
    _steps += 1
    journal.write("step")
    if _steps == settings.steps:
        _answer(0, None)
        journal.write("enough")
        time.sleep(PATIENCE_SECONDS)  # the tool ends the process


def _watch_spawn(module: "Any") -> None:
    name = "start_processes" if hasattr(module, "start_processes") else "spawn"
    start = getattr(module, name)

    @functools.wraps(start)
    def watched(
        fn: object, args: object = (), nprocs: int = 1, *rest: object, **more: object
    ) -> object:
        if nprocs == 0:
            journal.write("idle", site=callers.here(), frames=frames.of_stack(sys._getframe(1)))
        return start(fn, args, nprocs, *rest, **more)

    setattr(module, name, watched)
