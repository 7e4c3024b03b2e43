"""Choosing versions: the author's pins, else those of a date, moved only as far as they must be.

uv does the resolving. This module tells it which versions to prefer, and loosens what conflicts.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from enum import IntEnum

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from devport.environment.index import Index, Release
from devport.environment.uv import Resolved, Uv, UvError
from devport.errors import InstallError

MOST_ROUNDS = 40
IN_CONFLICT = "that conflicts with another package, or one that it needs"


@dataclass(frozen=True)
class Need:
    """This is a package that a project asks for."""

    name: str
    versions: SpecifierSet = field(default_factory=SpecifierSet)
    extras: frozenset[str] = frozenset()
    location: str = ""
    origin: str = ""
    """The file that names it."""
    is_optional: bool = False
    """No code that the command loads is known to import it, so it is left out if it is trouble."""
    is_on_index: bool = False
    """The index's package of this name is known to be the one at `location`."""
    is_editable: bool = False


class Limit(IntEnum):
    """This is how much of a need is required of uv. A conflict lowers it."""

    NONE = 0
    AT_LEAST = 1  # the preferred version
    AUTHORS = 2
    BOTH = 3


@dataclass
class Resolution:
    packages: dict[str, Resolved]
    reasons: dict[str, str]
    left_out: dict[str, str]
    in_conflict: set[str]
    """Those that a conflict has taken off their pins."""


