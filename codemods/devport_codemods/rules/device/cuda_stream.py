import ast
from collections.abc import Iterator
from functools import partial

from devport.errors import CannotFix
from devport.fixing.edits import Edit
from devport.rule import Hazard
from devport.semantic.names import argument, is_constant, method_of
from devport.syntax.tree import function_of, last_identifier, parent
from devport_codemods.analysis.devices.receivers import Definer
from devport_codemods.analysis.model import Target
from devport_codemods.data.torch_api import STREAMS, called_in_cuda, words
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule

STREAM_METHODS = words("wait_stream wait_event record_event synchronize query")
CONTEXTS = words("stream StreamContext")
MESSAGE = "A CUDA stream raises without a GPU; use it only if there is one"


class CudaStream(DeviceRule):
    """A CUDA stream is made or waited for.

    On the CPU all work is already in order. The stream becomes `None`, and the calls of its methods
    are guarded. So is `torch.cuda.stream(...)`, which raises on Apple silicon.

    ```diff
    -stream = torch.cuda.Stream()
    +stream = torch.cuda.Stream() if torch.cuda.is_available() else None
    ```
    """

    code = "DP403"
    name = "cuda-stream"
    suggestion = "Use `None` for the stream, and skip its methods, when there is no GPU."
    precondition = (
        "The receiver comes from `torch.cuda`, and no use of the stream needs more than `None`. A"
        " `record_stream` of the project's own class stays, and one that may be is skipped only "
        "if it is given a CUDA stream or passes its own on."
    )
    names = words("cuda record_stream wait") | STREAM_METHODS

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        method = method_of(node)
        if called_in_cuda(node) in STREAMS:
            if not self._is_in_guarded_call(node) and self.runs(node):
                yield self.hazard(node, MESSAGE, lambda builder: self._make(builder, node))
        elif called_in_cuda(node) in CONTEXTS:
            is_idle = is_constant(argument(node, "stream", 0), None)
            if (self.context.settings.device == "auto" or not is_idle) and self.runs(node):
                yield self.hazard(node, MESSAGE, partial(_only_with_gpu, node))
        elif method and self._is_stream_call(node) and self.runs(node):
            yield self.hazard(node, MESSAGE, partial(self._skip, node, method[1]))

    def _skip(self, call: ast.Call, word: str, builder: DeviceFixBuilder) -> Edit:
        if word == "record_stream" and self.model.definer_of(call) is Definer.EITHER:
            stream = argument(call, "stream", 0)
            is_passed_on = last_identifier(function_of(call)) == word
            if not is_passed_on and not (stream and self._is_stream(stream)):
                raise CannotFix("it may be the project's own `record_stream`")
        return builder.otherwise(call, "True") if word == "query" else builder.only_with_gpu(call)

    def _is_stream_call(self, call: ast.AST) -> bool:
        method = method_of(call)
        if not method or method[1] not in {*STREAM_METHODS, "record_stream", "wait"}:
            return False
        if isinstance(call, ast.Call) and method[1] == "record_stream":
            return not self.is_anothers(call) and self.model.definer_of(call) is not Definer.PROJECT
        return self._is_stream(method[0])

    def _is_stream(self, node: ast.expr) -> bool:
        """Or an event that one has recorded. A stream that is already optional counts too."""
        for root in self.model.origins(node, Target.BEFORE_FIXES):
            if called_in_cuda(root) in STREAMS or self._records_an_event(root):
                return not self._has_fallback(root)
        return False

    def _records_an_event(self, node: ast.AST) -> bool:
        method = method_of(node)
        if not isinstance(node, ast.Call) or not method or method[1] != "record_event":
            return False
        streams = self.model.origins(method[0], Target.BEFORE_FIXES)
        return any(called_in_cuda(stream) in STREAMS for stream in streams)

    @staticmethod
    def _has_fallback(stream: ast.AST) -> bool:
        choice = parent(stream)
        return isinstance(choice, ast.IfExp) and isinstance(choice.orelse, ast.Call)

    def _is_in_guarded_call(self, stream: ast.Call) -> bool:
        holder = parent(stream)
        return self._is_stream_call(parent(holder) if isinstance(holder, ast.Attribute) else holder)

    def _make(self, builder: DeviceFixBuilder, stream: ast.Call) -> Edit:
        for use in self.model.uses(stream, Target.BEFORE_FIXES):
            holder = parent(use)
            is_inspected = isinstance(holder, ast.Attribute) and holder.attr not in STREAM_METHODS
            if is_inspected or isinstance(holder, ast.withitem):
                raise CannotFix("nothing on the CPU can stand in for this use of the stream")
        return builder.otherwise(stream, "None")


def _only_with_gpu(context: ast.Call, builder: DeviceFixBuilder) -> Edit:
    return builder.otherwise(context, f"{builder.imported('contextlib')}.suppress()")
