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
    return *_device_rules(), *_upgrade_rules()


@lru_cache(maxsize=8)
def rules_for(settings: Settings) -> tuple[type["Rule"], ...]:
    candidates = all_rules() if settings.selects_upgrade else _device_rules()
    return tuple(rule for rule in candidates if rule.applies(settings))


@cache
def _device_rules() -> list[type["Rule"]]:
    from devport.rule import UnusedIgnore
    from devport_codemods import load_rules

    return [UnusedIgnore, *load_rules("device", "mps", "packages")]


@cache
def _upgrade_rules() -> list[type["Rule"]]:
    from devport_codemods import load_rules

    return load_rules("upgrade")


def plan_for(
    project: "Project", marks: Mapping[str, Set[Hashable]], folders: Sequence[str]
) -> Plan:
    from devport_codemods.placement import plan

    return plan.plan_for(project, marks, folders)
