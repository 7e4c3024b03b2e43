import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from devport.fixing.edits import Edit, EditCall, Replace, quote
from devport.rule import Hazard
from devport.semantic.names import argument, call_taking, called_word, method_of, qualified
from devport.syntax.tree import Module, module_of
from devport_codemods.analysis.types.shapes import is_regrouping, shapes_in
from devport_codemods.analysis.types.sizes import is_used_as_position
from devport_codemods.analysis.types.types import Trait, Type
from devport_codemods.analysis.types.uses import final_uses
from devport_codemods.data.operations import LOSS_FUNCTIONS
from devport_codemods.data.torch_api import called, words
from devport_codemods.rules.base.upgrade import UpgradeRule, calling, is_plain

BINARY = re.compile(r"torch\.nn\..*(binary_cross_entropy|BCELoss)")
WITH_LOGITS = re.compile(r"torch\.nn\..*(binary_cross_entropy_with_logits|BCEWithLogitsLoss)")
BINARY_FUNCTIONS = words("binary_cross_entropy binary_cross_entropy_with_logits")
BINARY_CLASSES = words("BCELoss BCEWithLogitsLoss")
# Torch's errors. The group is the dtype that it found.
WANTS_CLASSES = re.compile(
    r"(?:scalar type Long but found|target dtype to be Long.* but got|not implemented for) '?(\w+)"
)
WANTS_FLOATS = re.compile(r"Found dtype \w+ but expected (Float|Double)|Float can't be cast")
CLASSIFYING = re.compile(r".*\b(cross_entropy|nll_loss|CrossEntropyLoss|NLLLoss)\b.*")
INTEGERS = ("Int", "Short", "Char", "Byte", "Bool")


class LossTarget(UpgradeRule):
    """A loss is given a target whose dtype or shape it no longer takes.

    `torch.full((n,), 1)` made floats, and binary cross entropy took shapes `(n, 1)` and `(n,)`.

    ```diff
    -label = torch.full((n,), 1)
    +label = torch.full((n,), 1, dtype=torch.float)
    -loss = criterion(output, label)
    +loss = criterion(output, label.view_as(output))
    ```
    """

    code = "AGE207"
    name = "loss-target"
    changed_in = ("torch 1.7",)
    suggestion = "Give the target the dtype and the shape of the prediction."
    precondition = (
        "The call is a loss of torch, and the target keeps its values and their order. Floats "
        "never become classes, and a shape changes only by joining or splitting dimensions."
    )
    raises = words("RuntimeError ValueError")
    error_pattern = rf"[Tt]arget size .* input size|{WANTS_FLOATS.pattern}|{WANTS_CLASSES.pattern}"
    names = BINARY_FUNCTIONS | BINARY_CLASSES

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        """An instance may go by any name."""
        if BINARY_CLASSES.isdisjoint(words):
            return super().candidates(module, words)
        return module.find(ast.Call, where=lambda call: len(call.args) + len(call.keywords) > 1)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        output, target = argument(node, "input", 0), argument(node, "target", 1)
        if not output or not target:
            return
        if error := self.error(node):
            if self._may_be_loss(node):
                yield from self._after(error, node, output, target)
        elif (is_binary := self._is(BINARY, node)) or self._is(WITH_LOGITS, node):
            if is_binary and self._is_one_flat(output, target):
                yield from self._reshape(node, _reshaped(output, target))
            elif self.surely(target, _is_integer):
                yield from self._make_floats(node, output, target)

    def _after(
        self, error: str, call: ast.Call, output: ast.expr, target: ast.expr
    ) -> Iterator[Hazard]:
        if "arget size" in error:
            shapes = shapes_in(error)
            if len(shapes) == 2 and is_regrouping(*shapes):
                yield from self._reshape(call, _reshaped(output, target))
        elif self.sometimes(output, _is_integer):
            return
        elif found := WANTS_CLASSES.search(error):
            message = "the classes given to a loss must be int64"
            if found[1] in INTEGERS and not self.sometimes(target, lambda t: t.is_float):
                yield from self.report(call, message, calling("long()", target))
            elif found[1] in ("Float", "Double"):
                yield from self.report(call, f"{message} (no fix: a cast would truncate floats)")
        elif not self.surely(target, lambda t: t.dtype == "float32") or "Double" in error:
            yield from self._make_floats(call, output, target)

    def _reshape(self, call: ast.Call, edits: Edit | list[Edit]) -> Iterator[Hazard]:
        return self.report(call, "a loss takes no target of another shape since torch 1.6", edits)

    def _make_floats(self, call: ast.Call, output: ast.expr, target: ast.expr) -> Iterator[Hazard]:
        """Best where the target is made, since a later `fill_(0.9)` would be truncated."""
        sources = self.model.static_type_of(target)
        fills = {t.origin for t in sources if t.is_integer and t.has(Trait.FILLED)}
        match [*fills]:
            case [ast.Call() as fill] if called(fill) == "torch.full" and (
                module_of(fill) is module_of(call) and not self._is_used_as_integers(fill)
            ):
                change = "`torch.full` makes integers of an integer since torch 1.7"
                message = f"{change}; a loss needs floats"
                yield from self.report(
                    fill,
                    message,
                    lambda w: EditCall(fill, append=(("dtype", w.named("torch.float")),)),
                )
            case _:
                message = "the target of this loss must have the dtype of the prediction"
                cast = f"type_as({quote(output)})" if is_plain(output) else "float()"
                yield from self.report(call, message, calling(cast, target))

    def _is_used_as_integers(self, fill: ast.Call) -> bool:
        """As classes or as an index, which floats would break."""
        takers = (call_taking(use) for use in final_uses(fill))
        calls = (taken[0] for taken in takers if taken)
        return is_used_as_position(fill) or any(self._is(CLASSIFYING, call) for call in calls)

    def _is(self, kind: re.Pattern[str], call: ast.Call) -> bool:
        if qualified(call.func):
            return bool(kind.fullmatch(called(call))) and called(call).islower()
        return self.surely(call.func, lambda t: kind.fullmatch(t.name))

    def _may_be_loss(self, call: ast.Call) -> bool:
        """Other operations raise these errors too, as does each frame that leads to a loss."""
        word, callees = called_word(call), self.types(call.func)
        if self.model.inference.symbols.is_external(call.func):
            return word.endswith("_loss") or word in LOSS_FUNCTIONS
        receiver, _ = method_of(call) or (None, "")
        if receiver and self.sometimes(receiver, lambda t: t.is_tensor):
            return False
        is_other_module = any("Module" in t.name and "_Loss" not in t.name for t in callees)
        return not is_other_module and not self.model.may_run_own_code(call)

    def _is_one_flat(self, output: ast.expr, target: ast.expr) -> bool:
        """Whether they differ in rank, and one has a single dimension and so no order to lose."""
        ours, theirs = ({t.rank for t in self.types(side)} for side in (output, target))
        is_known = None not in ours | theirs
        return is_known and ours.isdisjoint(theirs) and (ours <= {0, 1} or theirs <= {0, 1})


def _is_integer(value: Type) -> bool:
    return value.is_tensor and (value.is_integer or value.is_mask)


def _reshaped(output: ast.expr, target: ast.expr) -> Edit | list[Edit]:
    if is_plain(output):
        return Replace(target, f"{quote(target)}.view_as({quote(output)})")
    if is_plain(target):
        return Replace(output, f"{quote(output)}.view_as({quote(target)})")
    return [Replace(side, f"{quote(side)}.reshape(-1)") for side in (output, target)]
