"""Searching a library's releases for one that gets the run past its error."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from devport.errors import InstallError
from devport.installer.builder import Builder
from devport.installer.installation import Built
from devport.installer.request import Choice
from devport.port.fault import has_failed
from devport.port.loop import Retry, State
from devport.verify.display import headline
from devport.verify.faults import errors_behind
from devport.verify.recognition import broken_rule, lookup, name_in
from devport.verify.run import Raised, Run, library_of
from devport_codemods.data import installation as facts
from devport_codemods.data.known_errors import ErrorKind

OLDER, NEWER = -1, 1
MOST_TRIES = 5, 3  # in the likelier direction, and in the other
MOST_SUSPECTS = 2
NOT_OF_A_RELEASE = ("UnpicklingError", "URLError", "PermissionError", "MemoryError")
LONGEST_REASON = 120


class Suspect(NamedTuple):
    name: str
    lacks: str | None
    """What it no longer has, or not yet. None if it is what asks for that."""


class VersionSearch:
    def __init__(self, builder: Builder, say: Callable[[str], None]) -> None:
        self._builder = builder
        self._say = say
        self.tried: dict[str, list[str]] = {}
        """By an error's headline: the releases that were run to get past it."""
        self._searched: set[tuple[str, str, str]] = set()
        self._put_off: dict[str, tuple[str, Choice]] = {}
        """By an error's headline: the first release that was passed over for the sake of a pin."""

    def of_libraries(self, state: State, retry: Retry) -> State | None:
        """Before any edit. Rules know NumPy's changes, and their edits last, so it is left out."""
        return self._search(state, retry, lambda name: name != "numpy")

    def without_cuda(self, state: State, retry: Retry) -> State | None:
        """After the edits. An old release may ask for CUDA where a later one does not."""
        request, errors = state.draft.plan.packages, errors_behind(state.run)
        if not (request and errors and broken_rule(errors[0]) and not state.findings):
            return None
        built = self._builder.build(request)
        name = built.modules.get(library_of(errors[0].site.library))
        if not name or name in facts.TORCH_FAMILY:
            return None
        return self._go(state, Suspect(name, None), built, NEWER, MOST_TRIES[1], retry)

    def against_a_pin(self, state: State, retry: Retry) -> State | None:
        """The last resort: a release that takes another of the project's libraries off its pin."""
        plan, errors = state.draft.plan, errors_behind(state.run)
        if not (
            plan.packages and errors and (found := self._put_off.pop(headline(errors[0]), None))
        ):
            return None
        new = retry(replace(plan, packages=plan.packages.with_choice(*found)))
        return None if is_alike(state.run, new.run) else new

    def of_numpy(self, state: State, retry: Retry) -> State | None:
        return self._search(state, retry, lambda name: name == "numpy")

    def _search(self, state: State, retry: Retry, may_move: Callable[[str], bool]) -> State | None:
        request, errors = state.draft.plan.packages, errors_behind(state.run)
        if not (request and errors):
            return None
        built = self._builder.build(request)
        suspects = list(_suspects(errors[0], built))[:MOST_SUSPECTS]
        for suspect in sorted(suspects, key=partial(self._has_the_module, built)):
            key = suspect.name, built.versions[suspect.name], headline(errors[0])
            if may_move(suspect.name) and key not in self._searched:
                self._searched.add(key)
                first = self._direction(suspect, built)
                directions = (first, -first) if suspect.lacks is not None else (first,)
                for direction, tries in zip(directions, MOST_TRIES, strict=False):
                    if new := self._go(state, suspect, built, direction, tries, retry):
                        return new
        return None

    def _has_the_module(self, built: Built, suspect: Suspect) -> bool:
        """Then the library that asks for it has most likely failed to import it."""
        home = self._builder.environment.site_packages
        folders = (home / module for module, name in built.modules.items() if name == suspect.name)
        return any((folder / f"{suspect.lacks}.py").exists() for folder in folders)

    def _go(
        self, state: State, suspect: Suspect, built: Built, direction: int, tries: int, retry: Retry
    ) -> State | None:
        """In growing strides while it falls short, and then by halves."""
        plan, name, error = state.draft.plan, suspect.name, errors_behind(state.run)[0]
        assert plan.packages
        reason = f"{built.versions[name]} fails with {headline(error)[:LONGEST_REASON]}"
        candidates = self._candidates(name, Version(built.versions[name]), direction)
        low, high, stride = 0, len(candidates), 1
        for left in reversed(range(tries)):
            if low >= high:
                break
            is_open = high == len(candidates)
            reach = low + stride - 1 if left or direction == OLDER else high
            index = min(reach, high - 1) if is_open else (low + high) // 2
            self._say(f"trying {name} {candidates[index]}")
            choice = Choice(f"=={candidates[index]}", reason)
            request = plan.packages.with_choice(name, choice)
            try:
                other = self._builder.build(request)
                if _sets_back_a_dependent(name, built, other):
                    high = index
                    continue
                if _breaks_a_pin(name, built, other, request.imports):
                    self._put_off.setdefault(headline(error), (name, choice))
                    high = index
                    continue
                new = retry(replace(plan, packages=request))
            except InstallError:  # which says nothing of the releases beyond it
                del candidates[index]
                high -= 1
                continue
            self.tried.setdefault(headline(error), []).append(f"{name} {candidates[index]}")
            wanted = self._wanted_direction(new, error, name, direction)
            if wanted is None and new.run.steps >= state.run.steps:
                return new
            low, high, stride = (
                (index + 1, high, stride * 2 + 1) if wanted == direction else (low, index, 1)
            )
        return None

    def _wanted_direction(self, new: State, old: Raised, name: str, direction: int) -> int | None:
        """None if nothing speaks against this release."""
        errors, request = errors_behind(new.run), new.draft.plan.packages
        if not (has_failed(new.run) and errors and request):
            return None
        if _gist(errors[0]) == _gist(old):
            return direction
        built = self._builder.build(request)
        suspect = next(_suspects(errors[0], built), None)
        return self._direction(suspect, built) if suspect and suspect.name == name else None

    def _candidates(self, name: str, current: Version, direction: int) -> list[Version]:
        """The last release of each series, the nearest first."""
        releases = self._builder.index.installable(name)
        usable = [r.version for r in releases if not (r.is_yanked or r.version.is_prerelease)]
        beyond = [v for v in usable if v != current and (v > current) == (direction == NEWER)]
        depth = 2 if len({v.release[:2] for v in usable}) > 3 else 3
        lasts = {version.release[:depth]: version for version in beyond}
        if direction == OLDER:
            lasts.pop(current.release[:depth], None)
        return list(lasts.values())[::direction]

    def _direction(self, suspect: Suspect, built: Built) -> int:
        """A library that trips over another is too old. One that lacks a name mostly lost it."""
        if suspect.lacks is None:
            return NEWER
        newest = self._candidates(suspect.name, Version(built.versions[suspect.name]), NEWER)[-1:]
        if not (suspect.lacks and newest):
            return OLDER
        modules = [module for module, name in built.modules.items() if name == suspect.name]
        with self._builder.uv() as uv:
            folder = uv.unpacked(suspect.name, newest[0])
            is_in_newest = folder and _defines(folder, modules, suspect.lacks)
        here = self._builder.environment.site_packages
        return NEWER if is_in_newest and not _defines(here, modules, suspect.lacks) else OLDER


