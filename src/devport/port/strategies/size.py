"""Making a step fit in memory and in time, through the program's own options or settings."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import yaml

from devport.engine.cache import store
from devport.files.disk import digest_of
from devport.files.paths import relative
from devport.port.loop import Retry, State
from devport.port.obstacles import is_missing
from devport.port.plan import flags
from devport.port.plan.command import Command
from devport.port.plan.plan import CommandChange, Plan
from devport.port.shortage import shortage_of
from devport.verify.faults import errors_behind
from devport.verify.limits import Stop
from devport.verify.notes import Notes
from devport.verify.recognition import broken_rule, lookup
from devport_codemods.data import options as facts
from devport_codemods.data.known_errors import ErrorKind

from .base import evidence_of, with_own_arguments

# Mixup needs an even batch, and batch norm more than one item. So 1 is only for want of memory.
SIZES = (8, 4, 2)
# Some programs divide the batch by the number of GPUs in their command.
FOR_EIGHT_GPUS = 16
MOST_BYTES = 200_000
REASONS = {
    Stop.MEMORY: "memory ran out",
    Stop.SLOW: "a step would take minutes",
    Stop.NO_BATCH: "the data set is smaller than a batch",
}


def smallest_batches(state: State, retry: Retry) -> State | None:
    """Made-up data teaches nothing, so the trial may as well be quick. Not every loss allows it."""
    new = smaller_batches(state, retry, SIZES[-1:]) if state.run.stop is Stop.SLOW else None
    if not new or any(map(broken_rule, errors_behind(new.run))):
        return new
    return new if new.run.steps or is_missing(new.run) or new.findings else None


def smaller_batches(state: State, retry: Retry, sizes: Sequence[int] = SIZES) -> State | None:
    shortage, notes = shortage_of(state.run), state.run.notes
    has_no_data = notes.loader and notes.loader.items == 0
    plan = with_own_arguments(state) if shortage and not has_no_data else None
    if not (shortage and plan):
        return None
    given = plan, notes, shortage, sizes
    smaller = _by_options(*given) or _by_settings_file(*given)
    new = retry(smaller) if smaller else None
    if new is None or new.run.notes.usage_error:
        return None
    is_too_small = lookup(ErrorKind.BATCH_TOO_SMALL, evidence_of(new.run).errors)
    if sizes == SIZES and not new.run.steps and is_too_small:
        larger = smaller_batches(state, retry, [FOR_EIGHT_GPUS])
        return larger if larger and larger.run.steps else new
    is_not_the_batch = new.run.stop is Stop.MEMORY and not (
        notes.has_begun or new.run.notes.has_begun
    )
    return None if is_not_the_batch else new


def can_shrink(plan: Plan, notes: Notes) -> bool:
    if not plan.command.is_python and (notes.launches[1:] or plan.allows_launchers):
        return False
    in_files = (value for path in notes.settings_files for value in _numbers_in(path))
    values = [(flags.key_of(o), flags.value_of(plan.command, o)) for o in notes.options]
    return bool(_lowered([*values, *((key, int(n.value)) for key, n in in_files)], Stop.SLOW))


def _lowered(
    values: Sequence[tuple[str, object]], shortage: Stop, sizes: Sequence[int] = SIZES
) -> dict[str, int]:
    """By key: the most that each may be."""
    numbers = [(key, value) for key, value in values if type(value) is int]
    batches = [(key, value) for key, value in numbers if facts.BATCH_SIZE.fullmatch(key)]
    for_training = [value for key, value in batches if not facts.HELD_OUT.search(key)]
    largest = max(for_training, default=0)
    size = next((size for size in sizes if size * 4 <= largest), 2 if largest > 2 else 1)
    limits = {key: size for key, _ in batches if size > 1 or shortage is Stop.MEMORY}
    if limits:
        limits |= {key: 1 for key, _ in numbers if facts.WORKERS.fullmatch(key)}
    limits |= {key: 1 for key, _ in numbers if facts.ACCUMULATION.fullmatch(key)}
    return {key: limits[key] for key, value in numbers if value > limits.get(key, value)}


def _by_options(plan: Plan, notes: Notes, shortage: Stop, sizes: Sequence[int]) -> Plan | None:
    options = [option for option in notes.options if option.form in ("value", "override")]
    values = [(flags.key_of(option), flags.value_of(plan.command, option)) for option in options]
    limits = _lowered(values, shortage, sizes)
    for option, (key, value) in zip(options, values, strict=True):
        if key in limits and type(value) is int and value > limits[key]:
            change = f"{' '.join(flags.spelled(option, limits[key]))} in place of {value}"
            listed = CommandChange(change, REASONS[shortage], not facts.WORKERS.fullmatch(key))
            plan = plan.changed(
                partial(flags.with_option, option=option, value=limits[key]), listed
            )
    return plan if limits else None


def _by_settings_file(
    plan: Plan, notes: Notes, shortage: Stop, sizes: Sequence[int]
) -> Plan | None:
    """The command gets copies in devport's cache. Each keeps its place, as one may name another."""
    cache, paths = store.folder().resolve() / "settings", notes.settings_files
    # A file that was read in its own place, beside the copies, is beyond their reach.
    paths = [path for path in paths if path.is_relative_to(cache)] or paths
    numbers = {path: list(_numbers_in(path)) for path in paths if _text_of(path)}
    values = [(key, int(node.value)) for nodes in numbers.values() for key, node in nodes]
    if not (limits := _lowered(values, shortage, sizes)):
        return None
    texts = {path: _with_limits(_text_of(path), nodes, limits) for path, nodes in numbers.items()}
    top = os.path.commonpath([path.parent for path in texts])
    home = cache / digest_of(repr(texts).encode())[:8]
    copies = {path: home / path.relative_to(top) for path in texts}
    for path, copy in copies.items():
        edit = partial(_naming, path, copy, notes)
        if edit(plan.command) == plan.command:
            continue
        for source, target in copies.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(texts[source], encoding="utf-8")
        lowered = ", ".join(f"{key}: {limit}" for key, limit in limits.items())
        name = path.name if path.is_relative_to(cache) else relative(path)
        change = CommandChange(f"a copy of {name} with {lowered}", REASONS[shortage], True)
        return plan.changed(edit, change)
    return None


