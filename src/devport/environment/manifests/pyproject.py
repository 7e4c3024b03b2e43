"""The tables of PEP 621, Poetry and uv in `pyproject.toml`. Optional extras are passed over."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from devport.environment.manifests.entry import Entry, Kind, Span
from devport.environment.manifests.lines import package, versions_in
from devport.environment.manifests.lists import without_comments
from devport.errors import FileError
from devport.files.toml import load_toml

Table = dict[str, Any]


def in_pyproject(data: bytes) -> Iterator[Entry]:
    try:
        document = load_toml(data)
    except ValueError as error:
        raise FileError(f"does not parse as TOML: {error}") from error
    text, tool = without_comments(data), _table(document, "tool")
    standard = list(_standard(_table(document, "project"), text))
    yield from (_from_its_source(entry, _table(tool, "uv", "sources")) for entry in standard)
    yield from _poetry(_table(tool, "poetry"), text)
    yield from _uv_indexes(_table(tool, "uv"), {entry.key for entry in standard}, text)
    for name in _items(_table(tool, "setuptools", "dynamic", "dependencies").get("file"), str):
        yield Entry(Kind.INCLUDE, _string(name, text), location=name)


def _standard(project: Table, text: bytes) -> Iterator[Entry]:
    span = _find(r"^[ \t]*dependencies[ \t]*=", text, _find(r"^\[project\]", text)[1])
    for line in _items(project.get("dependencies"), str):
        span = _string(line, text, span[1])
        yield package(line.strip(), span)


def _from_its_source(entry: Entry, sources: Table) -> Entry:
    """The index's package of that name may be a stranger's."""
    named = (sources[name] for name in sources if canonicalize_name(name) == entry.key)
    for way in (way for ways in named for way in _items(ways, dict)):
        if location := _location(way) or (entry.name if way.get("workspace") else ""):
            return replace(entry, location=location)
    return entry


def _poetry(poetry: Table, text: bytes) -> Iterator[Entry]:
    groups = (n for n in _table(poetry, "group") if not _table(poetry, "group", n).get("optional"))
    sources = _items(poetry.get("source"), dict)
    for keys in [("dependencies",), *(("group", name, "dependencies") for name in groups)]:
        start = _find(r"^\[tool\.poetry\." + re.escape(".".join(keys)), text)[0]
        for name, value in _table(poetry, *keys).items():
            key = rf"""(?:^["']?{re.escape(name)}["']?[ \t]*=|\.{re.escape(name)}\])(?:.*\S)?"""
            for way in [{"version": value}] if isinstance(value, str) else _items(value, dict):
                if name != "python" and not way.get("optional"):
                    yield _poetry_package(name, way, _find(key, text, start))
                    named = (
                        source for source in sources if source.get("name", "") == way.get("source")
                    )
                    yield from (_index(source, _poetry_marker(way), text) for source in named)
    for source in sources:
        if source.get("priority") not in ("explicit", "supplemental"):
            yield _index(source, None, text)


def _location(way: Table) -> str:
    if "git" not in way:
        return str(way.get("url") or way.get("path") or "")
    revision = way.get("rev") or way.get("tag") or way.get("branch")
    folder = f"#subdirectory={way['subdirectory']}" if "subdirectory" in way else ""
    return f"git+{way['git']}" + (f"@{revision}" if revision else "") + folder


def _poetry_package(name: str, way: Table, span: Span) -> Entry:
    versions = ",".join(map(_poetry_range, str(way.get("version", "")).split(",")))
    entry = Entry(Kind.PACKAGE, span, name, versions_in(versions), location=_location(way))
    extras = frozenset(_items(way.get("extras"), str))
    return replace(entry, extras=extras, marker=_poetry_marker(way), is_toml_key=True)


def _poetry_range(text: str) -> str:
    if not (found := re.fullmatch(r"\s*([\^~]?)\s*((\d{1,9})(?:\.(\d{1,9}))?[\w.+*]*)\s*", text)):
        return text
    sign, version, major, minor = found.groups()
    if not sign:
        return f"=={version}"
    keeps_minor = minor and (sign == "~" or major == "0")
    limit = f"{major}.{int(minor) + 1}" if keeps_minor else int(major) + 1
    return f"=={version}" if "+" in version else f">={version},<{limit}"


def _poetry_marker(way: Table) -> Marker | None:
    python = ",".join(map(_poetry_range, str(way.get("python", "")).split(",")))
    parts = [f"python_version {limit.operator} '{limit.version}'" for limit in versions_in(python)]
    parts += [f"sys_platform == '{way['platform']}'"] if "platform" in way else []
    return _marker(way.get("markers") or " and ".join(parts))


def _uv_indexes(uv: Table, required: set[str], text: bytes) -> Iterator[Entry]:
    sources = _table(uv, "sources")
    ways = [way for name in sources if name in required for way in _items(sources[name], dict)]
    for index in _items(uv.get("index"), dict):
        if not index.get("explicit"):
            yield _index(index, None, text)
        for way in ways:
            if way.get("index") == index.get("name") and not way.keys() & {"extra", "group"}:
                yield _index(index, _marker(way.get("marker")), text)


def _index(source: Table, marker: Marker | None, text: bytes) -> Entry:
    url = str(source.get("url", ""))
    entry = Entry(Kind.INDEX, _string(url, text), "--extra-index-url", location=url)
    return replace(entry, marker=marker, is_toml_key=True)


def _marker(text: object) -> Marker | None:
    with suppress(ValueError):
        return Marker(text) if isinstance(text, str) else None
    return None


def _table(table: Any, *keys: str) -> Table:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, dict) else {}


def _items(value: object, kind: type) -> list[Any]:
    return [e for e in (value if isinstance(value, list) else [value]) if isinstance(e, kind)]


def _string(value: str, text: bytes, start: int = 0) -> Span:
    """By its beginning, since what follows a quote may be written with escapes."""
    beginning = re.escape(re.split(r"""["'\\]""", value)[0])
    return _find(rf"""(["']){beginning}(?:\\.|(?!\1).)*\1""", text, start)


def _find(pattern: str, text: bytes, start: int = 0) -> Span:
    """`tomllib` tells no positions."""
    found = re.compile(pattern.encode(), re.MULTILINE).search(text, start)
    return found.span() if found else (start, start)
