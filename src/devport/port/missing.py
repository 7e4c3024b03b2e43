"""The data and the weights that a run looked for, and what the project says about them."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from devport.environment.readme import documents
from devport.files.manifests import decoded
from devport.files.paths import relative
from devport.index.project import Project
from devport.verify.faults import errors_behind
from devport.verify.notes import Lookup
from devport.verify.recognition import broken_rule, is_any
from devport.verify.run import Run
from devport.verify.source import text_of
from devport_codemods.data.known_errors import ErrorKind

MOST_LOOKUPS, MOST_LINES, MOST_FOLDERS = 6, 3, 5000
LONGEST_LINE = 200
SHORTEST_WORD = 4
NOUNS = {"pattern": "files that match", "folder": "files in", "hub": "on the Hugging Face hub"}
CHECKS = ("AssertionError", "SystemExit", "ValueError", "RuntimeError", "Exception", "OSError")
ASSERTS_A_PATH = re.compile(r"\s*assert .*\b(exists|is_?dir|is_?file)\(")
GETTING_DATA = re.compile(r"^(?=.*\bdata)(?=.*(download|obtain|acquire|prepar))")
GETTING_WEIGHTS = re.compile(r"^(?=.*(weights|checkpoint|pre-?trained))(?=.*(download|obtain))")
WEIGHTS_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".pth.tar", ".bin")
TOO_COMMON = ("data", "train", "test", "path", "dataset", "datasets", "images", "model")


class Missing(NamedTuple):
    kind: str
    name: str
    flags: list[str]
    documents: list[str]
    """Lines of the README and its like, as `README.md:12: ...`."""
    elsewhere: list[str]
    """Files of the same name in the project."""

    def lines(self) -> Iterator[str]:
        set_by = f", set by {' or '.join(self.flags)}" if self.flags else ""
        noun = NOUNS.get(self.kind)
        name = f"{self.name} {noun}" if self.kind == "hub" else f"{noun or ''} {self.name}".strip()
        yield name + set_by
        yield from (f"  {path} has that name" for path in self.elsewhere)
        yield from (f"  {line}" for line in self.documents)


def lacks_data(run: Run) -> bool:
    """An error need not name what was missing: an empty list of files fails later, in any way."""
    errors = errors_behind(run)
    if any(map(broken_rule, errors)):
        return False
    if is_any(ErrorKind.MISSING_DATA, errors):
        return True
    is_other = run.notes.usage_error or is_any(ErrorKind.INCOMPATIBILITY, errors[:1])
    if run.steps or is_other:
        return False
    kinds, loader = {lookup.kind for lookup in run.notes.lookups}, run.notes.loader
    items = loader.items if loader else None
    is_empty = is_any(ErrorKind.EMPTY, errors) if errors else items == 0
    has_found_none = is_empty and not items and kinds & {"pattern", "folder"}
    is_unreachable = is_any(ErrorKind.UNREACHABLE, errors) and kinds & {"url", "hub"}
    return bool(_named_by_errors(run) or has_found_none or is_unreachable)


def likeliest_lookups(run: Run) -> list[Lookup]:
    """Those that the error names, or else the last ones that found nothing to read."""
    lookups = run.notes.lookups[::-1]
    is_unreachable = is_any(ErrorKind.UNREACHABLE, errors_behind(run))
    remote = [lookup for lookup in lookups if lookup.kind in ("url", "hub") and is_unreachable]
    searches = [lookup for lookup in lookups if lookup.kind in ("pattern", "folder")]
    own = [lookup for lookup in lookups if lookup.is_own]
    found = [*_named_by_errors(run), *remote[:1]] or searches or own or lookups[:1]
    by_name = {lookup.name: lookup for lookup in sorted(found, key=lambda x: x.kind == "hub")}
    return list(by_name.values())[:MOST_LOOKUPS]


def _named_by_errors(run: Run) -> list[Lookup]:
    """By name, or by failing right after the look, as `assert os.path.exists(path)` does."""
    errors = errors_behind(run)
    text = "\n".join(map(str, errors))
    checks = [
        e.site.line for e in errors if e.site.line and not e.site.library and e.kind in CHECKS
    ]

    def is_named(lookup: Lookup) -> bool:
        return bool(re.search(rf"(?<![\w.-]){re.escape(lookup.name)}(?![\w/\\-]|\.\w)", text))

    last = run.notes.lookups[-1:]
    nearby = {(line.path, line.number - back) for line in checks for back in range(3)}
    found = [lookup for lookup in reversed(run.notes.lookups) if is_named(lookup)]
    sites = (error.site for error in errors)
    asserting = {own for own, inner in sites if inner and ASSERTS_A_PATH.match(text_of(inner))}
    return found or [x for x in last if x.source in (nearby if x.is_own else asserting)]


def missing_in(run: Run, project: Project) -> list[Missing]:
    lookups = likeliest_lookups(run)
    names = {os.path.basename(lookup.path) for lookup in lookups if lookup.kind != "pattern"}
    namesakes = list(_files_named(names.difference(TOO_COMMON), project.root)) if names else []
    found = []
    for lookup in lookups:
        flags = list(_flags_behind(lookup, run))
        same = [relative(p) for p in namesakes if p.name == os.path.basename(lookup.path)]
        lines = list(islice(_lines_about(lookup, flags, project), MOST_LINES))
        found.append(Missing(lookup.kind, lookup.name, flags, lines, same[:MOST_LINES]))
    return found


def _flags_behind(lookup: Lookup, run: Run) -> Iterator[str]:
    name = lookup.name.replace("\\", "/")
    for option in run.notes.options:
        value = os.path.expanduser(option.value) if isinstance(option.value, str) else ""
        part = re.escape(value.replace("\\", "/").removeprefix("./").rstrip("/"))
        if value.strip("./") and re.search(rf"(^|/){part}($|[/.*])", name):
            is_positional = option.form == "positional"
            yield f"the argument `{option.name}`" if is_positional else option.name


def _lines_about(lookup: Lookup, flags: list[str], project: Project) -> Iterator[str]:
    """Those that name the file, then those on getting data, then those with its folder or flag."""
    parts = [lookup.name] if lookup.kind == "hub" else re.split(r"[/\\]", lookup.name)[::-1][:3]
    plain = [part for part in parts if len(part) >= SHORTEST_WORD and not re.search(r"[*?]", part)]
    words = [*(part for part in plain if part.lower() not in TOO_COMMON), *flags]
    lines = {
        f"{relative(path)}:{number}: {line.strip()[:LONGEST_LINE]}": line.lower()
        for path in documents(project)
        for number, line in enumerate(decoded(project.text(path)).splitlines(), 1)
    }
    naming = {w: [shown for shown, line in lines.items() if w.lower() in line] for w in words}
    is_weights = lookup.kind in ("url", "hub") or lookup.name.endswith(WEIGHTS_SUFFIXES)
    topic = GETTING_WEIGHTS if is_weights else GETTING_DATA
    on_getting = [shown for shown, line in lines.items() if topic.search(line)]
    others = (shown for found in naming.values() for shown in found)
    yield from dict.fromkeys([*naming.get(parts[0], [])[:2], *on_getting[:2], *others])


def _files_named(names: set[str], root: str) -> Iterator[Path]:
    for folder, folders, files in islice(os.walk(root), MOST_FOLDERS):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(names.intersection([*files, *folders])))
