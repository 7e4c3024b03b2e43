"""What the interpreter knows of a value."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from itertools import chain, filterfalse
from typing import Any, NamedTuple

from devport.syntax.tree import Scope

MAX_ALTERNATIVES = 16


class Label(Enum):
    __hash__ = object.__hash__  # Enum's own is written in Python, and these are hashed often


class Place(Label):
    """Where memory is on a machine that has a GPU."""

    CPU = auto()
    GPU = auto()
    PINNED = auto()  # only as the target of a move, whose result is then on the CPU
    UNKNOWN = auto()


def copies(source: Place, target: Place) -> bool | None:
    """Whether a move copies on a machine that has a GPU."""
    if target is Place.PINNED:
        return True
    return None if Place.UNKNOWN in (source, target) else source is not target


class Kind(Label):
    UNKNOWN = auto()
    TENSOR = auto()
    ARRAY = auto()
    CONSTANT = auto()
    DEVICE = auto()
    LIST = auto()
    TUPLE = auto()
    DICT = auto()
    LOADER = auto()
    OPTIMIZER = auto()
    MODULE = auto()
    INSTANCE = auto()
    CLASS = auto()
    RECORD_CLASS = auto()  # what `namedtuple` makes
    FUNCTION = auto()
    GENERATOR = auto()
    IMPORTED = auto()


class Trait(Flag):
    """What a copy does not take over from its original."""

    NONE = 0
    LEAF = auto()  # a leaf that requires a gradient, or a view of one
    GAPS = auto()
    EXPANDED = auto()
    PARAMETER = auto()  # an `nn.Parameter` itself, which a module registers


class Key(Label):
    """The fields that have no name in the program."""

    ITEMS = auto()  # at an index that is not known
    WEIGHTS = auto()  # all those of a module whose layers are not known
    HOOKS = auto()
    IS_TRAINING = auto()


class Write(NamedTuple):
    statement: ast.stmt | None
    time: int


class Memory:
    __slots__ = ("dtype", "is_viewed", "is_weight", "links", "place", "snapshot", "stale")

    def __init__(self, place: Place, dtype: str = "") -> None:
        self.place = place
        self.dtype = dtype
        self.is_weight = self.is_viewed = False
        self.snapshot: ast.Call | None = None  # the `.cpu().state_dict()` that has a view of it
        self.links: list[Link] = []
        # The writes that reach it on the CPU, by the move that they pass.
        self.stale: dict[Link, Write] = {}


@dataclass(eq=False, slots=True)
class Link:
    """One execution of a move. Without a GPU its two memories are one."""

    move: ast.Call
    operand: "Object"
    source: Memory
    result: Memory
    origin: Place
    target: Place
    time: int
    moves_a_module: bool = False
    is_result_written: bool = False

    @property
    def copies(self) -> bool | None:
        return copies(self.origin, self.target)


@dataclass(eq=False, slots=True)
class Object:
    kind: Kind
    memory: Memory | None = None
    fields: dict[object, "Value"] = field(default_factory=dict)  # attributes and items
    detail: Any = None  # a constant, a place, a library's name, a class or a `Closure`
    traits: Trait = Trait.NONE
    link: Link | None = None  # of the move that made it, or that made what it is a view of
    lost: Trait = Trait.NONE  # the traits that only the copy of that move took from it
    owner: "Object | None" = None  # the unknown object that it was found in


# The alternatives. There are none for what holds no memory, such as a number.
Value = tuple[Object, ...]


@dataclass(eq=False, slots=True)
class Frame:
    scope: Scope
    outer: "Frame | None" = None
    variables: dict[object, Value] = field(default_factory=dict)
    returned: Value = ()
    on_yield: Any = None


class Arguments(NamedTuple):
    call: ast.Call | None
    positional: list[Value]
    keywords: dict[str, Value]

    def get(self, position: int | None, keyword: str = "") -> Value:
        if position is not None and position < len(self.positional):
            return self.positional[position]
        return self.keywords.get(keyword, ())

    @property
    def objects(self) -> Value:
        return sum(self.keywords.values(), sum(self.positional, ()))

    def after(self, first: Value) -> "Arguments":
        return self._replace(positional=[first, *self.positional])

    @property
    def rest(self) -> "Arguments":
        return self._replace(positional=self.positional[1:])


def passing(*values: Value) -> Arguments:
    return Arguments(None, list(values), {})


class Closure(NamedTuple):
    function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    frame: Frame | None
    given: Arguments = passing()  # `self`, or what `partial` was given


CONTAINERS = (Kind.LIST, Kind.TUPLE, Kind.DICT)


def constant(value: object) -> Value:
    return (Object(Kind.CONSTANT, detail=value),)


TRUE, FALSE, NONE = constant(True), constant(False), constant(None)


def union(values: Iterable[Value]) -> Value:
    found: Value = ()
    for value in values:
        found = tuple(dict.fromkeys(found + value)) if found else value
    return found[-MAX_ALTERNATIVES:]


def either(*values: Value) -> Value:
    """The union after a branch. A move under a condition is taken to happen, as on a GPU."""
    if len(values) == 2 and not (values[0] and values[1]):
        return values[0] or values[1]
    found = dict.fromkeys(chain(*values))
    replaced = set()
    for obj in found:
        while obj.link and (obj := obj.link.operand) not in replaced:
            replaced.add(obj)
    return tuple(filterfalse(replaced.__contains__, found))[-MAX_ALTERNATIVES:]


def truth(value: Value) -> bool | None:
    """Only flags and None decide a branch: other constants stand for what a user may change."""
    if len(value) == 1 and value[0].kind is Kind.CONSTANT:
        detail = value[0].detail
        return bool(detail) if detail is None or isinstance(detail, bool) else None
    return None


def key_of(index: Value) -> object:
    if len(index) == 1 and index[0].kind is Kind.CONSTANT:
        key = index[0].detail
        if isinstance(key, str) or (type(key) is int and key >= 0):
            return key
    return Key.ITEMS


def contents(value: Value) -> Value:
    return union(item for obj in value for item in obj.fields.values())
