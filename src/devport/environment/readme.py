"""What a project's README and its like say to install."""

import os
import re
from collections.abc import Iterator

from devport.environment.manifests.entry import NOWHERE, Kind
from devport.environment.manifests.lines import conda_package, package
from devport.environment.manifests.reading import Placed
from devport.files.manifests import decoded
from devport.index.project import Project

DOCUMENTS = r"(?i).*\.(md|markdown|rst)|(readme|install)(\.txt)?"
INSTALL = re.compile(r"\b(?:(pip3?)|conda|mamba) +install +([^\n`#;&|]*)")
PIN = re.compile(r"(?<![\w./=-])([A-Za-z][\w.-]*) ?==? ?(\d+(?:\.\w+)+)")
# As an item of a list or a row of a table. A number in two parts would there be a score.
LISTED = re.compile(
    r"(?m)^ *(?:[-*+]|(?=.*\d\.\d+\.\d)\|) +\[?([A-Za-z][\w.-]*)(?:\]\(\S*\))?"
    r"(?: *[:|(] *| +)v?(\d+(?:\.\d+)+)\)? *\|? *$"
)
OPTIONS_WITH_VALUE = re.compile(
    r"(?<!\S)(?:-[rcfin]|--(?:[\w-]*url|find-links|channel|name|requirement|target))[ =]\S+"
)
FROM_ELSEWHERE = re.compile(r"(?<!\S)(?:-[eif]|--(?:editable|[\w-]*url|find-links))[ =]")


def documents(project: Project) -> list[str]:
    """The README first."""
    folders = (project.root, *(os.path.join(project.root, name) for name in ("docs", "doc")))
    paths = [os.path.join(f, name) for f in folders for name in project.names_in(f, DOCUMENTS)]
    return sorted(paths, key=lambda path: not os.path.basename(path).lower().startswith("readme"))


def installed_by_documents(project: Project) -> Iterator[Placed]:
    """A bare `name==1.0` in the text is a constraint: it gives a version, but declares nothing."""
    for path in documents(project):
        text = "\n".join(decoded(project.text(path)).splitlines()).replace("\\\n", " ")
        for is_pip, arguments in INSTALL.findall(text):
            # The usual index's package of such a name may be a stranger's.
            is_elsewhere = bool(is_pip and FROM_ELSEWHERE.search(arguments))
            words = (word.strip("\"',") for word in OPTIONS_WITH_VALUE.sub("", arguments).split())
            for word in (word for word in words if word and not word.startswith("-")):
                entry = package(word, NOWHERE) if is_pip else conda_package(word, NOWHERE)
                if entry.kind in (Kind.PACKAGE, Kind.CONDA_PACKAGE):
                    yield Placed(path, entry, is_constraint=is_elsewhere and not entry.location)
        plain = re.sub(r"`|\*\*", "", text)
        for name, version in [*PIN.findall(plain), *LISTED.findall(plain)]:
            pin = package(f"{name}=={version}", NOWHERE)
            if pin.kind is Kind.PACKAGE:
                yield Placed(path, pin, is_constraint=True)
