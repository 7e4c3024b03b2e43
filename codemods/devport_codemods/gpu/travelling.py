"""What the rules on devices, backends and tensor types share: following a value to its use."""

import ast
import os
from collections.abc import Iterator
from functools import partial
from typing import ClassVar

from devport.fixing.edits import Edit, Prepend
from devport.index.fields import is_named_like_settings
from devport.rule import Hazard
from devport.semantic.calls import field_read
from devport.syntax.tree import module_of, scope_of, statement_of
from devport_codemods.gpu.provider import TOO_EARLY, Provider
from devport_codemods.gpu.rule import DeviceRule
from devport_codemods.gpu.travel import Cargo, Route, When, entry_for

LOST = "This names a GPU, and goes further than devport follows; see whether it is used as one"


def comes_from_outside(read: ast.expr) -> bool:
    """Whether its value may be written down in another file: a setting, a constant or an import."""
    if field := field_read(read):
        is_keyed = not isinstance(read, ast.Attribute)
        return is_keyed or field[1].isupper() or is_named_like_settings(field[0])
    if not isinstance(read, ast.Name):
        return False
    bindings = scope_of(read).lookup(read.id)
    return not bindings or isinstance(bindings[0], ast.alias)


class Travelling(DeviceRule):
    cargo: ClassVar[Cargo]
    node_types = (
        ast.Constant,
        ast.JoinedStr,
        ast.BinOp,
        ast.Call,
        ast.Name,
        ast.Attribute,
        ast.Subscript,
    )

    def check(self, node: ast.expr) -> Iterator[Hazard]:
        if not self.may_carry(node) or not (route := self._route(node)):
            return
        if route.when is When.UNKNOWN:
            yield from [Hazard(node, LOST)] if self.runs(node) else ()
            return
        if route.when is not When.LATER:
            yield from self._report(node, route)
            return
        is_mended = False
        for holder in self.analysis.travel.holders(node, self.cargo):
            later = self._route(holder)
            if later and later.when in (When.HERE, When.ON_ENTRY):
                is_mended = is_mended or self.is_here(holder) or self.may_carry(holder)
                yield from self._report(holder, later) if self.is_here(holder) else ()
        if not is_mended and self.runs(node):
            yield Hazard(node, f"{self.describe(node, route)} (no fix: {TOO_EARLY})")

    def may_carry(self, node: ast.expr) -> bool:
        """A cheap test, since most names in a statement are not worth following."""
        raise NotImplementedError

    def describe(self, node: ast.expr, route: Route) -> str:
        raise NotImplementedError

    def mend(self, provider: Provider, node: ast.expr, route: Route) -> Edit:
        raise NotImplementedError

    def _route(self, node: ast.expr) -> Route | None:
        route = self.analysis.travel.route(node)
        return route if route and route.cargo is self.cargo else None

    def _report(self, node: ast.expr, route: Route) -> Iterator[Hazard]:
        if not self.runs(node):
            return
        message = self.describe(node, route)
        is_safe = route.is_sure or bool(self.context.evidence.failures)
        message += "" if is_safe else ", if that library takes its devices from torch"
        if route.when is When.ON_ENTRY and (entry := entry_for(node)):
            name, first = entry
            yield self.hazard(node, message, partial(_mend_on_entry, name, first), first, is_safe)
        else:
            yield self.hazard(node, message, lambda p: self.mend(p, node, route), is_safe=is_safe)

    def used_at(self, node: ast.expr, route: Route) -> str:
        if statement_of(route.sink) is statement_of(node):
            return ""
        module = module_of(route.sink)
        position = module.source.position(module.source.span(route.sink)[0])
        cell = f" of cell {position.cell}" if position.cell else ""
        file = "" if self.is_here(route.sink) else f" of {os.path.basename(module.path)}"
        return f" (it is used on line {position.line}{cell}{file})"


def _mend_on_entry(parameter: str, first: ast.stmt, provider: Provider) -> Edit:
    return Prepend(first, f"{parameter} = {provider.usable(parameter)}")
