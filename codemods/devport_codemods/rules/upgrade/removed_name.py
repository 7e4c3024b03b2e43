import ast
import builtins
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from textwrap import indent

from devport.context import Context
from devport.errors import CannotFix
from devport.fixing.edits import Edit, Prepend, Replace, Unwrap, Wrap, quote, stands_alone
from devport.rule import Hazard
from devport.semantic.names import call_of, called_word, calls_to, imported_name, qualified, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import Module, block_of, dotted, module_of, parent, scope_of, walk
from devport_codemods.analysis.syntax import full_name_of
from devport_codemods.analysis.types.sources import stores_named
from devport_codemods.analysis.versions.era import is_known_since
from devport_codemods.data.removal import Removal
from devport_codemods.data.removed_functions import FUNCTIONS, SAME_AS_SUCCESSOR
from devport_codemods.data.removed_names import ABSTRACT, NUMPY_SCALARS, REMOVED, removal_of
from devport_codemods.data.torch_api import last_words, words
from devport_codemods.fixes import imports
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.fixes.pins import pins_before, version_check
from devport_codemods.rules.base.filling import FIELD, FULL_NAME, filled
from devport_codemods.rules.base.upgrade import UpgradeRule, is_plain

BRING_PYTHON_2 = ("past.", "builtins.", "six.", "future.", "pylab.", "fastai.")


def mentions_of(names: Iterable[str], module: Module) -> Iterator[ast.AST]:
    """Where the last word of a full name stands, in a file that names its library too."""
    words = last_words(name for name in names if module.has(name.partition(".")[0]))
    for node in module.containing(*sorted(words)):
        if isinstance(node, ast.alias):
            yield parent(node)
            yield from module.mentions(node.asname) if node.asname else ()
        else:
            yield node


def is_own_module(context: Context, name: str) -> bool:
    """The project has a module of that name, such as its own `Queue.py`."""
    package = name.partition(".")[0]
    is_library = package in ("torch", "torchvision", "numpy", "scipy", "sklearn")
    return not is_library and bool(context.project.locate(package, context.path))


def is_exported(context: Context, alias: ast.alias) -> bool:
    """Another file may import that name from this one."""
    word, others = imports.local_name_of(alias), context.project.importers(module_of(alias).path)
    return any(context.project.summary(path).has(word) for path in others)


def is_restored(rule: UpgradeRule, node: ast.expr) -> bool:
    """The project puts it back, as with `np.float = float`."""
    if not isinstance(node, ast.Attribute) or rule.failure(node):
        return False
    context = rule.context
    modules = context.project.modules(context.program.mentioning(node.attr, role=Role.STORED))
    return dotted(node) in map(dotted, stores_named(node.attr, modules))


def is_only_renamed(context: Context, name: str, uses: Sequence[ast.expr]) -> bool:
    """Whether its new name will do for these uses, and `removed-function` is not needed."""
    if name not in FUNCTIONS or name not in REMOVED:
        return name not in FUNCTIONS
    if name in SAME_AS_SUCCESSOR:
        return is_known_since(context, SAME_AS_SUCCESSOR[name])
    return bool(uses) and not any(map(call_of, uses))


