import ast
from collections.abc import Iterator

from devport.errors import CannotFix
from devport.fixing.edits import Edit, Replace
from devport.rule import Hazard, Trigger
from devport.semantic.calls import is_decorated
from devport.semantic.names import call_of, qualified
from devport.syntax.tree import Function, inner_scope, parent
from devport_codemods.age import helpers
from devport_codemods.age.rule import AgeRule
from devport_codemods.writer import Writer

BASES = ("torch.autograd.Function", "torch.autograd.function.Function")


class LegacyFunction(AgeRule):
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
    cure = "Make `forward` and `backward` static, and call the function through `apply`."
    triggers = (Trigger("Function", r"\s*\)", ("autograd",)),)
    node_types = (ast.ClassDef,)

    def check(self, node: ast.ClassDef) -> Iterator[Hazard]:
        if len(node.bases) != 1 or qualified(node.bases[0]) not in BASES:
            return
        methods = inner_scope(node).bindings.get("forward", [])
        if not any(
            isinstance(e, Function) and not is_decorated(e, "staticmethod") for e in methods
        ):
            return
        references = self.inference.symbols.references(node) or []
        holders = [parent(call_of(each) or each) for each in references]
        is_applied = any(getattr(each, "attr", "") == "apply" for each in holders)
        if any(
            call_of(e) and getattr(h, "attr", "") != "apply"
            for e, h in zip(references, holders, strict=True)
        ):

            def fix(writer: Writer) -> Edit:
                if is_applied:
                    raise CannotFix("it is also called through `apply`")
                return Replace(node.bases[0], writer.helper(helpers.LEGACY_FUNCTION))

            message = "an autograd function whose `forward` is not static raises since torch 1.5"
            yield from self.report(node, message, fix)
