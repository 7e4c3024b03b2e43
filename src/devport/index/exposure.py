"""What other code does with a file's globals, which a new name must not disturb."""

import ast
import os
import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import filterfalse
from typing import NamedTuple

from devport.files.discovery import ancestors, is_code, is_within
from devport.index.modules import module_name
from devport.index.project import Project, lasting
from devport.semantic import heuristics
from devport.semantic.bindings import assigned_targets
from devport.semantic.names import (
    argument,
    call_of,
    call_taking,
    called_word,
    calls_to,
    qualified,
    text_of,
)
from devport.semantic.summary import Role
from devport.syntax.tree import (
    Function,
    Module,
    class_of,
    dotted,
    function_of,
    last_identifier,
    module_of,
    own_nodes,
    parent,
    scope_of,
    statement_of,
)

ANY_NAME = "*"
LOOK_UPS = re.compile(
    r"(get|has|set|del)attr|reload|isinstance|object|eval|exec|__import__|format\w*|timeit"
    r"|get_type_hints|get(source)?file"
)
ONE_KEY = ("get", "update", "setdefault", "pop")
HIDES_PRIVATE_NAMES = re.compile(
    r"startswith\('_'\)|\[(0|:1)\] [!=]= '_'|\.isupper\(\)"
    r"|(?<!not )isinstance\([^,]*, \(?(int|float|str|bool)\b"
)
LISTERS = ("vars", "dir", "getmembers", "__dict__")
RUNNERS = ("run_path", "run_module", "exec")
LOADERS = ("import_module", "__import__", "exec_module", "load_module")
# Files that may start Python, and that are not among a project's `files`.
LAUNCHERS = r"[^.]+|Dockerfile.*|.*\.(bat|cfg|cmd|ini|job|mk|pbs|ps1|zsh)"
FUNCTION_TESTS = ("isfunction", "isroutine", "FunctionType", "callable")


class Listed(IntEnum):
    """Which of a file's globals some code goes through, as `vars(config)` does."""

    NONE = 0
    PUBLIC = 1
    ALL = 2


class Handling(NamedTuple):
    listed: Listed
    assigned: frozenset[str]  # from other files


def star_importers(project: Project, path: str) -> list[str]:
    """The files that get its public names by `import *`, directly or not."""

    def look() -> list[str]:
        found = [path]
        for each in found:
            if not project.summary(each).has("__all__", Role.ASSIGNED):
                others = (other for other in project.importers(each) if other not in found)
                found += [other for other in others if each in _starred_by(project, other)]
        return found[1:]

    return project.fact((star_importers, path), look)


def _starred_by(project: Project, path: str) -> Iterator[str]:
    for name in project.summary(path).imports:
        if name.endswith("*"):
            package = name[:-2] if name.strip(".*") else name[:-1]
            yield from project.finder.candidates(package, path)


def importers_by_text(project: Project, path: str) -> list[str]:
    """The files that import it in a string or in another language.

    That is by `python -c "import prep"`, or by naming one of its globals, as in `prep:loader`.
    """
    name, modules = module_name(path), project.modules([path])
    words = "|".join(w for module in modules for w in module.scope.bindings if w.isidentifier())
    full = rf"(\w+\.)*{re.escape(name)}"
    statement = rf"\b(import +([\w.]+( as \w+)? *, *)*{full}\b|from +{full} +import\b)"
    by_name = rf"""\b(import_module|__import__)\(\W*{full}\\?["']"""
    member = rf"{full}[.:](?!py\b)({words})\b(?![=/])"
    folders = (each for each in ancestors(os.path.dirname(path)) if is_within(each, project.root))
    beside = (os.path.join(f, n) for f in folders for n in project.names_in(f, LAUNCHERS))
    quoting = project.everything.mentioning(name, role=Role.STRING | Role.TEXT)
    found = []
    for other in sorted({*filterfalse(is_code, project.files), *beside, *quoting}):
        before = "[\"']" if is_code(other) else "[\"'= ]"
        text = project.text(other).decode(errors="replace")
        if name in text and re.search(f"{statement}|{by_name}|{before}{member}", text):
            found.append(other)
    return found


