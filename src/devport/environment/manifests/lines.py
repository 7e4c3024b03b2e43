"""One requirement, as pip or as conda spells it."""

import re
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

from devport.environment.manifests.entry import Entry, Kind, Span

OPTION = re.compile(r"(--[\w-]+|-\w)[\s=]*(.*)", re.DOTALL)
OPTIONS = {
    "-r": Kind.INCLUDE,
    "--requirement": Kind.INCLUDE,
    "-c": Kind.CONSTRAINTS,
    "--constraint": Kind.CONSTRAINTS,
    "-i": Kind.INDEX,
    "--index-url": Kind.INDEX,
    "--extra-index-url": Kind.INDEX,
    "-f": Kind.INDEX,
    "--find-links": Kind.INDEX,
    "--trusted-host": Kind.INDEX,
}
NEXT_OPTION = re.compile(r"\s+(?=--[a-z]|-[fi]\s)")
LOCATION = re.compile(r"[\w+]+://|\.|[\w.-]*[/\\]|\S+\.(?:whl|zip|tar\.gz)(?:\s|;|$)")
CONDA_SPEC = re.compile(
    r"(?:(?P<channel>\S+)::)?(?P<name>\w[\w.-]*)\s*"
    r"(?P<versions>(?:[=<>!~]=?\s*)?[\d*][\w.*+]*(?:\s*[,|]\s*[=<>!~]*\s*[\w.*]+)*)?"
    r"(?:[=\s]+(?P<build>[\w.*+]+)|\[.*?build=\W?(?P<keyed>[\w.*+]+).*\])?"
)


def pip_entries(line: str, span: Span) -> list[Entry]:
    """Options may follow a requirement, or each other."""
    parts = NEXT_OPTION.split(line.strip())
    return [entry for part in parts if part and (entry := _pip_entry(part, span))]


def _pip_entry(text: str, span: Span) -> Entry | None:
    if not (option := OPTION.fullmatch(text)):
        return package(text, span)
    value = option[2].strip("\"'")
    if option[1] in ("-e", "--editable"):
        return replace(package(value, span), is_editable=True)
    kind = OPTIONS.get(option[1])
    return kind and Entry(kind, span, option[1], location=value.removeprefix("file:"))


def package(text: str, span: Span) -> Entry:
    with suppress(ValueError, RecursionError):
        if LOCATION.match(text):
            location, _, marker = text.partition(";")
            return _located(location.strip(), span, Marker(marker) if marker else None)
        wanted = Requirement(text)
        extras, url = frozenset(wanted.extras), wanted.url or ""
        return Entry(Kind.PACKAGE, span, wanted.name, wanted.specifier, extras, wanted.marker, url)
    # `conda list --export` writes its own syntax, and is often saved as requirements.txt.
    return conda_package(text, span) if "=" in text else Entry(Kind.UNREADABLE, span)


def _located(location: str, span: Span, marker: Marker | None) -> Entry:
    egg = re.search(r"[#&]egg=([\w.-]+)", location)
    name = egg[1] if egg else wheel_at(location)[0]
    return Entry(Kind.PACKAGE, span, name, marker=marker, location=location)


def wheel_at(location: str) -> tuple[str, str]:
    """Its name and its version, if it is a wheel."""
    file = unquote(re.split(r"[#?]", location)[0]).rpartition("/")[2]
    with suppress(ValueError):
        name, version, *_ = parse_wheel_filename(file)
        return name, str(version)
    return "", ""


def conda_package(text: str, span: Span) -> Entry:
    if not (spec := CONDA_SPEC.fullmatch(text.strip())):
        return Entry(Kind.UNREADABLE, span)
    versions, build = spec["versions"] or "", spec["build"] or spec["keyed"] or ""
    if bare := re.fullmatch(r"=?\s*(\d[\w.+]*?)(\.?\*)?", versions):
        is_prefix = bare[2] or (not build and re.fullmatch(r"\d+(\.\d+)?", bare[1]))
        versions = f"=={bare[1]}{'.*' if is_prefix else ''}"
    entry = Entry(Kind.PACKAGE, span, spec["name"], versions_in(versions))
    if build == "pypi_0":
        return entry
    return replace(entry, kind=Kind.CONDA_PACKAGE, location=spec["channel"] or "", build=build)


def versions_in(text: str) -> SpecifierSet:
    """Any version, for a range that pip cannot state."""
    with suppress(ValueError):
        return SpecifierSet(text)
    return SpecifierSet()
