"""The questions that the rules on devices can ask."""

from functools import cached_property

from devport.context import Context
from devport.evidence import EVERY_SWITCH
from devport.index.solver import Solver
from devport.index.symbols import Symbols
from devport_codemods.gpu import machine
from devport_codemods.gpu.accelerator import uses_accelerator
from devport_codemods.gpu.copies import Copies
from devport_codemods.gpu.indices import Indices
from devport_codemods.gpu.receivers import Receivers
from devport_codemods.gpu.scripting import Scripting
from devport_codemods.gpu.switches import Switches
from devport_codemods.gpu.timing import Timing
from devport_codemods.gpu.travel import Travel
from devport_codemods.gpu.world import World
from devport_codemods.tensors.inference import Inference


class Analysis:
    """The questions that rules can ask, answered anew for each file so that order is no matter."""

    def __init__(self, context: Context) -> None:
        self.symbols = Symbols(context.project, external=frozenset(["torch", "numpy"]))
        self._switches_on = context.evidence.switches_on
        self.has_accelerator = uses_accelerator(context.project, context.path, context.settings)
        self._solver = Solver()
        self.timing = Timing(self.symbols)
        no_gpu, has_run = self._with_switches(machine.NO_GPU), bool(context.evidence.failures)
        self.travel = Travel(self.symbols, self._solver, self.timing, no_gpu, has_run)
        self.owners = self.travel.owners
        self.today = self.travel.today
        self.ported = self.travel.ported
        self.scripting = Scripting(self.symbols)
        self.receivers = Receivers(self.today, self.owners, lambda: context.shared(Inference))
        self.indices = Indices(self.ported, self.timing)
        self.copies = Copies(self.today, self.receivers)

    @cached_property
    def with_defaults(self) -> World:
        return self._once_ported(machine.WITH_DEFAULTS)

    @cached_property
    def without_packages(self) -> World:
        return self._once_ported(machine.Machine(has_packages=False))

    @cached_property
    def with_packages(self) -> World:
        """They are installed although there is no GPU, and each option has its default."""
        return self._once_ported(machine.Machine(has_packages=True, takes_defaults=True))

    @cached_property
    def cpu_build(self) -> World:
        return World(self.symbols, self._solver, machine.CPU_BUILD, self.travel.falls_back)

    @cached_property
    def rocm(self) -> World:
        return World(self.symbols, self._solver, machine.ROCM)

    @cached_property
    def with_gpus(self) -> list[World]:
        """What holds in all of these holds on any machine with a GPU, whatever the options."""
        plain = machine.Machine(has_gpu=True, switches_on=frozenset([EVERY_SWITCH]))
        machines = (plain._replace(gpus=count) for count in (1, 2, 1024))
        return [World(self.symbols, self._solver, each, lambda _: False) for each in machines]

    @cached_property
    def switches(self) -> Switches:
        plain = machine.WITH_DEFAULTS._replace(has_accelerator=self.has_accelerator)
        return Switches(World(self.symbols, self._solver, plain))

    def _once_ported(self, plain: machine.Machine) -> World:
        switched = self._with_switches(plain)
        return World(self.symbols, self._solver, switched, self.travel.falls_back)

    def _with_switches(self, plain: machine.Machine) -> machine.Machine:
        return plain._replace(switches_on=self._switches_on, has_accelerator=self.has_accelerator)
