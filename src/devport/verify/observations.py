"""What only a trial shows: the files that it loaded, and the failures behind a status of 0."""

from collections import Counter
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from devport.runtime.processes import Family
from devport_codemods.data.known_errors import ErrorKind

from .recognition import broken_rule, lookup
from .run import MALFORMED, Error, Events, NotFinite, Run, read_error, read_line

RealPath = Callable[[str | Path], Path]


def with_observations(
    run: Run, events: Events, family: Family, real_path: RealPath, replaced: Container[str]
) -> Run:
    """`replaced` has the user's files for which the run should have loaded a copy."""
    with suppress(*MALFORMED):
        loaded = [Path(event["path"]) for event in events["loaded"] if event["path"]]
        swallowed = list(_swallowed(run, events, real_path))
        hidden = list(_hidden_exits(run, events, family.first_pid))
        hidden += [error for error, is_decisive in swallowed if is_decisive]
        errors = run.errors if run.status else _without_feature_tests(run.errors, events)
        errors += [read_error(e | {"fatal": True}, real_path) for e in events["no script"]]
        has_failed = run.status or any(error.fatal for error in errors)
        bypassed = (path for path in loaded if str(path) in replaced)
        return replace(
            run,
            errors=errors if has_failed else [*errors, *hidden],
            not_found=_program_not_found(events),
            caught=[error for error, is_decisive in swallowed if not is_decisive],
            loaded=frozenset(map(real_path, loaded)) if events["loaded"] else None,
            has_crashed=run.status == 0 and _has_crashed(events, family),
            not_finite=[_not_finite(event, events, real_path) for event in events["not finite"]],
            refused=[str(event["path"]) for event in events["refused"]],
            bypassed=next(bypassed, None),
        )
    return run


def _without_feature_tests(errors: list[Error], events: Events) -> list[Error]:
    """A failed `python -c "import apex"` beside the program only tells it what is installed."""
    inline = {event["pid"] for event in events["start"] if event["is_inline"]}
    ignored = inline - _with_own_code(events) if _main_processes(events) else set()
    return [error for error in errors if error.pid not in ignored]


def _program_not_found(events: Events) -> str | None:
    """One that a script missed, with no Python process after it and no step at all."""
    last_start = max((event["order"] for event in events["start"]), default=0)
    names = (str(event["name"]) for event in events["not found"] if event["order"] > last_start)
    return None if events["step"] else next((name for name in names if name != "nvidia-smi"), None)


def _with_own_code(events: Events) -> set[int]:
    return {event["pid"] for event in events["loaded"] if event["path"]}


def _swallowed(run: Run, events: Events, real_path: RealPath) -> Iterator[tuple[Error, bool]]:
    """Each error that the program only logged, and whether it took the place of the work."""
    succeeded, repeated, went_on = (
        {event["branch"] for event in events[name]}
        for name in ("succeeded", "gave up again", "went on")
    )
    last_step = max((step["order"] for step in events["step"] if step["has_gradient"]), default=0)
    for event in events["gave up"]:
        error = read_error(event | {"fatal": True}, real_path)
        error = replace(error, is_swallowed=True)
        branch, cause = event["branch"], error.chain[0]
        is_last = branch not in went_on
        is_from_torch = cause.kind == "RuntimeError" or bool(cause.torch_files)
        if branch in succeeded or event["order"] < last_step:
            is_decisive = False
        elif cause.kind == "SystemExit":
            is_decisive = is_last and not run.steps
        elif branch in repeated and (is_from_torch or not event["is_minor"]):
            is_decisive = True
        elif event["is_minor"]:  # such as a plot or a clean-up
            is_decisive = is_last and not last_step and not event["is_silent"]
        else:
            is_decisive = is_last and not (event["is_silent"] and last_step)
        is_worth_a_word = not event["is_silent"] or not event["is_minor"] or broken_rule(cause)
        if is_decisive or (is_worth_a_word and cause.kind != "SystemExit"):
            yield error, is_decisive


def _main_processes(events: Events) -> set[int]:
    """Those that do the program's work, and not a launcher's, a loader's or a tracker's."""
    steps = Counter(event["pid"] for event in events["step"])
    started = {event["pid"] for event in events["start"] if not event["is_worker"]}
    with_own_code = started & _with_own_code(events)
    with_torch = with_own_code & {event["pid"] for event in events["torch"]}
    return (started & set(steps)) or with_torch or with_own_code


def _hidden_exits(run: Run, events: Events, command_pid: int) -> Iterator[Error]:
    """A pipe, as in `python train.py | tee log`, hides the status of all but its last command."""
    main = _main_processes(events) - {command_pid}
    for error in run.errors:
        exit_ = error.chain[0]
        lacks_module = lookup(ErrorKind.MISSING_MODULE, exit_) and error.pid != command_pid
        if exit_.kind == "SystemExit" and (error.pid in main or (lacks_module and not run.steps)):
            yield replace(error, fatal=True)


def _has_crashed(events: Events, family: Family) -> bool:
    ended = {event["pid"] for event in events["end"] if event["status"] == 0}
    living = {process.pid for process in family.living()}
    last_step = max((step["order"] for step in events["step"]), default=0)
    has_lost_a_child = any(event["order"] > last_step for event in events["child crashed"])
    return has_lost_a_child or bool(_main_processes(events) - ended - living - {family.first_pid})


def _not_finite(event: dict[str, Any], events: Events, real_path: RealPath) -> NotFinite:
    own_steps = (step for step in events["step"] if step["pid"] == event["pid"])
    steps = sum(step["order"] < event["order"] for step in own_steps)
    return NotFinite(str(event["what"]), steps, read_line(event["site"][0], real_path))
