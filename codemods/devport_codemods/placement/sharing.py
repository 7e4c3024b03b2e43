"""Writing a helper that several files need once, in a module that each of them can import."""

import os
import re
import sys
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set

from devport.files.discovery import is_within
from devport.fixing.conventions import conventions_for
from devport.fixing.edits import import_statement
from devport.fixing.formatters import as_new_file
from devport.index.exposure import star_importers
from devport.index.modules import module_name
from devport.index.project import Project
from devport_codemods.placement.folders import HelperPlacement
from devport_codemods.placement.module_names import names_for
from devport_codemods.templates import device_helpers
from devport_codemods.templates.helper import FALLBACKS, Helper, helpers_in

Needs = dict[str, set[Helper]]
TITLES = {
    "device_utils": '"""Use the GPU where there is one, and the CPU where there is none."""',
    FALLBACKS: '"""Plain PyTorch in the place of code that needs a GPU."""',
    "jit_utils": '"""Tell TorchScript whether there is a GPU."""',
    "compat": '"""What newer versions of Python and of the libraries no longer have."""',
}
ON_THE_CPU = {"fallback": '"cpu"'}
ALL_HELPERS = [*device_helpers.ALL, *helpers_in("helpers.upgrades")]


class Sharing:
    def __init__(self, project: Project, folders: Sequence[str], light: Set[str]) -> None:
        self.imports: dict[tuple[str, Hashable], tuple[str, ...]] = {}
        self.modules: dict[str, bytes] = {}
        self._project = project
        self._folders = folders
        self._light = light
        self._placement = HelperPlacement(project)

    def share(self, stem: str, needs: Needs) -> None:
        """Fill the folder that serves the most files, then the next, while one serves several."""
        counts = Counter(helper for wanted in needs.values() for helper in wanted)
        present = {p: found for p in self._named(stem) if (found := self._helpers_in(p, stem))}
        common = {helper for helper in counts if counts[helper] > 1 or helper.is_always_shared}
        common = common.union(*present.values())
        paths = (path for path in sorted(needs) if needs[path] & common)
        routes = {path: self._routes(path, needs[path]) for path in paths}
        while routes:
            folders = sorted({place for options in routes.values() for place in options})
            folder = max(folders, key=lambda place: _merit(place, routes, present), default="")
            users = [path for path in routes if folder in routes[path]]
            path = next((file for file in present if os.path.dirname(file) == folder), None)
            is_long = any(_has_long(needs[user]) for user in users)
            if path is None and len(users) < 2 and not is_long:
                if not users or not any(_has_long(needs[other]) for other in routes):
                    return
                del routes[users[0]]
                continue
            is_bare = any("" in routes[user][folder] for user in users)
            path = path or self._new_path(folder, stem, users, is_bare)
            wanted = {user: needs[user] & common for user in users}
            held = self._fill(path, stem, wanted, present.get(path, []))
            for user in users:
                prefixes = routes.pop(user)[folder]
                names = tuple(prefix + _stem(path) for prefix in prefixes)
                self.imports.update({(user, helper): names for helper in wanted[user] & held})

    def _routes(self, path: str, needed: set[Helper]) -> dict[str, tuple[str, ...]]:
        found = self._placement.of(path, _has_long(needed))
        given = (place for place in found if any(is_within(place, top) for top in self._folders))
        return {folder: found[folder] for folder in given}

    def _named(self, stem: str) -> Iterator[str]:
        return (path for path in self._project.code_files if _stem(path).endswith(stem))

    def _helpers_in(self, path: str, stem: str) -> list[Helper]:
        """Those of a module that an earlier port wrote."""
        if not self._project.text(path).startswith(TITLES[stem].encode()):
            return []
        nodes = [node for module in self._project.modules([path]) for node in module.tree.body]
        return [
            helper
            for helper in ALL_HELPERS
            for node in nodes
            if getattr(node, "name", "") == helper.names[0] and helper.is_defined_by(node)
        ]

    def _new_path(self, folder: str, stem: str, users: list[str], is_bare: bool) -> str:
        """`is_bare`: some file imports it with no package before its name."""
        project, package = self._project, os.path.join(folder, "__init__.py")
        is_in_a_package = project.finder.is_package(folder) and not is_bare
        if is_in_a_package and not project.names_in(folder, rf"(?i){stem}(\..*)?"):
            # Importing it sets an attribute of the package, which `import *` passes on.
            files = project.modules([package, *star_importers(project, package)])
            if not any(module.mentions(stem) for module in files):
                return os.path.join(folder, f"{stem}.py")
        taken = {module_name(path).lower() for path in (*project.code_files, *self.modules)}
        names = (name for name in names_for(project, stem, folder, users) if name not in taken)
        free = (name for name in names if not project.names_in(folder, rf"(?i){name}(\..*)?"))
        return os.path.join(folder, f"{next(free)}.py")

    def _fill(self, path: str, stem: str, wanted: Needs, present: list[Helper]) -> set[Helper]:
        """Write or extend the module. It imports at its top only what all its users can bear."""
        text = self._project.text(path).decode("latin-1") if present else TITLES[stem] + "\n"
        held, code, top = set(present), "", set[str]()
        direct = set[Helper]().union(*wanted.values())
        needed = {used for helper in direct for used in helper.with_all_it_uses()}
        missing = (helper for helper in ALL_HELPERS if helper in needed - held)
        inside = {helper: self._imports_inside(helper, stem, wanted, text) for helper in missing}
        by_name = {helper.name: helper for helper in reversed(inside)}
        fitting = held | {
            helper
            for name, helper in by_name.items()
            if not re.search(rf"\b{name}\b", text)
            and all(map(helper.can_import_inside, inside[helper]))
        }
        for helper in sorted(inside, key=lambda helper: len(helper.bases)):
            if fitting >= helper.with_all_it_uses():
                held.add(helper)
                top.update(set(helper.imports) - set(inside[helper]))
                code += f"\n\n{helper.written(helper.name, ON_THE_CPU, inside[helper])}\n"
        if code:
            model = self._project.text(path if present else next(iter(wanted)))
            whole = (_with_imports(text.replace("\r\n", "\n"), top) + code).encode("latin-1")
            if not present:
                whole = as_new_file(path, whole, conventions_for(self._project, path))
            self.modules[path] = whole.replace(b"\n", b"\r\n") if b"\r\n" in model else whole
        return held

    def _imports_inside(self, helper: Helper, stem: str, wanted: Needs, text: str) -> list[str]:
        modules = [] if stem == FALLBACKS else helper.imports
        return [module for module in modules if not self._suits_all(module, wanted, text)]

    def _suits_all(self, module: str, wanted: Needs, text: str) -> bool:
        if module in sys.stdlib_module_names or f"\n{import_statement(module)}" in text:
            return True
        is_new = text.count("\n") == 1
        are_all = all(any(module in helper.imports for helper in wanted[user]) for user in wanted)
        return is_new and are_all and self._light.isdisjoint(wanted)


def _has_long(helpers: set[Helper]) -> bool:
    return any(helper.is_always_shared for helper in helpers)


def _merit(
    folder: str,
    routes: Mapping[str, Mapping[str, tuple[str, ...]]],
    present: Mapping[str, object],
) -> tuple[int, ...]:
    options = [by_folder[folder] for by_folder in routes.values() if folder in by_folder]
    has_one = any(os.path.dirname(path) == folder for path in present)
    is_for_helpers = os.path.basename(folder) in ("util", "utils", "common")
    return len(options) + has_one, has_one, -sum(map(len, options)), is_for_helpers, -len(folder)


def _with_imports(text: str, modules: Set[str]) -> str:
    title, _, rest = text.partition("\n")
    missing = [name for name in sorted(modules) if f"\n{import_statement(name)}\n" not in text]
    standard = [name for name in missing if name in sys.stdlib_module_names]
    others = [name for name in missing if name not in standard]
    blocks = map(_import_block, filter(None, [standard, others]))
    return title + "\n" + "".join(blocks) + rest


def _import_block(modules: list[str]) -> str:
    lines = sorted(map(import_statement, modules), key=lambda line: line.startswith("from"))
    return "\n" + "\n".join(lines) + "\n"


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]
