import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from devport.errors import CannotFix
from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.names import argument, call_of, called_word, is_constant, qualified, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import Module, dotted, last_identifier, module_of, parent
from devport_codemods.analysis.types.types import DICT, Type
from devport_codemods.analysis.types.uses import final_uses, method_called_on
from devport_codemods.data import removed_members as facts
from devport_codemods.data.removal import Removal
from devport_codemods.data.removed_members import MEMBERS, ONLY_WITH
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.fixes.replacements import Form
from devport_codemods.rules.base.filling import bound, filled, fits, with_rest
from devport_codemods.rules.base.upgrade import UpgradeRule
from devport_codemods.templates import upgrade_helpers


class RemovedMember(UpgradeRule):
    """A method or an attribute is gone from a class of Python, torch, NumPy or pandas.

    A name that other classes have too is changed only where the object's class is known.

    ```diff
    -images, labels = iter(loader).next()
    +images, labels = next(iter(loader))
    -for name, value in options.iteritems():
    +for name, value in options.items():
    ```
    """

    code = "AGE104"
    name = "removed-member"
    changed_in = ("torch", "NumPy", "Python")
    suggestion = "Use the method or the function that took its place."
    precondition = (
        "The code or a run shows the object's class, and the project gives it no such member. For "
        "`iteritems` and the like, it is enough that the program defines none."
    )
    raises = words("AttributeError")
    error_pattern = "AttributeError"
    names = frozenset(MEMBERS)
    role = Role.READ
    node_types = (ast.Attribute,)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        kept = (word for word in words if word not in ONLY_WITH or module.has(*ONLY_WITH[word]))
        return module.containing(*kept)

    def check(self, node: ast.Attribute) -> Iterator[Hazard]:
        member = MEMBERS.get(node.attr)
        if member and isinstance(node.ctx, ast.Load) and self._is_gone(node, member):
            message = f"`.{node.attr}` is gone since {member.since}"
            fix = partial(self._fix, node, member)
            yield from self.report(node, message, fix, needs=member.needs)

    def _is_gone(self, node: ast.Attribute, member: Removal) -> bool:
        if failure := self.failure(node):
            is_next = node.attr == "next" and "Iter" in failure.error
            is_owned = not member.owner or is_next or self._is(node.value, member.owner)
            return f"'{node.attr}'" in failure.error and is_owned
        if qualified(node):
            return False
        if member.owner:
            is_set = self.context.program.mentioning(node.attr, role=Role.STORED)
            return not is_set and self._is(node.value, member.owner) and not self._is_own(node)
        call = call_of(node)
        if not call or len(call.args) != member.signature.count(","):
            return False
        roles = Role.FUNCTION | Role.ASSIGNED | Role.STORED
        is_own = self.context.program.mentioning(node.attr, role=roles)
        classes = (t.origin for t in self.types(node.value) if isinstance(t.origin, ast.ClassDef))
        if any(map(self._answers_any_name, classes)):
            return False
        # A tag of Beautiful Soup still has `has_key`, and its `in` looks for a child instead.
        may_be_tag = node.attr == "has_key" and self.context.program.mentioning("bs4")
        return not (is_own or may_be_tag) or self._is(node.value, DICT)

    def _is(self, node: ast.expr, owner: str) -> bool:
        if isinstance(node, ast.Attribute | ast.Subscript):
            # A part of what is unknown, such as `font.font`, has the origin of the whole.
            whole = self.types(node.value)
            if any(not t.kind and t in whole for t in self.types(node)):
                return False
        return self.surely(node, lambda t: any(re.fullmatch(owner, name) for name in _names(t)))

    def _answers_any_name(self, class_: ast.ClassDef) -> bool:
        symbols = self.model.inference.symbols
        is_dict = any("dict" in last_identifier(base).lower() for base in symbols.bases(class_))
        return not is_dict and bool(symbols.member(symbols.mro(class_), "__getattr__"))

    def _is_own(self, node: ast.Attribute) -> bool:
        symbols, classes = self.model.inference.symbols, (t.origin for t in self.types(node.value))
        lines = (symbols.mro(class_) for class_ in classes if isinstance(class_, ast.ClassDef))
        return any(symbols.member(line, node.attr) for line in lines)

    def _fix(self, node: ast.Attribute, member: Removal, builder: FixBuilder) -> list[Edit]:
        call = call_of(node)
        if node.attr == "ix" and not _selects_by_label(parent(node)):
            raise CannotFix("use `.loc` for labels, or `.iloc` for positions")
        if node.attr.startswith("iter") and call and any(map(_is_advanced, final_uses(call))):
            return [Replace(call, f"iter({quote(node.value)}.{member.new}())")]
        if "{" not in member.new:
            places = _with_stores(node) if member.owner == facts.CIFAR else [node]
            return [Replace(place, f"{quote(place.value)}.{member.new}") for place in places]
        if call is None:
            raise CannotFix("it is not called here")
        arguments = bound(member.signature, call, [node.value, *call.args])
        form = with_rest(Form(self._code(node, call, member)), arguments)
        if not fits(form, arguments):
            raise CannotFix("its operands would be evaluated in another order")
        if "{text_size}" in form.code:
            arguments = {**arguments, "text_size": builder.helper(upgrade_helpers.TEXT_SIZE)}
        return [Replace(call, filled(form.code, builder, arguments))]

    def _code(self, node: ast.Attribute, call: ast.Call, member: Removal) -> str:
        first = argument(call, "columns" if node.attr == "as_matrix" else "other", 0)
        if first is None or is_constant(first, None) or member.owner != facts.PANDAS:
            return member.new
        is_table = self._is(node.value, facts.TABLE)
        if node.attr == "as_matrix":
            return facts.AS_MATRIX % ".reindex(columns={columns})" if is_table else member.new
        if is_table and self._is(first, f"{DICT}|{facts.SERIES}"):
            return facts.CONCAT % "{pandas.DataFrame}([{other}])"
        kind = facts.TABLE if is_table else facts.SERIES
        if not (self._is(node.value, kind) and self._is(first, kind)):
            raise CannotFix("it may be given a row or a table; use `pandas.concat`")
        return member.new


def _names(value: Type) -> list[str]:
    """Its kind, its classes, and the library's function that made it."""
    maker = called(value.origin) if not value.kind and isinstance(value.origin, ast.Call) else ""
    return [value.kind, *value.name.split(), maker]


def _selects_by_label(subscript: ast.AST) -> bool:
    """`.ix` took an integer for a label or for a position, by the type of the table's index."""

    def is_label(index: ast.expr | None) -> bool:
        match index:
            case ast.Slice(lower=lower, upper=upper):
                return is_label(lower) and is_label(upper)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                return all(map(is_label, parts))
        return index is None or isinstance(index, ast.Compare) or bool(text_of(index))

    return isinstance(subscript, ast.Subscript) and is_label(subscript.slice)


def _is_advanced(use: ast.expr) -> bool:
    """What `items()` gives is no iterator."""
    word, _ = method_called_on(use) or ("", None)
    return "next" in (word, called_word(parent(use)))


def _with_stores(node: ast.Attribute) -> list[ast.Attribute]:
    """A store to the old name would have no effect on what is read by the new one."""
    mentions = (m for m in module_of(node).mentions(node.attr) if isinstance(m, ast.Attribute))
    same = [mention for mention in mentions if dotted(mention) and dotted(mention) == dotted(node)]
    return same if any(isinstance(mention.ctx, ast.Store) for mention in same) else [node]
