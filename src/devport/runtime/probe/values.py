"""Describe the operands of the statement at which a frame failed, without running any of it."""

import ast
import sys

from .type_names import Any, FrameType, Iterator

MOST_OPERANDS = 200
KINDS = {list: "list", tuple: "tuple", set: "set", dict: "dict", slice: "slice", type(None): "none"}
LAZY = {"map": "iterator", "zip": "iterator", "filter": "iterator", "generator": "iterator"}


class _Unknown(Exception):
    pass


def operands(frame: "FrameType", nodes: "list[ast.AST]") -> "Iterator[tuple[ast.AST, object]]":
    for node in nodes[:MOST_OPERANDS]:
        if isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)):
            try:
                yield node, _describe(_look_up(node, frame))
            except Exception:
                continue


def _look_up(node: ast.AST, frame: "FrameType") -> "Any":
    if isinstance(node, ast.Name):
        return frame.f_locals[node.id] if node.id in frame.f_locals else frame.f_globals[node.id]
    if isinstance(node, ast.Attribute):
        holder = _look_up(node.value, frame)
        if isinstance(getattr(type(holder), node.attr, None), property):
            raise _Unknown
        return getattr(holder, node.attr)
    if isinstance(node, ast.Subscript):
        holder = _look_up(node.value, frame)
        key = _look_up(node.slice, frame)
        if isinstance(holder, dict):
            return dict.get(holder, key)
        if isinstance(holder, (list, tuple)) or _describe(holder)["kind"] in ("tensor", "array"):
            return holder[key]
        raise _Unknown
    if type(node).__name__ == "Index":  # around an index, before Python 3.9
        return _look_up(vars(node)["value"], frame)
    return ast.literal_eval(node)


def _describe(value: "Any") -> "dict[str, object]":
    torch, numpy, kind = sys.modules.get("torch"), sys.modules.get("numpy"), type(value)
    if torch and isinstance(value, torch.Tensor):
        return {
            "kind": "tensor",
            "dtype": str(value.dtype).rpartition(".")[2],
            "shape": list(value.shape),
            "device": value.device.type,
            "requires_grad": value.requires_grad,
        }
    if numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
        return {"kind": "array", "dtype": value.dtype.name, "shape": list(value.shape)}
    if kind in (bool, int, float):
        return {"kind": "number", "dtype": kind.__name__}
    if isinstance(value, str) or (torch and isinstance(value, torch.device)):
        return {"kind": "text", "device": str(value).partition(":")[0] == "cuda" and "cuda"}
    if kind is range or kind.__name__.endswith(("dict_keys", "dict_values", "dict_items")):
        return {"kind": "view", "class": kind.__name__}
    names = " ".join(base.__name__ for base in kind.__mro__ if base is not object)
    return {"kind": KINDS.get(kind) or LAZY.get(kind.__name__, "object"), "class": names}
