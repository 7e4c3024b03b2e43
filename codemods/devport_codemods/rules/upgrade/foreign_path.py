import ast
from collections.abc import Iterator

from devport.environment.requirements import is_required
from devport.fixing.edits import Edit, Replace, Rewrite
from devport.rule import Hazard
from devport.syntax.tree import Module, dotted, module_of, parent, walk
from devport_codemods.fixes import imports
from devport_codemods.rules.base.upgrade import UpgradeRule


class ForeignPath(UpgradeRule):
    """The project imports its own modules by the path that they had in a larger repository.

    Only a run shows that the outer package is missing, so only `devport port` fixes this. The end
    of the path, two names or more, must be a module of the project that has all that is used of it.

    ```diff
    -import lab.vision.moco.builder
    +import moco.builder
    ```
    """

    code = "AGE005"
    name = "foreign-path"
    suggestion = "Import the module by its path in this project."
    precondition = (
        "A run found the outer package missing, and the project does not list it as a requirement. "
        "Another module of the project has the rest of the path and every name that is used."
    )
    error_pattern = r"ModuleNotFoundError: No module named '\w+'"
    node_types = (ast.Import, ast.ImportFrom)

    def check(self, node: imports.Import) -> Iterator[Hazard]:
        package = self.error(node).split("'")[1] if self.failure(node) else None
        if package and is_required(self.project, f"(?i:{package.replace('_', '[-_]')})"):
            return
        nodes = walk(module_of(node).tree)
        statements = (part for part in nodes if isinstance(part, imports.Import))
        for statement in statements if package else ():
            path = getattr(statement, "module", None) or statement.names[0].name
            if path.startswith(f"{package}.") and (edits := self._shortened(statement, path)):
                message = f"`{path}` is a module of this project, under another path"
                yield from self.report(statement, message, edits)

    def _shortened(self, statement: imports.Import, path: str) -> list[Edit]:
        words, project = path.split("."), self.project
        uses = [node for node in walk(module_of(statement).tree) if dotted(node) == path]
        for short in (".".join(words[start:]) for start in range(1, len(words) - 1)):
            found = project.locate(short, self.context.path)
            for module in project.modules([found] if found else []):
                if module.path != self.context.path and _has_all(module, statement, uses):
                    code = ast.unparse(statement).replace(path, short, 1)
                    renamed = (Replace(use, short) for use in uses if isinstance(use, ast.expr))
                    return [Rewrite(statement, code), *renamed]
        return []


def _has_all(module: Module, statement: imports.Import, uses: list[ast.AST]) -> bool:
    names = [alias.name for alias in statement.names if isinstance(statement, ast.ImportFrom)]
    names += [getattr(parent(use), "attr", "") for use in uses]
    return bool(names) and all(name in module.scope.bindings for name in names)
