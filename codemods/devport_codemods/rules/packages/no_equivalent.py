import ast
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from devport.evidence import Failure
from devport.rule import Hazard
from devport.semantic.names import call_of
from devport.syntax.tree import Module, last_identifier, parent, statement_of
from devport.syntax.words import words_in
from devport_codemods.analysis.extensions.builds import extension_imported_by, is_load
from devport_codemods.analysis.guards import checks_before
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.packages.absence import fails_on_none
from devport_codemods.analysis.packages.references import is_bypassed, still_needed
from devport_codemods.analysis.packages.suitability import NO_SOURCE
from devport_codemods.analysis.packages.uses import WHEN_ABSENT, Source, Use
from devport_codemods.analysis.syntax import of_type
from devport_codemods.data.extensions import NO_EQUIVALENT, WITHOUT_EQUIVALENT
from devport_codemods.data.gpu_packages import is_extension
from devport_codemods.rules.base.package import PackageRule
from devport_codemods.templates.fallback_table import fallbacks_for


class NoEquivalent(PackageRule):
    """A CUDA operator is called for which neither devport nor the project has a version in torch.

    Examples are the rasteriser of Gaussian splatting, hash grids, tiny-cuda-nn, spconv, and a
    Triton or CuPy kernel with no reference beside it. So is a fork of a known operator: if the
    project's `.cu` file has another kernel than the one that the fallback was compared with,
    devport does not guess. The project's own version for the CPU still runs, but the fork is
    reported, as that version may have been left unchanged.

    After a port the import succeeds, and the call raises an error that names the operator.
    """

    code = NO_EQUIVALENT
    name = "no-equivalent"
    suggestion = "Write the operator in plain torch, or use a configuration that does not call it."
    fix = "none"
    error_pattern = "needs a GPU, and has no fallback"
    node_types = (ast.alias, ast.Call)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        return [call_of(mention) or mention for mention in module.containing(*words)]

    def candidate_fixes(self, failure: Failure) -> Iterable[Sequence[Hazard]]:
        return ()

    def check(self, node: Source) -> Iterator[Hazard]:
        package = self.packages.package_of(node)
        if package in ("triton", "cupy"):
            yield from self._kernels(self.packages.uses_of(node))
        elif is_load(node) or (package and is_extension(package)):
            # An unknown operator of an extension that also builds for the CPU may work there.
            uses, may_work = self.packages.uses_of(node), self._has_cpu_build(node)
            uses = [use for use in uses if not may_work or fallbacks_for(use.name)]
            needed = still_needed(uses, self.references_for(uses))
            found = [(use, self._why(use, package)) for use in needed if self._is_lacking(use)]
            is_reached = self.bindings.is_reached
            avoided = (use for use in uses if use not in needed or not is_reached(use))
            for use, message in found or islice(self._forks_among(avoided), 1):
                yield Hazard(use.node if self.is_here(use.node) else node, message)

    def _forks_among(self, avoided: Iterable[Use]) -> Iterator[tuple[Use, str]]:
        """Who changes a kernel seldom changes the version for the CPU that came with it."""
        for use in avoided:
            forks = self.suitability.forks(use)
            is_fork = forks and all(forks) and NO_SOURCE not in forks
            if is_fork and not self.bindings.has_fallback(use):
                advice = "check that the project's version for the CPU follows it"
                yield use, f"`{use.name.lstrip('.')}` is {forks[0]}; {advice}"

    def _has_cpu_build(self, source: Source) -> bool:
        extension = isinstance(source, ast.alias) and extension_imported_by(source, self.project)
        return bool(extension and extension.has_cpu_build)

    def _is_lacking(self, use: Use) -> bool:
        if self.bindings.has_fallback(use) or not all(self.suitability.forks(use)):
            return False
        is_needed = bool(use.members) or fails_on_none(use.node)
        return is_needed and any(map(self._is_reached, [use.root, *checks_before(use.root)]))

    def _is_reached(self, node: ast.AST) -> bool:
        is_unguarded = self.model.is_reachable(node, Target.WITHOUT_PACKAGES, WHEN_ABSENT)
        return is_unguarded and self.runs_by_default(node, WHEN_ABSENT)

    def _why(self, use: Use, package: str) -> str:
        name = use.name.lstrip(".")
        if forks := self.suitability.forks(use):
            return f"`{name}` has no equivalent that devport knows: it is {forks[0]}"
        what = WITHOUT_EQUIVALENT.get(package.partition(".")[0])
        return f"`{name}`{f', {what},' if what else ''} has no equivalent without a GPU"

    def _kernels(self, uses: list[Use]) -> Iterator[Hazard]:
        references = self.references_for(uses)
        for use in uses:
            kernel = statement_of(use.node)
            if use.name == "triton.jit" and isinstance(kernel, ast.FunctionDef):
                reads = self.model.symbols.references(kernel) or []
                launches = [read for read in reads if isinstance(parent(read), ast.Subscript)]
                launches = [launch for launch in launches if not is_bypassed(launch, references)]
                message = f"The Triton kernel `{kernel.name}` has no equivalent without a GPU"
                for launch in list(filter(self._is_reached, launches))[:1]:
                    yield Hazard(launch if self.is_here(launch) else use.node, message)
            elif use.name.endswith(("Kernel", "RawModule")) and (made := call_of(use.node)):
                holders = self.model.uses(made)
                launches = list(filter(self._is_reached, filter(fails_on_none, holders)))
                name = last_identifier(next(iter(launches), None)) or use.short_name
                message = f"The CuPy kernel `{name}` has no equivalent without a GPU"
                if launches or self._refuses_the_cpu():
                    yield Hazard(use.node, message)

    def _refuses_the_cpu(self) -> bool:
        """Whether the file's branch for tensors that are not on the GPU only raises."""
        choices = of_type(ast.If, map(parent, self.context.module.find(ast.Raise)))
        return any("is_cuda" in words_in(choice.test) for choice in choices)
