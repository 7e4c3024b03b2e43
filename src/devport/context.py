"""What a rule is given."""

from collections.abc import Callable
from typing import Any, TypeVar

from devport.evidence import NO_EVIDENCE, Evidence
from devport.index.project import FileSet, Project
from devport.settings import Settings
from devport.syntax.tree import Module

T = TypeVar("T")


class Context:
    """One file's surroundings, and the analyses that its rules share."""

    def __init__(
        self, path: str, project: Project, settings: Settings, evidence: Evidence = NO_EVIDENCE
    ) -> None:
        self.path = path
        self.project = project
        self.settings = settings
        self.evidence = evidence
        self._shared: dict[object, Any] = {}

    @property
    def module(self) -> Module:
        return self.project.parse(self.path)

    @property
    def program(self) -> FileSet:
        return self.project.program_of(self.path)

    def of(self, module: Module) -> "Context":
        """What a run shows may lead to an edit in another file."""
        if module.path == self.path:
            return self
        return Context(module.path, self.project, self.settings, self.evidence)

    def shared(self, analysis: Callable[["Context"], T]) -> T:
        if analysis not in self._shared:
            self._shared[analysis] = analysis(self)
        return self._shared[analysis]  # type: ignore[no-any-return]
