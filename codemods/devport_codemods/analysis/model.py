"""What a rule can ask about the code."""

import ast
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum, auto
from functools import cached_property

from devport.context import Context
from devport.evidence import EVERY_FLAG
from devport.index.solver import Solver
from devport.index.symbols import Symbols
from devport.semantic.exits import Errors
from devport.semantic.summary import Role
from devport.syntax.tree import Function
from devport_codemods.analysis.devices import memory
from devport_codemods.analysis.devices.accelerator import uses_accelerator
from devport_codemods.analysis.devices.casts import Casts
from devport_codemods.analysis.devices.copies import Copies
from devport_codemods.analysis.devices.counts import Counts
from devport_codemods.analysis.devices.placements import Placements
from devport_codemods.analysis.devices.receivers import Definer, Receivers
from devport_codemods.analysis.devices.scripting import Scripting
from devport_codemods.analysis.initialisation.order import InitialisationOrder
from devport_codemods.analysis.packages.arguments import Arguments
from devport_codemods.analysis.packages.faiss import FaissInterpreter
from devport_codemods.analysis.packages.suitability import Suitability
from devport_codemods.analysis.packages.uses import PackageUses
from devport_codemods.analysis.taint import requests
from devport_codemods.analysis.taint.indices import Indices
from devport_codemods.analysis.taint.propagation import TaintAnalysis
from devport_codemods.analysis.types.inference import Inference, SearchDepth
from devport_codemods.analysis.types.types import Types
from devport_codemods.analysis.values import machine
from devport_codemods.analysis.values.domain import Value
from devport_codemods.analysis.values.flags import Flags
from devport_codemods.analysis.values.interpreter import AbstractInterpreter
from devport_codemods.analysis.values.machine import GPU_ERRORS, TargetEnvironment
from devport_codemods.analysis.workers.launches import Launches
from devport_codemods.data.torch_api import EXTERNAL, full_name


class Target(IntEnum):
    """This says where the code is taken to run. Unless its name says so, there is no GPU."""

    BEFORE_FIXES = auto()
    AFTER_FIXES = auto()  # a "cuda" that is about to be fixed counts as "cpu"
    # These are after the fixes too.
    WITH_DEFAULTS = auto()  # of every option
    WITHOUT_PACKAGES = auto()  # flash-attn, xformers and their like
    WITH_PACKAGES = auto()  # and with the defaults
    CPU_BUILD = auto()
    FAISS_CPU = auto()
    # These have a GPU.
    ROCM = auto()
    ONE_GPU = auto()
    TWO_GPUS = auto()
    MANY_GPUS = auto()


# What holds on all of these holds on any machine with a GPU, whatever the options.
GPU_COUNTS = {Target.ONE_GPU: 1, Target.TWO_GPUS: 2, Target.MANY_GPUS: 1024}
ANY_FLAGS_ON_A_GPU = TargetEnvironment(has_gpu=True, flags_on=frozenset([EVERY_FLAG]))
WITHOUT_GPU = {
    Target.WITH_DEFAULTS: machine.WITH_DEFAULTS,
    Target.WITHOUT_PACKAGES: TargetEnvironment(has_packages=False),
    Target.WITH_PACKAGES: TargetEnvironment(has_packages=True, takes_defaults=True),
}


