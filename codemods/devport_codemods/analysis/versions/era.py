"""Whether a file was written before a release, and how sure that is."""

from datetime import date
from typing import NamedTuple

from devport.context import Context
from devport.environment.requirements import Statement, Versions, parse_version, versions_for
from devport_codemods.data.releases import DATES, FIRST_TORCH, LIBRARIES, Release, companion_of


class Era(NamedTuple):
    is_certain: bool  # enough to restore the old result unasked
    remark: str = ""  # the evidence, if the rule's assumption does not name it


def era_before(context: Context, release: str) -> Era | None:
    """None unless something shows that the file is older than a release such as "torch 1.3"."""
    if is_known_since(context, release):
        return None
    change, stated = Release.named(release), _stated(context, release)
    if stated and change.is_after(stated.version):
        # A README may speak of another branch, or be out of date, so the commits must not differ.
        if not stated.is_in_prose or _date_before(context, release):
            return Era(is_certain=True)
        return Era(stated.is_exact and not context.project.date_of_code(context.path))
    if stated and _is_either_side(stated, change):
        return Era(is_certain=False)
    written = _date_before(context, release)
    return Era(False, f"by its commits, the file dates from {written:%B %Y}") if written else None


def may_be_before(context: Context, release: str) -> bool:
    """A quick test, for rules that see very many nodes. It reads no file's history."""
    if is_known_since(context, release):
        return False
    return bool(_stated(context, release)) or _began_before(context, release)


def is_known_since(context: Context, release: str) -> bool:
    """Whether the project names this release or a later one."""
    change, stated = Release.named(release), _stated(context, release)
    if stated and stated.version != change.version[:-1]:
        return not change.is_after(stated.version)
    bound = _versions(context, change.library).lower_bound
    return bound is not None and bound >= change.version


def _is_either_side(stated: Statement, change: Release) -> bool:
    """0.4 may be 0.4.0 or 0.4.1. But `torch<2` says too little to go by."""
    return len(stated.version) > 1 and stated.version == change.version[:-1]


def _stated(context: Context, release: str) -> Statement | None:
    """The version of the release's library, or the one that goes with the project's torch."""
    library = Release.named(release).library
    versions, torch = _versions(context, library), _versions(context, "torch").stated
    if any(versions) or not torch:
        return versions.stated
    version = companion_of(torch.version, library)
    return torch._replace(version=version) if version else None


def _versions(context: Context, library: str) -> Versions:
    if library == "torch" and (given := context.settings.from_torch):
        return Versions(Statement(parse_version(given), given, ""))
    return versions_for(context.project, context.path, LIBRARIES[library].distributions)


def _began_before(context: Context, release: str) -> bool:
    first = context.project.first_commit_date()
    return first is not None and first < DATES[release]


def _date_before(context: Context, release: str) -> date | None:
    written = _began_before(context, release) and context.project.date_of_code(context.path)
    return written if written and FIRST_TORCH <= written < DATES[release] else None
