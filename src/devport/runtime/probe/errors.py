"""Record the errors that end something or are shown, and leave the judging to the tool.

Nothing is wrapped on the way *to* an error, so a run that works is not slowed.
"""

import builtins
import sys
import threading
import traceback
from itertools import dropwhile, takewhile

from . import callers, frames, journal, providers
from .imports import after_import
from .patching import before
from .type_names import Any, FrameType


def watch() -> None:
    before(sys, "excepthook", lambda kind, error, stack: _record(error, fatal=True))
    if hasattr(threading, "excepthook"):
        before(threading, "excepthook", lambda crash: _record(crash.exc_value, fatal=True))
    before(traceback.TracebackException, "__init__", _on_format)
    before(sys, "exit", _on_exit)
    before(type(builtins.exit), "__call__", lambda quitter, code=None: _on_exit(code))
    after_import("_pytest.runner", _watch_pytest)


def _on_format(_: object, exc_type: object, exc_value: object, *rest: object, **kw: object) -> None:
    """Workers, test runners and loggers catch an error, and then format its traceback."""
    if isinstance(exc_value, Exception) and exc_value is sys.exc_info()[1]:
        stack = traceback.walk_stack(sys._getframe(1))
        outside = (frame for frame, _ in stack if frame.f_globals.get("__name__") != "traceback")
        next(outside)  # the wrapper from `before`
        catcher = next(outside).f_globals.get("__name__")
        _record(exc_value, fatal=catcher in ("multiprocessing.process", "threading"))


def _on_exit(code: object = None) -> None:
    if code not in (None, 0):
        chain = [describe_exit(code, sys._getframe(1)), *describe_chain(sys.exc_info()[1])]
        journal.write("error", fatal=False, chain=chain)


def describe_exit(code: object, frame: "FrameType") -> object:
    stack = list(callers.lines(traceback.walk_stack(frame)))
    return _describe(SystemExit(code), stack, frames.of_stack(frame))


def _watch_pytest(runner: "Any") -> None:
    is_failure = runner.check_interactive_exception

    def record_failure(call: "Any", report: object) -> object:
        failed = is_failure(call, report)
        if failed:
            _record(call.excinfo.value, fatal=True)
        return failed

    runner.check_interactive_exception = record_failure


def _record(error: "BaseException | None", fatal: bool) -> None:
    if isinstance(error, Exception):
        journal.write("error", fatal=fatal, chain=describe_chain(error))


def describe_chain(error: "BaseException | None") -> "list[object]":
    chain: dict[int, object] = {}
    while error is not None and id(error) not in chain:
        entries = list(traceback.walk_tb(error.__traceback__))[::-1]
        stack = list(callers.lines(dropwhile(lambda entry: _refuses_a_name(entry[0]), entries)))
        if isinstance(error, SyntaxError) and error.filename and error.lineno:
            stack.insert(0, (error.filename, error.lineno))
        chain[id(error)] = _describe(error, stack, frames.of_traceback(error.__traceback__))
        # Clean-up code often trips over a name that the real error left unbound.
        is_sequel = isinstance(error, NameError) and not error.__suppress_context__
        error = error.__context__ if is_sequel else error.__cause__
    return list(chain.values())


def _refuses_a_name(frame: "FrameType") -> bool:
    """The fault is with who asked a module for the name, and not with its `__getattr__`."""
    return getattr(frame.f_globals.get("__getattr__"), "__code__", None) is frame.f_code


def _is_on_import(error: BaseException) -> bool:
    """Whether a library was being imported."""
    codes = (frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__))
    files = (code.co_filename for code in codes if code.co_name == "<module>")
    return any(callers.owner(file) == callers.LIBRARY for file in files)


def _describe(error: BaseException, stack: "list[callers.Line]", own: "list[object]") -> object:
    try:
        message = str(error)
    except Exception:
        message = ""
    files = (file for file, _ in stack if callers.owner(file) != callers.MACHINERY)
    core = sys.modules.get("torch._C")
    return {
        "kind": type(error).__name__,
        "message": message,
        "site": callers.site(stack),
        "frames": own,
        "torch_files": list(takewhile(lambda file: callers.owner(file) == callers.TORCH, files)),
        "providers": providers.of(error),
        "is_on_import": _is_on_import(error),
        "cuda_is_default": getattr(core, "_get_default_device", str)() == "cuda",
    }
