"""The operators with no equivalent that a command loads. Reading shows them, before any run."""

import ast
from collections.abc import Iterator
from pathlib import Path

from devport.engine import runner
from devport.engine.results import Action
from devport.engine.targets import Targets
from devport.findings import Finding
from devport.index.project import Project
from devport.semantic.names import qualified
from devport.syntax.tree import module_of
from devport.verify.run import Line
from devport_codemods.analysis.extensions.certainty import Certainty
from devport_codemods.data.extensions import NO_EQUIVALENT
from devport_codemods.rules.packages.no_equivalent import NoEquivalent

from .draft import Draft
from .loop import describe
from .obstacles import NO_FIX, Obstacle
from .scope import named_by

WAY_OUT = (
    "No branch of the script avoids it, so nothing was installed or run. Write it in plain torch. "
    f"If this run never gets there, add `# devport: ignore[{NO_EQUIVALENT}]` to that line."
)


def without_equivalent(targets: Targets, project: Project, draft: Draft) -> list[Finding]:
    """Only the few files that name a package for the GPU are checked."""
    suspects = {path for path in draft.scope if _may_have_operators(project, path)}
    if not suspects:
        return []
    some = targets.only(suspects, targets.unsaved)
    findings = runner.run(some, Action.LINT, evidence=draft.evidence).findings
    return [finding for finding in findings if finding.code == NO_EQUIVALENT]


def obstacle_among(
    findings: list[Finding], project: Project, draft: Draft, stops_at_a_step: bool
) -> Obstacle | None:
    """None unless the command is sure to call one. Otherwise a run has to show that."""
    by_place = {
        (str(finding.path), finding.line, finding.column - 1): finding for finding in findings
    }
    for call in _sure_calls(project, draft, stops_at_a_step) if findings else ():
        finding = by_place.get((module_of(call).path, call.lineno, call.col_offset))
        # CuPy's finding is where the kernel is defined, which does not fail.
        if finding and not qualified(call.func).startswith("cupy."):
            advice = f"{describe(finding)}. {WAY_OUT}"
            return Obstacle(NO_FIX, advice, line=Line(Path(finding.path), finding.line))
    return None


def _may_have_operators(project: Project, path: str) -> bool:
    if not path.endswith(".py"):
        return False
    summary = project.summary(path)
    imported = (name.partition(".")[0] for name in summary.imports)
    return any(name in NoEquivalent.names for name in imported) or bool(
        NoEquivalent.more_names(project, summary)
    )


def _sure_calls(project: Project, draft: Draft, stops_at_a_step: bool) -> Iterator[ast.Call]:
    command = draft.plan.command
    words = [command.words[command.first_argument - 1]] if command.is_python else []
    for script in project.modules(list(named_by(words))[:1]):
        yield from Certainty(project, stops_at_a_step).calls_in(script.tree.body)
