import ast
import os
from collections.abc import Iterator

from devport.evidence import Failure
from devport.fixing.edits import ReplaceOperator, Rewrite
from devport.rule import Hazard, Trigger
from devport.syntax.tree import module_of
from devport_codemods.age import imports
from devport_codemods.age.rule import AgeRule
from devport_codemods.facts.torch_api import words
from devport_codemods.tensors.sizes import inputs_of, is_used_as_size, takes_size
from devport_codemods.tensors.types import NUMBER, Trait, Type


class Python2(AgeRule):
    """The file is Python 2.

    It is converted first, and the other rules then see the result. Only a file that Python 3
    cannot parse is converted; in the others, AGE101 and AGE104 mend names such as `xrange`.

    ```diff
    -print "loss %f" % loss
    +print("loss %f" % loss)
    ```

    Text and bytes are not told apart for you: a pickle from Python 2 may need
    `encoding="latin1"`.
    """

    code = "AGE001"
    name = "python-2"
    cure = "Convert it to Python 3."
    converts_files = True
    triggers = (
        Trigger("print", r"[ \t]*[^(\s\w]|print[ \t]+\w"),
        Trigger("exec", r"[ \t]+[\w\"']"),
        Trigger("except", r"[^\n:]*,\s*\w+\s*:"),
        Trigger("raise", r" [\w.]+\s*,"),
        Trigger("lambda", r" *\("),
        Trigger("def ", r"\w+\((?:[^()]*,)?\s*\("),
        Trigger("ur", r"[\"']"),
        Trigger("L", r"\b(?<=[\da-f]L)"),
        Trigger("0", r"(?<![\w.]0)\d"),
        Trigger("<>"),
        Trigger("`"),
        Trigger("\t"),
    )


class Python2Division(AgeRule):
    """`/` on two integers gave an integer in Python 2, and now gives a float.

    It fires where the quotient is used as a size, an index or a bound of `range`, which raises
    today, and on every quotient of known integers in a file that AGE001 has just converted.

    ```diff
    -blocks = (depth - 2) / 6
    +blocks = (depth - 2) // 6
     for _ in range(blocks):
    ```
    """

    code = "AGE002"
    name = "python-2-division"
    cure = "Divide with `//`."
    raises = words("TypeError")
    symptom = r"TypeError.*(float|integers)|IndexError: only integers"
    triggers = (Trigger("/", "(?<!//)(?!/)"),)
    node_types = (ast.BinOp, ast.AugAssign)

    def check(self, node: ast.BinOp | ast.AugAssign) -> Iterator[Hazard]:
        if self._was_whole(node):
            yield from self._floor(node)

    def remedies(self, failure: Failure) -> Iterator[list[Hazard]]:
        """All the sizes at once. Other arguments may be meant as fractions, so one by one."""
        inputs = inputs_of(failure.node)
        sizes = inputs if isinstance(failure.node, ast.Subscript) else filter(takes_size, inputs)
        for operands in (sizes, *([each] for each in inputs)):
            quotients = (
                each for operand in operands for each in self.quotients_in(operand, NUMBER)
            )
            yield [hazard for each in quotients for hazard in self._floor(each)]

    def _floor(self, node: ast.BinOp | ast.AugAssign) -> Iterator[Hazard]:
        message = "`/` gave an integer in Python 2, and gives a float now; use `//`"
        return self.report(node, message, ReplaceOperator(node, "//"))

    def _was_whole(self, node: ast.BinOp | ast.AugAssign) -> bool:
        if not isinstance(node.op, ast.Div):
            return False
        operands = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
        quotient = node if isinstance(node, ast.BinOp) else node.target
        if is_used_as_size(quotient, self.inference.symbols, is_stored=quotient is not node):
            return all(self.surely(each, _may_be_int) for each in operands)
        module = module_of(node)
        if module.path not in self.context.evidence.converted or module.scope.lookup("division"):
            return False
        return all(
            self.surely(each, lambda t: t.kind == NUMBER and t.is_integer) for each in operands
        )


def _may_be_int(value: Type) -> bool:
    return value.kind in ("", NUMBER) and (not value.is_float or value.has(Trait.QUOTIENT))


class ImplicitRelativeImport(AgeRule):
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
    cure = "Import it from `.`."
    raises = words("ImportError ModuleNotFoundError")
    symptom = "ModuleNotFoundError"
    triggers = (Trigger("import "),)
    node_types = (ast.Import, ast.ImportFrom)

    def check(self, node: imports.Import) -> Iterator[Hazard]:
        module, project = module_of(node), self.context.project
        if not self.failure(node) and module.path not in self.context.evidence.converted:
            return
        folder = os.path.dirname(module.path)
        is_library = (
            project.finder.is_package(folder) and folder != project.root and not module.has_main
        )
        is_imported = module.path.endswith("__init__.py") or project.importers(module.path)
        is_old = is_library and is_imported
        if not self.failure(node) and (not is_old or module.scope.lookup("absolute_import")):
            return
        message = "it imports a module of its own package as Python 2 did; import it from `.`"
        if isinstance(node, ast.ImportFrom):
            if not node.level and self._is_neighbour(node.module or "", module.path):
                text = module.source.of(node).decode()
                relative = f"from .{text.removeprefix('from').lstrip()}"
                one_line = relative if "\n" not in text else ast.unparse(ast.parse(relative))
                yield from self.report(node, message, Rewrite(node, one_line))
        elif lines := {
            each: imports.importing(f".{each.name}", imports.local_name_of(each))
            for each in node.names
            if "." not in each.name and self._is_neighbour(each.name, module.path)
        }:
            yield from self.report(node, message, imports.replaced(node, lines))

    def _is_neighbour(self, name: str, path: str) -> bool:
        found = self.context.project.locate(f".{name}", path)
        return found is not None and found != path
