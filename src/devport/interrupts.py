"""Ctrl-C and its like, at moments when they could do damage."""

import contextlib
import signal
import threading
from collections.abc import Iterator

INTERRUPTS = [each for each in signal.Signals if each.name in ("SIGHUP", "SIGINT", "SIGTERM")]


class Interrupted(BaseException):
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

    heeded = [each for each in INTERRUPTS if signal.getsignal(each) != signal.SIG_IGN]
    before = {each: signal.signal(each, interrupt) for each in heeded}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


@contextlib.contextmanager
def interrupts_held_back() -> Iterator[None]:
    """They take effect afterwards, so that no file changes unrecorded and no worker is left."""
    if threading.current_thread() is not threading.main_thread():
        yield  # no other is ever interrupted
        return
    received: list[int] = []
    heeded = [each for each in INTERRUPTS if signal.getsignal(each) not in (signal.SIG_IGN, None)]
    before = {each: signal.signal(each, lambda n, _: received.append(n)) for each in heeded}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
        for number in received[:1]:
            signal.raise_signal(number)
