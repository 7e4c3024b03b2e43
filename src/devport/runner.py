"""One run: check every file, repeat while fixes apply, and only then write."""

from pathlib import Path

from devport.errors import FileError
from devport.evidence import NO_EVIDENCE, Evidence, Switch
from devport.files import disk
from devport.findings import Change, Dormant, Finding, Note, Problem, Report
from devport.interrupts import interrupts_held_back
from devport.registry import all_rules, rules_for
from devport.results import Action, Result
from devport.rounds import Progress, Round
from devport.settings import Settings
from devport.targets import Targets

MAX_ROUNDS = 40
ENDLESS = f"still changes after {MAX_ROUNDS} passes, so it is left as it is; please report this"
UNREAD = "not checked for age"


def run(
    targets: Targets,
    action: Action,
    progress: Progress = lambda done, total: None,
    evidence: Evidence = NO_EVIDENCE,
) -> Report:
    """Every round sees the project as the last one left it, so the order of files is no matter."""
    report = Report(problems=list(targets.problems), files_checked=len(list(targets)))
    contents, active = dict(targets.unsaved), list(targets)
    changes: dict[str, Change] = {}
    converts = action is Action.FIX and any(_converts(target.settings) for target in targets)
    for round_number in range(-converts, MAX_ROUNDS + 1):
        # A file that is still Python 2 would hide from the others what they depend on.
        work = Action.CONVERT if round_number < 0 else action
        results = Round(targets, active, contents, work, evidence).results(progress)
        for path, result in results.items():
            if result.change and round_number == MAX_ROUNDS:
                result = Result([], [], problem=Problem(Path(path), ENDLESS))
            if result.problem:
                report.problems.append(result.problem)
                if path in changes:
                    contents[path] = changes.pop(path).before
            elif result.change:
                old, contents[path] = result.change
                earlier = changes.get(path) or Change(Path(path), old, old, ())
                fixed = (*earlier.fixed, *result.fixed)
                changes[path] = Change(earlier.path, earlier.before, contents[path], fixed)
        active = [t for t in active if t.path in results and not results[t.path].problem]
        if work is Action.CONVERT:
            evidence = evidence._replace(converted=evidence.converted | set(changes))
        elif not any(result.change for result in results.values()):
            break
    report.findings = sorted((f for each in results.values() for f in each.left), key=_order)
    report.changes = [changes[path] for path in sorted(changes)]
    report.problems.sort(key=lambda problem: problem.path)
    report.assumptions = sorted(
        {each for result in results.values() for each in result.assumptions}
    )
    return report


def fix_and_survey(targets: Targets, progress: Progress = lambda done, total: None) -> Report:
    """Fix, and then look at what the fix passed over, so that the verdict can tell of it."""
    report = run(targets, Action.FIX, progress)
    contents = targets.unsaved | {str(change.path): change.after for change in report.changes}
    results = _surveyed(targets, contents, progress)
    names = {rule.code: f"{rule.code} {rule.name}" for rule in all_rules()}
    aged = sorted((f for each in results.values() for f in each.left), key=_order)
    report.notes = [Note(f.path, f.line, names[f.code], f.message, f.cell) for f in aged]
    report.dormant = _dormant(results, report.findings)
    refused = {problem.path for problem in report.problems}
    for problem in (results[path].problem for path in sorted(results)):
        if problem and problem.path not in refused:
            note = Note(problem.path, problem.line or 1, UNREAD, problem.message, problem.cell)
            report.notes.append(note)
    return report


def survey(targets: Targets, evidence: Evidence) -> Report:
    """What is left to report, and what stays behind switches."""
    report = run(targets, Action.LINT, evidence=evidence)
    report.dormant = _dormant(_surveyed(targets, {}), report.findings)
    return report


def dormant_by_switch(targets: Targets) -> dict[Switch, list[Dormant]]:
    found: dict[Switch, list[Dormant]] = {}
    for _, result in sorted(_surveyed(targets, {}).items()):
        for switch, dormant in result.dormant:
            found.setdefault(switch, []).append(dormant)
    return found


def _surveyed(
    targets: Targets, contents: dict[str, bytes], progress: Progress = lambda done, total: None
) -> dict[str, Result]:
    return Round(targets, list(targets), contents, Action.SURVEY).results(progress)


def _dormant(results: dict[str, Result], findings: list[Finding]) -> list[Dormant]:
    left = {(each.path, each.cell, each.line) for each in findings}
    dormant = (each for path in sorted(results) for _, each in results[path].dormant)
    return [each for each in dormant if (each.path, each.cell, each.line) not in left]


def _converts(settings: Settings) -> bool:
    return any(rule.converts_files for rule in rules_for(settings))


def write(report: Report) -> None:
    """Save the changes. One that cannot be saved becomes a problem."""
    with interrupts_held_back():
        for change in list(report.changes):
            try:
                disk.replace(str(change.path), change.before, change.after)
            except FileError as error:
                report.changes.remove(change)
                report.problems.append(Problem(change.path, str(error)))


def _order(finding: Finding) -> tuple[Path, int, int, int, str]:
    return finding.path, finding.cell or 0, finding.line, finding.column, finding.code
