"""Writing the code of one fix, with the imports and the helpers that it needs."""

import ast
import builtins
import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from devport.context import Context
from devport.errors import CannotFix
from devport.fixing.edits import Define, Edit, Import, Mark, Wrap, refuse_if_printed
from devport.fixing.namespace import Namespace
from devport.rule import Hazard
from devport.syntax.magics import is_shown
from devport.syntax.tree import module_of, scope_of, start_of, top_statement_of
from devport_codemods.analysis.syntax import of_type
from devport_codemods.templates.helper import Helper

B = TypeVar("B", bound="FixBuilder")
# Importing their package does not import these.
LAZY_MODULES = (
    "collections.abc",
    "scipy.",
    "sklearn.",
    "PIL.",
    "matplotlib.",
    "urllib.",
    "torch.utils.model_zoo",
)


BUILTIN = re.compile(
    rf"""(?<![\w."'`{{])(?:{"|".join(n for n in vars(builtins) if n.islower() and n[0] != "_")})"""
    r"(?=[(),])"
)


class FixBuilder:
    """Gives code for use at one node, and collects in `needs` what that code requires."""

    def __init__(self, context: Context, use: ast.AST) -> None:
        self.needs: list[Edit] = []
        self._use = use
        self._context = context
        self._module = context.module
        self._namespace = context.shared(Namespace)
        self._names: dict[Helper, str] = {}

    @property
    def torch(self) -> str:
        return self.imported("torch")

    def imported(self, name: str) -> str:
        word, edits = self._namespace.import_at(name, self._use, self._imports_locally(name))
        self.needs += edits
        return word

    def named(self, name: str) -> str:
        """How to say a full name here, through what the file imports where that will do."""
        parts = name.split(".")
        if len(parts) == 1:
            is_builtin = self._namespace.is_builtin(name, self._use)
            return name if is_builtin else f"{self.imported('builtins')}.{name}"
        for length in range(len(parts), 0, -1):
            prefix, module = ".".join(parts[:length]), ".".join(parts[:-1])
            word = self._namespace.imported_as(prefix, self._use)
            if word and (prefix.startswith(module) or not module.startswith(LAZY_MODULES)):
                return ".".join([word, *parts[length:]])
            if word == prefix:
                if not any(of_type(ast.alias, self._module.mentions(module))):
                    self._define(f"import {module}")
                return name
        length = len(parts) - 1 if name.startswith(LAZY_MODULES) else 1
        return ".".join([self.imported(".".join(parts[:length])), *parts[length:]])

    def helper(self, helper: Helper) -> str:
        if name := self._names.get(helper) or self.existing(helper):
            return name
        name = self._names[helper] = self._name_by_star(helper) or self._name_for(helper)
        self.define_as(name, helper)
        return name

    def existing(self, helper: Helper) -> str | None:
        """The name under which the file has the helper already."""
        for name in (*helper.names, *(f"_{word}" for word in helper.names)):
            bindings = scope_of(self._use).lookup(name)
            if bindings and self._namespace.is_settled(name, self._use):
                found = bindings[:1]
                if isinstance(found[0], ast.alias):
                    exporter = self._namespace.symbols.global_named_by(found[0])
                    found = exporter[0].scope.bindings[exporter[1]] if exporter else found
                if all(map(helper.is_defined_by, found)):
                    return name
        return None

    def define_as(self, name: str, helper: Helper) -> None:
        """Write the helper into the file, or import it if the plan has it in a shared module."""
        modules = self._context.evidence.plan.imports.get((self._module.path, helper))
        if self._namespace.is_closed(self._use) or not self._can_be_shared(helper):
            self._define(self._code_of(helper, name))
        elif modules:
            spelled = name if name == helper.names[0] else f"{helper.names[0]} as {name}"
            self.needs.append(Import(self._namespace.header.anchor(self._use), modules, spelled))
        else:
            self._define_after_its_bases(self._code_of(helper, name), helper)
            self.needs.append(Mark(helper))

    def refuse_if_shadowed(self, edits: list[Edit]) -> None:
        for code in (code for edit in edits for code in _new_code(edit)):
            for word in BUILTIN.findall(code):
                if not self._namespace.is_builtin(word, self._use):
                    reason = f"the code has a `{word}` of its own, and the fix needs Python's"
                    raise CannotFix(reason)

    def _imports_locally(self, name: str) -> bool:
        return False

    def _can_be_shared(self, helper: Helper) -> bool:
        return True

    def _name_by_star(self, helper: Helper) -> str | None:
        """A name that a star import brings is free, if what it brings is this very helper."""
        name = helper.names[0]
        exporters = list(self._namespace.symbols.exporters(name, self._module))
        found = [binding for exporter in exporters for binding in exporter.scope.bindings[name]]
        is_free = self._module not in exporters and not self._module.mentions(name)
        return name if is_free and found and all(map(helper.is_defined_by, found)) else None

    def _name_for(self, helper: Helper) -> str:
        return self._namespace.free_name(*helper.names)

    def _code_of(self, helper: Helper, name: str, **words: str) -> str:
        local = filter(self._imports_locally, helper.imports)
        inside = list(filter(helper.can_import_inside, local))
        above = (module for module in helper.imports if module not in inside)
        words |= {module: self._imported_above(module) for module in above}
        words |= {used.names[0]: self.helper(used) for used in helper.uses}
        around = self._use if self._namespace.is_closed(self._use) else None

        def unshadowed(word: re.Match[str]) -> str:
            is_own = re.search(rf"def .*\b{word[0]}\b|{word[0]} = ", helper.code)
            if is_own or self._namespace.is_builtin(word[0], around):
                return word[0]
            return f"{self._imported_above('builtins')}.{word[0]}"

        return helper.written(name, words, inside, BUILTIN.sub(unshadowed, helper.code))

    def _define_after_its_bases(self, code: str, helper: Helper) -> None:
        names = filter(None, map(self.existing, helper.bases))
        bases = [top_statement_of(scope_of(self._use).lookup(name)[0]) for name in names]
        anchor = max(bases, key=start_of) if bases else self._namespace.header.anchor(self._use)
        self.needs.append(Define(anchor, code, len(helper.bases)))

    def _define(self, code: str) -> None:
        self.needs.append(self._namespace.define(code, self._use))

    def _imported_above(self, name: str) -> str:
        word, edits = self._namespace.import_above(name, self._use)
        self.needs += edits
        return word


def _new_code(edit: Edit) -> Iterator[str]:
    yield getattr(edit, "code", "")
    yield from getattr(edit, "values", {}).values()
    yield from (code for _, code in getattr(edit, "append", ()))


def hazard_with_fix(
    node: ast.AST, message: str, builder: B, fix: Callable[[B], Edit | list[Edit]], is_safe: bool
) -> Hazard:
    try:
        refuse_if_printed(node)
        edits = fix(builder)
        edits = edits if isinstance(edits, list) else [edits]
        builder.refuse_if_shadowed(edits)
        wrapped = (edit.last or edit.node for edit in edits if isinstance(edit, Wrap))
        if any(is_shown(last, module_of(last).source) for last in wrapped):
            raise CannotFix("the cell would lose its output")
    except CannotFix as reason:
        return Hazard(node, f"{message} (no fix: {reason})")
    return Hazard(node, message, [*edits, *builder.needs], is_safe)
