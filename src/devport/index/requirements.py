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
OPEN_ENDED = r"(?![.\d]*[ )`*]*(?:\+(?!c)|(?:or|and|&) +(?:later|newer|higher|above|up|greater)))"
DENIAL = re.compile(r"(?i)\b(not|no longer|unsupported|incompatible|fails?|breaks?|broken)\b|n't\b")


class Statement(NamedTuple):
    version: Version  # the newest that it admits
    text: str
    path: str


def parse_version(text: str) -> Version:
    return tuple(map(int, re.findall(r"\d+", text)[:3]))


def stated_version(project: Project, path: str, names: tuple[str, ...]) -> Statement | None:
    """From the nearest folder above `path` that names one. A lower bound names none."""
    folders = (each for each in ancestors(os.path.dirname(path)) if is_within(each, project.root))
    found = (project.fact((f, names), partial(_in_folder, project, f, names)) for f in folders)
    return next(filter(None, found), None)


def is_required(project: Project, pattern: str) -> bool:
    texts = (_text(project, path, "#") for path in _files(project, project.root, LISTS))
    return any(re.search(rf"(?<![\w./-]){pattern}(?![\w./-])", text) for text in texts)


def _in_folder(project: Project, folder: str, names: tuple[str, ...]) -> Statement | None:
    name = rf"(?i)(?<![\w./-])(?:{'|'.join(names)})"
    for read, files in ((_pins, LISTS), (_mentions, PROSE)):
        found = [
            each for path in _files(project, folder, files) for each in read(project, path, name)
        ]
        if found:
            return max(found)
    return None


def _pins(project: Project, path: str, name: str) -> Iterator[Statement]:
    pin = rf"""{name}(?: = ["'])? *(?:>=? *[\d.]+ *, *)?(===?|=|<=?|~=(?= *\d+\.\d+\.)) *{NUMBER}"""
    for match in re.finditer(pin, _text(project, path, "#")):
        version = parse_version(match[2])
        yield Statement(_before(version) if match[1] == "<" else version, match[0], path)


def _mentions(project: Project, path: str, name: str) -> Iterator[Statement]:
    link, filler = r"(?:\]\([^)\s]*\))?", r"[ `*:(=-]*(?:version[ :]*|v)?"
    clauses = re.split(r"\n|[.,;] | but ", _text(project, path, None))
    text = "\n".join(each for each in clauses if not DENIAL.search(each))
    # A later mention may be open-ended, and then no earlier one is the last word.
    if not re.search(rf"{name}{link}{filler}(?:>|≥|{NUMBER}(?!{OPEN_ENDED}))", text):
        for match in re.finditer(rf"{name}{link}{filler}{NUMBER}", text):
            yield Statement(parse_version(match[1]), match[0], path)


def _before(version: Version) -> Version:
    while version[1:] and not version[-1]:
        version = version[:-1]
    return (*version[:-1], version[-1] - 1)


def _files(project: Project, folder: str, pattern: re.Pattern[str]) -> list[str]:
    return [os.path.join(folder, name) for name in project.names_in(folder, pattern.pattern)]


def _text(project: Project, path: str, comment: str | None) -> str:
    text = project.text(path).decode(errors="replace")
    return re.sub(f"{comment}.*", "", text) if comment else text
