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
from devport.semantic.names import call_taking, called_word, method_of
from devport.semantic.summary import Role
from devport.syntax.tree import parent, word_of
from devport.syntax.words import Matching
from devport_codemods import heuristics
from devport_codemods.facts.torch_api import called, words
from devport_codemods.gpu.owners import Owner
from devport_codemods.gpu.provider import TOO_EARLY, Provider
from devport_codemods.gpu.requests import is_requested
from devport_codemods.gpu.rule import DeviceRule
from devport_codemods.gpu.sinks import is_index_slot, starts_cuda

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
    cure = 'Fall back on `"cpu"` when `torch.cuda.is_available()` is false.'
    precondition = (
        "The integer is the device argument of one of torch's calls. It is changed at its source "
        "only if every use of it takes a device's name too."
    )
    names = Matching(r"to|to_empty|map_location|(?i:.*device)")
    node_types = (ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.BinOp)

    def check(self, node: ast.expr) -> Iterator[Hazard]:
        if not _may_be_index(node):
            return
        is_slot, indices = is_index_slot(node), self.analysis.indices
        if not (is_slot or _is_given_as_device(node)) or not indices.is_index(node):
            return
        uses = [node] if is_slot else filter(is_index_slot, self.holders(node))
        failing = [each for each in uses if self.runs(each) and self._is_for_torch(each)]
        if failing and indices.is_mended_at_source(node):
            yield self.hazard(node, INTEGER_MESSAGE, partial(self._fix_source, node))
            return
        for use in filterfalse(indices.come_mended, failing):
            place = use if self.is_here(use) else node
            if place is use or call_taking(place):
                yield self.hazard(place, INTEGER_MESSAGE, partial(self._fix_use, place))
            else:
                yield Hazard(node, f"{INTEGER_MESSAGE} (no fix: it is used in another file)")

    def _is_for_torch(self, use: ast.expr) -> bool:
        taken = call_taking(use)
        return taken is not None and self.analysis.travel.owner_of(*taken) is Owner.TORCH

    def _fix_source(self, node: ast.expr, provider: Provider) -> Edit:
        if is_requested(node, self.analysis.today) and not provider.is_scripted:
            return Replace(node, provider.usable(quote(node)))
        return provider.otherwise(node, provider.fallback())

    def _fix_use(self, node: ast.expr, provider: Provider) -> Edit:
        options = self.analysis.ported.value(node).options
        is_computed = isinstance(node, ast.BinOp) or called(node) == "int"
        is_integer = is_computed or word_of(node).endswith("rank")
        is_integer = is_integer or all(type(option) is int for option in options)
        if is_integer and (provider.is_scripted or not is_requested(node, self.analysis.today)):
            return provider.otherwise(node, provider.fallback(), starts_cuda(node))
        if not starts_cuda(node) and self.analysis.timing.is_early(node):
            raise CannotFix(TOO_EARLY)
        return Replace(node, provider.usable(quote(node)))


def _may_be_index(node: ast.expr) -> bool:
    """By its form alone, since few devices are worth following for this."""
    match node:
        case ast.Constant(value=value):
            return type(value) is int
        case ast.Name(id=name) if called_word(parent(node)) == "to":
            is_other = heuristics.is_device_object(name) or heuristics.is_dtype(name)
            return not is_other or heuristics.is_gpu_index(name)
        case ast.Attribute(value=holder, attr="device"):
            return is_settings(word_of(holder))
        case ast.Subscript(value=items):
            return heuristics.is_gpu_index(word_of(node) or word_of(items))
    is_number = isinstance(node, ast.BinOp) or called_word(node) == "int"
    return is_number or heuristics.is_gpu_index(called_word(node) or word_of(node))


def _is_given_as_device(node: ast.expr) -> bool:
    keyword = parent(node) if isinstance(parent(node), ast.keyword) else None
    places = [*assigned_targets(node), parameter_defaulting_to(node), keyword]
    return any(word_of(each).lower().endswith("device") for each in places)


class GetDevice(DeviceRule):
    """`x.get_device()` is used as a device. For a tensor on the CPU it is -1, which is none.

    ```diff
    -mask = torch.ones(n, device=x.get_device())
    +mask = torch.ones(n, device=x.device)
    ```
    """

    code = "DP103"
    name = "get-device"
    cure = "Use `x.device`."
    precondition = (
        "The method is the tensor's, as the project defines none of that name, and its result is "
        "used as a device. If it is also printed or counted with, only those uses change."
    )
    names = words("get_device")
    role = Role.CALLED

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        method = method_of(node)
        if called_word(node) != "get_device" or not method or node.args:
            return
        if self.analysis.ported.value(node).options != {-1} or self.is_anothers(node):
            return
        holders = self.holders(node)
        failing = [each for each in holders if is_index_slot(each) and self.runs(each)]
        # Any other use may print the index or count with it, also on a GPU.
        is_only_a_device = all(is_index_slot(each) or _is_given_a_name(each) for each in holders)

        def mend(place: ast.expr, provider: Provider) -> Edit:
            if place is node:
                return Replace(node, f"{quote(method[0])}.device")
            return Replace(place, f'{quote(place)} if {quote(place)} >= 0 else "cpu"')

        message = "`get_device()` is -1 on the CPU, which is no device; use `.device`"
        yield from self.at_source_or_uses(node, failing, is_only_a_device, message, mend)


def _is_given_a_name(node: ast.expr) -> bool:
    targets = assigned_targets(node)
    return bool(targets) and all(isinstance(each, ast.Name) for each in targets)
