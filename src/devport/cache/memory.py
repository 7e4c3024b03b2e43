"""The results of earlier runs, each kept for as long as all that it rested on stays the same."""

import os
from dataclasses import astuple
from pathlib import Path
from typing import Any, NamedTuple

from devport.cache import store
from devport.cache.snapshot import Snapshot
from devport.findings import Finding, Problem
from devport.index.graph import ImportGraph, Imports
from devport.index.project import Input, Links, Names, Project
from devport.index.search import Search
from devport.results import Result
from devport.settings import Settings

# With more changed files than this, it is quicker to begin again.
MAX_CHANGED = 100
MAX_RESULTS_PER_FILE = 4  # under different settings
KINDS = {len(kind._fields): kind for kind in (Links, Names, Search)}


class Grounds(NamedTuple):
    """What one result rests on. It may come from another process."""

    answers: dict[Input, Any]
    imports: dict[int, Imports]

    @classmethod
    def taken_from(cls, project: Project) -> "Grounds":
        return cls({each: project.answer(each) for each in project.inputs}, project.known_imports)


class Memory:
    """Making one gives the project what is known of its imports and its words."""

    def __init__(self, project: Project) -> None:
        self._project = project
        kept = store.load(project.root) or {"files": {}}
        self._snapshot = Snapshot(project, kept["files"])
        self._answers: dict[Input, Any] = {}
        # By file and settings: the result, and the places in `_answers` of what it rests on.
        self._results: dict[str, dict[str, tuple[Any, list[int]]]] = {}
        self._is_saved = all(
            list(s) == kept["files"].get(p) for p, s in self._snapshot.states.items()
        )
        if list(kept["files"]) == project.files and len(self._snapshot.changed) <= MAX_CHANGED:
            self._take_over(kept)
        self._numbers = {each: number for number, each in enumerate(self._answers)}

    def recall(self, path: str, settings: Settings) -> Result | None:
        if entry := self._results.get(path, {}).get(_key(path, settings)):
            findings, problem, assumptions = entry[0]
            return Result(
                [Finding(Path(path), *each) for each in findings],
                [],
                problem=problem and Problem(Path(path), *problem),
                assumptions=tuple(assumptions),
            )
        return None

    def note(self, path: str, settings: Settings, result: Result, grounds: Grounds) -> None:
        if len(grounds.imports) > len(self._project.known_imports):
            self._project.known_imports = grounds.imports
        self._answers |= grounds.answers
        numbers = [self._numbers.setdefault(each, len(self._numbers)) for each in grounds.answers]
        findings = [astuple(each)[1:] for each in result.left]
        record = findings, result.problem and astuple(result.problem)[1:], result.assumptions
        earlier = list(self._results.get(path, {}).items())[1 - MAX_RESULTS_PER_FILE :]
        self._results[path] = dict([*earlier, (_key(path, settings), (record, sorted(numbers)))])
        self._is_saved = False

    def save(self) -> None:
        if not (self._is_saved or self._project.unsaved) and self._snapshot.still_holds():
            document = {
                "files": self._snapshot.states,
                "imports": list(self._project.known_imports.items()),
                "answers": list(self._answers.items()),
                "results": self._results,
            }
            store.save(self._project.root, document)

    def _take_over(self, kept: dict[str, Any]) -> None:
        project = self._project
        changed = sorted(project.numbers[p] for p in self._snapshot.changed if p in project.numbers)
        imports = {number: Imports(*each) for number, each in kept["imports"]}
        project.known_imports = {n: each for n, each in imports.items() if n not in changed}
        before = {
            each if isinstance(each, str) else KINDS[len(each)](*each): answer
            for each, answer in kept["answers"]
        }
        searches = {each: answer for each, answer in before.items() if isinstance(each, Search)}
        project.searcher.take_over(searches, changed)
        self._answers = {each: self._answer(each) for each in before}
        moved = self._moved_in_graph(imports, changed)
        stale = {
            number
            for number, (each, answer) in enumerate(before.items())
            if answer != self._answers[each] or each in moved
        }
        self._is_saved = self._is_saved and not stale
        self._results = {
            path: {key: entry for key, entry in entries.items() if stale.isdisjoint(entry[1])}
            for path, entries in kept["results"].items()
        }

    def _answer(self, question: Input) -> object:
        state = self._snapshot.states.get(question) if isinstance(question, str) else None
        return state.digest if state else self._project.answer(question)

    def _moved_in_graph(self, imports: dict[int, Imports], changed: list[int]) -> set[Links]:
        project = self._project
        if not imports or all(project.imports_of(each) == imports[each] for each in changed):
            return set()
        old = ImportGraph(
            project.code_files, list(map(imports.__getitem__, sorted(imports))), project.finder
        )
        new = project.graph
        return {Links(p) for p, n in project.numbers.items() if old.place_of(n) != new.place_of(n)}


def _key(path: str, settings: Settings) -> str:
    """A message may hold a path that is relative to the working folder."""
    return settings.bearing_on(path) + os.getcwd()
