"""Say what a run has shown, and choose the exit status."""

from enum import IntEnum

from devport.reports.text import count
from devport.runtime.probe import settings
from devport_codemods.data.known_errors import ErrorKind

from .display import headline, place, say, show_fault, show_upgrade_fix
from .faults import decisive_errors, device_faults, errors_behind
from .launch import Job
from .recognition import is_beyond_simulation, name_in
from .run import Run

NO_PROBE = (
    "no Python process of the command loaded the probe. It comes through PYTHONPATH: "
    "extend that variable rather than replace it, and do not run Python with -E, -I or -S"
)


class Exit(IntEnum):
    NO_FAULT = 0
    FAULT = 1
    USAGE = 2
    OTHER_FAILURE = 3


def conclude(status: Exit, text: str) -> Exit:
    say(f"devport verify: {text}")
    return status


def judge(job: Job, run: Run) -> Exit:
    if run.needs:
        return conclude(Exit.USAGE, f"--{job.mode} needs at least {run.needs} in the command")
    on_gpu = job.mode == settings.GPU
    faults = device_faults(run, on_gpu)
    for fault in faults:
        show_fault(fault)
    if run.status is None:
        say(f"devport verify: stopped after {job.timeout:g} s{_progress(run)}")
    elif run.imported_torch:
        say(f"devport verify: the command took {count(run.steps, 'optimizer step')}")
    if run.on_simulated_mac:
        on_mps, on_cpu = run.on_simulated_mac
        say(f"devport verify: {on_mps} operations ran on MPS and {on_cpu} on the CPU")
    if faults:
        if run.status and job.mode == settings.KEEP_GOING:
            has_raised = any(fault.raised for fault in faults)
            reason = "a fault could not be carried out" if has_raised else failure(run, on_gpu)
            say(f"devport verify: the list may be incomplete, as {reason}")
        return conclude(Exit.FAULT, count(len(faults), "device fault"))
    if run.status:
        show_upgrade_fix(errors_behind(run))
        return conclude(Exit.OTHER_FAILURE, failure(run, on_gpu))
    return _judge_success(job, run)


def failure(run: Run, on_gpu: bool) -> str:
    """Why a run without a device fault failed."""
    if not run.interpreters:
        return f"the command {ending(run)}, and why is not known: {NO_PROBE}"
    errors = decisive_errors(run)
    if not errors:
        return f"the command {ending(run)}, with no sign of a device fault"
    raised = errors[0].chain[0]
    where = place(raised.site.line)
    if name_in(ErrorKind.MISSING_PACKAGE, raised) == "torch":
        python = run.interpreters.get(errors[0].pid, "the command's Python")
        return f"torch is not installed for {python}; name the Python of the project's environment"
    if on_gpu and is_beyond_simulation(raised):
        return f"the simulation does not model what {where} asks of CUDA: {headline(raised)}"
    return f"the command failed at {where}, and not for a device fault: {headline(raised)}"


def _judge_success(job: Job, run: Run) -> Exit:
    if not run.interpreters:  # the GPUs were hidden all the same, but nothing was simulated
        return conclude(Exit.NO_FAULT if job.mode == settings.PLAIN else Exit.USAGE, NO_PROBE)
    if not run.imported_torch:
        return conclude(Exit.NO_FAULT, "no device fault, but torch was not imported")
    if run.on_simulated_mac and not run.on_simulated_mac.on_mps:
        return conclude(Exit.NO_FAULT, "no device fault, but nothing was computed on MPS")
    if run.on_simulated_mac:
        return conclude(Exit.NO_FAULT, "no device fault on the simulated Mac")
    if job.mode != settings.GPU:
        return conclude(Exit.NO_FAULT, "no device fault without a GPU")
    if not run.used_gpu:
        return conclude(Exit.NO_FAULT, "no device fault, but no tensor reached the simulated GPU")
    return conclude(Exit.NO_FAULT, "no device fault on the simulated GPU")


def ending(run: Run) -> str:
    status = run.status or 0
    return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"


def _progress(run: Run) -> str:
    if run.progress is None:
        return "; it did not say how far it had come"
    return f" at {place(run.progress.line)}, after {count(run.steps, 'optimizer step')}"
