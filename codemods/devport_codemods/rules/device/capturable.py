import ast
from collections.abc import Iterator

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.names import argument, called_word, is_constant, text_of
from devport.syntax.tree import last_identifier, parent
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.syntax import entries_of
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule

OPTIMIZER_SETTINGS = words("lr params betas weight_decay")


class Capturable(DeviceRule):
    """An optimizer is made with `capturable=True`, and raises at its first step on the CPU.

    ```diff
    -optimizer = AdamW(weights, capturable=True)
    +optimizer = AdamW(weights, capturable=torch.cuda.is_available())
    ```
    """

    code = "DP405"
    name = "capturable"
    suggestion = "Pass `capturable=torch.cuda.is_available()`."
    precondition = (
        "The value is true by default and goes to an optimizer: one of `torch.optim`, or a call "
        "that also gets `lr` or a model's `parameters()`. On a GPU it is unchanged."
    )
    names = words("capturable")
    node_types = (ast.keyword, ast.Dict)

    def check(self, node: ast.keyword | ast.Dict) -> Iterator[Hazard]:
        if isinstance(node, ast.keyword):
            given = [node.value] if node.arg == "capturable" else []
        else:
            pairs = entries_of(node)
            given = [value for key, value in pairs if text_of(key) == "capturable"]
        settings = parent(node) if isinstance(node, ast.keyword) else node
        for value in given if given and self._is_for_optimizer(settings) else ():
            options = self.model.value_of(value, Target.WITH_DEFAULTS).options
            if options == {True} and self.runs(value):
                yield self._only_with_gpu(value)

    def _is_for_optimizer(self, settings: ast.AST) -> bool:
        """A call, or a dictionary that may be unpacked into one."""
        uses = self.model.uses(settings) if isinstance(settings, ast.expr) else []
        unpacked = (parent(use) for use in uses if isinstance(parent(use), ast.keyword))
        return any(map(_sets_up_optimizer, [settings, *map(parent, unpacked)]))

    def _only_with_gpu(self, value: ast.expr) -> Hazard:
        def fix(builder: DeviceFixBuilder) -> Edit:
            wanted = "" if is_constant(value, True) else f"{quote(value)} and "
            return Replace(value, wanted + builder.has_gpu(starts_cuda=False))

        return self.hazard(value, "`capturable` raises on the CPU; ask for it only on a GPU", fix)


def _sets_up_optimizer(settings: ast.AST) -> bool:
    names = [*getattr(settings, "keywords", ()), *getattr(settings, "keys", ())]
    weights = argument(settings, "params", 0)
    has_weights = called_word(weights) == "parameters"
    is_torch = called(settings).startswith("torch.optim.")
    return is_torch or has_weights or not OPTIMIZER_SETTINGS.isdisjoint(map(last_identifier, names))
