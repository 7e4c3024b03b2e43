"""Naming a new module of helpers so that no other module is taken for it."""

import os
import re
from collections.abc import Iterator
from itertools import count

from devport.index.modules import module_name
from devport.index.project import Project

# Unrelated projects are kept in folders of these names.
COMMON_NAMES = {"app", "code", "main", "project", "python", "repo", "source", "src", "work"}
COMMON_NAMES |= {"workspace", "content", ""}


def names_for(project: Project, stem: str, folder: str, users: list[str]) -> Iterator[str]:
    """Names that hold the project's, as a process has one module of a name for all it imports."""
    prefix = _project_name(project) or _identifier(module_name(users[0]))
    yield f"{prefix}_{stem}"
    if folder != project.root:
        yield f"{prefix}_{_identifier(os.path.basename(folder))}_{stem}"
    yield from (f"{prefix}{number}_{stem}" for number in count(2))


def _project_name(project: Project) -> str:
    """That of its git remote comes first, since it is the same in every clone."""
    config = project.text(os.path.join(project.root, ".git", "config")).decode(errors="replace")
    remotes = re.findall(r"(?m)^\s*url *=.*?([^/:\\\s]+?)(?:\.git)?/?\s*$", config)
    folder = re.sub(r"-(main|master)$", "", os.path.basename(project.root))
    names = map(_identifier, [*remotes[:1], folder])
    return next((name for name in names if name not in COMMON_NAMES), "")


def _identifier(name: str) -> str:
    word = "_".join(re.findall(r"[a-z0-9]+", name.lower()))
    return f"_{word}" if word[:1].isdigit() else word
