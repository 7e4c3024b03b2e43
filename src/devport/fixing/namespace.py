"""Adding imports and definitions to a file: which names are free, and where they may stand."""

import ast
import re
import sys
from functools import cached_property

from devport.context import Context
from devport.errors import CannotFix
from devport.fixing.edits import Define, Edit, Prepend, import_statement, stands_alone
from devport.fixing.header import Header
from devport.index.exposure import (
    ANY_NAME,
    Listed,
    binds_at_run_time,
    handling_of,
    lists_locals,
    star_importers,
)
from devport.index.symbols import Symbols
from devport.semantic.names import imported_name
from devport.syntax.magics import enclosure_of, is_seen_from
from devport.syntax.tree import (
    Function,
    Module,
    Scope,
    ancestors,
    block_of,
    function_of,
    last_identifier,
    module_of,
    parent,
    scope_of,
    start_of,
    statement_of,
    walk,
)

NO_ROOM = "it needs a helper, and any new name here would be listed, timed or written to a file"


class Namespace:
    """This adds imports and definitions to a file without changing what a name means."""

    def __init__(self, context: Context) -> None:
        self._module = context.module
        self._project = context.project
        self.header = Header(self._module)
        self.symbols = Symbols(context.project, external=frozenset())
        self._is_taken: dict[str, bool] = {}
        self._is_rebound: dict[str, bool] = {}
        self._imports: dict[Scope, dict[str, list[tuple[str, ast.alias]]]] = {}

    def is_closed(self, use: ast.AST) -> bool:
        """Whether nothing that `use` needs may be added to the top level."""
        return not self.header.has_room_for(use) or self._listed is Listed.ALL

    def free_name(self, *wanted: str) -> str:
        """The first of these that means nothing in the file, nor to those who import it all."""
        private = [f"_{name}" for name in wanted]
        private += [f"_{wanted[0]}_{number}" for number in range(2, 99)]
        is_exposed = self._listed is Listed.PUBLIC or self._has_unseen_globals
        return next(filter(self._is_free, private if is_exposed else [*wanted, *private]))

    def is_settled(self, name: str, use: ast.AST) -> bool:
        """Whether the name has one binding, which has surely run by the time of the use."""
        scope = scope_of(use)
        bindings = scope.lookup(name)
        statements = set(map(_whole_statement, bindings))
        if len(statements) != 1 or not is_seen_from(bindings[0], use, self._module.source):
            return False
        if scope.owner(name) is self._module.scope:
            stars = self._module.star_imports
            may_be_replaced = self._has_unseen_globals or any(
                start_of(star) > start_of(bindings[0]) for star in stars
            )
            if name in self._assigned or (may_be_replaced and not name.startswith("_")):
                return False
        return has_run_before(statements.pop(), use)

    def is_builtin(self, name: str, use: ast.AST | None) -> bool:
        """Whether a builtin's name still means that at `use`, or else at the top level."""
        scope, module = scope_of(use) if use else self._module.scope, self._module
        return not scope.lookup(name) and not any(self.symbols.exporters(name, module))

    def define(self, code: str, use: ast.AST) -> Edit:
        """A function or a class, at the top of the file or else of the function that uses it."""
        if not self.is_closed(use):
            return Define(self.header.anchor(use), code)
        if first := _opening_of(function_of(use)):
            return Prepend(first, code)
        raise CannotFix(NO_ROOM)

    def import_at(self, name: str, use: ast.AST, is_local: bool) -> tuple[str, list[Edit]]:
        """A word for the module or object `name` at `use`, and the import that this takes."""
        if word := self.imported_as(name, use):
            return word, []
        word, statement = self._new_import(name)
        owner = scope_of(use).owner(word)
        is_shadowed = owner is not None and owner is not self._module.scope
        if is_shadowed or is_local or self.is_closed(use):
            if first := _opening_of(owner.node if owner and is_shadowed else function_of(use)):
                return word, [Prepend(first, statement)]
            if is_shadowed or self.is_closed(use):
                return _imported_inline(name), []
        return self._added_to_header(name, use)

    def imported_as(self, name: str, use: ast.AST) -> str | None:
        scope = scope_of(use)
        for visible in filter(None, (scope, scope.outer, self._module.scope)):
            for word, alias in self._imported_in(visible).get(name, []):
                if scope.owner(word) is visible and _is_in_force(alias, word, use):
                    return word
        return None

    def import_above(self, name: str, use: ast.AST) -> tuple[str, list[Edit]]:
        """The same for a new definition, which `define` puts above `use`."""
        if self.is_closed(use):
            return self.import_at(name, use, is_local=True)
        anchor = self.header.anchor(use)
        for word, alias in self._imported_in(self._module.scope).get(name, []):
            if anchor and alias.lineno <= (anchor.end_lineno or 0) and always_runs(alias):
                return word, []
        return self._added_to_header(name, use)

    def _added_to_header(self, name: str, use: ast.AST) -> tuple[str, list[Edit]]:
        anchor, (word, statement) = self.header.anchor(use), self._new_import(name)
        if name in sys.stdlib_module_names and anchor:
            anchor = self.header.among_standard_imports(anchor)
        return word, [Define(anchor, statement)]

    def always_imports(self, package: str) -> bool:
        """Whether importing the file imports the package, or one whose name starts alike."""
        found = self._imported_in(self._module.scope).items()
        matching = (aliases for name, aliases in found if name.startswith(package))
        return any(always_runs(alias) for aliases in matching for _, alias in aliases)

    def _imported_in(self, scope: Scope) -> dict[str, list[tuple[str, ast.alias]]]:
        """By full name, the words that stand for nothing else, but in an `except` clause."""
        if scope not in self._imports:
            found = self._imports[scope] = {}
            for word, bindings in scope.bindings.items():
                usual = [
                    binding
                    for binding in bindings
                    if not isinstance(parent(statement_of(binding)), ast.ExceptHandler)
                ]
                aliases = [binding for binding in usual if isinstance(binding, ast.alias)]
                if len(aliases) == len(usual) and (
                    len(set(map(imported_name, aliases))) == 1 or word == "*"
                ):
                    for alias in aliases:
                        found.setdefault(imported_name(alias), []).append((word, alias))
        return self._imports[scope]

    def _new_import(self, name: str) -> tuple[str, str]:
        word, statement = name.rpartition(".")[2], import_statement(name)
        if name not in self._is_rebound:
            # `from time import *` would bind `time` to a function, and many a star brings that.
            may_be_starred = word == "time" and bool(self._module.star_imports)
            others = (_binds_otherwise(node, name) for node in self._module.mentions(word))
            is_exposed = self._listed is Listed.PUBLIC or any(
                _binds_otherwise(binding, name)
                for importer in self._star_importers_naming(word)
                for binding in importer.scope.bindings.get(word, [])
            )
            is_alias = any(
                alias.name.rpartition(".")[2] != word for alias in self._renamed_to(word)
            )
            self._is_rebound[name] = may_be_starred or any(others) or is_exposed or is_alias
        if not self._is_rebound[name]:
            return word, statement
        alias = next(option for option in (f"_{word}", f"_{word}_") if self._is_free(option))
        return alias, f"{statement} as {alias}"

    def _is_free(self, name: str) -> bool:
        if name not in self._is_taken:
            module = self._module
            self._is_taken[name] = (
                any(map(_is_variable, module.mentions(name)))
                or bool(self._renamed_to(name))
                or any(handler.name == name for handler in module.nodes[ast.ExceptHandler])
                or any(re.search(rf"[${{]{name}\b", text) for _, text in module.source.magics())
                or any(self.symbols.exporters(name, module))
                or name in self._assigned
                or any(self._would_lose(name, user) for user in self._star_importers_naming(name))
            )
        return not self._is_taken[name]

    def _star_importers_naming(self, word: str) -> list[Module]:
        paths = [] if word.startswith("_") else star_importers(self._project, self._module.path)
        modules = self._project.modules(paths)
        return [module for module in modules if module.has(word) or module.star_imports[1:]]

    def _renamed_to(self, word: str) -> list[ast.alias]:
        return [alias for alias in self._module.nodes[ast.alias] if alias.asname == word]

    def _would_lose(self, name: str, importer: Module) -> bool:
        """Whether a file that imports all of this one has the name from elsewhere by then."""
        last = max(map(start_of, importer.star_imports), default=(0, 0))
        if bindings := importer.scope.bindings.get(name):
            return start_of(bindings[0]) < last
        reads = (node for node in importer.mentions(name) if isinstance(node, ast.Name))
        is_read = any(not scope_of(read).lookup(name) for read in reads)
        return is_read or any(self.symbols.exporters(name, importer))

    @cached_property
    def _listed(self) -> Listed:
        others = star_importers(self._project, self._module.path)
        is_passed_on = any(handling_of(self._project, path).listed for path in others)
        own = handling_of(self._project, self._module.path).listed
        return max(own, Listed.PUBLIC if is_passed_on else Listed.NONE)

    @property
    def _assigned(self) -> frozenset[str]:
        return handling_of(self._project, self._module.path).assigned

    @cached_property
    def _has_unseen_globals(self) -> bool:
        """Code run by `exec`, a late star import or a `setattr` may bind any common name."""
        header_end = max((statement.lineno for statement in self.header.statements), default=0)
        is_late = any(star.lineno > header_end for star in self._module.star_imports)
        return is_late or binds_at_run_time(self._module) or ANY_NAME in self._assigned


