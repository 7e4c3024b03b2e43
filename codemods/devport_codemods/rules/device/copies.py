import ast
import re
from collections.abc import Iterator

from devport.fixing.edits import EditCall
from devport.rule import Hazard, Trigger
from devport.semantic.bindings import assigned_targets
from devport.semantic.branches import within_scope
from devport.semantic.names import argument, called_word, method_of
from devport.syntax.tree import parent, word_of
from devport_codemods.gpu.owners import Owner
from devport_codemods.gpu.provider import Provider
from devport_codemods.gpu.rule import DeviceRule
from devport_codemods.gpu.values import is_gpu_device

MESSAGE = "On the CPU this move makes no copy, and the code relies on one; pass `copy=`"
WEIGHTS = ("state_dict", "parameters", "named_parameters")
KEPT = re.compile(r"(?i)best|snap|backup|copy|init|old|prev|orig|saved|before|ema|histor")


class MoveWasACopy(DeviceRule):
    """The program relies on the copy that a move made. On the CPU a move copies nothing.

    A snapshot of `state_dict()` taken with `.cpu()` would follow the live weights, and a change
    in place would reach the original. The fix copies on the CPU, and adds no copy on a GPU.

    ```diff
    -best = {k: v.cpu() for k, v in model.state_dict().items()}
    +best = {k: v.to("cpu", copy=not torch.cuda.is_available()) for k, v in ...}
    ```
    """

    code = "DP105"
    name = "move-was-a-copy"
    cure = "Pass `copy=not torch.cuda.is_available()` to `.to()`."
    triggers = (
        Trigger(".cpu()", "", ("state_dict()", "parameters()", ".cuda(")),
        Trigger(".to(", "", ('= "cuda', "= 'cuda", '("cuda")', "('cuda')", '"cuda:', "'cuda:")),
    )

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        method = method_of(node)
        if not method or method[1] not in ("cpu", "to"):
            return
        tensor, is_return = method[0], method[1] == "cpu"

        def fix(provider: Provider) -> EditCall:
            copy = "copy", f"not {provider.has_gpu(starts_cuda=not is_return)}"
            return EditCall(node, "to", prepend='"cpu"' if is_return else None, append=(copy,))

        is_needed = (is_return and self._is_snapshot(node)) or self._copies(node, tensor)
        if is_needed and self.runs(node) and self.analysis.travel.owner_of(node, 0) is Owner.TORCH:
            yield self.hazard(node, MESSAGE, fix)

    def _copies(self, move: ast.Call, tensor: ast.expr) -> bool:
        copies, device = self.analysis.copies, argument(move, "device", 0)
        if not copies.are_relied_on(move, tensor):
            return False
        if called_word(move) == "cpu":
            return copies.is_on_gpu(tensor)
        is_to_gpu = device is not None and self.analysis.today.value(device).may_be(is_gpu_device)
        return is_to_gpu and not copies.is_on_gpu(tensor)

    def _is_snapshot(self, move: ast.Call) -> bool:
        """Weights that are gathered with `.cpu()` alone, and kept."""
        code = ast.unparse(move)
        if isinstance(parent(move), ast.Attribute) or re.search(r"clone|copy", code):
            return False
        for holder in within_scope(move):
            is_loop = isinstance(holder, ast.For)
            for clause in [holder] if is_loop else getattr(holder, "generators", []):
                items = getattr(clause, "target", None)
                weight = word_of(getattr(items, "elts", [items])[-1])
                if code.startswith(f"{weight}.") and self._gives_weights(
                    getattr(clause, "iter", move)
                ):
                    return self._is_kept(holder if isinstance(holder, ast.expr) else move)
        return False

    def _gives_weights(self, iterable: ast.expr) -> bool:
        if (method := method_of(iterable)) and method[1] in ("items", "values"):
            iterable = method[0]
        is_variable = isinstance(iterable, ast.Name)
        roots = self.analysis.today.places.roots(iterable) if is_variable else [iterable]
        return any(called_word(each) in WEIGHTS for each in roots)

    def _is_kept(self, weights: ast.expr) -> bool:
        while called_word(parent(weights)) in ("OrderedDict", "dict", "list"):
            weights = parent(weights)
        targets = assigned_targets(weights)
        if any(KEPT.search(ast.unparse(each)) for each in targets):
            return True
        uses = [parent(each) for each in self.holders(weights)]
        is_restored = bool(targets) and "load_state_dict" in map(called_word, uses)
        is_read = any(isinstance(each, ast.Subscript) for each in uses)
        is_tied_to_cuda = b".cuda(" in self.context.module.source.text
        return is_restored or "append" in map(called_word, uses) or (is_read and is_tied_to_cuda)
