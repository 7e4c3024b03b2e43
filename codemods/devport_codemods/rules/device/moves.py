import ast
from collections.abc import Iterator

from devport.errors import CannotFix
from devport.fixing.edits import (
    Edit,
    EditCall,
    Mark,
    RenameKeyword,
    Replace,
    quote,
    quoted_arguments,
)
from devport.rule import Hazard, Rule
from devport.semantic.calls import is_self
from devport.semantic.names import (
    argument,
    call_of,
    called_word,
    has_unpacking,
    is_constant,
    text_of,
)
from devport.syntax.parsing import ASYNC
from devport.syntax.tree import Function, module_of, parameters, parent
from devport_codemods.facts.torch_api import called, called_in_cuda, full_name, is_torch, words
from devport_codemods.gpu import accelerator_helpers, helpers
from devport_codemods.gpu.copies import Need
from devport_codemods.gpu.literals import written_down
from devport_codemods.gpu.provider import Provider
from devport_codemods.gpu.receivers import Receiver
from devport_codemods.gpu.requests import is_chosen_by_name, is_requested, may_be_none
from devport_codemods.gpu.rule import DeviceRule
from devport_codemods.gpu.values import CPU, is_gpu_device
from devport_codemods.gpu.ways import Way
from devport_codemods.gpu.world import World

MESSAGE = "`.cuda()` raises without a GPU; use `.to(device)`"
UNBOUND = ("torch.Tensor.cuda", "torch.nn.Module.cuda")


class CudaMove(DeviceRule):
    """A tensor or a module is moved with `.cuda()`.

    The call raises on a machine without a GPU.

    ```diff
    +device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    -model = Net().cuda()
    +model = Net().to(device)
    ```

    `.cuda(n)` becomes `.to(get_device(n))`, so that it stays GPU `n`. If either side is changed in
    place, the fix keeps the copy that the move made. A class's own `cuda()` is still called, and
    its body is ported instead. Another framework's is left alone.
    """

    code = "DP101"
    name = "cuda-move"
    cure = "Use `.to(device)`, with a device that falls back on the CPU."
    precondition = (
        "The receiver's `cuda()` and `to()` are PyTorch's, as its origin and the classes of the"
        " project show. Where that is in doubt, `cuda()` is still what a GPU calls. `copy=` is"
        " added only under the conditions of DP105."
    )
    names = words("cuda")
    node_types = (ast.Attribute,)

    def check(self, node: ast.Attribute) -> Iterator[Hazard]:
        if full_name(node) in UNBOUND:
            is_only_named = isinstance(parent(node), ast.Tuple | ast.Assign)
            if not is_only_named and self.runs(node):
                yield self.hazard(node, MESSAGE, lambda provider: _unbound(provider, node))
        elif node.attr == "cuda" and (call := call_of(node)) and not is_torch(node):
            yield from self._check_call(call, node.value) if self.runs(call) else ()

    def _check_call(self, call: ast.Call, receiver: ast.expr) -> Iterator[Hazard]:
        kind = self.analysis.receivers.classify(call, receiver)
        if kind is Receiver.STORAGE:
            message = "`storage.cuda()` raises without a GPU; return the storage as it is there"
            yield self.hazard(call, message, lambda p: _restored(p, call, receiver))
        elif kind is Receiver.TORCH and not has_unpacking(call):
            yield self.hazard(call, MESSAGE, lambda provider: self._to(provider, call, receiver))
        elif kind is not Receiver.OTHER:
            is_idle = self.analysis.receivers.can_be_left_out(call)
            yield self.hazard(call, MESSAGE, lambda p: _keep_call(p, call, receiver, is_idle))

    def _to(self, provider: Provider, call: ast.Call, receiver: ast.expr) -> Edit | list[Edit]:
        world, lost = self.analysis.today, self.analysis.copies.lost_at(call)
        # In any other case DP105 says what is left to do, once the call is `to`.
        keeps_copy = lost is not None and lost.need is Need.CERTAIN and lost.is_tensor
        gpu = argument(call, "device", 0) or argument(call, "device_id")
        is_plain = not lost and b"#" not in module_of(call).source.of(call)
        if is_plain and (provider.keeps_moves or (gpu and provider.is_closed)):
            return _keep_call(provider, call, receiver, is_idle=True)
        copy = (("copy", f"not {provider.has_gpu()}"),) if keeps_copy else ()
        if gpu is None:
            is_asked_for = not provider.is_scripted and is_chosen_by_name(call, world)
            device = provider.usable('"cuda"') if is_asked_for else provider.device()
            return EditCall(call, "to", prepend=device, append=copy)
        keywords = dict(zip(call.args[1:], ("non_blocking", "memory_format"), strict=False))
        values = {} if self._falls_back(gpu) else {gpu: _destination(provider, gpu, world)}
        return EditCall(call, "to", append=copy, values=values, keywords={**keywords, gpu: ""})

    def _falls_back(self, device: ast.expr) -> bool:
        """Whether the argument, once ported, is itself the CPU where there is no GPU."""
        analysis = self.analysis
        if not isinstance(device, ast.Name | ast.Attribute):
            return False
        roots = analysis.today.places.roots(device)
        is_written = all(
            is_gpu_device(written_down(r)) or called(r) == "torch.device" for r in roots
        )
        is_cpu = is_written and analysis.ported.value(device).options <= {"cpu", CPU}
        return bool(roots) and (is_cpu or analysis.indices.come_mended(device))


