"""What other code does with a file's globals, which a new name must not disturb."""

import ast
import os
import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from devport.index.modules import module_name
from devport.index.project import Project
from devport.index.symbols import are_whole
from devport.semantic.names import call_of, call_taking, called_word, qualified, text_of
from devport.syntax.tree import (
    Function,
    Module,
    class_of,
    dotted,
    function_of,
    module_of,
    own_nodes,
    parent,
    scope_of,
    statement_of,
    word_of,
)

ANY_NAME = "*"
OWN_NAMESPACE = rb"(?:globals|locals|vars|dir)\(\)|modules\[__name__"
LOOK_UPS = re.compile(
    r"(get|has|set|del)attr|reload|isinstance|object|eval|exec|__import__|format\w*|timeit"
    r"|get_type_hints|get(source)?file"
)
ONE_KEY = ("get", "update", "setdefault", "pop")
HIDES_PRIVATE_NAMES = re.compile(
    r"startswith\('_'\)|\[(0|:1)\] [!=]= '_'|\.isupper\(\)"
    r"|(?<!not )isinstance\([^,]*, \(?(int|float|str|bool)\b"
)
BEFORE_A_VALUE = re.compile(rb"(?!\s*(import|from|#|>>>))(.*([(,=:[]|return|\bin))?\s*(\w+\.)*")
LISTS_A_SUBMODULE = (
    *((f"{word}(", r"{}\w+\.[\w.]+[,)]") for word in ("vars", "dir", "getmembers")),
    (".__dict__", r"\.(?!__)\w+{}"),
)
LOADS_AND_LISTS = (
    r"""\A(?=(?s:.*?)(?:["'/]{}\.py["']|(?:_module|__import__)\(["'][\w.]*\b{}["']))"""
    r"(?s:.*?)\b(?:vars\((?!args|opt|self)|dir\(|getmembers|__dict__|run_path|run_module|exec\()"
)
COLLECTS_FUNCTIONS = (
    r"\A(?=(?s:.*?)(?:import_module|__import__|exec_module|load_module)\()"
    r"(?=(?s:.*?)\b(?:getmembers\(|dir\(|vars\((?!args|opt|self)|__dict__))"
    r"(?s:.*?)\b(?:isfunction|isroutine|FunctionType|callable)\b"
)
FOR_SETTINGS = re.compile(r"(?i)conf|cfg|settings|params|options")


class Listed(IntEnum):
    """Which of a file's globals some code goes through, as `vars(config)` does."""

    NONE = 0
    PUBLIC = 1
    ALL = 2


class Handling(NamedTuple):
    listed: Listed
    assigned: frozenset[str]  # from other files


def handling_of(project: Project, path: str) -> Handling:
    return project.fact((Handling, path), lambda: _handling(project, path))


def star_importers(project: Project, path: str) -> list[str]:
    """The files that get its public names by `import *`, directly or not."""

    def look() -> list[str]:
        found = [path]
        for each in found:
            if not re.search(rb"(?m)^__all__ *=", project.text(each)):
                name = re.escape(os.fsencode(module_name(each)))
                star = rb"(\b%b|from \.+)\s+import\s+\*" % name
                others = (other for other in project.importers(each) if other not in found)
                found += [other for other in others if re.search(star, project.text(other))]
        return found[1:]

    return project.fact((star_importers, path), look)


def lists_locals(function: Function) -> bool:
    calls = (e for e in _own_namespaces(module_of(function)) if function_of(e) is function)
    return any(called_word(each) != "globals" and _listed(each, False) for each in calls)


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


def _handling(project: Project, path: str) -> Handling:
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
        listed = max(listed, Listed.ALL if handle is None else _listed(handle, True))
        assigned.update([ANY_NAME] if handle is None else _assigned(handle))
    return Handling(listed, frozenset(assigned))


def _is_loaded_as_settings(project: Project, module: Module) -> bool:
    """No import names it and it is no script, so a loader reads it, most often by listing it."""
    path = module.path
    if project.importers(path) or runs_code(module) or path.endswith(".ipynb"):
        return False
    if set(project.loaders_of(path).naming(module_name(path), LOADS_AND_LISTS)) - {path}:
        return True
    if set(project.loaders_of(path).containing("import", COLLECTS_FUNCTIONS)) - {path}:
        return True
    is_for_settings = FOR_SETTINGS.search(os.path.relpath(path, project.root))
    return bool(is_for_settings) or (not has_definitions(module) and project.may_be_imported(path))


