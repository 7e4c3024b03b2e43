import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from devport.errors import CannotFix
from devport.fixing.edits import Edit, EditCall, ListOf, Replace, quote, quoted_arguments
from devport.rule import Hazard
from devport.semantic.names import argument, called_word, has_unpacking, is_constant
from devport.syntax.tree import Module
from devport.syntax.words import Matching
from devport_codemods.analysis.syntax import of_type
from devport_codemods.analysis.types.inference import SearchDepth
from devport_codemods.analysis.types.operations import elements
from devport_codemods.analysis.types.types import (
    ARRAY,
    ITERATOR,
    LIST,
    NONE,
    NUMBER,
    SLICE,
    TEXT,
    TUPLE,
    VIEW,
    Type,
)
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.rules.base.upgrade import UpgradeRule, is_plain, passed_through
from devport_codemods.templates import upgrade_helpers

STACKS = re.compile(r"numpy\.(h|v|d|column_)?stack")
# Functions that make an array of an argument, and its position.
MAKE_ARRAYS = {"choice": 0, "permutation": 0, "array_split": 0, "save": 1}


class NumpyInput(UpgradeRule):
    """NumPy is given a generator, rows of unequal length, or a list of slices as an index.

    ```diff
    -size = np.sum(p.numel() for p in parameters)
    +size = sum(p.numel() for p in parameters)
    -batch = np.stack(load(name) for name in names)
    +batch = np.stack([load(name) for name in names])
     modes = (None, (0.1, 0.9))
    -mode = np.random.choice(modes)
    +mode = modes[np.random.choice(len(modes))]
    ```
    """

    code = "AGE211"
    name = "numpy-input"
    changed_in = ("NumPy 1.23", "NumPy 1.24")
    suggestion = "Pass a list, say `dtype=object`, or index with a tuple."
    precondition = (
        "The argument is of a kind that NumPy now refuses, by inference or as a run saw it. The "
        "fix does what the old NumPy did with it, and draws the same random numbers."
    )
    raises = words("TypeError ValueError IndexError")
    error_pattern = (
        r"np\.sum\(generator\)|arrays to stack must|inhomogeneous shape|only integers, slices"
    )
    reach = SearchDepth.FILE
    names = Matching(r"sum|\w*stack|choice|array|slice")
    only_with = ("numpy", "slice")
    node_types = (ast.Call, ast.Subscript)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        yield from super().candidates(module, words)
        yield from module.find(ast.Subscript, where=_may_have_list) if "slice" in words else ()

    def check(self, node: ast.Call | ast.Subscript) -> Iterator[Hazard]:
        if isinstance(node, ast.Subscript):
            yield from self._index(node)
            return
        name, first, error = called(node), argument(node, None, 0), self.error(node)
        if called_word(node) in MAKE_ARRAYS:
            yield from self._rows(node)
        if first is None or not name.startswith("numpy."):
            return
        if name == "numpy.sum" and ("(generator)" in error or self.surely(first, _is_generator)):
            message = "`numpy.sum` takes no generator since NumPy 2.4; use the builtin `sum`"
            yield from self.report(node, message, lambda builder: _summed(builder, node))
        elif STACKS.fullmatch(name) and ("to stack" in error or self.surely(first, _is_lazy)):
            message = "arrays to stack must be in a list since NumPy 1.25"
            yield from self.report(node, message, _listed(node))
        elif _guesses_dtype(node) and ("inhomogeneous" in error or _is_ragged(first)):
            message = "rows of unequal length need `dtype=object` since NumPy 1.24"
            yield from self.report(node, message, lambda builder: _ragged(builder, node))

    def _rows(self, call: ast.Call) -> Iterator[Hazard]:
        rows, name = argument(call, None, MAKE_ARRAYS[called_word(call)]), called(call)
        if rows is None or (name and not name.startswith("numpy.")):
            return
        has_failed = "inhomogeneous" in self.error(call)
        is_ragged = has_failed or (name and self.surely(rows, _has_unequal_members))
        if is_ragged and not self.model.may_run_own_code(call):
            message = "NumPy makes no array of rows of unequal length since 1.24"
            yield from self.report(call, message, partial(self._take_rows, call, rows))

    def _take_rows(self, call: ast.Call, rows: ast.expr, builder: FixBuilder) -> Edit:
        """A choice of one is made by position, which needs no array."""
        is_one = called_word(call) == "choice" and not argument(call, "size", 1)
        if is_one and is_plain(rows) and not has_unpacking(call):
            arguments = ", ".join([f"len({quote(rows)})", *quoted_arguments(call)[1:]])
            return Replace(call, f"{quote(rows)}[{quote(call.func)}({arguments})]")
        return Replace(rows, f"{builder.helper(upgrade_helpers.ARRAY_OF)}({quote(rows)})")

    def _index(self, node: ast.Subscript) -> Iterator[Hazard]:
        is_listed = (lambda t: t.kind == LIST) if self.failure(node) else _is_list_of_slices
        types = self.model.static_type_of(node.slice) if self.failure(node) else ()
        if any(map(_is_list_of_numbers, types)):
            return
        is_list = self.surely(node.slice, is_listed)
        if is_list and self.sometimes(node.value, lambda t: t.kind == ARRAY):
            message = "a list of slices is no index since NumPy 1.23; use a tuple"
            yield from self.report(node, message, passed_through("tuple", node.slice))


