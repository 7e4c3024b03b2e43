"""Paths that do not exist: placeholders, folders for output, and the files of `--fake-data`."""

import os
import re
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from devport.files.paths import relative
from devport.port.loop import Retry, State
from devport.port.missing import lacks_data, likeliest_lookups
from devport.port.plan.command import Command
from devport.port.plan.plan import CommandChange, Plan
from devport.runtime.probe.fakes import content
from devport.verify.faults import errors_behind
from devport.verify.notes import Lookup
from devport.verify.recognition import is_any, matches
from devport_codemods.data.known_errors import ErrorKind

from .base import evidence_of, if_further, with_own_arguments

PICTURES, CLASSES, SENTENCES = 256, 2, 4000
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp")
ENDS = "png", "jpg"
LAYOUTS = {
    "images": ["*"],
    "folders of images": [os.path.join("*", "*")],
    "train/ and val/ with folders of images": [os.path.join(s, "*", "*") for s in ("train", "val")],
}
TEXT_SUFFIXES = (".txt", ".tokens", ".raw")
# A list of files or of labels is text too, but of a form that is not known.
NOT_PROSE = re.compile(r"(?i)list|label|class|anno|vocab|split|index|ids|pairs|meta|merges|names")
NOT_DATA = re.compile(r"(?i)check|ckpt|weight|pretrain|model|log|out|result|save|cache|resume")
WILDCARD = re.compile(r"\*+|\?|\[[^]]+\]")
MOST_TRIES = 3


def placeholder_paths(state: State, retry: Retry) -> State | None:
    if not (state.run.refused or is_any(ErrorKind.DENIED, errors_behind(state.run))):
        return None
    plan = with_own_arguments(state)
    moved = plan and without_placeholders(plan)
    return if_further(state, moved, retry) if moved and moved is not plan else None


def without_placeholders(plan: Plan) -> Plan:
    """`/path/to/output` cannot be made by a user, but `path/to/output` can."""
    for word in plan.command.words[1:]:
        flag, equals, path = word.rpartition("=")
        top = Path(*Path(path).parts[:2])
        if path.startswith("/") and Path(path).parts[2:] and not os.path.lexists(top):
            new = flag + equals + path.lstrip("/")

            def edit(command: Command, old: str = word, new: str = new) -> Command:
                return command.with_words(
                    [new if given == old else given for given in command.words]
                )

            change = CommandChange(f"{new} in place of {word}", f"there is no {top}")
            plan = plan.changed(edit, change)
    return plan


def folder_for_output(state: State, retry: Retry) -> State | None:
    plan, errors = state.draft.plan, evidence_of(state.run).errors
    tried = [f for name, f in state.run.notes.absent_folders.items() if repr(name) in errors]
    start = Path(plan.command.directory or ".")
    named = (start / row.name for row in matches(ErrorKind.MISSING_FOLDER, errors))
    for folder in [*tried, *(path.resolve() for path in named)][:1]:
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        made = plan.command.made_first
        if nearest != folder and os.access(nearest, os.W_OK) and str(folder) not in made:
            edit = partial(replace, made_first=(*made, str(folder)))
            change = CommandChange(f"a new folder {relative(folder)}", "the program writes there")
            return if_further(state, plan.changed(edit, change), retry)
    return None


def made_up_files(state: State, retry: Retry) -> State | None:
    """A guess at their form stays only if the run gets further with it."""
    plan = state.draft.plan
    if not lacks_data(state.run):
        return None
    # A library tries the name of a model on the hub as a folder first.
    on_hub = {lookup.name for lookup in state.run.notes.lookups if lookup.kind == "hub"}
    lookups = (lookup for lookup in likeliest_lookups(state.run) if lookup.name not in on_hub)
    guesses = (guess for lookup in lookups for guess in _guesses(lookup, plan))
    new_guesses = [guess for guess in guesses if guess[0] not in plan.fakes]
    for what, files in new_guesses[:MOST_TRIES]:
        new = retry(replace(plan, fakes={**plan.fakes, what: files}))
        if lacks_data(new.run):
            is_further = bool(set(likeliest_lookups(new.run)).difference(state.run.notes.lookups))
        else:
            is_further = evidence_of(new.run) != evidence_of(state.run) or bool(new.run.steps)
        if is_further and not _rejects(new, files):
            return new
    return None


def _rejects(state: State, files: dict[str, bytes]) -> bool:
    """Whether the program trips over a made-up file, or over the layout of them."""
    errors, words = errors_behind(state.run), re.findall(r"[\w.-]+", evidence_of(state.run).errors)
    names = {os.path.basename(path) for path in files}
    lacks_another = any(lookup.path not in files for lookup in state.run.notes.lookups[-1:])
    if is_any(ErrorKind.MISSING_FILE, errors) and lacks_another:
        return False
    return is_any(ErrorKind.FILE_OR_FOLDER, errors) or not names.isdisjoint(words)


def _guesses(lookup: Lookup, plan: Plan) -> Iterator[tuple[str, dict[str, bytes]]]:
    path, name = lookup.path, os.path.basename(lookup.path)
    suffix = os.path.splitext(name)[1].lower()
    if lookup.kind in ("url", "hub") or (lookup.kind != "folder" and os.path.lexists(path)):
        return
    if lookup.kind == "pattern":
        path += ".png" if name.endswith("*") and "." not in name else ""
        path = path.removesuffix(".*") + ".png" if path.endswith(".*") else path
        if path.lower().endswith(IMAGE_SUFFIXES):
            yield f"images that match {lookup.name}", _matching(path)
        elif suffix in TEXT_SUFFIXES:
            yield f"text that matches {lookup.name}", {_instance(path, 0): _text()}
        if name == "*":
            yield (
                f"folders of images in {lookup.name}",
                _matching(os.path.join(lookup.path, "*.png")),
            )
    elif suffix in IMAGE_SUFFIXES:
        made = (Path(other).stem for files in plan.fakes.values() for other in files)
        if Path(path).stem in made:  # as a mask or a target that goes with each image
            pattern = str(Path(path).with_stem("*"))
            yield f"images in {os.path.dirname(lookup.name)}", _matching(pattern)
        else:
            yield f"the image {lookup.name}", {path: content.picture(0)}
    elif suffix in TEXT_SUFFIXES and not NOT_PROSE.search(name):
        yield f"the text {lookup.name}", {path: _text()}
    elif lookup.kind in ("folder", "path") and not suffix and not NOT_DATA.search(name):
        for what, layout in LAYOUTS.items():
            patterns = (os.path.join(path, f"{below}.{end}") for below in layout for end in ENDS)
            yield f"{what} in {lookup.name}", dict(ChainMap(*map(_matching, patterns)))


def _matching(pattern: str) -> dict[str, bytes]:
    paths = (_instance(pattern, number) for number in range(PICTURES))
    return {p: content.picture(n) for n, p in enumerate(paths) if not os.path.lexists(p)}


def _instance(pattern: str, number: int) -> str:
    def filled(part: str, text: str) -> str:
        def one(wildcard: re.Match[str]) -> str:
            return text if wildcard[0][0] == "*" else "0" if wildcard[0] == "?" else wildcard[0][1]

        return WILDCARD.sub(one, part)

    folder, name = os.path.split(pattern)
    return os.path.join(filled(folder, str(number % CLASSES)), filled(name, f"{number:05}"))


def _text() -> bytes:
    return "".join(f"{content.sentence(number)}\n" for number in range(SENTENCES)).encode()
