"""Whether it is PyTorch that a call gives its device to."""

import ast
import sys
from collections.abc import Iterator
from enum import Enum, auto
from functools import partial

from devport.environment.requirements import is_required
from devport.index.definitions import ReachingDefinitions
from devport.index.modules import packages_of
from devport.index.solver import Memo, Solver
from devport.semantic.calls import is_self
from devport.semantic.names import called_word, imported_name, method_of
from devport.semantic.summary import Role
from devport.syntax.tree import ancestors, module_of, scope_of, statement_of
from devport_codemods.data import packages

MOVES = ("cuda", "cpu", "to", "to_empty", "pin_memory", "record_stream", "get_device")
MAX_HOPS = 3


class Framework(Enum):
    TORCH = auto()
    UNSURE = auto()
    OTHER = auto()


TORCH = r"\w*torch\w*"


class Frameworks:
    """This tells PyTorch's calls from those of other libraries that look alike."""

    def __init__(self, reaching: ReachingDefinitions, solver: Solver, has_run_torch: bool) -> None:
        self._reaching = reaching
        self._symbols = reaching.symbols
        self._project = reaching.project
        self._has_run_torch = has_run_torch
        self._packages = Memo[tuple[ast.expr, int], frozenset[str]](
            solver, lambda place: frozenset(self._find_packages(*place))
        )

    def uses_torch(self, path: str) -> bool:
        """Whether the file's program, its requirements or a run of it show torch."""

        def look() -> bool:
            project = self._project
            is_installed = project.summary(path).has("install", Role.TEXT)
            if is_installed and project.has_match(path, TORCH, Role.TEXT):
                return True
            program = project.program_of(path)
            return bool(
                program.matching(TORCH, Role.PACKAGE)
                or program.matching("|".join(sorted(packages.BUILT_ON_TORCH)), Role.PACKAGE)
                or is_required(project, "(?:py)?torch")
            )

        return self._has_run_torch or self._project.fact(("uses torch", path), look)

    def of(self, call: ast.Call) -> Framework:
        path, method = module_of(call).path, method_of(call)
        is_move = method is not None and method[1] in MOVES
        found = set(self._packages((method[0] if method else call.func, MAX_HOPS)))
        if any(map(_is_torch, found)):
            is_shared = found & packages.WITH_OWN_MOVES
            return Framework.UNSURE if is_shared else Framework.TORCH
        if not self.uses_torch(path):
            is_own = self._project.program_of(path).defines(called_word(call))
            is_open = is_move and not (found or is_own or self._has_look_alike(path))
            return Framework.TORCH if is_open else Framework.OTHER
        found -= packages.WITHOUT_MOVES if is_move else set()
        if found & (packages.WITH_OWN_MOVES if is_move else packages.WITH_OWN_DEVICES):
            return Framework.OTHER if len(found) == 1 else Framework.UNSURE
        if not found and is_move and self._has_look_alike(path):
            imports = partial(self._project.has_match, path, role=Role.PACKAGE)
            is_theirs = any(map(imports, packages.LOOK_ALIKES)) and not imports(TORCH)
            return Framework.OTHER if is_theirs else Framework.UNSURE
        return Framework.UNSURE if found else Framework.TORCH

    def _has_look_alike(self, path: str) -> bool:
        program = self._project.program_of(path)
        return bool(program.mentioning(*packages.LOOK_ALIKES, role=Role.PACKAGE))

    def _find_packages(self, node: ast.expr, hops: int) -> Iterator[str]:
        """The installed packages that may have made this value, or a base of its class."""
        for root in [node] if is_self(node) else self._reaching.roots(node) or [node]:
            for class_ in self._reaching.classes_of(root):
                bases = self._symbols.bases(class_)
                yield from filter(None, (self._package_named_by(_start_of(base)) for base in bases))
            loop = statement_of(root)
            is_item = isinstance(loop, ast.For) and loop.target in ancestors(root)
            # Where there is torch, what a package yields to a loop is most often a loader's batch.
            is_looked_into = is_item and not self.uses_torch(module_of(root).path)
            start = _start_of(loop.iter if isinstance(loop, ast.For) and is_looked_into else root)
            if package := self._package_named_by(start):
                yield package
            elif hops and start is not root and isinstance(start, ast.Name) and not is_self(start):
                yield from self._packages((start, hops - 1))

    def _package_named_by(self, node: ast.AST) -> str:
        bindings = scope_of(node).lookup(node.id) if isinstance(node, ast.Name) else []
        if not bindings or not isinstance(bindings[0], ast.alias):
            return ""
        name, path = imported_name(bindings[0]), module_of(node).path
        package = name.partition(".")[0]
        if not package or package in sys.stdlib_module_names or _is_torch(package):
            return package if _is_torch(package) else ""
        finder, whole = self._project.finder, bindings[0].name
        modules = (*packages_of(name), *packages_of(whole))
        is_own = any(finder.candidates(module, path) for module in modules)
        return "" if is_own else package


def _is_torch(package: str) -> bool:
    return "torch" in package or package in packages.BUILT_ON_TORCH


def _start_of(node: ast.AST) -> ast.AST:
    """`a` in `a.b(c)[d]`."""
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node
