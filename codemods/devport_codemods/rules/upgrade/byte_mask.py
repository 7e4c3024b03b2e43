import ast
import re
from collections.abc import Iterator

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.names import argument, method_of
from devport.semantic.summary import Role
from devport_codemods.analysis.syntax import of_type
from devport_codemods.analysis.types.types import Trait
from devport_codemods.data.operations import TAKE_MASKS
from devport_codemods.fixes.pins import pins_before
from devport_codemods.rules.base.masks import is_bytes, mask_of
from devport_codemods.rules.base.upgrade import UpgradeRule

ATTENTION_MASKS = ("key_padding_mask", "src_key_padding_mask", "attn_mask")


class ByteMask(UpgradeRule):
    """A byte tensor is given to `masked_fill`, `masked_select` or `masked_scatter`.

    The mask is converted where it is used, so whatever else reads it sees what it did.

    ```diff
     mask = torch.triu(torch.ones(n, n), 1).byte()
    -scores.masked_fill_(mask, -1e9)
    +scores.masked_fill_(mask.bool(), -1e9)
    ```
    """

    code = "AGE202"
    name = "byte-mask"
    changed_in = ("torch 1.2",)
    suggestion = "Convert the mask with `.bool()`."
    precondition = (
        "The method is torch's, and the mask holds integers, by inference or as a run saw it. "
        "The conversion does nothing to a mask of bools."
    )
    error_pattern = (
        r"boolean masks|[Bb]ool.* for mask|[Mm]ask.*[Bb]ool|bool and floating types of \w*mask"
    )
    names = frozenset(TAKE_MASKS)
    role = Role.CALLED

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        mask, failure = mask_of(node), self.failure(node)
        if failure and not mask:
            masks = filter(None, (argument(node, word) for word in ATTENTION_MASKS))
            mask = next((given for given in masks if self.surely(given, is_bytes)), None)
        if mask is None or not (failure or self.sometimes(mask, is_bytes)):
            return
        is_of_floats = failure and re.search(r"dtype (float|double)", failure.error)
        if is_of_floats or (mask_of(node) and self.model.may_run_own_code(node)):
            return
        message = "a mask of bytes raises since torch 2.0; use `.bool()`"
        sources = self.model.static_type_of(mask)
        inverted = [t.origin for t in sources if t.has(Trait.INVERTED) and t.dtype != "bool"]
        # `~` makes 254 and 255 of a byte mask, and both of those are true.
        places = [inversion.operand for inversion in of_type(ast.UnaryOp, inverted)] or [mask]
        for place in places:
            yield from self.report(place, message, self._as_bool(place))

    def _as_bool(self, mask: ast.expr) -> Edit:
        source, word = method_of(mask) or (mask, "")
        is_cast = word == "byte"
        is_cast = is_cast and self.surely(source, lambda t: t.is_integer or t.dtype == "bool")
        conversion = " != 0" if pins_before(self.context, "torch 1.2") else ".bool()"
        return Replace(mask, quote(source if is_cast else mask) + conversion)
