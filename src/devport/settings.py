"""The settings for a file: a `[tool.devport]` table, under the command line's options."""

import os
import re
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

from devport.errors import SettingsError
from devport.files.discovery import patterns
from devport.files.paths import relative

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

AGE = "AGE"
DEVICE = re.compile(r"cpu|auto|[^\W\d]\w*(\.[^\W\d]\w*)+(\(\))?")


class Settings:
    """Patterns in `table` are relative to `folder`; those in `options`, to the working folder."""

    def __init__(self, folder: str, table: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        chosen = {**table, **options}
        self.select = tuple(chosen["select"]) if "select" in chosen else None
        self.extend_select, self.ignore = (
            (*table.get(key, []), *options.get(key, [])) for key in ("extend-select", "ignore")
        )
        if "select" in options:
            # Asking for a rule on the command line outweighs the file's ignoring it.
            self.ignore = tuple(options.get("ignore", []))
        self.device: str = chosen.get("device", "cpu")
        self.unsafe_fixes: bool = chosen.get("unsafe-fixes", False)
        self.from_torch: str | None = chosen.get("from-torch")
        # Not a key of the table: a project cannot vouch for its own checkpoints.
        self.trust_checkpoints: bool = options.get("trust-checkpoints", False)
        if chosen.get("upgrade") and not any(code.startswith(AGE) for code in self.select or ()):
            self.extend_select += (AGE,)
        self._excluded = [
            Patterns(folder, table.get("exclude", [])),
            Patterns(os.getcwd(), options.get("exclude", [])),
        ]
        self._per_file = [
            (Patterns(folder, [pattern]), tuple(codes))
            for pattern, codes in table.get("per-file-ignores", {}).items()
        ]
        if not DEVICE.fullmatch(self.device):
            raise SettingsError(
                f"device must be cpu, auto, or a full name such as pkg.utils.get_device(), "
                f"not {self.device!r}"
            )

        if self.from_torch is not None and not re.fullmatch(r"\d+(\.\d+){1,2}", self.from_torch):
            raise SettingsError(f"from-torch must be a version like 1.1, not {self.from_torch!r}")

    def selects(self, code: str, is_default: bool) -> bool:
        """Of the prefixes that match, the longest decides, and `ignore` wins a tie."""
        wanted = [*(self.select or ()), *self.extend_select]
        if self.select is None and is_default:
            wanted.append("")
        return _longest(wanted, code) > _longest(self.ignore, code)

    @cached_property
    def for_unselected_upgrade(self) -> "Settings":
        """With only those upgrade rules that are neither selected nor ignored."""
        asked = (code for code in (*(self.select or ()), *self.extend_select) if code[0] == AGE[0])
        return self._with(select=(AGE[0],), extend_select=(), ignore=(*self.ignore, *asked))

    @property
    def selects_upgrade(self) -> bool:
        return any(code[0] == AGE[0] for code in (*(self.select or ()), *self.extend_select))

    @cached_property
    def without_upgrade(self) -> "Settings":
        def others(codes: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(code for code in codes if code[0] != AGE[0])

        select = self.select and others(self.select)
        return self._with(select=select, extend_select=others(self.extend_select))

    def bearing_on(self, path: str) -> str:
        """All in them that can change the findings of this file."""
        rules = self.select, self.extend_select, self.ignore, self.ignored_in(path)
        return repr(
            [rules, self.device, self.from_torch, self.trust_checkpoints, self.unsafe_fixes]
        )

    def _with(self, **changes: object) -> "Settings":
        other = copy(self)
        vars(other).update(changes)
        return other

    def excludes(self, path: str) -> bool:
        return any(group.match(path) for group in self._excluded)

    def ignored_in(self, path: str) -> tuple[str, ...]:
        return tuple(code for files, codes in self._per_file if files.match(path) for code in codes)


class Patterns:
    """These are patterns as in `.gitignore`, relative to a folder."""

    def __init__(self, folder: str, lines: Sequence[str]) -> None:
        self._folder = folder
        self._lines = [line.removeprefix(folder).removeprefix("./") for line in lines]

    @cached_property
    def _spec(self) -> "GitIgnoreSpec":
        return patterns(self._lines)

    def match(self, path: str) -> bool:
        return bool(self._lines) and self._spec.match_file(relative(path, self._folder))


def _longest(prefixes: Sequence[str], code: str) -> int:
    return max((len(prefix) for prefix in prefixes if code.startswith(prefix)), default=-1)
