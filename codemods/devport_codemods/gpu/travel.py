"""A value that needs a GPU travels from where it is written to where it is used.

It is mended at the first point on its way at which a check of the GPU is not too early.
"""

import ast
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from devport.fixing.edits import stands_alone
from devport.index.solver import Question, Solver
from devport.index.symbols import Symbols
from devport.semantic.calls import (
    field_read,
    function_having,
    makes_record,
    parameter_defaulting_to,
    receiving,
)
from devport.semantic.names import call_taking, method_of
from devport.syntax.tree import Function, inner_scope, module_of, parent, statement_of
from devport_codemods import heuristics
from devport_codemods.facts.torch_api import called
from devport_codemods.gpu import sinks
from devport_codemods.gpu.literals import written_down
from devport_codemods.gpu.machine import Machine
from devport_codemods.gpu.owners import Owner, Owners
from devport_codemods.gpu.requests import chooses_gpu_code, is_option_default
from devport_codemods.gpu.timing import Timing
from devport_codemods.gpu.values import is_gpu_backend, is_gpu_device, is_gpu_type
from devport_codemods.gpu.world import World


class Cargo(NamedTuple):
    includes: Callable[[object], bool]
    is_sink: Callable[[Symbols, ast.expr], bool]


DEVICE = Cargo(is_gpu_device, sinks.takes_device)
BACKEND = Cargo(is_gpu_backend, sinks.takes_backend)
TENSOR_TYPE = Cargo(is_gpu_type, sinks.takes_type)


class When(Enum):
    HERE = auto()
    ON_ENTRY = auto()  # a parameter's default, mended by the function's first statement
    LATER = auto()
    UNKNOWN = auto()  # its trail was lost before any use was seen


class Route(NamedTuple):
    cargo: Cargo
    sink: ast.expr
    when: When
    is_sure: bool = True  # that the use is PyTorch's