def lists_locals(function: Function) -> bool:
    calls = (e for e in _own_namespaces(module_of(function)) if function_of(e) is function)
    return any(called_word(each) != "globals" and _listed(each, False) for each in calls)


def binds_at_run_time(module: Module) -> bool:
    return any(isinstance(call.func, ast.Name) for call in calls_to(module, "globals", "exec"))


def runs_code(module: Module) -> bool:
    """Whether its top level does more than import, define and assign, as a script's does."""
    statements = module.tree.body
    return module.has_main or any(
        isinstance(each, ast.For | ast.While | ast.With)
        or (isinstance(each, ast.Expr) and isinstance(each.value, ast.Call))
        for each in statements
    )


def has_definitions(module: Module) -> bool:
    return any(isinstance(each, Function | ast.ClassDef) for each in module.tree.body)


@lasting
def handling_of(project: Project, path: str) -> Handling:
    listed, assigned = Listed.NONE, set[str]()
    for module in project.modules([path]):
        if _is_loaded_as_settings(project, module):
            listed = Listed.ALL
        for each in _own_namespaces(module):
            is_module = isinstance(each, ast.Subscript)
            if (
                is_module
                or called_word(each) == "globals"
                or not (function_of(each) or class_of(each))
            ):
                listed = max(listed, _listed(each, is_module))
    for handle in _handles(project, path):
        if handle is None or not _is_only_registered(project, handle):
            listed = max(listed, Listed.ALL if handle is None else _listed(handle, True))
        assigned.update([ANY_NAME] if handle is None else _assigned(handle))
    return Handling(listed, frozenset(assigned))


def _is_only_registered(project: Project, handle: ast.expr) -> bool:
    """As in `models = {"Informer": Informer}`, if no file that names the table lists a module."""
    table = parent(handle)
    names = list(map(last_identifier, assigned_targets(table)))
    if not (isinstance(table, ast.Dict) and names and all(names)):
        return False
    users = project.program_of(module_of(handle).path).mentioning(*names)
    return not any(map(_lists_a_module, project.modules(users)))


def _is_loaded_as_settings(project: Project, module: Module) -> bool:
    """No import names it and it is no script, so a loader reads it, most often by listing it."""
    path = module.path
    if project.importers(path) or runs_code(module) or path.endswith(".ipynb"):
        return False
    name, loaders = module_name(path), project.loaders_of(path)
    naming = set(loaders.mentioning(name, role=Role.STRING | Role.TEXT))
    collecting = set(loaders.mentioning(*LOADERS)) & set(loaders.mentioning(*FUNCTION_TESTS))
    for other in project.modules(sorted((naming | collecting) - {path})):
        if _lists_a_module(other) and other.path in collecting:
            return True
        is_listing = _lists_a_module(other) or other.has(*RUNNERS)
        if is_listing and any(_loads(string, name) for string in other.containing(name)):
            return True
    is_for_settings = heuristics.is_settings_path(os.path.relpath(path, project.root))
    return is_for_settings or (not has_definitions(module) and project.may_be_imported(path))


def _lists_a_module(module: Module) -> bool:
    given = (argument(call, None, 0) for call in calls_to(module, "vars"))
    is_listed = any(
        not (heuristics.is_settings(last_identifier(v)) or last_identifier(v) == "self")
        for v in given
    )
    return is_listed or bool(calls_to(module, "dir")) or module.has("getmembers", "__dict__")


def _loads(string: ast.AST, name: str) -> bool:
    """Whether it is the path of the module of this name, or its name in a computed import."""
    is_path = f"/{text_of(string)}".endswith(f"/{name}.py")
    is_imported = called_word(parent(string)).endswith(("_module", "__import__"))
    return is_path or (is_imported and f".{text_of(string)}".endswith(f".{name}"))


def _own_namespaces(module: Module) -> Iterator[ast.expr]:
    calls = calls_to(module, "globals", "locals", "vars", "dir")
    yield from (call for call in calls if isinstance(call.func, ast.Name) and not call.args)
    for entry in map(parent, module.mentions("__name__")):
        if isinstance(entry, ast.Subscript) and last_identifier(entry.value) == "modules":
            yield entry


