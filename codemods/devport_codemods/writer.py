"""Writing the code of one fix, with the imports and the helpers that it needs."""

import ast
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from devport.context import Context
from devport.errors import CannotFix
from devport.fixing.edits import Define, Edit, refuse_if_printed
from devport.fixing.namespace import Namespace
from devport.rule import Hazard
from devport.syntax.tree import inner_scope, scope_of

W = TypeVar("W", bound="Writer")
# Importing their package does not import these.
LAZY_MODULES = ("collections.abc", "scipy.", "sklearn.", "PIL.", "urllib.", "torch.utils.model_zoo")


class Helper(NamedTuple):
    """In `code`, `{name}` is the name it is given, and `{torch}` the file's name for torch."""

    names: tuple[str, ...]
    code: str
    imports: tuple[str, ...] = ()

    @property
    def docstring(self) -> str:
        return self.code.split('"""')[1]

    def is_defined_by(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.FunctionDef | ast.ClassDef):
            return False
        inner_scope(node)
        return ast.get_docstring(node) == self.docstring


class Writer:
    """Gives code for use at one node, and collects in `needs` what that code requires."""

    def __init__(self, context: Context, use: ast.AST) -> None:
        self.needs: list[Edit] = []
        self._use = use
        self._context = context
        self._module = context.module
        self._namespace = context.shared(Namespace)

    @property
    def torch(self) -> str:
        return self.imported("torch")

    def imported(self, name: str) -> str:
        word, edits = self._namespace.import_at(name, self._use, self._imports_locally(name))
        self.needs += edits
        return word

    def named(self, name: str) -> str:
        """How to say a full name here, through what the file imports where that will do."""
        parts = name.split(".")
        if len(parts) == 1:
            if scope_of(self._use).lookup(name):
                return f"{self.imported('builtins')}.{name}"
            return name
        for length in range(len(parts), 0, -1):
            prefix, module = ".".join(parts[:length]), ".".join(parts[:-1])
            word, edits = self._namespace.import_at(prefix, self._use, is_local=False)
            if not edits and (prefix.startswith(module) or not module.startswith(LAZY_MODULES)):
                return ".".join([word, *parts[length:]])
            if not edits and word == prefix:
                if f"import {module}".encode() not in self._module.source.text:
                    self._define(f"import {module}")
                return name
        length = len(parts) - 1 if name.startswith(LAZY_MODULES) else 1
        return ".".join([self.imported(".".join(parts[:length])), *parts[length:]])

    def helper(self, helper: Helper) -> str:
        for name in (*helper.names, *(f"_{each}" for each in helper.names)):
            bindings = scope_of(self._use).lookup(name)
            is_there = bool(bindings) and helper.is_defined_by(bindings[0])
            if is_there and self._namespace.is_settled(name, self._use):
                return name
        name = self._name_for(helper)
        self._define(self._code_of(helper, name))
        return name

    def define_as(self, name: str, helper: Helper) -> None:
        self._define(self._code_of(helper, name))

    def _imports_locally(self, name: str) -> bool:
        return False

    def _name_for(self, helper: Helper) -> str:
        return self._namespace.free_name(*helper.names)

    def _code_of(self, helper: Helper, name: str) -> str:
        words = {each.rpartition(".")[2]: self._imported_above(each) for each in helper.imports}
        return helper.code.format(name=name, **words)

    def _define(self, code: str) -> None:
        self.needs.append(Define(self._namespace.anchor(self._use), code))

    def _imported_above(self, name: str) -> str:
        word, edits = self._namespace.import_above(name, self._use)
        self.needs += edits
        return word


def hazard_with_fix(
    node: ast.AST, message: str, writer: W, fix: Callable[[W], Edit | list[Edit]], is_safe: bool
) -> Hazard:
    try:
        refuse_if_printed(node)
        edits = fix(writer)
    except CannotFix as reason:
        return Hazard(node, f"{message} (no fix: {reason})")
    edits = edits if isinstance(edits, list) else [edits]
    return Hazard(node, message, [*edits, *writer.needs], is_safe)
