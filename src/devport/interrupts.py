"""Ctrl-C and its like, at moments when they could do damage."""

import contextlib
import signal
import threading
from collections.abc import Iterator

INTERRUPTS = [number for number in signal.Signals if number.name in ("SIGHUP", "SIGINT", "SIGTERM")]


class Interrupted(BaseException):
    """A signal has asked devport to stop."""

    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


@contextlib.contextmanager
def interrupts_as_exception() -> Iterator[None]:
    """Raise at the first interrupt and ignore the rest, so that clearing up is not cut short."""
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise Interrupted(number)

    heeded = [number for number in INTERRUPTS if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, interrupt) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def interrupts_held_back() -> Iterator[None]:
    """They take effect afterwards, so that no file changes unrecorded and no worker is left."""
    if threading.current_thread() is not threading.main_thread():
        yield  # no other is ever interrupted
        return
    received: list[int] = []
    ignored = (signal.SIG_IGN, None)
    heeded = [kind for kind in INTERRUPTS if signal.getsignal(kind) not in ignored]
    before = {
        kind: signal.signal(kind, lambda number, _: received.append(number)) for kind in heeded
    }
    try:
        yield
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)
        for number in received[:1]:
            signal.raise_signal(number)
