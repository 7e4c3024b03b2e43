"""The base of the rules on what works on the CPU, but slowly."""

import ast

from devport.semantic.branches import conditions_over
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.values.domain import Cause
from devport_codemods.rules.base.device import DeviceRule


class OptIn(DeviceRule):
    """Slowness is a hazard only if the user has not asked for it."""

    def is_unasked(self, node: ast.AST) -> bool:

        tests = [each.test for each in conditions_over(node)]
        if any(
            self.model.value_of(each, Target.WITH_DEFAULTS).cause is Cause.CHECK for each in tests
        ):
            return False  # its author thought of the device
        requests = (
            each for each in tests if heuristics.any_word(heuristics.asks_for_slow_mode, each)
        )
        verdicts = (self.model.verdict(test, Target.WITH_DEFAULTS) for test in requests)
        return None not in verdicts and self.runs_by_default(node)
