import ast
from collections.abc import Iterator

from devport.errors import CannotFix
from devport.fixing.edits import Edit, Replace
from devport.rule import Hazard
from devport.semantic.calls import is_decorated
from devport.semantic.names import call_of, qualified
from devport.syntax.tree import Function, inner_scope, parent
from devport_codemods.analysis.types.uses import final_uses
from devport_codemods.data.torch_api import words
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.rules.base.upgrade import UpgradeRule
from devport_codemods.templates import upgrade_helpers

BASES = ("torch.autograd.Function", "torch.autograd.function.Function")


class LegacyFunction(UpgradeRule):
    """An autograd function has a `forward` that is not static, and is called as an object.

    That raises since torch 1.5. The class gets a small base that runs it as before, so its
    methods and its callers stay as they are.

    ```diff
    -class Reverse(torch.autograd.Function):
    +class Reverse(LegacyFunction):
         def forward(self, x):
    ```
    """

    code = "AGE209"
    name = "legacy-function"
    changed_in = ("torch 1.5",)
    suggestion = "Make `forward` and `backward` static, and call the function through `apply`."
    precondition = (
        "An instance is called, which raises today. Nothing calls the class's `apply`, and "
        "it has no `__call__` of its own."
    )
    names = words("Function")
    only_with = ("autograd",)
    node_types = (ast.ClassDef,)

    def check(self, node: ast.ClassDef) -> Iterator[Hazard]:
        if len(node.bases) != 1 or qualified(node.bases[0]) not in BASES:
            return
        members = inner_scope(node).bindings
        methods = (found for found in members.get("forward", []) if isinstance(found, Function))
        is_legacy = any(not is_decorated(m, "staticmethod", "classmethod") for m in methods)
        if not is_legacy or "__call__" in members:
            return
        symbols = self.model.inference.symbols
        classes = [node, *symbols.subclasses(node)]
        references = [found for class_ in classes for found in symbols.references(class_) or []]
        instances = [use for call in map(call_of, references) if call for use in final_uses(call)]
        words = {getattr(parent(use), "attr", "") for use in (*references, *instances)}
        is_called = any(map(call_of, instances))
        is_named = bool(words & {"apply", "forward"})
        if is_called or (instances and not is_named):

            def fix(builder: FixBuilder) -> Edit:
                if "apply" in words:
                    raise CannotFix("it is also called through `apply`")
                return Replace(node.bases[0], builder.helper(upgrade_helpers.LEGACY_FUNCTION))

            message = "an autograd function whose `forward` is not static raises since torch 1.5"
            yield from self.report(node, message, fix)
