"""The lock file: each version for pip, with the reason where it is not the author's."""

from collections.abc import Iterator, Mapping, Sequence

from packaging.utils import canonicalize_name

from devport.environment.interpreter import Installed
from devport.environment.platforms import Platform
from devport.environment.sources import without_credentials
from devport.quoting import quoted
from devport_codemods.data import installation as facts
from devport_codemods.install.imports import packaging_of

from .selection import Selection

CPU_INDEX = facts.CPU_BUILDS.partition("/{}")[0]


def lock_lines(
    selection: Selection,
    installed: Mapping[str, Installed],
    folders: Sequence[str],
    edited: Sequence[str],
    platform: Platform,
) -> Iterator[str]:
    lines = {name: package.line(name) for name, package in selection.packages.items()}
    lines |= {name: f"{name}=={package.version}" for name, package in selection.borrowed.items()}
    yield f"# Written by devport for Python {platform.python_series}. To install it elsewhere:"
    if unmet := list(_unmet(installed, platform)):
        if "torch" in lines:
            yield f"#     pip install {lines['torch']}"
        yield "#     pip install --no-deps -r requirements.lock"
        yield from (f"# Set aside: {line}" for line in unmet)
    else:
        yield "#     pip install -r requirements.lock"
    yield from (
        _comment(f"Then run `devport fix --upgrade` on site-packages/{name}") for name in edited
    )
    yield from (_comment(f"Left out: {name}, as {why}") for name, why in selection.left_out.items())
    if any(line.endswith("+cpu") for line in lines.values()):
        yield f"--extra-index-url {CPU_INDEX}"
    for name, line in sorted(lines.items()):
        reason = selection.reasons.get(name)
        yield without_credentials(line) + (f"  {_comment(reason)}" if reason else "")
    for name, package in selection.editable.items():
        separator = "&" if "#" in package.location else "#"
        yield f"-e {without_credentials(package.location)}{separator}egg={name}"
    for folder in dict.fromkeys(filter(None, map(packaging_of, folders))):
        yield "-e " + quoted(folder.replace("\\", "/"))


def _comment(text: str) -> str:
    return "# " + " ".join(text.split()).rstrip("\\")


def _unmet(installed: Mapping[str, Installed], platform: Platform) -> Iterator[str]:
    for name, package in sorted(installed.items()):
        for need in package.requirements():
            other = installed.get(canonicalize_name(need.name))
            is_met = other and need.specifier.contains(other.version, prereleases=True)
            if platform.satisfies(need.marker) and not is_met:
                yield f"{name} asks for {need.name}{need.specifier}"
