"""Say how far the program has come, when the tool asks at a time-out."""

import signal
import sys

from . import callers, journal
from .imports import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Ignored by default, so it does no harm to a process that has no probe. Windows has none such.
QUESTION = getattr(signal, "SIGURG", None)

_steps = 0


def answer_when_asked() -> None:
    if QUESTION:
        signal.signal(QUESTION, _answer)
        after_import("torch.optim.optimizer", _count_steps)


def _answer(number: int, frame: object) -> None:
    journal.write("progress", site=callers.here(), steps=_steps, has_torch="torch" in sys.modules)


def _count_steps(optimizers: "Any") -> None:
    if hasattr(optimizers, "register_optimizer_step_post_hook"):
        optimizers.register_optimizer_step_post_hook(_count_step)


def _count_step(*_: object) -> None:
    global _steps
    _steps += 1
