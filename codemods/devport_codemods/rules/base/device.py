"""The base of every rule about devices."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from devport.environment.requirements import Version, oldest_version
from devport.evidence import Failure, Flag
from devport.fixing.edits import Edit
from devport.rule import Hazard, Rule
from devport.semantic.exits import Errors
from devport.semantic.names import imported_name, qualified
from devport.semantic.summary import ModuleSummary
from devport.settings import Settings
from devport.syntax.tree import module_of, own_nodes, parent, statement_of
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.guards import tests_over
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.taint.frameworks import Framework
from devport_codemods.analysis.values.domain import Cause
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
        """A GPU check is a hazard of the `if` around the failure, and a device of a part of it."""
        statement = statement_of(failure.node)
        nodes = [*own_nodes(statement), parent(statement)]
        if failure.device_rule:
            checked = (node for node in nodes if isinstance(node, self.node_types))
            yield [hazard for node in checked for hazard in self.check(node)]

    def runs(self, node: ast.AST, errors: Errors = GPU_ERRORS) -> bool:
        """Whether a machine without a GPU gets here, once the rest is ported."""
        has_run = any(statement_of(failed) is statement_of(node) for failed in self.failures)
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

    def allows_before(self, distributions: tuple[str, ...], release: Version) -> bool:
        oldest = oldest_version(self.project, self.context.path, distributions)
        return oldest is not None and oldest < release[: len(oldest)]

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
        builder = DeviceFixBuilder(self.context.of(module_of(use or node)), use or node)
        return hazard_with_fix(node, message, builder, fix, is_safe)

    def at_source_or_uses(
        self,
        source: ast.expr,
        failing: Sequence[ast.expr],
        can_change_source: bool,
        message: str,
        edit_for: Callable[[ast.expr, DeviceFixBuilder], Edit],
    ) -> Iterator[Hazard]:
        """Fix a value once where it is made, unless other uses depend on it as it is."""
        is_enough = failing and can_change_source and not self.model.has_unseen_uses(source)
        places = [source] if is_enough else failing
        for place in filter(self.is_here, places):
            yield self.hazard(place, message, partial(edit_for, place))
        if not all(map(self.is_here, places)) and source not in places:
            reason = "it fails in another file, and is also tested"
            yield Hazard(source, f"{message} (no fix: {reason})")


class CpuPathRule(DeviceRule):
    """A hazard whose error, such as a `KeyError`, says nothing of devices."""

    @classmethod
    def may_fix(cls, failure: Failure) -> bool:
        return bool(re.search(cls.error_pattern, failure.error))

    def candidate_fixes(self, failure: Failure) -> Iterable[Sequence[Hazard]]:
        return Rule.candidate_fixes(self, failure)


class OnAccelerator(DeviceRule):
    """Such a rule has nothing to say of a program that stays on the CPU."""

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return settings.device == "auto" and super().applies(settings)

    def runs_on_mps(self, node: ast.AST) -> bool:
        return self.model.has_accelerator and not self.model.scripting.at(node) and self.runs(node)


class OptIn(DeviceRule):
    """Slowness is a hazard only if the user has not asked for it."""

    def is_unasked(self, node: ast.AST) -> bool:
        tests = tests_over(node)
        if Cause.CHECK in (self.model.value_of(test, Target.WITH_DEFAULTS).cause for test in tests):
            return False  # its author thought of the device
        requests = filter(partial(heuristics.any_word, heuristics.asks_for_slow_mode), tests)
        verdicts = (self.model.verdict(test, Target.WITH_DEFAULTS) for test in requests)
        return None not in verdicts and self.runs_by_default(node)
