"""Choosing a version for each package that is wanted, and for all that those need."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from devport.environment.index import Index
from devport.environment.interpreter import Installed
from devport.environment.resolution import Need, Resolution, Resolver
from devport.environment.uv import Resolved, Uv, UvError
from devport.errors import InstallError
from devport_codemods.data import installation as facts

from .request import Choice
from .torch_builds import TorchBuild, torch_build
from .wanted import Wanted

# Later releases lack `pkg_resources`, which many a package imports and does not declare.
SETUPTOOLS = SpecifierSet("<81")


@dataclass
class Selection:
    packages: dict[str, Resolved]
    """Those to install."""
    borrowed: dict[str, Installed]
    reasons: dict[str, str]
    left_out: dict[str, str]
    editable: dict[str, Resolved]
    """Those to check out with git."""
    in_conflict: set[str]


def select(
    wanted: Wanted,
    choices: Mapping[str, Choice],
    day: date,
    own_torch: dict[str, Installed],
    index: Index,
    uv: Uv,
) -> Selection:
    # A package that only another one needs shows late, and must then be torch's match too.
    family = wanted.needs.keys() & set(facts.TORCH_FAMILY)
    while True:
        build = torch_build(family, own_torch, index, uv) if family else TorchBuild({}, {})
        borrowed = {**wanted.borrowed, **build.borrowed}
        overrides = {name: f"{name}=={version}" for name, version in build.downloaded.items()}
        for name, package in borrowed.items():
            overrides[name] = uv.placeholder(name, package.version, list(_needs(package, borrowed)))
        absent = set(facts.TORCH_FAMILY) - overrides.keys()
        overrides |= {name: uv.placeholder(name, "0", []) for name in absent}
        resolution = _resolved(wanted, choices, day, overrides, index, uv)
        if not (late := absent & resolution.packages.keys()):
            break
        family |= late
    packages = {name: p for name, p in resolution.packages.items() if name not in borrowed}
    reasons = {**wanted.declared.reasons, **resolution.reasons}
    for name in facts.TORCH_FAMILY:
        version = borrowed[name].version if name in borrowed else build.downloaded.get(name)
        reasons.pop(name, None)
        if (pin := wanted.declared.pins.get(name)) and version and version not in pin.versions:
            why = "yours is used" if name in borrowed else "ported code needs a recent torch"
            reasons[name] = f"{pin.origin} asks for {pin.versions}, but {why}"
    for name, choice in choices.items():
        pin = wanted.declared.pins.get(name)
        asked = f"{pin.origin} asks for {pin.versions}, but " if pin and name in reasons else ""
        reasons[name] = asked + choice.reason
    named = resolution.packages.keys() & {*wanted.needs, *wanted.declared.pins}
    present = {name: reasons[name] for name in sorted(reasons.keys() & named)}
    from_git = [name for name, package in packages.items() if package.location.startswith("git+")]
    editable = {n: packages.pop(n) for n in from_git if wanted.needs.get(n, Need(n)).is_editable}
    left_out = wanted.declared.left_out | resolution.left_out
    in_conflict = resolution.in_conflict - {*choices, *facts.TORCH_FAMILY}
    return Selection(packages, borrowed, present, left_out, editable, in_conflict)


def _resolved(
    wanted: Wanted,
    choices: Mapping[str, Choice],
    day: date,
    overrides: dict[str, str],
    index: Index,
    uv: Uv,
) -> Resolution:
    required = {name: SpecifierSet(choice.versions) for name, choice in choices.items()}
    days = {name: date.today() for name in overrides}
    for name, versions in required.items():
        exact = [Version(limit.version) for limit in versions if limit.operator == "=="]
        if exact and (release := index.release(name, exact[0])) and release.day:
            days[name] = release.day
    # torch's own bound on setuptools is for building extensions.
    setuptools = f"setuptools{required.pop('setuptools', SETUPTOOLS)}"
    needs = [*wanted.needs.values(), *map(Need, wanted.borrowed)]
    resolver = Resolver(index, uv, day, needs, wanted.declared.pins, required)
    try:
        return resolver.resolve({**overrides, "setuptools": setuptools}, days)
    except UvError as error:
        for need in (need for need in needs if need.location and error.mentions(need.location)):
            raise InstallError(
                f"`{need.name}` cannot be fetched or built from the address in "
                f"{need.origin or 'the command'}. Name another with `--with`. {error}"
            ) from error
        names = ", ".join(sorted(error.names & wanted.needs.keys())) or "the packages"
        raise InstallError(
            f"No versions of {names} were found that install for Python "
            f"{index.platform.python_series} here. Name a version with `--with`, or another "
            f"Python in the command. {error}"
        ) from error


def _needs(package: Installed, borrowed: Mapping[str, Installed]) -> Iterator[str]:
    for need in package.requirements():
        name = canonicalize_name(need.name)
        if name not in borrowed and not name.startswith(("nvidia-", "cuda-")):
            yield str(need)