class Resolver:
    def __init__(
        self,
        index: Index,
        uv: Uv,
        day: date,
        needs: Iterable[Need],
        pins: Mapping[str, Need],
        required: Mapping[str, SpecifierSet],
    ) -> None:
        """`pins` count if something needs them. `required` holds whatever the author says."""
        self._index = index
        self._uv = uv
        self._day = day
        self._needs = {need.name: need for need in needs}
        self._pins = dict(pins)
        self._required = required
        self._limits: dict[str, Limit] = {}
        self._preferred: dict[str, Version] = {}
        self._seen: set[str] = set()
        self._days: dict[str, date] = {}
        self._reasons: dict[str, str] = {}
        self._left_out: dict[str, str] = {}
        self._overrides: dict[str, str] = {}

    def resolve(self, overrides: Mapping[str, str], days: Mapping[str, date]) -> Resolution:
        """`days` has packages whose dependencies are of another date than the project's."""
        self._overrides = dict(overrides)
        self._add([*self._needs, *self._pins.keys() & self._required.keys()])
        for need in list(self._needs.values()):
            self._start(need)
        corrected: set[str] = set()
        for _ in range(MOST_ROUNDS):
            packages = self._solution()
            if self._add(packages, _dates_below(packages, days, self._needs)):
                continue
            ahead = {name for name in packages if self._is_ahead(name, packages)} - corrected
            if not ahead:
                return self._explained(packages)
            corrected |= ahead
            self._prefer_the_lowest(ahead)
        raise InstallError("The choice of versions does not settle.")

    def _versions_of(self, name: str) -> SpecifierSet:
        need = self._needs.get(name) or self._pins.get(name)
        authors = need.versions if need else SpecifierSet()
        if name not in self._required:
            return authors
        both = authors & self._required[name]
        fits = any(release.version in both for release in self._index.releases(name))
        return both if fits else self._required[name]

    def _add(self, names: Iterable[str], days: Mapping[str, date] | None = None) -> bool:
        """Work out the preferred versions. Return whether any is new."""
        new_days = {name: day for name, day in (days or {}).items() if name not in self._days}
        located = {name for name, need in self._needs.items() if need.location}
        new = (set(names) - self._seen | new_days.keys()) - located - self._overrides.keys()
        self._days |= new_days
        self._seen |= new
        self._index.look_up(new)
        for name in new:
            self._prefer(name)
        return bool(new)

    def _prefer(self, name: str) -> None:
        versions, day = self._versions_of(name), self._days.get(name, self._day)
        wanted = _as_of(day, self._index.releases(name), versions)
        usable = [
            release.version
            for release in self._index.installable(name)
            if release is wanted or not (release.is_yanked or release.version.is_prerelease)
        ]
        if wanted is None:
            wanted = _as_of(day, self._index.releases(name), SpecifierSet())
            self._reasons[name] = "the index has no such release"
        if wanted and usable:
            later = [version for version in usable if version >= wanted.version]
            self._preferred[name] = min(later, default=usable[-1])
            if wanted.version not in usable:
                python = self._index.platform.python_series
                self._reasons[name] = f"{wanted.version} has no wheel for Python {python} here"

    def _start(self, need: Need) -> None:
        name, preferred = need.name, self._preferred.get(need.name)
        release = self._index.release(name, preferred) if preferred else None
        if need.is_optional and release and not release.has_wheel:
            self._leave_out(name, "it has no wheel, and the command is not known to import it")
        is_met = preferred is None or self._versions_of(name).contains(preferred, prereleases=True)
        self._limits.setdefault(name, Limit.BOTH if is_met else Limit.AT_LEAST)

    def _solution(self) -> dict[str, Resolved]:
        while True:
            try:
                return self._compile([])
            except UvError as error:
                if not self._loosen(error):
                    raise

    def _compile(self, constraints: Sequence[str], *options: str) -> dict[str, Resolved]:
        required = (f"{name}{versions}" for name, versions in self._required.items())
        compiled = sorted(filter(self._index.is_compiled, self._seen))
        return self._uv.compile(
            map(self._line, self._needs.values()),
            *(options or [f"--only-binary={name}" for name in compiled]),
            constraints=[*required, *constraints],
            overrides=self._overrides.values(),
            preferred=self._preferred,
        )

    def _line(self, need: Need) -> str:
        name = need.name + (f"[{','.join(sorted(need.extras))}]" if need.extras else "")
        if need.name in self._overrides:
            return name
        if need.location:
            return f"{name} @ {need.location}" if need.is_on_index else need.location
        limit, versions = self._limits[need.name], SpecifierSet()
        if limit >= Limit.AUTHORS:
            versions &= self._versions_of(need.name)
        if limit in (Limit.AT_LEAST, Limit.BOTH) and need.name in self._preferred:
            versions &= f">={self._preferred[need.name].public}"
        return f"{name}{versions}"

    def _loosen(self, error: UvError) -> bool:
        """Give up the least that may help: a date before a pin, and a pin before a package."""
        for need in self._needs.values():
            if need.location and error.mentions(need.location):
                return self._do_without(need, "its address cannot be reached or built")
        if error.unbuilt and error.unbuilt not in self._seen:
            return self._add([error.unbuilt])
        named = [need for need in self._needs.values() if need.name in error.names]
        named = [need for need in named if need.name not in self._overrides]
        if not error.is_conflict:
            unbuilt = [need for need in named if need.is_optional and need.name == error.unbuilt]
            return any(self._do_without(need, "it does not build") for need in unbuilt)
        limits = self._limits
        dated = [need for need in named if limits[need.name] is Limit.BOTH]
        pinned = [need for need in named if limits[need.name] is Limit.AUTHORS and need.versions]
        floored = [need for need in named if limits[need.name] is Limit.AT_LEAST]
        unused = [need for need in pinned if need.is_optional]
        if chosen := dated or unused or pinned or floored:
            for need in chosen:
                limits[need.name] = Limit(limits[need.name] - 1)
            return True
        optional = (need for need in named if need.is_optional)
        return any(self._do_without(need, "no release of it fits") for need in optional)

    def _do_without(self, need: Need, reason: str) -> bool:
        if need.location and need.is_on_index:
            self._needs[need.name] = replace(need, location="")
            self._add([need.name])
            self._reasons[need.name] = f"{reason}, so it comes from the index"
        elif need.is_optional:
            self._leave_out(need.name, reason)
        return need.is_optional or bool(need.location and need.is_on_index)

    def _leave_out(self, name: str, reason: str) -> None:
        self._pins[name] = self._needs.pop(name)
        self._left_out[name] = reason

    def _is_ahead(self, name: str, packages: Mapping[str, Resolved]) -> bool:
        version = packages[name].version
        return bool(version and name in self._preferred and version > self._preferred[name])

    def _prefer_the_lowest(self, names: set[str]) -> None:
        """Where a preferred version is ruled out, uv takes the newest. The nearest is wanted."""
        floors = [f"{name}>={self._preferred[name].public}" for name in names]
        sources = [
            f"--no-binary={name}"
            for name, version in self._preferred.items()
            if (release := self._index.release(name, version)) and not release.has_wheel
        ]
        try:
            lowest = self._compile(floors, "--resolution=lowest", "--only-binary=:all:", *sources)
        except UvError:
            return
        for name in names & lowest.keys():
            self._preferred[name] = lowest[name].version or self._preferred[name]

    def _explained(self, packages: dict[str, Resolved]) -> Resolution:
        reasons = {name: self._reasons[name] for name in packages if name in self._reasons}
        in_conflict = set()
        for name, package in packages.items():
            need, version = self._needs.get(name) or self._pins.get(name), package.version
            if need and version and not need.versions.contains(version, prereleases=True):
                if name not in reasons:
                    in_conflict.add(name)
                reason = reasons.get(name, IN_CONFLICT)
                reasons[name] = f"{need.origin} asks for {need.versions}, but {reason}"
        return Resolution(packages, reasons, dict(self._left_out), in_conflict)


def _as_of(day: date, releases: Sequence[Release], versions: SpecifierSet) -> Release | None:
    """The newest on that day, or else the first. Where the index tells no dates, the newest."""
    fitting = [r for r in releases if versions.contains(r.version, prereleases=True)]
    fitting = [r for r in fitting if not (r.is_yanked or r.version.is_prerelease)] or fitting
    if not any(release.day for release in fitting):
        return fitting[-1] if fitting else None
    return next((r for r in reversed(fitting) if r.day and r.day <= day), fitting[0])


def _dates_below(
    packages: Mapping[str, Resolved], days: Mapping[str, date], direct: Iterable[str]
) -> dict[str, date]:
    """A package that only others need takes the date of the one that needs it."""
    found, pending, kept = {}, list(days.items()), {*direct, *days}
    for parent, day in pending:
        for name, package in packages.items():
            if parent in package.required_by and name not in kept and name not in found:
                found[name] = day
                pending.append((name, day))
    return found
