"""What to say about a module that a run did not find."""

import os

from packaging.utils import canonicalize_name

from devport.environment.manifests.entry import Kind
from devport.environment.manifests.reading import manifests, with_includes
from devport.index.project import Project
from devport_codemods.data.distributions import CUDA_ONLY_MODULES
from devport_codemods.install.command import for_pypi
from devport_codemods.install.pins import PYTHON, is_too_old
from devport_codemods.install.substitutes import is_cuda_only, portable, substitute_for


def needs_cuda(module: str) -> bool:
    return is_cuda_only(module) or bool(CUDA_ONLY_MODULES.fullmatch(module))


def asked_for(project: Project, names: tuple[str, ...]) -> tuple[str, str] | None:
    """A manifest that gives a version of the package, and what it says, with no CUDA in it."""
    keys = set(map(canonicalize_name, names))
    formats = manifests(project)
    for manifest in sorted(formats, key=lambda path: (path.count(os.sep), formats[path])):
        for path, entry, _ in with_includes(project, manifest):
            usable = portable(entry) if entry.kind in (Kind.PACKAGE, Kind.CONDA_PACKAGE) else None
            if usable and (plain := for_pypi(usable)).key in keys and plain.versions:
                wanted = f"`{plain.for_pip}`"
                if substitute_for(entry):
                    wanted = f"a CUDA build, for which {wanted} stands in"
                if is_too_old(plain):
                    wanted += f", which is too old for Python {PYTHON}"
                return path, wanted
    return None
