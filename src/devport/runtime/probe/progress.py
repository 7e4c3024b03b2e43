"""Say how far the program has come: at each optimizer step, and when the tool asks."""

import contextlib
import functools
import signal
import sys
import time
import traceback
import weakref

from . import callers, frames, journal, settings
from .imports import after_import
from .patching import after_init, before
from .type_names import Any, Callable

# Ignored by default, so it does no harm to a process that has no probe. Windows has none such.
QUESTION = getattr(signal, "SIGURG", None)
PATIENCE_SECONDS = 60
ENOUGH = ".enough"  # a file beside the journal, which asks the tool to stop the command

after_step: "list[Callable[[Any, int], None]]" = []

_steps = 0
_optimizers: "weakref.WeakSet[Any]" = weakref.WeakSet()
_wrapped: "weakref.WeakSet[Any]" = weakref.WeakSet()
# One step is a round in which each optimizer steps at most once. These have not, in this one.
_yet_to_step: "weakref.WeakSet[Any]" = weakref.WeakSet()


def watch() -> None:
    if QUESTION:
        signal.signal(QUESTION, _answer)
    after_import("torch.optim.optimizer", _watch_optimizers)
    after_import("torch.multiprocessing.spawn", _watch_spawn)


def _answer(number: int, frame: object) -> None:
    journal.write("progress", site=callers.here(), steps=_steps, has_torch="torch" in sys.modules)


def _watch_optimizers(module: "Any") -> None:
    has_hooks = hasattr(module, "register_optimizer_step_post_hook")  # since torch 2.0

    def note(optimizer: "Any", *arguments: object, **keywords: object) -> None:
        _optimizers.add(optimizer)
        if not has_hooks:
            _add_hooks(optimizer.__class__)

    after_init(module.Optimizer, note)
    if has_hooks:
        module.register_optimizer_step_pre_hook(_before_step)
        module.register_optimizer_step_post_hook(_after_step)


@functools.lru_cache(maxsize=None)  # noqa: UP033 (`cache` needs Python 3.9)
def _add_hooks(kind: "Any") -> None:
    step = kind.step

    @functools.wraps(step)
    def step_with_hooks(optimizer: "Any", *arguments: object, **keywords: object) -> object:
        _before_step(optimizer)
        result = step(optimizer, *arguments, **keywords)
        _after_step(optimizer)
        return result

    kind.step = step_with_hooks


def _is_inside_a_step() -> bool:
    """An optimizer that wraps another, or extends it, takes one step and not two."""
    hooked = sys._getframe(2)
    return any(frame.f_code is hooked.f_code for frame, _ in traceback.walk_stack(hooked.f_back))


def _before_step(optimizer: "Any", *_: object) -> None:
    if 0 < settings.steps == _steps and optimizer not in _yet_to_step and not _is_inside_a_step():
        _stop()


def _after_step(optimizer: "Any", *_: object) -> None:
    global _steps, _yet_to_step
    if _is_inside_a_step():
        _wrapped.add(optimizer)
        return
    _wrapped.discard(optimizer)
    if optimizer not in _yet_to_step:
        _steps += 1
        _yet_to_step = _optimizers - _wrapped
        weights = (weight for group in optimizer.param_groups for weight in group["params"])
        with unseen_by_simulation():
            has_gradient = any(weight.grad is not None for weight in weights)
        journal.write("step", has_gradient=has_gradient, time=time.time())
    _yet_to_step.discard(optimizer)
    for listener in after_step:
        listener(optimizer, _steps)
    if _steps == settings.steps and not _yet_to_step:
        _stop()


def unseen_by_simulation() -> "Any":
    """In this context, the probe's own operations are neither counted nor recorded."""
    return getattr(sys.modules["torch"]._C, "DisableTorchFunction", contextlib.ExitStack)()


def _stop() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    _answer(0, None)
    open(settings.journal + ENOUGH, "w").close()
    time.sleep(PATIENCE_SECONDS)  # the tool ends the process


def _watch_spawn(module: "Any") -> None:
    def on_start(fn: object, args: object = (), nprocs: int = 1, *_: object, **__: object) -> None:
        if nprocs == 0:
            journal.write("idle", site=callers.here(), frames=frames.of_stack(sys._getframe(2)))

    before(module, "start_processes" if hasattr(module, "start_processes") else "spawn", on_start)
