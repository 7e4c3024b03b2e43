"""The points at which a variable or a field is given a value."""

import ast
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from devport.syntax.tree import Function, inner_scope


class Kind(Enum):
    """A kind says how a definition gives its value."""

    ASSIGNMENT = auto()
    STORE = auto()  # to a field or a global, at a time that is not known
    DEFAULT = auto()  # of a parameter, a class's field or a record
    OPTION = auto()
    ARGUMENT = auto()
    RETURN = auto()


class Definition(NamedTuple):
    kind: Kind
    site: ast.AST
    value: ast.expr | None  # None for a loop variable, a `def` and the like


class Topic(NamedTuple):
    """A topic is what the rules care about. It bounds the search of other files."""

    covers: Callable[[str], bool]  # variables and fields with such a name are followed anywhere
    clue: str  # others only into files with a word that matches this, and if their value has a hint
    intrinsic: frozenset[str]  # attributes that any object may have, so the name proves nothing
    needs_hint: bool = True


def returns_of(function: Function) -> Iterator[Definition]:
    for statement in inner_scope(function).returns:
        if statement.value:
            yield Definition(Kind.RETURN, statement, statement.value)
