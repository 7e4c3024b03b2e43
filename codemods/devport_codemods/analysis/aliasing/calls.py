"""Names, classes, and calls of the project's own functions."""

import ast
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator

from devport.index.symbols import Symbols
from devport.semantic.bindings import assigned_value
from devport.semantic.calls import default_of, fields_of, is_decorated, is_generator
from devport.semantic.names import qualified
from devport.syntax.tree import (
    Function,
    Module,
    Scope,
    inner_scope,
    module_of,
    parameters,
    scope_of,
)
from devport_codemods.analysis.aliasing.heap import Heap, reachable
from devport_codemods.analysis.aliasing.library import Library
from devport_codemods.analysis.aliasing.objects import (
    CONTAINERS,
    Arguments,
    Closure,
    Frame,
    Key,
    Kind,
    Object,
    Place,
    Value,
    passing,
    union,
)
from devport_codemods.data.torch_api import full_name, words
from devport_codemods.templates import accelerator_helpers, device_helpers

MAX_DEPTH = 10
MAX_RECURSION = 3
STEPS_PER_FUNCTION = 1_000  # once it has taken as many and has run twice, it is not run again
MOVES = words("cpu cuda to type")
MOVING_HELPERS = (device_helpers.TO_GPU, accelerator_helpers.TO_ACCELERATOR)
DEVICE_HELPERS = (device_helpers.GET_DEVICE, device_helpers.GET_ACCELERATOR)
LAUNCHERS = words("""
    absl.app.run fire.Fire typer.run multiprocessing.Process torch.multiprocessing.Process
    torch.multiprocessing.spawn
""")
TREE_MAPS = (".tree_map", ".map_structure")
Body = Callable[[Value], object]


