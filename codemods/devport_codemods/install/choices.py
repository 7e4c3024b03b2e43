"""What the author has already kept from machines without a GPU, by a marker or a file's name."""

import os
import re

from packaging.markers import Marker

from devport.environment.manifests.entry import Kind
from devport.environment.manifests.reading import Placed, manifests, with_includes
from devport.files.manifests import LIST_SUFFIXES
from devport.index.project import Project
from devport_codemods.data.installation import PYTHONS

# The one laptop on which nothing that is built for CUDA installs.
MAC = {
    "os_name": "posix",
    "sys_platform": "darwin",
    "platform_system": "Darwin",
    "platform_machine": "arm64",
    "platform_release": "24.0.0",
    "extra": "",
}
ASIDE = re.compile(r"dev|test|doc|lint|constraints")
OPT_IN = re.compile(
    r"(?i)(?<![a-z])(?<!no[-_])(?:gpus?|cuda|cu\d+|nvidia|optional|extras?|flash|linux)(?![a-z])"
)


def holds_on_a_laptop(marker: Marker | None) -> bool:
    machines = (MAC | {"python_version": v, "python_full_version": f"{v}.0"} for v in PYTHONS)
    try:
        return marker is None or any(map(marker.evaluate, machines))
    except (ValueError, KeyError):
        return True


def is_opt_in(project: Project, path: str) -> bool:
    """As `requirements-gpu.txt` is, beside a list for everybody that does not include it."""
    if not _is_named_opt_in(path):
        return False
    general = (other for other in manifests(project) if not _is_named_opt_in(other))
    read = {other: with_includes(project, other) for other in general}
    if any(placed.path == path for listed in read.values() for placed in listed):
        return False
    nearby = (os.path.dirname(path), os.path.dirname(os.path.dirname(path)))
    return any(os.path.dirname(other) in nearby and _asks(read[other]) for other in read)


def only_constrains(project: Project, path: str) -> bool:
    """A file for `-c` installs nothing."""
    name = os.path.basename(path).lower()
    if "constraints" not in name and ("requirement" in name or not name.endswith(LIST_SUFFIXES)):
        return False
    others = (other for other in manifests(project) if other != path)
    uses = [e.is_constraint for o in others for e in with_includes(project, o) if e.path == path]
    return all(uses) and ("constraints" in name or bool(uses))


def _is_named_opt_in(path: str) -> bool:
    return bool(OPT_IN.search(os.path.basename(path)))


def _asks(read: list[Placed]) -> bool:
    return any(placed.entry.kind in (Kind.PACKAGE, Kind.CONDA_PACKAGE) for placed in read)
