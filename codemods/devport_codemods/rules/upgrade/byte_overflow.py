import ast
from collections.abc import Iterable, Iterator, Sequence

from devport.rule import Hazard
from devport.syntax.tree import Module
from devport_codemods.analysis.types.inference import SearchDepth
from devport_codemods.analysis.types.operations import number_in
from devport_codemods.analysis.types.types import ARRAY, Type
from devport_codemods.data.torch_api import words
from devport_codemods.rules.base.upgrade import SilentChange, calling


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
    changed_in = ("NumPy 2.0",)
    suggestion = "Cast to a wider integer first."
    precondition = (
        "The operand is known to be NumPy bytes. The operation raises today, or the operand is "
        "a scalar and the code was written before NumPy 2.0."
    )
    raises = words("OverflowError")
    error_pattern = "OverflowError: Python integer .* out of bounds for uint8"
    reach = SearchDepth.FILE
    names = None
    only_with = ("uint8",)
    node_types = (ast.BinOp,)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        return module.find(ast.BinOp, where=lambda node: isinstance(node.op, ast.Add | ast.Mult))

    def check(self, node: ast.BinOp) -> Iterator[Hazard]:
        message = "a Python integer does not widen a NumPy byte since NumPy 2.0"
        if isinstance(node.op, ast.Div):
            return
        for array, other in ((node.left, node.right), (node.right, node.left)):
            number, failure = number_in(other), self.failure(node)
            if (number is None and not failure) or not self.surely(array, _is_bytes):
                continue
            widened = calling("astype(int)", array)
            if failure or not 0 <= (number or 0) < 256:
                is_mixed = self.varies(array, failure)
                yield from self.report(node, message, None if is_mixed else widened)
            elif self.may_predate("NumPy 2.0") and self.surely(array, lambda t: t.rank == 0):
                yield from self.report_change(node, message, widened, "NumPy 2.0")


def _is_bytes(value: Type) -> bool:
    return value.kind == ARRAY and value.dtype == "uint8"
