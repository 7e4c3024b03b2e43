"""The project as it would run on one machine."""

import ast
from collections.abc import Callable

from devport.index.definitions import ReachingDefinitions
from devport.index.flow import Flow
from devport.index.solver import Solver
from devport.index.symbols import Symbols
from devport_codemods.analysis.values.evaluator import Evaluator
from devport_codemods.analysis.values.machine import TOPIC, TargetEnvironment
from devport_codemods.analysis.values.reachability import Reachability
from devport_codemods.analysis.values.reads import Reads


class AbstractInterpreter:
    """Values decide which branches run, and the branches that run decide the values.

    With `falls_back`, the code is seen as it will be once ported: a `"cuda"` that is about to be
    fixed already counts as `"cpu"`, so what it guards is left alone, in whichever file it is.
    """

    def __init__(
        self,
        symbols: Symbols,
        solver: Solver,
        machine: TargetEnvironment,
        falls_back: Callable[[ast.AST], bool] | None = None,
    ) -> None:
        self.symbols = symbols
        self.project = symbols.project
        self.solver = solver
        self.machine = machine
        self.is_ported = falls_back is not None
        self.falls_back = falls_back or (lambda node: False)
        self.reach = Reachability(self, is_rough=False)
        self.rough_reach = Reachability(self, is_rough=True)
        self.value = Evaluator(self)
        self.reads = Reads(self)
        self.reaching = ReachingDefinitions(symbols, TOPIC, self.rough_reach, solver)
        self.flow = Flow(symbols, self.reads.definitions)
