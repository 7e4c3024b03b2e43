"""Why a port cannot go on, and the way out."""

from collections.abc import Callable, Container, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from devport.engine.registry import all_rules
from devport.files.discovery import repository_of
from devport.files.paths import relative, working_folder
from devport.findings import Finding
from devport.index.project import Project
from devport.reports.text import count
from devport.verify.display import headline, place
from devport.verify.faults import decisive_errors, errors_behind
from devport.verify.launch import Job
from devport.verify.limits import Stop
from devport.verify.recognition import broken_rule, lookup, name_in
from devport.verify.run import Line, Raised, Run, library_of
from devport.verify.source import text_of
from devport.verify.summary import NO_PROBE, ending
from devport_codemods.data.known_errors import ErrorKind
from devport_codemods.install.extensions import why_never_installed
from devport_codemods.install.substitutes import needs_cuda

from .fault import has_failed
from .missing import Missing, lacks_data, missing_in
from .shortage import batch_size_constants, shortage_of

NOT_FOUND = 127
NO_FIX, NOT_FIXED = "no-cure", "not-mended"  # as the JSON of a release has them
GPU_CHECK = "DP701"
UNTRUSTED = (
    "The checkpoint holds more than tensors, so loading it can run any code. "
    "If you trust its maker, pass `--trust-checkpoints`."
)
ANOTHER_VERSION = "it needs another version, which `--with` can name"
WITHOUT_GPU = "it needs a version or an option that runs without a GPU"
FAKE_DATA = " To see it train before you fetch that, try `--fake-data`."
SHORTAGES = {
    Stop.MEMORY: "It needs more memory than is free, or than `--max-memory` allows.",
    Stop.SLOW: "A step would take minutes.",
    Stop.NO_BATCH: "Its data set is smaller than one batch, so it took no step.",
}


class Obstacle(NamedTuple):
    kind: str
    advice: str
    error: str = ""
    line: Line | None = None
    missing: Sequence[Missing] = ()
    has_way_out: bool = True  # in its advice

    @property
    def is_recognised(self) -> bool:
        """Whether it is about versions or devices, and not something that the program lacks."""
        return self.kind in ("dependency", "needs-option", NO_FIX, NOT_FIXED, "difference")


def is_missing(run: Run) -> bool:
    """Whether it lacks a package, a file or memory, which no edit is to blame for."""
    return bool(missing_module(run) or lacks_data(run) or shortage_of(run))


def missing_module(run: Run) -> str:
    """Only a whole package: a missing part of one is a matter of versions."""
    errors = (e for e in errors_behind(run)[:1] if e.kind.endswith(("NotFoundError", "SystemExit")))
    return next((name_in(ErrorKind.MISSING_PACKAGE, error) for error in errors), "")


def obstacle_of(
    run: Run,
    job: Job,
    findings: list[Finding],
    project: Project,
    editable: Container[str],
    how_to_install: Callable[[str], str],
) -> Obstacle | None:
    """None only if the run was seen to do what was asked."""
    if run.filled_disk:
        return Obstacle("other", "The temporary folder is full. Make room, or set TMPDIR.")
    if run.bypassed:
        advice = f"The command loads {run.bypassed} by its whole path, which a scratch copy"
        return Obstacle("isolation", f"{advice} cannot replace. Name it by a relative path.")
    if lacks_data(run) and not missing_module(run):
        return _missing_data(run, job, project)
    if shortage := shortage_of(run):
        return _too_large(run, shortage, project)
    if has_failed(run):
        return _failure(run, findings, project, editable, how_to_install)
    if run.not_found:
        return Obstacle("other", f"The script runs `{run.not_found}`, which is not installed.")
    if not run.interpreters:
        return Obstacle("not-observed", f"Nothing shows that it works: {NO_PROBE}.")
    if run.has_crashed:
        advice = "Python crashed or was killed, perhaps for want of memory, and a shell hid that."
        return Obstacle("other", advice)
    if run.steps < (job.steps or (run.status is None)):
        return _too_few_steps(run, job)
    return None


