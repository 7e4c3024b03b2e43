"""Adding imports and definitions to a file: which names are free, and where they may stand."""

import ast
import re
import sys
from functools import cached_property

from devport.context import Context
from devport.errors import CannotFix
from devport.fixing.edits import Define, Edit, Prepend, stands_alone
from devport.index.modules import module_name
from devport.index.symbols import Symbols
from devport.semantic.names import imported_name
from devport.syntax.tree import (
    Function,
    Scope,
    block_of,
    first_line,
    function_of,
    lineage,
    parent,
    scope_of,
    start_of,
    statement_of,
    top_statement_of,
)

SET_UP = re.compile(rb"sys\.path|os\.environ|os\.putenv|os\.chdir|\w+\.use\(|__\w+__ *=")
BINDS_AT_RUN_TIME = re.compile(rb"globals\(\)|exec\((?<![\w.]exec\()")


class Namespace:
    def __init__(self, context: Context) -> None:
        self._module = context.module
        self._project = context.project
        self._symbols = Symbols(context.project, external=frozenset())
        self._is_taken: dict[str, bool] = {}
        self._is_rebound: dict[str, bool] = {}
        self._imports: dict[Scope, dict[str, list[tuple[str, ast.alias]]]] = {}

    def free_name(self, *wanted: str) -> str:
        """The first of these that means nothing in the file, nor to those who import it all."""
        private = [f"_{name}" for name in wanted] + [f"_{wanted[0]}_{n}" for n in range(2, 99)]
        is_exposed = self._is_star_imported or self._has_unseen_globals
        return next(n for n in (private if is_exposed else [*wanted, *private]) if self._is_free(n))

    def is_settled(self, name: str, use: ast.AST) -> bool:
        """Whether the name has one binding, which has surely run by the time of the use."""
        scope = scope_of(use)
        if len(bindings := scope.lookup(name)) != 1:
            return False
        if scope.owner(name) is self._module.scope and not name.startswith("_"):
            stars = self._module.star_imports
            if self._has_unseen_globals or any(start_of(s) > start_of(bindings[0]) for s in stars):
                return False
        block, index = block_of(statement_of(bindings[0]))
        places = (block_of(each) for each in lineage(use) if isinstance(each, ast.stmt))
        return any(other is block and position > index for other, position in places)

    def anchor(self, use: ast.AST) -> ast.stmt | None:
        """The statement after which a definition goes that `use` needs."""
        line, body = first_line(top_statement_of(use)), self._module.tree.body
        earlier = [each for each in self._header if (each.end_lineno or 0) < line]
        if any(map(_must_come_first, self._header[len(earlier) :])):
            raise CannotFix("it shares a line with a statement that must come first")
        anchor = earlier[-1] if earlier else None
        while anchor and (following := body[block_of(anchor)[1] + 1]).lineno == anchor.end_lineno:
            anchor = following
        return anchor

    def import_at(self, name: str, use: ast.AST, is_local: bool) -> tuple[str, list[Edit]]:
        """A word for the module or object `name` at `use`, and the import that this takes."""
        scope = scope_of(use)
        for each in filter(None, (scope, scope.outer, self._module.scope)):
            for word, alias in self._imported_in(each).get(name, []):
                if scope.owner(word) is each and _is_in_force(alias, use):
                    return word, []
        if is_local and isinstance(function := function_of(use), Function):
            first = function.body[ast.get_docstring(function) is not None]
            if stands_alone(first):
                word, statement = self._new_import(name)
                return word, [Prepend(first, statement)]
        return self.import_above(name, use)

    def import_above(self, name: str, use: ast.AST) -> tuple[str, list[Edit]]:
        """The same for a new definition at the top of the file."""
        anchor, top = self.anchor(use), self._module.scope
        for word, alias in self._imported_in(top).get(name, []):
            is_above = anchor is not None and alias.lineno <= (anchor.end_lineno or 0)
            if is_above and _always_runs(alias) and scope_of(use).owner(word) is top:
                return word, []
        word, statement = self._new_import(name)
        if name in sys.stdlib_module_names and anchor:
            standard = (s for s in self._header if s.lineno <= anchor.lineno and _is_standard(s))
            anchor = max(filter(stands_alone, standard), key=start_of, default=anchor)
        return word, [Define(anchor, statement)]

    def always_imports(self, package: str) -> bool:
        """Whether importing the file imports the package, or one whose name starts alike."""
        found = self._imported_in(self._module.scope).items()
        matching = (aliases for name, aliases in found if name.startswith(package))
        return any(_always_runs(alias) for aliases in matching for _, alias in aliases)

    def _imported_in(self, scope: Scope) -> dict[str, list[tuple[str, ast.alias]]]:
        """By full name, the words that stand for nothing else, but in an `except` clause."""
        if scope not in self._imports:
            found = self._imports[scope] = {}
            for word, bindings in scope.bindings.items():
                usual = [
                    b
                    for b in bindings
                    if not isinstance(parent(statement_of(b)), ast.ExceptHandler)
                ]
                aliases = [each for each in usual if isinstance(each, ast.alias)]
                if len(aliases) == len(usual) and (
                    len(set(map(imported_name, aliases))) == 1 or word == "*"
                ):
                    for alias in aliases:
                        found.setdefault(imported_name(alias), []).append((word, alias))
        return self._imports[scope]

    def _new_import(self, name: str) -> tuple[str, str]:
        package, _, word = name.rpartition(".")
        statement = f"from {package} import {word}" if package else f"import {word}"
        if name not in self._is_rebound:
            # `from time import *` would bind `time` to a function, and many a star brings that.
            may_be_starred = word == "time" and bool(self._module.star_imports)
            others = (_binds_otherwise(each, name) for each in self._module.mentions(word))
            self._is_rebound[name] = may_be_starred or any(others)
        if not self._is_rebound[name]:
            return word, statement
        alias = next(each for each in (f"_{word}", f"_{word}_") if self._is_free(each))
        return alias, f"{statement} as {alias}"

    def _is_free(self, name: str) -> bool:
        if name not in self._is_taken:
            module = self._module
            is_variable = any(map(_is_variable, module.mentions(name)))
            is_aliased = re.search(rf"as {name}\b|[$]{name}\b".encode(), module.source.text)
            is_starred = any(self._symbols.exporters(name, module))
            self._is_taken[name] = is_variable or bool(is_aliased) or is_starred
        return not self._is_taken[name]

    @cached_property
    def _has_unseen_globals(self) -> bool:
        """Code run by `exec`, or a late star import, may bind any common name."""
        header_end = self._header[-1].lineno if self._header else 0
        is_late = any(star.lineno > header_end for star in self._module.star_imports)
        return is_late or bool(BINDS_AT_RUN_TIME.search(self._module.source.code))

    @cached_property
    def _is_star_imported(self) -> bool:
        star = rf"\b{re.escape(module_name(self._module.path))}\s+import\s+\*".encode()
        importers = self._project.importers(self._module.path)
        return any(re.search(star, self._project.text(path)) for path in importers)

    @cached_property
    def _header(self) -> list[ast.stmt]:
        """The docstring, the imports and the set-up beside them, up to the first definition."""
        found: list[ast.stmt] = []
        for index, statement in enumerate(self._module.tree.body):
            if isinstance(statement, Function | ast.ClassDef) and any(map(_imports, found)):
                break
            is_docstring = index == 0 and ast.get_docstring(self._module.tree) is not None
            is_adjacent = not found or block_of(found[-1])[1] == index - 1
            is_set_up = is_adjacent and SET_UP.match(self._module.source.of(statement))
            if is_docstring or is_set_up or _imports(statement):
                found.append(statement)
        return found


def _always_runs(alias: ast.alias) -> bool:
    """At the top level, or in a `try` there that gives up if the import fails."""
    holder = parent(parent(alias))
    if isinstance(holder, ast.Try) and all(
        isinstance(h.body[-1], ast.Raise) for h in holder.handlers
    ):
        holder = parent(holder)
    return isinstance(holder, ast.Module)


def _is_in_force(alias: ast.alias, use: ast.AST) -> bool:
    holder = parent(parent(alias))
    if isinstance(holder, ast.If) and "TYPE_CHECKING" in ast.unparse(holder.test):
        return False
    if function_of(use) is not function_of(alias):
        return True
    is_sure = holder is scope_of(alias).node or isinstance(holder, ast.Try)
    return start_of(alias) < start_of(use) and (is_sure or holder in lineage(use))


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


def _is_standard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import) and statement.names[0].name in sys.stdlib_module_names


def _must_come_first(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or getattr(statement, "module", "") == "__future__"