def has_run_before(statement: ast.stmt, use: ast.AST) -> bool:
    block, index = block_of(statement)
    blocks = (block_of(outer) for outer in ancestors(use) if isinstance(outer, ast.stmt))
    return any(other is block and position > index for other, position in blocks)


def always_runs(alias: ast.alias) -> bool:
    """At the top level, or in a `try` there that gives up if the import fails."""
    holder, module = parent(parent(alias)), module_of(alias)
    if isinstance(holder, ast.Try) and all(
        isinstance(handler.body[-1], ast.Raise) for handler in holder.handlers
    ):
        holder = parent(holder)
    return holder is module.tree and not enclosure_of(alias, module.source)


def _whole_statement(binding: ast.AST) -> ast.stmt:
    """The two imports under `if __package__:` count as one."""
    statement = statement_of(binding)
    choice = parent(statement)
    if not isinstance(choice, ast.If) or not choice.orelse:
        return statement
    return choice if "__package__" in map(last_identifier, walk(choice.test)) else statement


def _opening_of(function: ast.AST | None) -> ast.stmt | None:
    """The statement before which a function can be given a new local name."""
    if not isinstance(function, Function) or lists_locals(function):
        return None
    first = function.body[0 if ast.get_docstring(function) is None else 1]
    return first if stands_alone(first) else None


