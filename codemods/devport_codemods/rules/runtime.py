import ast
from collections.abc import Iterator

from devport.analysis.bindings import assigned_targets
from devport.analysis.names import argument, call_of, call_taking, called_word, text_of
from devport.analysis.tree import function_of, parent, word_of
from devport.errors import CannotFix
from devport.fixing.edits import Edit, EditCall, Replace, quote
from devport.rule import Hazard, Trigger
from devport_codemods import helpers
from devport_codemods.analysis.sinks import takes_device
from devport_codemods.codemod import Codemod
from devport_codemods.provider import Provider
from devport_codemods.torch_api import (
    COMMANDS,
    CONTEXTS,
    PROPERTIES,
    QUERIES,
    called,
    called_in_cuda,
    cuda_triggers,
    in_cuda,
)


class RunTimeCall(Codemod):
    """A call of the CUDA run time raises without a GPU.

    One that is made for its effect, such as `set_device` or `synchronize`, is guarded.

    ```diff
    -torch.cuda.synchronize()
    +if torch.cuda.is_available():
    +    torch.cuda.synchronize()
    ```

    One that is asked for an answer gets a stand-in of the same type: the name is `"cpu"`, the
    capability `(0, 0)`, the memory 0 (1 where it divides), and the random state the CPU's.
    """

    code = "DP401"
    name = "run-time-call"
    cure = "Make the call only if `torch.cuda.is_available()`."
    triggers = (*cuda_triggers(COMMANDS, QUERIES, CONTEXTS), Trigger("fork_rng"))
    node_types = (ast.Call, ast.Attribute)

    def check(self, node: ast.Call | ast.Attribute) -> Iterator[Hazard]:
        if isinstance(node, ast.Attribute):
            yield from self._handed_over(node)
            return
        name = called_in_cuda(node)
        if called(node) == "torch.random.fork_rng":
            devices = argument(node, "devices", 0)
            is_for_cuda = text_of(argument(node, "device_type")) in ("", "cuda")
            if (
                isinstance(devices, ast.List | ast.Tuple)
                and devices.elts
                and is_for_cuda
                and self.runs(node)
            ):
                message = "`fork_rng` raises if it is given a GPU that is not there; pass it none"
                yield self.hazard(devices, message, lambda p: p.otherwise(devices, "[]"))
        elif self._raises(node, name) and self.runs(node):
            message = f"`torch.cuda.{name}()` raises without a GPU; call it only if there is one"
            yield self.hazard(node, message, lambda provider: self._mend(provider, node, name))

    def _handed_over(self, function: ast.Attribute) -> Iterator[Hazard]:
        """`timer(sync=torch.cuda.synchronize)`: someone else makes the call."""
        taken = call_taking(function)
        is_stored = any(isinstance(each, ast.Attribute) for each in assigned_targets(function))
        is_passed = taken and not called_word(taken[0]).endswith(("attr", "patch", "object"))
        if in_cuda(function) in COMMANDS and (is_stored or is_passed) and self.runs(function):
            message = f"`torch.cuda.{in_cuda(function)}` raises without a GPU; pass it only if there is one"
            yield self.hazard(
                function, message, lambda p: p.otherwise(function, "(lambda *_, **__: None)", False)
            )

    def _raises(self, call: ast.Call, name: str) -> bool:
        if name in ("device", "set_device") and (index := argument(call, "device", 0)):
            options = self.analysis.ported.value(index).options
            return not options or not all(type(each) is int and each < 0 for each in options)
        return name in COMMANDS or name in QUERIES or name in CONTEXTS

    def _mend(self, provider: Provider, call: ast.Call, name: str) -> Edit:
        if name == "nvtx.range":
            helper = provider.helper(helpers.NVTX_RANGE)
            return Replace(call.func, helper)
        if name == "device" and (index := argument(call, "device", 0)):
            return EditCall(call, values={index: f"{quote(index)} if {provider.has_gpu()} else -1"})
        if name in CONTEXTS:
            return provider.otherwise(call, f"{provider.imported('contextlib')}.suppress()")
        if name in COMMANDS or isinstance(parent(call), ast.Expr):
            return provider.only_with_gpu(call, starts_cuda=not name.startswith("nvtx"))
        if name == "get_device_properties":
            return self._properties(provider, call)
        if name == "current_device" and self._is_device(call):
            return provider.otherwise(call, provider.fallback())
        stand_in = QUERIES[name]
        if name == "mem_get_info" and b"/" in self._surroundings(call):
            stand_in = "(1, 1)"
        return provider.otherwise(call, stand_in.format(torch=provider.torch))

    def _is_device(self, call: ast.Call) -> bool:
        is_named = any(word_of(each).lower().endswith("device") for each in assigned_targets(call))
        uses = self.holders(call)
        is_used = any(
            takes_device(self.analysis.symbols, u)
            or (called(parent(u)) == "torch.device" and parent(u).args == [u])
            for u in uses
        )
        return is_used or (
            is_named and not any(isinstance(parent(u), ast.BinOp | ast.Compare) for u in uses)
        )

    def _properties(self, provider: Provider, call: ast.Call) -> Edit:
        values = dict(PROPERTIES)
        if self._may_divide(call):
            values["total_memory"] = "1"
        if isinstance(field := parent(call), ast.Attribute) and field.attr in values:
            return provider.otherwise(field, values[field.attr])
        read = {
            word_of(parent(each))
            for each in self.holders(call)
            if isinstance(parent(each), ast.Attribute)
        }
        if unknown := read - set(values):
            raise CannotFix(f"the CPU has no `{min(unknown)}`")
        fields = ", ".join(f"{key}={value}" for key, value in values.items())
        return provider.otherwise(call, f"{provider.imported('types')}.SimpleNamespace({fields})")

    def _may_divide(self, call: ast.Call) -> bool:
        pending: list[ast.expr] = [call]
        for node in pending:
            for each in self.holders(node) if len(pending) < 20 else []:
                holder = parent(each)
                if (
                    isinstance(holder, ast.BinOp)
                    and holder.right is each
                    and isinstance(holder.op, ast.Div | ast.FloorDiv | ast.Mod)
                ):
                    return True
                if isinstance(holder, ast.BinOp | ast.Attribute) and not call_of(holder):
                    pending.append(holder)
        return False

    def _surroundings(self, call: ast.Call) -> bytes:
        function, source = function_of(call), self.context.module.source
        return source.of(function) if function else source.text
