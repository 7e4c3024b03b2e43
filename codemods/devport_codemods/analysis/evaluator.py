"""The value of an expression on a given machine."""

import ast
import operator
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from devport.analysis.branches import conditions_over
from devport.analysis.calls import fallback_of, field_read, is_self
from devport.analysis.names import argument, called_word, method_of, text_of
from devport.analysis.places import Definition, Kind
from devport.analysis.tree import Function, function_of, module_of, parent, scope_of, word_of
from devport_codemods import helpers
from devport_codemods.analysis import operators
from devport_codemods.analysis.configs import configured_values
from devport_codemods.analysis.literals import written_down
from devport_codemods.analysis.machine import BOOLEAN_SWITCH, SWITCH, TOPIC, answer
from devport_codemods.analysis.values import (
    ANYTHING,
    CPU,
    CUDA,
    NOTHING,
    OBJECT,
    UNKNOWN,
    Cause,
    Device,
    Value,
    exactly,
    is_gpu_device,
    is_gpu_type,
    needs_gpu,
    on_the_cpu,
    union,
)
from devport_codemods.torch_api import STREAMS, called, called_in_cuda, full_name

if TYPE_CHECKING:
    from devport_codemods.analysis.world import World

MAX_DEPTH = 40
PURE_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "bool": bool,
    "float": float,
    "int": int,
    "len": len,
    "list": tuple,
    "max": max,
    "min": min,
    "str": str,
    "tuple": tuple,
    "range": lambda count: () if count == 0 else UNKNOWN,
}
PURE_METHODS: dict[str, Callable[..., Any]] = {
    "lower": str.lower,
    "strip": str.strip,
    "split": lambda text, *separator: tuple(text.split(*separator)),
}
# What a port's helper gives without a GPU.
HELPER_RESULTS = {
    helpers.GET_DEVICE: CPU,
    helpers.GET_ACCELERATOR: CPU,
    helpers.HAS_GPU: False,
    helpers.HAS_GPU_LAZILY: False,
}


