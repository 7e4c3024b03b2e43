"""The CUDA extensions that a project builds itself, and the kernels that they are made of."""

import ast
import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from devport.files.discovery import ancestors, is_within
from devport.index.project import Project, lasting
from devport.semantic.bindings import assigned_targets, assigned_value
from devport.semantic.handlers import is_logging
from devport.semantic.names import argument, called_word, is_constant, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import (
    Function,
    Module,
    block_of,
    function_of,
    last_identifier,
    module_of,
    parent,
    scope_of,
    statement_of,
    walk,
)
from devport_codemods.analysis.extensions.kernels import kernel_digests
from devport_codemods.analysis.syntax import full_name_of, lookup, of_type, reads_among
from devport_codemods.data.torch_api import called, words

LOADS = ("torch.utils.cpp_extension.load", "torch.utils.cpp_extension.load_inline")
KEEP_SOURCES = words("Path abspath glob join joinpath list realpath rglob sorted str")
SOURCE_FOLDERS = {"csrc", "cuda", "gpu", "include", "kernels", "src"}
MAX_DEPTH = 6


class Extension(NamedTuple):
    name: str  # in full, or else as much of its end as is written down
    script: str  # the file that builds it
    has_cpu_build: bool


@lasting
def built_extensions(project: Project) -> list[Extension]:
    scripts = project.everything.mentioning("CUDAExtension", role=Role.IDENTIFIER)
    return [built for module in project.modules(scripts) for built in _declared_in(module)]


def extension_imported_by(alias: ast.alias, project: Project) -> Extension | None:
    name = full_name_of(alias)
    for extension in built_extensions(project):
        package, _, word = extension.name.rpartition(".")
        found = word in name and re.fullmatch(rf"((?:.*\.)?){re.escape(word)}(\..*)?", name)
        if found and _is_in_package(found[1], word, package, module_of(alias).path, project):
            return extension
    return None


def is_load(node: ast.AST) -> bool:
    """Whether it compiles CUDA sources while the program runs, on any machine."""
    if not isinstance(node, ast.Call) or called(node) not in LOADS:
        return False
    return is_constant(argument(node, "with_cuda"), True) or _surely_holds(*_sources_of(node))


def may_compile_cuda(node: ast.Call, runs: Callable[[ast.AST], bool]) -> bool:
    """Whether it is a `load` with a CUDA source that is not in a branch for the GPU."""
    sources, is_cuda = _sources_of(node)
    if called(node) not in LOADS or sources is None:
        return False
    texts = [text_of(part) for part in _behind(sources, runs) if text_of(part) and runs(part)]
    return any(map(is_cuda, texts)) if texts else bool(argument(node, "extra_cuda_cflags"))


def _sources_of(load: ast.Call) -> tuple[ast.expr | None, Callable[[str], bool]]:
    if called(load).endswith("inline"):
        return argument(load, "cuda_sources", 2), bool
    return argument(load, "sources", 1), lambda text: text.endswith(".cu")


def _surely_holds(node: ast.AST | None, is_cuda: Callable[[str], bool], depth: int = 0) -> bool:
    def holds(part: ast.AST | None) -> bool:
        return depth < 2 * MAX_DEPTH and _surely_holds(part, is_cuda, depth + 1)

    match node:
        case ast.List(parts) | ast.Tuple(parts) | ast.JoinedStr(parts):
            return any(map(holds, parts))
        case ast.BinOp(left, _, right):
            return holds(left) or holds(right)
        case ast.IfExp(_, first, second):
            return holds(first) and holds(second)
        case ast.Starred(value):
            return holds(value)
        case ast.ListComp(_, [ast.comprehension(iter=source, ifs=[])]):
            return holds(source)
        case ast.Call(args=[*_, last]):
            return (called_word(node) in KEEP_SOURCES or bool(text_of(last))) and holds(last)
        case ast.Name() if not _may_lose_items(node):
            statements = list(map(statement_of, lookup(node)))
            values = [assigned_value(binding) for binding in lookup(node)]
            grown = list(of_type(ast.AugAssign, statements))
            if len(statements) - len(grown) == 1:
                added = (more.value for more in grown if more in block_of(statements[0])[0])
                return any(map(holds, [*values, *added]))
            return bool(values) and all(map(holds, values))
    return is_cuda(text_of(node))


def _may_lose_items(name: ast.Name) -> bool:
    reads = reads_among(module_of(name).mentions(name.id))
    others = (read for read in reads if read is not name and lookup(read) == lookup(name))
    return not all(
        last_identifier(parent(read)) in ("append", "extend") or is_logging(statement_of(read))
        for read in others
    )


