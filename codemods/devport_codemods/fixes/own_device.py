"""The variable or the function by which a project already names the current GPU, or the CPU."""

import ast
from collections.abc import Iterator, Sequence
from functools import partial

from devport.context import Context
from devport.fixing.edits import Edit, Import, Mark
from devport.fixing.namespace import Namespace, always_runs, has_run_before
from devport.index.exposure import ANY_NAME, handling_of
from devport.semantic.bindings import assigned_value
from devport.semantic.names import called_word, imported_name, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import (
    Module,
    block_of,
    class_of,
    function_of,
    inner_scope,
    last_identifier,
    parameters,
    parent,
    scope_of,
    statement_of,
    walk,
)
from devport_codemods.analysis.model import SemanticModel, Target
from devport_codemods.analysis.syntax import find, lookup, of_type
from devport_codemods.analysis.taint.requests import is_option_default
from devport_codemods.data.torch_api import called
from devport_codemods.fixes.device_style import DeviceStyle, Variable

Found = tuple[str, Sequence[Edit]]
NAMES = ("device", "DEVICE", "default_device", "dev", "_device", "_DEVICE", "get_device")


class OwnDevice:
    def __init__(self, context: Context) -> None:
        self._module = context.module
        self._context = context
        self._project = context.project

        self._namespace = context.shared(Namespace)

        self._model = context.shared(SemanticModel)

    def at(self, use: ast.AST) -> Found | None:
        """The code for it, with the import that this takes and its mark."""
        searches = (self._in_scope, self._in_object, self._in_imported_files, self._from_option)
        return next((found for search in searches for found in search(use)), None)

    def _in_object(self, use: ast.AST) -> Iterator[Found]:
        """`self.device`, if the program sets it in one place only, at the top of `__init__`."""
        method, owner = function_of(use), class_of(use)
        if not (owner and isinstance(method, ast.FunctionDef) and parent(method) is owner):
            return
        first = next(iter(parameters(method)), None)
        if last_identifier(first) != "self" or method.name == "__init__":
            return
        for name in NAMES:
            stores = [mention for mention in self._module.mentions(name) if _is_stored(mention)]
            paths = self._context.program.mentioning(name, role=Role.STORED)
            is_sole = len(stores) == 1 and paths == [self._module.path]
            if not is_sole or not _is_set_first(stores[0], owner):
                continue
            if (value := assigned_value(stores[0])) and self._is_current_gpu(value):
                yield f"self.{name}", [Mark(DeviceStyle.OWN)]

    def _from_option(self, use: ast.AST) -> Iterator[Found]:
        """A variable that holds `--device`. The move then follows the option, which is unsafe."""
        for name in NAMES if self._context.settings.unsafe_fixes else ():
            if self._namespace.is_settled(name, use):
                value = assigned_value(scope_of(use).lookup(name)[0])
                roots = self._model.origins(_unwrapped(value), Target.BEFORE_FIXES) if value else []
                default = next(filter(is_option_default, of_type(ast.expr, roots)), None)
                if default and len(roots) == 1 and self._is_current_gpu(default):
                    yield name, [Mark(DeviceStyle.OWN)]

    def _in_scope(self, use: ast.AST) -> Iterator[Found]:
        for name in NAMES:
            if self._namespace.is_settled(name, use):
                binding, code = scope_of(use).lookup(name)[0], None
                if not isinstance(binding, ast.alias):
                    code = self._spelled(name, binding)
                elif exporter := self._namespace.symbols.global_named_by(binding):
                    code = self._exported(*exporter, name)
                yield from [(code, [Mark(DeviceStyle.OWN)])] if code else ()

    def _in_imported_files(self, use: ast.AST) -> Iterator[Found]:
        for alias, exporter in self._imported_files(use):
            statement, is_starred = parent(alias), alias.name == "*"
            for name in NAMES:
                if not (code := self._exported(exporter, name, name)):
                    continue
                is_new = Variable(name) in self._context.evidence.marks.get(exporter.path, ())
                mark = Mark(Variable(name) if is_new else DeviceStyle.OWN)
                if is_starred:
                    if self._comes_by_star(name, alias, exporter, use):
                        yield code, [mark]
                elif is_new:
                    continue  # this very port wrote it, and other files have their own
                elif self._project.locate(imported_name(alias), self._module.path) == exporter.path:
                    word = self._namespace.imported_as(imported_name(alias), use)
                    yield from [(f"{word}.{code}", [mark])] if word else ()
                elif isinstance(statement, ast.ImportFrom) and self._can_import(name, use):
                    module = "." * statement.level + (statement.module or "")
                    yield code, [Import(self._namespace.header.anchor(use), (module,), name), mark]

    def _imported_files(self, use: ast.AST) -> Iterator[tuple[ast.alias, Module]]:
        """Those that have run to their end by then, so none that imports this one in turn."""
        project = self._project
        for statement in self._namespace.header.statements:
            aliases = getattr(statement, "names", []) if has_run_before(statement, use) else []
            for alias in filter(always_runs, aliases):
                for path in project.files_imported_by(alias)[:1]:
                    is_in_circle = path in project.loaders_of(self._module.path)
                    has = partial(project.summary(path).has, role=Role.ASSIGNED | Role.FUNCTION)
                    if any(map(has, NAMES)) and not is_in_circle:
                        yield from ((alias, module) for module in project.modules([path]))

    def _comes_by_star(self, name: str, star: ast.alias, exporter: Module, use: ast.AST) -> bool:
        is_exported = not name.startswith("_") and "__all__" not in exporter.scope.bindings
        is_last = star is self._module.star_imports[-1] and not scope_of(use).lookup(name)
        return is_exported and is_last and not self._is_assigned_outside(self._module, name)

    def _can_import(self, name: str, use: ast.AST) -> bool:
        return not self._namespace.is_closed(use) and self._namespace.free_name(name) == name

    def _exported(self, exporter: Module, word: str, name: str) -> str | None:
        bindings = exporter.scope.bindings.get(word, [])
        if len(bindings) != 1 or parent(statement_of(bindings[0])) is not exporter.tree:
            return None
        may_change = self._is_assigned_outside(exporter, word) or exporter.has("globals")
        return None if may_change else self._spelled(name, bindings[0])

    def _is_assigned_outside(self, module: Module, name: str) -> bool:
        return not handling_of(self._project, module.path).assigned.isdisjoint([name, ANY_NAME])

    def _spelled(self, name: str, binding: ast.AST) -> str | None:
        if not isinstance(binding, ast.FunctionDef):
            value = assigned_value(binding)
            return name if value and self._is_current_gpu(value) else None
        inner_scope(binding)
        match binding.body[ast.get_docstring(binding) is not None :]:
            case [ast.Return(value=ast.expr() as value)] if not binding.decorator_list:
                is_one = not parameters(binding) and self._is_current_gpu(value)
                return f"{name}()" if is_one else None
        return None

    def _is_current_gpu(self, device: ast.expr) -> bool:
        value = _unwrapped(device)
        if isinstance(value, ast.IfExp):
            branches = [text_of(_unwrapped(branch)) for branch in (value.body, value.orelse)]
            return branches == ["cuda", "cpu"] and _is_the_check(value.test)
        return text_of(value) == "cuda" and self._model.taint.falls_back(value)


def _is_stored(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load)


def _is_set_first(store: ast.AST, owner: ast.ClassDef) -> bool:
    """Whether the constructor gets to it before it can have called a method."""
    statement = statement_of(store)
    constructor = parent(statement)
    if getattr(constructor, "name", "") != "__init__" or parent(constructor) is not owner:
        return False
    block, index = block_of(statement)
    calls = find(ast.Call, *block[:index])
    others = (call for call in calls if called_word(call) not in ("__init__", "super"))
    has_other_base = any(last_identifier(base) not in ("Module", "object") for base in owner.bases)
    return not has_other_base and "self" not in map(last_identifier, walk(*others))


def _unwrapped(device: ast.expr) -> ast.expr:
    match device:
        case ast.Call(args=[only], keywords=[]) if called(device) == "torch.device":
            return only
    return device


def _is_the_check(test: ast.expr) -> bool:
    bindings = lookup(test)
    value = assigned_value(bindings[0]) if len(bindings) == 1 else test
    return called(value) == "torch.cuda.is_available"