def _own_namespaces(module: Module) -> Iterator[ast.expr]:
    for node in module.nodes_near(OWN_NAMESPACE):
        match node:
            case ast.Call(func=ast.Name(id="globals" | "locals" | "vars" | "dir"), args=[]):
                yield node
            case ast.Subscript(slice=ast.Name(id="__name__")):
                yield node


def _handles(project: Project, path: str) -> Iterator[ast.expr | None]:
    """Where other files have the module itself as a value; None for one that does not parse."""
    name = re.escape(module_name(path))
    looked_up = rf"""modules\[["'][\w.]*\b{name}["']\]"""
    paths = project.program_of(path).containing("modules[", r"""modules\[["']""")
    for module in project.modules(_matching(project, paths, looked_up)):
        entries = (e for e in module.nodes_near(looked_up.encode()) if isinstance(e, ast.Subscript))
        yield from (each for each in entries if project.locate(word_of(each), module.path) == path)
    by_path = rf"(?:vars|dir|getmembers)\([\w.]*\.{name}\b|\.{name}\.__dict__"
    paths = [
        e
        for part, pattern in LISTS_A_SUBMODULE
        for e in project.loaders_of(path).containing(part, pattern)
    ]
    far = _matching(project, paths, by_path)
    for other in dict.fromkeys([*project.importers(path), *far]):
        text = project.text(other)
        is_bound = other in far or re.search(rf"(?:import [^\n]*|\n +)\b{name}\b".encode(), text)
        offsets = _possible_handles(module_name(path), text) if is_bound else []
        modules = list(project.modules([other] if offsets else []))
        for module in modules:
            statements = module.statements_on(map(module.source.line_at, offsets))
            for node in (each for statement in statements for each in own_nodes(statement)):
                is_named = isinstance(node, ast.Name | ast.Attribute) and _is_imported(node)
                if is_named and project.locate(qualified(node), other) == path:
                    yield node  # type: ignore[misc]
        yield from [None] if offsets and not are_whole(modules, [other]) else ()


def _matching(project: Project, paths: list[str], pattern: str) -> list[str]:
    """A search of the whole project for each module would be slow, so one serves them all."""
    return [each for each in paths if re.search(pattern.encode(), project.text(each))]


def _possible_handles(name: str, text: bytes) -> list[int]:
    """Offsets of the uses that are neither in an import nor merely to read an attribute."""
    aliases = re.findall(rb"%b as (\w+)" % re.escape(name.encode()), text)
    found = []
    for word in map(re.escape, {name.encode(), *aliases}):
        for use in re.finditer(
            word + rb"(?=[),\]\r\n]| +#|\.__dict__|(\.\w+[\w, .]*[-+|:]?=[^=]))", text
        ):
            before = text[text.rfind(b"\n", 0, use.start()) + 1 : use.start()]
            is_target = use[1] and re.fullmatch(rb"[\s\w,.]*(?<!\w)", before)
            if is_target or (not use[1] and BEFORE_A_VALUE.fullmatch(before)):
                found.append(use.start())
    return found


def _is_imported(node: ast.AST) -> bool:
    return bool(dotted(node) and scope_of(node).lookup(dotted(node).partition(".")[0]))


def _listed(namespace: ast.expr, is_module: bool) -> Listed:
    """`namespace` is a module, or the dictionary of one."""
    holder, taken = parent(namespace), call_taking(namespace)
    if is_module and (word_of(holder) == "__dict__" or called_word(holder) == "vars"):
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
    if word_of(holder) == "__dict__" or called_word(holder) == "vars":
        entry = parent(holder)
        if isinstance(entry, ast.Subscript) and not isinstance(entry.ctx, ast.Load):
            yield text_of(entry.slice) or ANY_NAME
        elif word_of(entry) == "update" and call_of(entry):
            yield ANY_NAME
    elif isinstance(holder, ast.Attribute):
        yield from () if isinstance(holder.ctx, ast.Load) else [holder.attr]
    elif called_word(holder) in ("setattr", "object") and holder.args[1:]:
        yield text_of(holder.args[1]) or ANY_NAME
    elif _listed(module, True) and called_word(holder) not in ("dir", "getmembers"):
        yield ANY_NAME  # whoever is handed the module may do anything with it
