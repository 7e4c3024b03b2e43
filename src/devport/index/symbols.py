"""Functions, classes and modules: what a name refers to, and who refers to it."""

import ast
import builtins
from collections.abc import Iterator

from devport.index.modules import module_name, packages_of
from devport.index.project import Project, lasting
from devport.index.solver import Query, Solver
from devport.semantic.calls import deferred_call, is_method, is_self
from devport.semantic.names import call_of, called_word, imported_name, qualified
from devport.semantic.summary import Role
from devport.syntax.tree import (
    Function,
    Module,
    class_of,
    inner_scope,
    last_identifier,
    module_of,
    parent,
    scope_of,
)

MAX_HOPS = 6
MAX_DEFINERS = 3  # a method that more files define cannot be known by its name


class Symbols:
    """This resolves names to declarations across files, and finds the references to them."""

    def __init__(self, project: Project, external: frozenset[str]) -> None:
        self.project = project
        self._external = external
        self._references: dict[tuple[Module, ast.AST], list[ast.expr]] = {}
        self._files: dict[ast.AST, list[str]] = {}
        self._orders: dict[ast.ClassDef, list[ast.ClassDef]] = {}
        self.declarations = Query[ast.AST, list[ast.AST]](Solver(), self._declarations, [])

    def afresh(self) -> "Symbols":
        """For a fact that other files share: a remembered answer would not note its inputs."""
        return Symbols(self.project, self._external)

    def is_external(self, node: ast.AST) -> bool:
        return qualified(node).partition(".")[0] in self._external

    def origin_of(self, name: str, importer: Module) -> tuple[str, str] | None:
        is_external = name.partition(".")[0] in self._external
        return None if is_external else origin_of(self.project, name, importer.path)

    def exporters(self, word: str, module: Module, hops: int = MAX_HOPS) -> Iterator[Module]:
        """The module that really binds `word`, following imports of it and star imports."""
        bindings = module.scope.bindings.get(word, [])
        aliases = [node for node in bindings if isinstance(node, ast.alias) and not node.asname]
        if len(aliases) < len(bindings):
            yield module
            return
        for alias in (aliases or reversed(module.star_imports)) if hops else ():
            origin = self.origin_of(imported_name(alias), module)
            if origin and any(self.project.has_word(origin[0], name) for name in (word, "*")):
                for source in self.project.modules(origin[:1]):
                    yield from self.exporters(word, source, hops - 1)

    def _declarations(self, node: ast.AST) -> list[ast.AST]:
        """The `def` and `class` statements that a name, or a method of `self`, refers to."""
        bindings = self._bindings(node)
        return [binding for binding in bindings if isinstance(binding, Function | ast.ClassDef)]

    def _bindings(self, node: ast.AST) -> list[ast.AST]:
        if isinstance(node, ast.Name):
            local = scope_of(node).lookup(node.id)
            if local and not any(isinstance(binding, ast.alias) for binding in local):
                return local
        if origin := self.global_named_by(node):
            return origin[0].scope.bindings[origin[1]]
        if not isinstance(node, ast.Attribute) or self.is_external(node):
            return []
        if (owner := class_of(node)) and is_self(node.value):
            return self.member(self.mro(owner), node.attr)
        if owner and called_word(node.value) == "super":
            return self.member(self.mro(owner)[1:], node.attr)
        declared = self.declarations(node.value)
        classes = (found for found in declared if isinstance(found, ast.ClassDef))
        return [found for class_ in classes for found in self.member(self.mro(class_), node.attr)]

    def global_named_by(self, node: ast.AST, clue: str = "") -> tuple[Module, str] | None:
        """The global of another file that `node` names, if a word in that file matches `clue`."""
        module = module_of(node)
        if isinstance(node, ast.Name) and not scope_of(node).lookup(node.id):
            return next(((source, node.id) for source in self.exporters(node.id, module)), None)
        name = imported_name(node) if isinstance(node, ast.alias) else qualified(node)
        if not (origin := self.origin_of(name, module)):
            return None
        path, word = origin
        if clue and not (self.project.has_match(path, clue) or path.endswith("__init__.py")):
            return None
        files = self.project.modules([path])
        sources = (source for file in files for source in self.exporters(word, file))
        return next(((source, word) for source in sources), None)

    def mro(self, class_: ast.ClassDef) -> list[ast.ClassDef]:
        """The class and those of its bases that the project defines, in Python's order."""
        if class_ not in self._orders:
            self._orders[class_] = [class_]  # a class may be named like its base
            bases = (found for base in class_.bases for found in self.declarations(base))
            lines = [self.mro(base) for base in bases if isinstance(base, ast.ClassDef)]
            # A base that several share comes after the last of them.
            backwards = dict.fromkeys(base for line in lines[::-1] for base in line[::-1])
            backwards.pop(class_, None)
            self._orders[class_] = [class_, *reversed(backwards)]
        return self._orders[class_]

    def bases(self, class_: ast.ClassDef) -> Iterator[ast.expr]:
        """As they are written, those of its ancestors too."""
        return (base for owner in self.mro(class_) for base in owner.bases)

    def subclasses(self, class_: ast.ClassDef) -> list[ast.ClassDef]:
        """At any depth."""
        classes = [class_]
        for base in classes:
            for module in self.project.modules(self.files_extending(base)):
                parents = map(parent, self.references_in(module, base))
                found = (node for node in parents if isinstance(node, ast.ClassDef))
                classes += [subclass for subclass in found if subclass not in classes]
        return classes[1:]

    def files_extending(self, base: ast.ClassDef) -> list[str]:
        loaders = self.project.loaders_of(module_of(base).path)
        paths = set(loaders.mentioning(base.name, role=Role.BASE))
        return [path for path in self.files_naming(base) if path in paths]

    @staticmethod
    def member(classes: list[ast.ClassDef], word: str) -> list[ast.AST]:
        found = (inner_scope(class_).bindings.get(word) for class_ in classes)
        return next(filter(None, found), [])

    def callees(self, call: ast.Call, guess: bool = True) -> list[Function]:
        """The project's functions that a call may run. A rare method is known by its name."""
        found: list[ast.AST] = []
        for callee in self.declarations(call.func):
            if isinstance(callee, ast.ClassDef):
                found += self.member(self.mro(callee), "__init__")
            else:
                found.append(callee)
        if guess and not found and _is_method_of_unknown(call.func):
            found += self._methods_named(last_identifier(call.func), module_of(call.func))
        return [node for node in found if isinstance(node, Function)]

    def _methods_named(self, word: str, caller: Module) -> list[ast.AST]:
        if any(hasattr(builtin, word) for builtin in (dict, list, str, set)):
            return []
        paths = self.project.program_of(caller.path).mentioning(word, role=Role.FUNCTION)
        modules = self.project.modules(paths if len(paths) <= MAX_DEFINERS else [])
        return [node for module in modules for node in module.mentions(word) if is_method(node)]

    def files_naming(self, declaration: Function | ast.ClassDef) -> list[str]:
        """Its own file first. A method can be called by a file that does not import it."""
        if declaration not in self._files:
            self._files[declaration] = self._find_files(declaration)
        return self._files[declaration]

    def _find_files(self, declaration: Function | ast.ClassDef) -> list[str]:
        own, named = module_of(declaration).path, self.invoked_as(declaration)
        if isinstance(scope_of(declaration).node, Function):
            return [own]
        if scope_of(named) is module_of(named).scope:
            return [own, *self.users_of_global(own, named.name)]
        users = self.project.program_of(own) if is_method(named) else self.project.loaders_of(own)
        return [
            own,
            *(path for path in users.mentioning(named.name, role=Role.ATTRIBUTE) if path != own),
        ]

    def users_of_global(self, path: str, word: str) -> list[str]:
        """The other files in which a name may resolve to it, directly or through a re-export."""
        return _users_of_global(self.project, path, word, " ".join(sorted(self._external)))

    def possible_users(self, path: str, word: str) -> list[str]:
        """Also those that have the word, and could get it in a way that cannot be followed."""
        return _possible_users(self.project, path, word)

    def invoked_as(self, declaration: Function | ast.ClassDef) -> Function | ast.ClassDef:
        """The class for its `__init__`; anything else goes by its own name."""
        is_constructor = declaration.name == "__init__" and is_method(declaration)
        return (is_constructor and class_of(declaration)) or declaration

    def references_in(self, module: Module, declaration: Function | ast.ClassDef) -> list[ast.expr]:
        if (module, declaration) not in self._references:
            found = self._find_references(module, self.invoked_as(declaration))
            self._references[module, declaration] = found
        return self._references[module, declaration]

    def _find_references(self, module: Module, named: Function | ast.ClassDef) -> list[ast.expr]:
        nodes = list(module.mentions(named.name))
        for alias in [node for node in nodes if isinstance(node, ast.alias) and node.asname]:
            nodes += module.mentions(alias.asname or "")
        return [
            node
            for node in nodes
            if isinstance(node, ast.Name | ast.Attribute)
            and isinstance(node.ctx, ast.Load)
            and self._may_refer(node, named)
        ]

    def _may_refer(self, node: ast.expr, declaration: ast.AST) -> bool:
        found = self.declarations(node)
        if (
            declaration in found
            or not is_method(declaration)
            or not isinstance(node, ast.Attribute)
        ):
            return declaration in found
        if is_self(node.value) and (owner := class_of(declaration)) and (reader := class_of(node)):
            return reader in self.mro(owner)
        return not found and _is_method_of_unknown(node)

    def unresolved_in(self, module: Module, word: str) -> list[ast.AST]:
        """What may use a global of this name, as after `exec` or through `getattr`."""
        return [node for node in module.mentions(word) if self._is_unresolved(node)]

    def _is_unresolved(self, node: ast.AST) -> bool:
        module = module_of(node)
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                is_bound = scope_of(node).lookup(name) or hasattr(builtins, name)
                return not (is_bound or self.declarations(node))
            case ast.Attribute(value=holder, ctx=ast.Load()):
                return not (is_self(holder) or self.is_external(node) or self.declarations(node))
            case ast.Subscript(value=holder, ctx=ast.Load()):
                return isinstance(holder, ast.Call)
            case ast.Constant():
                return called_word(parent(node)) == "getattr"
            case ast.alias(asname=renamed):
                is_passed_on = renamed and self.possible_users(module.path, renamed)
                return bool(is_passed_on or module.source.broken_cells)
        return False

    def is_common(self, declaration: Function | ast.ClassDef) -> bool:
        """Whether it is a method whose name is in more files than can be searched."""
        paths = self.files_naming(declaration)
        is_by_name = is_method(self.invoked_as(declaration))
        return is_by_name and not self.project.can_search(paths, paths[0])

    def references(self, declaration: Function | ast.ClassDef) -> list[ast.expr] | None:
        """Every expression that names it. None for a common method, or if a file is broken."""
        paths = self.files_naming(declaration)
        modules = list(self.project.modules([] if self.is_common(declaration) else paths))
        found = [node for module in modules for node in self.references_in(module, declaration)]
        return found if are_whole(modules, paths) else None

    def calls_through(self, reference: ast.expr) -> list[ast.Call]:
        """The call of a reference; for a base class, its subclass's `super().__init__(...)`."""
        if isinstance(subclass := parent(reference), ast.ClassDef):
            chained = (node for node in module_of(subclass).mentions("__init__", subclass))
            calls = [call_of(node) for node in chained if class_of(node) is subclass]
        else:
            calls = [call_of(reference) or deferred_call(reference)]
        return [call for call in calls if call]


