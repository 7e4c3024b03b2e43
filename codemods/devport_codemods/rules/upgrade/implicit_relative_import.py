import ast
import os
from collections.abc import Iterable, Iterator, Sequence

from devport.fixing.edits import Rewrite
from devport.rule import Hazard
from devport.syntax.tree import Module, module_of
from devport_codemods.analysis.types.python2 import imports_from_future
from devport_codemods.data.torch_api import words
from devport_codemods.fixes import imports
from devport_codemods.rules.base.upgrade import UpgradeRule


class ImplicitRelativeImport(UpgradeRule):
    """A module of a package imports its neighbour by its bare name, as Python 2 allowed.

    It fires in a file that AGE001 has just converted and that is no script, or where a run
    has failed on the import.

    ```diff
    -import layers
    +from . import layers
    ```
    """

    code = "AGE004"
    name = "implicit-relative-import"
    changed_in = ("Python 3.0",)
    suggestion = "Import it from `.`."
    precondition = (
        "A file beside it has that name, and the module is loaded as part of its package: it is "
        "imported from outside its folder, or a run found no other module of that name."
    )
    raises = words("ImportError ModuleNotFoundError")
    error_pattern = "ModuleNotFoundError"
    names = None
    node_types = (ast.Import, ast.ImportFrom)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        is_converted = module.path in self.context.evidence.converted
        return module.find(ast.Import, ast.ImportFrom) if is_converted else ()

    def check(self, node: imports.Import) -> Iterator[Hazard]:
        module, error = module_of(node), self.error(node)
        if error:
            names = [getattr(node, "module", None) or alias.name for alias in node.names]
            if not any(f"'{name.partition('.')[0]}'" in error for name in names):
                return
        elif module.path not in self.context.evidence.converted or not self._is_in_package(module):
            return
        message = "it imports a module of its own package as Python 2 did; import it from `.`"
        if isinstance(node, ast.ImportFrom):
            if not node.level and self._is_neighbour(node.module or "", module.path):
                text = module.source.of(node).decode()
                relative = f"from .{text.removeprefix('from').lstrip()}"
                one_line = relative if "\n" not in text else ast.unparse(ast.parse(relative))
                yield from self.report(node, message, Rewrite(node, one_line))
        elif lines := {
            alias: imports.importing(f".{alias.name}", imports.local_name_of(alias))
            for alias in node.names
            if "." not in alias.name and self._is_neighbour(alias.name, module.path)
        }:
            yield from self.report(node, message, imports.replaced(node, lines))

    def _is_in_package(self, module: Module) -> bool:
        """A script imports the files beside it as top-level modules, which have no `.`."""
        project, folder = self.project, os.path.dirname(module.path)
        is_library = project.finder.is_package(folder) and folder != project.root
        if not is_library or module.has_main or imports_from_future(module, "absolute_import"):
            return False
        paths = [module.path]
        for path in paths:
            if os.path.dirname(path) != folder or os.path.basename(path) == "__init__.py":
                return True
            paths += [importer for importer in project.importers(path) if importer not in paths]
        return False

    def _is_neighbour(self, name: str, path: str) -> bool:
        found = self.project.locate(f".{name}", path)
        return found is not None and found != path