def _imported_inline(name: str) -> str:
    package, _, word = name.rpartition(".")
    if not package:
        return f'__import__("{name}")'
    return f'__import__("{package}", fromlist=["{word}"]).{word}'


def _is_in_force(alias: ast.alias, word: str, use: ast.AST) -> bool:
    statement, module, function = parent(alias), module_of(use), function_of(use)
    holder = parent(statement)
    if not is_seen_from(alias, use, module.source):
        return False
    is_tried = isinstance(holder, ast.Try) and has_run_before(holder, use)
    if is_tried or has_run_before(statement, use):
        return True
    if isinstance(holder, ast.If) and "TYPE_CHECKING" in ast.unparse(holder.test):
        return False
    # If the function needs the name anyway, its callers have bound it.
    is_outer = function is not None and function is not function_of(alias)
    reads = module.mentions(word, function) if is_outer else []
    return any(isinstance(read, ast.Name) and function_of(read) is function for read in reads)


def _is_variable(node: ast.AST) -> bool:
    return isinstance(node, ast.Name | ast.arg | ast.alias | Function | ast.ClassDef)


def _binds_otherwise(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.alias):
        return not node.asname and imported_name(node) != name
    return _is_variable(node) and not isinstance(getattr(node, "ctx", None), ast.Load)