def is_about_versions(error: Raised) -> bool:
    """A release that loads any checkpoint would get round the user's trust, so none is sought."""
    is_broken = error.is_on_import and error.kind not in NOT_OF_A_RELEASE
    sign = lookup(ErrorKind.INCOMPATIBILITY, error) or lookup(ErrorKind.PERHAPS_VERSIONS, error)
    is_likely = bool(sign) and not lookup(ErrorKind.NEEDS_TRUST, error)
    return (is_broken or is_likely) and not broken_rule(error)


def _sets_back_a_dependent(name: str, old: Built, new: Built) -> bool:
    """The error then goes only because the library that raised it is years older."""
    kept = [other for other in old.required_by.get(name, ()) if other in new.versions]
    return any(Version(new.versions[other]) < Version(old.versions[other]) for other in kept)


def _breaks_a_pin(name: str, old: Built, new: Built, imports: Iterable[str]) -> bool:
    """Only of a library that the project's own code uses, and so is written for."""
    used = {old.modules[module] for module in imports if module in old.modules} - {name, "numpy"}
    moved = used.intersection(new.in_conflict)
    return any(old.versions[other] != new.versions[other] for other in moved)


def _suspects(error: Raised, built: Built) -> Iterator[Suspect]:
    if not is_about_versions(error):
        return
    user = built.modules.get(library_of(error.site.library))
    providers = [name for home in error.providers if (name := built.modules.get(home))]
    is_called_wrongly = error.kind == "TypeError" and user in providers
    found = [Suspect(name, name_in(ErrorKind.MISSING_NAME, error)) for name in providers[:1]]
    if user and not is_called_wrongly and (user not in providers or error.is_on_import):
        found = [*(s for s in found if s.name != user), Suspect(user, None)]
    yield from (suspect for suspect in found if suspect.name not in facts.TORCH_FAMILY)


def is_alike(old: Run, new: Run) -> bool:
    return list(map(_gist, errors_behind(old)[:1])) == list(map(_gist, errors_behind(new)[:1]))


def _gist(error: Raised) -> str:
    """Without what changes with a release: paths, numbers and the names of classes."""
    return re.sub(r"\(.*\)|\d+|\w+\.(?=__init__)", "", headline(error))


def _defines(folder: Path, modules: list[str], name: str) -> bool:
    definition = re.compile(rf"(?m)(def|class) {name}\b|^\s*{name}\s*[:=]".encode())
    files = (file for module in modules for file in (folder / module).rglob("*.py"))
    return any(name in (f.stem, f.parent.name) or definition.search(f.read_bytes()) for f in files)
