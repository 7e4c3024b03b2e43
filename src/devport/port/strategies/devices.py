"""Asking for the CPU through the program's own options."""

import re
from collections.abc import Iterator
from functools import partial, reduce
from typing import NamedTuple

from devport.port.loop import Retry, State
from devport.port.plan import flags
from devport.port.plan.plan import CommandChange, Plan
from devport.verify.faults import errors_behind
from devport.verify.notes import Option
from devport.verify.recognition import broken_rule, lookup
from devport_codemods.data import options as facts
from devport_codemods.data.known_errors import ErrorKind

from .base import evidence_of, if_further, with_own_arguments

MOST_TRIES = 4
LEFT_OUT = object()


class Setting(NamedTuple):
    option: Option
    value: object
    reason: str = "there is no GPU"
    is_precision: bool = False
    is_for_both: bool = False  # the original too, in the comparison


def flags_that_ask_for_a_gpu(state: State, retry: Retry) -> State | None:
    """Before any edit, if the error speaks of a GPU."""
    if state.draft.plan.keeps_gpu_flags:
        return None
    is_about_gpus = lookup(ErrorKind.MENTIONS_GPU, evidence_of(state.run).errors)
    if is_about_gpus or state.run.stop or any(map(broken_rule, errors_behind(state.run))):
        return _without_requests(state, retry)
    return None


def own_flag_for_the_cpu(state: State, retry: Retry) -> State | None:
    """After every edit has failed."""
    text, errors = " ".join(evidence_of(state.run)), errors_behind(state.run)
    is_about_gpus = lookup(ErrorKind.MENTIONS_GPU, text) or any(map(broken_rule, errors))
    if state.draft.plan.keeps_gpu_flags or not is_about_gpus:
        return None
    if new := _without_requests(state, retry):
        return new
    if plan := with_own_arguments(state):
        settings = _for_the_cpu(state.run.notes.options)
        apt = [s for s in settings if not s.is_precision or lookup(ErrorKind.MENTIONS_HALF, text)]
        for setting in apt[:MOST_TRIES]:
            if new := if_further(state, _applied(plan, setting), retry):
                return new
    return None


def flags_that_shard(state: State, retry: Retry) -> State | None:
    """Only those that the error names: another program may have its settings in such a file."""
    plan = unchanged = with_own_arguments(state)
    errors = evidence_of(state.run).errors.lower()
    for option in state.run.notes.options:
        found = facts.SHARDING.fullmatch(flags.key_of(option))
        if plan and found and found[1] in errors and (was := flags.words_for(plan.command, option)):
            change = CommandChange(f"no {was}", "there is one process")
            plan = plan.changed(partial(flags.without, option=option), change)
    return if_further(state, plan, retry) if plan and plan is not unchanged else None


def _without_requests(state: State, retry: Retry) -> State | None:
    """A number of GPUs often divides the batch too. So it is first kept, and then made 1."""
    if not (plan := with_own_arguments(state)):
        return None
    given = (option for option in state.run.notes.options if flags.is_given(plan.command, option))
    options = [option._replace(value=flags.value_of(plan.command, option)) for option in given]
    settings = list(filter(None, map(_in_place_of, options)))
    counts = [s for s in settings if _counts_gpus(s.option)]
    others = [s for s in settings if s not in counts]
    ones = [s._replace(value=1, is_for_both=True) for s in counts if s.option.value > 1]
    tried = [plan.command]
    for chosen in (others, [*others, *ones], settings):
        other = reduce(_applied, chosen, plan)
        if other.command not in tried:
            tried.append(other.command)
            new = if_further(state, other, retry)
            if new and not any(_is_missed(setting, new) for setting in chosen):
                return new
    return None


def _is_missed(setting: Setting, state: State) -> bool:
    """Whether the program now trips over the default of an option that was left out."""
    errors, line = evidence_of(state.run)
    is_named = flags.key_of(setting.option) in re.findall(r"\w+", line)
    return setting.value is LEFT_OUT and is_named and bool(lookup(ErrorKind.PERHAPS_NONE, errors))


def _counts_gpus(option: Option) -> bool:
    return type(option.value) is int and bool(facts.GPU_COUNT.fullmatch(flags.key_of(option)))


def _in_place_of(option: Option) -> Setting | None:
    """None if its value asks for no GPU."""
    key, value = flags.key_of(option), option.value
    text = str(value[0] if isinstance(value, list) and value else value).lower()
    is_on = text in facts.ON and (option.form != "switch" or option.sets is True)
    off = LEFT_OUT if option.form == "switch" else False if text == "true" else 0
    if facts.GPU_DEVICE.fullmatch(text) and facts.DEVICE.fullmatch(key):
        return Setting(option, "cpu")
    if text == "nccl":
        return Setting(option, "gloo", "NCCL needs a GPU")
    if facts.USES_GPU.fullmatch(key) and is_on and not facts.GPU_NUMBERS.fullmatch(key):
        return Setting(option, off)
    if facts.GPU_NUMBERS.fullmatch(key) and text not in ("none", "-1", "cpu", "auto", "false"):
        return Setting(option, -1 if option.is_required else LEFT_OUT)
    if facts.HALF_SWITCH.fullmatch(key) and is_on:
        return Setting(option, off, "it needs a GPU", is_precision=True)
    if facts.PRECISION.fullmatch(key) and text in facts.FULL_PRECISION:
        usual = "no" if "mixed" in key else facts.FULL_PRECISION[text]
        offered = (c for c in option.choices if str(c).lower() in facts.FULL_PRECISION_NAMES)
        return Setting(option, next(offered, usual), "it needs a GPU", is_precision=True)
    if key == "world_size" and isinstance(value, int) and value > 1:
        return Setting(option, 1, "there is one process")
    return None


def _for_the_cpu(options: list[Option]) -> Iterator[Setting]:
    for option in options:
        key = flags.key_of(option)
        is_unused = option.form == "switch" and option.value != option.sets
        if facts.AVOIDS_GPU.fullmatch(key) and (is_unused or option.value is False):
            yield Setting(option, True)
    for option in (option for option in options if option.form not in ("switch", "positional")):
        key, setting = flags.key_of(option), _in_place_of(option)
        if setting and setting.value is LEFT_OUT:
            setting = setting._replace(value=0 if facts.GPU_COUNT.fullmatch(key) else -1)
        if setting and setting.value != option.value:
            yield setting


def _applied(plan: Plan, setting: Setting) -> Plan:
    option, value, reason, is_precision, is_for_both = setting
    was = flags.words_for(plan.command, option)
    is_bare = re.fullmatch(r"-[\w-]+", was)  # as `--fp16`, which may take a value too
    if value is LEFT_OUT or is_bare:
        edit, change = partial(flags.without, option=option), f"no {was}"
    else:
        edit = partial(flags.with_option, option=option, value=value)
        change = " ".join(word or "''" for word in flags.spelled(option, value))
        change += f" in place of {was}" if was else ""
    alters_training = is_precision or is_for_both
    listed = CommandChange(change, reason, alters_training, not alters_training)
    return plan.changed(edit, listed, listed.asks_for_the_cpu)
