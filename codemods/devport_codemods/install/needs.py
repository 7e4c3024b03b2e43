"""Telling what a project uses from what merely lay on its author's machine."""

import re

from packaging.utils import canonicalize_name

from devport.environment.manifests.entry import Entry
from devport.index.project import Project
from devport_codemods.data.wheels import WELL_KNOWN

IMPORT = re.compile(rb"(?m)^[ \t]*(?:from +(\w+)[\w.]* +import|import +([\w., ]+))")
AFFIXES = re.compile(r"^(?:python-|pytorch-|torch-|openai-|py-?)|-(?:python.*|pytorch|torch|py)$")
MIN_FROZEN_PINS = 40


def is_frozen(packages: list[Entry]) -> bool:
    pins = [each for each in packages if each.location or "==" in str(each.versions)]
    return len(pins) >= max(MIN_FROZEN_PINS, 0.9 * len(packages))


def is_needed(project: Project, entry: Entry) -> bool:
    names = {entry.key, AFFIXES.sub("", entry.key)}
    return entry.key in WELL_KNOWN or not names.isdisjoint(_imported(project))


def _imported(project: Project) -> set[str]:
    def look() -> set[str]:
        found = (each for path in project.code_files for each in IMPORT.findall(project.text(path)))
        listed = (name for each in found for name in b"".join(each).decode().split(","))
        return {canonicalize_name(re.split(r"[. ]", name.strip())[0]) for name in listed}

    return project.fact("imported names", look)
