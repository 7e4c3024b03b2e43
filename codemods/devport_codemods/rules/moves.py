import ast
from collections.abc import Iterator

from devport.analysis.names import (
    argument,
    call_of,
    called_word,
    has_unpacking,
    is_constant,
    method_of,
    text_of,
)
from devport.analysis.tree import word_of
from devport.errors import CannotFix
from devport.files.parsing import ASYNC
from devport.fixing.edits import Edit, EditCall, RenameKeyword, Replace, quote
from devport.rule import Hazard, Rule, Trigger
from devport_codemods import helpers
from devport_codemods.analysis.copies import is_on_gpu, relies_on_copy
from devport_codemods.analysis.receivers import Receiver, classify
from devport_codemods.codemod import Codemod
from devport_codemods.provider import Provider
from devport_codemods.torch_api import called_in_cuda, full_name, is_torch

MESSAGE = "`.cuda()` raises without a GPU; use `.to(device)`"
UNBOUND = ("torch.Tensor.cuda", "torch.nn.Module.cuda")


class CudaMove(Codemod):
    """A tensor or a module is moved with `.cuda()`.

    The call raises on a machine without a GPU.

    ```diff
    +device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    -model = Net().cuda()
    +model = Net().to(device)
    ```

    `.cuda(n)` becomes `.to(get_device(n))`, so that it stays GPU `n`. If the result is changed in
    place, the fix keeps the copy that the move made. A class's own `cuda()` is still called, and
    its body is ported instead.
    """

    code = "DP101"
    name = "cuda-move"
    cure = "Use `.to(device)`, with a device that falls back on the CPU."
    triggers = (
        Trigger("cuda", r"\s*\((?<![\w\"']cuda\()"),
        Trigger("Tensor.cuda"),
        Trigger("Module.cuda"),
    )
    node_types = (ast.Attribute,)

    def check(self, node: ast.Attribute) -> Iterator[Hazard]:
        if node.attr != "cuda":
            return
        call = call_of(node)
        if full_name(node) in UNBOUND:
            if self.runs(node) and not isinstance(node.parent, ast.Tuple | ast.Assign):  # type: ignore[attr-defined]
                yield self.hazard(node, MESSAGE, lambda provider: _unbound(provider, node))
        elif call and not is_torch(node) and self.runs(call):
            receiver = classify(self.analysis.today, call, node.value)
            if receiver is Receiver.STORAGE:
                message = "`storage.cuda()` raises without a GPU; return the storage as it is there"
                yield self.hazard(call, message, lambda p: p.otherwise(call, quote(node.value)))
            elif receiver is Receiver.EITHER or (
                receiver is Receiver.TORCH and has_unpacking(call)
            ):
                yield self.hazard(call, MESSAGE, lambda p: _through_helper(p, call, node.value))
            elif receiver is Receiver.TORCH:
                yield self.hazard(call, MESSAGE, lambda p: self._to(p, call, node.value))

    def _to(self, provider: Provider, call: ast.Call, receiver: ast.expr) -> Edit:
        gpu = argument(call, "device", 0) or argument(call, "device_id")
        keywords = dict(zip(call.args[1:], ("non_blocking", "memory_format"), strict=False))
        world = self.analysis.today
        keeps_copy = relies_on_copy(world, call, receiver) and not is_on_gpu(world, receiver)
        copy = (("copy", f"not {provider.has_gpu()}"),) if keeps_copy else ()
        if gpu is None:
            return EditCall(call, "to", prepend=provider.device(), append=copy)
        values = {gpu: _destination(provider, gpu)}
        return EditCall(call, "to", append=copy, values=values, keywords={**keywords, gpu: ""})


def _destination(provider: Provider, gpu: ast.expr) -> str:
    is_current = called_in_cuda(gpu) == "current_device" or text_of(gpu) == "cuda"
    if is_current or is_constant(gpu, None):
        return provider.device()
    if (method := method_of(gpu)) and method[1] == "get_device" and word_of(method[0]) != "self":
        if not getattr(gpu, "args", None) and not full_name(method[0]):
            return f"{quote(method[0])}.device"
    return provider.device(gpu)


def _through_helper(provider: Provider, call: ast.Call, receiver: ast.expr) -> Edit:
    arguments = [
        *(f"*{quote(a.value)}" if isinstance(a, ast.Starred) else quote(a) for a in call.args),
        *(f"{k.arg}={quote(k.value)}" if k.arg else f"**{quote(k.value)}" for k in call.keywords),
    ]
    if provider.is_scripted():
        raise CannotFix("its class cannot be told, and TorchScript cannot compile the test for it")
    return Replace(
        call, f"{provider.helper(helpers.TO_GPU)}({', '.join([quote(receiver), *arguments])})"
    )


def _unbound(provider: Provider, method: ast.Attribute) -> Edit:
    return provider.otherwise(method, f"(lambda value, *_, **__: value.to({provider.fallback()}))")


class AsyncKeyword(Rule):
    """An argument is named `async`, which has been a syntax error since Python 3.7.

    PyTorch renamed it in version 0.4. The rest of the file is ported in the same run.

    ```diff
    -target = target.cuda(async=True)
    +target = target.cuda(non_blocking=True)
    ```
    """

    code = "DP106"
    name = "async-keyword"
    cure = "Write `non_blocking=`."
    triggers = (Trigger("async", r"\s*=[^=]"),)
    node_types = (ast.keyword, ast.arg)

    def check(self, node: ast.keyword | ast.arg) -> Iterator[Hazard]:
        if node.arg != ASYNC or not self.context.module.source.of(node).startswith(b"async"):
            return
        is_torch_call = called_word(node.parent) in ("cuda", "to", "copy_", "type")  # type: ignore[union-attr]
        if isinstance(node, ast.keyword) and is_torch_call:
            message = "`async=` is a syntax error since Python 3.7; use `non_blocking=`"
            yield Hazard(node, message, [RenameKeyword(node, "non_blocking")])
        else:
            yield Hazard(node, "`async` is a reserved word since Python 3.7; rename the parameter")
