"""What is known of a project beyond its text: from an earlier pass, or from running it."""

import ast
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

# What a run saw of a value, as the probe described it.
Description = Mapping[str, Any]
EVERY_FLAG = "*"


class Failure(NamedTuple):
    """An error that a run ended on, at an expression or a statement of the user's code."""

    node: ast.AST
    error: str  # "Kind: message"
    values: Mapping[ast.AST, Description]
    device_rule: str = ""  # the rule that the error points to, if it is about devices
    is_mixed: bool = False  # values of other kinds reach this line too


class Flag(NamedTuple):
    """An option that is off by default."""

    option: str  # as the user writes it, or else as the code reads it
    names: frozenset[str]  # all under which its value goes


class Plan(NamedTuple):
    """How the files of one port are to agree, which only a first pass over all of them shows."""

    styles: Mapping[str, Hashable] = {}  # by path: how the file names its device
    imports: Mapping[tuple[str, Hashable], tuple[str, ...]] = {}  # by path and helper: from where
    modules: Mapping[str, bytes] = {}  # those that hold the shared helpers

    def joined(self, other: "Plan") -> "Plan":
        return Plan(
            {**self.styles, **other.styles},
            {**self.imports, **other.imports},
            {**self.modules, **other.modules},
        )


class Evidence(NamedTuple):
    converted: frozenset[str] = frozenset()  # the files that were Python 2
    flags_on: frozenset[str] = frozenset()  # by name, or EVERY_FLAG
    failures: Mapping[ast.AST, Failure] = {}
    marks: Mapping[str, frozenset[Hashable]] = {}  # by path, of the fixes of earlier rounds
    plan: Plan = Plan()
    codes: frozenset[str] | None = None  # of the only rules that have something to fix, if known
    is_known_to_run: bool = False  # so no line is changed on the ground that it raises


NO_EVIDENCE = Evidence()
