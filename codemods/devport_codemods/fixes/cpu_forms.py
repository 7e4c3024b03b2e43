"""What an expression that is written for a GPU would be on the CPU."""

import ast

from devport.errors import CannotFix
from devport.semantic.names import called_word, method_of
from devport.syntax.tree import walk
from devport_codemods.analysis.devices.copies import Need
from devport_codemods.analysis.devices.receivers import Receiver
from devport_codemods.analysis.model import SemanticModel
from devport_codemods.analysis.values.domain import is_gpu_device, is_gpu_type
from devport_codemods.analysis.values.literals import written_down
from devport_codemods.data.torch_api import called, in_cuda, is_torch

NO_FORM = "only its author knows what it should be on the CPU"


def cpu_form(value: ast.expr, model: SemanticModel) -> str:
    """The code of `value` without its moves, and with the CPU's device and tensor types."""
    if isinstance(value, ast.Call) and called_word(value) == "GradScaler" and is_torch(value.func):
        return f"{ast.unparse(value.func)}(enabled=False)"
    code = ast.unparse(_Rewriter(model).rewrite(value))
    if code == ast.unparse(value):
        raise CannotFix(NO_FORM)
    return code


class _Rewriter:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model

    def rewrite(self, node: ast.AST) -> ast.AST:
        """A new tree, as the parsed one is shared."""
        if isinstance(node, ast.Call) and (moved := self._moved_by(node)):
            return self._in_place_of(node, moved)
        if is_gpu_type(literal := written_down(node)) and is_torch(node):
            return self._tensor_type(node)
        if is_gpu_device(literal):
            if isinstance(node, ast.Call) and called(node) == "torch.device":
                return ast.Call(node.func, [ast.Constant("cpu")], [])
            return ast.Constant("cpu")
        if literal or in_cuda(node) or called_word(node) in ("half", "cuda", "pin_memory"):
            raise CannotFix(NO_FORM)
        fields = {name: self._field(value) for name, value in ast.iter_fields(node)}
        return type(node)(**fields)

    def _field(self, value: object) -> object:
        if isinstance(value, list):
            return [self._field(item) for item in value]
        is_linked = isinstance(value, ast.AST) and hasattr(value, "scope")
        return self.rewrite(value) if is_linked and isinstance(value, ast.AST) else value

    def _moved_by(self, call: ast.Call) -> ast.expr | None:
        receiver, word = method_of(call) or (None, "")
        is_to_gpu = word == "to" and len(call.args) == 1 and not call.keywords
        is_to_gpu = is_to_gpu and any(map(written_down, walk(call.args[0])))
        if receiver is None or not (word == "cuda" or is_to_gpu):
            return None
        if self._model.receivers.classify(call, receiver) is not Receiver.TORCH:
            raise CannotFix("the receiver may have a `cuda()` of its own")
        return receiver

    def _in_place_of(self, move: ast.Call, moved: ast.expr) -> ast.AST:
        same = self.rewrite(moved)
        if not (lost := self._model.copies.lost_at(move)):
            return same
        if lost.need is not Need.CERTAIN or not lost.is_tensor or not isinstance(same, ast.expr):
            raise CannotFix("the code relies on the copy that the move makes")
        return ast.Call(ast.Attribute(same, "clone"), [], [])

    def _tensor_type(self, node: ast.AST) -> ast.AST:
        match node:
            case ast.Attribute(value=ast.Attribute(value=torch, attr="cuda"), attr=name):
                return ast.Attribute(torch, name)
        raise CannotFix(NO_FORM)