class Evaluator:
    def __init__(self, world: "World") -> None:
        self._world = world
        self._machine = world.machine
        self._as_written: dict[ast.AST, Value] = {}
        self._depth = 0
        self._test = world.reach.value_of_test

    @property
    def is_busy(self) -> bool:
        return self._depth > 0

    def __call__(self, node: ast.AST) -> Value:
        value = self.before_its_own_fix(node)
        if value.may_be(needs_gpu) and self._world.falls_back(node):
            return value.map(on_the_cpu).because(Cause.CHECK)
        return value

    def before_its_own_fix(self, node: ast.AST) -> Value:
        if node not in self._as_written:
            if self._depth > MAX_DEPTH:
                return ANYTHING
            self._as_written[node] = NOTHING  # what a value adds to itself, round a loop
            self._depth += 1
            try:
                self._as_written[node] = self._evaluate(node)
            finally:
                self._depth -= 1
        return self._as_written[node]

    def _evaluate(self, node: ast.AST) -> Value:
        if literal := written_down(node):
            return exactly(literal)
        match node:
            case ast.Constant():
                return exactly(node.value)
            case ast.UnaryOp(op=ast.Not()):
                return operators.negate(self(node.operand))
            case ast.UnaryOp(op=ast.USub()):
                return self(node.operand).map(operator.neg)
            case ast.BoolOp():
                operands = [partial(self, each) for each in node.values]
                return operators.short_circuit(isinstance(node.op, ast.Or), operands)
            case ast.BinOp() if type(node.op) in operators.OPERATORS:
                return operators.arithmetic(node, self(node.left), self(node.right))
            case ast.Compare():
                pairs = zip(
                    [node.left, *node.comparators], node.ops, node.comparators, strict=False
                )
                return operators.short_circuit(False, [partial(self._compare, *p) for p in pairs])
            case ast.IfExp():
                return self._choice(node)
            case ast.NamedExpr():
                return self(node.value)
            case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
                return self._sequence(node, items)
            case ast.Call():
                return self._call(node)
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return answer(full_name(node), self._machine) or self._read(node)
        return ANYTHING

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Value:
        if full_name(right) == "sys.argv" and SWITCH.search(text_of(left)):
            return exactly(isinstance(op, ast.NotIn), Cause.SWITCH)
        if (
            _is_gpu_member(right)
            and UNKNOWN in self(right).options
            and isinstance(op, ast.Eq | ast.NotEq | ast.In | ast.NotIn)
        ):
            return exactly(isinstance(op, ast.NotEq | ast.NotIn), Cause.SWITCH)
        function = operators.OPERATORS[type(op)]
        return operators.compare(function, self(left), self(right), not self._machine.has_gpu)

    def _choice(self, node: ast.IfExp) -> Value:
        test = self._test(node.test)
        if (verdict := test.verdict()) is None:
            return union([self(node.body), self(node.orelse)])
        return self(node.body if verdict else node.orelse).because(test.cause)

    def _sequence(self, node: ast.AST, items: list[ast.expr]) -> Value:
        is_filled_later = isinstance(node, ast.List) and not items and function_of(node)
        if len(items) > 6 or (
            is_filled_later and not isinstance(parent(node), ast.Compare | ast.IfExp)
        ):  # type: ignore[attr-defined]
            return ANYTHING
        values = [self(each) for each in items]
        if any(len(each.options) != 1 for each in values):
            return ANYTHING
        options = tuple(next(iter(each.options)) for each in values)
        return ANYTHING if UNKNOWN in options else exactly(options, union(values).cause)

    def _call(self, call: ast.Call) -> Value:
        name, word = called(call), called_word(call)
        if known := answer(f"{name}()", self._machine):
            is_checked = argument(call, "check_available", 0) and not self._machine.has_gpu
            return exactly(None, Cause.CHECK) if is_checked and "accelerator" in name else known
        if name == "torch.device" and (kind := argument(call, "type", 0)):
            return self(kind).map(_device)
        if name in PURE_FUNCTIONS and 0 < len(call.args) <= 2:
            return operators.apply(PURE_FUNCTIONS[name], *map(self, call.args))
        if name in ("any", "all") and call.args and (item := getattr(call.args[0], "elt", None)):
            return self(item).map(bool)
        if (method := method_of(call)) and word in PURE_METHODS:
            return operators.apply(PURE_METHODS[word], *map(self, [method[0], *call.args]))
        if method and word == "startswith" and call.args:
            guess = not self._machine.has_gpu
            return operators.compare(str.startswith, self(method[0]), self(call.args[0]), guess)
        if not self._machine.has_gpu and (lacking := self._lack_of_gpu(call)):
            return lacking
        return ANYTHING if name.startswith("torch.") else self._read(call)

    def _lack_of_gpu(self, call: ast.Call) -> Value | None:
        name, first = called(call), text_of(argument(call, None, 0))
        if called_word(call) == "get_device" and not name and not call.args:
            is_own = self._world.project.matching("get_device", r"def {}\(\s*self")
            return None if is_own and not _is_tested_as_index(call) else exactly(-1, Cause.CHECK)
        if called_in_cuda(call) in STREAMS and self._world.is_ported:
            return exactly(None, Cause.CHECK)
        if name in ("shutil.which", "importlib.util.find_spec") and first:
            is_nvidia = first.startswith("nv") or SWITCH.search(first)
            return exactly(None, Cause.SWITCH) if is_nvidia else None
        if name == "isinstance" and len(call.args) == 2:
            types = self(call.args[1])
            is_gpu = types.options and all(map(is_gpu_type, types.options))
            return exactly(False, Cause.CHECK) if is_gpu else None
        helper = self._helper_called(call)
        if helper is helpers.USABLE_DEVICE and call.args:
            return self(call.args[0]).map(_usable).because(Cause.CHECK)
        return exactly(HELPER_RESULTS[helper], Cause.CHECK) if helper in HELPER_RESULTS else None

    def _helper_called(self, node: ast.AST) -> helpers.Helper | None:
        if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
            return None
        return next(map(helpers.recognise, scope_of(node).lookup(node.func.id)), None)

    def _read(self, node: ast.AST) -> Value:
        """The value of a place, or of a call of the project's own."""
        field = field_read(node)
        word = field[1] if field else called_word(node) or word_of(node)
        if fallback_of(node) and not field and isinstance(node, ast.Call):
            word = text_of(argument(node, None, 0)) or word
        if isinstance(node, ast.Attribute) and (inherent := self._inherent(node)):
            return inherent
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant) and not field:
            return self(node.value).map(operator.itemgetter(node.slice.value))
        is_switch = bool(SWITCH.search(word))
        values = [self._defined(each, word) for each in self.definitions(node)]
        values += self.configured(node)
        found = union(values).because(self._cause_of_definitions(node))
        if not values:
            return self._from_outside(node, word)
        if UNKNOWN in found.options and not self._machine.has_gpu:
            if isinstance(node, ast.Call) and BOOLEAN_SWITCH.fullmatch(word) and "is" in word:
                return exactly(False, Cause.SWITCH)
        if not self._world.is_ported and found.may_be(needs_gpu):
            # What matters of today's code is the case in which it asks for the GPU.
            found = Value(frozenset(filter(needs_gpu, found.options)), found.cause)
        return found.because(Cause.SWITCH) if is_switch or self._machine.takes_defaults else found

    def _inherent(self, node: ast.Attribute) -> Value | None:
        """Attributes of tensors and devices."""
        if self._machine.has_gpu or node.attr not in ("is_cuda", "is_cpu", "type", "index"):
            return None
        if node.attr in ("is_cuda", "is_cpu"):
            is_own = is_self(node.value) and self._world.places.definitions(node)
            return None if is_own else exactly(node.attr == "is_cpu", Cause.CHECK)
        if "dev" not in word_of(node.value).lower() + called_word(node.value):
            return None
        device = self(node.value).map(_device)
        kinds = {CPU if each is UNKNOWN else each for each in device.options}
        if node.attr == "index":
            return exactly(None, Cause.CHECK) if kinds == {CPU} else ANYTHING
        return Value(frozenset(each.type for each in kinds), Cause.CHECK)

    def _from_outside(self, node: ast.AST, word: str) -> Value:
        if self._machine.has_gpu:
            return ANYTHING
        if full_name(node).startswith("torch."):
            return exactly(OBJECT) if word == "is_available" else ANYTHING
        if BOOLEAN_SWITCH.fullmatch(word) and not (word == "cuda" and isinstance(node, ast.Call)):
            # A bare `gpu` is as often an index, of which nothing can be assumed.
            is_index = word.lower() == "gpu" and not isinstance(
                parent(node), ast.If | ast.IfExp | ast.BoolOp | ast.UnaryOp
            )  # type: ignore[attr-defined]
            return ANYTHING if is_index else exactly(False, Cause.SWITCH)
        return ANYTHING

    def configured(self, node: ast.AST) -> list[Value]:
        """What the project's configuration files give for the field that `node` reads."""
        field = field_read(node)
        if not field or not TOPIC.names.search(field[1]):
            return []
        (holder, key), places = field, self._world.places
        values = configured_values(self._world.project, key)
        if not values or self._is_overridden(node):
            return []
        is_keyed = not isinstance(node, ast.Attribute)
        is_setting = is_keyed or (not is_self(holder) and places.is_settings(holder))
        return [exactly(each) for each in values if is_setting]

    def _is_overridden(self, node: ast.AST) -> bool:
        found = self._world.places.definitions(node)
        is_local = bool(found) and all(each.kind is Kind.ASSIGNMENT for each in found)
        return is_local or any(map(self._is_check, found))

    def _defined(self, definition: Definition, word: str) -> Value:
        if definition.value is None:
            return exactly(OBJECT) if isinstance(definition.site, Function) else ANYTHING
        value = self(definition.value)
        is_open = definition.kind in (Kind.OPTION, Kind.DEFAULT) and not value.cause
        is_about_gpu = SWITCH.search(word) or value.may_be(needs_gpu)
        if is_open and not is_about_gpu and not self._machine.takes_defaults:
            return ANYTHING
        return value

    def definitions(self, node: ast.AST) -> list[Definition]:
        """Those that run, less the defaults which a check of the GPU then overrides."""
        if self._helper_called(node):
            return []
        runs = self._world.reach.runs_in_its_function
        found = [each for each in self._world.places.definitions(node) if runs(each.site)]
        checks = [each for each in found if self._is_check(each)] if len(found) > 1 else []
        return [each for each in found if not any(self._overrides(c, each) for c in checks)]

    def _is_check(self, definition: Definition) -> bool:
        if definition.kind is not Kind.STORE or definition.value is None:
            return False
        tests = [each.test for each in conditions_over(definition.site)]
        values = [
            self._test(test) for test in tests if b"__name__" not in module_of(test).source.of(test)
        ]
        is_certain = all(each.verdict() is not None for each in values)
        return is_certain and union([*values, self(definition.value)]).cause is Cause.CHECK

    def _overrides(self, check: Definition, other: Definition) -> bool:
        if other.kind is Kind.STORE and (
            self._is_check(other) or is_self(getattr(other.site, "value", other.site))
        ):
            return False
        checker, home = module_of(check.site).path, module_of(other.site).path
        if other.kind is Kind.STORE:
            return checker == home and check.site.lineno > other.site.lineno  # type: ignore[attr-defined, no-any-return]
        return checker == home or bool(self._world.project.importers(home))

    def _cause_of_definitions(self, node: ast.AST) -> Cause:
        """A value that is given, or not given, under a check has that check for its cause."""
        sites = (
            d.site for d in self._world.places.definitions(node) if d.kind is not Kind.ARGUMENT
        )
        tests = [self._test(each.test) for site in sites for each in conditions_over(site)]
        return union(each for each in tests if each.verdict() is not None).cause


def _is_tested_as_index(call: ast.Call) -> bool:
    holder = parent(call)
    return isinstance(holder, ast.Compare) and ast.unparse(holder.comparators[0]) in ("0", "-1")


def _usable(option: object) -> object:
    return "cpu" if type(option) is int else on_the_cpu(option)


def _is_gpu_member(node: ast.expr) -> bool:
    """`DistributedType.MULTI_GPU`, alone or among other accelerators."""
    names = [each.attr for each in getattr(node, "elts", [node]) if isinstance(each, ast.Attribute)]
    members = " ".join(filter(str.isupper, names))
    return bool(re.search("CUDA|GPU", members)) and not re.search(r"CPU|NO\b|HOME", members)


def _device(option: object) -> object:
    if isinstance(option, Device):
        return option
    if is_gpu_device(option) or type(option) is int:
        return CUDA
    return CPU if option == "cpu" else UNKNOWN
