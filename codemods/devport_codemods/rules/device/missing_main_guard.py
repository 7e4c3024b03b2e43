import ast
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby

from devport.errors import CannotFix
from devport.evidence import Failure
from devport.fixing.edits import Edit, Wrap
from devport.index.exposure import importers_by_text
from devport.index.packaging import is_library
from devport.rule import Hazard
from devport.semantic.branches import is_under_main
from devport.semantic.summary import ModuleSummary
from devport.syntax.tree import Declaration, Module, block_of, function_of, top_statement_of
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.workers.launches import WORDS
from devport_codemods.analysis.workers.script import Script
from devport_codemods.data.processes import STARTED_AT_IMPORT
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.rules.base.device import CpuPathRule

WEB_APPS = ("Flask", "FastAPI")
MESSAGE = "On macOS and Windows each worker runs this again as it starts; add a `__main__` guard"


class MissingMainGuard(CpuPathRule):
    """A script starts workers outside `if __name__ == "__main__":`.

    macOS and Windows spawn a worker, which then imports the script, and fails when it gets to
    start workers of its own. `lint` reports it where workers start with the default options, and
    `port` also where a run shows it.

    The guard begins at the first statement that may start workers, or that a worker should not
    repeat, such as one that prints or writes a file. Imports, definitions, the globals that the
    workers read and changes to other modules stay outside it, so a script may get several guards.

    ```diff
     loader = DataLoader(dataset, num_workers=2)
    -for batch in loader:
    -    train(batch)
    +if __name__ == "__main__":
    +    for batch in loader:
    +        train(batch)
    ```
    """

    code = "DP610"
    name = "missing-main-guard"
    suggestion = 'Put what starts the workers under `if __name__ == "__main__":`.'
    precondition = (
        "Nothing imports the script, not even a shell script. Each worker can work out the globals "
        "that it reads for itself: they do not change between two starts, and are not random "
        "without a seed."
    )
    error_pattern = rf"{STARTED_AT_IMPORT}|DataLoader worker \(pid\(s\) .* exited unexpectedly"
    names = None
    node_types = (ast.Module,)

    @classmethod
    def concerns_broken_file(cls, summary: ModuleSummary) -> bool:
        return any(map(summary.has, WORDS)) and super().concerns_broken_file(summary)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        return [module.tree]

    def check(self, node: ast.Module) -> Iterator[Hazard]:
        project, path = self.project, self.context.path
        if project.finder.is_package(os.path.dirname(path)) and project.importers(path):
            return  # it is no script
        launches = self.model.launches
        if not self._is_imported_by_workers() or not launches.files_in_program(path):
            return
        script = Script(self.context.module, launches)
        running = (pair for pair in script.sure_starts() if all(map(self.runs_by_default, pair)))
        starter, _ = next(running, (None, None))
        if starter and not launches.chooses_fork(path):
            yield self.hazard(starter, MESSAGE, partial(self._guards, script, starter))

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        node = failure.node
        if self._is_imported_by_workers() and not function_of(node) and not is_under_main(node):
            script = Script(self.context.module, self.model.launches)
            starter = top_statement_of(node)
            yield [self.hazard(starter, MESSAGE, partial(self._guards, script, starter))]

    def _is_imported_by_workers(self) -> bool:
        """They import neither a notebook nor the `__main__` of a package."""
        name = os.path.basename(self.context.path)
        return name.endswith(".py") and name != "__main__.py"

    def _guards(self, script: Script, starter: ast.stmt, _: FixBuilder) -> list[Edit]:
        self._refuse_if_imported()
        guarded = script.to_guard(starter)
        edits: list[Edit] = []
        for _, run in groupby(enumerate(guarded), lambda pair: block_of(pair[1])[1] - pair[0]):
            first, *rest = (statement for _, statement in run)
            if _shares_a_line(first, rest):
                raise CannotFix("a statement that needs the guard shares its line with another")
            edits.append(Wrap(first, 'if __name__ == "__main__":\n    ...', *rest[-1:]))
        return edits

    def _refuse_if_imported(self) -> None:
        project, path = self.project, self.context.path
        if importers := project.importers(path) or importers_by_text(project, path):
            name = os.path.basename(importers[0])
            raise CannotFix(f"`{name}` imports this file, and may rely on what it runs")
        if os.path.basename(path) == "__init__.py":
            raise CannotFix("it runs when its package is imported")
        if self._has_tests() or self.context.module.has(*WEB_APPS):
            raise CannotFix("a test runner or a web server may import this file")
        if self.failures:
            return  # the run started it as a script, as nothing imports it
        is_run = project.everything.mentioning("run_path", "run_module")
        if is_run or project.may_be_imported(path) or is_library(project, path):
            raise CannotFix("other code may import this file; `devport port` can tell")

    def _has_tests(self) -> bool:
        name, module = os.path.basename(self.context.path), self.context.module
        names = (
            statement.name for statement in module.tree.body if isinstance(statement, Declaration)
        )
        has_cases = any(map(heuristics.is_test_case, names))
        is_collected = name.startswith("test_") or name.endswith("_test.py")
        return name == "conftest.py" or (is_collected and has_cases)


def _shares_a_line(first: ast.stmt, rest: list[ast.stmt]) -> bool:
    """Whether these statements share their first or last line with one that stays outside."""
    last = rest[-1] if rest else first
    body, end = block_of(last)
    following = body[end + 1 : end + 2]
    return first.col_offset > 0 or any(after.lineno == last.end_lineno for after in following)
