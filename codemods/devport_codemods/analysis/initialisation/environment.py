"""Where a program may change a variable that the GPU's driver reads when it starts."""

import ast
import re
from collections.abc import Iterator

from devport.index.project import FileSet
from devport.index.symbols import Symbols
from devport.semantic.bindings import assigned_targets, assigned_value
from devport.semantic.names import (
    call_of,
    call_taking,
    called_word,
    nodes_beside,
    qualified,
    text_of,
)
from devport.semantic.summary import READING_METHODS, Role
from devport.syntax.tree import Module, dotted, last_identifier, module_of, parent, scope_of, walk
from devport_codemods.data.torch_api import words

PREFIXES = ("CUDA_", "HIP_", "ROCR_")
VARIABLE = rf"(?:{'|'.join(PREFIXES)})(?!HOME|PATH|ROOT|ARCH|VERSION)[A-Z_]+"
SETTERS = words("putenv unsetenv setenv delenv")
# These read variables from a file, or choose a free GPU.
LOADERS = words("load_dotenv read_dotenv read_env setup_root setGPU autocvd grab_gpus")
MAGIC = rf"%(?:dotenv|(?:set_)?env +(?:{VARIABLE}|[${{]))"
ENVIRONMENTS = ("environ", "environb")


def files_that_may_write(program: FileSet) -> list[str]:
    magics = program.mentioning("%env", "%set_env", "%dotenv", role=Role.TEXT)
    in_code = program.mentioning("environb", *SETTERS, *LOADERS, role=Role.ANY)
    naming = set(program.matching(f".*{VARIABLE}.*", Role.ANY))
    by_key = naming.intersection(program.mentioning("environ"))
    changing = program.mentioning("environ", role=Role.CHANGED | Role.TEXT)
    return sorted({*magics, *in_code, *by_key, *changing})


def writes(symbols: Symbols, module: Module) -> Iterator[ast.AST]:
    magics = (line for line, text in module.source.magics() if re.search(MAGIC, text))
    yield from module.statements_on(magics)
    for node in nodes_beside(module, sorted({*ENVIRONMENTS, *SETTERS, *LOADERS})):
        word = last_identifier(node).rpartition(".")[2]
        if word in ENVIRONMENTS:
            yield from (name for name in _under_any_name(node) if _is_written(name, symbols))
        elif word == "setGPU" or (called_word(node) == "exec" and _names_environment(node)):
            yield node
        elif word in SETTERS or word in LOADERS:
            calls = filter(None, map(call_of, _under_any_name(node)))
            yield from (c for c in calls if word in LOADERS or _may_be_variable(*c.args[:1]))


def _names_environment(call: ast.AST) -> bool:
    """Also in a string, which `exec` runs."""
    return any("environ" in last_identifier(node) for node in walk(call))


def _under_any_name(node: ast.AST) -> list[ast.AST]:
    node = parent(node) if called_word(parent(node)) == "getattr" and text_of(node) else node
    names = [getattr(node, "asname", None), *map(last_identifier, assigned_targets(node))]
    module = module_of(node)
    return [node, *(mention for name in names if name for mention in module.mentions(name))]


def _is_written(environment: ast.AST, symbols: Symbols) -> bool:
    match holder := parent(environment):
        case ast.Subscript(value=value, slice=key, ctx=ctx) if value is environment:
            return not isinstance(ctx, ast.Load) and _may_be_variable(key)
        case ast.AugAssign(target=target, value=value) if target is environment:
            return _may_hold_variable(value)
        case ast.Attribute(attr="update") if call := call_of(holder):
            return any(map(_may_hold_variable, [*call.args, *call.keywords]))
        case ast.Attribute(attr=method):
            call = call_of(holder)
            is_reading = method in READING_METHODS
            return not is_reading and _may_be_variable(*(call.args[:1] if call else ()))
    if not (taken := call_taking(environment)):
        return False
    call = taken[0]
    if dotted(call.func).endswith("patch.dict"):
        return any(map(_may_hold_variable, [*call.args[1:], *call.keywords]))
    return called_word(call) == "setitem" or bool(symbols.callees(call, guess=False))


def _may_hold_variable(mapping: ast.AST) -> bool:
    match mapping:
        case ast.keyword(arg=name, value=value):
            return bool(re.fullmatch(VARIABLE, name)) if name else _may_hold_variable(value)
        case ast.Dict(keys=keys):
            return any(map(_may_be_variable, keys))
        case ast.Call(args=items, keywords=named) if qualified(mapping.func) == "dict":
            return any(map(_may_hold_variable, [*items, *named]))
    return True


def _may_be_variable(key: ast.AST | None = None) -> bool:
    match key:
        case ast.Constant(value=value):
            return bool(re.search(VARIABLE, str(value)))
        case ast.JoinedStr(values=[first, *_]) | ast.BinOp(left=first):
            start = text_of(first).partition("%")[0]
            return any(prefix.startswith(start) or start.startswith(prefix) for prefix in PREFIXES)
        case ast.Name(id=name) if bindings := scope_of(key).lookup(name):
            values = [value for binding in bindings for value in _values_of(binding)]
            return any(not isinstance(v, ast.Constant) or _may_be_variable(v) for v in values)
    return True


def _values_of(binding: ast.AST) -> list[ast.expr | None]:
    match parent(binding):
        case ast.For(iter=ast.Tuple(elts=items) | ast.List(elts=items)):
            return list(items)
    return [assigned_value(binding)]
