"""Say which packages an error's missing name or refused argument belongs to."""

import contextlib
import re
import sys
import traceback

from .type_names import FrameType, Iterator

MODULE = re.compile(r"(?:module|from|named) '([\w.]+)'")
CALLEE = re.compile(r"(\w+)[\w.<>]*\(\) (?:got|takes|missing)")
MOST_PACKAGES = 3


def of(error: BaseException) -> "list[str]":
    """By their top-level modules, the likeliest first."""
    with contextlib.suppress(Exception):
        tops = (name.partition(".")[0] for name in _modules(error))
        return list(dict.fromkeys(tops))[:MOST_PACKAGES]
    return []


def _modules(error: BaseException) -> "Iterator[str]":
    named, callee = MODULE.search(str(error)), CALLEE.match(str(error))
    if isinstance(error, (ImportError, AttributeError)) and named:
        yield named.group(1)
    elif isinstance(error, AttributeError) and getattr(error, "obj", None) is not None:
        yield from _homes(getattr(error, "obj", None))
    elif isinstance(error, TypeError) and callee:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        for frame in frames[::-1][:2]:
            for found in _named(callee.group(1), frame):
                yield from _homes(found)


def _homes(value: object) -> "Iterator[str]":
    if type(value).__name__ == "function":
        yield value.__module__
    else:
        kind = value if isinstance(value, type) else type(value)
        yield from (base.__module__ for base in kind.__mro__ if base.__module__ != "builtins")


def _named(name: str, frame: "FrameType") -> "Iterator[object]":
    """The functions and classes of this name, in what the frame's code has imported or holds."""
    values = [*frame.f_locals.values(), *frame.f_globals.values()]
    homes = (v.__name__ if isinstance(v, type(sys)) else type(v).__module__ for v in values)
    classes = (v.__module__ for v in values if isinstance(v, (type, type(of))))
    packages = {str(home).partition(".")[0] for home in [*homes, *classes]}
    for scope in (frame.f_locals, frame.f_globals):
        if isinstance(scope.get(name), (type, type(of))):
            yield scope[name]
            return
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] in packages:
            found = getattr(module, "__dict__", {}).get(name)
            if isinstance(found, (type, type(of))):
                yield found
