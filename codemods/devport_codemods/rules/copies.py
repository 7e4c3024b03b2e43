import ast
import re
from collections.abc import Iterator

from devport.analysis.bindings import assigned_targets
from devport.analysis.names import argument, called_word, method_of
from devport.analysis.tree import lineage, parent, word_of
from devport.fixing.edits import EditCall
from devport.rule import Hazard, Trigger
from devport_codemods.analysis.copies import is_on_gpu, relies_on_copy
from devport_codemods.analysis.values import is_gpu_device
from devport_codemods.codemod import Codemod

KEPT = re.compile(r"(?i)best|snap|backup|copy|init|old|prev|orig|saved|before|ema|histor")


class MoveWasACopy(Codemod):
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
        method, world = method_of(node), self.analysis.today
        if not method or method[1] not in ("cpu", "to"):
            return
        receiver, is_return = method[0], method[1] == "cpu"
        if is_return:
            is_hazard = self._is_snapshot(node) or (
                relies_on_copy(world, node, receiver) and is_on_gpu(world, receiver)
            )
        else:
            device = argument(node, "device", 0)
            is_hazard = (
                device is not None
                and relies_on_copy(world, node, receiver)
                and world.value(device).may_be(is_gpu_device)
                and not is_on_gpu(world, receiver)
            )
        if is_hazard and self.runs(node):
            yield self.hazard(
                node,
                "On the CPU this move makes no copy, and the code relies on one; pass `copy=`",
                lambda provider: EditCall(
                    node,
                    rename="to",
                    prepend='"cpu"' if is_return else None,
                    append=(("copy", f"not {provider.has_gpu()}"),),
                ),
            )

    def _is_snapshot(self, move: ast.Call) -> bool:
        """Weights that are gathered with `.cpu()` alone and kept under a name that says so."""
        if isinstance(parent(move), ast.Attribute) or re.search(r"clone|copy", ast.unparse(move)):
            return False
        for holder in lineage(move):
            if called_word(holder) in ("deepcopy", "save") or isinstance(holder, ast.FunctionDef):
                return False
            for clause in (
                [holder] if isinstance(holder, ast.For) else getattr(holder, "generators", [])
            ):
                if self._gives_weights(clause.iter) and word_of(
                    clause.target.elts[-1]
                    if isinstance(clause.target, ast.Tuple)
                    else clause.target
                ) in ast.unparse(move):
                    return self._is_kept(move if isinstance(holder, ast.For) else holder)
        return False

    def _gives_weights(self, iterable: ast.expr) -> bool:
        if (method := method_of(iterable)) and method[1] in ("items", "values"):
            iterable = method[0]
        roots = (
            self.analysis.today.places.roots(iterable)
            if isinstance(iterable, ast.Name)
            else [iterable]
        )
        return any(
            called_word(each) in ("state_dict", "parameters", "named_parameters") for each in roots
        )

    def _is_kept(self, weights: ast.AST) -> bool:
        while called_word(parent(weights)) in ("OrderedDict", "dict", "list"):
            weights = parent(weights)
        assert isinstance(weights, ast.expr)
        targets = [
            t.value if isinstance(t, ast.Subscript) else t for t in assigned_targets(weights)
        ]
        uses = {called_word(parent(each)) for each in self.holders(weights)}
        is_named = any(KEPT.search(word_of(each)) for each in targets)
        is_indexed = any(isinstance(parent(each), ast.Subscript) for each in self.holders(weights))
        is_restored = "load_state_dict" in uses and bool(targets)
        return (
            is_named
            or is_restored
            or "append" in uses
            or (is_indexed and b".cuda(" in self.context.module.source.text)
        )
