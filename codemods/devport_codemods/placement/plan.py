"""Making the files of one port agree: one way to name the device, and each helper written once."""

from collections.abc import Hashable, Mapping, Sequence, Set

from devport.evidence import Plan
from devport.files.discovery import is_within
from devport.index.project import Project
from devport_codemods.fixes.device_style import DeviceStyle, Variable
from devport_codemods.placement.sharing import TITLES, Sharing
from devport_codemods.templates import device_helpers
from devport_codemods.templates.helper import Helper

Marks = Mapping[str, Set[Hashable]]


def plan_for(project: Project, marks: Marks, folders: Sequence[str]) -> Plan:
    """`marks` are a first pass's. A file outside `folders` was named alone, and stays whole."""
    ways = {path: way for path, used in marks.items() if (way := _one_way(used))}
    together = {p: used for p, used in marks.items() if any(is_within(p, f) for f in folders)}
    needs = {
        path: {each for each in used if isinstance(each, Helper)} for path, used in together.items()
    }
    for path in needs:
        needs[path] -= (
            {device_helpers.GET_DEVICE} if ways.get(path) is DeviceStyle.TO_GPU else set()
        )
    dissenters = _dissenters(together, ways)
    for path in dissenters:
        needs[path].add(device_helpers.GET_DEVICE)
    sharing = Sharing(
        project, folders, {p for p, used in marks.items() if DeviceStyle.LIGHT in used}
    )
    for home in TITLES:
        sharing.share(home, {p: {e for e in each if e.home == home} for p, each in needs.items()})
    ways |= {
        p: DeviceStyle.FUNCTION
        for p in dissenters
        if (p, device_helpers.GET_DEVICE) in sharing.imports
    }
    return Plan(ways, sharing.imports, sharing.modules)


def _one_way(used: Set[Hashable]) -> DeviceStyle | None:
    """For a file that would have several: the one that can do the work of all."""
    kinds = {Variable if isinstance(each, Variable) else each for each in used}
    if DeviceStyle.TO_GPU in kinds:
        return DeviceStyle.TO_GPU if kinds & {DeviceStyle.FUNCTION, Variable} else None
    return (
        DeviceStyle.FUNCTION
        if DeviceStyle.FUNCTION in kinds and kinds & {DeviceStyle.OWN, Variable}
        else None
    )


def _dissenters(marks: Marks, ways: Mapping[str, DeviceStyle]) -> list[str]:
    """The files with a new variable, unless one variable will do for the whole project."""
    free = {path: used for path, used in marks.items() if ways.get(path) is not DeviceStyle.TO_GPU}
    kinds = {
        e
        for used in free.values()
        for e in used
        if isinstance(e, Variable) or e is DeviceStyle.FUNCTION
    }
    having = [path for path, used in free.items() if any(isinstance(e, Variable) for e in used)]
    return having if len(kinds) > 1 else []
