"""Report what the program looked for and did not find: files, folders, patterns and downloads."""

import contextlib
import functools
import os
import sys
import threading
import traceback

from .. import callers, journal
from ..imports import after_import
from ..type_names import Any, Callable, FrameType
from . import audit

# They look for files as a part of other work.
IMPORTERS = ("importlib", "_frozen_importlib_external")
WALKERS = ("glob", "pathlib", "shutil", "gettext", "sysconfig", "devport_probe", *IMPORTERS)
MOST_FOR_A_LINE = 6
SETTINGS_SUFFIXES = (".yaml", ".yml", ".json")

_counts: "dict[object, int]" = {}
_reported: "set[str]" = set()
_state = threading.local()
_exists = os.path.exists


def install() -> None:
    audit.listen("open", _on_open)
    audit.listen("os.mkdir", _guarded(lambda path, *_: _on_making(path)))
    audit.listen("os.listdir", _on_listing)
    audit.listen("os.scandir", _on_listing)
    audit.listen("glob.glob", _on_glob)
    audit.listen("pathlib.Path.glob", lambda base, pattern: _on_glob(f"{base}/{pattern}", True))
    audit.listen("pathlib.Path.rglob", lambda base, pattern: _on_glob(f"{base}/**/{pattern}", True))
    audit.listen("urllib.Request", lambda url, *_: report("url", url.partition("?")[0]))
    for name in ("exists", "isdir", "isfile"):
        _watch_test(os.path, name).__module__ = os.path.__name__  # so that it pickles
    after_import("pathlib", _watch_pathlib)
    after_import("huggingface_hub.file_download", lambda m: _watch_hub(m, "hf_hub_download"))
    after_import("datasets.load", lambda module: _watch_hub(module, "load_dataset"))


def report(kind: str, name: str) -> None:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    owners = (callers.owner(frame.f_code.co_filename) for frame in frames)
    is_own = next((whose for whose in owners if whose != callers.MACHINERY), None) == callers.USER
    known = name if kind != "hub" else f"hub:{name}"  # it was first tried as a folder
    if known in _reported or callers.owner(name) == callers.LIBRARY:
        return
    site = callers.here()
    key = site, kind, is_own
    _counts[key] = _counts.get(key, 0) + 1
    if _counts[key] <= MOST_FOR_A_LINE:
        _reported.add(known)
        whole = name if kind in ("url", "hub") else os.path.abspath(name)
        journal.write("missing", kind=kind, name=name, path=whole, is_own=is_own, site=site)


def _is_walking(frame: "FrameType | None") -> bool:
    return bool(frame and frame.f_globals.get("__name__", "").partition(".")[0] in WALKERS)


def _guarded(listener: "Callable[..., None]") -> "Callable[..., None]":
    """The probe's own look must neither be reported nor fail the program's."""

    def guarded(path: object, *arguments: object) -> None:
        if isinstance(path, (str, os.PathLike)) and not getattr(_state, "is_busy", False):
            _state.is_busy = True
            try:
                with contextlib.suppress(Exception):
                    listener(os.fspath(path), *arguments)
            finally:
                _state.is_busy = False

    return guarded


def _on_making(path: str) -> None:
    if path in _reported:
        journal.write("made", name=path)
    folder = os.path.dirname(os.path.abspath(path))
    if not _exists(folder):
        journal.write("no folder", name=path, folder=folder)


@_guarded
def _on_open(path: str, mode: object, flags: int) -> None:
    if flags & os.O_CREAT:
        _on_making(path)
    elif not path.endswith((".py", ".pyc")) and not _exists(path):
        report("file", path)
    elif path.endswith(SETTINGS_SUFFIXES) and callers.owner(path) == callers.USER:
        journal.write("settings file", path=os.path.abspath(path))


@_guarded
def _on_listing(path: str) -> None:
    if _is_walking(sys._getframe(3)):
        return
    with contextlib.suppress(FileNotFoundError), os.scandir(path) as entries:
        if any(not entry.name.startswith(".") for entry in entries):
            return
    report("folder", path)


@_guarded
def _on_glob(pattern: str, is_recursive: bool) -> None:
    import glob

    if next(glob.iglob(pattern, recursive=is_recursive), None) is None:
        report("pattern", pattern)


@_guarded
def _on_failed_test(path: str) -> None:
    if path and not _exists(path):
        report("path", path)


def _watch_test(owner: object, name: str) -> "Any":
    test = getattr(owner, name)

    @functools.wraps(test)
    def watched(*arguments: object, **keywords: object) -> object:
        result = test(*arguments, **keywords)
        if not result and arguments and not _is_walking(sys._getframe(1)):
            _on_failed_test(arguments[0])
        return result

    setattr(owner, name, watched)
    return watched


def _watch_pathlib(pathlib: "Any") -> None:
    for name in ("exists", "is_dir", "is_file"):
        _watch_test(pathlib.Path, name)


def _watch_hub(module: "Any", name: str) -> None:
    download = getattr(module, name, None)

    @functools.wraps(download or report)
    def watched(*arguments: "Any", **keywords: "Any") -> object:
        try:
            return download(*arguments, **keywords)  # type: ignore[misc]
        except Exception:
            given = [*arguments, keywords.get("repo_id") or keywords.get("path")]
            files = keywords.get("data_files") or keywords.get("data_dir") or []
            files = list(files.values()) if isinstance(files, dict) else files
            names = [
                n for n in (files if isinstance(files, list) else [files]) if isinstance(n, str)
            ]
            for absent in [name for name in names if not _exists(name)]:
                report("file", absent)
            if not names or "/" in str(given[0]):  # or else it is a format, such as `json`
                report("hub", str(given[0]))
            raise

    if download:
        setattr(module, name, watched)
