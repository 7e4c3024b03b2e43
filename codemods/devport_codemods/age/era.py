"""Whether a file was written before a release, and how sure that is."""

from datetime import date
from typing import NamedTuple

from devport.context import Context
from devport.index.requirements import Statement, Versions, parse_version, versions_for
from devport_codemods.facts.releases import DATES, FIRST_TORCH, LIBRARIES, Release, companion_of


class Era(NamedTuple):
    is_certain: bool  # enough to restore the old result unasked
    remark: str = ""  # the evidence, if the rule's assumption does not name it


def era_before(context: Context, release: str) -> Era | None:
    """None unless something shows that the file is older than a release such as "torch 1.3"."""
    by_version = _by_version(context, release)
    if isinstance(by_version, Era) and by_version.is_certain:
        return by_version
    if by_version is False:
        return None
    written = _date_before(context, release)
    if isinstance(by_version, Era):
        return Era(is_certain=bool(written))
    return Era(False, f"by its commits, the file dates from {written:%B %Y}") if written else None


def may_be_before(context: Context, release: str) -> bool:
    """A quick test, for rules that see very many nodes. It reads no file's history."""
    by_version = _by_version(context, release)
    return _began_before(context, release) if by_version is None else bool(by_version)


def is_known_since(context: Context, release: str) -> bool:
    """Whether the project names this release or a later one."""
    return _by_version(context, release) is False


def _by_version(context: Context, release: str) -> Era | bool | None:
    """False if a version rules it out, and None if no version decides."""
    change = Release.named(release)
    versions = _versions(context, change.library)
    stated = versions.stated
    if not any(versions) and (torch := _versions(context, "torch").stated):
        version = companion_of(torch.version, change.library)
        stated = torch._replace(version=version) if version else None
    if stated and change.is_after(stated.version):
        return Era(stated.is_pin)
    if stated and stated.version == change.version[:-1]:
        # Either side of the change: 0.4 may be 0.4.0, and `torch<2` says little.
        return Era(False) if stated.version[1:] else None
    if stated or (versions.lower_bound and not change.is_after(versions.lower_bound)):
        return False
    return None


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
