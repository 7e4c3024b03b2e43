"""All the rules. They are imported when first asked for, since that takes a while."""

from collections.abc import Hashable, Mapping, Sequence, Set
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from devport.evidence import Plan
from devport.settings import Settings

if TYPE_CHECKING:
    from devport.index.project import Project
    from devport.rule import Rule


def all_rules() -> tuple[type["Rule"], ...]:
    return *_family("device"), *_family("age")


@lru_cache(maxsize=8)
def rules_for(settings: Settings) -> tuple[type["Rule"], ...]:
    candidates = all_rules() if settings.selects_age else _family("device")
    return tuple(rule for rule in candidates if rule.applies(settings))


@cache
def _family(name: str) -> list[type["Rule"]]:
    from devport.rule import UnusedIgnore
    from devport_codemods import load_rules

    found = load_rules(name)
    found += [UnusedIgnore] if name == "device" else []
    return sorted(found, key=lambda rule: rule.code)


def plan_for(
    project: "Project", marks: Mapping[str, Set[Hashable]], folders: Sequence[str]
) -> Plan:
    from devport_codemods import plan

    return plan.plan_for(project, marks, folders)
