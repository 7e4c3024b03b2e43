import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from devport.errors import CannotFix
from devport.evidence import Failure
from devport.fixing.edits import Edit
from devport.index.project import Project, lasting
from devport.rule import Hazard
from devport.semantic.names import call_taking
from devport.semantic.summary import ModuleSummary
from devport.syntax.tree import Module, module_of, start_of
from devport_codemods.analysis.syntax import of_type
from devport_codemods.analysis.workers.launches import WORDS, Launches
from devport_codemods.analysis.workers.payloads import Code, code_in, is_importable, qualname_of
from devport_codemods.data.processes import NOT_IN_WORKER, NOT_PICKLED
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.fixes.hoisting import hoisted
from devport_codemods.rules.base.device import CpuPathRule

Position = tuple[int, int]
Place = tuple[str, Position]


class LocalFunctionInWorker(CpuPathRule):
    """A lambda or a local function goes to a worker, which on macOS and Windows cannot take it.

    A spawned worker gets its function, its data set and all that they hold through `pickle`, which
    knows a function only by a name that the worker can import. `lint` reports it where workers
    start with the default options, and `port` also where a run shows it.

    The function moves to the top level. Variables that it reads from around it are passed with
    `functools.partial`. A local class is reported and has no fix.

    ```diff
    +def collate_fn(size, batch):
    +    return pad(batch, size)
    +
    +
     def load(dataset, size):
    -    return DataLoader(dataset, num_workers=2, collate_fn=lambda batch: pad(batch, size))
    +    return DataLoader(dataset, num_workers=2, collate_fn=partial(collate_fn, size))
    ```
    """

    code = "DP611"
    name = "local-function-in-worker"
    suggestion = "Define it at the top level, and pass what it needs with `functools.partial`."
    precondition = (
        "Each variable that it reads from around it has its last value by the time the function is "
        "made. It has no decorator, no `nonlocal` and no default that is computed. Nothing looks "
        "into it, tests its type or makes a deep copy of it."
    )
    error_pattern = f"{NOT_PICKLED}|{NOT_IN_WORKER}"
    names = None
    node_types = (ast.Lambda, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)

    @classmethod
    def concerns_broken_file(cls, summary: ModuleSummary) -> bool:
        return any(map(summary.has, WORDS)) and super().concerns_broken_file(summary)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        is_sending = self.model.launches.files_in_program(module.path)
        local = [code for code in _code_of(module) if not is_importable(code)] if is_sending else []
        sent = _sent_of(self.project, module.path) if local else []
        return [code for code in local if start_of(code) in sent]

    def check(self, node: Code) -> Iterator[Hazard]:
        if self.runs(node):
            yield self._hazard(node, has_failed=False)

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        """All that is seen to go to a worker, or else all that has the name in the error."""
        project, launches = self.project, self.model.launches
        found = launches.in_files(launches.files_in_program(self.context.path))
        sent = (code for launch in found for code in code_in(launches.sent_by(launch), launches))
        local = [code for code in dict.fromkeys(sent) if not is_importable(code)]
        name = _name_in(failure.error)
        if name in map(qualname_of, local):
            yield list(map(self._hazard, local))
        word = name.partition(".")[0]
        program = self.context.program
        paths = [self.context.path] if word == "<lambda>" else program.mentioning(word)
        namesakes = (code for module in project.modules(paths) for code in _code_of(module))
        named = (code for code in namesakes if qualname_of(code) == name)
        yield [self._hazard(c) for c in named if not is_importable(c) and not _is_sort_key(c)]

    def _hazard(self, code: Code, has_failed: bool = True) -> Hazard:
        def fix(builder: FixBuilder) -> list[Edit]:
            if not isinstance(code, ast.Lambda | ast.FunctionDef):
                raise CannotFix("only a plain function is moved")
            return hoisted(code, self.context.of(module_of(code)), builder, has_failed)

        what = "this lambda" if isinstance(code, ast.Lambda) else f"`{code.name}`"
        message = f"On macOS and Windows a worker cannot import {what}; define it at the top level"
        return self.hazard(code, message, fix)


@lasting
def _sent_of(project: Project, path: str) -> list[Position]:
    """Where the file has code that surely goes to a worker."""
    sent = _sent_in_program(project, project.representative(path))
    return [position for home, position in sent if home == path]


@lasting
def _sent_in_program(project: Project, path: str) -> list[Place]:
    paths = Launches(project).files_in_program(path)
    return [place for launcher in paths for place in _sent_from(project, launcher)]


@lasting
def _sent_from(project: Project, path: str) -> list[Place]:
    launches = Launches(project)
    found = launches.in_files([path])
    values = [launches.sent_by(launch) for launch in found if launch.is_certain]
    if not values or launches.chooses_fork(path):
        return []
    sent = (code for value in values for code in code_in(value, launches))
    return [(module_of(code).path, start_of(code)) for code in sent]


def _code_of(module: Module) -> list[Code]:
    """What is nested or a lambda. The rest is not linked, as that takes time."""
    top = set(module.tree.body)
    members = {member for class_ in of_type(ast.ClassDef, top) for member in class_.body}
    kinds = LocalFunctionInWorker.node_types
    found = module.find(*kinds, where=lambda node: node not in top and node not in members)
    return [code for code in found if isinstance(code, Code)]


def _name_in(error: str) -> str:
    found = re.search(LocalFunctionInWorker.error_pattern, error)
    name = next(filter(None, found.groups()), "") if found else ""
    return re.sub(r"<(list|set|dict)comp>\.|<genexpr>\.|^__main__\.", "", name)


def _is_sort_key(code: Code) -> bool:
    taken = call_taking(code) if isinstance(code, ast.Lambda) else None
    return bool(taken and taken[1] == "key")