def _destination(provider: Provider, gpu: ast.expr, world: World) -> str:
    if called_in_cuda(gpu) == "current_device" or text_of(gpu) == "cuda" or is_constant(gpu, None):
        return provider.device()
    match gpu:
        case ast.Call(func=ast.Attribute(value=tensor, attr="get_device"), args=[]):
            if not is_self(tensor) and not full_name(tensor):
                return f"{quote(tensor)}.device"
    if provider.target in ("cpu", "auto") and not provider.is_scripted and is_requested(gpu, world):
        usable = provider.usable(quote(gpu))  # it says on stderr when it falls back
        if not may_be_none(gpu, world):
            return usable
        return provider.device(gpu).replace(quote(gpu), usable)
    return provider.device(gpu)


def _restored(provider: Provider, call: ast.Call, storage: ast.expr) -> Edit:
    if provider.target != "auto":
        return provider.otherwise(call, quote(storage))
    restore = f"{provider.torch}.serialization.default_restore_location"
    return provider.otherwise(call, f"{restore}({quote(storage)}, {provider.fallback()})")


def _keep_call(
    provider: Provider, call: ast.Call, receiver: ast.expr, is_idle: bool
) -> Edit | list[Edit]:
    """Where `.to(device)` might not do the same, `.cuda()` itself is still called on a GPU."""
    arguments = ", ".join([quote(receiver), *quoted_arguments(call)])
    if provider.target == "auto" and called_word(receiver) == "super":
        return provider.otherwise(call, f"{quote(receiver)}.to({provider.device()})")
    if provider.target == "auto":
        return Replace(call, f"{provider.helper(accelerator_helpers.TO_ACCELERATOR)}({arguments})")
    if provider.is_scripted or provider.target != "cpu":
        raise CannotFix("the receiver may have a `cuda()` or a `to()` of its own")
    if called_word(receiver) == "super":
        return provider.otherwise(call, "self")
    is_short = not any(isinstance(each, ast.Call) for each in ast.walk(receiver))
    if is_idle and (provider.is_closed or (is_short and not provider.keeps_moves)):
        if is_short and isinstance(parent(call), ast.Expr):
            return provider.only_with_gpu(call)
        return provider.otherwise(call, quote(receiver))
    return [Replace(call, f"{provider.helper(helpers.TO_GPU)}({arguments})"), Mark(Way.TO_GPU)]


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
    precondition = (
        "The call is one of `cuda`, `to`, `copy_` and `type`, and no function of that name in the"
        " project has a parameter named `async`."
    )
    names = frozenset([ASYNC, "async"])
    node_types = (ast.keyword, ast.arg)

    def check(self, node: ast.keyword | ast.arg) -> Iterator[Hazard]:
        if node.arg != ASYNC or not self.context.module.source.of(node).startswith(b"async"):
            return
        if isinstance(node, ast.keyword) and self._is_torch_call(parent(node)):
            message = "`async=` is a syntax error since Python 3.7; use `non_blocking=`"
            yield Hazard(node, message, [RenameKeyword(node, "non_blocking")])
        else:
            yield Hazard(node, "`async` is a reserved word since Python 3.7; rename the parameter")

    def _is_torch_call(self, call: ast.AST) -> bool:
        word = called_word(call)
        if word not in ("cuda", "to", "copy_", "type"):
            return False
        modules = self.context.project.modules(self.context.program.mentioning(ASYNC))
        own = (node for module in modules for node in module.mentions(word))
        functions = (node for node in own if isinstance(node, Function))
        return all(p.arg != ASYNC for function in functions for p in parameters(function))
