"""From the paths that were given to the files to check, each with its project and its settings."""

import copy
import os
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from devport.engine.configuration import SettingsFinder
from devport.errors import SettingsError
from devport.files import discovery, manifests
from devport.files.discovery import Listing, is_within
from devport.findings import Problem
from devport.index.project import ContentCache, Project
from devport.settings import Settings


class Target(NamedTuple):
    path: str
    root: str
    settings: Settings


class Targets:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self.problems: list[Problem] = []
        self.uses_cache: bool = options.get("cache", False)
        self._settings = SettingsFinder(options)
        self._listings: dict[str, Listing] = {}
        self._targets: dict[str, Target] = {}
        self.unsaved: dict[str, bytes] = {}
        self.folders: list[str] = []
        self.cache = ContentCache()
        self.planned: set[str] = set()  # new files, which may or may not have been written

    @classmethod
    def of(cls, paths: Iterable[str | os.PathLike[str]], options: Mapping[str, Any]) -> "Targets":
        targets = cls(options)
        for path in paths:
            targets._add_path(os.fspath(path))
        return targets

    @classmethod
    def of_unsaved(
        cls, path: str | os.PathLike[str], data: bytes, options: Mapping[str, Any]
    ) -> "Targets":
        targets = cls(options)
        targets.unsaved[os.path.realpath(path)] = data
        targets._add_file(os.path.realpath(path))
        return targets

    def only(self, paths: Container[str], unsaved: Mapping[str, bytes]) -> "Targets":
        """Some of them, as if the project's files had these contents. A new file is one too."""
        some = copy.copy(self)
        some.problems, some.unsaved, some.planned = [], dict(unsaved), set()
        some._targets = {path: self._targets[path] for path in self._targets if path in paths}
        for path in unsaved:
            if not os.path.lexists(path) and discovery.is_code(path):
                roots = (root for root in self._listings if is_within(path, root))
                some._add(path, max(roots, key=len, default=os.path.dirname(path)))
        return some

    def project(self, root: str, contents: Mapping[str, bytes] | None = None) -> Project:
        contents = self.unsaved if contents is None else contents
        return Project(root, self.files_of(root, contents), contents, self.cache)

    def __iter__(self) -> Iterator[Target]:
        return iter(self._targets.values())

    def files_of(self, root: str, unsaved: Container[str] = ()) -> list[str]:
        """The whole project, with the files that git ignores but that were asked for."""
        asked = (target.path for target in self if target.root == root)
        new = (each for each in self.planned if each in unsaved or os.path.exists(each))
        inside = (each for each in new if is_within(each, root))
        return sorted({*self._listing(root).files, *asked, *inside})

    def _add_path(self, given: str) -> None:
        try:
            os.stat(given)
        except OSError as error:
            if not os.path.lexists(given):
                raise SettingsError(f"{given}: {error.strerror}") from error
            self._report(os.path.abspath(given), f"cannot be read: {error.strerror}")
            return
        path = os.path.realpath(given)
        if os.path.isdir(path):
            self.folders.append(path)
            self._add_folder(path)
        elif not os.path.islink(given) or self._stays_in_tree(os.path.abspath(given)):
            self._add_file(path)

    def _add_file(self, path: str) -> None:
        root = discovery.root_of(os.path.dirname(path))
        if discovery.is_read(path) or path in self._listing(root).files:
            for each in [
                path,
                *sorted(() if self.unsaved else manifests.included_by([path], root)),
            ]:
                self._add(each, root)
        else:
            self._report(
                path, f"is none of {', '.join(discovery.SUFFIXES)}, nor a requirements file"
            )

    def _add_folder(self, folder: str) -> None:
        root = discovery.root_of(folder, is_whole=True)
        listing = self._listing(root)
        if not any(is_within(path, folder) for path in listing.files):
            listing = self._listing(folder)
        inner = sorted((r for r in listing.repositories if r != listing.folder), reverse=True)
        for path in listing.files:
            if not is_within(path, folder):
                continue
            if not os.path.islink(path):
                self._add(path, next((each for each in inner if is_within(path, each)), root))
            elif discovery.is_code(path) and not self._is_excluded(path):
                self._stays_in_tree(path, root)
        for path, reason in listing.unreadable.items():
            if is_within(path, folder) and not self._is_excluded(path + os.sep):
                self._report(path, reason)

    def _stays_in_tree(self, link: str, root: str | None = None) -> bool:
        """A link within the project needs no word: its target is checked under its own name."""
        root = root or discovery.root_of(os.path.realpath(os.path.dirname(link)))
        try:
            if is_within(os.path.realpath(link, strict=True), root):
                return True
            self._report(
                link, "is a symbolic link that leaves the project; name its target instead"
            )
        except OSError as error:
            self._report(link, f"is a broken symbolic link: {error.strerror}")
        return False

    def _is_excluded(self, path: str) -> bool:
        return self._settings.for_file(path).excludes(path)

    def _add(self, path: str, root: str) -> None:
        settings = self._settings.for_file(path)
        if not settings.excludes(path):
            self._targets[path] = Target(path, root, settings)

    def _listing(self, root: str) -> Listing:
        if root not in self._listings:
            self._listings[root] = Listing(root)
        return self._listings[root]

    def _report(self, path: str, message: str) -> None:
        self.problems.append(Problem(Path(path), message))
