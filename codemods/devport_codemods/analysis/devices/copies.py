"""A move to or from the GPU was also a copy. This tells where the program relies on that."""

import ast
from collections.abc import Callable, Iterator
from enum import Enum, auto
from itertools import filterfalse
from typing import NamedTuple

from devport.index.distance import nearest_first
from devport.semantic.bindings import bindings_of
from devport.semantic.branches import conditions_over
from devport.semantic.calls import function_having, is_method
from devport.semantic.names import argument, called_word
from devport.syntax.tree import Function, ancestors, class_of, module_of, statement_of
from devport_codemods.analysis.aliasing.interpreter import type_tested_by
from devport_codemods.analysis.aliasing.objects import Kind, Place
from devport_codemods.analysis.aliasing.runs import (
    Conflict,
    Entry,
    Observation,
    Site,
    observe,
    site_of,
)
from devport_codemods.analysis.aliasing.screening import is_harmless, is_suspect, operand_of
from devport_codemods.analysis.devices.receivers import Receivers
from devport_codemods.analysis.syntax import functions_among
from devport_codemods.analysis.types.sources import calls_of
from devport_codemods.analysis.values.domain import is_gpu_device
from devport_codemods.analysis.values.interpreter import AbstractInterpreter
from devport_codemods.analysis.values.machine import TargetEnvironment
from devport_codemods.templates import device_helpers

MAX_ENTRIES = 8
MAX_SCRIPTS = 3  # in a large program


class Need(Enum):
    CERTAIN = auto()
    LIKELY = auto()  # unless the operand is on the target device already
    MIXED = auto()  # at other times the move does nothing, and the program relies on that too


class LostCopy(NamedTuple):
    need: Need
    is_tensor: bool
    moves_a_module: bool
    cause: Site | None  # a statement that needs the copy


class Copies:
    def __init__(self, interpreter: AbstractInterpreter, receivers: Receivers) -> None:
        self._symbols = interpreter.symbols
        self._receivers = receivers
        solver, gpu = interpreter.solver, TargetEnvironment(has_gpu=True)
        self._with_gpu = AbstractInterpreter(self._symbols, solver, gpu, lambda _: False)

    def lost_at(self, move: ast.Call) -> LostCopy | None:
        seen = [] if is_harmless(move) else self.observations(move)
        conflicts = {conflict for found in seen for conflict in found.conflicts}
        conflicts = set(filter(None, (self._judged(conflict, move) for conflict in conflicts)))
        needing = [conflict for conflict in conflicts if conflict.copies is not False]
        if not needing:
            return None
        if any(c.copies is False and not c.is_assumed for c in conflicts):
            need = Need.MIXED
        # Nobody calls `.cpu()` in order to watch a tensor change.
        elif any(c.copies or (c.is_snapshot and c.target is Place.CPU) for c in needing):
            need = Need.CERTAIN
        else:
            need = Need.LIKELY
        is_tensor = not any(found.moves_others for found in seen) and (
            self._receivers.moves_a_tensor(move)
            or (all(found.is_tensor for found in seen) and self._has_seen_all_callers(move, seen))
        )
        moves_a_module = any(found.moves_a_module for found in seen)
        cause = min((conflict.cause for conflict in needing if conflict.cause), default=None)
        return LostCopy(need, is_tensor, moves_a_module, cause)

    def _has_seen_all_callers(self, move: ast.Call, seen: list[Observation]) -> bool:
        """Another caller may pass a module for the parameter that is moved."""
        operand = operand_of(move)
        if not isinstance(operand, ast.Name):
            return True
        tests = (type_tested_by(test) for test, holds in conditions_over(move) if holds)
        if (operand.id, [Kind.TENSOR]) in tests:
            return True
        bindings = bindings_of(operand)[0]
        functions = (function_having(found) for found in bindings if isinstance(found, ast.arg))
        callers = (calls_of(function, self._symbols) for function in functions_among(functions))
        calls = (call for found in callers for call in found or ())
        return all(any(site_of(call) in found.calls for found in seen) for call in calls)

    def _judged(self, conflict: Conflict, move: ast.Call) -> Conflict | None:
        """None if nothing shows that the move goes from one device to another."""
        if conflict.target is Place.UNKNOWN:  # the argument may be a dtype
            is_move = self._goes_to_gpu(move)
            return self._judged(conflict._replace(target=Place.GPU), move) if is_move else None
        if conflict.source is Place.UNKNOWN and conflict.target is Place.GPU:
            # Weights that come from outside are most often on the GPU already.
            is_of_weights = conflict.is_snapshot and conflict.is_assumed
            return conflict if not is_of_weights and self._goes_to_gpu(move) else None
        return conflict

    def observations(self, move: ast.Call, is_thorough: bool = False) -> list[Observation]:
        """From the scripts that get there, and from the function, its class and its callers."""

        def seen_from(entry: Entry) -> Observation | None:
            return observe(entry, self._symbols.project, is_thorough).get(site_of(move))

        if is_thorough or is_suspect(move):
            return self._observed_from(_entry_around(move), seen_from, [])
        if own := seen_from(module_of(move).tree):
            return [own]
        return list(filter(None, map(seen_from, self._scripts_loading(module_of(move).path))))

    def _scripts_loading(self, path: str) -> list[ast.Module]:
        """Any file may have code at its top level that gets there."""
        project = self._symbols.project
        loaders = project.loaders_of(path)
        if project.is_in_large_program(path):
            bare = filterfalse(project.importers, project.importers(path))
            scripts = {*loaders.mentioning("__main__"), *bare} - {path}
            paths = nearest_first(sorted(scripts), path)[:MAX_SCRIPTS]
        else:
            paths = sorted(set(loaders) - {path})
        return [module.tree for module in project.modules(paths)]

    def _observed_from(
        self, entry: Entry, seen_from: Callable[[Entry], Observation | None], tried: list[Entry]
    ) -> list[Observation]:
        tried.append(entry)
        if script := seen_from(module_of(entry).tree):
            return [script]
        own = seen_from(entry)
        outer: list[Observation] = []
        if own and own.is_open:
            scripts = self._scripts_loading(module_of(entry).path)
            outer += filter(None, map(seen_from, scripts))
            for caller in self._callers(entry):
                if caller not in tried and len(tried) < MAX_ENTRIES:
                    outer += self._observed_from(caller, seen_from, tried)
        if own and outer:
            proved = (c for c in own.conflicts if c.copies is not None and not c.is_assumed)
            is_tensor = own.is_tensor or all(found.is_tensor for found in outer)
            own = own._replace(conflicts=frozenset(proved), is_tensor=is_tensor)
        return [own, *outer] if own else outer

    def _callers(self, entry: Entry) -> Iterator[Entry]:
        if is_method(entry) and (class_ := class_of(entry)):
            yield class_
        elif isinstance(entry, Function):
            yield from map(_entry_around, self._symbols.references_in(module_of(entry), entry))

    def _goes_to_gpu(self, move: ast.Call) -> bool:
        if called_word(move) == "cuda" or device_helpers.called_by(move, self._symbols):
            return True
        device = argument(move, "device", 0 if called_word(move) == "to" else None)
        if device and device_helpers.called_by(device, self._symbols):
            return True
        return device is not None and self._with_gpu.value(device).may_be(is_gpu_device)


def _entry_around(node: ast.AST) -> Entry:
    """The outermost function, since a nested one needs its variables."""
    around = ancestors(statement_of(node))
    functions = [outer for outer in around if isinstance(outer, Function)]
    return functions[-1] if functions else module_of(node).tree
