"""One thing that a manifest asks for."""

from dataclasses import dataclass, field
from enum import Enum, auto

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

Span = tuple[int, int]
NOWHERE = 0, 0


class Kind(Enum):
    PACKAGE = auto()
    CONDA_PACKAGE = auto()
    CHANNEL = auto()
    INDEX = auto()  # `name` is pip's option
    INCLUDE = auto()
    CONSTRAINTS = auto()
    UNREADABLE = auto()


@dataclass(frozen=True)
class Entry:
    kind: Kind
    span: Span
    name: str = ""
    versions: SpecifierSet = field(default_factory=SpecifierSet)
    extras: frozenset[str] = frozenset()
    marker: Marker | None = None
    location: str = ""  # a URL, a path or a channel
    build: str = ""  # conda's
    is_toml_key: bool = False
    is_editable: bool = False

    @property
    def key(self) -> str:
        return canonicalize_name(self.name)

    @property
    def is_local(self) -> bool:
        is_remote = "://" in self.location and not self.location.startswith("file:")
        return self.kind is Kind.PACKAGE and bool(self.location) and not is_remote

    @property
    def for_pip(self) -> str:
        if self.kind is Kind.INDEX:
            return f"{self.name} {self.location}"
        name = self.name + (f"[{','.join(sorted(self.extras))}]" if self.extras else "")
        wanted = f"{name}{self.versions}"
        if self.location:
            wanted = f"{name} @ {self.location} " if name else f"{self.location} "
        return f"{wanted}; {self.marker}".replace('"', "'") if self.marker else wanted.strip()

    @property
    def for_its_file(self) -> str:
        if self.kind is Kind.CONDA_PACKAGE:
            return self.name + str(self.versions).replace("==", "=").removesuffix(".*")
        if not self.is_toml_key:
            return self.for_pip
        if self.kind is Kind.INDEX:
            return f'url = "{self.location}"'
        return f'{self.name} = "{str(self.versions) or "*"}"'
