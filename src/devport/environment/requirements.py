"""Which version of a package a project says that it was written for."""

import os
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from devport.files.discovery import ancestors, is_within
from devport.index.project import Project

Version = tuple[int, ...]
LISTS = re.compile(
    r"(?i)requirements.*\.(txt|in)|(conda|env).*\.ya?ml|setup\.(py|cfg)|pyproject\.toml|pipfile"
)
PROSE = re.compile(r"(?i)(readme|install)(\.(md|rst|txt|markdown))?")
NUMBER = r"(\d+\.\d+(?:\.\d+)?)"
PIN = (
    r"""(?: = ["'])? *(?:>=? *[\d.]+ *, *)?"""
    r"""(?P<sign>===?|=(?= *\d+\.)|<=?|~=(?= *\d+\.\d+\.\d)|(?<=["']))"""
    r" *(?P<version>\d+(?:\.\d+){0,2})"
)
LOWER_BOUND = rf"""(?: = ["'])? *(?:<=? *[\d.]+ *, *)?(?:>=?|~=?|\^) *{NUMBER}"""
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
    folders = (each for each in ancestors(os.path.dirname(path)) if is_within(each, project.root))
    found = (project.fact((f, names), partial(_in_folder, project, f, names)) for f in folders)
    return next(filter(any, found), Versions())


def is_required(project: Project, pattern: str) -> bool:
    texts = (_text(project, path, "#") for path in _files(project, project.root, LISTS))
    return any(re.search(rf"(?<![\w./-]){pattern}(?![\w./-])", text) for text in texts)


def _in_folder(project: Project, folder: str, names: tuple[str, ...]) -> Versions:
    name = rf"(?i)(?<![\w./-])(?:{'|'.join(names)})"
    lists, prose = _files(project, folder, LISTS), _files(project, folder, PROSE)
    bounds = [bound for path in lists for bound in _lower_bounds(project, path, name)]
    found = [pin for path in lists for pin in _pins(project, path, name)]
    found = found or [mention for path in prose for mention in _mentions(project, path, name)]
    stated, highest_bound = max(found, default=None), max(bounds, default=None)
    # Beside `torch>=2.0`, an older version is that of another Python, or out of date.
    if stated and highest_bound and stated.version < highest_bound[: len(stated.version)]:
        stated, found = None, [statement for statement in found if not statement.is_in_prose]
    oldest = min([*bounds, *(statement.version for statement in found)], default=None)
    return Versions(stated, oldest, highest_bound)


def _pins(project: Project, path: str, name: str) -> Iterator[Statement]:
    for match in re.finditer(name + PIN, _text(project, path, "#")):
        version = parse_version(match["version"])
        if match["sign"] == "<":
            version = _before(version)
        elif match["sign"] == "~=":
            version = version[:-1]
        yield Statement(version, match[0], path)


def _lower_bounds(project: Project, path: str, name: str) -> list[Version]:
    return list(map(parse_version, re.findall(name + LOWER_BOUND, _text(project, path, "#"))))


def _mentions(project: Project, path: str, name: str) -> Iterator[Statement]:
    link, filler = r"(?:\]\([^)\s]*\))?", r"[ `*:(=-]*(?:version[ :]*|v)?"
    clauses = re.split(r"\n|[.,;] | but ", _text(project, path, None))
    text = "\n".join(each for each in clauses if not DENIAL.search(each))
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


def _text(project: Project, path: str, comment: str | None) -> str:
    text = project.text(path).decode(errors="replace")
    return re.sub(f"{comment}.*", "", text) if comment else text
