"""Tell a run's device faults from its other failures."""

from dataclasses import dataclass

from .run import Error, Raised, Run, Site
from .signatures import Cause, broken_rule, mac_cause, simulated_cause


@dataclass(frozen=True)
class Fault:
    site: Site
    cause: str | Cause
    """The code of a rule, or a mistake that only a GPU shows."""
    raised: Raised | None = None
    """None for a request that `--keep-going` carried out."""


def device_faults(run: Run, on_gpu: bool) -> list[Fault]:
    faults = [Fault(request.site, request.rule) for request in run.requests]
    for error in decisive_errors(run):
        for raised in reversed(error.chain):
            cause = simulated_cause(raised) if on_gpu else mac_cause(raised) or broken_rule(raised)
            if cause:
                faults.append(Fault(raised.site, cause, raised))
                break
    distinct: dict[object, Fault] = {}
    for fault in faults:
        distinct.setdefault((fault.site, fault.cause), fault)
    return list(distinct.values())


def decisive_errors(run: Run) -> list[Error]:
    """The errors that explain the run's end, oldest first.

    One that was caught and shown counts only if the command failed, and its process gave no
    better reason. One that repeats a worker's error yields to that, which knows the line.
    """
    crashed = {error.pid for error in run.errors if error.fatal}
    errors = [e for e in run.errors if e.fatal or (run.status and e.pid not in crashed)]
    caught = [error for error in errors if not error.fatal]
    return [error for error in errors if not any(_repeats(error, first) for first in caught)]


def errors_behind(run: Run) -> list[Raised]:
    """The cause of the run's end, and then the errors that only show more of its frames."""
    decisive = decisive_errors(run)
    echoes = [each for each in run.errors if each.fatal and each not in decisive]
    return [raised for error in [*decisive, *echoes] for raised in reversed(error.chain)]


def _repeats(error: Error, first: Error) -> bool:
    original = first.chain[0]
    return error.fatal and original.kind != "SystemExit" and str(original) in str(error.chain[0])
