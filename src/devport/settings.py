"""Settings: `[tool.devport]` in the nearest `pyproject.toml`, under the command line's options."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

from devport.errors import FileError, SettingsError
from devport.files import disk
from devport.files.discovery import ancestors, holds, patterns

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

LISTS = ("select", "extend-select", "ignore", "exclude")
TYPES = dict.fromkeys(LISTS, list) | {
    "per-file-ignores": dict,
    "device": str,
    "unsafe-fixes": bool,
    "upgrade": bool,
    "from-torch": str,
}
AGE = "AGE"
DEVICE = re.compile(r"cpu|auto|[^\W\d]\w*(\.[^\W\d]\w*)+(\(\))?")


class Settings:
    """Patterns in `table` are relative to `folder`; those in `options`, to the working folder."""

    def __init__(self, folder: str, table: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        chosen = {**table, **options}
        self.select = _codes(chosen["select"]) if "select" in chosen else None
        self.extend_select, self.ignore = (
            _codes([*table.get(key, []), *options.get(key, [])])
            for key in ("extend-select", "ignore")
        )
        if "select" in options:
            # Asking for a rule on the command line outweighs the file's ignoring it.
            self.ignore = _codes(options.get("ignore", []))
        self.device: str = chosen.get("device", "cpu")
        self.unsafe_fixes: bool = chosen.get("unsafe-fixes", False)
        self.from_torch: str | None = chosen.get("from-torch")
        # Not a key of the table: a project cannot vouch for its own checkpoints.
        self.trust_checkpoints: bool = options.get("trust-checkpoints", False)
        if chosen.get("upgrade") and not any(c.startswith(AGE) for c in self.select or ()):
            self.extend_select += (AGE,)
        self._excluded = [
            Patterns(folder, table.get("exclude", [])),
            Patterns(os.getcwd(), options.get("exclude", [])),
        ]
        self._per_file = [
            (Patterns(folder, [pattern]), _codes(codes))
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
    def for_unasked_age(self) -> "Settings":
        """With only those rules of age that are neither selected nor ignored."""
        asked = (each for each in (*(self.select or ()), *self.extend_select) if each[0] == AGE[0])
        return self._with(select=(AGE[0],), extend_select=(), ignore=(*self.ignore, *asked))

    @cached_property
    def without_age(self) -> "Settings":
        from devport.rule import all_rules

        codes = (rule.code for rule in all_rules() if rule.code.startswith(AGE))
        return self._with(ignore=(*self.ignore, *codes))

    def _with(self, **changes: object) -> "Settings":
        other = copy(self)
        vars(other).update(changes)
        return other

    def excludes(self, path: str) -> bool:
        return any(each.match(path) for each in self._excluded)

    def ignored_in(self, path: str) -> tuple[str, ...]:
        return tuple(code for each, codes in self._per_file if each.match(path) for code in codes)


class Patterns:
    def __init__(self, folder: str, lines: Sequence[str]) -> None:
        self._folder = folder
        self._lines = [line.removeprefix(folder).removeprefix("./") for line in lines]

    @cached_property
    def _spec(self) -> "GitIgnoreSpec":
        return patterns(self._lines)

    def match(self, path: str) -> bool:
        return bool(self._lines) and self._spec.match_file(os.path.relpath(path, self._folder))


class SettingsFinder:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._default = Settings(os.getcwd(), {}, options)
        self._by_folder: dict[str, Settings] = {}

    def for_file(self, path: str) -> Settings:
        unknown = []
        for folder in ancestors(os.path.dirname(path)):
            unknown.append(folder)
            if found := self._by_folder.get(folder) or self._read(folder):
                break
        for folder in unknown:
            self._by_folder[folder] = found or self._default
        return found or self._default

    def _read(self, folder: str) -> Settings | None:
        path = os.path.join(folder, "pyproject.toml")
        try:
            table = _table(path) if os.path.isfile(path) else None
            if table is None:
                return self._default if holds(folder, ".git") else None
            return Settings(folder, table, self._options)
        except (FileError, ValueError) as error:
            raise SettingsError(f"{os.path.relpath(path)}: {error}") from error


def _table(path: str) -> dict[str, Any] | None:
    data = disk.read(path)
    if b"devport" not in data:
        return None
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
    table = tools.get("devport") if isinstance(tools, dict) else None
    if table is not None:
        _validate(table)
    return table


def _validate(table: object) -> None:
    if not isinstance(table, dict):
        raise SettingsError("[tool.devport] must be a table")
    for key, value in table.items():
        if key not in TYPES:
            raise SettingsError(f"unknown key {key!r}; the keys are {', '.join(TYPES)}")
        if not isinstance(value, TYPES[key]):
            raise SettingsError(f"{key} must be a {TYPES[key].__name__}, not {value!r}")
        for each in value.values() if isinstance(value, dict) else [value] * (key in LISTS):
            if not isinstance(each, list) or not all(isinstance(item, str) for item in each):
                raise SettingsError(f"{key} takes lists of strings, not {each!r}")


def _codes(words: Sequence[str]) -> tuple[str, ...]:
    """Codes and prefixes of codes, from those, from rules' names or from `ALL`."""
    from devport.rule import all_rules

    names = {rule.name.upper(): rule.code for rule in all_rules()} | {"ALL": "DP"}
    codes = []
    for word in words:
        codes.append(names.get(word.upper(), word.upper()))
        if not word or not any(rule.code.startswith(codes[-1]) for rule in all_rules()):
            raise SettingsError(f"no rule matches {word!r}; `devport rule` lists them")
    return tuple(codes)


def _longest(prefixes: Sequence[str], code: str) -> int:
    return max((len(prefix) for prefix in prefixes if code.startswith(prefix)), default=-1)