def _handles(project: Project, path: str) -> Iterator[ast.expr | None]:
    """Where other files have the module itself as a value; None for one that does not parse."""
    name, program, loaders = module_name(path), project.program_of(path), project.loaders_of(path)
    quoting = set(program.mentioning(name, role=Role.STRING | Role.TEXT))
    looking_up = program.mentioning("sys.modules", "modules", role=Role.MEMBER | Role.TAKEN)
    for module in project.modules(filter(quoting.__contains__, looking_up)):
        for entry in map(parent, module.containing(name)):
            if isinstance(entry, ast.Subscript) and last_identifier(entry.value) == "modules":
                yield from (
                    [entry] if project.locate(last_identifier(entry), module.path) == path else ()
                )
    near = {*project.importers(path), *loaders.mentioning(*LISTERS)} - {path}
    for other in filter(near.__contains__, loaders.mentioning(name, role=Role.VALUE)):
        modules = list(project.modules([other]))
        for node in (node for module in modules for node in _values_named(module, name)):
            if project.locate(qualified(node), other) == path:
                yield node
        yield from [] if modules else [None]


def _values_named(module: Module, name: str) -> Iterator[ast.expr]:
    aliases = (node.asname for node in module.containing(name) if isinstance(node, ast.alias))
    for word in {name, *filter(None, aliases)}:
        for node in module.mentions(word):
            is_tested = isinstance(parent(node), ast.If | ast.BoolOp | ast.UnaryOp)
            if isinstance(node, ast.Name | ast.Attribute) and _is_imported(node):
                yield from [] if call_of(node) or is_tested else [node]


def _is_imported(node: ast.AST) -> bool:
    return bool(dotted(node) and scope_of(node).lookup(dotted(node).partition(".")[0]))


def _listed(namespace: ast.expr, is_module: bool) -> Listed:
    """`namespace` is a module, or the dictionary of one."""
    holder, taken = parent(namespace), call_taking(namespace)
    if is_module and (last_identifier(holder) == "__dict__" or called_word(holder) == "vars"):
        return _listed(holder, False)
    if isinstance(holder, ast.Attribute) and (is_module or holder.attr in ONE_KEY):
        return Listed.NONE
    if isinstance(holder, ast.keyword) and not holder.arg:
        taken = parent(holder), ""
    if taken and LOOK_UPS.fullmatch(called_word(taken[0])):
        return Listed.NONE
    if isinstance(holder, ast.Subscript | ast.Compare | ast.BinOp):
        return Listed.NONE
    return Listed.PUBLIC if _hides_private_names(statement_of(namespace)) else Listed.ALL


def _hides_private_names(statement: ast.stmt) -> bool:
    clauses = (each for each in own_nodes(statement) if isinstance(each, ast.comprehension))
    tests = [test for clause in clauses for test in clause.ifs]
    if isinstance(statement, ast.For) and isinstance(first := statement.body[0], ast.If):
        is_filter = len(statement.body) == 1 or isinstance(first.body[-1], ast.Continue)
        tests += [first.test] if is_filter and not first.orelse else []
    return any(HIDES_PRIVATE_NAMES.search(ast.unparse(each)) for each in tests)


def _assigned(module: ast.expr) -> Iterator[str]:
    holder = parent(module)
    if last_identifier(holder) == "__dict__" or called_word(holder) == "vars":
        entry = parent(holder)
        if isinstance(entry, ast.Subscript) and not isinstance(entry.ctx, ast.Load):
            yield text_of(entry.slice) or ANY_NAME
        elif last_identifier(entry) == "update" and call_of(entry):
            yield ANY_NAME
    elif isinstance(holder, ast.Attribute):
        yield from () if isinstance(holder.ctx, ast.Load) else [holder.attr]
    elif called_word(holder) in ("setattr", "object") and holder.args[1:]:
        yield text_of(holder.args[1]) or ANY_NAME
    elif _listed(module, True) and called_word(holder) not in ("dir", "getmembers"):
        yield ANY_NAME  # whoever is handed the module may do anything with it