class RemovedName(UpgradeRule):
    """A name is gone from torch, torchvision, NumPy, SciPy, scikit-learn, Pillow or Python.

    Each is replaced by the name that does the same today. Those with no successor are reported,
    with advice. Code that tests the version first, or falls back in an `except`, is left alone.

    ```diff
    -from torch._six import container_abcs
    +from collections import abc as container_abcs
    -boxes = np.zeros(4, dtype=np.float)
    +boxes = np.zeros(4, dtype=float)
    ```
    """

    code = "AGE101"
    name = "removed-name"
    changed_in = ("torch", "torchvision", "NumPy", "Python")
    suggestion = "Use the name that took its place."
    precondition = (
        "The imports show the library's own name, the project does not put it back, and the "
        "successor takes and gives the same."
    )
    raises = words("AttributeError ImportError ModuleNotFoundError NameError")
    error_pattern = "|".join(sorted(raises))
    names = last_words(REMOVED) | {"getattr"}
    node_types = (ast.Attribute, ast.Name, ast.Import, ast.ImportFrom, ast.Call)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        return [*mentions_of(REMOVED, module), *calls_to(module, "getattr")]

    def check(self, node: ast.expr | imports.Import) -> Iterator[Hazard]:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from self._import(node)
        elif isinstance(node, ast.Call):
            yield from self._look_up(node)
        elif isinstance(getattr(node, "ctx", None), ast.Load) and self._is_gone(node):
            name = qualified(node)
            removal = removal_of(name)
            assert removal
            fix = (lambda builder: _renamed(builder, node, removal)) if removal.new else None
            if is_only_renamed(self.context, name, [node]):
                yield from self.report(node, _message(name, removal), fix, needs=removal.needs)

    def _is_gone(self, node: ast.expr) -> bool:
        name, holder = qualified(node), parent(node)
        if isinstance(node, ast.Name):
            return name == node.id and name in REMOVED and self._is_builtin(node)
        if name not in REMOVED or not isinstance(node, ast.Attribute):
            return False
        if isinstance(holder, ast.Attribute) and qualified(holder) in REMOVED:
            return False
        bindings = scope_of(node).lookup(dotted(node).partition(".")[0])
        aliases = [binding for binding in bindings if isinstance(binding, ast.alias)]
        is_moved = any(row and row.new for row in map(removal_of, map(imported_name, aliases)))
        is_imported = bool(aliases) and not self._is_own(aliases[0])
        return is_imported and not is_moved and not is_restored(self, node)

    def _is_builtin(self, node: ast.Name) -> bool:
        module = module_of(node)
        if scope_of(node).lookup(node.id) or any(
            self.model.inference.symbols.exporters(node.id, module)
        ):
            return False
        is_module = REMOVED[node.id].new in ("pickle", "io", "queue", "configparser", "builtins")
        stars = map(imported_name, module.star_imports)
        return not is_module and not any(star.startswith(BRING_PYTHON_2) for star in stars)

    def _is_own(self, alias: ast.alias) -> bool:
        return is_own_module(self.context, full_name_of(alias))

    def _import(self, statement: imports.Import) -> Iterator[Hazard]:
        found = {
            alias: removal
            for alias in statement.names
            if (removal := removal_of(name := full_name_of(alias)))
            and not self._is_own(alias)
            and is_only_renamed(
                self.context, name, imports.uses_of(alias) if name in FUNCTIONS else ()
            )
        }
        fixable = {a: r for a, r in found.items() if r.new or not self._is_needed(a)}
        if found:
            alias, removal = next(iter((fixable or found).items()))
            message = _message(full_name_of(alias), removal)
            fix = partial(self._imported_anew, statement, fixable)
            yield from self.report(statement, message, fix if fixable else None)

    def _imported_anew(
        self, statement: imports.Import, removals: dict[ast.alias, Removal], builder: FixBuilder
    ) -> list[Edit]:
        for alias, removal in removals.items():
            if removal.new in ABSTRACT:
                _refuse_if_extended(imports.uses_of(alias))
        lines = {alias: _import_line(alias, removal) for alias, removal in removals.items()}
        newer = {
            alias: removal.needs
            for alias, removal in removals.items()
            if lines[alias] and pins_before(self.context, removal.needs)
        }
        if not newer:
            return [imports.replaced(statement, lines)]
        if not stands_alone(statement):
            raise CannotFix("the project pins a version without its successor")
        check = " and ".join(version_check(builder, needs) for needs in sorted(set(newer.values())))
        new = indent("\n".join(imports.merged([lines[alias] for alias in newer])), "    ")
        choice = f"if {check}:\n{new}\nelse:\n    "
        if len(newer) == len(statement.names):
            return [Wrap(statement, choice + "...")]
        rest = imports.replaced(statement, lines | dict.fromkeys(newer, ""))
        return [Prepend(statement, choice + imports.only(statement, list(newer))), rest]

    def _is_needed(self, alias: ast.alias) -> bool:
        name, word = full_name_of(alias), imports.local_name_of(alias)
        if "." in word:
            mentions = module_of(alias).mentions(name.rpartition(".")[2])
            return any(qualified(mention) == name for mention in mentions)
        return word == "*" or is_exported(self.context, alias) or bool(imports.uses_of(alias))

    def _look_up(self, call: ast.Call) -> Iterator[Hazard]:
        """`getattr(transforms, name)`, where a run has shown the name if it is not written here."""
        if called_word(call) != "getattr" or len(call.args) != 2:
            return
        holder, key = call.args
        failure = self.failure(call)
        missing = failure and re.search(
            r"module '([\w.]+)' has no attribute '(\w+)'", failure.error
        )
        module, word = missing.groups() if missing else (qualified(holder), text_of(key))
        removal = REMOVED.get(f"{module}.{word}")
        successor = NUMPY_SCALARS.get(f"{module}.{word}") or (removal and removal.new) or ""
        home, _, new = successor.rpartition(".")
        if (
            not removal
            or home != module
            or not is_only_renamed(self.context, f"{module}.{word}", ())
        ):
            return
        message = _message(f"{module}.{word}", removal)
        candidates = walk(module_of(call).tree) if failure else [key]
        written = [e for e in candidates if isinstance(e, ast.Constant) and text_of(e) == word]
        if len(written) == 1 and not (failure and failure.is_mixed):
            edit = Replace(written[0], f'"{new}"')
            yield from self.report(written[0], message, edit, needs=removal.needs)
        else:
            edit = Replace(key, f'{{"{word}": "{new}"}}.get({quote(key)}, {quote(key)})')
            yield from self.report(
                call, message, edit if is_plain(key) else None, needs=removal.needs
            )