def _missing_data(run: Run, job: Job, project: Project) -> Obstacle:
    errors, missing = errors_behind(run), missing_in(run, project)
    advice = "A file or a data set is missing."
    if any(error.is_swallowed for error in decisive_errors(run)[:1]):
        advice = f"The program caught this error and left its work undone. {advice}"
    if job.fakes_data and any(item.kind == "hub" for item in missing):
        advice += " Even `--fake-data` needs a model's settings from the hub: check its name, your"
        advice += " access and the network, or name a folder that has them."
    elif missing:
        advice += " `--fake-data` does not know its form." if job.fakes_data else FAKE_DATA
    error, line = (headline(errors[0]), errors[0].site.line) if errors else ("", None)
    return Obstacle("missing-file", advice, error, line, missing)


def _too_large(run: Run, shortage: Stop, project: Project) -> Obstacle:
    errors = errors_behind(run)
    line = errors[0].site.line if errors else run.progress and run.progress.line
    constants = " or ".join(map(place, batch_size_constants(run, project)[:3]))
    if run.stop is Stop.MEMORY and not run.notes.has_begun:
        way_out = "That was before its first pass, so choose a smaller model or less data"
        way_out += f", or lower the batch size at {constants}." if constants else "."
    elif constants:
        way_out = f"Lower the batch size at {constants}."
    else:
        way_out = "No option of it lowers the batch size further. Choose a smaller model or input."
    where = f" It was stopped at {place(line)}." if run.stop and line else ""
    advice = f"{SHORTAGES[shortage]}{where} {way_out}"
    return Obstacle("too-large", advice, headline(errors[0]) if errors else "", line)


def _failure(
    run: Run,
    findings: list[Finding],
    project: Project,
    editable: Container[str],
    how_to_install: Callable[[str], str],
) -> Obstacle:
    if run.notes.usage_error:
        return Obstacle("other", f"The program refuses its arguments: {run.notes.usage_error}")
    errors = errors_behind(run)
    raised = errors[0] if errors else None
    if run.refused and (raised is None or raised.kind == "PermissionError"):
        advice = f"This system's sandbox cannot contain a write to {run.refused[-1]}."
        return Obstacle("isolation", f"{advice} Send the output to a folder in the project.")
    if raised is None and run.status == NOT_FOUND:
        name = f"`{run.not_found}`" if run.not_found else "a program or a script that it names"
        return Obstacle("other", f"The shell did not find {name}.")
    if raised is None:
        why = "with no Python error" if run.interpreters else f"and why is not known: {NO_PROBE}"
        return Obstacle("other", f"The command {ending(run)}, {why}.")
    module, code, line = missing_module(run), broken_rule(raised), raised.site.line
    is_known = code or lookup(ErrorKind.INCOMPATIBILITY, raised)
    if line and is_known and not findings and (way_out := _why_skipped(line, project, editable)):
        found = Obstacle(NOT_FIXED, way_out)
    elif module and not findings and (why_never_installed(project, module) or not code):
        found = Obstacle("missing-package", _why_not(module, project) or how_to_install(module))
    else:
        found = _explained(raised, findings, project.root)
    if decisive_errors(run)[0].is_swallowed:
        how = "quit" if raised.kind == "SystemExit" else "caught this error"
        found = Obstacle(found.kind, f"The program {how} and left its work undone. {found.advice}")
    return found._replace(error=headline(raised), line=line)


def _why_skipped(line: Line, project: Project, editable: Container[str]) -> str | None:
    """For a file of the user's that `port` may not edit."""
    name, folder = relative(line.path), working_folder()
    root = repository_of(folder) or folder
    if str(line.path) in editable or not line.path.is_file():
        return None
    if line.path.is_relative_to(root) and not line.path.is_relative_to(folder):
        return (
            f"{name} is outside the folder that is ported. Pass `--project {relative(Path(root))}`."
        )
    if not line.path.is_relative_to(project.root):
        return None
    if line.path.suffix != ".py":
        return f"devport edits only `.py` files. Fix {name} by hand, or give it that suffix."
    return f"{name} is ignored by git or excluded. Run `devport fix --upgrade {name}`, or edit it."


