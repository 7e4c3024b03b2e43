"""Making the files of one port agree: one way to name the device, and each helper written once."""

from collections.abc import Hashable, Mapping, Sequence, Set

from devport.evidence import Plan
from devport.files.discovery import is_within
from devport.index.project import Project
from devport_codemods.analysis.syntax import of_type
from devport_codemods.fixes.device_style import DeviceStyle, Variable
from devport_codemods.placement.sharing import TITLES, Sharing
from devport_codemods.templates import device_helpers
from devport_codemods.templates.helper import Helper

Marks = Mapping[str, Set[Hashable]]


def plan_for(project: Project, marks: Marks, folders: Sequence[str]) -> Plan:
    """`marks` are a first pass's. A file outside `folders` was named alone, and stays whole."""
    styles = {path: style for path, used in marks.items() if (style := _one_style(used))}
    together = {p: used for p, used in marks.items() if any(is_within(p, f) for f in folders)}
    needs = {path: set(of_type(Helper, used)) for path, used in together.items()}
    for path in needs:
        if styles.get(path) is DeviceStyle.TO_GPU:
            needs[path].discard(device_helpers.GET_DEVICE)
    dissenters = _dissenters(together, styles)
    for path in dissenters:
        needs[path].add(device_helpers.GET_DEVICE)
    light = {path for path, used in marks.items() if DeviceStyle.LIGHT in used}
    sharing = Sharing(project, folders, light)
    for stem in TITLES:
        own = {path: {helper for helper in needs[path] if helper.home == stem} for path in needs}
        sharing.share(stem, own)
    served = (path for path in dissenters if (path, device_helpers.GET_DEVICE) in sharing.imports)
    styles |= dict.fromkeys(served, DeviceStyle.FUNCTION)
    return Plan(styles, sharing.imports, sharing.modules)


def _one_style(used: Set[Hashable]) -> DeviceStyle | None:
    """For a file that would have several: the one that can do the work of all."""
    kinds = {Variable if isinstance(mark, Variable) else mark for mark in used}
    if DeviceStyle.TO_GPU in kinds:
        return DeviceStyle.TO_GPU if kinds & {DeviceStyle.FUNCTION, Variable} else None
    is_mixed = DeviceStyle.FUNCTION in kinds and kinds & {DeviceStyle.OWN, Variable}
    return DeviceStyle.FUNCTION if is_mixed else None


def _dissenters(marks: Marks, styles: Mapping[str, DeviceStyle]) -> list[str]:
    """The files with a new variable, unless one variable will do for the whole project."""
    free = {path: marks[path] for path in marks if styles.get(path) is not DeviceStyle.TO_GPU}
    every = set[Hashable]().union(*free.values())
    kinds = {*of_type(Variable, every), *every & {DeviceStyle.FUNCTION}}
    having = [path for path, used in free.items() if any(of_type(Variable, used))]
    return having if len(kinds) > 1 else []
