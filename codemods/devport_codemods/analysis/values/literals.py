"""The ways of writing down a GPU, its backend or one of its tensor types."""

import ast

from devport.semantic.names import argument, method_of, text_of
from devport.syntax.tree import parent, scope_of
from devport_codemods.analysis.values.domain import CUDA, is_gpu_backend, is_gpu_device, is_gpu_type
from devport_codemods.data.torch_api import LEGACY_TYPE, called, full_name


def written_down(node: ast.AST) -> object | None:
    """The value of a literal that needs a GPU; an index that is computed becomes `?`."""
    if isinstance(node, ast.Name | ast.Attribute):
        return _by_name(node)
    if called(node) == "torch.device":
        return CUDA if _has_separate_index(node) else None
    if text := text_of(node):
        if called(parent(node)) == "torch.device" and _has_separate_index(parent(node)):
            return None
        is_whole = is_gpu_device(text) and not text.endswith(":") and not {"%", "{"} & set(text)
        is_part = isinstance(parent(node), ast.JoinedStr)
        return (
            text
            if not is_part and (is_whole or is_gpu_backend(text) or is_gpu_type(text))
            else None
        )
    return "cuda:?" if _opening(node).startswith("cuda:") and not _is_continued(node) else None


def _by_name(node: ast.Name | ast.Attribute) -> str | None:
    name = full_name(node)
    if not isinstance(node.ctx, ast.Load) or not name.startswith("torch."):
        return None
    bindings = scope_of(node).lookup(node.id) if isinstance(node, ast.Name) else []
    if any(isinstance(binding, ast.Name) for binding in bindings):
        return None  # a variable, whose value was written down elsewhere
    if name.endswith("Backend.NCCL"):
        return "nccl"
    return name if LEGACY_TYPE.fullmatch(name) and name.endswith("Tensor") else None


def _has_separate_index(call: ast.AST) -> bool:
    assert isinstance(call, ast.Call)
    return text_of(argument(call, "type", 0)) == "cuda" and bool(argument(call, "index", 1))


def _opening(node: ast.AST) -> str:
    """The text that a string built by `+`, `%`, `format` or an f-string starts with."""
    while True:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mod):
            node = node.left
        elif (method := method_of(node)) and method[1] == "format":
            node = method[0]
        elif isinstance(node, ast.JoinedStr) and node.values:
            node = node.values[0]
        else:
            return "" if " " in text_of(node) else text_of(node)


def _is_continued(node: ast.AST) -> bool:
    return isinstance(parent(node), ast.BinOp) and parent(node).left is node
