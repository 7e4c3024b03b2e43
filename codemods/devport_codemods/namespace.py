"""Adding imports and definitions to a file: which names are free, and where they may stand."""

import ast
import re
from functools import cached_property

from devport.analysis.names import imported_name
from devport.analysis.packaging import is_library
from devport.analysis.project import module_name
from devport.analysis.tree import (
    Function,
    block_of,
    first_line,
    function_of,
    parent,
    scope_of,
    start_of,
    top_statement_of,
)
from devport.errors import CannotFix
from devport.fixing.edits import Define, Edit, Prepend, stands_alone
from devport.rule import Context
from devport_codemods.analysis import Analysis

SET_UP = re.compile(rb"(sys\.path|os\.environ|os\.putenv|os\.chdir|\w+\.use\(|__\w+__ *=)")


class Namespace:
    def __init__(self, context: Context) -> None:
        self._module = context.module
        self._project = context.project
        self._symbols = context.shared(Analysis).symbols
        self._free: dict[str, bool] = {}

    def free_name(self, *wanted: str) -> str:
        """The first of these that means nothing in the file, nor to those who import it all."""
        private = [f"_{name}" for name in wanted] + [f"_{wanted[0]}_{n}" for n in range(2, 99)]
        candidates = private if self._is_star_imported else [*wanted, *private]
        return next(name for name in candidates if self._is_free(name))

    def _is_free(self, name: str) -> bool:
        if name not in self._free:
            module = self._module
            is_bound = any(_is_variable(each) for each in module.mentions(name))
            is_aliased = re.search(rf"\bas {name}\b|[$%{{]{name}\b".encode(), module.source.text)
            is_starred = any(self._symbols.exporters(name, module))
            # Code run by `exec` or a star import from outside may bind any common name.
            is_open = not name.startswith("_") and name.islower() and self._has_unseen_globals
            self._free[name] = not (is_bound or is_aliased or is_starred or is_open)
        return self._free[name]

    @cached_property
    def _has_unseen_globals(self) -> bool:
        outside = (s for s in self._module.star_imports if not self._project.files_imported_by(s))
        is_late = any(star.lineno > self._header_end for star in outside)
        return is_late or bool(
            re.search(rb"\bglobals\(\)|(?<![\w.])exec\(", self._module.source.code)
        )

    @cached_property
    def _is_star_imported(self) -> bool:
        star = rf"\b{re.escape(module_name(self._module.path))}\s+import\s+\*".encode()
        importers = self._project.importers(self._module.path)
        return any(re.search(star, self._project.text(path)) for path in importers)

    @cached_property
    def _header(self) -> list[ast.stmt]:
        """The statements after which a definition may stand, up to the first function or class."""
        found = []
        for index, statement in enumerate(self._module.tree.body):
            if isinstance(statement, Function | ast.ClassDef) and any(map(_imports, found)):
                break
            is_docstring = index == 0 and ast.get_docstring(self._module.tree) is not None
            is_set_up = SET_UP.match(self._module.source.of(statement)) and (
                not found or block_of(found[-1])[1] == index - 1
            )
            if is_docstring or is_set_up or _imports(statement):
                found.append(statement)
        return found

    @property
    def _header_end(self) -> int:
        return self._header[-1].lineno if self._header else 0

    def anchor(self, use: ast.AST) -> ast.stmt | None:
        """The statement after which a definition goes that `use` needs."""
        top = top_statement_of(use)
        earlier = [each for each in self._header if (each.end_lineno or 0) < first_line(top)]
        body, anchor = self._module.tree.body, earlier[-1] if earlier else None
        is_cramped = any(_must_come_first(each) for each in self._header if each not in earlier)
        if is_cramped:
            raise CannotFix("it shares a line with a statement that must come first")
        while anchor and body[block_of(anchor)[1] + 1].lineno == anchor.end_lineno:
            anchor = body[block_of(anchor)[1] + 1]
        return anchor

    def define(self, code: str, use: ast.AST) -> Define:
        return Define(self.anchor(use), code)

    def global_import(self, name: str, use: ast.AST) -> tuple[str, list[Edit]]:
        """A name for the module or object `name` that a new definition can use."""
        anchor = self.anchor(use)
        limit = (anchor.end_lineno or 0) if anchor else 0
        for word, alias in self._aliases(name, self._module.scope.bindings):
            if alias.lineno <= limit and parent(parent(alias)) is self._module.tree:
                if (
                    len(scope_of(use).lookup(word)) == len(self._module.scope.bindings[word])
                    and scope_of(use).owner(word) is self._module.scope
                ):
                    return word, []
        word, statement = self._new_import(name)
        return word, [Define(anchor, statement)]

    def imported(self, name: str, use: ast.AST) -> tuple[str, list[Edit]]:
        """A name for `name` at `use`, and the import that this takes, if any."""
        scope = scope_of(use)
        for each in (scope, scope.outer, self._module.scope):
            for word, alias in self._aliases(name, each.bindings if each else {}):
                if scope.owner(word) is each and self._is_in_force(alias, use):
                    return word, []
        function = function_of(use)
        if isinstance(function, Function) and self.imports_lazily(name):
            first = function.body[ast.get_docstring(function) is not None]
            if stands_alone(first):
                word, statement = self._new_import(name)
                return word, [Prepend(first, statement)]
        return self.global_import(name, use)

    def imports_lazily(self, name: str) -> bool:
        """Whether importing the file is meant to stay light, without `name`."""
        if name != "torch":
            return False
        for bindings in self._module.scope.bindings.values():
            for alias in (each for each in bindings if isinstance(each, ast.alias)):
                if (
                    imported_name(alias).startswith(name)
                    and parent(parent(alias)) is self._module.tree
                ):
                    return False
        is_deferred = re.search(rb"[ \t](import|from) torch", self._module.source.code)
        return bool(is_deferred) or is_library(self._project, self._module.path)

    def _is_in_force(self, alias: ast.alias, use: ast.AST) -> bool:
        statement = parent(alias)
        holder = parent(statement)
        if isinstance(holder, ast.If) and "TYPE_CHECKING" in ast.unparse(holder.test):
            return False
        if function_of(use) is not function_of(alias):
            return True
        is_sure = holder is scope_of(alias).node or isinstance(holder, ast.Try)
        ends = holder.end_lineno if not is_sure else None
        return start_of(alias) < start_of(use) and (is_sure or start_of(use)[0] <= (ends or 0))

    @staticmethod
    def _aliases(name: str, bindings: dict[str, list[ast.AST]]) -> list[tuple[str, ast.alias]]:
        return [
            (word, found[0])
            for word, found in bindings.items()
            if isinstance(found[0], ast.alias)
            and imported_name(found[0]) == name
            and all(
                (isinstance(each, ast.alias) and imported_name(each) == name)
                or isinstance(parent(parent(each)), ast.ExceptHandler)
                for each in found
            )
        ]

    def _new_import(self, name: str) -> tuple[str, str]:
        package, _, word = name.rpartition(".")
        statement = f"from {package} import {word}" if package else f"import {word}"
        uses = self._module.mentions(word)
        if not any(
            _binds_otherwise(each, name) for each in uses
        ) and not self._is_starred_otherwise(word):
            return word, statement
        alias = self.free_name(f"_{word}").replace("__", "_")
        return alias, f"{statement} as {alias}"

    def _is_starred_otherwise(self, word: str) -> bool:
        """`from time import *` binds `time` to a function."""
        return word != "torch" and bool(self._module.star_imports)


def _is_variable(node: ast.AST) -> bool:
    return isinstance(node, ast.Name | ast.arg | ast.alias | Function | ast.ClassDef)


def _binds_otherwise(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.alias):
        return not node.asname and imported_name(node) != name
    return _is_variable(node) and not isinstance(getattr(node, "ctx", None), ast.Load)


def _imports(statement: ast.stmt) -> bool:
    """An import, or a `try` or an `if` that starts with one."""
    if isinstance(statement, ast.Try | ast.If):
        is_main = isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)
        return not is_main and _imports(statement.body[0])
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _must_come_first(statement: ast.stmt) -> bool:
    return (
        isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    ) or getattr(statement, "module", "") == "__future__"