class SemanticModel:
    """The rules of one file share a model, which builds each analysis when it is first needed."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._solver = Solver()
        self._interpreters: dict[Target, AbstractInterpreter] = {}

    def qualified_name(self, node: ast.AST) -> str:
        """`torch.nn.Linear` for `nn.Linear`. It is empty if unknown."""
        return full_name(node)

    def type_of(self, node: ast.expr, reach: SearchDepth = SearchDepth.CALLERS) -> Types:
        """What it may be, or else what a run saw it to be. `UNKNOWN` may be one alternative."""
        return self.inference.of(node, reach)

    def static_type_of(self, node: ast.expr) -> Types:
        """All that it may be, whatever a run saw."""
        return self.inference.from_text(node)

    def is_tensor(self, node: ast.expr) -> bool:
        """Whether it surely is one, so not if that is unknown."""
        return self.inference.is_tensor(node)

    def may_run_own_code(self, call: ast.Call) -> bool:
        """Whether the callee may be the project's, though a library has one of that name."""
        return self.inference.may_run_own_code(call)

    def value_of(self, node: ast.AST, target: Target = Target.AFTER_FIXES) -> Value:
        """The values that it may have. `UNKNOWN` may be one of them."""
        return self._on(target).value(node)

    def verdict(self, test: ast.expr, target: Target = Target.AFTER_FIXES) -> bool | None:
        """How a test comes out because of the machine or a flag. It is None if unknown."""
        return self.value_of(test, target).verdict()

    def is_reachable(
        self, node: ast.AST, target: Target = Target.AFTER_FIXES, errors: Errors = GPU_ERRORS
    ) -> bool:
        """Whether it may run, outside any `try` that copes with `errors`. If unknown, it may."""
        return self._on(target).reach.runs(node, errors)

    def is_locally_reachable(self, node: ast.AST, target: Target = Target.AFTER_FIXES) -> bool:
        """Whether it may run once its function is called."""
        return self._on(target).reach.runs_in_its_function(node)

    def origins(self, node: ast.AST, target: Target = Target.AFTER_FIXES) -> list[ast.AST]:
        """The expressions that make its value. Where that is unknown, the last that is known."""
        return self._on(target).reaching.roots(node)

    def uses(
        self,
        node: ast.expr,
        target: Target = Target.AFTER_FIXES,
        carry: Callable[[ast.expr], Iterable[ast.expr]] = lambda _: (),
        *,
        in_dead_code: bool = False,
        in_containers: bool = False,
    ) -> list[ast.expr]:
        """It, and each expression that may have its value. `carry` adds steps, as to `str(x)`."""
        flow = self._on(target).flow

        def runs(use: ast.AST) -> bool:
            return in_dead_code or self.is_locally_reachable(use, target)

        def steps(use: ast.expr) -> Iterable[ast.expr]:
            yield from flow.through_container(use, runs) if in_containers else ()
            yield from carry(use)

        return list(flow.aliases(node, runs, steps))

    def has_unseen_uses(
        self,
        node: ast.expr,
        target: Target = Target.AFTER_FIXES,
        carry: Callable[[ast.expr], Iterable[ast.expr]] = lambda _: (),
    ) -> bool:
        """Whether its value goes further than `uses` follows it."""
        flow = self._on(target).flow
        before = flow.truncations
        self.uses(node, target, carry)
        return flow.truncations > before

    def definer_of(self, call: ast.Call) -> Definer:
        """Whether a method is the project's own or a library's. If unknown, it is `EITHER`."""
        return self.receivers.definer_of(call)

    def is_early(self, node: ast.AST) -> bool:
        """Whether a check here would start the GPU's driver before the program is ready for it."""
        return self.initialisation.is_early(node)

    def is_settings(self, holder: ast.expr) -> bool:
        return self.taint.before_fixes.reaching.is_settings(holder)

    def is_requested(self, device: ast.expr) -> bool:
        """Whether the user chooses this GPU."""
        return requests.is_requested(device, self.taint.before_fixes)

    def is_chosen_by_name(self, node: ast.expr) -> bool:
        return requests.is_chosen_by_name(node, self.taint.before_fixes)

    def may_be_none(self, device: ast.expr) -> bool:
        return requests.may_be_none(device, self.taint.before_fixes)

    def configured_values(self, read: ast.expr) -> Iterable[Value]:
        """Those that the configuration files give for this setting."""
        return self.taint.after_fixes.reads.configured(read)

    def value_before_its_fix(self, node: ast.expr) -> Value:
        """With all other fixes made."""
        return self.taint.after_fixes.value.before_its_own_fix(node)

    def gives_up(self, statement: ast.stmt) -> bool:
        """Whether it raises or exits without a GPU, itself or through a function."""
        return self.taint.after_fixes.reach.gives_up(statement)

    def never_returns(self, function: Function) -> bool:
        return self.taint.after_fixes.reach.never_returns(function)

    def memory_without_gpu(self, query: ast.Call) -> str:
        return memory.memory_without_gpu(query, self.taint.after_fixes)

    def mentions(self, word: str, role: Role = Role.CODE) -> Iterator[ast.AST]:
        """In the files of the program that have the word in this role."""
        modules = self._context.project.modules(self._context.program.mentioning(word, role=role))
        return (node for module in modules for node in module.mentions(word))

    @cached_property
    def has_accelerator(self) -> bool:
        """Whether the port sends to MPS or XPU what was on the GPU."""
        return uses_accelerator(self._context.project, self._context.path, self._context.settings)

    @cached_property
    def symbols(self) -> Symbols:
        return Symbols(self._context.project, EXTERNAL)

    @cached_property
    def inference(self) -> Inference:
        return Inference(self._context)

    @cached_property
    def initialisation(self) -> InitialisationOrder:
        return InitialisationOrder(self.symbols)

    @cached_property
    def taint(self) -> TaintAnalysis:
        no_gpu, has_run = self._with_flags(machine.NO_GPU), bool(self._context.evidence.failures)
        return TaintAnalysis(self.symbols, self._solver, self.initialisation, no_gpu, has_run)

    @cached_property
    def flags(self) -> Flags:
        defaults = machine.WITH_DEFAULTS._replace(has_accelerator=self.has_accelerator)
        return Flags(AbstractInterpreter(self.symbols, self._solver, defaults))

    @cached_property
    def scripting(self) -> Scripting:
        return Scripting(self.symbols)

    @cached_property
    def receivers(self) -> Receivers:
        return Receivers(self.taint.before_fixes, self.taint.frameworks, self.inference)

    @cached_property
    def indices(self) -> Indices:
        return Indices(self.taint.after_fixes, self.initialisation)

    @cached_property
    def copies(self) -> Copies:
        return Copies(self.taint.before_fixes, self.receivers)

    @cached_property
    def casts(self) -> Casts:
        return Casts(self._context.path, self.taint.after_fixes, self.receivers)

    @cached_property
    def counts(self) -> Counts:
        one_gpu = self._on(Target.ONE_GPU)
        return Counts(self.taint.after_fixes, lambda query: memory.sizes_work(query, one_gpu))

    @cached_property
    def placements(self) -> Placements:
        return Placements(self.taint.after_fixes)

    @cached_property
    def arguments(self) -> Arguments:
        return Arguments(self.taint.after_fixes)

    @cached_property
    def packages(self) -> PackageUses:
        return PackageUses(self._context.path, self.taint.after_fixes)

    @cached_property
    def suitability(self) -> Suitability:
        defaults = self._on(Target.WITH_DEFAULTS)
        return Suitability(self._context.path, self.taint.after_fixes, defaults)

    @cached_property
    def launches(self) -> Launches:
        return Launches(self._context.project)

    def _on(self, target: Target) -> AbstractInterpreter:
        if target not in self._interpreters:
            self._interpreters[target] = self._interpreter_for(target)
        return self._interpreters[target]

    def _interpreter_for(self, target: Target) -> AbstractInterpreter:
        symbols, solver, taint = self.symbols, self._solver, self.taint
        if target in (Target.BEFORE_FIXES, Target.AFTER_FIXES):
            return taint.after_fixes if target is Target.AFTER_FIXES else taint.before_fixes
        if target is Target.FAISS_CPU:
            return FaissInterpreter(taint.after_fixes)
        if target is Target.ROCM:
            return AbstractInterpreter(symbols, solver, machine.ROCM)
        if target is Target.CPU_BUILD:
            return AbstractInterpreter(symbols, solver, machine.CPU_BUILD, taint.falls_back)
        if target in GPU_COUNTS:
            gpus = ANY_FLAGS_ON_A_GPU._replace(gpus=GPU_COUNTS[target])
            return AbstractInterpreter(symbols, solver, gpus, lambda _: False)
        environment = self._with_flags(WITHOUT_GPU[target])
        return AbstractInterpreter(symbols, solver, environment, taint.falls_back)

    def _with_flags(self, environment: TargetEnvironment) -> TargetEnvironment:
        flags_on = self._context.evidence.flags_on
        return environment._replace(flags_on=flags_on, has_accelerator=self.has_accelerator)
