"""Report the errors that the user's code catches and only logs, and what it does afterwards.

Python is traced only if a loaded file has such a handler, and line by line only in its function.
"""

import functools
import sys
import traceback

from .. import callers, errors, journal
from ..imports import after_import
from ..type_names import TYPE_CHECKING, Any, CodeType, FrameType
from . import audit

if TYPE_CHECKING:
    from .branches import Branch

EXPECTED = (StopIteration, EOFError, KeyboardInterrupt, SystemExit, GeneratorExit)

_by_file: "dict[str, list[Branch]]" = {}
_awaiting_work: "list[tuple[str, Branch]]" = []  # the branches taken, with no work since
_is_stopped = False


def install() -> None:
    audit.listen("exec", _on_exec)
    after_import("torch", _stop_at_compile)


def _on_exec(code: "Any") -> None:
    name = getattr(code, "co_filename", "")
    if name.endswith(".py") and name not in _by_file and callers.owner(name) == callers.USER:
        from .branches import branches_of

        _by_file[name] = branches_of(name)
        if _by_file[name] and not _is_stopped and sys.gettrace() is None:
            sys.settrace(_on_call)


def _stop_at_compile(torch: "Any") -> None:
    """The compiler would take the trace function for part of the model."""

    def stop_and_compile(*arguments: object, **keywords: object) -> object:
        global _is_stopped
        _is_stopped = True
        if sys.gettrace() is _on_call:
            sys.settrace(None)
        for taken in list(_awaiting_work):
            _went_on(*taken)
        return compile_model(*arguments, **keywords)

    compile_model: Any = getattr(torch, "compile", None)
    if compile_model:
        torch.compile = functools.wraps(compile_model)(stop_and_compile)


def _on_call(frame: "FrameType", event: str, argument: object) -> "Any":
    if frame.f_code.co_filename in _by_file and _branches_in(frame.f_code):
        return _FrameWatch(_branches_in(frame.f_code)).on_event
    return None


@functools.lru_cache(maxsize=None)  # noqa: UP033 (`cache` needs Python 3.9)
def _branches_in(code: "CodeType") -> "list[Branch]":
    import dis

    lines = {line for _, line in dis.findlinestarts(code)}
    return [branch for branch in _by_file[code.co_filename] if branch.first_line in lines]


class _FrameWatch:
    def __init__(self, branches: "list[Branch]") -> None:
        self._branches = branches
        self._trying: list[Branch] = []
        self._error: BaseException | None = None

    def on_event(self, frame: "FrameType", event: str, argument: "Any") -> "Any":
        if event == "exception":
            self._error = argument[1].with_traceback(argument[2])
        elif event == "line":
            self._on_line(frame)
        elif event == "return":
            self._leave_tries(frame, 0)
        return self.on_event

    def _on_line(self, frame: "FrameType") -> None:
        line = frame.f_lineno
        if _awaiting_work:
            _note_work(frame.f_code.co_filename, line)
        self._leave_tries(frame, line)
        for branch in self._branches:
            if line == branch.first_line and not branch.is_handler:
                _gave_up(branch, frame, None)
            elif line == branch.first_line and branch in self._trying and self._error:
                error, self._error = self._error, None
                self._trying = [
                    b for b in self._trying if b.statement_lines != branch.statement_lines
                ]
                if not isinstance(error, EXPECTED):
                    _gave_up(branch, frame, error)
            elif line == branch.statement_lines[0] and branch.is_handler:
                self._trying.append(branch)

    def _leave_tries(self, frame: "FrameType", line: int) -> None:
        for branch in [b for b in self._trying if line not in b.statement_lines[1:]]:
            self._trying.remove(branch)
            if not branch.has_succeeded:
                branch.has_succeeded = True
                journal.write("succeeded", branch=_name_of(frame.f_code.co_filename, branch))


def _gave_up(branch: "Branch", frame: "FrameType", error: "BaseException | None") -> None:
    name = _name_of(frame.f_code.co_filename, branch)
    branch.failures += 1
    if branch.failures == 1:
        chain = errors.describe_chain(error) if error else [errors.describe_exit(None, frame)]
        below = list(traceback.walk_tb(error.__traceback__))[1:] if error else []
        calls_own_code = any(entry.f_code.co_filename in _by_file for entry, _ in below)
        is_minor = branch.is_handler and branch.guards_one_statement and not calls_own_code
        is_silent = branch.is_silent or (is_minor and branch.expects_its_error)
        journal.write("gave up", branch=name, chain=chain, is_minor=is_minor, is_silent=is_silent)
        _awaiting_work.append((frame.f_code.co_filename, branch))
        for caller, _ in traceback.walk_stack(frame):
            if caller.f_code.co_filename in _by_file and caller.f_trace is None:
                caller.f_trace = _FrameWatch([]).on_event
    elif branch.failures == 2 and error:
        journal.write("gave up again", branch=name)


def _note_work(filename: str, line: int) -> None:
    from .branches import working_lines

    if line in working_lines(filename):
        for own_file, branch in list(_awaiting_work):
            if own_file != filename or line not in branch.statement_lines:
                _went_on(own_file, branch)


def _went_on(filename: str, branch: "Branch") -> None:
    _awaiting_work.remove((filename, branch))
    journal.write("went on", branch=_name_of(filename, branch))


def _name_of(filename: str, branch: "Branch") -> str:
    return f"{filename}:{branch.first_line}"
