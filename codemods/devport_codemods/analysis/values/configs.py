"""The settings in a project's YAML, JSON and TOML files, found line by line."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from devport.files.discovery import suffix_of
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


def settings_in(text: bytes) -> Iterator[Setting]:
    if re.search(rb"(?i)device|accelerator|backend|gpu|cuda", text):
        for match in SETTING.finditer(without_comments(text)):
            key, value = match[1].decode().rpartition(".")[2], match[2].decode()
            parsed = (
                int(value) if re.fullmatch(r"-?\d+", value) else WORDS.get(value.lower(), value)
            )
            yield Setting(key, parsed, match.span())


def configured_values(project: Project, key: str) -> set[object]:
    return _by_key(project).get(key, set())


def names_a_gpu(project: Project) -> bool:
    values = (value for each in _by_key(project).values() for value in each)
    return project.fact("configuration names a GPU", lambda: any(map(is_gpu_device, values)))


def _by_key(project: Project) -> dict[str, set[object]]:
    def collect() -> dict[str, set[object]]:
        values: dict[str, set[object]] = {}
        for path in project.files:
            for each in settings_in(project.text(path)) if suffix_of(path) in DATA_SUFFIXES else ():
                values.setdefault(each.key, set()).add(each.value)
        return values

    return project.fact("configured values", collect)
