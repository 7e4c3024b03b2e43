"""Modules, their weights, and the optimizers that change them."""

import ast
import re
from collections.abc import Callable

from devport.syntax.tree import dotted
from devport_codemods.analysis.aliasing.heap import Heap, reachable
from devport_codemods.analysis.aliasing.objects import (
    CONTAINERS,
    FALSE,
    MAX_ALTERNATIVES,
    TRUE,
    Arguments,
    Key,
    Kind,
    Memory,
    Object,
    Place,
    Trait,
    Value,
    contents,
    copies,
    passing,
    truth,
    union,
)
from devport_codemods.analysis.aliasing.screening import is_state_after_a_move
from devport_codemods.data import aliasing as facts

Call = Callable[[Value, Arguments], Value]
STATISTICS = ("running_mean", "running_var")
HOOKS = ("register_forward_hook", "register_full_backward_hook", "register_backward_hook")


class Layers:
    """This models `torch.nn` modules, their weights and their optimizers."""

    def __init__(self, heap: Heap, call: Call) -> None:
        self._heap = heap
        self._call = call
        self._gathered: set[Memory | None] = set()

    def build(self, name: str, arguments: Arguments) -> Value:
        """A layer of `torch.nn`."""
        family = re.sub(r"\dd$", "", name)
        layer = self._heap.new(Kind.MODULE, detail=family)
        if family == "Sequential":
            given = [
                contents(value) if value and value[0].kind in CONTAINERS else value
                for value in arguments.positional
            ]
            layer.fields.update(enumerate(given))
        elif family in facts.LAYER_CONTAINERS:
            for collection in arguments.get(0, "modules")[:1]:
                layer.fields.update(collection.fields)
        elif family in facts.WITHOUT_WEIGHTS or family.endswith("Loss"):
            is_flag_last = arguments.positional[-1:] == [TRUE] and not family.endswith("Loss")
            layer.fields["inplace"] = TRUE if is_flag_last else arguments.get(None, "inplace")
        else:
            place = device_named_by(arguments.get(None, "device")) or self._heap.default_place
            statistics = STATISTICS if family in facts.WITH_STATISTICS else ()
            for word in ("weight", "bias", *statistics):
                weight = as_weight(self._heap.tensor(place, "float32"))
                weight.traits = Trait.NONE if word in STATISTICS else Trait.LEAF | Trait.PARAMETER
                layer.fields[word] = (weight,)
        return (layer,)

    def embedding_of(self, table: Value) -> Value:
        layer = self._heap.new(Kind.MODULE, detail="Embedding")
        layer.fields["weight"] = tuple(as_weight(self._heap.view(obj)) for obj in table)
        return (layer,)

    def weights_of(self, module: Object) -> Value:
        """Its parameters and buffers. Those of an unknown object all count as one."""
        if module.kind is Kind.UNKNOWN:
            while module.owner:
                module = module.owner
            if Key.WEIGHTS not in module.fields:
                module.fields[Key.WEIGHTS] = (as_weight(self._heap.tensor(Place.UNKNOWN)),)
            return module.fields[Key.WEIGHTS]
        parts = reachable((module,), (Kind.MODULE,))
        tensors = (part for part in parts if part.kind is Kind.TENSOR)
        known = [tensor for tensor in tensors if tensor.memory and tensor.memory.is_weight]
        unknown = [part for part in parts if part.kind is Kind.UNKNOWN]
        if not known and not unknown:
            module.fields[Key.WEIGHTS] = (as_weight(self._heap.tensor(Place.UNKNOWN)),)
            return module.fields[Key.WEIGHTS]
        return (*known, *union(map(self.weights_of, unknown)))

    def gradient_of(self, tensor: Object) -> Value:
        if "grad" not in tensor.fields:
            gradient = self._heap.tensor(tensor.memory.place if tensor.memory else Place.UNKNOWN)
            tensor.fields["grad"] = (gradient,)
            self._heap.gradients.append(tensor)
        return tensor.fields["grad"]

    def write_gradients(self, tensors: Value) -> None:
        for tensor in tensors:
            self._heap.write(tensor.fields.get("grad", ()))

    def move(self, module: Object, target: Place, call: ast.Call | None) -> None:
        """Weights get new memory, which matters only if something else has a view of the old."""
        moved: dict[Memory, Memory] = {}
        for weight in self.weights_of(module):
            memory = weight.memory
            assert memory is not None
            if call is None or not memory.is_viewed or not copies(memory.place, target):
                self._heap.place(memory, target)
                continue
            self._heap.read((weight,))
            if memory not in moved:
                link = self._heap.link(
                    memory.snapshot or call, weight, Memory(target, memory.dtype), target
                )
                link.moves_a_module = link.result.is_weight = True
                moved[memory] = link.result
            weight.memory = moved[memory]

    def forget_place(self, module: Object) -> None:
        """A caller that is not seen may have moved it to the GPU."""
        for weight in contents((module,)):
            if weight.memory and weight.memory.is_weight and weight.memory.place is Place.CPU:
                weight.memory.place = Place.UNKNOWN

    def method(self, module: Object, word: str, arguments: Arguments) -> Value | None:
        """None if modules have no such method."""
        heap = self._heap
        match word:
            case "parameters" | "buffers" | "named_parameters" | "named_buffers":
                weights = self.weights_of(module)
                if module.kind is Kind.MODULE and word.endswith("buffers"):
                    weights = tuple(weight for weight in weights if Trait.LEAF not in weight.traits)
                self._gathered.update(weight.memory for weight in weights)
                return self._listed(weights, word)
            case "state_dict":
                return self._state_of(module, arguments.call)
            case "load_state_dict":
                heap.read(arguments.objects)
                origin = tuple(reachable(arguments.objects, CONTAINERS))
                self._write_untracked(self.weights_of(module), origin)
                return ()
            case "reset_parameters":
                self._write_untracked(self.weights_of(module))
                return ()
            case "modules" | "children" | "named_modules" | "named_children":
                return self._listed(_layers_in(module), word)
            case "apply" if module.kind is Kind.MODULE or _are_functions(arguments.get(0)):
                self._call(arguments.get(0, "fn"), passing(_layers_in(module)))
            case "train" | "eval" if len(arguments.objects) <= 1:
                is_training = word == "train" and truth(arguments.get(0, "mode")) is not False
                heap.store(module.fields, Key.IS_TRAINING, TRUE if is_training else FALSE)
            case "zero_grad":
                self._zero_gradients(self.weights_of(module), arguments)
            case "register_buffer" | "register_parameter" | "add_module":
                name = arguments.get(0, "name")
                value = arguments.get(1, "tensor")
                # A move gives the module another tensor, and leaves the variable with the old one.
                is_named = arguments.call and any(map(dotted, arguments.call.args[1:2]))
                if word == "register_buffer" and is_named:
                    value = tuple(heap.view(obj) if obj.memory else obj for obj in value)
                value = tuple(map(as_weight, value))
                module.fields[name[0].detail if len(name) == 1 else Key.ITEMS] = value
            case _ if word in HOOKS:
                self._add_hook(module, arguments.get(0, "hook"))
            case "float" | "half" | "double" | "requires_grad_" if module.kind is Kind.MODULE:
                pass
            case _:
                return None
        return (module,)

    def _state_of(self, module: Object, call: ast.Call | None) -> Value:
        weights = self.weights_of(module)[:MAX_ALTERNATIVES]
        views = [self._heap.view(weight, Trait.LEAF) for weight in weights]
        for view in views:
            self._gathered.add(view.memory)
            if view.memory and call and is_state_after_a_move(call):
                view.memory.snapshot = call
                self._heap.time += 1
        return self._heap.container(Kind.DICT, tuple(views))

    def _listed(self, items: Value, word: str) -> Value:
        items = items[:MAX_ALTERNATIVES]
        named = self._heap.sequence([(), items]) if word.startswith("named_") else items
        return self._heap.container(Kind.LIST, named)

    def _add_hook(self, module: Object, hook: Value) -> None:
        module.fields[Key.HOOKS] = hook
        self._heap.has_hooks = True
        if module.kind is Kind.UNKNOWN:
            # In most published models an activation that works in place follows a layer.
            output = (self._heap.tensor(self._place_of(module)),)
            self.run_hooks(module, (), output)
            for link in output[0].memory.links if output[0].memory else ():
                self._heap.refuse(link)

    def run_hooks(self, module: Object, inputs: Value, output: Value) -> None:
        if hook := module.fields.get(Key.HOOKS):
            self._call(hook, passing((module,), self._heap.sequence([inputs]), output))

    def update_statistics(self, module: Object) -> None:
        """What a forward pass in training mode does to every layer of normalisation."""
        if truth(module.fields.get(Key.IS_TRAINING, ())) is not False:
            for layer in _layers_in(module):
                for word in STATISTICS:
                    self._heap.write(layer.fields.get(word, ()))

    def output_of(self, module: Object, arguments: Arguments) -> Value:
        """Of a module of the project's whose `forward` is not followed."""
        self._heap.read(arguments.objects)
        place = place_of(arguments.objects)
        return self._heap.unknown(place if place is Place.GPU else self._place_of(module))

    def forward(self, layer: Object, arguments: Arguments) -> Value:
        """Of a layer of `torch.nn`, or of a class that takes its `forward` from `Sequential`."""
        value = arguments.get(0, "input")
        self._heap.read(arguments.objects)
        if layer.detail == "Sequential" or isinstance(layer.detail, ast.ClassDef):
            for part in list(layer.fields):
                are_modules = (obj.kind is Kind.MODULE for obj in layer.fields[part])
                if isinstance(part, int) or all(are_modules):
                    value = self._call(layer.fields[part], passing(value))
            return value
        if truth(layer.fields.get("inplace", ())):
            self._heap.write(value)
            return value
        if layer.detail in facts.RETURN_THEIR_INPUT:
            return value
        weight = layer.fields.get("weight", ())
        self._heap.read(weight)
        place = place_of((*weight, *arguments.objects))
        is_recurrent = layer.detail in ("RNN", "GRU", "LSTM", "LSTMCell", "MultiheadAttention")
        return self._heap.unknown(place) if is_recurrent else (self._heap.tensor(place),)

    def optimizer(self, arguments: Arguments) -> Value:
        made = self._heap.new(Kind.OPTIMIZER)
        given = reachable(arguments.get(0, "params"), CONTAINERS)
        weights = tuple(obj for obj in given if obj.memory)
        group = self._heap.container(Kind.DICT)
        group[0].fields["params"] = self._heap.container(Kind.LIST, weights)
        moments = (as_weight(self._heap.tensor(place_of(weights))),)
        state = self._heap.container(Kind.DICT, moments)
        made.fields["state"] = self._heap.container(Kind.DICT, state)
        made.fields[Key.WEIGHTS] = (*weights, *moments)
        made.fields["param_groups"] = self._heap.container(Kind.LIST, group)
        return (made,)

    def optimizer_method(self, optimizer: Object, word: str, arguments: Arguments) -> Value:
        if word == "step":
            self._call(arguments.get(0, "closure"), passing())
            self.step(optimizer)
        elif word == "zero_grad":
            self._zero_gradients(optimizer.fields[Key.WEIGHTS], arguments)
        elif word == "state_dict":
            return self._heap.container(Kind.DICT, optimizer.fields["state"])
        return ()

    def step(self, optimizer: Object) -> None:
        """An optimizer whose making was not seen may hold any weight."""
        weights = optimizer.fields.get(Key.WEIGHTS, ())
        are_unknown = (weight.kind is Kind.UNKNOWN for weight in weights[:-1])
        if optimizer.kind is not Kind.OPTIMIZER or all(are_unknown):
            weights += tuple(link.operand for link in self._heap.links if link.source.is_weight)
        self._write_untracked(weights)

    def gathered_weights(self) -> Value:
        """Those that were moved out of `state_dict()` or `parameters()`."""
        links = (link for link in self._heap.links if not link.moves_a_module)
        return tuple(link.operand for link in links if link.source in self._gathered)

    def _write_untracked(self, weights: Value, origin: Value = ()) -> None:
        before, self._heap.records_gradients = self._heap.records_gradients, False
        self._heap.write(weights, origin)
        self._heap.records_gradients = before

    def _zero_gradients(self, weights: Value, arguments: Arguments) -> None:
        """Before torch 2.0 it worked in place by default."""
        if truth(arguments.get(0, "set_to_none")):
            for weight in weights:
                if "grad" in weight.fields:
                    weight.fields["grad"] = (self._heap.tensor(place_of((weight,))),)
        else:
            self.write_gradients(weights)

    def _place_of(self, module: Object) -> Place:
        return place_of(self.weights_of(module))


