"""What a project saves with `torch.save`, and which of those files a load may read."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from devport.semantic.bindings import assigned_value, bindings_of
from devport.semantic.calls import passed_to
from devport.semantic.names import argument, called_word, calls_to, qualified, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import Function, last_identifier, module_of, parent, walk
from devport_codemods.analysis.syntax import find, functions_among, is_stored, of_type
from devport_codemods.analysis.types.inference import Inference
from devport_codemods.analysis.types.sources import calls_of
from devport_codemods.analysis.types.types import ARRAY, OBJECT
from devport_codemods.analysis.types.uses import final_uses, method_called_on, reads_of
from devport_codemods.data.torch_api import called

NAMESPACE, NUMPY = "argparse.Namespace", "numpy"
MAKE_NAMESPACES = ("parse_args", "Namespace")
OF_MODELS = ("eval", "train", "parameters", "state_dict")
MAX_VALUES = 300
NUMPY_SCALARS = ("mean", "sum", "max", "min", "average", "median", "std", "get_state")


class Save(NamedTuple):
    """It holds no nodes, so that it can be kept for the whole project."""

    keys: frozenset[str]
    names: frozenset[str]  # the strings and the variables that make up its path
    classes: frozenset[str]  # what it holds besides tensors and plain data


def saves_in_project(inference: Inference) -> list[Save]:
    project = inference.symbols.project

    def read() -> Iterator[Save]:
        with_torch = set(project.everything.mentioning("torch"))
        saving = project.everything.mentioning("save", role=Role.CALLED)
        for module in project.modules(path for path in saving if path in with_torch):
            for node in calls_to(module, "save"):
                if called(node) == "torch.save" and (saved := argument(node, "obj", 0)):
                    yield _save(saved, argument(node, "f", 1), inference)

    return project.fact(Save, lambda: list(read()))


def read_by(load: ast.Call, saves: list[Save]) -> list[Save]:
    """By the keys that are looked up in the result, or else by how the path is written."""
    keys = {key for use in final_uses(load) if (key := _key_read(use))}
    if keys:
        return [save for save in saves if len(keys & save.keys) * 2 > len(keys)]
    names = _names_in(argument(load, "f", 0))
    return [save for save in saves if names & save.names]


def holds_only_weights(load: ast.Call) -> bool:
    uses = list(final_uses(load))
    return bool(uses) and all(called_word(parent(use)) == "load_state_dict" for use in uses)


def is_used_as_object(load: ast.Call) -> bool:
    methods = (method_called_on(use) for use in final_uses(load))
    return any(word in OF_MODELS for word, _ in filter(None, methods))


def _key_read(use: ast.expr) -> str:
    holder, (word, call) = parent(use), method_called_on(use) or ("", None)
    if call and word in ("get", "pop"):
        return text_of(argument(call, None, 0))
    return text_of(holder.slice) if isinstance(holder, ast.Subscript) else ""


def _names_in(path: ast.expr | None) -> frozenset[str]:
    if path is None:
        return frozenset()
    strings = [text for node in walk(path) if len(text := text_of(node)) > 4]
    for name in find(ast.Name, path):
        for holder in map(parent, bindings_of(name)[0]):
            if isinstance(holder, ast.withitem):
                return _names_in(argument(holder.context_expr, "file", 0))
    return frozenset(strings or [ast.unparse(path)]) - {"f", "path", "filename"}


def _save(saved: ast.expr, path: ast.expr | None, inference: Inference) -> Save:
    values, keys, classes = [saved], set[str](), set[str]()
    for value in values:
        if isinstance(value, ast.Dict):
            keys.update(map(text_of, value.keys))
        elif called_word(value) == "dict" and isinstance(value, ast.Call):
            keys.update(keyword.arg or "" for keyword in value.keywords)
        elif isinstance(parent(value), ast.Assign):
            keys.update(map(last_identifier, of_type(ast.Subscript, parent(value).targets)))
        classes.update(_classes_of(value, inference))
        if len(values) < MAX_VALUES:
            values += [part for part in _parts_of(value, inference) if part not in values]
    return Save(frozenset(keys - {""}), _names_in(path), frozenset(classes))


def _classes_of(value: ast.expr, inference: Inference) -> Iterator[str]:
    if not isinstance(value, ast.Call):
        return
    if called_word(value) in MAKE_NAMESPACES and not inference.symbols.declarations(value.func):
        yield NAMESPACE
    elif called(value).startswith("numpy.") and called_word(value) in NUMPY_SCALARS:
        yield NUMPY
    else:
        for type_ in inference.from_text(value):
            if type_.kind == ARRAY:
                yield NUMPY
            elif type_.kind == OBJECT:
                yield last_identifier(type_.origin) or type_.name


def _parts_of(value: ast.expr, inference: Inference) -> Iterator[ast.expr]:
    """What it holds, or what it may be."""
    symbols = inference.symbols
    match value:
        case ast.Dict(values=parts) | ast.List(elts=parts) | ast.Tuple(elts=parts):
            yield from parts
        case ast.IfExp(body=body, orelse=other):
            yield from (body, other)
        case ast.Call(func=ast.Name(id="dict"), keywords=keywords):
            yield from (keyword.value for keyword in keywords)
        case ast.Call(func=callee):
            for function in functions_among(symbols.declarations(callee)):
                yield from (node.value for node in find(ast.Return, function) if node.value)
        case ast.Attribute(value=ast.Name(id="self"), attr=word):
            stores = of_type(ast.Attribute, module_of(value).mentions(word))
            yield from filter(None, map(assigned_value, filter(is_stored, stores)))
        case ast.Name() if not qualified(value):
            for binding in bindings_of(value)[0]:
                yield from _given_to(binding, inference)


def _given_to(binding: ast.AST, inference: Inference) -> Iterator[ast.expr]:
    if isinstance(binding, ast.arg) and isinstance(function := parent(parent(binding)), Function):
        calls = calls_of(function, inference.symbols) or []
        yield from filter(None, (passed_to(binding, call) for call in calls))
    yield from filter(None, [assigned_value(binding)])
    for read in reads_of(binding):
        holder = parent(read)
        if isinstance(holder, ast.Subscript) and isinstance(holder.ctx, ast.Store):
            yield from filter(None, [assigned_value(holder)])
