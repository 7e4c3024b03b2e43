"""Where a new `torch.cuda.is_available()` would come too early.

The first such call starts the driver. After it, a change of `CUDA_VISIBLE_DEVICES` has no effect,
and a forked child cannot use CUDA. Such a change, or such a fork, is called a *set-up* here.
"""

import ast
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from devport.analysis.branches import conditions_over, loops_around
from devport.analysis.names import argument, called_word, method_of, qualified
from devport.analysis.project import Project
from devport.analysis.symbols import Symbols
from devport.analysis.tree import (
    Function,
    Module,
    function_of,
    module_of,
    parent,
    statement_of,
    walk,
    word_of,
)
from devport.files.discovery import INSTALLED, ancestors

DRIVER_VARIABLE = r"CUDA_(?!HOME|PATH|ROOT|ARCH|VERSION)\w+"
FORKS = ("Process", "Pool", "ProcessPoolExecutor", "fork", "start_processes")
RUNS_IN_POOL = re.compile(r"i?(star)?map\w*|apply\w*|submit")
NEVER_FORKS = re.compile(
    rb"""(get_context|set_start_method)\(\s*(method=)?["'](spawn|forkserver)"""
)
USES_GPU = re.compile(rb"(?i)cuda|device|gpu|torch\.load")
MAX_FUNCTIONS = 40


class Setup(NamedTuple):
    path: str
    function: int  # the first line of the function that holds it; 0 at the top level
    line: int  # its last line, or that of the loop around it
    is_direct: bool  # and not a call that leads to one
    is_prompt: bool  # made before any of the project's modules is imported


class Timing:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._project = symbols.project

    def is_early(self, node: ast.AST) -> bool:
        if function_of(node) is None and self._is_imported_by_strangers(node):
            return True
        return self._precedes_setup(node, getattr(node, "lineno", 0), [])

    def import_may_be_early(self, module: Module, line: int) -> bool:
        """The same for a new line at the top of a module, where any doubt counts."""
        if is_library(self._project, module.path):
            return True
        own = (each for each in self._setups() if each.path == module.path)
        return any(each.function or each.line > line for each in own) or self._follows_import(
            module
        )

    def _is_imported_by_strangers(self, node: ast.AST) -> bool:
        tests = (ast.unparse(each.test) for each in conditions_over(node) if each.holds)
        is_main = any(test == "__name__ == '__main__'" for test in tests)
        return not is_main and is_library(self._project, module_of(node).path)

    def _precedes_setup(self, node: ast.AST, line: int, seen: list[ast.AST]) -> bool:
        setups = self._setups()
        module, function = module_of(node), function_of(node)
        while isinstance(function, ast.Lambda):
            function = function_of(function)
        place = module.path, function.lineno if function else 0
        if any(each[:2] == place and each.line >= line for each in setups):
            return True
        if function is None:
            return self._follows_import(module) and b"__main__" not in module.source.text
        if not setups or function in seen:
            return False
        seen.append(function)
        references = self._symbols.references(function)
        if references is None or len(seen) > MAX_FUNCTIONS:
            return True
        callers = ((each, (statement_of(each).end_lineno or 0) + 1) for each in references)
        return any(self._precedes_setup(each, after, seen) for each, after in callers)

    def _follows_import(self, module: Module) -> bool:
        """Whether a set-up in another file can come after this module is imported."""
        importers = self._project.importers
        return any(
            importers(setup.path)
            or (importers(module.path) and not setup.is_prompt)
            or (not _is_script(module)
            and not setup.is_prompt)
            for setup in self._setups()
            if setup.is_direct and setup.path != module.path
        )

    def _setups(self) -> list[Setup]:
        return self._project.fact("set-ups", lambda: list(self._find_setups()))

    def _find_setups(self) -> Iterator[Setup]:
        project = self._project
        pending = [(node, True) for node in (*self._writes(), *self._forks())]
        lifted = set()
        for node, is_direct in pending:
            function, module = function_of(node), module_of(node)
            line = getattr([statement_of(node), *loops_around(node)][-1], "end_lineno", 0)
            is_prompt = function is None and not _imports_project_before(project, module, line)
            yield Setup(module.path, function.lineno if function else 0, line, is_direct, is_prompt)
            if (
                isinstance(function, Function)
                and function not in lifted
                and len(lifted) < MAX_FUNCTIONS
            ):
                lifted.add(function)
                pending += [(each, False) for each in self._symbols.references(function) or []]

    def _writes(self) -> Iterator[ast.AST]:
        named = self._project.matching("CUDA_", rf"""{DRIVER_VARIABLE}["'= ]""")
        for module in self._project.modules(named):
            magic = re.finditer(rb"%(set_)?env\s+" + DRIVER_VARIABLE.encode(), module.source.text)
            yield from module.statements_on(module.source.line_at(each.start()) for each in magic)
            for node in module.nodes_near(DRIVER_VARIABLE.encode()):
                if re.fullmatch(DRIVER_VARIABLE, word_of(node)):
                    uses = module.mentions(node.id) if isinstance(node, ast.Name) else [node]
                    if isinstance(node, ast.Constant) and isinstance(parent(node), ast.Assign):
                        uses = module.mentions(word_of(parent(node).targets[0]))
                    yield from filter(_is_written_key, uses)

    def _forks(self) -> Iterator[ast.AST]:
        project = self._project
        paths = {
            p
            for word in ("multiprocess", "ProcessPool", "os.fork")
            for p in project.containing(word.encode())
        }
        pattern = rf"\b({'|'.join(FORKS)})\(".encode()
        chosen = (
            p
            for p in sorted(paths)
            if re.search(pattern, text := project.text(p)) and not NEVER_FORKS.search(text)
        )
        for module in project.modules(chosen):
            for node in module.nodes_near(pattern):
                if isinstance(node, ast.Call) and called_word(node) in FORKS:
                    is_harmless = re.search(r"psutil|dummy", qualified(node.func))
                    if not is_harmless and self._may_use_gpu(list(_workers(node))):
                        yield node

    def _may_use_gpu(self, workers: list[ast.expr]) -> bool:
        found = [self._symbols.declarations(each) for each in workers]
        if not found or not all(found):
            return True
        functions = [each for declared in found for each in declared]
        for function in functions:
            if len(functions) > MAX_FUNCTIONS or USES_GPU.search(
                module_of(function).source.of(function)
            ):
                return True
            for node in walk(function):
                callees = (
                    self._symbols.declarations(node.func) or self._symbols.callees(node)
                    if isinstance(node, ast.Call)
                    else []
                )
                functions += [each for each in callees if each not in functions]
        return False


