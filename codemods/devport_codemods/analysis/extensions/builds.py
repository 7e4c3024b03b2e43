"""The CUDA extensions that a project builds itself, and the kernels that they are made of."""

import ast
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from devport.files.discovery import ancestors, is_within
from devport.index.project import Project
from devport.semantic.bindings import assigned_targets, assigned_value
from devport.semantic.names import argument, called_word, text_of
from devport.syntax.tree import (
    Function,
    Module,
    function_of,
    last_identifier,
    module_of,
    parent,
    scope_of,
    walk,
)
from devport_codemods.analysis.extensions.kernels import kernel_digests
from devport_codemods.analysis.syntax import full_name_of, lookup
from devport_codemods.data.torch_api import called

LOADS = ("torch.utils.cpp_extension.load", "torch.utils.cpp_extension.load_inline")
SOURCE_FOLDERS = {"csrc", "cuda", "gpu", "include", "kernels", "src"}
MAX_DEPTH = 6


class Extension(NamedTuple):
    name: str  # in full, or else as much of its end as is written down
    script: str  # the file that builds it
    has_cpu_build: bool


def built_extensions(project: Project) -> list[Extension]:
    def look() -> list[Extension]:
        scripts = (p for p in project.code_files if os.path.basename(p).startswith("setup"))
        building = [path for path in scripts if project.summary(path).has("CUDAExtension")]
        return [built for module in project.modules(building) for built in _declared_in(module)]

    return project.fact("extensions", look)


def extension_imported_by(alias: ast.alias, project: Project) -> Extension | None:
    name = full_name_of(alias)
    for extension in built_extensions(project):
        package, _, word = extension.name.rpartition(".")
        found = word in name and re.fullmatch(rf"((?:.*\.)?){re.escape(word)}(\..*)?", name)
        if found and _is_in_package(found[1], word, package, module_of(alias).path, project):
            return extension
    return None


def is_load(node: ast.AST) -> bool:
    """Whether it compiles CUDA sources while the program runs."""
    if not isinstance(node, ast.Call) or called(node) not in LOADS:
        return False
    has_option = any(argument(node, option) for option in ("cuda_sources", "extra_cuda_cflags"))
    return has_option or any(text.endswith(".cu") for text in strings_behind(node))


def strings_behind(node: ast.AST) -> Iterator[str]:
    """Those in it, and in the statements that assign to the variables in it."""
    nodes = [node]
    for inner in (part for whole in nodes for part in walk(whole)):
        yield from filter(None, [text_of(inner)])
        bindings = lookup(inner)
        values = (getattr(parent(binding), "value", None) for binding in bindings)
        nodes += [value for value in values if value and value not in nodes]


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
        makers.update(variables)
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
