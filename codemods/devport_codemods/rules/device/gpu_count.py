import ast
from collections.abc import Iterator
from functools import partial
from itertools import filterfalse

from devport.fixing.edits import Replace, quote
from devport.rule import Hazard
from devport.syntax.tree import dotted, last_identifier, module_of, scope_of
from devport.syntax.words import Matching
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.devices.counts import (
    counted_again,
    is_printed,
    tells_none_from_one,
)
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.syntax import is_loaded
from devport_codemods.analysis.values.domain import Cause
from devport_codemods.data.torch_api import called
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule

ZERO_ERRORS = ({"ZeroDivisionError"},)
MESSAGE = "`device_count()` is 0 without a GPU, and this use needs at least 1; use `max(..., 1)`"


class GpuCount(DeviceRule):
    """A count of GPUs scales, divides or ranges over something, and is 0 without a GPU.

    A learning rate that is multiplied by it trains nothing. `spawn(..., nprocs=0)` starts nothing
    and reports no error. A loop that gives each GPU its share of the work does none of it.

    ```diff
    -gpus = torch.cuda.device_count()
    +gpus = max(torch.cuda.device_count(), 1)
    ```

    The count is followed through variables, attributes, calls and `len(gpu_ids)`. If it is also
    tested for 0 or printed, it stays as it is and each use that needs it is fixed. A loop that only
    inspects each GPU stays too.
    """

    code = "DP605"
    name = "gpu-count"
    suggestion = "Use `max(torch.cuda.device_count(), 1)`."
    precondition = (
        "The count is at least 1 where a GPU is used, so the fix changes nothing there. "
        "The CPU then computes what one GPU does."
    )
    names = Matching(r"(?i).*(gpu|device[s_]).*")
    node_types = (ast.Call, ast.Name, ast.Attribute)

    def check(self, node: ast.expr) -> Iterator[Hazard]:
        if _is_count(node):
            places = self._places_to_fix(node)
            yield from map(self._hazard, filter(self.is_here, places))
            if not all(self.is_here(place) or _is_watched(place) for place in places):
                yield Hazard(node, f"{MESSAGE} (no fix: it is used in another file, and tested)")
        elif self._counts_replicas(node):
            uses = self.model.uses(node)
            needs_one = any(map(self.model.counts.needs_one, uses))
            if needs_one and not any(map(tells_none_from_one, uses)):
                yield from [self._hazard(node)] if self.runs(node, ZERO_ERRORS) else ()
        elif _is_watched(node) and self._fails(node) and self._is_left_to_this_use(node):
            yield self._hazard(node)

    def _counts_replicas(self, node: ast.expr) -> bool:
        """`len(model.device_ids)`, which `DataParallel` leaves empty without a GPU."""
        match node:
            case ast.Call(args=[ast.Attribute(value=model, attr="device_ids")]):
                return called(node) == "len" and self.model.receivers.is_data_parallel(model)
        return False

    def _hazard(self, place: ast.expr) -> Hazard:
        return self.hazard(place, MESSAGE, partial(_at_least_one, place))

    def _places_to_fix(self, count: ast.expr) -> list[ast.expr]:
        """The count itself, unless other uses depend on it as it is."""
        is_counted = self.model.is_locally_reachable(count)
        # It is not in `device_count() if has_gpu else 0`.
        target = Target.AFTER_FIXES if is_counted else Target.ONE_GPU
        uses = self.model.uses(count, target, counted_again)
        failing = list(filter(self._fails, uses))
        is_listed = any(called(use) == "list" for use in uses)
        if not failing or not is_counted or is_listed or any(map(tells_none_from_one, uses)):
            return failing
        if self.model.has_unseen_uses(count, target, counted_again):
            return failing
        rest = (use for use in uses if use not in failing)
        others = list(filterfalse(self.model.counts.is_handed_on, rest))
        is_only_printed = others and all(map(is_printed, others))
        return failing if is_only_printed and all(map(self.is_here, failing)) else [count]

    def _fails(self, use: ast.expr) -> bool:
        if not self.model.counts.needs_one(use):
            return False
        value = self.model.value_of(use)
        is_zero = value.cause is Cause.CHECK and value.may_be(lambda n: type(n) is int and n == 0)
        return is_zero and self.runs(use, ZERO_ERRORS)

    def _is_left_to_this_use(self, use: ast.expr) -> bool:
        """Whether no `device_count()` gets the fix, or reports this use from the same file."""
        sources: list[ast.AST] = [use]
        for source in sources:
            is_wrapped = isinstance(source, ast.Call) and called(source) in ("len", "list", "range")
            steps = getattr(source, "args", []) if is_wrapped else []
            steps = [*steps, *self.model.origins(source)]
            sources += [step for step in steps if step not in sources]
        counts = [node for node in sources if isinstance(node, ast.Call) and _is_count(node)]
        return all(not self.is_here(n) and use in self._places_to_fix(n) for n in counts)


def _is_count(node: ast.AST) -> bool:
    return called(node) in ("torch.cuda.device_count", "torch.accelerator.device_count")


def _is_watched(use: ast.expr) -> bool:
    """Whether this rule looks at it, in a file that never counts the GPUs."""
    if isinstance(use, ast.Call) and called(use) == "len":
        listed = dotted(use.args[0]) if use.args else ""
        return heuristics.names_gpu(listed) or heuristics.names_device(listed)
    is_read = is_loaded(use)
    return is_read and heuristics.is_gpu_count(last_identifier(use))


def _at_least_one(count: ast.expr, _: DeviceFixBuilder) -> Replace:
    """NumPy and torch each have a `max` that a star import brings."""
    is_builtin = not scope_of(count).lookup("max") and not module_of(count).star_imports
    return Replace(count, f"max({quote(count)}, 1)" if is_builtin else f"{quote(count)} or 1")
