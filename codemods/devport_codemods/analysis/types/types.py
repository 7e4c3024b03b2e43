"""What is known of a value: its kind, dtype and rank."""

import ast
from enum import Flag, auto
from typing import NamedTuple

from devport.evidence import Description

TENSOR, ARRAY, NUMBER = "tensor", "array", "number"
LIST, TUPLE, SET, DICT, SLICE = "list", "tuple", "set", "dict", "slice"
ITERATOR, VIEW, OBJECT, NONE, TEXT = "iterator", "view", "object", "none", "text"


class Trait(Flag):
    """A trait is something known of a value besides its kind, dtype and rank."""

    PLAIN = 0
    PERMUTED = auto()  # its dimensions are not in the order of its memory
    REORDERED = auto()  # computed from such a tensor, and contiguous before torch 1.5
    NEEDS_GRADIENT = auto()
    PARAMETER = auto()  # a leaf that needs a gradient, or a view of one
    PIECE = auto()  # one of the views that `chunk` or `split` returns
    COMPARISON = auto()  # bool since torch 1.2, and uint8 before
    INVERTED = auto()  # by `~`
    QUOTIENT = auto()  # by `/`, of what may be integers
    COUNT = auto()  # a sum of comparisons
    POSITION = auto()  # an index, so not negative
    SIGNED = auto()  # the code shows that it can be negative
    RANGE = auto()  # by `arange`, so a float before torch 0.4
    FILLED = auto()  # by `full`, so a float before torch 1.7
    LOSS = auto()  # it has one element, since `backward()` is called on it
    DIMENSIONED = auto()  # the code gives it a dimension, though its rank may be unknown
    DETACHED = auto()  # no gradient can flow through it
    CAST = auto()  # by a method that modules have too, so a tensor or a module
    ROUNDED = auto()  # by `round` or the like, so a float in Python 2 and an integer now
    ZERO = auto()  # the literal 0, which is the same however it is divided

    __hash__ = object.__hash__  # Flag's own is written in Python, and types are hashed often


class Type(NamedTuple):
    """This is one type that a value may have.

    An empty `kind` or `dtype` is unknown, as is a `rank` of None.
    """

    kind: str = ""
    dtype: str = ""
    rank: int | None = None
    traits: Trait = Trait.PLAIN
    name: str = ""  # of an object's class; from a run, those of its bases too
    items: tuple[frozenset["Type"], ...] = ()  # a tuple's members, or all of a list's as one
    origin: ast.AST | None = None  # an object's class, or the expression that made the value
    shape: tuple[int | None, ...] | None = None

    @property
    def is_tensor(self) -> bool:
        return self.kind == TENSOR

    @property
    def is_integer(self) -> bool:
        return self.dtype.startswith(("int", "uint"))

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def is_mask(self) -> bool:
        return self.is_tensor and self.dtype == "bool"

    @property
    def is_whole(self) -> bool:
        """An integer tensor, but no count of matches, whose quotient was meant to be a ratio."""
        return self.is_tensor and self.is_integer and not self.has(Trait.COUNT)

    @property
    def is_constant(self) -> bool:
        """No gradient can flow through it."""
        is_discrete = self.is_integer or self.dtype == "bool"
        return self.kind in (NUMBER, ARRAY) or is_discrete or self.has(Trait.DETACHED)

    def has(self, trait: Trait) -> bool:
        return bool(self.traits._value_ & trait._value_)

    def gaining(self, trait: Trait) -> "Type":
        return self._replace(traits=self.traits | trait)

    def keeping(self, traits: Trait) -> "Type":
        return self._replace(traits=self.traits & traits)

    def ranked(self, rank: int | None) -> "Type":
        return self._replace(rank=rank if rank is None or rank >= 0 else None, shape=None)


# The alternatives: a value is one of these.
Types = frozenset[Type]
UNKNOWN = Type()
INTEGER, FLOAT = Type(NUMBER, "int", 0), Type(NUMBER, "float", 0)


def one(*alternatives: Type) -> Types:
    return frozenset(alternatives)


ANYTHING = one(UNKNOWN)


def observed(description: Description) -> Type:
    shape = tuple(description["shape"]) if "shape" in description else None
    traits = Trait.PLAIN
    if description.get("requires_grad"):
        traits = Trait.NEEDS_GRADIENT
    elif "requires_grad" in description:
        traits = Trait.DETACHED
    kind, dtype = description.get("kind", ""), description.get("dtype", "")
    rank = 0 if kind == NUMBER else None if shape is None else len(shape)
    return Type(kind, dtype, rank, traits, description.get("class", ""), shape=shape)


def is_scalar(value: Type) -> bool:
    return value.kind in (TENSOR, ARRAY) and value.rank == 0


def is_scheduler(value: Type) -> bool:
    """One of torch's own: a subclass may count its steps in any way."""
    is_torchs = value.kind == OBJECT and not isinstance(value.origin, ast.ClassDef)
    return is_torchs and value.name.startswith("torch.optim.lr_scheduler.")