def _may_have_list(subscript: ast.Subscript) -> bool:
    return isinstance(subscript.slice, ast.Name | ast.List)


def _guesses_dtype(call: ast.Call) -> bool:
    return called(call) in ("numpy.array", "numpy.asarray") and not argument(call, "dtype", 1)


def _summed(builder: FixBuilder, call: ast.Call) -> Edit:
    """The old NumPy gave a generator to the builtin, and ignored the other arguments."""
    options = len(call.args) + len(call.keywords) - 1
    if options == 0:
        return Replace(call.func, builder.named("sum"))
    if options > 1 or not is_constant(argument(call, "axis", 1), 0):
        raise CannotFix("the old NumPy ignored its other arguments")
    return _listed(call)


def _is_generator(value: Type) -> bool:
    return value.name == "generator"


def _has_unequal_members(value: Type) -> bool:
    """Whether it surely has members of two lengths, where one that is no sequence counts as 0."""
    members = value.items if value.kind == TUPLE else ()
    lengths = [{_length(alternative) for alternative in member} for member in members]
    known = {length for options in lengths if len(options) == 1 for length in options}
    return len(known - {None}) > 1


def _length(value: Type) -> int | None:
    if value.kind == TUPLE and value.items:
        return len(value.items)
    return 0 if value.kind in (NUMBER, NONE, TEXT) else None


def _is_list_of_numbers(value: Type) -> bool:
    return value.kind == LIST and all(member.kind == NUMBER for member in elements(value))


def _is_lazy(value: Type) -> bool:
    return value.kind == ITERATOR or (value.kind == VIEW and value.name != "range")


def _is_list_of_slices(value: Type) -> bool:
    return value.kind == LIST and any(element.kind == SLICE for element in elements(value))


def _is_ragged(rows: ast.expr) -> bool:
    parts = rows.elts if isinstance(rows, ast.List) else []
    lists = list(of_type(ast.List, parts))
    is_counted = not any(isinstance(item, ast.Starred) for row in lists for item in row.elts)
    return is_counted and len({len(row.elts) for row in lists}) > 1


def _listed(call: ast.Call) -> Edit:
    first = call.args[0]
    if isinstance(first, ast.GeneratorExp):
        return ListOf(first)
    return Replace(first, f"list({quote(first)})")


def _ragged(builder: FixBuilder, call: ast.Call) -> Edit:
    if _is_ragged(call.args[0]):
        return EditCall(call, append=(("dtype", "object"),))
    return Replace(call.func, builder.helper(upgrade_helpers.ARRAY_OF))
