import ast
from collections.abc import Callable, Iterator
from typing import NamedTuple

from devport.errors import CannotFix
from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard, Trigger
from devport.semantic.names import argument, call_of, qualified
from devport_codemods.age.replacements import Form
from devport_codemods.age.rule import AgeRule
from devport_codemods.age.templates import bound, filled, fits
from devport_codemods.facts.torch_api import words
from devport_codemods.tensors.types import ARRAY, DICT, ITERATOR, Type
from devport_codemods.writer import Writer


class Member(NamedTuple):
    since: str
    new: str  # its new name, or code for the whole call
    owner: Callable[[Type], bool] | None = None  # None if no class has such a member today
    signature: str = "self"


def _of_class(*endings: str) -> Callable[[Type], bool]:
    return lambda each: any(name.endswith(endings) for name in each.name.split())


FRAME = _of_class("DataFrame", "Series")
CIFAR = _of_class("CIFAR10", "CIFAR100")
SPARSE = _of_class("_matrix", "_array")
CONCAT = "{pandas.concat}([{self}, %s], ignore_index={ignore_index})"
MEMBERS = {
    "iteritems": Member("Python 3", "items"),
    "iterkeys": Member("Python 3", "keys"),
    "itervalues": Member("Python 3", "values"),
    "has_key": Member("Python 3", "{key} in {self}", None, "self, key"),
    "next": Member("Python 3 and torch 1.13", "{next}({self})", lambda t: t.kind == ITERATOR),
    "isAlive": Member("Python 3.9", "is_alive"),
    "getchildren": Member("Python 3.9", "{list}({self})", _of_class("Element")),
    "tostring": Member("NumPy 2.3", "tobytes", lambda each: each.kind == ARRAY),
    "ptp": Member(
        "NumPy 2.0", "{numpy.ptp}({self}, {axis})", lambda t: t.kind == ARRAY, "self, axis=None"
    ),
    "A": Member("SciPy 1.14", "toarray()", SPARSE),
    "as_matrix": Member("pandas 1.0", "to_numpy", FRAME),
    "applymap": Member("pandas 3.0", "map", FRAME),
    "append": Member("pandas 2.0", CONCAT % "{other}", FRAME, "self, other, ignore_index=False"),
    "train_data": Member("torchvision 0.2.2", "data", CIFAR),
    "test_data": Member("torchvision 0.2.2", "data", CIFAR),
    "train_labels": Member("torchvision 0.2.2", "targets", CIFAR),
    "test_labels": Member("torchvision 0.2.2", "targets", CIFAR),
    "tostring_rgb": Member(
        "Matplotlib 3.10", "{numpy.asarray}({self}.buffer_rgba())[..., :3].tobytes()"
    ),
    "get_feature_names": Member("scikit-learn 1.2", "get_feature_names_out", _of_class("izer")),
}
ONLY_WITH = {"append": ("pandas",), "A": ("scipy",)}


class RemovedMember(AgeRule):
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
    cure = "Use the method or the function that took its place."
    raises = words("AttributeError")
    symptom = "AttributeError"
    triggers = tuple(Trigger(f".{word}", r"\b", ONLY_WITH.get(word, ())) for word in MEMBERS)
    node_types = (ast.Attribute,)

    def check(self, node: ast.Attribute) -> Iterator[Hazard]:
        member = MEMBERS.get(node.attr)
        if member and isinstance(node.ctx, ast.Load) and self._is_gone(node, member):
            message = f"`.{node.attr}` is gone since {member.since}"
            yield from self.report(node, message, lambda writer: self._fix(writer, node, member))

    def _is_gone(self, node: ast.Attribute, member: Member) -> bool:
        if failure := self.failure(node):
            is_next = node.attr == "next" and "Iter" in failure.error
            is_owned = not member.owner or is_next or self.surely(node.value, member.owner)
            return f"'{node.attr}'" in failure.error and is_owned
        if member.owner:
            is_set = self.context.program.naming(node.attr, r"\.{} *=[^=]")
            return not is_set and self.surely(node.value, member.owner) and not self._is_own(node)
        call = call_of(node)
        if not call or qualified(node) or len(call.args) != member.signature.count(","):
            return False
        is_own = self.context.program.naming(node.attr, r"def {}\(|\b{} *= ")
        return not is_own or self.surely(node.value, lambda each: each.kind == DICT)

    def _is_own(self, node: ast.Attribute) -> bool:
        symbols, classes = self.inference.symbols, (each.origin for each in self.types(node.value))
        lines = (symbols.ancestry(each) for each in classes if isinstance(each, ast.ClassDef))
        return any(symbols.member(each, node.attr) for each in lines)

    def _fix(self, writer: Writer, node: ast.Attribute, member: Member) -> Edit:
        if "{" not in member.new:
            return Replace(node, f"{quote(node.value)}.{member.new}")
        call, code = call_of(node), member.new
        if call is None:
            raise CannotFix("it is not called here")
        if node.attr == "append" and (other := argument(call, "other", 0)):
            if self.surely(other, lambda each: each.kind == DICT):
                code = CONCAT % "{pandas.DataFrame}([{other}])"
            elif not self.surely(other, _of_class("DataFrame")):
                raise CannotFix("it may be given a row or a table; use `pandas.concat`")
        arguments = bound(member.signature, call, [node.value, *call.args])
        if not fits(Form(code), arguments):
            raise CannotFix("its operands would be evaluated in another order")
        return Replace(call, filled(code, writer, arguments))
