import ast
from collections.abc import Iterator

from devport.fixing.edits import Replace, quote
from devport.rule import Hazard
from devport.semantic.branches import handlers_over
from devport.semantic.exits import caught_by
from devport.semantic.summary import Role
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.guards import is_guarded_by
from devport_codemods.analysis.syntax import has_call
from devport_codemods.data.torch_api import words
from devport_codemods.rules.base.device import CpuPathRule
from devport_codemods.rules.base.wrappers import WRAPPERS, missing_wrappers


class WrappedOnlyOnGpu(CpuPathRule):
    """`.module` is read of a model that is wrapped in `DataParallel` only if there is a GPU.

    ```diff
     if torch.cuda.is_available():
         net = nn.DataParallel(net)
    -torch.save(net.module.state_dict(), path)
    +torch.save(getattr(net, "module", net).state_dict(), path)
    ```
    """

    code = "DP606"
    name = "wrapped-only-on-gpu"
    suggestion = 'Read `getattr(model, "module", model)`.'
    precondition = (
        "Every wrapper that devport finds for the model is made only with a GPU, or a run shows "
        "that it has no `module`. The fix is right for a model that is wrapped, too."
    )
    error_pattern = r"^AttributeError: '\w+' object has no attribute 'module'"
    names = words("module")
    role = Role.READ
    node_types = (ast.Attribute,)

    def check(self, node: ast.Attribute) -> Iterator[Hazard]:
        if node.attr != "module" or not isinstance(node.ctx, ast.Load):
            return
        has_failed = node in self.failures
        if has_failed or self._raises(node):
            model = quote(node.value)
            message = "Without a GPU the model is not wrapped, and has no `module`; use `getattr`"
            if not has_call(node):
                code = f'getattr({model}, "module", {model})'
                yield self.hazard(node, message, lambda _: Replace(node, code))
            else:
                yield self.hazard(node, message, lambda p: p.otherwise(node, model, False))

    def _raises(self, read: ast.Attribute) -> bool:
        if not self.context.program.matching(WRAPPERS):
            return False
        if is_guarded_by(heuristics.asks_for_wrapper, read):
            return False
        handlers = (handler for attempt in handlers_over(read) for handler in attempt.handlers)
        if any("AttributeError" in caught_by(handler) for handler in handlers):
            return False
        is_bare = bool(missing_wrappers(read.value, self.model))
        return is_bare and self.runs(read, ({"ModuleAttributeError"},))
