"""Where packages come from, by the user's configuration of pip and of uv."""

import configparser
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from devport.errors import InstallError
from devport.files.toml import load_toml

PYPI = "https://pypi.org/simple"
# These reach uv as arguments, so that it and devport look in the same places.
UV_VARIABLES = (
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
    "UV_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
    "UV_CONSTRAINT",
)
CREDENTIALS = re.compile(r"(?<=://)(?!git@)[^/\s]*@")
TRUE = ("1", "true", "yes", "on")


@dataclass(frozen=True)
class Sources:
    index: str = PYPI
    """Empty if no index may be used."""
    extra_indexes: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    trusted_hosts: tuple[str, ...] = ()
    certificate: str = ""
    merges_indexes: bool = True
    """As pip does. uv takes a package only from the first index that has it."""
    is_offline: bool = False

    @property
    def indexes(self) -> tuple[str, ...]:
        return (*self.extra_indexes, self.index) if self.index else ()

    def for_uv(self) -> Iterator[str]:
        yield f"--default-index={self.index}" if self.index else "--no-index"
        yield from (f"--index={url}" for url in self.extra_indexes if self.index)
        yield from (f"--find-links={place}" for place in self.links)
        yield from (f"--allow-insecure-host={host}" for host in self.trusted_hosts)
        if self.merges_indexes:
            yield "--index-strategy=unsafe-best-match"


def configured_sources(prefix: str) -> Sources:
    """`prefix` is that of the Python whose pip the user runs. Where both speak, uv's word wins."""
    pip, uv, variables = _pip_settings(prefix), _uv_settings(), os.environ
    tables = [table for table in uv.get("index", []) if not table.get("explicit")]
    defaults = [
        variables.get("UV_DEFAULT_INDEX"),
        variables.get("UV_INDEX_URL"),
        *(table.get("url") for table in tables if table.get("default")),
        uv.get("index-url"),
    ]
    of_uv = [
        *variables.get("UV_INDEX", "").split(),
        *variables.get("UV_EXTRA_INDEX_URL", "").split(),
        *(table.get("url") for table in tables if not table.get("default")),
        *uv.get("extra-index-url", []),
    ]
    links = [*variables.get("UV_FIND_LINKS", "").split(","), *uv.get("find-links", [])]
    constraints = f"{variables.get('UV_CONSTRAINT', '')} {pip.get('constraint', '')}"
    has_no_index = uv.get("no-index") or pip.get("no-index", "").lower() in TRUE
    return Sources(
        index="" if has_no_index else _places([*defaults, pip.get("index-url"), PYPI])[0],
        extra_indexes=_places([*of_uv, *pip.get("extra-index-url", "").split()]),
        links=tuple(filter(_exists, _places([*links, *pip.get("find-links", "").split()]))),
        constraints=_places(constraints.split()),
        trusted_hosts=tuple(pip.get("trusted-host", "").split()),
        certificate=pip.get("cert") or variables.get("SSL_CERT_FILE", ""),
        merges_indexes=not of_uv,
        is_offline=bool(uv.get("offline")) or variables.get("UV_OFFLINE", "").lower() in TRUE,
    )


def without_credentials(text: str) -> str:
    return CREDENTIALS.sub("", text)


def _exists(place: str) -> bool:
    """pip passes over a folder of links that is not there, and uv fails."""
    return "://" in place or os.path.exists(place)


def _places(given: Iterable[str | None]) -> tuple[str, ...]:
    """uv lets an index have a name, as in `mirror=https://...`."""
    unnamed = (re.sub(r"^[\w.-]+=", "", place.strip()) for place in given if place)
    whole = (p if "://" in p else os.path.abspath(os.path.expanduser(p)) for p in unnamed)
    return tuple(dict.fromkeys(whole))


def _pip_settings(prefix: str) -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(_pip_files(prefix), encoding="utf-8-sig")
    except (configparser.Error, ValueError) as error:
        reason = without_credentials(str(error))
        raise InstallError(f"pip's configuration cannot be read: {reason}") from error
    sections = filter(parser.has_section, ("global", "install"))
    pairs = [pair for section in sections for pair in parser.items(section)]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {key.lower().replace("_", "-"): value for key, value in pairs if value}


def _pip_files(prefix: str) -> list[str]:
    """In pip's order: a later file wins."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    site = platformdirs.site_config_dir("pip", appauthor=False, multipath=True)
    folders = [*site.split(os.pathsep), "/etc"]
    if not os.path.exists(named):
        folders += [os.path.expanduser(folder) for folder in ("~/.pip", "~/pip", "~/.config/pip")]
        folders.append(platformdirs.user_config_dir("pip", appauthor=False, roaming=True))
    name = "pip.ini" if os.name == "nt" else "pip.conf"
    return [*(os.path.join(folder, name) for folder in [*folders, prefix]), named]


def _uv_settings() -> dict[str, Any]:
    variables = os.environ
    settings: dict[str, Any] = {}
    system = variables.get("PROGRAMDATA", "/etc")
    user = variables.get("APPDATA") or variables.get("XDG_CONFIG_HOME") or "~/.config"
    files = [Path(folder, "uv", "uv.toml").expanduser() for folder in (system, user)]
    if variables.get("UV_NO_CONFIG", "").lower() in TRUE:
        files = []
    if named := variables.get("UV_CONFIG_FILE"):
        files = [Path(named)]
    for file in filter(Path.is_file, files):
        try:
            document = load_toml(file.read_bytes())
        except (OSError, ValueError) as error:
            raise InstallError(f"{file} cannot be read: {error}") from error
        settings |= document | document.get("pip", {})
    return settings
