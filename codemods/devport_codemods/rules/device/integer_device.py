import ast
from collections.abc import Iterator
from functools import partial
from itertools import filterfalse

from devport.errors import CannotFix
from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.bindings import assigned_targets
from devport.semantic.calls import parameter_defaulting_to
from devport.semantic.heuristics import is_settings
from devport.semantic.names import call_taking, called_word
from devport.syntax.tree import last_identifier, parent
from devport.syntax.words import Matching
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.taint.frameworks import Framework
from devport_codemods.analysis.taint.sinks import is_index_slot, starts_cuda
from devport_codemods.data.torch_api import called
from devport_codemods.fixes.device_builder import TOO_EARLY, DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule

INTEGER_MESSAGE = "An integer device is a GPU, and raises without one; fall back on the CPU"


class IntegerDevice(DeviceRule):
    """An integer is used as a device, which always means a GPU.

    One that serves only as a device is fixed where it is made. One that is also a rank, or is
    counted with, is fixed where it is used. One that the user gives, as in `--gpu 0`, goes through
    `usable_device(...)`, which says on stderr when it falls back.

    ```diff
    -model.to(0)
    +model.to(0 if torch.cuda.is_available() else "cpu")
    ```
    """

    code = "DP104"
    name = "integer-device"
    suggestion = 'Fall back on `"cpu"` when `torch.cuda.is_available()` is false.'
    precondition = (
        "The integer is the device argument of one of torch's calls. It is changed at its source "
        "only if every use of it takes a device's name too."
    )
    names = Matching(r"to|to_empty|map_location|(?i:.*device)")
    node_types = (ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.BinOp)

    def check(self, node: ast.expr) -> Iterator[Hazard]:
        if not _may_be_index(node):
            return
        is_slot, indices = is_index_slot(node), self.model.indices
        if not (is_slot or _is_given_as_device(node)) or not indices.is_index(node):
            return
        uses = [node] if is_slot else filter(is_index_slot, self.model.uses(node))
        failing = [use for use in uses if self.runs(use) and self._is_for_torch(use)]
        if failing and indices.is_fixed_at_source(node):
            yield self.hazard(node, INTEGER_MESSAGE, partial(self._fix_source, node))
            return
        for use in filterfalse(indices.come_fixed, failing):
            place = use if self.is_here(use) else node
            if place is use or call_taking(place):
                yield self.hazard(place, INTEGER_MESSAGE, partial(self._fix_use, place))
            else:
                yield Hazard(node, f"{INTEGER_MESSAGE} (no fix: it is used in another file)")

    def _is_for_torch(self, use: ast.expr) -> bool:
        taken = call_taking(use)
        return taken is not None and self.model.taint.framework_of(*taken) is Framework.TORCH

    def _fix_source(self, node: ast.expr, builder: DeviceFixBuilder) -> Edit:
        if self.model.is_requested(node) and not builder.is_scripted:
            return Replace(node, builder.usable(quote(node)))
        return builder.otherwise(node, builder.fallback())

    def _fix_use(self, node: ast.expr, builder: DeviceFixBuilder) -> Edit:
        options = self.model.value_of(node).options
        is_computed = isinstance(node, ast.BinOp) or called(node) == "int"
        is_integer = is_computed or heuristics.ends_with_rank(last_identifier(node))
        is_integer = is_integer or all(type(option) is int for option in options)
        if is_integer and (builder.is_scripted or not self.model.is_requested(node)):
            return builder.otherwise(node, builder.fallback(), starts_cuda(node))
        if not starts_cuda(node) and self.model.is_early(node):
            raise CannotFix(TOO_EARLY)
        return Replace(node, builder.usable(quote(node)))


def _may_be_index(node: ast.expr) -> bool:
    """By its form alone, since few devices are worth following for this."""
    match node:
        case ast.Constant(value=value):
            return type(value) is int
        case ast.Name(id=name) if called_word(parent(node)) == "to":
            is_other = heuristics.is_device_object(name) or heuristics.is_dtype(name)
            return not is_other or heuristics.is_gpu_index(name)
        case ast.Attribute(value=holder, attr="device"):
            return is_settings(last_identifier(holder))
        case ast.Subscript(value=items):
            return heuristics.is_gpu_index(last_identifier(node) or last_identifier(items))
    is_number = isinstance(node, ast.BinOp) or called_word(node) == "int"
    return is_number or heuristics.is_gpu_index(called_word(node) or last_identifier(node))


def _is_given_as_device(node: ast.expr) -> bool:
    keyword = parent(node) if isinstance(parent(node), ast.keyword) else None
    places = [*assigned_targets(node), parameter_defaulting_to(node), keyword]
    return any(map(heuristics.holds_a_device, map(last_identifier, places)))
