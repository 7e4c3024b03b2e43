import ast
from collections.abc import Iterator

from devport.errors import CannotFix
from devport.fixing.edits import Edit, EditCall, Mark, Replace, quote, quoted_arguments
from devport.rule import Hazard
from devport.semantic.calls import is_self
from devport.semantic.names import (
    argument,
    call_of,
    called_word,
    has_unpacking,
    is_constant,
    text_of,
)
from devport.syntax.tree import function_of, module_of, parent
from devport_codemods.analysis.devices.copies import Need
from devport_codemods.analysis.devices.receivers import Receiver
from devport_codemods.analysis.model import SemanticModel, Target
from devport_codemods.analysis.syntax import has_call
from devport_codemods.analysis.values.domain import CPU, is_gpu_device
from devport_codemods.analysis.values.literals import written_down
from devport_codemods.data.torch_api import called, called_in_cuda, full_name, is_torch, words
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.fixes.device_style import DeviceStyle
from devport_codemods.rules.base.device import DeviceRule
from devport_codemods.templates import accelerator_helpers, device_helpers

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
    suggestion = "Use `.to(device)`, with a device that falls back on the CPU."
    precondition = (
        "The receiver's `cuda()` and `to()` are PyTorch's, as its origin and the classes of the"
        " project show. Where that is in doubt, `cuda()` is still what a GPU calls. `copy=` is"
        " added only under the conditions of DP105."
    )
    names = words("cuda")
    node_types = (ast.Attribute,)

    def check(self, node: ast.Attribute) -> Iterator[Hazard]:
        if self.model.qualified_name(node) in UNBOUND:
            is_only_named = isinstance(parent(node), ast.Tuple | ast.Assign)
            if not is_only_named and self.runs(node):
                yield self.hazard(node, MESSAGE, lambda builder: _unbound(builder, node))
        elif node.attr == "cuda" and (call := call_of(node)) and not is_torch(node):
            yield from self._check_call(call, node.value) if self._fails(call) else ()

    def _fails(self, call: ast.Call) -> bool:
        """Not in a function that tells torch's `cuda` from others and asks for a GPU."""
        if not self.runs(call):
            return False
        module, function = module_of(call), function_of(call)
        mentions = module.mentions("cuda", function) if function else ()
        named = map(self.model.qualified_name, mentions)
        return not (set(UNBOUND) <= set(named) and module.mentions("is_available", function))

    def _check_call(self, call: ast.Call, receiver: ast.expr) -> Iterator[Hazard]:
        kind = self.model.receivers.classify(call, receiver)
        if kind is Receiver.STORAGE:
            message = "`storage.cuda()` raises without a GPU; return the storage as it is there"
            yield self.hazard(call, message, lambda p: _restored(p, call, receiver))
        elif kind is Receiver.TORCH and not has_unpacking(call):
            yield self.hazard(call, MESSAGE, lambda builder: self._to(builder, call, receiver))
        elif kind is not Receiver.OTHER:
            is_idle = self.model.receivers.can_be_left_out(call)
            yield self.hazard(call, MESSAGE, lambda p: _keep_call(p, call, receiver, is_idle))

    def _to(
        self, builder: DeviceFixBuilder, call: ast.Call, receiver: ast.expr
    ) -> Edit | list[Edit]:
        lost = self.model.copies.lost_at(call)
        # In any other case DP105 says what is left to do, once the call is `to`.
        keeps_copy = lost is not None and lost.need is Need.CERTAIN and lost.is_tensor
        gpu = argument(call, "device", 0) or argument(call, "device_id")
        is_plain = not lost and b"#" not in module_of(call).source.of(call)
        if is_plain and (builder.keeps_moves or (gpu and builder.is_closed)):
            return _keep_call(builder, call, receiver, is_idle=True)
        copy = (("copy", f"not {builder.has_gpu()}"),) if keeps_copy else ()
        if gpu is None:
            is_asked_for = not builder.is_scripted and self.model.is_chosen_by_name(call)
            device = builder.usable('"cuda"') if is_asked_for else builder.device()
            return EditCall(call, "to", prepend=device, append=copy)
        keywords = dict(zip(call.args[1:], ("non_blocking", "memory_format"), strict=False))
        values = {} if self._falls_back(gpu) else {gpu: _destination(builder, gpu, self.model)}
        return EditCall(call, "to", append=copy, values=values, keywords={**keywords, gpu: ""})

    def _falls_back(self, device: ast.expr) -> bool:
        """Whether the argument, once ported, is itself the CPU where there is no GPU."""

        if not isinstance(device, ast.Name | ast.Attribute):
            return False
        roots = self.model.origins(device, Target.BEFORE_FIXES)
        others = (root for root in roots if called(root) != "torch.device")
        is_written = all(is_gpu_device(written_down(root)) for root in others)
        is_cpu = is_written and self.model.value_of(device).options <= {"cpu", CPU}
        return bool(roots) and (is_cpu or self.model.indices.come_fixed(device))


def _destination(builder: DeviceFixBuilder, gpu: ast.expr, model: SemanticModel) -> str:
    if called_in_cuda(gpu) == "current_device" or text_of(gpu) == "cuda" or is_constant(gpu, None):
        return builder.device()
    match gpu:
        case ast.Call(func=ast.Attribute(value=tensor, attr="get_device"), args=[]):
            if not is_self(tensor) and not full_name(tensor):
                return f"{quote(tensor)}.device"
    if builder.target in ("cpu", "auto") and not builder.is_scripted and model.is_requested(gpu):
        usable = builder.usable(quote(gpu))  # it says on stderr when it falls back
        if not model.may_be_none(gpu):
            return usable
        return builder.device(gpu).replace(quote(gpu), usable)
    return builder.device(gpu)


def _restored(builder: DeviceFixBuilder, call: ast.Call, storage: ast.expr) -> Edit:
    if builder.target != "auto":
        return builder.otherwise(call, quote(storage))
    restore = f"{builder.torch}.serialization.default_restore_location"
    return builder.otherwise(call, f"{restore}({quote(storage)}, {builder.fallback()})")


def _keep_call(
    builder: DeviceFixBuilder, call: ast.Call, receiver: ast.expr, is_idle: bool
) -> Edit | list[Edit]:
    """Where `.to(device)` might not do the same, `.cuda()` itself is still called on a GPU."""
    arguments = ", ".join([quote(receiver), *quoted_arguments(call)])
    if builder.target == "auto" and called_word(receiver) == "super":
        return builder.otherwise(call, f"{quote(receiver)}.to({builder.device()})")
    if builder.target == "auto":
        return Replace(call, f"{builder.helper(accelerator_helpers.TO_ACCELERATOR)}({arguments})")
    if builder.is_scripted or builder.target != "cpu":
        raise CannotFix("the receiver may have a `cuda()` or a `to()` of its own")
    if called_word(receiver) == "super":
        return builder.otherwise(call, "self")
    is_short = not has_call(receiver)
    if is_idle and (builder.is_closed or (is_short and not builder.keeps_moves)):
        if is_short and isinstance(parent(call), ast.Expr):
            return builder.only_with_gpu(call)
        return builder.otherwise(call, quote(receiver))
    to_gpu = builder.helper(device_helpers.TO_GPU)
    return [Replace(call, f"{to_gpu}({arguments})"), Mark(DeviceStyle.TO_GPU)]


def _unbound(builder: DeviceFixBuilder, method: ast.Attribute) -> Edit:
    return builder.otherwise(method, f"(lambda value, *_, **__: value.to({builder.fallback()}))")