def _too_few_steps(run: Run, job: Job) -> Obstacle:
    wanted = f"the {count(job.steps, 'step')} asked for" if job.steps else "its first step"
    if run.status is None:
        line = run.progress and run.progress.line
        advice = f"After {job.timeout:g} s it was at {place(line)}, and had not taken {wanted}."
        return Obstacle("too-few-steps", f"{advice} Give it more time, or less to do.", line=line)
    advice = f"The command ended before {wanted}."
    for error in run.caught[-1:]:
        raised = error.chain[0]
        advice += " It caught this error."
        return Obstacle("too-few-steps", advice, headline(raised), raised.site.line)
    way_out = "Ask for fewer" if run.steps else "If it uses no torch optimizer, leave out `--steps`"
    return Obstacle("too-few-steps", f"{advice} {way_out}.")


def _explained(raised: Raised, findings: list[Finding], folder: str) -> Obstacle:
    code, mistake = broken_rule(raised), lookup(ErrorKind.ON_MAC, raised)
    has_safe_fix = any(finding.fix == "safe" for finding in findings)
    if not mistake and not has_safe_fix and lookup(ErrorKind.NEEDS_TRUST, raised):
        return Obstacle("needs-option", UNTRUSTED)
    for finding in findings:
        if finding.fix == "unsafe" or code == GPU_CHECK:
            advice = f"{finding.code} {finding.message}. Pass `--unsafe-fixes`."
            return Obstacle("needs-option", advice)
    if mistake:
        known = "".join(f" {finding.code} {finding.message}." for finding in findings[:1])
        return Obstacle(NOT_FIXED, f"{mistake.name}: {mistake.advice}.{known}")
    is_known = code or lookup(ErrorKind.INCOMPATIBILITY, raised)
    if is_known and not findings and (dependency := _dependency(raised, folder)):
        inside = f"The fault is inside `{dependency}`, which is not in the project"
        return Obstacle("dependency", f"{inside}: {WITHOUT_GPU if code else ANOTHER_VERSION}.")
    if change := lookup(ErrorKind.NO_FIX, raised):
        return Obstacle(NO_FIX, change.advice)
    for finding in findings[:1]:
        tried = " No edit that devport knows got the run past it." if finding.fix else ""
        return Obstacle(NOT_FIXED, f"{finding.code} {finding.message}.{tried}")
    for rule in (rule for rule in all_rules() if rule.code == code):
        kind = "needs-option" if code == GPU_CHECK else NOT_FIXED
        return Obstacle(kind, f"{code} {rule.suggestion}")
    line = raised.site.line
    if need := lookup(ErrorKind.NEEDS_INPUT, raised, text_of(line) if line else ""):
        return Obstacle("other", need.advice.format(name=need.name))
    return Obstacle("other", "devport does not recognise this error.", has_way_out=False)


def _why_not(module: str, project: Project) -> str:
    if not (needs_cuda(module) or why_never_installed(project, module)):
        return ""
    return (
        f"`{module}` needs CUDA, so it is of no use here. Turn off the option that uses it, "
        "or import it only if there is a GPU and give the CPU a path of its own."
    )


def _dependency(raised: Raised, folder: str) -> str:
    """The installed package, or the folder outside the project, in which it was raised."""
    line = raised.site.innermost
    if library := library_of(line):
        return library
    if line is None or not line.path.is_file() or line.path.resolve().is_relative_to(folder):
        return ""
    packages = takewhile(lambda above: (above / "__init__.py").exists(), line.path.parents)
    return [line.path.stem, *(package.name for package in packages)][-1]
