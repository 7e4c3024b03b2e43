"""What a rule is, and what it is given."""

import ast
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple, TypeVar

from devport.analysis.project import Project
from devport.analysis.tree import Module
from devport.fixing.edits import Edit
from devport.settings import Settings

T = TypeVar("T")


class Trigger(NamedTuple):
    """Text that a hazard's statement must hold. A file with no trigger is never parsed."""

    word: str
    followed_by: str = ""  # a regular expression
    in_files_with: tuple[str, ...] = ()  # any one of these words

    @property
    def pattern(self) -> bytes:
        return (re.escape(self.word) + self.followed_by).encode()

    def is_in(self, text: bytes, holds: Callable[[str], bool]) -> bool:
        if self.in_files_with and not any(map(holds, self.in_files_with)):
            return False
        return holds(self.word) and (not self.followed_by or bool(re.search(self.pattern, text)))


class Hazard(NamedTuple):
    """A rule's verdict on a node, or on a span of bytes where there is no node."""

    where: ast.AST | tuple[int, int]
    message: str
    edits: Sequence[Edit] = ()
    is_safe: bool = True


class Context:
    """One file's surroundings, and the analyses that its rules share."""

    def __init__(self, path: str, project: Project, settings: Settings) -> None:
        self.path = path
        self.project = project
        self.settings = settings
        self._shared: dict[object, Any] = {}

    @property
    def module(self) -> Module:
        return self.project.parse(self.path)

    def shared(self, analysis: Callable[["Context"], T]) -> T:
        if analysis not in self._shared:
            self._shared[analysis] = analysis(self)
        return self._shared[analysis]  # type: ignore[no-any-return]


class Rule:
    """A subclass with a `code` is a rule. Its docstring is its manual."""

    code: ClassVar[str]
    name: ClassVar[str]
    cure: ClassVar[str]
    summary: ClassVar[str]
    explanation: ClassVar[str]
    triggers: ClassVar[tuple[Trigger, ...]] = ()
    node_types: ClassVar[tuple[type[ast.AST], ...]] = (ast.Call,)
    fix: ClassVar[str] = "safe"  # the best that it offers: "safe", "unsafe" or "none"
    is_default: ClassVar[bool] = True
    reads_config_files: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls.explanation = inspect.cleandoc(cls.__doc__ or "")
        cls.summary = cls.explanation.partition("\n")[0]

    def __init__(self, context: Context) -> None:
        self.context = context

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return settings.selects(cls.code, cls.is_default)

    def check(self, node: Any) -> Iterable[Hazard]:
        """Called for each node of `node_types` in the statements that hold a trigger."""
        return ()

    def check_config(self, text: bytes) -> Iterable[Hazard]:
        """Called in place of `check` if the rule `reads_config_files`."""
        return ()


class UnusedIgnore(Rule):
    """An ignore comment silences nothing.

    The hazard that `# devport: ignore[CODE]` was written for is gone, and the comment would now
    hide a new one on that line. Codes that are not selected in this run are not judged.
    """

    code = "DP001"
    name = "unused-ignore"
    cure = "Delete the comment."
    fix = "none"
    triggers = (Trigger("devport:", r"\s*ignore"),)
    node_types = ()


@cache
def all_rules() -> tuple[type[Rule], ...]:
    from devport_codemods import load_rules

    return tuple(sorted([UnusedIgnore, *load_rules()], key=lambda rule: rule.code))
