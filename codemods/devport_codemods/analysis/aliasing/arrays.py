"""What operations on tensors and NumPy arrays share, read and write."""

import ast
import builtins
import re
from collections.abc import Callable

from devport_codemods.analysis.aliasing.heap import Heap, reachable
from devport_codemods.analysis.aliasing.layers import Layers, as_weight, device_named_by, place_of
from devport_codemods.analysis.aliasing.objects import (
    CONTAINERS,
    Arguments,
    Kind,
    Link,
    Memory,
    Object,
    Place,
    Trait,
    Value,
    contents,
    truth,
    union,
)
from devport_codemods.analysis.aliasing.screening import is_harmless
from devport_codemods.data import aliasing as facts
from devport_codemods.data.operations import CASTS, DTYPE_NAMES, TENSORS_ONLY

VIEW_FUNCTIONS = facts.VIEWS | facts.VIEWS_IF_DENSE | facts.PIECES
TARGETS = {"cpu": Place.CPU, "cuda": Place.GPU, "pin_memory": Place.PINNED}
NOT_DENSE = Trait.GAPS | Trait.EXPANDED
# Called on a module too, or on a tokenizer's batch, so they prove nothing of their receiver.
AMBIGUOUS = ("float", "double", "half", "bfloat16", "type", "requires_grad_")


def works_in_place(word: str) -> bool:
    return word.endswith("_") and not word.endswith("__") and word not in facts.KEEP_VALUES


def is_tensor_method(word: str) -> bool:
    is_known = word in TENSORS_ONLY or word in (
        "numpy",
        "clone",
        "view",
        "squeeze",
        "backward",
        "pin_memory",
    )
    return is_known or (word.endswith("_") and word[0] != "_" and word not in AMBIGUOUS)


