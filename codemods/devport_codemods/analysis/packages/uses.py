"""The uses of a package or an extension that needs a GPU."""

import ast
import builtins
import os
from collections.abc import Iterator
from typing import NamedTuple

from devport.index.packaging import is_library
from devport.index.project import Project
from devport.semantic.bindings import assigned_targets
from devport.semantic.names import argument, imported_name, qualified, text_of
from devport.semantic.summary import ModuleSummary, Role
from devport.syntax.tree import Module, ancestors, module_of, parent, scope_of, walk
from devport_codemods.analysis.extensions.builds import built_extensions, extension_imported_by
from devport_codemods.analysis.packages.namesakes import may_be_own
from devport_codemods.analysis.syntax import full_name_of, lookup, of_type, reads_among
from devport_codemods.analysis.values.installed import package_imported_by
from devport_codemods.analysis.values.interpreter import AbstractInterpreter
from devport_codemods.data.gpu_packages import importable_package
from devport_codemods.templates.fallback_table import fallbacks_for

WHEN_ABSENT = ({"NameError", "TypeError", "AttributeError"},)
# An import, or a call that compiles an extension.
Source = ast.alias | ast.Call


class Use(NamedTuple):
    source: Source
    word: str  # to which the source binds it
    root: ast.expr  # a read of that
    members: tuple[str, ...]  # as many of those after it as a fallback replaces, or else all
    node: ast.expr  # the root with these members
    name: str  # in full

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]


