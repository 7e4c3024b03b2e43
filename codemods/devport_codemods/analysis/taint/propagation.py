"""A value that needs a GPU flows from where it is written to where it is used.

It is fixed at the first point on its way at which a check of the GPU is not too early.
"""

import ast
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from devport.fixing.edits import stands_alone
from devport.index.solver import Query, Solver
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
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.initialisation.order import InitialisationOrder
from devport_codemods.analysis.taint import sinks
from devport_codemods.analysis.taint.frameworks import Framework, Frameworks
from devport_codemods.analysis.taint.requests import chooses_gpu_code, is_option_default
from devport_codemods.analysis.values.domain import is_gpu_backend, is_gpu_device, is_gpu_type
from devport_codemods.analysis.values.interpreter import AbstractInterpreter
from devport_codemods.analysis.values.literals import written_down
from devport_codemods.analysis.values.machine import TargetEnvironment
from devport_codemods.data.torch_api import called


class TaintKind(NamedTuple):
    """A kind says which values need a GPU, and which uses of them are hazards."""

    includes: Callable[[object], bool]
    is_sink: Callable[[Symbols, ast.expr], bool]


DEVICE = TaintKind(is_gpu_device, sinks.takes_device)
BACKEND = TaintKind(is_gpu_backend, sinks.takes_backend)
TENSOR_TYPE = TaintKind(is_gpu_type, sinks.takes_type)


class When(Enum):
    """This says where on its way to a use a value can be fixed."""

    HERE = auto()
    ON_ENTRY = auto()  # a parameter's default, fixed by the function's first statement
    LATER = auto()
    UNKNOWN = auto()  # its trail was lost before any use was seen


class TaintPath(NamedTuple):
    taint_kind: TaintKind
    sink: ast.expr
    when: When
    is_sure: bool = True  # that the use is PyTorch's


class TaintAnalysis:
    """This follows each value that needs a GPU to a use, and decides where to fix it."""

    def __init__(
        self,
        symbols: Symbols,
        solver: Solver,
        order: InitialisationOrder,
        machine: TargetEnvironment,
        has_run: bool,
    ) -> None:
        self._symbols = symbols
        self._order = order
        self._taint_paths = Query(solver, self._find_taint_path, None)
        # No query about the code before the fixes leads to one about the code after them,
        # so it has its own solver.
        self.before_fixes = AbstractInterpreter(symbols, Solver(), machine)
        self._paths_from = Query(self.before_fixes.solver, self._follow, None)
        self.after_fixes = AbstractInterpreter(symbols, solver, machine, self.falls_back)
        self.frameworks = Frameworks(self.before_fixes.reaching, self.before_fixes.solver, has_run)

    def falls_back(self, node: ast.AST) -> bool:
        taint_path = self.taint_path(node)
        return (
            taint_path is not None
            and taint_path.is_sure
            and taint_path.when in (When.HERE, When.ON_ENTRY)
        )

    def taint_path(self, node: ast.AST) -> TaintPath | None:
        """For a literal, or for a read of a value that was not fixed on its way here."""
        is_value = isinstance(node, ast.expr) and (written_down(node) or is_read(node))
        return self._taint_paths(node) if is_value and isinstance(node, ast.expr) else None

    def _find_taint_path(self, node: ast.expr) -> TaintPath | None:
        value = self.after_fixes.value.before_its_own_fix(node)
        kinds = (kind for kind in (DEVICE, BACKEND, TENSOR_TYPE) if value.may_be(kind.includes))
        return next(filter(None, (self._paths_from((node, kind)) for kind in kinds)), None)

    def _follow(self, source: tuple[ast.expr, TaintKind]) -> TaintPath | None:
        node, kind = source
        truncations, unsure = self.before_fixes.flow.truncations, None
        for use in self.aliases(node, kind):
            framework = self._framework_of_use(kind, use)
            if framework is Framework.TORCH or (kind is DEVICE and self._selects(node, use)):
                return TaintPath(kind, use, self._when(node, kind, use))
            unsure = unsure or (use if framework is Framework.UNSURE else None)
        if unsure:
            return TaintPath(kind, unsure, self._when(node, kind, unsure), is_sure=False)
        is_lost = self.before_fixes.flow.truncations > truncations and written_down(node)
        if is_lost and self.frameworks.uses_torch(module_of(node).path):
            return TaintPath(kind, node, When.UNKNOWN)
        return None

    def _selects(self, source: ast.expr, use: ast.expr) -> bool:
        """`if args.device == "cuda": net.cuda()` is fixed in the option's default."""
        interpreter = self.before_fixes
        if interpreter.machine.has_accelerator or not chooses_gpu_code(use, interpreter):
            return False
        is_default = any(map(is_option_default, interpreter.reaching.roots(source)))
        return is_default and self.frameworks.uses_torch(module_of(use).path)

    def _framework_of_use(self, taint_kind: TaintKind, node: ast.expr) -> Framework:
        """`OTHER` too if this is no use at all."""
        if not taint_kind.is_sink(self._symbols, node) or not self.before_fixes.reach.runs(node):
            return Framework.OTHER
        taken = call_taking(node)
        if not taken or taint_kind is TENSOR_TYPE or makes_record(taken[0]):
            uses_torch = self.frameworks.uses_torch(module_of(node).path)
            return Framework.TORCH if uses_torch else Framework.OTHER
        return self.framework_of(*taken)

    def framework_of(self, call: ast.Call, slot: int | str) -> Framework:
        """Whose call it is that gets a device as this argument."""
        return Framework.OTHER if self._is_own_method(call, slot) else self.frameworks.of(call)

    def _is_own_method(self, call: ast.Call, slot: int | str) -> bool:
        """Whether it is a `to` of the project's, whose body shows what becomes of the device."""
        method = method_of(call)
        if not method or method[1] != "to" or not self.has_own_to(call):
            return False
        symbols, reaching = self._symbols, self.before_fixes.reaching
        classes = [reaching.classes_of(root) for root in reaching.roots(method[0])]
        found = [symbols.member(symbols.mro(class_), "to") for group in classes for class_ in group]
        return (
            bool(classes)
            and all(classes)
            and all(members and members[-1] in symbols.callees(call) for members in found)
            and all(
                receiving(callee, call, slot) or not _may_move(callee)
                for callee in symbols.callees(call)
            )
        )

    def has_own_to(self, beside: ast.AST) -> bool:
        return self._symbols.project.program_of(module_of(beside).path).defines("to")

    def aliases(self, node: ast.expr, taint_kind: TaintKind) -> Iterator[ast.expr]:
        flow, runs = self.before_fixes.flow, self.before_fixes.reach.runs_in_its_function

        def carry(value: ast.expr) -> Iterator[ast.expr]:
            yield from flow.through_container(value, runs)
            yield from _as_another_device(value) if taint_kind is DEVICE else ()

        return flow.aliases(node, runs, carry)

    def _when(self, node: ast.expr, taint_kind: TaintKind, sink: ast.expr) -> When:
        is_default = parameter_defaulting_to(node) is not None
        is_used_at_once = not is_default and statement_of(sink) is statement_of(node)
        if is_used_at_once or not self._order.is_early(node):
            return When.HERE
        entry = entry_for(node) if taint_kind is DEVICE else None
        return When.ON_ENTRY if entry and not self._order.is_early(entry[1]) else When.LATER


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
    inner_scope(function)  # links the body
    body = function.body if ast.get_docstring(function) is None else function.body[1:]
    return (parameter.arg, body[0]) if body and stands_alone(body[0]) else None