def as_weight(tensor: Object) -> Object:
    if tensor.memory and tensor.kind is Kind.TENSOR:
        tensor.memory.is_weight = True
    return tensor


def place_of(operands: Value) -> Place:
    """Where the result of an operation is."""
    places = {obj.memory.place for obj in reachable(operands, CONTAINERS) if obj.memory}
    return next((place for place in (Place.GPU, Place.CPU) if place in places), Place.UNKNOWN)


def device_named_by(value: Value) -> Place | None:
    """None if it is no device. A choice between the two is the GPU, where there is one."""
    places = set(map(_device, value))
    return next((place for place in (Place.GPU, Place.UNKNOWN, Place.CPU) if place in places), None)


def _device(obj: Object) -> Place | None:
    match obj.kind, obj.detail:
        case Kind.DEVICE, Place() as place:
            return place
        case Kind.CONSTANT, str(name):
            return {"cpu": Place.CPU, "cuda": Place.GPU}.get(name.partition(":")[0])
        case Kind.CONSTANT, index if type(index) is int:
            return Place.GPU
        case Kind.UNKNOWN, word:
            return Place.GPU if word == "device" else Place.UNKNOWN
    return None


def _layers_in(module: Object) -> Value:
    parts = reachable((module,), (Kind.MODULE,))
    return tuple(part for part in parts if part.kind is Kind.MODULE or part is module)


def _are_functions(value: Value) -> bool:
    return bool(value) and all(obj.kind is Kind.FUNCTION for obj in value)
