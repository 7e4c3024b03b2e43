import ast
from collections.abc import Iterator, Sequence

from devport.evidence import Failure
from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.branches import Condition, conditions_over
from devport.semantic.exits import fails
from devport.syntax.tree import parent, statement_of
from devport.syntax.words import Matching
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.values.domain import Cause
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule


class PackageCheck(DeviceRule):
    """The program asserts or raises because flash-attn or xformers is not installed.

    That is its author's stated wish, so only `--unsafe-fixes` lifts it, and only where there is no
    GPU. The calls behind it then get their fallbacks.

    ```diff
    -assert FLASH_ATTN_AVAILABLE
    +assert FLASH_ATTN_AVAILABLE or not torch.cuda.is_available()
    ```
    """

    code = "DP708"
    name = "package-gate"
    suggestion = "Run `devport fix --unsafe-fixes`, which lifts the check where there is no GPU."
    precondition = (
        "The test fails only because the package is absent, and the author did not stop for "
        "another reason. devport can tell the first but not the second, so the fix is unsafe."
    )
    fix = "unsafe"
    error_pattern = r"^(Assertion|Import|ModuleNotFound|Runtime|Value|NotImplemented)Error"
    names = Matching(r"(?i).*(flash|xformers|xops).*")
    node_types = (ast.Assert, ast.If)

    def check(self, node: ast.Assert | ast.If) -> Iterator[Hazard]:
        if isinstance(node, ast.Assert):
            yield from self._lifted(node, Condition(node.test, False))
        elif fails(node.body[-1]):
            yield from self._lifted(node.body[-1], Condition(node.test, True))

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        """The stop may be deep in a path that does less than the package's."""
        stop = statement_of(failure.node)
        own = [Condition(stop.test, False)] if isinstance(stop, ast.Assert) else []
        for condition in [*own, *conditions_over(stop)] if own or fails(stop) else ():
            yield list(self._lifted(stop, condition))

    def _lifted(self, stop: ast.stmt, condition: Condition) -> Iterator[Hazard]:
        test, stops_at = condition
        if not heuristics.any_word(heuristics.names_attention_package, test):
            return
        value = self.model.value_of(test, Target.WITHOUT_PACKAGES)
        stops = value.cause is Cause.CHECK and value.verdict() is stops_at
        stops = stops and self.model.verdict(test, Target.WITH_PACKAGES) is not stops_at
        if stops and self._is_reached(stop):
            message = "This stops the program without the package; `--unsafe-fixes` lifts it"
            is_direct = parent(test) in (stop, parent(stop))

            def fix(builder: DeviceFixBuilder) -> Edit:
                check = builder.has_gpu(starts_cuda=is_direct)
                return Replace(test, f"{quote(test)} {'and' if stops_at else 'or not'} {check}")

            yield self.hazard(test, message, fix, is_safe=False)

    def _is_reached(self, stop: ast.stmt) -> bool:
        errors = ({"AssertionError", "ImportError", "RuntimeError"},)
        reached = self.model.is_reachable(stop, Target.WITHOUT_PACKAGES, errors)
        return bool(self.failures) or reached