def _message(name: str, removal: Removal) -> str:
    advice = removal.advice or "use `" + FIELD.sub(r"\1", removal.new) + "`"
    return f"`{name}` is gone since {removal.since}; {advice}"


def _refuse_if_extended(uses: Sequence[ast.expr]) -> None:
    if any(isinstance(parent(use), ast.ClassDef | ast.Attribute) for use in uses):
        raise CannotFix("its successor is abstract, and has one subclass for each way of loading")


def _renamed(builder: FixBuilder, node: ast.expr, removal: Removal) -> Edit:
    if removal.new in ABSTRACT:
        _refuse_if_extended([node])
    if removal.new in ("True", "False") and (edit := _decided(node, removal.new == "True")):
        return edit
    module, _, word = removal.new.rpartition(".")
    if isinstance(node, ast.Attribute) and qualified(node.value) == module:
        return Replace(node, f"{quote(node.value)}.{word}")
    if "." not in removal.new and not hasattr(builtins, word) and FULL_NAME.fullmatch(word):
        return Replace(node, builder.imported(word))
    return Replace(node, filled(removal.new, builder))


def _decided(test: ast.AST, holds: bool) -> Edit | None:
    """For the test of a choice, the branch that is taken: nobody wants an `if True:`."""
    choice = parent(test)
    if isinstance(choice, ast.UnaryOp) and isinstance(choice.op, ast.Not):
        return _decided(choice, not holds)
    if not isinstance(choice, ast.If | ast.IfExp) or choice.test is not test:
        return None
    # Even where it does not run, such code decides what the function or a name is.
    if any(
        isinstance(e, ast.Yield | ast.YieldFrom | ast.Global | ast.Nonlocal) for e in walk(choice)
    ):
        return None
    if isinstance(choice, ast.IfExp):
        return Replace(choice, quote(choice.body if holds else choice.orelse))
    is_elif = module_of(choice).source.of(choice).startswith(b"elif")
    return None if is_elif else Unwrap(choice, "body" if holds else "orelse")


def _import_line(alias: ast.alias, removal: Removal) -> str:
    word, code = imports.local_name_of(alias), removal.new
    if "." in word:
        package = word.partition(".")[0]
        is_only = len(scope_of(alias).lookup(package)) == 1 and imports.uses_of(alias)
        return f"import {package}" if is_only else ""
    if not code or (word == code and hasattr(builtins, code)):
        return ""
    if FULL_NAME.fullmatch(code.removesuffix(".*")) and not hasattr(builtins, code):
        return imports.importing(code, word)
    packages = sorted({name.partition(".")[0] for name in FIELD.findall(code) if "." in name})
    bindings = {package: scope_of(alias).lookup(package) for package in packages}
    if any(not isinstance(b, ast.alias) for found in bindings.values() for b in found):
        raise CannotFix("a name that it needs means something else here")
    block, index = block_of(parent(alias))
    missing = (p for p in packages if not any(parent(b) in block[:index] for b in bindings[p]))
    return "\n".join([*(f"import {p}" for p in missing), f"{word} = " + FIELD.sub(r"\1", code)])
