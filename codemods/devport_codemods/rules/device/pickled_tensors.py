import ast
from collections.abc import Iterator

from devport.errors import CannotFix
from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.names import call_of, called_word, has_unpacking
from devport.syntax.tree import parent
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.device_builder import TOO_EARLY, DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule
from devport_codemods.templates import device_helpers

LOADERS = words("pickle.load pickle.loads _pickle.load _pickle.loads")
TORCH_METHODS = words("cpu cuda detach eval state_dict requires_grad_")


class PickledTensors(DeviceRule):
    """`pickle.load` reads tensors, and raises on those that were pickled on a GPU.

    It has no `map_location`, so the fix writes an unpickler that puts them on the CPU when there
    is no GPU.

    ```diff
    -model = pickle.load(file).eval()
    +model = PortableUnpickler(file).load().eval()
    ```

    It fires where the code treats the result as a tensor or a module. `devport port` fixes any
    other that a run fails on.
    """

    code = "DP502"
    name = "pickled-tensors"
    suggestion = "Save with `torch.save`, and load with `map_location`."
    precondition = (
        "The call is the standard library's `pickle.load` or `loads`. The unpickler differs from "
        "it only for a tensor's storage, and only without a GPU, so it is right whatever the file"
        " holds."
    )
    names = words("pickle _pickle")
    only_with = ("torch",)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        if called(node) not in LOADERS or len(node.args) != 1 or has_unpacking(node):
            return
        failure = self.failures.get(node)
        is_known = failure and failure.device_rule
        if (is_known or self._gives_tensors(node)) and self.runs(node, ({"RuntimeError"},)):
            message = f"`{called(node)}` raises on tensors from a GPU; put them on the CPU"
            yield self.hazard(node, message, lambda builder: self._unpickler(node, builder))

    def _gives_tensors(self, load: ast.Call) -> bool:

        if called_word(load.args[0]) == "dumps":
            return False  # a copy of what this process holds
        for use in self.model.uses(load, carry=_parts):
            holder = parent(use)
            if _is_torchs_member(holder) or called_word(holder) == "load_state_dict":
                return called_word(load) == "load" or self.is_here(use)
        return False

    def _unpickler(self, load: ast.Call, builder: DeviceFixBuilder) -> Edit:
        if self.model.is_early(load):
            raise CannotFix(TOO_EARLY)
        file = quote(load.args[0])
        file = f"{builder.named('io.BytesIO')}({file})" if called(load).endswith("s") else file
        options = "".join(f", {keyword.arg}={quote(keyword.value)}" for keyword in load.keywords)
        unpickler = builder.helper(device_helpers.CPU_UNPICKLER)
        return Replace(load, f"{unpickler}({file}{options}).load()")


def _is_torchs_member(node: ast.AST) -> bool:
    """Not `options.cuda`, nor pandas' `frame.eval("a + b")`."""
    if not isinstance(node, ast.Attribute):
        return False
    if not (call := call_of(node)):
        return node.attr == "is_cuda"
    return node.attr in TORCH_METHODS and not (node.attr == "eval" and call.args)


def _parts(value: ast.expr) -> Iterator[ast.expr]:
    holder = parent(value)
    if isinstance(holder, ast.Subscript) and holder.value is value:
        yield holder
    elif isinstance(holder, ast.Attribute) and holder.attr == "get":
        yield from filter(None, [call_of(holder)])
