"""Which version of a package a project says that it was written for."""

import os
import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from devport.files.discovery import ancestors, is_within
from devport.index.project import Project

if TYPE_CHECKING:
    from devport.environment.manifests.strings import Named

Version = tuple[int, ...]
LISTS = re.compile(
    r"(?i)requirements.*\.(txt|in)|(conda|env).*\.ya?ml|setup\.(py|cfg)|pyproject\.toml|pipfile"
)
PROSE = re.compile(r"(?i)(readme|install)(\.(md|rst|txt|markdown))?")
NUMBER = r"(\d+\.\d+(?:\.\d+)?)"
OPEN_ENDED = r"(?![.\d]*[ )`*]*(?:\+(?!c)|(?:or|and|&) +(?:later|newer|higher|above|up|greater)))"
DENIAL = re.compile(r"(?i)\b(not|no longer|unsupported|incompatible|fails?|breaks?|broken)\b|n't\b")


class Statement(NamedTuple):
    version: Version  # the newest that it admits; (1,) stands for every 1.x
    text: str
    path: str
    is_in_prose: bool = False

    @property
    def is_exact(self) -> bool:
        """Whether it is written as for an installer, like `torch==1.1`."""
        return bool(re.search(r"= *[\d.]+$", self.text))


class Versions(NamedTuple):
    """What the files of one folder say of one package."""

    stated: Statement | None = None
    oldest: Version | None = None  # that it pins or allows
    lower_bound: Version | None = None


def parse_version(text: str) -> Version:
    return tuple(map(int, re.findall(r"\d+", text)[:3]))


def stated_version(project: Project, path: str, names: tuple[str, ...]) -> Statement | None:
    """The version that the code was written for. A lower bound names none."""
    return versions_for(project, path, names).stated


def oldest_version(project: Project, path: str, names: tuple[str, ...]) -> Version | None:
    """The oldest version that the code is meant to run on."""
    return versions_for(project, path, names).oldest


def versions_for(project: Project, path: str, names: tuple[str, ...]) -> Versions:
    """From the nearest folder above `path` that says anything of the package."""
    folders = (f for f in ancestors(os.path.dirname(path)) if is_within(f, project.root))
    found = (project.fact((f, names), partial(_in_folder, project, f, names)) for f in folders)
    return next(filter(any, found), Versions())


def is_required(project: Project, pattern: str) -> bool:
    return any(_listed(project, project.root, pattern))


def _listed(project: Project, folder: str, pattern: str) -> Iterator[tuple[str, "Named"]]:
    for path in _files(project, folder, LISTS):
        # Imported here, so that a check that asks for no version does not pay for the parsers.
        from devport.environment.manifests.strings import packages_named

        for package in packages_named(project, path):
            if re.fullmatch(pattern, package.name, re.IGNORECASE):
                yield path, package


def _in_folder(project: Project, folder: str, names: tuple[str, ...]) -> Versions:
    pattern, bounds, found = "|".join(names), [], []
    for path, package in _listed(project, folder, pattern):
        for operator, version in package.limits:
            if operator in (">", ">=", "~=") and version[1:]:
                bounds.append(version)
            if newest := _newest(operator, version):
                found.append(Statement(newest, package.text, path))
    name, prose = rf"(?i)(?<![\w./-])(?:{pattern})", _files(project, folder, PROSE)
    found = found or [mention for path in prose for mention in _mentions(project, path, name)]
    stated, highest_bound = max(found, default=None), max(bounds, default=None)
    # Beside `torch>=2.0`, an older version is that of another Python, or out of date.
    if stated and highest_bound and stated.version < highest_bound[: len(stated.version)]:
        stated, found = None, [statement for statement in found if not statement.is_in_prose]
    oldest = min([*bounds, *(statement.version for statement in found)], default=None)
    return Versions(stated, oldest, highest_bound)


def _newest(operator: str, version: Version) -> Version:
    """Empty if there is no limit, or only one that keeps to a major version, as `~=1.4` does."""
    if operator == "<":
        return _before(version)
    if operator == "~=" and version[2:]:
        return version[:-1]
    return version if operator in ("==", "===", "<=") else ()


def _mentions(project: Project, path: str, name: str) -> Iterator[Statement]:
    link, filler = r"(?:\]\([^)\s]*\))?", r"[ `*:(=-]*(?:version[ :]*|v)?"
    clauses = re.split(r"\n|[.,;] | but ", project.text(path).decode(errors="replace"))
    text = "\n".join(clause for clause in clauses if not DENIAL.search(clause))
    # A later mention may be open-ended, and then no earlier one is the last word.
    if not re.search(rf"{name}{link}{filler}(?:>|≥|{NUMBER}(?!{OPEN_ENDED}))", text):
        for match in re.finditer(rf"{name}{link}{filler}{NUMBER}", text):
            yield Statement(parse_version(match[1]), match[0], path, is_in_prose=True)


def _before(version: Version) -> Version:
    while version[1:] and not version[-1]:
        version = version[:-1]
    return (*version[:-1], version[-1] - 1)


def _files(project: Project, folder: str, pattern: re.Pattern[str]) -> list[str]:
    return [os.path.join(folder, name) for name in project.names_in(folder, pattern.pattern)]
