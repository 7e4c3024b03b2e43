import ast
from collections.abc import Iterator
from functools import partial

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport_codemods.analysis.types.types import TENSOR
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.rules.base.upgrade import UpgradeRule, calling
from devport_codemods.templates import upgrade_helpers


class ScalarAsKey(UpgradeRule):
    """An element of a tensor is looked up in a dict, which needs the number that it once was.

    A dict may have tensors for keys, so only a run shows this fault.

    ```diff
     for index in torch.tensor([1, 2]):
    -    print(words[str(index)])
    +    print(words[str(index.item())])
    ```
    """

    code = "AGE215"
    name = "scalar-as-key"
    changed_in = ("torch 0.4",)
    suggestion = "Use `.item()`."
    precondition = (
        "A run failed to find a tensor as a key. Where other keys may come too, a helper "
        "converts only tensors."
    )
    error_pattern = r"^KeyError: .*tensor\("
    node_types = (ast.Subscript,)

    def check(self, node: ast.Subscript) -> Iterator[Hazard]:
        message = "an element of a tensor is a tensor since torch 0.4, and no key; use `.item()`"
        failure = self.failure(node)
        keys = _parts_of_key(node.slice) if failure else []
        kinds = ("", TENSOR) if len(keys) == 1 else (TENSOR,)
        for key in keys:
            if self.sometimes(key, lambda t: t.kind in kinds):
                is_mixed = self.varies(key, failure)
                fix = partial(_any_as_key, key) if is_mixed else calling("item()", key)
                yield from self.report(key, message, fix)


def _any_as_key(key: ast.expr, builder: FixBuilder) -> Edit:
    return Replace(key, f"{builder.helper(upgrade_helpers.AS_KEY)}({quote(key)})")


def _parts_of_key(key: ast.expr) -> list[ast.expr]:
    """The values that are put together, or made into text, to give it."""
    match key:
        case ast.Constant():
            return []
        case ast.Call(func=ast.Name(id="str") | ast.Attribute(attr="format"), args=parts):
            pass
        case ast.Tuple(elts=parts) | ast.JoinedStr(values=parts):
            pass
        case ast.FormattedValue(value=part) | ast.BinOp(ast.Constant(str()), _, part):
            parts = [part]
        case _:
            return [key]
    return [value for part in parts for value in _parts_of_key(part)]
