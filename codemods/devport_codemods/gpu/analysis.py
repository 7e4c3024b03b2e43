"""The questions that the rules on devices can ask."""

from functools import cached_property

from devport.context import Context
from devport.index.solver import Solver
from devport.index.symbols import Symbols
from devport_codemods.gpu import machine
from devport_codemods.gpu.copies import Copies
from devport_codemods.gpu.receivers import Receivers
from devport_codemods.gpu.scripting import Scripting
from devport_codemods.gpu.switches import Switches
from devport_codemods.gpu.timing import Timing
from devport_codemods.gpu.travel import Travel
from devport_codemods.gpu.world import World


class Analysis:
    """The questions that rules can ask, answered anew for each file so that order is no matter."""

    def __init__(self, context: Context) -> None:
        self.symbols = Symbols(context.project, external=frozenset(["torch", "numpy"]))
        self._switches_on = context.evidence.switches_on
        self._solver = Solver()
        self.timing = Timing(self.symbols)
        self.travel = Travel(
            self.symbols, self._solver, self.timing, self._with_switches(machine.NO_GPU)
        )
        self.today = self.travel.today
        self.ported = self.travel.ported
        self.scripting = Scripting(self.symbols)
        self.receivers = Receivers(self.today)
        self.copies = Copies(self.today, self.receivers)

    @cached_property
    def with_defaults(self) -> World:
        return World(
            self.symbols,
            self._solver,
            self._with_switches(machine.WITH_DEFAULTS),
            self.travel.falls_back,
        )

    @cached_property
    def cpu_build(self) -> World:
        return World(self.symbols, self._solver, machine.CPU_BUILD, self.travel.falls_back)

    @cached_property
    def rocm(self) -> World:
        return World(self.symbols, self._solver, machine.ROCM)

    @cached_property
    def switches(self) -> Switches:
        return Switches(World(self.symbols, self._solver, machine.WITH_DEFAULTS))

    def _with_switches(self, plain: machine.Machine) -> machine.Machine:
        return plain._replace(switches_on=self._switches_on)
