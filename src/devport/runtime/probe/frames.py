"""Describe the user's own frames in a traceback: where each failed, and on what."""

import contextlib

from . import callers
from .type_names import FrameType, TracebackType

MOST_FRAMES = 6


def of_traceback(entry: "TracebackType | None") -> "list[object]":
    """The innermost comes first."""
    frames = []
    while entry:
        frames.append((entry.tb_frame, entry.tb_lineno, entry.tb_lasti))
        entry = entry.tb_next
    return _described(frames[::-1])


def of_stack(frame: "FrameType | None") -> "list[object]":
    frames = []
    while frame:
        frames.append((frame, frame.f_lineno, frame.f_lasti))
        frame = frame.f_back
    return _described(frames)


def _described(frames: "list[tuple[FrameType, int, int]]") -> "list[object]":
    own = [entry for entry in frames if callers.owner(entry[0].f_code.co_filename) == callers.USER]
    return [_describe(*entry) for entry in own[:MOST_FRAMES]]


def _describe(frame: "FrameType", line: int, offset: int) -> object:
    from . import spans, values

    path = callers.absolute(frame.f_code.co_filename)
    found: dict[str, object] = {"path": path, "line": line, "span": None, "values": []}
    with contextlib.suppress(Exception):
        seen = values.operands(frame, spans.nodes_on(path, line))
        found["values"] = [[spans.span_of(node), value] for node, value in seen]
        found["span"] = spans.failing_span(frame.f_code, offset, path)
    return found
