"""A project's manifests, and the entries of each."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from devport.environment.manifests.entry import Entry, Kind
from devport.environment.manifests.lists import in_pip_file, in_setup_cfg
from devport.environment.manifests.pyproject import in_pyproject
from devport.environment.manifests.setup_script import in_setup_script
from devport.errors import FileError
from devport.files.manifests import BY_NAME, LIST_SUFFIXES, Format, beside, format_of
from devport.index.project import Project
from devport.syntax.plain import PlainText
from devport.syntax.source import Source


class Placed(NamedTuple):
    path: str
    entry: Entry
    is_constraint: bool = False


def manifests(project: Project) -> dict[str, Format]:
    def look() -> dict[str, Format]:
        suffixes = (*LIST_SUFFIXES, *BY_NAME, ".yml", ".yaml")
        paths = (path for path in project.files if path.lower().endswith(suffixes))
        formats = ((path, format_of(path, project.text(path))) for path in paths)
        return {path: found for path, found in formats if found is not None}

    return project.fact("manifests", look)


def source_of(project: Project, path: str) -> Source:
    return (Source if path.endswith(".py") else PlainText)(project.data(path))


def entries(project: Project, path: str) -> list[Entry]:
    return project.fact(("entries", path), lambda: list(_entries(project, path)))


def readable_entries(project: Project, path: str) -> list[Entry]:
    with suppress(FileError, RecursionError):
        return entries(project, path)
    return []


def _entries(project: Project, path: str) -> Iterator[Entry]:
    source = source_of(project, path)
    match format_of(path, source.data):
        case Format.PIP:
            yield from in_pip_file(source.text)
        case Format.PYPROJECT:
            yield from in_pyproject(source.text)
        case Format.SETUP_PY:
            yield from in_setup_script(source)
        case Format.SETUP_CFG:
            yield from in_setup_cfg(source.text)
        case Format.CONDA:
            from devport.environment.manifests.conda import in_environment

            yield from in_environment(source.text)


def included(project: Project, path: str, entry: Entry) -> list[str]:
    """The manifests that an entry brings in: a list, or the packaging of a folder such as `.`."""
    if entry.kind in (Kind.INCLUDE, Kind.CONSTRAINTS):
        named = [beside(path, folder + entry.location) for folder in ("", "requirements/")]
        return [candidate for candidate in named if candidate in manifests(project)][:1]
    if entry.is_local:
        folder = beside(path, entry.location.partition("[")[0])
        return [e for name in BY_NAME if (e := os.path.join(folder, name)) in manifests(project)]
    return []


def with_includes(project: Project, path: str) -> list[Placed]:
    """All that an installer reads when it is given this file."""
    seen = set()

    def read(path: str, is_constraint: bool) -> Iterator[Placed]:
        seen.add((path, is_constraint))
        for entry in readable_entries(project, path):
            yield Placed(path, entry, is_constraint)
            for other in included(project, path, entry):
                key = other, is_constraint or entry.kind is Kind.CONSTRAINTS
                yield from () if key in seen else read(*key)

    return project.fact(("with includes", path), lambda: list(read(path, False)))
