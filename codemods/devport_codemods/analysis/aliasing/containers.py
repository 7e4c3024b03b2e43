"""Attributes and items, and the methods and built-in functions that store and fetch them."""

import ast

from devport_codemods.analysis.aliasing.arrays import Arrays
from devport_codemods.analysis.aliasing.heap import Heap, reachable
from devport_codemods.analysis.aliasing.layers import STATISTICS, Layers, place_of
from devport_codemods.analysis.aliasing.objects import (
    CONTAINERS,
    Arguments,
    Key,
    Kind,
    Memory,
    Object,
    Place,
    Trait,
    Value,
    contents,
    either,
    key_of,
    truth,
    union,
)
from devport_codemods.data import aliasing as facts

ARRAYS = (Kind.TENSOR, Kind.ARRAY)
ADD_ONE = ("append", "appendleft", "add", "insert", "put", "put_nowait")
LISTS = ("list", "tuple", "set", "sorted", "reversed", "iter", "deque", "chain", "cycle", "islice")
DICTS = ("dict", "OrderedDict")


class Containers:
    """This models attributes, items, and Python's lists and dictionaries."""

    def __init__(self, heap: Heap, layers: Layers, arrays: Arrays) -> None:
        self._heap = heap
        self._layers = layers
        self._arrays = arrays

    def attribute(self, obj: Object, word: str) -> Value:
        heap = self._heap
        if word in obj.fields:
            return obj.fields[word]
        if obj.memory and word == "device":
            is_known = obj.kind is not Kind.UNKNOWN or obj.memory.place is not Place.UNKNOWN
            if is_known:
                return (heap.new(Kind.DEVICE, detail=obj.memory.place),)
        if obj.memory and word in facts.METADATA_ATTRIBUTES:
            return ()
        if obj.memory and word == "grad":
            return self._layers.gradient_of(obj)
        if obj.memory and (word == "data" or word in facts.VIEW_ATTRIBUTES):
            return (heap.view(obj, Trait.LEAF if word == "data" else Trait.NONE),)
        if obj.kind is Kind.UNKNOWN and word in ("weight", "bias", *STATISTICS):
            return self._layers.weights_of(obj)
        if obj.kind is Kind.MODULE and word == "module":  # a wrapper is taken for what it wraps
            return (obj,)
        if obj.kind is Kind.MODULE and word.startswith(("weight_", "bias_")):
            return obj.fields.get("weight", ())
        if obj.kind is Kind.INSTANCE and Key.ITEMS in obj.fields:  # `setattr` gave it any name
            return obj.fields[Key.ITEMS]
        if obj.kind in (Kind.UNKNOWN, Kind.INSTANCE, Kind.MODULE):
            return self._found_in(obj, word)
        return self._arrays.computed((obj,))

    def set_attribute(self, obj: Object, word: str, value: Value, is_only: bool) -> None:
        if obj.memory and word == "requires_grad":
            if truth(value):
                self._arrays.require_gradient(obj)
        elif obj.kind is Kind.TENSOR and word == "data":
            self._replace_memory(obj, value, is_only)
        elif obj.kind not in (Kind.CONSTANT, Kind.IMPORTED):
            for given in value if obj.kind is Kind.MODULE else ():
                # The copy of a parameter is a plain tensor, which is neither trained nor saved.
                if given.link and given.link.copies and Trait.PARAMETER in given.lost:
                    self._heap.refuse(given.link)
            kept = () if is_only else obj.fields.get(word, ())
            self._heap.store(obj.fields, word, either(kept, value))

    def _replace_memory(self, tensor: Object, value: Value, is_only: bool) -> None:
        """`tensor.data = value`. Of several values, its own move is the one that is meant."""
        own = [obj for obj in value if obj.link and obj.link.source is tensor.memory]
        memory = next((obj.memory for obj in own or (value if is_only else ()) if obj.memory), None)
        if memory and tensor.memory:
            memory.is_weight |= tensor.memory.is_weight
            tensor.memory = memory

    def _found_in(self, holder: Object, key: object) -> Value:
        """What nothing has been seen to put there."""
        place = holder.memory.place if holder.memory else Place.UNKNOWN
        part = self._heap.new(Kind.UNKNOWN, Memory(place), detail=key)
        part.owner = holder if holder.kind is Kind.UNKNOWN else None
        holder.fields[key] = (part,)
        return (part,)

    def item(self, obj: Object, index: ast.expr, key: Value) -> Value:
        is_named = isinstance(key_of(key), str)
        is_sliced = isinstance(index, ast.Slice | ast.Tuple)
        is_array = obj.kind in ARRAYS or (
            obj.kind is Kind.UNKNOWN and (is_sliced or _is_moved(obj))
        )
        if is_array and not is_named:
            return (self._arrays.indexed(obj, index, key),)
        if isinstance(index, ast.Slice):
            return (obj,) if obj.kind is Kind.MODULE else self.copy_of(obj)
        return self.item_at(obj, key_of(key))

    def item_at(self, obj: Object, key: object) -> Value:
        if obj.kind in ARRAYS:
            return (self._heap.view(obj),)
        if key is Key.ITEMS:
            is_item = obj.kind in CONTAINERS or obj.kind is Kind.MODULE
            found = union(value for slot, value in obj.fields.items() if is_item or _is_index(slot))
        else:
            found = union([obj.fields.get(key, ()), obj.fields.get(Key.ITEMS, ())])
        return found or (self._found_in(obj, key) if obj.kind is Kind.UNKNOWN else ())

    def set_item(self, obj: Object, key: object, value: Value) -> None:
        if obj.memory and not isinstance(key, str):
            if obj.kind in ARRAYS:
                self._heap.read(value)
            self._heap.write((obj,), value)
        if obj.kind in (*CONTAINERS, Kind.UNKNOWN, Kind.MODULE):
            kept = obj.fields.get(key, ()) if key is Key.ITEMS else ()
            self._heap.store(obj.fields, key, either(kept, value))

    def elements(self, obj: Object) -> Value:
        """What one turn of a loop over it gets."""
        if obj.kind is Kind.LOADER:
            return self._heap.unknown(Place.CPU)
        if obj.kind is Kind.UNKNOWN and not any(map(_is_index, obj.fields)):
            # It may make its items as it goes, so none is known to come twice.
            if _is_moved(obj):
                return (self._heap.view(obj),)
            return self._heap.unknown(place_of((obj,)))
        return () if obj.kind is Kind.DICT else self.item_at(obj, Key.ITEMS)

    def copy_of(self, obj: Object) -> Value:
        made = self._heap.new(obj.kind, obj.memory, obj.detail)
        made.fields.update(obj.fields)
        return (made,)

    def deep_copy(self, value: Value) -> Value:
        originals = reachable(value)
        self._heap.read(tuple(originals))
        copies: dict[Object, Object] = {}
        for obj in (original for original in originals if original.memory or original.fields):
            copies[obj] = made = self._heap.new(obj.kind, detail=obj.detail)
            made.traits = obj.traits & Trait.LEAF
            if obj.memory:
                made.memory = Memory(obj.memory.place, obj.memory.dtype)
                made.memory.is_weight = obj.memory.is_weight
        for obj, made in copies.items():
            made.owner = obj.owner and copies.get(obj.owner)
            for slot, items in obj.fields.items():
                made.fields[slot] = tuple(copies.get(item, item) for item in items)
        return tuple(copies.get(obj, obj) for obj in value)

    def method(self, obj: Object, word: str, arguments: Arguments) -> Value | None:
        """None if lists and dictionaries have no such method."""
        heap = self._heap
        if word in ADD_ONE and arguments.positional:
            self.add(obj, arguments.positional[-1 if word == "insert" else 0])
        elif word == "extend":
            self.add(obj, union(map(self.elements, arguments.get(0))))
        elif word == "update" and obj.kind is not Kind.UNKNOWN:
            self.add(obj, union([contents(arguments.get(0)), *arguments.keywords.values()]))
        elif word in ("get", "pop", "popleft", "setdefault"):
            key = key_of(arguments.get(0))
            if word == "setdefault":
                self.add(obj, arguments.get(1))
            return union([self.item_at(obj, key), arguments.get(1)])
        elif word in ("items", "values") and not arguments.positional:
            hidden = (Key.WEIGHTS, Key.HOOKS)
            named = (value for slot, value in obj.fields.items() if slot not in hidden)
            values = union(named) or self.item_at(obj, Key.ITEMS)
            pairs = heap.sequence([(), values]) if word == "items" else values
            return heap.container(Kind.LIST, pairs)
        elif word == "clear":
            for key in list(obj.fields):
                heap.store(obj.fields, key, ())
        elif word == "copy" and obj.kind in CONTAINERS:
            return self.copy_of(obj)
        elif word not in ("keys", "sort", "reverse"):
            return None
        return ()

    def add(self, container: Object, items: Value) -> None:
        kept = container.fields.get(Key.ITEMS, ())
        self._heap.store(container.fields, Key.ITEMS, union([kept, items]))

    def function(self, word: str, arguments: Arguments) -> Value | None:
        """One of Python's own; None if it is none that deals in containers."""
        heap, first = self._heap, arguments.get(0)
        if word in DICTS:
            made = heap.container(Kind.DICT)
            for given in first:
                pairs = () if given.kind is Kind.DICT else self.elements(given)
                self.add(made[0], union(self.item_at(pair, 1) for pair in pairs))
                made[0].fields.update(given.fields if given.kind is Kind.DICT else {})
            made[0].fields.update(arguments.keywords.items())
            return made
        if word == "defaultdict":
            return heap.container(Kind.DICT, heap.container(Kind.LIST))
        if word in ("iter", "cycle", "tqdm") and all(obj.kind is not Kind.DICT for obj in first):
            return first
        if word in LISTS:
            sources = arguments.objects if word == "chain" else first
            return heap.container(Kind.LIST, union(map(self.elements, sources)))
        if word in ("next", "choice"):
            return union(map(self.elements, first))
        if word == "sample":
            return heap.container(Kind.LIST, union(map(self.elements, first)))
        if word == "copy":
            return union(map(self.copy_of, first))
        return self.deep_copy(first) if word == "deepcopy" else None


def _is_index(key: object) -> bool:
    return key is Key.ITEMS or isinstance(key, int)


def _is_moved(obj: Object) -> bool:
    return obj.link is not None