class Calls(ABC):
    """This half of the interpreter resolves names and runs the project's functions."""

    def __init__(self, symbols: Symbols, path: str, is_thorough: bool, max_steps: int) -> None:
        self.heap = Heap(is_thorough)
        self.library = Library(self.heap, self.call, symbols.project.program_of(path).defines)
        self.steps = 0
        self.followed: set[ast.Call | None] = set()
        self._max_steps = max_steps  # past these, no more functions are entered
        self._symbols = symbols
        self._frames: dict[Scope, Frame] = {}
        self._imports: dict[tuple[Module, str], tuple[Module, str] | tuple[Object]] = {}
        self._all_frames: list[Frame] = []
        self._stack: list[ast.AST] = []
        self._spent: Counter[ast.AST] = Counter()
        self._entries: Counter[ast.AST] = Counter()
        self._cached: dict[ast.AST, Value] = {}

    @abstractmethod
    def evaluate(self, node: ast.expr, frame: Frame) -> Value: ...

    @abstractmethod
    def execute(self, block: list[ast.stmt], frame: Frame) -> bool: ...

    def close(self) -> None:
        self.heap.close()
        for frame in self._all_frames:
            frame.variables.clear()
        vars(self).clear()

    @property
    def is_exhausted(self) -> bool:
        return self.steps > self._max_steps

    @property
    def globals(self) -> Value:
        frames = self._frames.values()
        return tuple(obj for frame in frames for value in frame.variables.values() for obj in value)

    def new_frame(self, scope: Scope, outer: Frame | None) -> Frame:
        self._all_frames.append(frame := Frame(scope, outer))
        return frame

    def frame_of(self, scope: Scope, frame: Frame | None = None) -> Frame:
        """That of a module, or of a function around the entry, is made when it is needed."""
        while frame and frame.scope is not scope:
            frame = frame.outer
        if frame is None and scope not in self._frames:
            self._frames[scope] = self.new_frame(scope, None)
        return frame or self._frames[scope]

    def variable(self, node: ast.Name, frame: Frame) -> Value:
        scope = scope_of(node).owner(node.id)
        if scope is None:
            return self.imported(node)
        return self._bound(node.id, self.frame_of(scope, frame), node)

    def _bound(self, name: str, frame: Frame, read: ast.expr | None = None) -> Value:
        """What the run has not assigned is worked out from the statements that would."""
        if name not in frame.variables:
            frame.variables[name] = self.heap.unknown()
            bindings = frame.scope.bindings.get(name, [])[-3:]
            found = [self._binding(binding, frame, read) for binding in bindings]
            frame.variables[name] = union(found) or frame.variables[name]
        return frame.variables[name]

    def _binding(self, binding: ast.AST, frame: Frame, read: ast.expr | None) -> Value:
        if isinstance(binding, ast.alias):
            return self.imported(read) if read else ()
        if isinstance(binding, Function | ast.ClassDef):
            return self.declared(binding, frame)
        value = None if isinstance(frame.scope.node, Function) else assigned_value(binding)
        return self.evaluate(value, frame) if value else ()

    def imported(self, node: ast.expr) -> Value:
        key = module_of(node), qualified(node)
        if key not in self._imports:
            is_external = self._symbols.is_external(node)
            origin = None if is_external else self._symbols.global_named_by(node)
            self._imports[key] = origin or (Object(Kind.IMPORTED, detail=full_name(node)),)
        found = self._imports[key]
        return self._bound(found[1], self.frame_of(found[0].scope)) if len(found) == 2 else found

    def declared(self, node: Function | ast.ClassDef | ast.Lambda, frame: Frame | None) -> Value:
        if isinstance(node, ast.ClassDef):
            return (self.heap.new(Kind.CLASS, detail=node),)
        return (self.heap.new(Kind.FUNCTION, detail=Closure(node, frame)),)

    def member(self, obj: Object, word: str, below: ast.ClassDef | None = None) -> Value | None:
        """What the project's class of `obj` defines under this name; None if it has nothing."""
        if not isinstance(obj.detail, ast.ClassDef):
            return None
        classes = self._symbols.mro(below)[1:] if below else self._symbols.mro(obj.detail)
        for found in self._symbols.member(classes, word)[:1]:
            if not isinstance(found, Function):
                return self._bound(word, self.frame_of(scope_of(found)))
            is_bound = obj.kind is not Kind.CLASS or is_decorated(found, "classmethod")
            given = [(obj,)] if is_bound and not is_decorated(found, "staticmethod") else []
            closure = Closure(found, None, passing(*given))
            if is_decorated(found, "property", "cached_property"):
                return self._enter(closure, passing())
            return (self.heap.new(Kind.FUNCTION, detail=closure),)
        return None

    def attribute(self, obj: Object, word: str) -> Value:
        found = None if word in obj.fields else self.member(obj, word)
        return self.library.containers.attribute(obj, word) if found is None else found

    def call_method(self, obj: Object, word: str, arguments: Arguments) -> Value:
        if word in MOVES and obj.kind not in (Kind.TENSOR, Kind.UNKNOWN, Kind.ARRAY):
            self.heap.other_moves.add(arguments.call)
        own = obj.fields.get(word) if obj.kind is not Kind.DICT else None
        if own is None:
            own = self.member(obj, word)
        if own is not None:
            return self.call(own, arguments)
        return self.call_inherited(obj, word, arguments)

    def call_inherited(self, obj: Object, word: str, arguments: Arguments) -> Value:
        if (found := self.library.method(obj, word, arguments)) is not None:
            return found
        if obj.kind is Kind.UNKNOWN and arguments.call and self._holds_a_move(arguments):
            self.heap.handed_over += arguments.objects
            for method in self._symbols.callees(arguments.call)[:1]:
                given = [] if is_decorated(method, "staticmethod") else [(obj,)]
                return self._enter(Closure(method, None, passing(*given)), arguments)
        result = self.library.opaque((obj,), arguments)
        self.heap.handed_over += result if obj.kind is Kind.UNKNOWN else ()  # it may keep that too
        return result

    def _holds_a_move(self, arguments: Arguments) -> bool:
        given = reachable(arguments.objects, CONTAINERS)
        return any(obj.memory and obj.memory.links for obj in given)

    def call(self, callee: Value, arguments: Arguments) -> Value:
        return union([self._call(obj, arguments) for obj in callee])

    def _call(self, callee: Object, arguments: Arguments) -> Value:
        match callee.kind:
            case Kind.FUNCTION:
                return self._enter(callee.detail, arguments)
            case Kind.CLASS:
                return self.instantiate(callee.detail, arguments)
            case Kind.RECORD_CLASS:
                return self._record(callee.detail, arguments)
            case Kind.IMPORTED:
                return self._call_library(callee.detail, arguments)
            case Kind.MODULE:
                return self._forward(callee, arguments)
            case Kind.INSTANCE if method := self.member(callee, "__call__"):
                return self.call(method, arguments)
        return self.library.opaque((), arguments)

    def _record(self, names: list[str], arguments: Arguments) -> Value:
        values = dict(zip(names, arguments.positional, strict=False)) | arguments.keywords
        record = self.heap.sequence(values.get(name, ()) for name in names)
        record[0].fields.update(values.items())
        return record

    def _call_library(self, name: str, arguments: Arguments) -> Value:
        functions = [obj.detail for obj in arguments.get(0) if obj.kind is Kind.FUNCTION]
        if name == "functools.partial" and functions:
            closure = functions[0]._replace(given=_joined(functions[0].given, arguments.rest))
            return (self.heap.new(Kind.FUNCTION, detail=closure),)
        if name.endswith(TREE_MAPS):
            leaves = reachable(arguments.get(1), CONTAINERS)
            given = passing(tuple(obj for obj in leaves if obj.kind not in CONTAINERS))
            return self.heap.container(Kind.DICT, self.call(arguments.get(0), given))
        if name in LAUNCHERS:
            for function in arguments.get(0, "target") or arguments.get(None, "fn"):
                self.call_with(function, None)
        if name in ("list", "tuple", "dict", "sum", "next", "collections.OrderedDict"):
            arguments = arguments._replace(positional=list(map(self.listed, arguments.positional)))
        return self.library.function(name, arguments)

    def _forward(self, module: Object, arguments: Arguments) -> Value:
        layers = self.library.layers
        is_followed = self.heap.has_hooks or self._holds_a_move(arguments)
        callers = (getattr(caller, "name", "") for caller in self._stack)
        if self.heap.moves_weights and "forward" not in callers:
            layers.update_statistics(module)
        method = self.member(module, "forward")
        if method and (is_followed or self.heap.moves_weights):
            output = self.call(method, arguments)
        elif isinstance(module.detail, ast.ClassDef) and (method or 0 not in module.fields):
            output = layers.output_of(module, arguments)
        else:
            output = layers.forward(module, arguments)
        layers.run_hooks(module, arguments.get(0), output)
        return output

    def instantiate(self, class_: ast.ClassDef, arguments: Arguments | None) -> Value:
        """With no `arguments`, nothing is known of them."""
        bases = list(map(full_name, self._symbols.bases(class_)))
        is_module = any(base.startswith("torch.nn.") or "LightningModule" in base for base in bases)
        made = self.heap.new(Kind.MODULE if is_module else Kind.INSTANCE, detail=class_)
        if "typing.NamedTuple" in bases and arguments:
            return self._record(fields_of(class_), arguments)
        if initialiser := self.member(made, "__init__"):
            self.call_with(initialiser[0], arguments)
        elif arguments:
            made.fields.update(zip(fields_of(class_), arguments.positional, strict=False))
            made.fields.update(arguments.keywords.items())
        return (made,)

    def initialise_bases(self, obj: Object, arguments: Arguments) -> None:
        for base in self._symbols.bases(obj.detail) if isinstance(obj.detail, ast.ClassDef) else ():
            self.library.initialise(obj, full_name(base), arguments)

    def call_with(self, function: Object, arguments: Arguments | None) -> Value:
        if function.kind is not Kind.FUNCTION:
            return ()
        return self._call(function, arguments or self.unknown_arguments(function.detail))

    def unknown_arguments(self, closure: Closure) -> Arguments:
        names = [arg.arg for arg in parameters(closure.function)][len(closure.given.positional) :]
        keywords = {name: self.heap.unknown() for name in names}
        for name, (value,) in keywords.items():
            value.detail = name
        return Arguments(None, [], keywords)

    def _enter(self, closure: Closure, arguments: Arguments, on_yield: Body | None = None) -> Value:
        function = closure.function
        if (helper := device_helpers.recognise(function)) in DEVICE_HELPERS:
            return (self.heap.new(Kind.DEVICE, detail=Place.GPU),)
        if helper in device_helpers.USABLE:
            return arguments.get(0)
        if helper in MOVING_HELPERS:
            moved = (self.call_method(obj, "cuda", arguments.rest) for obj in arguments.get(0))
            return union(moved)
        if function in self._cached:
            return self._cached[function]
        is_spent = self._entries[function] >= 2 and self._spent[function] > STEPS_PER_FUNCTION
        is_deep = len(self._stack) >= MAX_DEPTH or self._stack.count(function) >= MAX_RECURSION
        if is_spent or is_deep or self.is_exhausted:
            return self.library.opaque((), arguments)
        if on_yield is None and is_generator(function):
            return (self.heap.new(Kind.GENERATOR, detail=(closure, arguments)),)
        frame = self.new_frame(inner_scope(function), closure.frame)
        frame.on_yield = on_yield
        self.followed.add(arguments.call)
        self._bind_parameters(function, _joined(closure.given, arguments), frame)
        heap, start = self.heap, self.steps
        outside = heap.statement, heap.records_gradients, heap.not_taken.copy()
        self._stack.append(function)
        if isinstance(function, ast.Lambda):
            frame.returned = self.evaluate(function.body, frame)
        else:
            heap.records_gradients &= not is_decorated(function, "no_grad", "inference_mode")
            self.execute(function.body, frame)
        self._stack.pop()
        heap.statement, heap.records_gradients, heap.not_taken = outside
        self._entries[function] += 1
        self._spent[function] += self.steps - start
        if not isinstance(function, ast.Lambda) and is_decorated(function, "cache", "lru_cache"):
            self._cached[function] = frame.returned
        return frame.returned

    def _bind_parameters(
        self, function: Function | ast.Lambda, arguments: Arguments, frame: Frame
    ) -> None:
        signature, keywords = function.args, dict(arguments.keywords)
        names = [arg.arg for arg in (*signature.posonlyargs, *signature.args)]
        given = dict(zip(names, arguments.positional, strict=False))
        for parameter in parameters(function):
            name = parameter.arg
            if name in given or name in keywords:
                value = given[name] if name in given else keywords.pop(name)
            elif parameter is signature.vararg:
                value = self.heap.sequence(arguments.positional[len(names) :])
            elif parameter is signature.kwarg:
                value = self.heap.container(Kind.DICT)
                value[0].fields.update(keywords.items())
            elif "**" not in keywords and (default := default_of(parameter)):
                value = self.evaluate(default, frame)
            else:
                value = self.heap.unknown()
            frame.variables[name] = value

    def iterate(self, value: Value, body: Body) -> None:
        """One turn of a loop over `value`. A generator runs in step with the loop."""
        others = [obj for obj in value if obj.kind is not Kind.GENERATOR]
        for generator in (obj for obj in value if obj.kind is Kind.GENERATOR):
            source, arguments = generator.detail
            self._generate(source, arguments, body)
        methods = [method for obj in others if (method := self.member(obj, "__iter__"))]
        for method in methods:
            result = self.call(method, passing())
            self.iterate(tuple(obj for obj in result if obj not in others), body)
        if len(others) > len(methods) or not value:
            body(union(map(self.library.containers.elements, others)))

    def _generate(self, source: Closure | str, arguments: Arguments, body: Body) -> None:
        if isinstance(source, Closure):
            self._enter(source, arguments, body)
        elif source == "enumerate":
            self.iterate(arguments.get(0), lambda item: body(self.heap.sequence([(), item])))
        elif source == "map":
            function = arguments.get(0)
            self.iterate(arguments.get(1), lambda item: body(self.call(function, passing(item))))
        else:
            body(self.heap.sequence(map(self.items_of, arguments.positional)))

    def items_of(self, value: Value) -> Value:
        items: list[Value] = []
        self.iterate(value, items.append)
        return union(items)

    def listed(self, value: Value) -> Value:
        if all(obj.kind is not Kind.GENERATOR for obj in value):
            return value
        return self.heap.container(Kind.LIST, self.items_of(value))

    def spread(self, value: Value) -> Iterator[Value]:
        """The arguments that `*value` stands for."""
        if len(value) == 1 and value[0].kind in CONTAINERS and Key.ITEMS not in value[0].fields:
            yield from value[0].fields.values()
        else:
            yield self.items_of(value)


def _joined(first: Arguments, second: Arguments) -> Arguments:
    positional = [*first.positional, *second.positional]
    return Arguments(second.call, positional, first.keywords | second.keywords)
