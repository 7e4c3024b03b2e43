"""What the rules on libraries share: an argument that demands a GPU gets a fallback."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from devport.context import Context
from devport.evidence import Failure
from devport.fixing.edits import Edit, EditCall, Replace, quote
from devport.rule import Hazard
from devport.semantic.bindings import assigned_targets
from devport.semantic.exits import Errors
from devport.semantic.names import call_taking, called_word, is_constant
from devport.syntax.tree import ancestors, parent
from devport_codemods.analysis.packages.arguments import unpacked_by
from devport_codemods.analysis.syntax import entries_of
from devport_codemods.analysis.values.machine import GPU_ERRORS
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule


class GpuArgument(NamedTuple):
    keyword: str
    needs_gpu: Callable[[ast.expr], object]
    fallback: str  # in which `{device}` is the name of the device that takes the GPU's place
    error_pattern: str  # a regular expression for the errors that it causes
    position: int | None = None
    starts_cuda: bool = False
    errors: Errors = GPU_ERRORS

    def code(self, builder: DeviceFixBuilder) -> str:
        if "{device}" not in self.fallback:
            return self.fallback
        return self.fallback.replace("{device}", builder.fallback())


class GpuArgumentRule(DeviceRule):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.arguments = self.model.arguments
        self._reported: set[ast.expr] = set()

    def gpu_arguments(self, call: ast.Call) -> Iterable[GpuArgument]:
        raise NotImplementedError

    def describe(self, call: ast.Call, gpu_arguments: Sequence[GpuArgument]) -> str:
        raise NotImplementedError

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        places = {
            place: gpu_argument
            for gpu_argument in self.gpu_arguments(node)
            for value in self.values_of(gpu_argument, node)
            if self.arguments.is_live(value) and gpu_argument.needs_gpu(value)
            if self.runs(node, gpu_argument.errors)
            for place in self._sources(value, gpu_argument) or [value]
        }
        yield from self._hazards(node, places)

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        """A value that reading cannot tell is fixed in the call that failed on it."""
        if not isinstance(call := failure.node, ast.Call):
            return
        yield list(self.check(call))
        options = self.gpu_arguments(call)
        suspects = [option for option in options if re.search(option.error_pattern, failure.error)]
        for gpu_argument in suspects:
            self._reported.clear()
            values = self.values_of(gpu_argument, call)
            unknown = (value for value in values if self._may_need_gpu(value))
            yield list(self._hazards(call, dict.fromkeys(unknown, gpu_argument)))
        unseen = [option for option in suspects if not self.values_of(option, call)]
        for gpu_argument in unseen if unpacked_by(call) else ():
            yield [self._overriding(call, [gpu_argument])]

    def values_of(self, option: GpuArgument, call: ast.Call) -> list[ast.expr]:
        return self.arguments.given(call, option.keyword, option.position)

    def _may_need_gpu(self, value: ast.expr) -> bool:
        """Not so a constant that has been judged already, or put there by a fix."""
        origins = self.arguments.origins(value)
        are_constants = all(isinstance(origin, ast.Constant) for origin in origins)
        is_written_here = are_constants and all(value in ancestors(origin) for origin in origins)
        return not is_written_here or any(is_constant(origin, True) for origin in origins)

    def _sources(self, value: ast.expr, gpu_argument: GpuArgument) -> list[ast.expr]:
        """Where the objects that a variable holds are made, if they can be fixed there."""
        steps = self.arguments.steps_back(value) if isinstance(value, ast.Name) else []
        found = list(filter(gpu_argument.needs_gpu, filter(self.arguments.is_live, steps)))
        return found if all(map(self._can_replace, found)) else []

    def _can_replace(self, made: ast.expr) -> bool:
        is_object = isinstance(made, ast.Dict | ast.DictComp | ast.Call)
        if not (is_object and assigned_targets(made) and self.is_here(made)):
            return False
        if self.model.indices.is_index(made):
            return False
        slots = set(map(_slot_of, self.model.uses(made)[1:]))
        is_only_passed_on = len(slots) == 1 and None not in slots
        return is_only_passed_on and not self.model.is_early(made)

    def _hazards(self, call: ast.Call, places: dict[ast.expr, GpuArgument]) -> Iterator[Hazard]:
        direct = {value: places[value] for value in places if _is_argument_of(call, value)}
        if direct:
            message = self.describe(call, list(direct.values()))
            yield self.hazard(call, message, partial(_fix_arguments, call, direct))
        afar = []
        for place, gpu_argument in places.items():
            if place in direct or place in self._reported:
                continue
            if self.is_here(place) and not self.model.is_early(place):
                self._reported.add(place)
                message = self.describe(call, [gpu_argument])
                yield self.hazard(place, message, partial(_fix, place, gpu_argument))
            elif gpu_argument not in afar:
                afar.append(gpu_argument)
        if afar:
            yield self._overriding(call, afar)

    def _overriding(self, call: ast.Call, gpu_arguments: list[GpuArgument]) -> Hazard:
        """For entries of `**keywords` that cannot be fixed where they are written."""
        record, *others = unpacked_by(call)
        if others:
            return Hazard(call, f"{self.describe(call, gpu_arguments)} (no fix: it is in a `**`)")

        def fix(builder: DeviceFixBuilder) -> Edit:
            entries = ", ".join(f'"{arg.keyword}": {arg.code(builder)}' for arg in gpu_arguments)
            if earlier := self._earlier_override(record):
                pairs = entries_of(earlier)
                kept = (f"{quote(k)}: {quote(v)}" if k else f"**{quote(v)}" for k, v in pairs)
                return Replace(earlier, f"{{{', '.join(kept)}, {entries}}}")
            starts_cuda = all(gpu_argument.starts_cuda for gpu_argument in gpu_arguments)
            check, given = builder.has_gpu(starts_cuda), quote(record)
            return Replace(record, f"({given} if {check} else {{**{given}, {entries}}})")

        return self.hazard(call, self.describe(call, gpu_arguments), fix)

    def _earlier_override(self, record: ast.expr) -> ast.Dict | None:
        match record:
            case ast.IfExp(body=with_gpu, orelse=ast.Dict(keys=[None, *_]) as without):
                return None if self.arguments.is_live(with_gpu) else without
        return None


def _slot_of(value: ast.expr) -> tuple[str, int | str] | None:
    taken = call_taking(value)
    return (called_word(taken[0]), taken[1]) if taken else None


def _is_argument_of(call: ast.Call, value: ast.expr) -> bool:
    return parent(value) is call or parent(value) in call.keywords


def _choice(
    value: ast.expr, gpu_argument: GpuArgument, builder: DeviceFixBuilder, starts_cuda: bool
) -> str:
    check = builder.has_gpu(starts_cuda)
    if is_constant(value, True) and gpu_argument.fallback == "False":
        return check
    return f"{quote(value)} if {check} else {gpu_argument.code(builder)}"


def _fix(value: ast.expr, gpu_argument: GpuArgument, builder: DeviceFixBuilder) -> Edit:
    return Replace(value, _choice(value, gpu_argument, builder, starts_cuda=False))


def _fix_arguments(
    call: ast.Call, places: dict[ast.expr, GpuArgument], builder: DeviceFixBuilder
) -> Edit:
    codes = {value: _choice(value, d, builder, d.starts_cuda) for value, d in places.items()}
    return EditCall(call, values=codes)
