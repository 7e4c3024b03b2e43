"""The uses of a package that needs a GPU, and what can stand in for each."""

import ast
import builtins
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from devport.context import Context
from devport.environment.requirements import stated_version
from devport.semantic.bindings import assigned_targets
from devport.semantic.names import argument, call_of, called_word, imported_name, qualified
from devport.syntax.tree import module_of, parent, scope_of, walk
from devport_codemods.analysis.devices.model import DeviceModel
from devport_codemods.analysis.values.installed import package_imported_by
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.templates.fallback_table import NOT_HONOURED, Fallback, fallbacks_for

WHEN_ABSENT = ({"NameError", "TypeError", "AttributeError"},)
FLASH_ATTN = ("flash[-_]attn",)


class Use(NamedTuple):
    root: ast.Name
    node: ast.expr  # as much of the dotted name as a fallback replaces, or else all of it
    name: str  # in full


class PackageUses:
    def __init__(self, context: Context) -> None:
        self._project, self._path = context.project, context.path
        self._analysis = context.shared(DeviceModel)

    def package_of(self, alias: ast.AST) -> str:
        """Nothing if the project has a module of that name."""
        package, path = package_imported_by(alias), self._path
        if not package or not isinstance(alias, ast.alias):
            return ""
        homes = {self._project.locate(package, path), *self._project.files_imported_by(alias)}
        return package if homes <= {None, path} else ""

    def imports_behind(self, name: ast.Name) -> list[ast.alias]:
        bindings = scope_of(name).lookup(name.id)
        stars = module_of(name).star_imports
        if not bindings and not hasattr(builtins, name.id) and not name.id.startswith("__"):
            return stars if all(map(self.package_of, stars)) else []
        return [e for e in bindings if isinstance(e, ast.alias) and self.package_of(e)]

    def of(self, alias: ast.alias) -> list[Use]:
        module = module_of(alias)
        nodes = walk(module.tree) if alias.name == "*" else module.mentions(bound_name(alias))
        reads = (e for e in nodes if isinstance(e, ast.Name) and isinstance(e.ctx, ast.Load))
        return [use_at(each, alias) for each in reads if alias in self.imports_behind(each)]

    def is_exported(self, alias: ast.alias) -> bool:
        """Whether another file may take the name from this one."""
        module, project = module_of(alias), self._project
        if scope_of(alias) is not module.scope or alias.name == "*":
            return False
        if module.path.endswith("__init__.py"):
            return True
        others = self._analysis.symbols.users_of_global(module.path, word := bound_name(alias))
        mentions = (node for each in project.modules(others) for node in each.mentions(word))
        return any(self._is_taken_from_the_project(each) for each in mentions)

    def _is_taken_from_the_project(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Name):
            return bool(module_of(node).star_imports) and not scope_of(node).lookup(node.id)
        name = imported_name(node) if isinstance(node, ast.alias) else qualified(node)
        return self._analysis.symbols.home_of(name, module_of(node)) is not None

    def fallback(self, name: str, uses: Sequence[Use]) -> Fallback | None:
        """One that suits all these uses."""
        found = fallbacks_for(name)
        if (self._flash_version() or ()) >= (2, 7):
            found.sort(key=lambda each: -each.results)
        return next((s for s in found if not any(self.objection(s, use) for use in uses)), None)

    def objection(self, fallback: Fallback, use: Use) -> str:
        """What of this use the fallback cannot honour."""
        holder = parent(use.node)
        member = holder.attr if isinstance(holder, ast.Attribute) else ""
        if member in ("__code__", "__name__", "__doc__"):
            return ""
        signature = fallback.signature(member)
        call = call_of(holder if member else use.node)
        if signature is None and (member or call):
            return f"`{member}`" if member else "this call"
        if not fallback.is_a_type and "isinstance" in map(called_word, (holder, parent(holder))):
            return "`isinstance`"
        if signature is None or call is None:
            return ""
        return next(self._objections(fallback, signature, call), "")

    def _objections(
        self, fallback: Fallback, signature: ast.arguments, call: ast.Call
    ) -> Iterator[str]:
        positional = [each.arg for each in signature.args]
        known = {*positional, *(each.arg for each in signature.kwonlyargs)}
        if len(call.args) > len(positional) and not signature.vararg:
            yield f"its argument number {len(positional) + 1}"
        for word, given in self._keywords(call):
            is_unknown = word not in known and not signature.kwarg
            if is_unknown or (word in NOT_HONOURED and not self._is_off(given)):
                yield f"`{word}`"
        for targets in (e.elts for e in assigned_targets(call) if isinstance(e, ast.Tuple)):
            is_open = any(isinstance(each, ast.Starred) for each in targets)
            if fallback.results not in (0, len(targets)) and not is_open:
                yield f"{len(targets)} results"
        if "causal" in known and "qkv" not in known and "window_size" in known:
            causal = argument(call, "causal", positional.index("causal"))
            if causal and not self._is_off(causal) and (self._flash_version() or (9,)) < (2, 1):
                yield "the causal mask of flash-attn before 2.1"

    def _keywords(self, call: ast.Call) -> Iterator[tuple[str, ast.expr]]:
        """Those in a `**options` that is written down too."""
        for each in call.keywords:
            if each.arg:
                yield each.arg, each.value
            for root in [] if each.arg else self._analysis.after_fixes.reaching.roots(each.value):
                if isinstance(root, ast.Dict):
                    pairs = zip(root.keys, root.values, strict=True)
                    yield from ((str(k.value), v) for k, v in pairs if isinstance(k, ast.Constant))
                elif isinstance(root, ast.Call) and qualified(root.func) == "dict":
                    yield from ((k.arg, k.value) for k in root.keywords if k.arg)

    def _is_off(self, value: ast.expr) -> bool:
        return self._analysis.with_defaults.value(value).truth() is False

    def _flash_version(self) -> tuple[int, ...] | None:
        found = stated_version(self._project, self._path, FLASH_ATTN)
        return found and found.version


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def use_at(root: ast.Name, alias: ast.alias) -> Use:
    node: ast.expr = root
    name = imported_name(alias).replace("*", root.id)
    while not fallbacks_for(name) and isinstance(holder := parent(node), ast.Attribute):
        node, name = holder, f"{name}.{holder.attr}"
    return Use(root, node, name)


def spelled(fallback: Fallback, builder: DeviceFixBuilder) -> str:
    if not isinstance(fallback.plain, str):
        return builder.helper(fallback.plain)
    return fallback.plain if fallback.plain == "None" else builder.named(fallback.plain)
