"""Tell a run's device faults from its other failures."""

from dataclasses import dataclass

from devport_codemods.data.known_errors import ErrorKind

from .recognition import broken_rule, lookup
from .run import Error, Raised, Run, Site


@dataclass(frozen=True)
class Fault:
    site: Site
    name: str
    """The code of a rule, or the name of a mistake that only a GPU shows."""
    raised: Raised | None = None
    """None for a request that `--keep-going` carried out."""
    advice: str = ""
    """Only for a mistake, since a rule has its own."""


def device_faults(run: Run, on_gpu: bool) -> list[Fault]:
    faults = [Fault(request.site, request.rule) for request in run.requests]
    for error in decisive_errors(run):
        for raised in reversed(error.chain):
            if mistake := lookup(ErrorKind.ON_GPU if on_gpu else ErrorKind.ON_MAC, raised):
                faults.append(Fault(raised.site, mistake.name, raised, mistake.advice))
                break
            if not on_gpu and (code := broken_rule(raised)):
                faults.append(Fault(raised.site, code, raised))
                break
    distinct: dict[object, Fault] = {}
    for fault in faults:
        distinct.setdefault((fault.site, fault.name, fault.advice), fault)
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
    echoes = [error for error in run.errors if error.fatal and error not in decisive]
    return [raised for error in [*decisive, *echoes] for raised in reversed(error.chain)]


def _repeats(error: Error, first: Error) -> bool:
    original = first.chain[0]
    return error.fatal and original.kind != "SystemExit" and str(original) in str(error.chain[0])
