"""Which answers about a project no longer hold once some of its files have changed."""

from collections.abc import Collection, Mapping, Set
from functools import cache, cached_property

from devport.index.graph import ImportGraph
from devport.index.inputs import EVERY_FILE, Derived, Fact, Input, Links
from devport.index.modules import computes_imports
from devport.index.project import Project
from devport.index.words import Lookup
from devport.semantic.summary import ModuleSummary


class Changes:
    """The project has the same list of files as before, and `before` has the old summaries."""

    def __init__(
        self, project: Project, paths: Set[str], before: Mapping[str, ModuleSummary]
    ) -> None:
        self._project = project
        self._paths = paths
        self._before = before
        self._pairs = {path: (old, project.summarised(path)) for path, old in before.items()}
        self._differing: dict[Lookup, set[str]] = {}

    def affect(self, inputs: Collection[Input]) -> bool:
        """Whether an answer that rests on these may differ."""
        looked_up: set[str] = set()
        for source in filter(self.touch, inputs):
            if not isinstance(source, Lookup):
                return True
            looked_up |= self._files_differing_in(source)
        if not looked_up or EVERY_FILE in inputs:
            return bool(looked_up)
        paths = (source.path for source in inputs if isinstance(source, Links))
        return any(looked_up & self._project.program_of(path).members for path in paths)

    def unaffected(self, facts: Mapping[Derived, Fact]) -> dict[Derived, Fact]:
        @cache
        def holds(name: Derived) -> bool:
            if name not in facts or self.affect(inputs := facts[name][1]):
                return False
            return all(holds(source) for source in inputs if isinstance(source, Derived))

        return {name: fact for name, fact in facts.items() if holds(name)}

    def touch(self, source: Input) -> bool:
        if isinstance(source, Lookup):
            return bool(self._files_differing_in(source))
        return source.path in self._moved if isinstance(source, Links) else source in self._paths

    def _files_differing_in(self, lookup: Lookup) -> set[str]:
        if lookup not in self._differing:
            pairs = self._pairs.items()
            found = {path for path, (old, new) in pairs if lookup.finds(old) != lookup.finds(new)}
            self._differing[lookup] = found
        return self._differing[lookup]

    @cached_property
    def _moved(self) -> set[str]:
        if all(_edges(old) == _edges(new) for old, new in self._pairs.values()):
            return set()
        project = self._project
        old = ImportGraph({**project.all_summaries, **self._before}, project.finder)
        return project.graph.moved_since(old)


def _edges(summary: ModuleSummary) -> tuple[list[str], bool]:
    return summary.imports, computes_imports(summary)
