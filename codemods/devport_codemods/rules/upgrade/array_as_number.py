import ast
from collections.abc import Iterator
from functools import partial

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.names import qualified
from devport.semantic.summary import Role
from devport_codemods.analysis.types.inference import SearchDepth
from devport_codemods.analysis.types.types import ARRAY, Type
from devport_codemods.data.torch_api import words
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.rules.base.upgrade import UpgradeRule, calling


class ArrayAsNumber(UpgradeRule):
    """An array of one element is used as a number, which NumPy 2.4 refuses.

    ```diff
     size = np.array([2])
    -count = int(size)
    +count = int(size.item())
    ```
    """

    code = "AGE208"
    name = "array-as-number"
    changed_in = ("NumPy 2.4",)
    suggestion = "Use `.item()`."
    precondition = (
        "The value is an array, by inference or as a run saw it, and a number is needed there. "
        "`.item()` raises if it has more than one element."
    )
    raises = words("TypeError")
    error_pattern = (
        "only 0-dimensional arrays can be converted|setting an array element with a sequence"
    )
    reach = SearchDepth.FILE
    names = words("int float")
    role = Role.CALLED
    only_with = ("numpy",)
    node_types = (ast.Call, ast.BinOp, ast.Assign)

    def check(self, node: ast.Call | ast.BinOp | ast.Assign) -> Iterator[Hazard]:
        is_conversion = isinstance(node, ast.Call) and qualified(node.func) in ("int", "float")
        failure = self.failure(node)
        if isinstance(node, ast.Assign):
            failure = failure or self.failure(node.targets[0])
        if not failure and not is_conversion:
            return
        if isinstance(node, ast.Call) and failure and self.model.may_run_own_code(node):
            return
        for operand in _operands(node):
            is_lone = failure and is_conversion
            if is_lone or self.surely(operand, _is_array_of_one if failure else _has_dimensions):
                message = "an array with dimensions is no number since NumPy 2.4; use `.item()`"
                if self.varies(operand, failure):
                    yield from self.report(operand, message, partial(_any_as_number, operand))
                else:
                    yield from self.report(operand, message, calling("item()", operand))


def _any_as_number(operand: ast.expr, builder: FixBuilder) -> Edit:
    return Replace(operand, f"{builder.named('numpy.asarray')}({quote(operand)}).item()")


def _operands(node: ast.Call | ast.BinOp | ast.Assign) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        return node.args
    value = node.right if isinstance(node, ast.BinOp) else node.value
    return value.elts if isinstance(value, ast.Tuple | ast.List) else [value]


def _has_dimensions(value: Type) -> bool:
    return value.kind == ARRAY and bool(value.rank)


def _is_array_of_one(value: Type) -> bool:
    return _has_dimensions(value) and set(value.shape or ()) == {1}