def origin_of(project: Project, name: str, importer: str) -> tuple[str, str] | None:
    """The file and the name in it, for a full name such as `..utils.device`."""
    package, _, word = name.rpartition(".")
    if name.startswith(".") and not package.strip("."):
        package += "."
    path = project.locate(package, importer)
    return (path, word) if path else None


@lasting
def _users_of_global(project: Project, defined_in: str, word: str, external: str) -> list[str]:
    loaders, foreign = project.loaders_of(defined_in), external.split()
    if not (naming := set(loaders.mentioning(word)) - {defined_in}):
        return []

    def own_imports(path: str) -> Iterator[str]:
        names = project.summary(path).imports
        return (name for name in names if name.partition(".")[0] not in foreign)

    def takes_it(path: str, exporter: str) -> bool:
        names = (name for name in own_imports(path) if name.endswith((f".{word}", ".*")))
        origins = (origin_of(project, name, path) for name in names)
        paths = (origin[0] for origin in origins if origin)
        return not project.summary(path).parses or exporter in paths

    def has_a_module(path: str) -> bool:
        modules = (module for name in own_imports(path) for module in packages_of(name))
        return any(project.finder.candidates(module, path) for module in modules)

    taking, exporters = set(loaders.mentioning(word, "*", role=Role.TAKEN)), [defined_in]
    for exporter in exporters:
        new = sorted(taking.intersection(project.importers(exporter)).difference(exporters))
        exporters += [path for path in new if takes_it(path, exporter)]
    members = (f"{module_name(exporter)}.{word}" for exporter in exporters)
    reading = filter(has_a_module, loaders.mentioning(*members, role=Role.MEMBER))
    by_name = loaders.mentioning("__import__", role=Role.VALUE)
    return sorted(naming & {*exporters, *reading, *by_name})


@lasting
def _possible_users(project: Project, defined_in: str, word: str) -> list[str]:
    loaders = project.loaders_of(defined_in)
    if not (naming := set(loaders.mentioning(word)) - {defined_in}):
        return []
    passing_on = set(loaders.mentioning(word, "*", role=Role.TAKEN))
    exporters, users = [defined_in], set[str]()
    for exporter in exporters:
        new = set(project.importers(exporter)) - users
        users |= new
        exporters += sorted(new & passing_on)
    # The module itself may be passed on too, under any name.
    reading = naming.intersection(loaders.mentioning(word, role=Role.READ)) - users
    users.update([path for path in reading if not users.isdisjoint(project.imports_of(path))])
    if not naming <= users:
        users.update(loaders.mentioning(*map(module_name, exporters)), loaders.computing_imports())
    return sorted(naming & users)


def _is_method_of_unknown(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and not qualified(node)


def are_whole(modules: list[Module], paths: list[str]) -> bool:
    """Whether all these files parsed."""
    return len(modules) == len(paths)
