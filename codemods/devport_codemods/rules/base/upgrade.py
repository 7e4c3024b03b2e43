"""The base of every upgrade rule."""

import ast
from collections.abc import Callable, Iterator
from typing import ClassVar

from devport.environment.requirements import stated_version
from devport.evidence import Failure
from devport.files.paths import relative
from devport.fixing.edits import Edit, Replace, quote
from devport.index.distance import nearest_first
from devport.index.project import Project
from devport.rule import Hazard
from devport.settings import Settings
from devport.syntax.tree import module_of, own_nodes, start_of, statement_of
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.syntax import of_type
from devport_codemods.analysis.types.inference import SearchDepth
from devport_codemods.analysis.types.types import UNKNOWN, Trait, Type, Types
from devport_codemods.analysis.versions.era import era_before, may_be_before
from devport_codemods.analysis.versions.guards import is_examined, is_guarded
from devport_codemods.data.releases import LIBRARIES, notes_on
from devport_codemods.fixes.builder import FixBuilder, hazard_with_fix
from devport_codemods.fixes.pins import guarded
from devport_codemods.rules.base.rule import SemanticRule

Edits = Edit | list[Edit]
# A function, if the edits need imports or helpers, or may turn out to be impossible.
Fix = Edits | Callable[[FixBuilder], Edits]
Test = Callable[[Type], object]
SHALLOW = (
    "This clone is shallow, so the code may be older than its commits show. To find results that "
    "have changed since it was written, run `git fetch --unshallow` or pass `--from-torch VERSION`."
)


class UpgradeRule(SemanticRule):
    """Such a rule finds what a newer release of a library or of Python has broken."""

    is_default = False
    changed_in: ClassVar[tuple[str, ...]] = ()  # releases, or libraries if there are many
    # Less for rules that see every `-` or `[0]`, unless the operand is named like a loss.
    reach: ClassVar[SearchDepth] = SearchDepth.CALLERS
    raises: ClassVar[frozenset[str]] = frozenset({"RuntimeError"})

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.changed_in:
            cls.explanation += f"\n\nRelease notes: {', '.join(map(notes_on, cls.changed_in))}."

    def failure(self, node: ast.AST) -> Failure | None:
        """The error that a run ended on at `node`, if it is this rule's kind."""
        found = self.failures.get(node)
        return found if found and self.may_fix(found) else None

    def error(self, node: ast.AST) -> str:
        failure = self.failure(node)
        return failure.error if failure else ""

    def quotients_in(self, operand: ast.expr, kind: str) -> list[ast.BinOp | ast.AugAssign]:
        """The divisions that gave `operand`, if it may be a float of this kind."""
        if not self.sometimes(operand, lambda t: t.kind in (kind, "") and not t.is_integer):
            return []
        types = (type_ for type_ in self.model.static_type_of(operand) if type_.kind in (kind, ""))
        origins = {type_.origin for type_ in types if type_.has(Trait.QUOTIENT)}
        divisions = (origin for origin in origins if isinstance(origin, ast.BinOp | ast.AugAssign))
        return sorted((node for node in divisions if isinstance(node.op, ast.Div)), key=start_of)

    def elsewhere(self, *words: str) -> Iterator[list[ast.Call]]:
        """For each file, the nearest first, the calls in the statements that have these words."""
        paths = nearest_first(self.context.program.mentioning(*words), self.context.path)
        for module in self.project.modules(paths):
            statements = dict.fromkeys(map(statement_of, module.containing(*words)))
            nodes = (node for statement in statements for node in own_nodes(statement))
            yield list(of_type(ast.Call, nodes))

    def types(self, node: ast.expr) -> Types:
        is_telling = heuristics.any_word(heuristics.is_loss, node)
        return self.model.type_of(node, SearchDepth.CALLERS if is_telling else self.reach)

    def surely(self, node: ast.expr, test: Test) -> bool:
        return all(map(test, self.types(node))) and not self._is_examined(node)

    def sometimes(self, node: ast.expr, test: Test) -> bool:
        """For a rewrite that is right whatever else the value may be."""
        return any(map(test, self.types(node))) and not self._is_examined(node)

    def _is_examined(self, node: ast.expr) -> bool:
        return not self.failures and is_examined(node)

    def varies(self, operand: ast.expr, failure: Failure | None) -> bool:
        """Whether values other than the one that a run saw may come here."""
        if failure is None:
            return False
        sources = self.model.static_type_of(operand)
        return failure.is_mixed or len(sources) > 1 or UNKNOWN in sources

    def report(
        self,
        node: ast.AST,
        message: str,
        fix: Fix | None = None,
        is_safe: bool = True,
        needs: str = "",
    ) -> Iterator[Hazard]:
        """A failure shows that a guard does not help, and may lead into another file.

        `needs` is the first release on which the fix runs, such as "torch 1.8".
        """

        if not self.failures and (not self.is_here(node) or is_guarded(node, (set(self.raises),))):
            return
        if fix is None:
            yield Hazard(node, message)
            return
        context = self.context.of(module_of(node))

        def write(builder: FixBuilder) -> list[Edit]:
            edits = fix(builder) if callable(fix) else fix
            edits = edits if isinstance(edits, list) else [edits]
            return [guarded(context, builder, needs, edit) for edit in edits]

        yield hazard_with_fix(node, message, FixBuilder(context, node), write, is_safe)


class SilentChange(UpgradeRule):
    """A fault only in code that was written before the change."""

    effect = "gives the result of the old version, and no longer that of today's"

    def may_predate(self, change: str) -> bool:
        """Cheap, so a rule asks it first. `report_change` decides."""
        return may_be_before(self.context, change)

    def predates(self, change: str) -> bool:
        """`change` is a release in `facts.releases.DATES`. This may read the file's history."""
        return era_before(self.context, change) is not None

    def report_change(
        self,
        node: ast.AST,
        message: str,
        fix: Fix | None,
        change: str,
        needs: str = "",
        is_proved: bool = True,
    ) -> Iterator[Hazard]:
        """If the file predates the change. A safe fix needs that to be certain."""
        if era := era_before(self.context, change):
            message = f"{message}; {era.remark}" if era.remark else message
            yield from self.report(node, message, fix, era.is_certain and is_proved, needs)

    @classmethod
    def assumption(cls, project: Project, path: str, settings: Settings) -> str | None:
        if settings.from_torch:
            return None
        stated = stated_version(project, path, LIBRARIES["torch"].distributions)
        if stated is None:
            return SHALLOW if project.head().shallow_commits else None
        version = ".".join(map(str, stated.version)) + ("" if stated.version[1:] else ".x")
        return (
            f"Taking the code to be for torch {version}, as {relative(stated.path)} says "
            f"`{stated.text}`. If it is not, pass `--from-torch`."
        )


def calling(method: str, node: ast.expr) -> Replace:
    """Append a call such as `bool()`."""
    return Replace(node, f"{quote(node)}.{method}")


def passed_through(function: str, node: ast.expr) -> Callable[[FixBuilder], Replace]:
    return lambda builder: Replace(node, f"{builder.named(function)}({quote(node)})")


def renamed_to(name: str, node: ast.expr) -> Callable[[FixBuilder], Replace]:
    return lambda builder: Replace(node, builder.named(name))


def is_plain(node: ast.expr) -> bool:
    """Whether evaluating it twice, or not at all, makes no difference."""
    return {ast.Call, ast.NamedExpr, ast.Yield}.isdisjoint(map(type, ast.walk(node)))
