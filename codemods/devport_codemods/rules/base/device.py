"""The base of every rule about devices."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from devport.evidence import Failure, Flag
from devport.fixing.edits import Edit
from devport.rule import Hazard, Rule
from devport.semantic.exits import Errors
from devport.semantic.names import imported_name, qualified
from devport.semantic.summary import ModuleSummary
from devport.syntax.tree import module_of, own_nodes, parent, statement_of
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.taint.frameworks import Framework
from devport_codemods.analysis.values.machine import GPU_ERRORS
from devport_codemods.data.gpu_packages import gpu_package
from devport_codemods.fixes.builder import hazard_with_fix
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.rule import SemanticRule

Fix = Callable[[DeviceFixBuilder], Edit | list[Edit]]


class DeviceRule(SemanticRule):
    """Such a rule finds what fails, or goes wrong, without a GPU."""

    @classmethod
    def concerns_broken_file(cls, summary: ModuleSummary) -> bool:
        return any(map(heuristics.shows_gpu_code, summary.words))

    @classmethod
    def may_fix(cls, failure: Failure) -> bool:
        return bool(failure.device_rule) or super().may_fix(failure)

    def candidate_fixes(self, failure: Failure) -> Iterable[Sequence[Hazard]]:
        """A gate is a hazard of the `if` around the failure, and a device of a part of it."""
        statement = statement_of(failure.node)
        nodes = [*own_nodes(statement), parent(statement)]
        if failure.device_rule:
            yield [
                h for each in nodes if isinstance(each, self.node_types) for h in self.check(each)
            ]

    def runs(self, node: ast.AST, errors: Errors = GPU_ERRORS) -> bool:
        """Whether a machine without a GPU gets here, once the rest is ported."""
        has_run = any(statement_of(e) is statement_of(node) for e in self.context.evidence.failures)
        return has_run or self.model.is_reachable(node, errors=errors)

    def runs_by_default(self, node: ast.AST, errors: Errors = GPU_ERRORS) -> bool:
        return self.model.is_reachable(node, Target.WITH_DEFAULTS, errors)

    def flag_over(self, node: ast.AST) -> Flag | None:
        return self.model.flags.over(node)

    def subject_of(self, node: ast.AST) -> str:
        if not isinstance(node, ast.Import | ast.ImportFrom | ast.alias):
            return name if gpu_package(name := qualified(node)) else ""
        names = map(imported_name, getattr(node, "names", [node]))
        return next(filter(None, map(gpu_package, names)), "")

    def is_anothers(self, call: ast.Call) -> bool:
        return self.model.taint.frameworks.of(call) is Framework.OTHER

    def hazard(
        self,
        node: ast.AST,
        message: str,
        fix: Fix,
        use: ast.AST | None = None,
        is_safe: bool = True,
    ) -> Hazard:
        """`use` is where the new code will stand, if that is not at `node`."""
        return hazard_with_fix(
            node,
            message,
            DeviceFixBuilder(self.context.of(module_of(use or node)), use or node),
            fix,
            is_safe,
        )

    def at_source_or_uses(
        self,
        source: ast.expr,
        failing: Sequence[ast.expr],
        can_change_source: bool,
        message: str,
        edit_for: Callable[[ast.expr, DeviceFixBuilder], Edit],
    ) -> Iterator[Hazard]:
        """Fix a value once where it is made, unless other uses depend on it as it is."""
        places = [source] if failing and can_change_source else failing
        for place in filter(self.is_here, places):
            yield self.hazard(place, message, partial(edit_for, place))
        if not all(map(self.is_here, places)) and source not in places:
            yield Hazard(
                source, f"{message} (no fix: it fails in another file, and is also tested)"
            )


class CpuPathRule(DeviceRule):
    """A hazard whose error, such as a `KeyError`, says nothing of devices."""

    @classmethod
    def may_fix(cls, failure: Failure) -> bool:
        return bool(re.search(cls.error_pattern, failure.error))

    def candidate_fixes(self, failure: Failure) -> Iterable[Sequence[Hazard]]:
        return Rule.candidate_fixes(self, failure)
