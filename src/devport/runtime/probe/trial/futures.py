"""Report the error of a job in a thread pool or a process pool whose result nobody asks for."""

import functools
import os

from .. import errors, journal
from ..imports import after_import
from ..type_names import Any

_counts = {"gave up": 0, "succeeded": 0}


def install() -> None:
    after_import("concurrent.futures._base", _watch)
    after_import("multiprocessing.pool", _watch_pool)


def _watch(module: "Any") -> None:
    """All the jobs of a process are reported as one handler, which swallows their errors."""
    future = module.Future
    future.set_exception = functools.partialmethod(_on_error, future.set_exception)
    for name in ("set_result", "result", "exception"):
        setattr(
            future, name, functools.partialmethod(_on_success_or_question, getattr(future, name))
        )


def _watch_pool(module: "Any") -> None:
    result = module.ApplyResult
    result.get = functools.partialmethod(_on_success_or_question, result.get)
    for kind in (result, module.MapResult):
        kind._set = functools.partialmethod(_on_outcome, kind._set)


def _on_outcome(result: "Any", set_outcome: "Any", index: int, outcome: "tuple[bool, Any]") -> None:
    has_succeeded, value = outcome
    if has_succeeded or result._error_callback:
        _on_success_or_question(result, set_outcome, index, outcome)
    else:
        _report(value)
        set_outcome(result, index, outcome)


def _on_error(future: object, set_exception: "Any", exception: BaseException) -> None:
    _report(exception)
    set_exception(future, exception)


def _report(exception: BaseException) -> None:
    _counts["gave up"] += 1
    if _counts["gave up"] == 1:
        is_from_a_process = type(exception.__cause__).__name__.endswith("RemoteTraceback")
        chain = errors.describe_chain(exception)[: 1 if is_from_a_process else None]
        journal.write("gave up", branch=_name(), chain=chain, is_minor=False, is_silent=True)


def _on_success_or_question(future: object, method: "Any", *rest: object, **more: object) -> object:
    _counts["succeeded"] += 1
    if _counts["succeeded"] == 1:
        journal.write("succeeded", branch=_name())
    return method(future, *rest, **more)


def _name() -> str:
    return f"the jobs of {os.getpid()}"
