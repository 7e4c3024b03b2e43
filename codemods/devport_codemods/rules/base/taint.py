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
from devport.syntax.tree import module_of, statement_of
from devport_codemods.analysis.syntax import lookup
from devport_codemods.analysis.taint.propagation import TaintKind, TaintPath, When, entry_for
from devport_codemods.fixes.device_builder import TOO_EARLY, DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule

LITERALS = (ast.Constant, ast.JoinedStr, ast.BinOp, ast.Call)
LOST = "This names a GPU, and goes further than devport follows; see whether it is used as one"


def comes_from_outside(read: ast.expr) -> bool:
    """Whether its value may be written down in another file: a setting, a constant or an import."""
    if field := field_read(read):
        is_keyed = not isinstance(read, ast.Attribute)
        return is_keyed or field[1].isupper() or is_named_like_settings(field[0])
    if not isinstance(read, ast.Name):
        return False
    bindings = lookup(read)
    return not bindings or isinstance(bindings[0], ast.alias)


class TaintRule(DeviceRule):
    taint_kind: ClassVar[TaintKind]
    node_types = (*LITERALS, ast.Name, ast.Attribute, ast.Subscript)

    def check(self, node: ast.expr) -> Iterator[Hazard]:
        if not self.may_carry(node) or not (taint_path := self._taint_path(node)):
            return
        if taint_path.when is When.UNKNOWN:
            yield from [Hazard(node, LOST)] if self.runs(node) else ()
            return
        if taint_path.when is not When.LATER:
            yield from self._report(node, taint_path)
            return
        is_fixed = False
        for holder in self.model.taint.aliases(node, self.taint_kind):
            later = self._taint_path(holder)
            if later and later.when in (When.HERE, When.ON_ENTRY):
                is_fixed = is_fixed or self.is_here(holder) or self.may_carry(holder)
                yield from self._report(holder, later) if self.is_here(holder) else ()
        if not is_fixed and self.runs(node):
            yield Hazard(node, f"{self.describe(node, taint_path)} (no fix: {TOO_EARLY})")

    def may_carry(self, node: ast.expr) -> bool:
        """A cheap test, since most names in a statement are not worth following."""
        raise NotImplementedError

    def describe(self, node: ast.expr, taint_path: TaintPath) -> str:
        raise NotImplementedError

    def edit_for(self, builder: DeviceFixBuilder, node: ast.expr, taint_path: TaintPath) -> Edit:
        raise NotImplementedError

    def _taint_path(self, node: ast.expr) -> TaintPath | None:
        taint_path = self.model.taint.taint_path(node)
        return taint_path if taint_path and taint_path.taint_kind is self.taint_kind else None

    def _report(self, node: ast.expr, taint_path: TaintPath) -> Iterator[Hazard]:
        if not self.runs(node):
            return
        message = self.describe(node, taint_path)
        is_safe = taint_path.is_sure or bool(self.failures)
        message += "" if is_safe else ", if that library takes its devices from torch"
        if taint_path.when is When.ON_ENTRY and (entry := entry_for(node)):
            name, first = entry
            yield self.hazard(node, message, partial(_fix_on_entry, name, first), first, is_safe)
        else:
            fix = partial(self.edit_for, node=node, taint_path=taint_path)
            yield self.hazard(node, message, fix, is_safe=is_safe)

    def used_at(self, node: ast.expr, taint_path: TaintPath) -> str:
        if statement_of(taint_path.sink) is statement_of(node):
            return ""
        module = module_of(taint_path.sink)
        position = module.source.position(module.source.span(taint_path.sink)[0])
        cell = f" of cell {position.cell}" if position.cell else ""
        file = "" if self.is_here(taint_path.sink) else f" of {os.path.basename(module.path)}"
        return f" (it is used on line {position.line}{cell}{file})"


def _fix_on_entry(parameter: str, first: ast.stmt, builder: DeviceFixBuilder) -> Edit:
    return Prepend(first, f"{parameter} = {builder.usable(parameter)}")