class PackageUses:
    def __init__(self, path: str, interpreter: AbstractInterpreter) -> None:
        self._path, self._project = path, interpreter.project
        self._symbols, self._flow = interpreter.symbols, interpreter.flow
        self._runs = interpreter.reach.runs_in_its_function

    @property
    def truncations(self) -> int:
        """How often the trail of a value has been given up."""
        return self._flow.truncations

    def package_of(self, source: ast.AST) -> str:
        """Nothing if the project has a Python module of that name."""
        if not isinstance(source, ast.alias):
            return ""
        if extension := extension_imported_by(source, self._project):
            return extension.name
        package, path = package_imported_by(source, self._project), self._path
        if not package and not is_library(self._project, path):
            package = importable_package(full_name_of(source))
        if not package or may_be_own(source, self._project, self._flow, self._runs):
            return ""
        top = self._project.locate(package, path)
        if top and self._is_hidden(top, module_of(source)):
            return package
        return package if {top, *self._project.files_imported_by(source)} <= {None, path} else ""

    def _is_hidden(self, home: str, importer: Module) -> bool:
        """Inside a package, as `ops/triton` is, only a script beside it finds it by that name."""
        folder = os.path.dirname(home.removesuffix(f"{os.sep}__init__.py"))
        is_beside = importer.has_main and os.path.dirname(importer.path) == folder
        is_inner = self._project.finder.is_package(folder) and folder != self._project.root
        return is_inner and not is_beside

    def imports_behind(self, name: ast.Name) -> list[ast.alias]:
        bindings = lookup(name)
        stars = module_of(name).star_imports
        if not bindings and not hasattr(builtins, name.id) and not name.id.startswith("__"):
            found = list(filter(self.package_of, stars))
            is_known = any(fallbacks_for(source_name(star, name.id)) for star in found)
            return found if is_known or found == stars else []
        return list(filter(self.package_of, of_type(ast.alias, bindings)))

    def uses_of(self, source: Source) -> list[Use]:
        """In other files too, but not within a Triton kernel, whose body Python never runs."""
        if isinstance(source, ast.Call):
            return list(self._of_load(source))
        module, word = module_of(source), bound_name(source)
        nodes = walk(module.tree) if word == "*" else module.mentions(word)
        reads = (read for read in reads_among(nodes) if source in self.imports_behind(read))
        own = [use_at(read, source, read.id) for read in reads]
        elsewhere = [use_at(read, source, word) for read in self._reads_elsewhere(source)]
        held = [other for use in own for other in self._through_holders(use)]
        return [use for use in [*own, *elsewhere, *held] if not _is_in_kernel(use.root)]

    def _through_holders(self, use: Use) -> list[Use]:
        """As `self.ops` in `self.ops.gather(x)`, after `self.ops = pointnet2_utils`."""
        if use.members or fallbacks_for(use.name) or not assigned_targets(use.node):
            return []
        holders = self._flow.aliases(use.node, lambda _: True)
        found = (use_at(node, use.source, use.word) for node in holders if node is not use.node)
        return [held for held in found if held.members and fallbacks_for(held.name)]

    def is_exported(self, alias: ast.alias) -> bool:
        """Whether another file may take the name from this one."""
        module = module_of(alias)
        if scope_of(alias) is not module.scope or alias.name == "*":
            return False
        return module.path.endswith("__init__.py") or any(self._takers(module, bound_name(alias)))

    def _takers(self, module: Module, word: str) -> Iterator[ast.AST]:
        others = self._symbols.users_of_global(module.path, word)
        modules = self._project.modules(others)
        mentions = (node for module in modules for node in module.mentions(word))
        return filter(self._is_taken_from_the_project, mentions)

    def _is_taken_from_the_project(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Name):
            return bool(module_of(node).star_imports) and not lookup(node)
        name = imported_name(node) if isinstance(node, ast.alias) else qualified(node)
        return self._symbols.origin_of(name, module_of(node)) is not None

    def _reads_elsewhere(self, alias: ast.alias) -> Iterator[ast.expr]:
        module, word = module_of(alias), bound_name(alias)
        is_global = scope_of(alias) is module.scope and word != "*"
        for taker in self._takers(module, word) if is_global else ():
            if isinstance(taker, ast.alias):
                names = module_of(taker).mentions(bound_name(taker))
                yield from (name for name in of_type(ast.Name, names) if taker in lookup(name))
            elif isinstance(taker, ast.expr):
                yield taker

    def _of_load(self, load: ast.Call) -> Iterator[Use]:
        targets = list(of_type(ast.Name, assigned_targets(load)))
        found = list(self._flow.aliases(load, lambda _: True))
        # The flow ends at a branch that is not taken, as the one with `load` is after a port.
        holder = parent(load) if isinstance(parent(load), ast.IfExp) else load
        targets += list(of_type(ast.Name, assigned_targets(holder)))
        for target in targets:
            found += of_type(ast.Name, module_of(target).mentions(target.id))
        for root in dict.fromkeys(found):
            if isinstance(parent(root), ast.Attribute):
                yield use_at(root, load, targets[0].id if targets else "")


def extension_words(project: Project, summary: ModuleSummary) -> list[str]:
    """The words of a file that may import the project's own extensions, FSDP or `load`."""
    words = (extension.name.rpartition(".")[2] for extension in built_extensions(project))
    found = [word for word in (*words, "fsdp") if summary.has(word, Role.IMPORTED)]
    return [*found, "load", "load_inline"] if summary.has("cpp_extension") else found


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def source_name(source: Source, word: str) -> str:
    """The full name of what it binds to this word."""
    if isinstance(source, ast.alias):
        return imported_name(source).replace("*", word)
    return text_of(argument(source, "name", 0)) or "extension"


def use_at(root: ast.expr, source: Source, word: str) -> Use:
    node, members, name = root, list[str](), source_name(source, word)
    while not fallbacks_for(name) and isinstance(holder := parent(node), ast.Attribute):
        node, name = holder, f"{name}.{holder.attr}"
        members.append(holder.attr)
    return Use(source, word, root, tuple(members), node, name)


def _is_in_kernel(node: ast.AST) -> bool:
    for outer in ancestors(node):
        marks = getattr(parent(outer), "decorator_list", [])
        is_kernel = any(qualified(getattr(mark, "func", mark)) == "triton.jit" for mark in marks)
        if is_kernel and isinstance(outer, ast.stmt):
            return True
    return False
