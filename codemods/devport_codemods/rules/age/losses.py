import ast
import math
import re
from collections.abc import Iterator

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard, Trigger
from devport.semantic.names import argument, qualified
from devport_codemods.age.rule import AgeRule, is_plain
from devport_codemods.facts.torch_api import called, words
from devport_codemods.tensors.types import Type

BINARY = re.compile(r"torch\.nn\..*(binary_cross_entropy|BCELoss)")
WITH_LOGITS = re.compile(r"torch\.nn\..*(binary_cross_entropy_with_logits|BCEWithLogitsLoss)")


class LossTarget(AgeRule):
    """A loss is given a target whose dtype or shape it no longer takes.

    `torch.full((n,), 1)` made floats, and binary cross entropy took shapes `(n, 1)` and `(n,)`.

    ```diff
     label = torch.full((n,), 1)
    -loss = criterion(output, label)
    +loss = criterion(output, label.type_as(output))
    ```
    """

    code = "AGE207"
    name = "loss-target"
    cure = "Give the target the dtype and the shape of the prediction."
    raises = words("RuntimeError ValueError")
    symptom = (
        r"[Tt]arget size .* input size|Found dtype \w+ but expected|result type Float can't be cast"
        r"|expected (scalar type|target dtype to be) Long|not implemented for 'Int'"
    )
    triggers = (
        Trigger("binary_cross_entropy"),
        Trigger("(", r"[^\n]*,", ("BCELoss", "BCEWithLogitsLoss")),
    )

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        output, target = argument(node, "input", 0), argument(node, "target", 1)
        if not output or not target:
            return
        failure = self.failure(node)
        error = failure.error if failure else ""
        is_binary = not failure and self._is(BINARY, node)
        is_strict = is_binary or (not failure and self._is(WITH_LOGITS, node))
        if "arget size" in error or (is_binary and self._differ_in_rank(output, target)):
            if not error or _hold_as_many(error):
                message = "a loss takes no target of another shape since torch 1.6"
                yield from self.report(node, message, _reshaped(output, target))
        elif re.search("Long but|to be Long|'Int'", error.replace("Found dtype Long but", "")):
            message = "the classes given to a loss must be int64"
            yield from self.report(node, message, Replace(target, f"{quote(target)}.long()"))
        elif self.surely(target, _is_integer) if is_strict else "dtype" in error or "cast" in error:
            message = "the target of this loss must have the dtype of the prediction"
            yield from self.report(node, message, _cast(output, target))

    def _is(self, kind: re.Pattern[str], call: ast.Call) -> bool:
        if qualified(call.func):
            return bool(kind.fullmatch(called(call))) and called(call).islower()
        return self.surely(call.func, lambda each: kind.fullmatch(each.name))

    def _differ_in_rank(self, output: ast.expr, target: ast.expr) -> bool:
        ranks = [{each.rank for each in self.types(side)} for side in (output, target)]
        return all(None not in each for each in ranks) and ranks[0].isdisjoint(ranks[1])


def _is_integer(value: Type) -> bool:
    return value.is_tensor and (value.is_integer or value.is_mask)


def _hold_as_many(error: str) -> bool:
    shapes = re.findall(r"Size\(\[([\d, ]*)\]\)", error)
    return len({math.prod(map(int, re.findall(r"\d+", each))) for each in shapes}) == 1


def _reshaped(output: ast.expr, target: ast.expr) -> Edit | list[Edit]:
    if is_plain(output):
        return Replace(target, f"{quote(target)}.view_as({quote(output)})")
    if is_plain(target):
        return Replace(output, f"{quote(output)}.view_as({quote(target)})")
    return [Replace(each, f"{quote(each)}.reshape(-1)") for each in (output, target)]


def _cast(output: ast.expr, target: ast.expr) -> Edit:
    cast = f"type_as({quote(output)})" if is_plain(output) else "float()"
    return Replace(target, f"{quote(target)}.{cast}")
