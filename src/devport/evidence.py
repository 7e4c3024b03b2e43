"""What is known of a project beyond its text: from an earlier pass, or from running it."""

import ast
from collections.abc import Mapping
from typing import Any, NamedTuple

# What a run saw of a value, as the probe described it.
Description = Mapping[str, Any]
EVERY_SWITCH = "*"


class Failure(NamedTuple):
    """An error that a run ended on, at an expression or a statement of the user's code."""

    node: ast.AST
    error: str  # "Kind: message"
    values: Mapping[ast.AST, Description]
    device_rule: str = ""  # the rule that the error points to, if it is about devices
    is_mixed: bool = False  # values of other kinds reach this line too


class Switch(NamedTuple):
    """An option that is off by default."""

    label: str  # for the user: `--cuda`
    names: frozenset[str]  # all under which its value goes


class Evidence(NamedTuple):
    converted: frozenset[str] = frozenset()  # the files that were Python 2
    switches_on: frozenset[str] = frozenset()  # by name, or EVERY_SWITCH
    failures: Mapping[ast.AST, Failure] = {}


NO_EVIDENCE = Evidence()
