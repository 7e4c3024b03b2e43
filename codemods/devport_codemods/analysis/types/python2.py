"""What an expression was under Python 2, where `/` rounded integers down."""

import ast
from collections.abc import Iterable

from devport.index.symbols import Symbols
from devport.semantic.bindings import bindings_of
from devport.semantic.heuristics import is_settings
from devport.semantic.names import imported_name, is_constant, qualified
from devport.semantic.summary import Role
from devport.syntax.tree import Module, last_identifier, module_of
from devport_codemods.analysis.types import operations
from devport_codemods.analysis.types.inference import TypeQuery
from devport_codemods.analysis.types.operations import elements
from devport_codemods.analysis.types.types import ANYTHING, INTEGER, NUMBER, Trait, Type, Types, one

# These always gave floats in Python 2, and may give integers now.
ROUNDINGS = ("round", "math.floor", "math.ceil", "numpy.floor", "numpy.ceil", "numpy.trunc")
# The result has the dtype of one of the first so many arguments.
KEEP_DTYPE = {
    **dict.fromkeys(["abs", "numpy.abs", "numpy.round", "numpy.max", "numpy.min"], 1),
    **dict.fromkeys(["max", "min", "numpy.maximum", "numpy.minimum"], None),
}


def types_in_python2(node: ast.expr, symbols: Symbols) -> Types:
    return Python2Query(symbols, {}).of(node) or ANYTHING


class Python2Query(TypeQuery):
    """This query answers with what the value was under Python 2."""

    def _expression(self, node: ast.expr) -> Types:
        if is_constant(node, 0):
            return one(INTEGER.gaining(Trait.ZERO))
        name = qualified(node.func) if isinstance(node, ast.Call) else ""
        if name in ROUNDINGS:
            return one(Type(dtype="float", traits=Trait.ROUNDED))
        if isinstance(node, ast.Call) and name in KEEP_DTYPE and not node.keywords:
            return self._one_of(node.args[: KEEP_DTYPE[name]])
        return super()._expression(node)

    def _one_of(self, operands: list[ast.expr]) -> Types:
        """The rank is forgotten, and the members of a collection stand for it."""
        types = self._any_of(operands)
        groups = (elements(value) if value.items else [value] for value in types)
        members = (member for group in groups for member in group)
        return one(*(member.ranked(None).keeping(~Trait.ZERO) for member in members))

    def _global(self, node: ast.expr) -> Types:
        found = super()._global(node)
        return found | self._set_from_outside(last_identifier(node), None, self._near(node))

    def _attribute(self, node: ast.Attribute) -> Types:
        """Options are often changed after they are parsed."""
        found = super()._attribute(node)
        if is_settings(last_identifier(node.value)) and not bindings_of(node)[1]:
            found |= self._set_from_outside(node.attr, None, self._near(node))
        return found

    def _near(self, node: ast.expr) -> Iterable[Module]:
        """A wrong `//` is silent, so the whole program is searched."""
        project = self._symbols.project
        program = project.program_of(module_of(node).path)
        return project.modules(program.mentioning(last_identifier(node), role=Role.STORED))

    def _binary(self, node: ast.BinOp | ast.AugAssign, left: Type, right: Type) -> Type:
        operator = type(node.op).__name__
        if operator == "Div" and not imports_from_future(module_of(node), "division"):
            if left.has(Trait.ZERO) and right.kind in ("", NUMBER) and not right.is_float:
                return left
            operator = "FloorDiv"
        return operations.binary(operator, left, right)


def imports_from_future(module: Module, feature: str) -> bool:
    bindings = (found for found in module.scope.lookup(feature) if isinstance(found, ast.alias))
    return any(imported_name(alias) == f"__future__.{feature}" for alias in bindings)
