"""One audit hook for all listeners, since Python calls each hook for every event."""

import sys

from ..type_names import Callable

IS_AVAILABLE = hasattr(sys, "addaudithook")  # since Python 3.8

_listeners: "dict[str, list[Callable[..., object]]]" = {}


def listen(event: str, listener: "Callable[..., object]") -> None:
    """In a listener, `sys._getframe(2)` is the frame that caused the event."""
    if IS_AVAILABLE and not _listeners:
        sys.addaudithook(_hook)
    _listeners.setdefault(event, []).append(listener)


def _hook(event: str, arguments: "tuple[object, ...]") -> None:
    if event in _listeners:
        for listener in _listeners[event]:
            listener(*arguments)
