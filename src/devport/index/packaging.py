"""Whether a file can be installed, and so be imported by code that cannot be seen."""

import os
import re

from devport.files.discovery import INSTALLED, ancestors, suffix_of
from devport.index.project import Project

# Packaging names these only to leave them out.
NOT_SHIPPED = ("benchmarks", "docs", "examples", "scripts", "test", "tests", "tools")
BUILDS_A_PACKAGE = re.compile(rb"(?m)^\[(project|build-system|tool\.poetry)\]")


def is_library(project: Project, path: str) -> bool:
    return project.fact(("library", path), lambda: _is_library(project, path))


def _is_library(project: Project, path: str) -> bool:
    folders = list(ancestors(os.path.dirname(path)))
    if suffix_of(path) != ".py" or os.path.basename(path) in ("setup.py", "__main__.py"):
        return False
    if any(os.path.basename(folder) in INSTALLED for folder in folders):
        return True
    for depth, folder in enumerate(folders):
        if len(folder) >= len(project.root) and _is_installable(project, folder):
            inside = folders[:depth]
            if any(
                project.finder.is_package(outer) or outer.endswith(os.sep + "src")
                for outer in inside
            ):
                return True
            return not project.summary(path).has("__main__") and _is_listed(project, folder, path)
    return False


def _is_installable(project: Project, folder: str) -> bool:
    """Whether the folder has packaging, or is where a package was installed."""

    def look() -> bool:
        is_built = BUILDS_A_PACKAGE.search(project.text(os.path.join(folder, "pyproject.toml")))
        is_installed = project.names_in(folder, r".*\.dist-info")
        return bool(is_built or is_installed or project.names_in(folder, r"setup\.py"))

    return project.fact(("installable", folder), look)


def _is_listed(project: Project, folder: str, path: str) -> bool:
    """Whether the packaging names this module, or the folder that holds it."""
    top = os.path.relpath(path, folder)[: -len(".py")].split(os.sep)[0]
    if top in NOT_SHIPPED:
        return False
    spelled = re.escape(top).replace("_", "[-_]")
    quoted = rf"""["']{spelled}["'.*]""".encode(errors="surrogateescape")
    files = (os.path.join(folder, name) for name in ("setup.py", "pyproject.toml"))
    return any(re.search(quoted, project.text(file)) for file in files)