def _with_limits(
    text: str, nodes: list[tuple[str, yaml.ScalarNode]], limits: dict[str, int]
) -> str:
    for key, node in sorted(nodes, key=lambda pair: -pair[1].start_mark.index):
        if int(node.value) > limits.get(key, int(node.value)):
            text = f"{text[: node.start_mark.index]}{limits[key]}{text[node.end_mark.index :]}"
    return text


def _naming(old: Path, new: Path, notes: Notes, command: Command) -> Command:
    def is_old(word: object) -> bool:
        return Path(os.path.realpath(Path(command.directory or ".", str(word)))) == old

    parts = [word.rpartition("=") for word in command.words]
    if any(is_old(value) for _, _, value in parts):
        return command.with_words([f"{a}{b}{new if is_old(c) else c}" for a, b, c in parts])
    default = next((o for o in notes.options if o.form == "value" and is_old(o.value)), None)
    return flags.with_option(command, default, new) if default else command


def _text_of(path: Path) -> str:
    """None of a file that is so large that it holds data."""
    with suppress(OSError, ValueError):
        if path.stat().st_size < MOST_BYTES:
            return path.read_text(encoding="utf-8-sig")
    return ""


def _numbers_in(path: Path) -> Iterator[tuple[str, yaml.ScalarNode]]:
    """Each whole number of a YAML or JSON file that has a key."""
    with suppress(ValueError, yaml.YAMLError):
        nodes = [yaml.compose(_text_of(path), yaml.SafeLoader)]
        seen = set()
        for node in nodes:
            for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
                if id(value) not in seen:
                    seen.add(id(value))
                    nodes.append(value)
                    if value.tag.endswith(":int") and re.fullmatch(r"[1-9]\d*", value.value):
                        yield str(key.value).lower().replace("-", "_"), value
