"""Pins that today's Python has no wheels for."""

import sys
from contextlib import suppress
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from devport.environment.manifests.entry import Entry, Kind
from devport_codemods.data import wheels as facts

PYTHON = "{}.{}".format(*sys.version_info)


def is_too_old(entry: Entry) -> bool:
    firsts = facts.FIRST_WHEELS.get(entry.key, "").split()
    column = facts.PYTHONS.index(PYTHON) if PYTHON in facts.PYTHONS else -1
    # One with a marker may be the pin for another Python.
    is_for_some = "python" in str(entry.marker)
    return bool(firsts) and not is_for_some and _ends_before(entry.versions, firsts[column])


def unpinned(entry: Entry) -> Entry:
    floors = (str(each) for each in entry.versions if each.operator in (">", ">="))
    return replace(entry, versions=SpecifierSet(",".join(floors)))


def with_fitting_numpy(packages: list[Entry]) -> list[Entry]:
    """An older torch installs beside NumPy 2, and then cannot convert an array."""
    torches = [each.versions for each in packages if each.key == "torch"]
    if not torches or not all(_ends_before(e, facts.FIRST_TORCH_FOR_NUMPY_2) for e in torches):
        return packages
    numpys = [each for each in packages if each.key == "numpy"]
    if any(_ends_before(e.versions, "2") or not _admits_numpy_1(e.versions) for e in numpys):
        return packages
    numpy = numpys[0] if numpys else Entry(Kind.PACKAGE, (0, 0), "numpy")
    others = (each for each in packages if each is not numpy)
    return [*others, replace(numpy, versions=numpy.versions & "<2")]


def _admits_numpy_1(versions: SpecifierSet) -> bool:
    return versions.contains("1.26.4")


def _ends_before(versions: SpecifierSet, first: str) -> bool:
    limit = Version(first)
    for each in versions:
        with suppress(ValueError):
            bound = Version(each.version.removesuffix(".*"))
            if each.operator == "<" and bound <= limit:
                return True
            is_capped = each.operator in ("==", "===", "<=", "~=")
            if is_capped and bound < limit and not each.contains(first):
                return True
    return False