def is_library(project: Project, path: str) -> bool:
    """Whether the file can be installed, and so imported by code that cannot be seen."""
    return project.fact(("library", path), lambda: _is_library(project, path))


def _is_library(project: Project, path: str) -> bool:
    folders = list(ancestors(os.path.dirname(path)))
    if not path.endswith(".py") or os.path.basename(path) in ("setup.py", "__main__.py"):
        return False
    if any(os.path.basename(folder) in INSTALLED for folder in folders):
        return True
    for depth, folder in enumerate(folders):
        if project.is_installable(folder):
            inside = folders[:depth]
            is_packaged = any(
                project.is_package(each) or each.endswith(os.sep + "src") for each in inside
            )
            return (
                is_packaged
                or (b"__main__" not in project.text(path)
                and _is_listed(project, folder, path))
            )
    return False


def _is_listed(project: Project, folder: str, path: str) -> bool:
    """Whether the packaging names this module, or the folder that holds it."""
    top = os.path.relpath(path, folder).split(os.sep)[0].removesuffix(".py")
    quoted = rf"""["']{re.escape(top).replace("_", "[-_]")}["'.*]""".encode()
    files = (os.path.join(folder, name) for name in ("setup.py", "pyproject.toml"))
    return any(re.search(quoted, project.text(each)) for each in files)


def _is_script(module: Module) -> bool:
    return b"__main__" in module.source.text or module.path.endswith(".ipynb")


def _imports_project_before(project: Project, module: Module, line: int) -> bool:
    aliases = (each for found in module.scope.bindings.values() for each in found)
    earlier = (each for each in aliases if isinstance(each, ast.alias) and each.lineno < line)
    return any(project.files_imported_by(each) for each in earlier)


def _is_written_key(key: ast.AST) -> bool:
    holder = parent(key)
    if isinstance(holder, ast.Subscript):
        return not isinstance(holder.ctx, ast.Load) and "env" in word_of(holder.value)
    call = parent(holder) if isinstance(holder, ast.Dict) else holder
    is_setter = called_word(call) in ("putenv", "unsetenv", "setdefault", "update", "pop", "setenv")
    return is_setter and "env" in ast.unparse(call.func)


def _workers(fork: ast.Call) -> Iterator[ast.expr]:
    """The functions that a process or a pool is given."""
    given = [argument(fork, "target"), argument(fork, "initializer")]
    if "Pool" in called_word(fork):
        for node in walk(function_of(fork) or module_of(fork).tree):
            if (method := method_of(node)) and RUNS_IN_POOL.fullmatch(method[1]):
                given.append(argument(node, "func", 0))  # type: ignore[arg-type]
    for each in filter(None, given):
        yield (
            argument(each, None, 0) or each
            if isinstance(each, ast.Call) and called_word(each) == "partial"
            else each
        )
