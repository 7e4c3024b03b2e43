"""The `install` of a report: what a manifest asks for, less all that needs CUDA, for pip."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from devport.environment.manifests.entry import Entry, Kind
from devport.environment.manifests.reading import (
    Placed,
    included,
    manifests,
    source_of,
    with_includes,
)
from devport.files.manifests import BY_NAME
from devport.files.paths import relative
from devport.findings import Install
from devport.index.project import Project
from devport.quoting import can_be_quoted, quoted
from devport_codemods.data import installation as facts
from devport_codemods.data.distributions import TORCH_INDEX
from devport_codemods.install import needs
from devport_codemods.install.choices import ASIDE
from devport_codemods.install.substitutes import (
    for_pypi,
    names_of,
    portable,
    public,
    substitute_for,
)

MAX_NAMED = 12
CREDENTIALS = re.compile(r"https?://[^/]*@")
UNTRIED = "It was not tried. `devport env` finds versions that install together."
LOOSENED = "Their pins are loosened, as an old release may have no wheel or not run the port: {}."
UNUSED = "Left out, as the code does not import them: {}."
AFTER_TORCH = "Install afterwards with `--no-build-isolation`, as they compile against torch: {}."
OWN = "It installs no local package; `pip install --no-deps FOLDER` does, for: {}."
UNSAID = "Left out, as they cannot be read or cannot be safely pasted: {}."


def install_for(project: Project, flagged: Sequence[str]) -> Install | None:
    path = _main_manifest(project, flagged)
    return _Command(project, path).written() if path else None


def _main_manifest(project: Project, flagged: Sequence[str]) -> str | None:
    """Of those that lead to a finding, the one that a user would install from."""
    formats = manifests(project)
    reads = {path: {placed.path for placed in with_includes(project, path)} for path in formats}
    leading = [path for path in formats if not reads[path].isdisjoint(flagged)]
    wholes = [path for path in leading if not ASIDE.search(os.path.basename(path))] or leading

    def rank(path: str) -> tuple[object, ...]:
        is_part = any(reads[path] < reads[other] for other in wholes)
        is_usual = os.path.basename(path) == "requirements.txt"
        return path.count(os.sep), is_part, formats[path], not is_usual, path

    return min(wholes, key=rank, default=None)


class _Command:
    def __init__(self, project: Project, path: str) -> None:
        self._project = project
        self._path = path
        self._read = with_includes(project, path)
        self._remarks: dict[str, list[str]] = {}

    def written(self) -> Install | None:
        wanted = [entry for placed in self._read for entry in self._packages(placed)]
        if needs.is_frozen([placed.entry for placed in self._read]):
            wanted = list(filter(self._is_used, wanted))
        packages = list(map(self._loosened, self._constrained(wanted)))
        if not packages:
            return None
        indexes = dict.fromkeys(index for placed in self._read for index in self._indexes(placed))
        lines = dict.fromkeys(
            ("-e", entry.location) if entry.is_editable else (entry.for_pip,) for entry in packages
        )
        arguments = [word for words in [*indexes, *lines] for word in words]
        if os.path.basename(self._path) in BY_NAME:
            self._remark(OWN, f"`{relative(os.path.dirname(self._path))}`")
        command = " ".join(["python -m pip install", *map(quoted, arguments)])
        return Install(Path(self._path), command, (*self._caveats(), UNTRIED))

    def _packages(self, placed: Placed) -> Iterator[Entry]:
        entry = None if placed.is_constraint else portable(placed.entry)
        if entry is None or entry.kind in (Kind.CHANNEL, Kind.INDEX):
            return
        if entry.kind not in (Kind.PACKAGE, Kind.CONDA_PACKAGE):
            if not included(self._project, placed.path, entry):
                self._remark(UNSAID, self._place(placed))
            return
        # `name @ file:///...` is how `pip freeze` lists what conda installed.
        is_from_conda = entry.kind is Kind.CONDA_PACKAGE or entry.location.startswith("file:///")
        plain = for_pypi(entry)
        names = [
            name for name in names_of(plain) if canonicalize_name(name) in facts.BUILT_AGAINST_TORCH
        ]
        if entry.is_local and not (is_from_conda and entry.name):
            self._remark(OWN, f"`{entry.location}`")
        elif names:
            self._remark(AFTER_TORCH, names[0])
        elif (plain.key in facts.OF_THE_MACHINE and not entry.marker) or (
            is_from_conda and not self._is_used(plain)
        ):
            return
        elif self._can_be_pasted(plain.for_pip, placed):
            yield plain

    def _indexes(self, placed: Placed) -> Iterator[tuple[str, str]]:
        entry = placed.entry
        is_for_torch = substitute_for(entry) or TORCH_INDEX.search(entry.location)
        if entry.kind is Kind.INDEX and entry.location and not is_for_torch:
            if entry.name != "--trusted-host" and "://" not in entry.location:
                self._remark(UNSAID, self._place(placed))
            elif self._can_be_pasted(entry.location, placed):
                yield entry.name, entry.location

    def _constrained(self, packages: list[Entry]) -> list[Entry]:
        found = (portable(placed.entry) for placed in self._read if placed.is_constraint)
        usable = (e for e in found if e and not e.marker and can_be_quoted(e.for_pip))
        limits = {entry.key: public(entry.versions) for entry in usable}
        return [replace(e, versions=e.versions & limits.get(e.key, "")) for e in packages]

    def _is_used(self, entry: Entry) -> bool:
        is_used = bool(entry.location) or needs.is_needed(self._project, entry)
        if not is_used:
            self._remark(UNUSED, entry.name)
        return is_used

    def _loosened(self, entry: Entry) -> Entry:
        if not entry.versions or entry.key not in (*facts.COMPILED, *facts.TORCH_FAMILY):
            return entry
        floors = [limit for limit in entry.versions if limit.operator in ("==", "~=", ">", ">=")]
        loose = SpecifierSet(",".join(f">={limit.version.removesuffix('.*')}" for limit in floors))
        if loose != entry.versions:
            self._remark(LOOSENED, entry.name)
        return replace(entry, versions=loose)

    def _can_be_pasted(self, argument: str, placed: Placed) -> bool:
        is_safe = can_be_quoted(argument) and argument[0] != "-"
        if is_safe and not CREDENTIALS.search(argument):
            return True
        self._remark(UNSAID, self._place(placed))
        return False

    def _place(self, placed: Placed) -> str:
        line = source_of(self._project, placed.path).line_at(placed.entry.span[0])
        return f"{relative(placed.path)}:{line}"

    def _remark(self, caveat: str, subject: str) -> None:
        self._remarks.setdefault(caveat, []).append(subject)

    def _caveats(self) -> Iterator[str]:
        for caveat, subjects in self._remarks.items():
            named = list(dict.fromkeys(subjects))
            more = f" and {len(named) - MAX_NAMED} more" if named[MAX_NAMED:] else ""
            yield caveat.format(", ".join(named[:MAX_NAMED]) + more)
