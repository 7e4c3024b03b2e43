"""The base of every rule about age."""

import ast
import re
from collections.abc import Callable, Iterator
from typing import ClassVar

from devport.context import Context
from devport.evidence import Failure
from devport.files.paths import relative
from devport.fixing.edits import Edit, Replace, quote
from devport.index.distance import nearest_first
from devport.index.project import Project
from devport.index.requirements import Statement, Version, parse_version, stated_version
from devport.rule import Hazard, Rule
from devport.settings import Settings
from devport.syntax.tree import module_of, start_of, word_of
from devport_codemods.age.guards import is_examined, is_guarded
from devport_codemods.tensors.inference import Inference, Reach
from devport_codemods.tensors.types import UNKNOWN, Trait, Type, Types
from devport_codemods.writer import Writer, hazard_with_fix

Edits = Edit | list[Edit]
# A function, if the edits need imports or helpers, or may turn out to be impossible.
Fix = Edits | Callable[[Writer], Edits]
Test = Callable[[Type], object]
TELLING = re.compile("(?i)loss|^data$")
MAX_FILES = 8
TORCH = ("pytorch", "torch")


class AgeRule(Rule):
    is_default = False
    # Less for rules that see every `-` or `[0]`, unless the operand has a name that is `TELLING`.
    reach: ClassVar[Reach] = Reach.CALLERS
    raises: ClassVar[frozenset[str]] = frozenset({"RuntimeError"})

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.inference = context.shared(Inference)

    def failure(self, node: ast.AST) -> Failure | None:
        """The error that a run ended on at `node`, if it is this rule's kind."""
        found = self.context.evidence.failures.get(node)
        return found if found and self.may_cure(found) else None

    def error(self, node: ast.AST) -> str:
        failure = self.failure(node)
        return failure.error if failure else ""

    def quotients_in(self, operand: ast.expr, kind: str) -> list[ast.BinOp | ast.AugAssign]:
        """The divisions that gave `operand`, if it may be a float of this kind."""
        if not self.sometimes(operand, lambda t: t.kind in (kind, "") and not t.is_integer):
            return []
        types = (each for each in self.inference.from_text(operand) if each.kind in (kind, ""))
        origins = {each.origin for each in types if each.has(Trait.QUOTIENT)}
        divisions = (each for each in origins if isinstance(each, ast.BinOp | ast.AugAssign))
        return sorted((each for each in divisions if isinstance(each.op, ast.Div)), key=start_of)

    def elsewhere(self, word: str) -> Iterator[list[ast.Call]]:
        """For each file, the nearest first, the calls on the lines that hold `word`."""
        project = self.context.project
        paths = nearest_first(self.context.program.containing(word), self.context.path)
        for module in project.modules(paths[:MAX_FILES]):
            yield [
                e for e in module.nodes_near(re.escape(word).encode()) if isinstance(e, ast.Call)
            ]

    def types(self, node: ast.expr) -> Types:
        is_telling = any(TELLING.search(word_of(each)) for each in ast.walk(node))
        return self.inference.of(node, Reach.CALLERS if is_telling else self.reach)

    def surely(self, node: ast.expr, test: Test) -> bool:
        return all(map(test, self.types(node))) and not self._is_examined(node)

    def sometimes(self, node: ast.expr, test: Test) -> bool:
        """For a rewrite that is right whatever else the value may be."""
        return any(map(test, self.types(node))) and not self._is_examined(node)

    def _is_examined(self, node: ast.expr) -> bool:
        return not self.context.evidence.failures and is_examined(node)

    def varies(self, operand: ast.expr, failure: Failure | None) -> bool:
        """Whether values other than the one that a run saw may come here."""
        if failure is None:
            return False
        sources = self.inference.from_text(operand)
        return failure.is_mixed or len(sources) > 1 or UNKNOWN in sources

    def report(
        self, node: ast.AST, message: str, fix: Fix | None = None, is_safe: bool = True
    ) -> Iterator[Hazard]:
        """A failure shows that a guard does not help, and may lead into another file."""
        context, module = self.context, module_of(node)
        if not context.evidence.failures and (
            module is not context.module or is_guarded(node, (set(self.raises),))
        ):
            return
        if fix is None:
            yield Hazard(node, message)
        else:
            write = fix if callable(fix) else lambda _: fix
            yield hazard_with_fix(node, message, Writer(context.of(module), node), write, is_safe)


class SilentChange(AgeRule):
    """A fault only in code that was written before the change."""

    effect = "gives the result of the old torch, and no longer that of today's"

    def predates(self, change: Version) -> bool:
        context = self.context
        version = _written_for(context.project, context.path, context.settings)
        return version is not None and version < change

    def report_change(self, node: ast.AST, message: str, fix: Fix | None) -> Iterator[Hazard]:
        """The fix is safe only if the user has said when the code was written."""
        return self.report(node, message, fix, is_safe=bool(self.context.settings.from_torch))

    @classmethod
    def assumption(cls, project: Project, path: str, settings: Settings) -> str | None:
        stated = None if settings.from_torch else _stated(project, path)
        if stated is None:
            return None
        version, place = ".".join(map(str, stated.version)), relative(stated.path)
        return (
            f"Taking the code to be for torch {version}, as {place} says `{stated.text}`. "
            "If it is not, pass `--from-torch`."
        )


def _stated(project: Project, path: str) -> Statement | None:
    return stated_version(project, path, TORCH)


def _written_for(project: Project, path: str, settings: Settings) -> Version | None:
    if settings.from_torch:
        return parse_version(settings.from_torch)
    stated = _stated(project, path)
    return stated.version if stated else None


def calling(method: str, node: ast.expr) -> Replace:
    """Append a call such as `bool()`."""
    return Replace(node, f"{quote(node)}.{method}")


def passed_through(function: str, node: ast.expr) -> Callable[[Writer], Replace]:
    return lambda writer: Replace(node, f"{writer.named(function)}({quote(node)})")


def is_plain(node: ast.expr) -> bool:
    """Whether evaluating it twice, or not at all, makes no difference."""
    return not any(
        isinstance(each, ast.Call | ast.NamedExpr | ast.Yield) for each in ast.walk(node)
    )