class Travel:
    def __init__(
        self, symbols: Symbols, solver: Solver, timing: Timing, machine: Machine, has_run: bool
    ) -> None:
        self._symbols = symbols
        self._timing = timing
        self._routes = Question(solver, self._find_route, None)
        self.today = World(symbols, solver, machine)
        self.ported = World(symbols, solver, machine, self.falls_back)
        self.owners = Owners(self.today.places, has_run)

    def falls_back(self, node: ast.AST) -> bool:
        route = self.route(node)
        return route is not None and route.is_sure and route.when in (When.HERE, When.ON_ENTRY)

    def route(self, node: ast.AST) -> Route | None:
        """For a literal, or for a read of a value that was not mended on its way here."""
        is_value = isinstance(node, ast.expr) and (written_down(node) or is_read(node))
        return self._routes(node) if is_value and isinstance(node, ast.expr) else None

    def _find_route(self, node: ast.expr) -> Route | None:
        value = self.ported.value.before_its_own_fix(node)
        for cargo in (DEVICE, BACKEND, TENSOR_TYPE):
            if value.may_be(cargo.includes):
                cuts, unsure = self.today.flow.cuts, None
                for each in self.holders(node, cargo):
                    owner = self._owner_of_use(cargo, each)
                    if owner is Owner.TORCH or (cargo is DEVICE and self._selects(node, each)):
                        return Route(cargo, each, self._when(node, cargo, each))
                    unsure = unsure or (each if owner is Owner.UNSURE else None)
                if unsure:
                    return Route(cargo, unsure, self._when(node, cargo, unsure), is_sure=False)
                is_lost = self.today.flow.cuts > cuts and written_down(node)
                if is_lost and self.owners.uses_torch(module_of(node).path):
                    return Route(cargo, node, When.UNKNOWN)
        return None

    def _selects(self, source: ast.expr, use: ast.expr) -> bool:
        """`if args.device == "cuda": net.cuda()` is fixed in the option's default."""
        if self.today.machine.has_accelerator or not chooses_gpu_code(use, self.today):
            return False
        roots = self.today.places.roots(source)
        return any(map(is_option_default, roots)) and self.owners.uses_torch(module_of(use).path)

    def _owner_of_use(self, cargo: Cargo, node: ast.expr) -> Owner:
        """`OTHER` too if this is no use at all."""
        if not cargo.is_sink(self._symbols, node) or not self.today.reach.runs(node):
            return Owner.OTHER
        taken = call_taking(node)
        if not taken or cargo is TENSOR_TYPE or makes_record(taken[0]):
            return Owner.TORCH if self.owners.uses_torch(module_of(node).path) else Owner.OTHER
        return self.owner_of(*taken)

    def owner_of(self, call: ast.Call, slot: int | str) -> Owner:
        """Whose call it is that gets a device as this argument."""
        return Owner.OTHER if self._is_own_method(call, slot) else self.owners.of(call)

    def _is_own_method(self, call: ast.Call, slot: int | str) -> bool:
        """Whether it is a `to` of the project's, whose body shows what becomes of the device."""
        method = method_of(call)
        if not method or method[1] != "to" or not self.has_own_to(call):
            return False
        symbols, places = self._symbols, self.today.places
        classes = [places.classes_of(each) for each in places.roots(method[0])]
        found = [symbols.member(symbols.ancestry(c), "to") for each in classes for c in each]
        return (
            bool(classes)
            and all(classes)
            and all(each and each[-1] in symbols.callees(call) for each in found)
            and all(
                receiving(each, call, slot) or not _may_move(each) for each in symbols.callees(call)
            )
        )

    def has_own_to(self, beside: ast.AST) -> bool:
        return self._symbols.project.program_of(module_of(beside).path).defines("to")

    def holders(self, node: ast.expr, cargo: Cargo) -> Iterator[ast.expr]:
        flow, runs = self.today.flow, self.today.reach.runs_in_its_function

        def carry(value: ast.expr) -> Iterator[ast.expr]:
            yield from flow.through_container(value, runs)
            yield from _as_another_device(value) if cargo is DEVICE else ()

        return flow.holders(node, runs, carry)

    def _when(self, node: ast.expr, cargo: Cargo, sink: ast.expr) -> When:
        is_used_at_once = not parameter_defaulting_to(node) and statement_of(sink) is statement_of(
            node
        )
        if is_used_at_once or not self._timing.is_early(node):
            return When.HERE
        entry = entry_for(node) if cargo is DEVICE else None
        return When.ON_ENTRY if entry and not self._timing.is_early(entry[1]) else When.LATER


def _may_move(method: Function) -> bool:
    return heuristics.any_word(heuristics.may_move, *method.body)


def _as_another_device(node: ast.expr) -> Iterator[ast.expr]:
    match holder := parent(node):
        case ast.Call() | ast.keyword() if taken := call_taking(node):
            if taken[1] in (0, "type") and called(taken[0]) in ("torch.device", "str"):
                yield taken[0]
        case ast.Attribute(attr="type"):
            yield holder
        case ast.Attribute(attr="lower" | "strip"):
            yield parent(holder)
        case ast.FormattedValue() if parent(holder).values[0] is holder:
            yield parent(holder)


def is_read(node: ast.AST) -> bool:
    is_loaded = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
    return is_loaded and (isinstance(node, ast.Name) or bool(field_read(node)))


def entry_for(default: ast.expr) -> tuple[str, ast.stmt] | None:
    """The parameter that has this default, and the first statement of its function."""
    while called(parent(default)) == "torch.device":
        default = parent(default)
    parameter = parameter_defaulting_to(default)
    if parameter is None or not isinstance(function := function_having(parameter), Function):
        return None
    inner_scope(function)
    body = function.body[ast.get_docstring(function) is not None :]
    return (parameter.arg, body[0]) if body and stands_alone(body[0]) else None
