"""Whether an entry of a manifest needs CUDA, and what to write in its place."""

import re
from dataclasses import replace
from typing import NamedTuple

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from devport.environment.manifests.entry import Entry, Kind
from devport.environment.manifests.lines import versions_in, wheel_at
from devport_codemods.data import distributions as facts
from devport_codemods.data import installation


class Substitute(NamedTuple):
    reason: str
    entry: Entry | None = None  # none if the line is to be left out
    hint: str = ""
    is_of_the_build: bool = False  # and so it does harm even as a constraint

    @property
    def advice(self) -> str:
        if self.entry is None:
            return f"{self.reason}; leave it out" + (f" ({self.hint})" if self.hint else "")
        return f"{self.reason}; use `{self.entry.for_its_file}`"


def substitute_for(entry: Entry) -> Substitute | None:
    if entry.kind is Kind.CHANNEL and facts.CUDA_CHANNEL.fullmatch(entry.location):
        return Substitute("This channel is for CUDA builds")
    if entry.kind is Kind.INDEX and facts.CUDA_IN_URL.search(entry.location):
        equivalent = replace(entry, location=re.sub(r"cu\d{2,3}", "cpu", entry.location))
        has_cpu_builds = equivalent != entry and facts.HAS_CPU_BUILDS.search(entry.location)
        return Substitute(
            "This index is for CUDA builds", equivalent if has_cpu_builds else None, "", True
        )
    if entry.kind in (Kind.PACKAGE, Kind.CONDA_PACKAGE):
        return _other_package(entry) or _other_build(entry)
    return None


def portable(entry: Entry) -> Entry | None:
    substitute = substitute_for(entry)
    return substitute.entry if substitute else entry


def for_pypi(entry: Entry) -> Entry:
    is_conda = entry.kind is Kind.CONDA_PACKAGE
    name = installation.RENAMED.get(entry.key, entry.name)
    # `sklearn==0.0` is no version of scikit-learn, and conda's OpenCV counts otherwise than PyPI's.
    keeps_versions = name in (entry.name, "torch", "pytorch-ignite")
    if is_conda:
        name = installation.CONDA_NAMES.get(entry.key, name)
        keeps_versions &= entry.key not in installation.NOT_PYTHON_IN_CONDA
    versions = public(entry.versions) if keeps_versions else SpecifierSet()
    if is_conda or entry.is_local:
        entry = replace(entry, location="", build="")
    return replace(entry, kind=Kind.PACKAGE, name=name, versions=versions)


def needs_cuda(module: str) -> bool:
    return is_cuda_only(module) or bool(facts.CUDA_ONLY_MODULES.fullmatch(module))


def is_cuda_only(name: str) -> bool:
    key = canonicalize_name(name)
    is_listed = key in facts.CUDA_ONLY or facts.CUDA_ONLY_FAMILIES.fullmatch(key)
    return bool(is_listed) and key not in facts.INSTALL_ANYWHERE


def names_of(entry: Entry) -> list[str]:
    """Its own, and that of the repository or the folder that it comes from."""
    location = entry.location if entry.kind is Kind.PACKAGE else ""
    archive = r"[#?\[].*|\.git\b.*|/archive/.*|(?<=\w)@(?![\w.-]+\.[a-z]+[/:]).*"
    last = re.split(r"[/\\]", re.sub(archive, "", location).rstrip("/\\"))[-1]
    is_name = re.fullmatch(r"\w[\w-]*", last) and not (entry.name and entry.is_local)
    return [name for name in (entry.name, last if is_name else "") if name]


def public(versions: SpecifierSet) -> SpecifierSet:
    """Without the `+local` parts, which PyPI does not have."""
    return versions_in(",".join(str(limit).partition("+")[0] for limit in versions))


def _other_package(entry: Entry) -> Substitute | None:
    base = facts.CUDA_SUFFIX.sub("", entry.key)
    if base != entry.key and (name := facts.FOR_THE_CPU.get(base)):
        marker = Marker("sys_platform == 'linux'") if name in facts.LINUX_ONLY else entry.marker
        other = replace(_plain(entry), name=name, marker=marker)
        return Substitute(f"`{entry.name}` is built for CUDA", other)
    names = names_of(entry)
    needy = next(filter(is_cuda_only, names), None)
    if not needy and facts.CUDA_ONLY_REPOSITORIES.search(entry.location):
        needy = "mamba-ssm"
    return Substitute(f"`{needy}` needs CUDA", hint=facts.WITHOUT.get(base, "")) if needy else None


def _other_build(entry: Entry) -> Substitute | None:
    tags = [entry.build, *(limit.version.partition("+")[2] for limit in entry.versions)]
    version = wheel_at(entry.location)[1]
    is_cuda_wheel = version and (
        facts.CUDA_TAG.search(version)
        or facts.CUDA_IN_URL.search(entry.location.replace("%2B", "+"))
    )
    if is_cuda_wheel or any(map(facts.CUDA_TAG.search, tags)):
        is_selector = entry.key.endswith(("-mutex", "-select", "-proc"))
        other = None if is_selector else _plain(entry)
        return Substitute(f"This build of `{entry.name}` is for CUDA", other, "", True)
    if extras := sorted(filter(facts.CUDA_EXTRA.fullmatch, entry.extras)):
        return Substitute(f"The extra `{extras[0]}` of `{entry.name}` needs CUDA", _plain(entry))
    return None


def _plain(entry: Entry) -> Entry:
    version = wheel_at(entry.location)[1]
    versions = versions_in(f"=={version}") if version else entry.versions
    extras = frozenset(extra for extra in entry.extras if not facts.CUDA_EXTRA.fullmatch(extra))
    location = "" if version or entry.kind is Kind.CONDA_PACKAGE else entry.location
    if facts.CUDA_SUFFIX.sub("", entry.key) in facts.FOR_THE_CPU.keys() - {"pytorch"}:
        versions = SpecifierSet()  # its build for the CPU has other releases
    return replace(entry, versions=public(versions), extras=extras, location=location, build="")
