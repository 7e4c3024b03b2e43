"""The Python API. Keywords are those of `[tool.devport]`, and outweigh it as options do."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from devport.engine import runner
from devport.engine.registry import all_rules
from devport.engine.results import Action
from devport.engine.targets import Targets
from devport.findings import Report
from devport.rule import Rule

if TYPE_CHECKING:
    from typing_extensions import Unpack

StrPath = str | os.PathLike[str]


class Options(TypedDict, total=False):
    select: Sequence[str]
    extend_select: Sequence[str]
    ignore: Sequence[str]
    exclude: Sequence[str]
    device: str
    unsafe_fixes: bool
    upgrade: bool
    from_torch: str
    trust_checkpoints: bool
    cache: bool


def lint(paths: StrPath | Iterable[StrPath], **options: "Unpack[Options]") -> Report:
    """Find the hazards in files and folders."""
    return runner.run(Targets.of(_several(paths), _keys(options)), Action.LINT)


def fix(
    paths: StrPath | Iterable[StrPath], *, write: bool = True, **options: "Unpack[Options]"
) -> Report:
    """Port files and folders. With `write=False`, the new contents are only in the report."""
    report = runner.fix_and_survey(Targets.of(_several(paths), _keys(options)))
    if write:
        runner.write(report)
    return report


def lint_source(code: bytes, path: StrPath, **options: "Unpack[Options]") -> Report:
    """Find the hazards in `code`, as if it were the content of `path`."""
    return runner.run(Targets.of_unsaved(path, code, _keys(options)), Action.LINT)


def fix_source(code: bytes, path: StrPath, **options: "Unpack[Options]") -> Report:
    """Port `code`, as if it were the content of `path`. Nothing is written."""
    return runner.fix_and_survey(Targets.of_unsaved(path, code, _keys(options)))


def rules() -> Sequence[type[Rule]]:
    """Each has a `code`, a `name`, a `summary`, a `cure` and an `explanation`."""
    return all_rules()


def _several(paths: StrPath | Iterable[StrPath]) -> Iterable[StrPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _keys(options: Options) -> dict[str, Any]:
    return {key.replace("_", "-"): value for key, value in options.items()}