def strings_behind(node: ast.AST) -> Iterator[str]:
    """Those in it, and in the statements that assign to the variables in it."""
    return filter(None, map(text_of, _behind(node)))


def _behind(node: ast.AST, runs: Callable[[ast.AST], bool] = bool) -> Iterator[ast.AST]:
    nodes = [node]
    for inner in (part for whole in nodes for part in walk(whole)):
        yield inner
        values = [getattr(parent(binding), "value", None) for binding in lookup(inner)]
        values += map(assigned_value, lookup(inner))
        reads = module_of(inner).mentions(inner.id) if isinstance(inner, ast.Name) else []
        methods = (parent(read) for read in reads if lookup(read) == lookup(inner))
        values += [parent(m) for m in methods if last_identifier(m) in ("append", "extend")]
        new = (value for value in dict.fromkeys(values) if value and value not in nodes)
        nodes += list(filter(runs, new))


def kernels_built_by(script: str, project: Project) -> dict[str, set[str]]:
    """The digests of the kernels near the script, and in the folders that it names."""

    def look() -> dict[str, set[str]]:
        strings = [text_of(string) for string in project.parse(script).nodes[ast.Constant]]
        named = {word for string in strings for word in re.split(r"[\\/.]", string)}
        here = os.path.dirname(script)
        files = list(_cuda_files(project, here, named | SOURCE_FOLDERS, MAX_DEPTH))
        for folder in (outer for outer in ancestors(here) if is_within(outer, project.root)):
            elsewhere = () if files else _cuda_files(project, folder, named, MAX_DEPTH)
            files += [cu for cu in elsewhere if os.path.basename(cu).partition(".")[0] in named]
        found: dict[str, set[str]] = {}
        for source in [*(project.text(path).decode(errors="replace") for path in files), *strings]:
            for name, digest in kernel_digests(source):
                found.setdefault(name, set()).add(digest)
        return found

    return project.fact(("kernels", script), look)


def _cuda_files(project: Project, folder: str, named: set[str], depth: int) -> Iterator[str]:
    yield from (os.path.join(folder, name) for name in project.names_in(folder, r".*\.cuh?"))
    for name in project.names_in(folder, r"[^.]+") if depth else ():
        if name in named:
            yield from _cuda_files(project, os.path.join(folder, name), named, depth - 1)


def _declared_in(script: Module) -> Iterator[Extension]:
    makers, has_cpu_build = {"CUDAExtension"}, False
    for node in script.mentions("CUDAExtension"):
        holder = parent(node) if isinstance(parent(node), ast.IfExp) else node
        variables = list(map(last_identifier, assigned_targets(holder)))
        makers.update(variables, filter(None, [getattr(node, "asname", None)]))
        has_cpu_build |= bool(variables) and script.has("CppExtension")
        if isinstance(function := function_of(node), Function):
            makers.add(function.name)
    for call in script.find(ast.Call, where=lambda call: called_word(call) in makers):
        for name in _names_in(argument(call, "name", 0)):
            yield Extension(name, script.path, has_cpu_build)


def _names_in(name: ast.expr | None, depth: int = 0) -> Iterator[str]:
    match name:
        case ast.JoinedStr(values=[*_, last]) | ast.BinOp(right=last):
            yield from _names_in(last) if text_of(last).startswith(".") else ()
        case ast.Name(id=word) if not depth:
            for binding in scope_of(name).lookup(word):
                yield from _names_in(assigned_value(binding), depth + 1)
        case ast.Constant(value=str(text)) if re.fullmatch(r"[\w.]*\w", text):
            yield text.lstrip(".")


def _is_in_package(prefix: str, word: str, package: str, importer: str, project: Project) -> bool:
    """`prefix` is what stands before the extension's word in the import, with its dot."""
    if project.locate(prefix + word, importer) not in (None, None if prefix else importer):
        return False
    if not prefix:
        return not package
    holder = prefix.removesuffix(".") if prefix.strip(".") else prefix
    home = project.locate(holder, importer)
    if home and not home.endswith("__init__.py"):
        return False
    if home and home != importer and word in project.parse(home).scope.bindings:
        return False
    if prefix.startswith("."):
        return not (home and package) or os.path.dirname(home).endswith(package.rpartition(".")[2])
    return f".{holder}".endswith(f".{package}") if package else bool(home)
