import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from devport.evidence import Failure
from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.names import qualified
from devport.syntax.tree import Module, function_of, module_of, statement_of, walk
from devport_codemods.analysis.guards import tests_over
from devport_codemods.fixes.builder import FixBuilder, hazard_with_fix
from devport_codemods.rules.base.upgrade import UpgradeRule
from devport_codemods.templates.upgrade_helpers import VERSION_OF

MESSAGE = "three characters of a version read 0.10 as 0.1; compare its numbers"


class VersionAsFloat(UpgradeRule):
    """The first three characters of a version are compared as a number.

    That takes torchvision 0.10 for 0.1 and torch 1.10 for 1.1, and so chooses the code for an old
    release. DETR and its many descendants fail this way.

    ```diff
    -if float(torchvision.__version__[:3]) < 0.7:
    +if version_of(torchvision) < (0, 7):
    ```
    """

    code = "AGE106"
    name = "version-as-float"
    changed_in = ("torchvision 0.10", "torch 1.10")
    suggestion = "Compare the version's numbers as a tuple."
    precondition = (
        "The version is that of torch or torchvision, and is compared with a constant. The code "
        "for the old release may still work, so the fix is unsafe unless a run has failed in it."
    )
    fix = "unsafe"
    error_pattern = r"^(Import|ModuleNotFound|Attribute|Name|Type)Error"
    names = frozenset(["__version__"])
    node_types = (ast.Compare,)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        return module.find(ast.Compare, where=_package_in)

    def check(self, node: ast.Compare) -> Iterator[Hazard]:
        yield self._hazard(node, is_safe=False)

    def candidate_fixes(self, failure: Failure) -> Iterator[list[Hazard]]:
        statement = statement_of(failure.node)
        tests = tests_over(statement)
        found = [n for n in walk(*tests) if isinstance(n, ast.Compare) and _package_in(n)]
        # Unless the module cannot be imported at all, its other checks may serve a run that works.
        if found and not function_of(statement) and all(test in found for test in tests):
            found = list(module_of(statement).find(ast.Compare, where=_package_in))
        if found:
            yield [self._hazard(comparison, True) for comparison in found]

    def _hazard(self, node: ast.Compare, is_safe: bool) -> Hazard:
        builder = FixBuilder(self.context.of(module_of(node)), node)
        return hazard_with_fix(node, MESSAGE, builder, partial(_by_numbers, node), is_safe)


def _package_in(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Compare(
            left=ast.Call(
                func=ast.Name(id="float"),
                args=[ast.Subscript(value=ast.Attribute(value=package, attr="__version__")) as cut],
            ),
            comparators=[ast.Constant(value=float(number))],
        ) if ast.unparse(cut.slice) in (":3", "0:3") and re.fullmatch(r"\d\.\d", str(number)):
            return package if qualified(package) in ("torch", "torchvision") else None
    return None


def _by_numbers(node: ast.Compare, builder: FixBuilder) -> list[Edit]:
    package, number = _package_in(node), node.comparators[0]
    assert package
    return [
        Replace(node.left, f"{builder.helper(VERSION_OF)}({quote(package)})"),
        Replace(number, f"({ast.unparse(number).replace('.', ', ')})"),
    ]
