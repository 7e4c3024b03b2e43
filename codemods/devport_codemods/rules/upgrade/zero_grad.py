import ast
from collections.abc import Iterator

from devport.fixing.edits import EditCall
from devport.rule import Hazard
from devport.semantic.names import method_of
from devport.semantic.summary import Role
from devport.syntax.tree import function_of, module_of, parent, start_of
from devport_codemods.analysis.types.types import OBJECT, Type
from devport_codemods.data.torch_api import called, words
from devport_codemods.rules.base.upgrade import SilentChange


class ZeroGrad(SilentChange):
    """A gradient is read after `zero_grad()`, which sets it to None since torch 2.0.

    It fires where `.grad` is read after the call and before any `backward()`.

    ```diff
    -optimizer.zero_grad()
    +optimizer.zero_grad(set_to_none=False)
     weight.grad.add_(penalty)
    ```
    """

    code = "AGE304"
    name = "zero-grad"
    changed_in = ("torch 2.0",)
    suggestion = "Pass `set_to_none=False`."
    precondition = (
        "The file predates torch 2.0, and the program defines no `zero_grad`. The fix is safe only "
        "if the code shows one of torch's optimizers or modules: another may lack the argument."
    )
    names = words("zero_grad")
    role = Role.CALLED
    only_with = ("grad",)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        receiver, word = method_of(node) or (node, "")
        if word != "zero_grad" or node.args or node.keywords or not self.may_predate("torch 2.0"):
            return
        if self.context.program.defines(word) or not _is_read_before_backward(node):
            return
        message = "`zero_grad()` sets gradients to None since torch 2.0, and one is read next"
        edit = EditCall(node, append=(("set_to_none", "False"),))
        is_proved = self.surely(receiver, _is_torchs)
        yield from self.report_change(node, message, edit, "torch 2.0", "torch 1.7", is_proved)


def _is_torchs(value: Type) -> bool:
    return value.kind == OBJECT and value.name.startswith(("torch.optim.", "torch.nn."))


def _is_read_before_backward(call: ast.Call) -> bool:
    module, function = module_of(call), function_of(call)
    later = [
        mention
        for word in ("grad", "backward")
        for mention in module.mentions(word, function)
        if isinstance(mention, ast.Attribute) and start_of(mention) > start_of(call)
        if function_of(mention) is function and not called(parent(mention))
    ]
    first = min(later, key=start_of, default=None)
    return first is not None and first.attr == "grad" and isinstance(first.ctx, ast.Load)
