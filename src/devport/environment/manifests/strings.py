"""Every string of a manifest, also those of extras and branches that an installer passes over."""

import ast
import configparser
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import yaml
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from devport.environment.manifests.entry import NOWHERE, Entry, Kind
from devport.environment.manifests.lines import pip_entries
from devport.environment.manifests.lists import without_comments
from devport.errors import FileError
from devport.files.manifests import decoded
from devport.files.toml import load_toml
from devport.index.project import Project
from devport.syntax.parsing import parse
from devport.syntax.source import Source

# For what `packaging` refuses, such as `numpy>=1.16.*`, which pip took until 2024.
LIMIT = re.compile(r"([<>=~]=?)=? *(\d+(?:\.\d+){0,2})[\w.*+|]*")
LOOSELY_NAMED = re.compile(rf"(?<![\w./-])([A-Za-z][\w.-]*)(?:\[[^]]*\])?(?:[ ,]*{LIMIT.pattern})*")


class Named(NamedTuple):
    """This is a package that a string names."""

    name: str
    text: str
    limits: list[tuple[str, tuple[int, ...]]]  # each an operator and a release


def packages_named(project: Project, path: str) -> list[Named]:
    """A line that no installer could read is taken word by word."""

    def read() -> Iterator[Named]:
        for line in lines_of(project, path):
            entries = pip_entries(line, NOWHERE)
            if any(map(_is_misread, entries)):
                yield from map(_loosely_named, LOOSELY_NAMED.finditer(line))
                continue
            for entry in entries:
                text = replace(entry, marker=None).for_its_file
                yield Named(entry.name, text, list(_limits(entry.versions)))

    return project.fact(("packages named", path), lambda: list(read()))


def _is_misread(entry: Entry) -> bool:
    return entry.kind is Kind.UNREADABLE or (
        entry.kind is Kind.CONDA_PACKAGE and not entry.versions
    )


def _loosely_named(found: re.Match[str]) -> Named:
    limits = LIMIT.findall(found[0])
    releases = [("==" if sign == "=" else sign, Version(text).release) for sign, text in limits]
    return Named(found[1].rstrip("."), found[0], releases)


def _limits(versions: SpecifierSet) -> Iterator[tuple[str, tuple[int, ...]]]:
    for limit in versions:
        with suppress(InvalidVersion):  # `===` takes any text
            yield limit.operator, Version(limit.version.removesuffix(".*")).release[:3]


def lines_of(project: Project, path: str) -> list[str]:
    """Those of its strings, or of its text if it is a plain list or does not parse."""
    data = project.text(path)
    strings = [decoded(data)]
    with suppress(FileError, ValueError, RecursionError, configparser.Error, yaml.YAMLError):
        strings = list(_strings(path.lower(), data))
    return without_comments("\n".join(strings).encode(errors="replace")).decode().splitlines()


def _strings(path: str, data: bytes) -> Iterator[str]:
    text = decoded(data)
    if path.endswith(".py"):
        constants = (n.value for n in ast.walk(parse(Source(data))) if isinstance(n, ast.Constant))
        yield from (value for value in constants if isinstance(value, str))
    elif path.endswith(".cfg"):
        parser = configparser.RawConfigParser(strict=False)
        parser.read_string(text)
        yield from (value for section in parser.values() for value in section.values())
    elif path.endswith((".toml", "pipfile")):
        yield from _in_toml("", load_toml(data))
    elif path.endswith((".yml", ".yaml")):
        tokens = yaml.scan(text, yaml.SafeLoader)
        yield from (token.value for token in tokens if isinstance(token, yaml.ScalarToken))
    else:
        yield text


def _in_toml(key: str, value: object) -> Iterator[str]:
    """A key and its value make one line. Poetry's `^1.4` and `~1.4` count as lower bounds."""
    match value:
        case dict():
            for inner, item in value.items():
                yield from _in_toml(key if inner == "version" else inner, item)
        case list():
            for item in value:
                yield from [item] if isinstance(item, str) else _in_toml(key, item)
        case str() if value.startswith(("<", ">", "=", "~=")):
            yield key + value
        case str():
            yield f"{key}>={value[1:]}" if value.startswith(("^", "~")) else f"{key} = {value}"
