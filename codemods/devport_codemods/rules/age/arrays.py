import ast
import re
from collections.abc import Iterator

from devport.fixing.edits import Edit, EditCall, ListOf, Replace, quote
from devport.rule import Hazard, Trigger
from devport.semantic.names import argument
from devport_codemods.age import helpers
from devport_codemods.age.rule import AgeRule, SilentChange, calling, passed_through
from devport_codemods.facts.torch_api import called, words
from devport_codemods.tensors.inference import Reach
from devport_codemods.tensors.operations import elements, number_in
from devport_codemods.tensors.types import ARRAY, ITERATOR, LIST, SLICE, VIEW, Type
from devport_codemods.writer import Writer

STACKS = re.compile(r"numpy\.(h|v|d|column_)?stack")


class NumpyInput(AgeRule):
    """NumPy is given a generator, rows of unequal length, or a list of slices as an index.

    ```diff
    -size = np.sum(p.numel() for p in parameters)
    +size = sum(p.numel() for p in parameters)
    -batch = np.stack(load(name) for name in names)
    +batch = np.stack([load(name) for name in names])
    ```
    """

    code = "AGE211"
    name = "numpy-input"
    cure = "Pass a list, say `dtype=object`, or index with a tuple."
    raises = words("TypeError ValueError IndexError")
    symptom = r"np\.sum\(generator\)|arrays to stack must|inhomogeneous shape|only integers, slices"
    reach = Reach.FILE
    triggers = (
        *(Trigger(word, r"\(", ("numpy",)) for word in (".sum", "stack")),
        Trigger("array(", r"\s*\[\s*\[", ("numpy",)),
        Trigger("[", r"\w+\]|\[\[", ("slice(",)),
    )
    node_types = (ast.Call, ast.Subscript)

    def check(self, node: ast.Call | ast.Subscript) -> Iterator[Hazard]:
        if isinstance(node, ast.Subscript):
            yield from self._index(node)
            return
        name, first, error = called(node), argument(node, None, 0), self.error(node)
        if first is None or not name.startswith("numpy."):
            return
        if name == "numpy.sum" and (error or self.surely(first, lambda t: t.name == "generator")):
            message = "`numpy.sum` takes no generator since NumPy 2.4; use the builtin `sum`"
            yield from self.report(node, message, lambda writer: _summed(writer, node))
        elif STACKS.fullmatch(name) and ("to stack" in error or self.surely(first, _is_lazy)):
            message = "arrays to stack must be in a list since NumPy 1.25"
            yield from self.report(node, message, _listed(node))
        elif _guesses_dtype(node) and ("inhomogeneous" in error or _is_ragged(first)):
            message = "rows of unequal length need `dtype=object` since NumPy 1.24"
            yield from self.report(node, message, lambda writer: _ragged(writer, node))

    def _index(self, node: ast.Subscript) -> Iterator[Hazard]:
        is_listed = (lambda t: t.kind == LIST) if self.failure(node) else _is_list_of_slices
        if self.surely(node.slice, is_listed) and self.sometimes(
            node.value, lambda t: t.kind == ARRAY
        ):
            message = "a list of slices is no index since NumPy 1.23; use a tuple"
            yield from self.report(node, message, passed_through("tuple", node.slice))


def _guesses_dtype(call: ast.Call) -> bool:
    return called(call) in ("numpy.array", "numpy.asarray") and not argument(call, "dtype", 1)


def _summed(writer: Writer, call: ast.Call) -> Edit:
    is_alone = len(call.args) + len(call.keywords) == 1
    return Replace(call.func, writer.named("sum")) if is_alone else _listed(call)


def _is_lazy(value: Type) -> bool:
    return value.kind == ITERATOR or (value.kind == VIEW and value.name != "range")


def _is_list_of_slices(value: Type) -> bool:
    return value.kind == LIST and any(each.kind == SLICE for each in elements(value))


def _is_ragged(rows: ast.expr) -> bool:
    parts = rows.elts if isinstance(rows, ast.List) else []
    lists = [each for each in parts if isinstance(each, ast.List)]
    is_counted = not any(isinstance(e, ast.Starred) for each in lists for e in each.elts)
    return is_counted and len({len(each.elts) for each in lists}) > 1


def _listed(call: ast.Call) -> Edit:
    first = call.args[0]
    if isinstance(first, ast.GeneratorExp):
        return ListOf(first)
    return Replace(first, f"list({quote(first)})")


def _ragged(writer: Writer, call: ast.Call) -> Edit:
    if _is_ragged(call.args[0]):
        return EditCall(call, append=(("dtype", "object"),))
    return Replace(call.func, writer.helper(helpers.ARRAY_OF))


class ByteOverflow(SilentChange):
    """A NumPy byte meets a Python integer, and the result is no longer widened.

    Before NumPy 2, `np.uint8(200) + 100` was 300. Now it is 44, and `pixels * 256` raises.

    ```diff
     pixels = image.astype(np.uint8)
    -codes = pixels * 256
    +codes = pixels.astype(int) * 256
    ```
    """

    code = "AGE305"
    name = "byte-overflow"
    cure = "Cast to a wider integer first."
    raises = words("OverflowError")
    symptom = "OverflowError: Python integer .* out of bounds for uint8"
    reach = Reach.FILE
    triggers = (Trigger("*", "", ("uint8",)), Trigger("+", "", ("uint8",)))
    node_types = (ast.BinOp,)

    def check(self, node: ast.BinOp) -> Iterator[Hazard]:
        message = "a Python integer does not widen a NumPy byte since NumPy 2.0"
        for array, other in ((node.left, node.right), (node.right, node.left)):
            number, failure = number_in(other), self.failure(node)
            if (number is None and not failure) or not self.surely(array, _is_bytes):
                continue
            if failure or not 0 <= (number or 0) < 256:
                is_mixed = self.varies(array, failure)
                yield from self.report(
                    node, message, None if is_mixed else calling("astype(int)", array)
                )
            elif self.predates((2, 3)) and self.surely(array, lambda each: each.rank == 0):
                yield from self.report_change(node, message, calling("astype(int)", array))


def _is_bytes(value: Type) -> bool:
    return value.kind == ARRAY and value.dtype == "uint8"
