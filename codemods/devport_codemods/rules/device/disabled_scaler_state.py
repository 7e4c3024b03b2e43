import ast
from collections.abc import Iterator

from devport.fixing.edits import Replace, quote
from devport.rule import Hazard
from devport.semantic.names import called_word, method_of, text_of
from devport.syntax.tree import inner_scope, walk
from devport_codemods.analysis.guards import tests_over
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.syntax import is_same
from devport_codemods.data.torch_api import called, words
from devport_codemods.rules.base.device import CpuPathRule

SCALERS = words("""
    torch.cuda.amp.GradScaler torch.amp.GradScaler torch.GradScaler timm.utils.NativeScaler
""")
# A disabled scaler multiplies by 1. The others are the defaults of its settings.
STATE = {
    "scale": "1.0",
    "growth_factor": "2.0",
    "backoff_factor": "0.5",
    "growth_interval": "2000",
    "_growth_tracker": "0",
}


class DisabledScalerState(CpuPathRule):
    """A value is looked up in the state of a `GradScaler`, which is empty without a GPU.

    The scaler disables itself there, and then multiplies by 1.

    ```diff
    -loss_scale = scaler.state_dict()["scale"]
    +loss_scale = scaler.state_dict().get("scale", 1.0)
    ```

    A checkpoint that is saved on the CPU holds that empty state, which a scaler on a GPU refuses
    to load. devport leaves that load as it is.
    """

    code = "DP408"
    name = "disabled-scaler-state"
    suggestion = 'Look it up with `.get("scale", 1.0)`.'
    precondition = (
        "The dictionary is the `state_dict()` of a `GradScaler`, as devport sees by following it, "
        "or as a run's `KeyError` shows. Where the key is there, `get` gives the same value."
    )
    error_pattern = rf"^KeyError: '({'|'.join(STATE)})'"
    names = frozenset(STATE)
    only_with = ("state_dict",)
    node_types = (ast.Subscript,)

    def check(self, node: ast.Subscript) -> Iterator[Hazard]:
        key = text_of(node.slice)
        if key not in STATE or not isinstance(node.ctx, ast.Load):
            return
        owners = list(self._owners_of(node.value))
        has_failed = bool(owners) and node in self.failures
        if has_failed or (any(map(self._is_scaler, owners)) and self._is_unchecked(node)):
            message = f"A `GradScaler` has no state without a GPU; give `{key}` as {STATE[key]}"
            code = f"{quote(node.value)}.get({quote(node.slice)}, {STATE[key]})"
            yield self.hazard(node, message, lambda _: Replace(node, code))

    def _owners_of(self, state: ast.expr) -> Iterator[ast.expr]:
        """The objects whose `state_dict()` this is, also through a class that wraps one."""

        for root in [state, *self.model.origins(state, Target.BEFORE_FIXES)]:
            if (method := method_of(root)) and method[1] == "state_dict":
                yield method[0]
                callees = self.model.symbols.callees(root) if isinstance(root, ast.Call) else []
                values = (r.value for f in callees for r in inner_scope(f).returns if r.value)
                inner = filter(None, map(method_of, values))
                yield from (receiver for receiver, word in inner if word == "state_dict")

    def _is_scaler(self, owner: ast.expr) -> bool:
        return not SCALERS.isdisjoint(map(called, self.model.origins(owner, Target.BEFORE_FIXES)))

    def _is_unchecked(self, look_up: ast.Subscript) -> bool:
        asked = list(walk(*tests_over(look_up)))
        is_checked = "is_enabled" in map(called_word, asked)
        is_checked = is_checked or any(is_same(node, look_up.value) for node in asked)
        return not is_checked and self.runs(look_up, ({"KeyError"},))
