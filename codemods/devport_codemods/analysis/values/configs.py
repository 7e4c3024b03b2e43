"""The settings in a project's YAML, JSON and TOML files."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from devport.files.discovery import suffix_of
from devport.files.toml import load_toml
from devport.index.project import Project
from devport_codemods.analysis.values.domain import is_gpu_device

DATA_SUFFIXES = (".yaml", ".yml", ".json", ".toml")
COMMENT = re.compile(rb"(?<![^\s])#[^\r\n]*")
SETTING = re.compile(
    rb"""(?<![\w.-])["']?([\w.-]*(?:device|accelerator|backend|gpu|cuda|map_location)\w*)["']?"""
    rb"""[ \t]*[:=][ \t]*(?:&\w+ +)?["']?([\w:.-]+)["']?(?=[ \t]*(?:[,}\r\n]|$))""",
    re.IGNORECASE,
)
WORDS = {"true": True, "yes": True, "false": False, "no": False, "null": None}


class Setting(NamedTuple):
    key: str
    value: object
    span: tuple[int, int]


def without_comments(text: bytes) -> bytes:
    return COMMENT.sub(lambda comment: b" " * len(comment[0]), text)


def settings_in(path: str, text: bytes) -> Iterator[Setting]:
    """The parser tells which there are, and the pattern where. A template has only the pattern."""
    if not re.search(rb"(?i)device|accelerator|backend|gpu|cuda", text):
        return
    matches = list(SETTING.finditer(without_comments(text)))
    keys = _keys_in(suffix_of(path), text) if matches else None
    for match in matches:
        key, value = match[1].decode().rpartition(".")[2], match[2].decode()
        if keys is None or key in keys:
            is_number = re.fullmatch(r"-?\d+", value)
            parsed = int(value) if is_number else WORDS.get(value.lower(), value)
            yield Setting(key, parsed, match.span())


def _keys_in(suffix: str, text: bytes) -> set[str] | None:
    import yaml  # type: ignore[import-untyped, unused-ignore]

    try:
        if suffix in (".json", ".toml"):
            keys = list(_nested_keys(json.loads(text) if suffix == ".json" else load_toml(text)))
        else:
            pairs = pairwise(yaml.scan(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)))
            keys = [getattr(key, "value", "") for mark, key in pairs if type(mark) is yaml.KeyToken]
    except (ValueError, RecursionError, yaml.YAMLError):
        return None
    return {str(key).rpartition(".")[2] for key in keys}


def _nested_keys(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _nested_keys(item)


def configured_values(project: Project, key: str) -> set[object]:
    return _by_key(project).get(key, set())


def names_a_gpu(project: Project) -> bool:
    values = (value for group in _by_key(project).values() for value in group)
    return project.fact("configuration names a GPU", lambda: any(map(is_gpu_device, values)))


def _by_key(project: Project) -> dict[str, set[object]]:
    def collect() -> dict[str, set[object]]:
        values: dict[str, set[object]] = {}
        for path in (path for path in project.files if suffix_of(path) in DATA_SUFFIXES):
            for setting in settings_in(path, project.text(path)):
                values.setdefault(setting.key, set()).add(setting.value)
        return values

    return project.fact("configured values", collect)
