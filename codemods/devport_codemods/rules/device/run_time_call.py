import ast
import re
from collections.abc import Iterator
from functools import partial

from devport.errors import CannotFix
from devport.fixing.edits import Edit, EditCall, Prepend, Replace, Wrap, quote, stands_alone
from devport.rule import Hazard
from devport.semantic.bindings import assigned_targets
from devport.semantic.branches import loops_around
from devport.semantic.names import argument, call_taking, called_word, text_of
from devport.syntax.magics import is_shown
from devport.syntax.tree import last_identifier, module_of, parent, statement_of
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.syntax import of_type
from devport_codemods.analysis.taint.sinks import is_index_slot, takes_device
from devport_codemods.data.torch_api import (
    COMMANDS,
    CONTEXTS,
    PROPERTIES,
    QUERIES,
    called,
    called_in_cuda,
    in_cuda,
    words,
)
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.fixes.pins import pins_before
from devport_codemods.rules.base.device import DeviceRule
from devport_codemods.templates import device_helpers
from devport_codemods.templates.accelerator_helpers import SYNCHRONIZE

MEMORY_FIGURE = re.compile(r"(max_)?memory_(allocated|cached|reserved)")


class RunTimeCall(DeviceRule):
    """A call of the CUDA run time raises without a GPU.

    One that is made for its effect, such as `set_device` or `synchronize`, is guarded.

    ```diff
    -torch.cuda.synchronize()
    +if torch.cuda.is_available():
    +    torch.cuda.synchronize()
    ```

    If the GPU for `set_device` or `torch.cuda.device` comes from the user, the CPU's branch says
    that there is none.

    One that is asked for an answer gets a fallback of the same type: the name is `"cpu"`, the
    capability `(0, 0)`, and the random state the CPU's. The memory is 0 where it is only printed or
    compared. Where a size is computed from it, it is 8 GiB, or more if the size would round to 0.

    `is_bf16_supported()` raises only on older torch, and is guarded if the project allows that.
    """

    code = "DP401"
    name = "run-time-call"
    suggestion = "Make the call only if `torch.cuda.is_available()`."
    precondition = (
        "The call is `torch.cuda`'s, as the imports show. On a GPU it is still made, with the same "
        "arguments."
    )
    names = words("cuda fork_rng")
    node_types = (ast.Call, ast.Attribute)

    def check(self, node: ast.Call | ast.Attribute) -> Iterator[Hazard]:
        if isinstance(node, ast.Attribute):
            if in_cuda(node) in COMMANDS and _is_handed_over(node) and self.runs(node):
                yield self.hazard(node, _message(in_cuda(node)), partial(_do_nothing, node))
        elif gpus := _forked_gpus(node):
            if self.runs(node):
                message = "`fork_rng` raises if it is given a GPU that is not there; pass it none"
                yield self.hazard(gpus, message, lambda builder: builder.otherwise(gpus, "[]"))
        elif self._raises(node, name := called_in_cuda(node)) and self.runs(node):
            yield self.hazard(node, _message(name), lambda p: self._fix(p, node, name))

    def _raises(self, call: ast.Call, name: str) -> bool:
        if name in ("device", "set_device") and (index := argument(call, "device", 0)):
            options = self.model.value_of(index).options
            return not options or not all(type(option) is int and option < 0 for option in options)
        if name == "is_bf16_supported":
            return pins_before(self.context, "torch 2.5")
        return name in COMMANDS or name in QUERIES or name in CONTEXTS

    def _fix(self, builder: DeviceFixBuilder, call: ast.Call, name: str) -> Edit | list[Edit]:
        if name == "synchronize" and builder.target == "auto":
            return Replace(call.func, builder.helper(SYNCHRONIZE))
        if name == "is_bf16_supported":
            return Replace(call, f"{builder.has_gpu()} and {quote(call)}")
        if name == "nvtx.range":
            return Replace(call.func, builder.helper(device_helpers.NVTX_RANGE))
        if name == "device" and (index := argument(call, "device", 0)):
            edit = EditCall(call, values={index: f"{quote(index)} if {builder.has_gpu()} else -1"})
            if not isinstance(parent(call), ast.withitem) or not self._ignores_request(call):
                return edit
            notice = f"if not {builder.has_gpu()}:\n    {_notice(builder)}"
            return [Prepend(statement_of(call), notice), edit]
        if name in CONTEXTS:
            return builder.otherwise(call, f"{builder.imported('contextlib')}.suppress()")
        holder = parent(call)
        if name == "current_device" and MEMORY_FIGURE.fullmatch(called_in_cuda(holder)):
            return builder.otherwise(holder, "0")  # old versions raise for any index
        is_unused = isinstance(holder, ast.Expr) and not is_shown(holder, module_of(call).source)
        if name == "set_device" and is_unused and self._ignores_request(call):
            return Wrap(holder, f"if {builder.has_gpu()}:\n    ...\nelse:\n    {_notice(builder)}")
        if name in COMMANDS or is_unused:
            return builder.only_with_gpu(call, starts_cuda=not name.startswith("nvtx"))
        if name == "get_device_properties":
            return self._properties(builder, call)
        if name == "current_device" and self._is_device(call):
            return builder.otherwise(call, builder.fallback())
        if name == "mem_get_info":
            size = self.model.memory_without_gpu(call)
            return builder.otherwise(call, f"({size}, {size})")
        return builder.otherwise(call, QUERIES[name].format(torch=builder.torch))

    def _ignores_request(self, call: ast.Call) -> bool:
        """Whether the user chose this GPU, and the call is made just once."""
        gpu, statement = argument(call, "device", 0), statement_of(call)
        is_once = stands_alone(statement) and not loops_around(call)
        is_for_cpu = not self.model.has_accelerator
        return is_once and is_for_cpu and gpu is not None and self.model.is_requested(gpu)

    def _is_device(self, call: ast.Call) -> bool:
        """As opposed to a number."""
        uses = self.model.uses(call)
        if any(is_index_slot(use) or takes_device(self.model.symbols, use) for use in uses):
            return True
        names = map(last_identifier, [*assigned_targets(call), *uses])
        is_named = any(map(heuristics.holds_a_device, names))
        return is_named and not any(isinstance(parent(u), ast.BinOp | ast.Compare) for u in uses)

    def _properties(self, builder: DeviceFixBuilder, call: ast.Call) -> Edit:
        values = PROPERTIES | {"total_memory": self.model.memory_without_gpu(call)}
        if isinstance(field := parent(call), ast.Attribute) and field.attr in values:
            return builder.otherwise(field, values[field.attr])
        readers = (parent(use) for use in self.model.uses(call))
        if unknown := {r.attr for r in readers if isinstance(r, ast.Attribute)} - set(values):
            raise CannotFix(f"the CPU has no `{min(unknown)}`")
        fields = ", ".join(f"{key}={value}" for key, value in values.items())
        return builder.otherwise(call, f"{builder.imported('types')}.SimpleNamespace({fields})")


def _notice(builder: DeviceFixBuilder) -> str:
    return f'{builder.imported("sys")}.stderr.write("There is no GPU; using the CPU.\\n")'


def _message(name: str) -> str:
    return f"`torch.cuda.{name}()` raises without a GPU; call it only if there is one"


def _is_handed_over(function: ast.Attribute) -> bool:
    """`timer(sync=torch.cuda.synchronize)`: someone else makes the call."""
    if taken := call_taking(function):
        return not called_word(taken[0]).endswith(("attr", "patch", "object"))
    return any(of_type(ast.Attribute, assigned_targets(function)))


def _do_nothing(function: ast.Attribute, builder: DeviceFixBuilder) -> Edit:
    if in_cuda(function) == "synchronize" and builder.target == "auto":
        return Replace(function, builder.helper(SYNCHRONIZE))
    return builder.otherwise(function, "(lambda *_, **__: None)", starts_cuda=False)


def _forked_gpus(call: ast.Call) -> ast.expr | None:
    gpus, kind = argument(call, "devices", 0), text_of(argument(call, "device_type"))
    is_fork = called(call) == "torch.random.fork_rng" and kind in ("", "cuda")
    return gpus if is_fork and getattr(gpus, "elts", None) else None