class Arrays:
    """This models the operations on tensors and NumPy arrays."""

    def __init__(self, heap: Heap, layers: Layers, is_defined: Callable[[str], bool]) -> None:
        self._heap = heap
        self._layers = layers
        self._is_defined = is_defined
        self._trained: dict[Object, Link] = {}

    def note_use(self, obj: Object, method: str) -> None:
        """Only a tensor has this method, unless a class of the project defines it too."""
        if obj.kind is Kind.UNKNOWN and not self._is_defined(method):
            obj.kind = Kind.TENSOR
            if obj.link:
                self.note_use(obj.link.operand, method)

    def as_tensor(self, obj: Object) -> Object:
        if obj.kind is Kind.TENSOR:
            return obj
        tensor = self._heap.view(obj)
        tensor.kind = Kind.TENSOR
        return tensor

    def note_index(self, obj: Object, index: ast.expr) -> None:
        """Of all that can be moved, only a tensor takes a mask or several indices."""
        if obj.link and isinstance(index, ast.Tuple | ast.Compare):
            self.note_use(obj, "to")

    def computed(self, operands: Value) -> Value:
        """The new memory that arithmetic gives."""
        self._heap.read(operands)
        kinds = {obj.kind for obj in operands}
        by_precedence = (Kind.TENSOR, Kind.UNKNOWN, Kind.ARRAY)
        kind = next((kind for kind in by_precedence if kind in kinds), None)
        return (self._heap.new(kind, Memory(place_of(operands))),) if kind else ()

    def indexed(self, base: Object, index: ast.expr, key: Value) -> Object:
        self.note_index(base, index)
        parts = reachable(key, (Kind.TUPLE,))
        if any(part.kind in (Kind.TENSOR, Kind.ARRAY, Kind.LIST) for part in parts):
            self._heap.read((base, *key))
            return self._heap.new(base.kind, Memory(place_of((base,))))
        view = self._heap.view(base)
        if _leaves_gaps(index):
            view.traits |= Trait.GAPS
            view.lost &= ~Trait.GAPS
        return view

    def moved(self, operand: Object, target: Place, call: ast.Call | None) -> Object:
        if call is None or operand.memory is None:
            return operand
        self._heap.read((operand,))
        memory = Memory(Place.CPU if target is Place.PINNED else target, operand.memory.dtype)
        result = self._heap.new(operand.kind, memory)
        if self._heap.is_thorough or not is_harmless(call):
            link = self._heap.link(call, operand, memory, target)
            result.link, result.lost = link, operand.traits
        if operand.memory.place is target:
            result.traits = operand.traits
        if operand.kind is Kind.UNKNOWN:  # it may be a module, which a move returns
            result.fields, result.owner = operand.fields, operand.owner or operand
        return result

    def target_of(self, word: str, arguments: Arguments) -> Place | None:
        """Where a method such as `to` or `type` sends its receiver; None if it is no move."""
        given = arguments.get(0, "device")
        if word in TARGETS:
            return TARGETS[word]
        if word == "type":
            names = [str(obj.detail) for obj in arguments.get(0, "dtype")]
            return Place.GPU if any(name.startswith("torch.cuda.") for name in names) else None
        if word == "type_as" or (word == "to" and any(obj.kind is Kind.TENSOR for obj in given)):
            return place_of(arguments.get(0, "other"))
        return device_named_by(given) if word == "to" else None

    def method(self, tensor: Object, word: str, arguments: Arguments) -> Value:
        heap, place = self._heap, place_of((tensor,))
        if word in facts.METADATA:
            return ()
        is_to_cpu = word == "type" and place is Place.GPU and _names_a_cpu_type(arguments)
        if target := Place.CPU if is_to_cpu else self.target_of(word, arguments):
            if "copy" in arguments.keywords or self._casts(tensor, _dtype_in(arguments)):
                heap.read((tensor,))
                return (heap.tensor(target),)
            return (self.moved(tensor, target, arguments.call),)
        if shared := self._shared(tensor, word, arguments):
            return shared
        if word == "requires_grad_" and truth(arguments.get(0, "requires_grad")) is not False:
            self.require_gradient(tensor)
        if word in facts.KEEP_VALUES:
            return (tensor,)
        heap.read(arguments.objects)
        if works_in_place(word) or (tensor.kind is Kind.ARRAY and word in facts.ARRAY_WRITES):
            heap.write((tensor,), arguments.get(0) if word == "copy_" else ())
            return (tensor,)
        if word == "backward":
            self._layers.write_gradients(tuple(heap.gradients))
        if not word.startswith("new"):
            heap.read((tensor,))
        if word in facts.TO_PYTHON:
            return ()
        return self._result(tensor.kind, place, arguments)

    def _shared(self, tensor: Object, word: str, arguments: Arguments) -> Value:
        heap, is_array = self._heap, tensor.kind is Kind.ARRAY
        if word in CASTS or word in ("to", "type"):
            dtype = CASTS.get(word) or _dtype_in(arguments)
            if self._casts(tensor, dtype) or "copy" in arguments.keywords:
                heap.read((tensor,))
                return (heap.tensor(place_of((tensor,)), dtype),)
            return (tensor,)
        if word in ("numpy", "detach"):
            view = heap.view(tensor, Trait.LEAF)
            view.kind = Kind.ARRAY if word == "numpy" else view.kind
            return (view,)
        if word in facts.VIEWS_IF_DENSE:
            is_copy = tensor.traits & NOT_DENSE or (is_array and word == "flatten")
            return () if is_copy else (heap.view(tensor, NOT_DENSE),)
        if word in facts.PIECES:
            return heap.container(Kind.LIST, (heap.view(tensor),))
        if word not in facts.VIEWS:
            return ()
        if word in ("view", "view_as") and tensor.link and tensor.lost & NOT_DENSE:
            heap.refuse(tensor.link)
        view = heap.view(tensor)
        view.traits |= Trait.EXPANDED if word in facts.EXPANSIONS else Trait.NONE
        return (view,)

    def _casts(self, tensor: Object, dtype: str) -> bool:
        own = tensor.memory.dtype if tensor.memory else ""
        return bool(own and dtype) and own != dtype

    def require_gradient(self, tensor: Object) -> None:
        """Two moves of one tensor give one object on the CPU, in which the gradients add up."""
        tensor.traits |= Trait.LEAF
        tensor.lost &= ~Trait.LEAF
        link = tensor.link
        if link and self._trained.setdefault(link.operand, link) is not link:
            for gradient in self._layers.gradient_of(tensor):
                if gradient.memory:
                    self._heap.mark(gradient.memory, link)

    def function(self, name: str, arguments: Arguments) -> Value:
        """One of torch or NumPy."""
        heap, word = self._heap, name.rpartition(".")[2]
        kind = Kind.ARRAY if name.startswith("numpy.") else Kind.TENSOR
        first = arguments.get(0, "data") or arguments.get(None, "input")
        held = tuple(obj for obj in first if obj.memory)
        if word in ("Variable", "Parameter") and held:
            return tuple(self._variable(obj, word, arguments) for obj in held)
        if word in (facts.NUMPY_VIEWS if kind is Kind.ARRAY else facts.WRAP_MEMORY) and held:
            return tuple(self._wrapped(obj, name, kind, arguments) for obj in held)
        if word in VIEW_FUNCTIONS and held:
            shared = union(self._shared(obj, word, arguments.rest) for obj in held)
            return shared or self.computed(held)
        if word in facts.CLIP_GRADIENTS:
            self._layers.write_gradients((*first, *contents(first)))
            return self._result(kind, place_of(first), arguments)
        if name.startswith("torch.nn.init."):
            before, heap.records_gradients = heap.records_gradients, False
            heap.write(held)
            heap.records_gradients = before
            return held
        if works_in_place(word) or truth(arguments.get(None, "inplace")):
            heap.read(arguments.rest.objects)
            heap.write(tuple(reachable(first, CONTAINERS)))
            return first
        if not word.endswith("_like"):
            heap.read(arguments.objects)
        if kind is Kind.ARRAY:
            is_double = word in ("zeros", "ones", "empty") and len(arguments.positional) == 1
            is_double = is_double and not arguments.keywords
            return self._result(kind, Place.CPU, arguments, "float64" if is_double else "")
        tensors = tuple(
            obj for obj in reachable(arguments.objects, CONTAINERS) if obj.kind is not Kind.ARRAY
        )
        is_factory = word in facts.FACTORIES or word.endswith("Tensor")
        place = heap.default_place if is_factory else place_of(tensors)
        if (word == "tensor" and place_of(first) is Place.GPU) or name.startswith("torch.cuda."):
            place = Place.GPU
        return self._result(kind, place, arguments)

    def _variable(self, tensor: Object, word: str, arguments: Arguments) -> Object:
        made = self._heap.view(tensor, Trait.LEAF)
        made.kind = Kind.TENSOR
        if tensor.kind is Kind.UNKNOWN:
            self.note_use(tensor, "__torch_function__")
        flag = truth(arguments.get(1, "requires_grad"))
        if flag or (word == "Parameter" and flag is None):
            made.traits |= Trait.LEAF
        if word == "Parameter":
            as_weight(made).traits |= Trait.PARAMETER
        return made

    def _wrapped(self, source: Object, name: str, kind: Kind, arguments: Arguments) -> Object:
        word = name.rpartition(".")[2]
        dtype = CASTS.get(word.removesuffix("Tensor").lower() or "float") or _dtype_in(arguments)
        target = device_named_by(arguments.get(None, "device"))
        if name.startswith("torch.cuda.") and source.kind is Kind.ARRAY:
            target = Place.GPU
        if self._casts(source, dtype) or (name.startswith("torch.cuda.") and not target):
            self._heap.read((source,))
            place = Place.GPU if name.startswith("torch.cuda.") else target or place_of((source,))
            return self._heap.new(kind, Memory(place, dtype))
        if source.kind is Kind.UNKNOWN and word.endswith("Tensor"):  # sizes, a list or an array
            return self._heap.tensor(self._heap.default_place, dtype)
        made = self._heap.view(source)
        made.kind = kind
        if made.memory and made.memory.place is Place.UNKNOWN and word == "from_numpy":
            made.memory.place = Place.CPU
        return self.moved(made, target, arguments.call) if target else made

    def _result(self, kind: Kind, place: Place, arguments: Arguments, dtype: str = "") -> Value:
        if out := arguments.get(None, "out"):
            self._heap.write(tuple(reachable(out, CONTAINERS)))
            return out
        place = device_named_by(arguments.get(None, "device")) or place
        made = self._heap.new(kind, Memory(place, _dtype_in(arguments) or dtype))
        if truth(arguments.get(None, "requires_grad")):
            made.traits = Trait.LEAF
        return (made,)


def _dtype_in(arguments: Arguments) -> str:
    """The dtype that a call asks for, if that is known."""
    for obj in arguments.objects:
        if obj.kind is Kind.IMPORTED:
            library, _, word = obj.detail.partition(".")
            if word in DTYPE_NAMES or (library == "torch" and word in CASTS):
                return CASTS.get(word, str(word))
            if library == "torch" and word.endswith("Tensor"):
                return CASTS.get(word.removeprefix("cuda.").removesuffix("Tensor").lower(), "")
    return ""


def _names_a_cpu_type(arguments: Arguments) -> bool:
    names = [str(obj.detail) for obj in arguments.get(0, "dtype")]
    return bool(names) and all(re.fullmatch(r"torch\.\w*Tensor", name) for name in names)


def _leaves_gaps(index: ast.expr) -> bool:
    """A slice such as `x[:, :3]`."""
    match index:
        case ast.Tuple(elts=[ast.Slice() | ast.Constant(value=builtins.Ellipsis), *rest]):
            return any(ast.unparse(part) not in (":", "...", "None") for part in rest)
        case ast.Slice(step=step):
            return step is not None
    return False
