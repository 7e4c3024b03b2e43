"""The base of the rules on packages and extensions that need a GPU."""

import ast
from collections.abc import Container, Iterable, Sequence
from functools import partial
from typing import ClassVar

from devport.context import Context
from devport.errors import CannotFix
from devport.fixing.edits import Edit, Wrap, stands_alone
from devport.index.project import Project
from devport.semantic.summary import ModuleSummary, Role
from devport.syntax.tree import Module
from devport.syntax.words import Matching
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.packages.absence import is_tested
from devport_codemods.analysis.packages.references import Reference, references_in
from devport_codemods.analysis.packages.uses import WHEN_ABSENT, Use, extension_words
from devport_codemods.data.gpu_packages import MONITORS, PACKAGE_WORD, is_extension
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.fixes.fallback_bindings import FallbackBindings
from devport_codemods.fixes.references import calls_of_references
from devport_codemods.rules.base.device import DeviceRule
from devport_codemods.templates.device_helpers import HAS_GPU_DRIVER


class PackageRule(DeviceRule):
    names: ClassVar[Container[str]] = Matching("|".join([PACKAGE_WORD, *MONITORS, "deepspeed"]))
    role = Role.PACKAGE

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.packages = self.model.packages
        self.suitability = self.model.suitability
        self.bindings = context.shared(FallbackBindings)

    @classmethod
    def more_names(cls, project: Project, summary: ModuleSummary) -> list[str]:
        return extension_words(project, summary)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        return module.containing(*words)

    def uses_of(self, aliases: Iterable[ast.alias]) -> list[Use]:
        return [use for alias in aliases for use in self.packages.uses_of(alias)]

    def side_edits(
        self, uses: Sequence[Use], references: Sequence[Reference], builder: DeviceFixBuilder
    ) -> list[Edit]:
        return [*self.bindings.side_edits(uses, builder), *calls_of_references(references, builder)]

    def references_for(self, uses: Sequence[Use]) -> list[Reference]:
        return references_in(self.context.module, uses, self.packages, self.model.is_reachable)

    def fails_without_extension(self, use: Use) -> bool:
        """Whether it is reached although its import has failed, and is not only a question."""
        if not use.members and is_tested(use.node):
            return False

        checks = self.bindings.checks_to_lift(use)
        runs = partial(self.model.is_reachable, target=Target.WITHOUT_PACKAGES)
        return runs(use.root, errors=WHEN_ABSENT) or any(map(runs, checks))

    def may_be_of_use(self, uses: Sequence[Use]) -> bool:
        """Whether the installed package may do, under some option, what no fallback does."""
        used = (use for use in uses if use.members or not is_tested(use.node))
        lacking = (use for use in used if not self.bindings.has_fallback(use))
        return not all(is_extension(self.packages.package_of(use.source)) for use in lacking)

    def describe(self, uses: Sequence[Use]) -> str:
        """The operators among these uses, by whether they have a fallback."""
        parts = []
        for has_one, ending in ((True, "a fallback"), (False, "no fallback")):
            found = (use for use in uses if self.bindings.has_fallback(use) is has_one)
            names = list(dict.fromkeys(f"`{use.short_name}`" for use in found))
            if names[1:]:
                last = f"{len(names) - 2} more" if names[3:] else names[-1]
                first = names[:2] if names[3:] else names[:-1]
                parts.append(f"{', '.join(first)} and {last} have {ending}")
            elif names:
                parts.append(f"{names[0]} has {ending}")
        return "; ".join(parts)


def gpu_check(package: str, builder: DeviceFixBuilder) -> str:
    """Monitors are asked before a GPU is chosen, when torch's check would start CUDA too early."""
    return f"{builder.helper(HAS_GPU_DRIVER)}()" if package in MONITORS else builder.has_gpu()


def wrapped(statements: Sequence[ast.stmt], code: str) -> Edit:
    if not all(map(stands_alone, statements)):
        raise CannotFix("it shares its line with another statement")
    return Wrap(statements[0], code, statements[-1])


def indented(lines: Iterable[str]) -> str:
    return "".join(f"\n    {line}" for line in lines)
