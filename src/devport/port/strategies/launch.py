"""How the program is started: as one process, with the variables that it expects."""

import os
import re
import shutil
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from devport.port.fault import has_failed
from devport.port.loop import Retry, State
from devport.port.obstacles import is_missing
from devport.port.plan import fallback_launchers, flags
from devport.port.plan.command import Command
from devport.port.plan.launchers import ONE_OF_ONE, launcher_of, single_process
from devport.port.plan.plan import CommandChange, Plan
from devport.port.plan.prefixes import plainer_start
from devport.runtime.probe.hiding import NO_GPUS, VISIBLE
from devport.runtime.probe.trial.shim import LAUNCHERS
from devport.verify.recognition import lookup
from devport_codemods.data.known_errors import ErrorKind

from .base import evidence_of, if_further, with_own_arguments

OF_OTHER_LAUNCHERS = {
    "LOCAL_WORLD_SIZE": "1",
    "GROUP_RANK": "0",
    "NODE_RANK": "0",
    "SLURM_PROCID": "0",
    "SLURM_LOCALID": "0",
    "SLURM_NODEID": "0",
    "SLURM_NTASKS": "1",
    "OMPI_COMM_WORLD_RANK": "0",
    "OMPI_COMM_WORLD_LOCAL_RANK": "0",
    "OMPI_COMM_WORLD_SIZE": "1",
}
TRUST = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"


def first_plan(command: Command) -> Plan:
    """With the changes that need no run."""
    plan = Plan(command, command)
    while start := plainer_start(plan.command):
        edit = partial(Command.with_words, words=start.words)
        plan = plan.changed(edit, CommandChange(start.change, start.reason))
    plan = _in_one_process(plan)
    if command.variables.get(VISIBLE):
        plan = replace(plan, on_gpu=plan.on_gpu.with_variables({VISIBLE: "0"}))
        change = CommandChange(f"{VISIBLE}={NO_GPUS}", "no GPU is used")
        plan = plan.changed(partial(_set, {VISIBLE: NO_GPUS}), change, for_cpu=True)
    return plan


def launcher_in_a_script(state: State, retry: Retry) -> State | None:
    if not state.run.stopped_at_launcher:
        return None
    own = with_own_arguments(state)
    if own and (plan := _in_one_process(own)) is not own:
        new = retry(plan)
        lacks_a_file = state.run.has_written and is_missing(new.run) and new.run.notes.lookups
        only_prepares = not (has_failed(new.run) or new.run.steps) and _goes_on(state.draft.plan)
        if not (lacks_a_file or only_prepares):
            return new
    plan = replace(state.draft.plan, allows_launchers=True)
    launches = [Command(tuple(launch.words)) for launch in state.run.notes.launches]
    for command in list(filter(launcher_of, launches))[:1]:
        home = fallback_launchers.write(command.words[0])
        edit = partial(Command.with_folders, variable="PATH", folders=[str(home)])
        reason = f"the script's `{launcher_of(command)}` starts one process for each GPU"
        plan = plan.changed(edit, CommandChange("launchers for one process on PATH", reason))
    return retry(plan)


def _goes_on(plan: Plan) -> bool:
    """Whether its script seems to have more than one launch."""
    texts = (
        Path(w).read_bytes() if os.path.isfile(w) else w.encode() for w in plan.command.words[:3]
    )
    lines = re.split(r"[\n;&]", b" ".join(t for t in texts if b"\0" not in t).decode("latin-1"))
    starts = re.compile(rf"[^#]*\b({'|'.join(LAUNCHERS)}|python\d?)\s")
    return len(list(filter(starts.match, lines))) > 1


def rank_variables(state: State, retry: Retry) -> State | None:
    plan, words = state.draft.plan, set(re.findall(r"\w+", " ".join(evidence_of(state.run))))
    if words.isdisjoint([*ONE_OF_ONE, *OF_OTHER_LAUNCHERS]):
        return None
    named = {name: value for name, value in OF_OTHER_LAUNCHERS.items() if name in words}
    present = {*plan.command.variables, *os.environ}
    wanted = {name: value for name, value in (ONE_OF_ONE | named).items() if name not in present}
    return if_further(state, _with_ranks(plan, wanted), retry) if wanted else None


def local_rank(state: State, retry: Retry) -> State | None:
    """`torch.distributed.launch` and `deepspeed` pass it as an option."""
    plan = state.draft.plan
    for option in state.run.notes.options if "RANK" in plan.command.variables else ():
        if flags.key_of(option) == "local_rank" and option.value in (None, -1):
            change = CommandChange(f"{option.name} 0", "the launcher would have passed it")
            edit = partial(flags.with_option, option=option, value=0)
            return if_further(state, plan.changed(edit, change), retry)
    return None


def trust_in_libraries(state: State, retry: Retry) -> State | None:
    """For `--trust-checkpoints`, where no edit reaches the call of `torch.load`."""
    plan = state.draft.plan
    is_about_trust = lookup(ErrorKind.NEEDS_TRUST, evidence_of(state.run).errors)
    if TRUST in plan.command.variables or not is_about_trust:
        return None
    change = CommandChange(f"{TRUST}=1", "a library loads the checkpoint that you trust")
    return if_further(state, plan.changed(partial(_set, {TRUST: "1"}), change), retry)


def with_trackers_off(plan: Plan, variables: dict[str, str]) -> Plan:
    """Every trial has them off. The user's own run would otherwise begin by asking for a login."""
    for name, value in variables.items():
        if name not in plan.command.variables and name not in os.environ:
            change = CommandChange(f"{name}={value}", "the trials had that tracker off too")
            plan = plan.changed(partial(_set, {name: value}), change)
    return plan


def _in_one_process(plan: Plan) -> Plan:
    if single := single_process(plan.command):

        def unwrapped(command: Command) -> Command:
            return (single_process(command) or single).command

        reason = f"`{single.launcher}` starts one for each GPU"
        plan = plan.changed(unwrapped, CommandChange("one process", reason))
    program = plan.command.words[0]
    if plan.command.is_python and not os.path.dirname(program) and not shutil.which(program):
        other = "python3" if shutil.which("python3") else sys.executable
        change = CommandChange(other, f"there is no `{program}`")
        plan = plan.changed(lambda command: command.with_words([other, *command.words[1:]]), change)
    return plan


def _with_ranks(plan: Plan, variables: dict[str, str]) -> Plan:
    text = " ".join(f"{name}={value}" for name, value in variables.items())
    change = CommandChange(text, "the program expects them from a launcher")
    return plan.changed(partial(_set, variables), change)


def _set(variables: dict[str, str], command: Command) -> Command:
    return command.with_variables(variables)
