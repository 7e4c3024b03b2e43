"""Calls of code that is not the project's."""

import ast
from collections.abc import Callable

from devport_codemods.analysis.aliasing.arrays import Arrays, is_tensor_method
from devport_codemods.analysis.aliasing.containers import ARRAYS, Containers
from devport_codemods.analysis.aliasing.heap import Heap, reachable
from devport_codemods.analysis.aliasing.layers import Call, Layers, device_named_by, place_of
from devport_codemods.analysis.aliasing.objects import (
    CONTAINERS,
    TRUE,
    Arguments,
    Key,
    Kind,
    Object,
    Place,
    Value,
    contents,
    key_of,
    truth,
    union,
)
from devport_codemods.data import aliasing as facts
from devport_codemods.data.operations import WRAPPERS

PYTHON = ("", "collections", "copy", "itertools", "random", "tqdm", "tqdm.auto", "types")
READ_NO_VALUES = ("len", "isinstance", "type", "hasattr", "id", "range", "torch.is_tensor")


class Library:
    def __init__(self, heap: Heap, call: Call, is_defined: Callable[[str], bool]) -> None:
        self._heap = heap
        self.layers = Layers(heap, call)
        self.arrays = Arrays(heap, self.layers, is_defined)
        self.containers = Containers(heap, self.layers, self.arrays)

    def function(self, name: str, arguments: Arguments) -> Value:
        heap, first = self._heap, arguments.get(0)
        package, _, word = name.rpartition(".")
        if name in READ_NO_VALUES:
            return ()
        if name in facts.WRITE_TO_FIRST:
            first = _shuffled(first) if word == "shuffle" else first
            heap.write((*first, *(reachable(first, CONTAINERS) if word == "all_gather" else ())))
            return first
        if name in facts.ADD_TO_FIRST:
            return union(self.containers.method(o, "append", arguments.rest) or () for o in first)
        if word in facts.WRITE_UNLESS_THEY_COPY and truth(arguments.get(None, "copy")) is False:
            heap.write(first)
            return first
        if package in PYTHON and (found := self._python(word, arguments)) is not None:
            return found
        if (
            name.startswith("torch.")
            and (found := self._torch(package, word, arguments)) is not None
        ):
            return found
        if name.startswith(("torch.", "numpy.")):
            return self.arrays.function(name, arguments)
        heap.read(arguments.objects)
        return () if name in ("int", "float", "str", "print", "bool") else heap.unknown()

    def _python(self, word: str, arguments: Arguments) -> Value | None:
        heap, first = self._heap, arguments.get(0)
        if word in ("zip", "enumerate", "map"):
            # The interpreter takes the items when a loop asks for them.
            return (heap.new(Kind.GENERATOR, detail=(word, arguments)),)
        if word == "namedtuple":
            given = (*arguments.get(1), *contents(arguments.get(1)))
            text = " ".join(obj.detail for obj in given if isinstance(obj.detail, str))
            return (heap.new(Kind.RECORD_CLASS, detail=text.replace(",", " ").split()),)
        if word == "SimpleNamespace":
            made = heap.new(Kind.INSTANCE)
            made.fields.update(arguments.keywords.items())
            return (made,)
        if word == "filter":
            return arguments.get(1)
        if word in ("sum", "min", "max", "abs"):
            return self.arrays.computed(tuple(reachable(arguments.objects, CONTAINERS)))
        if word in ("getattr", "setattr"):
            name = key_of(arguments.get(1))
            if word == "setattr" and not isinstance(name, str):
                for obj in (obj for obj in first if obj.kind is Kind.INSTANCE):
                    self.containers.add(obj, arguments.get(2))
            if not isinstance(name, str) or any(obj.kind is Kind.IMPORTED for obj in first):
                heap.handed_over += arguments.get(2)
                return heap.unknown()
            for obj in first if word == "setattr" else ():
                self.containers.set_attribute(obj, name, arguments.get(2), len(first) == 1)
            return union(self.containers.attribute(obj, name) for obj in first)
        return self.containers.function(word, arguments)

    def _torch(self, package: str, word: str, arguments: Arguments) -> Value | None:
        heap, first = self._heap, arguments.get(0)
        match package, word:
            case "torch.cuda", "is_available":
                return TRUE
            case "torch.cuda", "current_device":
                return (heap.new(Kind.DEVICE, detail=Place.GPU),)
            case "torch", "device":
                is_cpu = device_named_by(arguments.get(0, "type")) is Place.CPU
                return (heap.new(Kind.DEVICE, detail=Place.CPU if is_cpu else Place.GPU),)
            case "torch", "set_default_device":
                heap.default_place = device_named_by(first) or Place.CPU
                return ()
            case "torch", "set_default_tensor_type":
                heap.default_place = self.arrays.target_of("type", arguments) or Place.CPU
                return ()
            case "torch", "load":
                return heap.unknown(
                    device_named_by(arguments.get(1, "map_location")) or Place.UNKNOWN
                )
            case "torch.nn.Embedding", "from_pretrained":
                return self.layers.embedding_of(first)
            case _, "DataLoader":
                return (heap.new(Kind.LOADER),)
            case _ if word in WRAPPERS or word in facts.WRAP_A_MODULE:
                return arguments.get(0, "module")
            case "torch.nn.utils.rnn", "pack_sequence" | "pack_padded_sequence":
                heap.read(arguments.objects)
            case _ if package.startswith(facts.MAKE_MODULES) and word.islower():
                return heap.unknown()
            case _ if not word[:1].isupper() or word.endswith(("Tensor", "Variable", "Parameter")):
                return None
            case "torch.optim", _:
                return self.layers.optimizer(arguments)
            case "torch.nn", _:
                return self.layers.build(word, arguments)
        return (heap.new(Kind.INSTANCE),)

    def initialise(self, obj: Object, base: str, arguments: Arguments) -> None:
        """`super().__init__()`, where that is torch's."""
        if base.startswith("torch.optim.") and ".lr_scheduler." not in base:
            obj.kind = Kind.OPTIMIZER
            obj.fields.update(self.layers.optimizer(arguments)[0].fields)
        elif base.startswith("torch.nn."):
            obj.fields.update(self.layers.build(base.rpartition(".")[2], arguments)[0].fields)

    def method(self, obj: Object, word: str, arguments: Arguments) -> Value | None:
        """None if the method is not known."""
        if word == "shuffle":  # of a random generator
            self._heap.write(_shuffled(arguments.get(0)))
        if obj.kind is Kind.UNKNOWN and is_tensor_method(word):
            self.arrays.note_use(obj, word)
        if obj.kind in ARRAYS:
            return self.arrays.method(obj, word, arguments)
        if obj.kind is Kind.OPTIMIZER:
            return self.layers.optimizer_method(obj, word, arguments)
        if obj.kind in (Kind.MODULE, Kind.UNKNOWN):
            if target := self.arrays.target_of(word, arguments):
                return self.move(obj, target, arguments)
            if (found := self.layers.method(obj, word, arguments)) is not None:
                return found
        if obj.kind in (*CONTAINERS, Kind.MODULE, Kind.UNKNOWN):
            is_arithmetic = obj.kind is Kind.UNKNOWN and word in ("add", "sort")
            if (
                not is_arithmetic
                and (found := self.containers.method(obj, word, arguments)) is not None
            ):
                self._heap.handed_over += arguments.objects if obj.kind is Kind.UNKNOWN else ()
                return found
        if obj.kind is Kind.UNKNOWN and (word in facts.SHARING or word == "requires_grad_"):
            return (obj,)
        if obj.kind is Kind.UNKNOWN and word in facts.METADATA | facts.TO_PYTHON:
            return self.arrays.method(obj, word, arguments)
        if word == "step":
            self._step(obj, arguments)
        return None

    def move(self, obj: Object, target: Place, arguments: Arguments) -> Value:
        if obj.kind is Kind.MODULE:
            self.layers.move(obj, target, arguments.call)
        elif "copy" in arguments.keywords:
            self._heap.read((obj,))
            return (self._heap.tensor(target),)
        elif obj.kind is Kind.UNKNOWN:
            self._move_parts(obj, target, arguments.call)
        return (self.arrays.moved(obj, target, arguments.call),)

    def _move_parts(self, obj: Object, target: Place, call: ast.Call | None) -> None:
        """If it is a module or a batch, its move takes along what it holds."""
        if obj.owner is None or Key.WEIGHTS in obj.owner.fields:
            self.layers.move(obj, target, call)
        for key, parts in obj.fields.items():
            for part in parts if isinstance(key, str) else ():
                if part.memory and not part.memory.links:
                    part.memory.place = target

    def _step(self, obj: Object, arguments: Arguments) -> None:
        """That of an optimizer from another library, or of a scaler, which is given one."""
        given = [found for found in arguments.objects if found.kind is Kind.OPTIMIZER]
        is_scaler = obj.kind is Kind.INSTANCE and obj.detail is None and bool(arguments.objects)
        if given or is_scaler or (obj.kind is Kind.UNKNOWN and not arguments.objects):
            self.layers.step(given[0] if given else obj)

    def opaque(self, receiver: Value, arguments: Arguments) -> Value:
        """A call of which nothing is known. It is taken to read its arguments, and change none."""
        operands = (*receiver, *arguments.objects)
        self._heap.read(operands)
        return self._heap.unknown(Place.GPU if place_of(operands) is Place.GPU else Place.UNKNOWN)


def _shuffled(value: Value) -> Value:
    """A shuffle ruins a tensor, so if the value varies, the tensors are for other branches."""
    return value if len(value) == 1 else tuple(obj for obj in value if obj.kind is not Kind.TENSOR)
