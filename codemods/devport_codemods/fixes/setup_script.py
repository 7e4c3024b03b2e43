"""Leaving the CUDA extensions out of a `setup.py` where they cannot be built."""

import ast
from collections.abc import Iterator

from devport.errors import CannotFix
from devport.fixing.edits import Edit, Replace, Wrap, quote, stands_alone
from devport.semantic.exits import fails
from devport.semantic.names import called_word, qualified, text_of
from devport.syntax.tree import (
    ancestors,
    function_of,
    last_identifier,
    module_of,
    parent,
    statement_of,
    top_statement_of,
    walk,
)
from devport_codemods.analysis.syntax import is_stored, of_type
from devport_codemods.fixes.device_builder import DeviceFixBuilder

OTHER_EXTENSIONS = ("Extension", "CppExtension", "Pybind11Extension", "cythonize")
ACCEPT_NONE = ("print", "str", "bool", "format", "isinstance")


def can_build(builder: DeviceFixBuilder) -> str:
    """An image is often built where there is a compiler, but no GPU."""
    home = builder.imported("torch.utils.cpp_extension.CUDA_HOME")
    return f"{home} or {builder.torch}.version.hip or {builder.has_gpu()}"


def without_extension(extension: ast.Call, builder: DeviceFixBuilder) -> Edit:
    holder, statement, check = parent(extension), statement_of(extension), can_build(builder)
    items = getattr(holder, "elts", [])
    others = [item for item in items if called_word(item) != "CUDAExtension"]
    if isinstance(holder, ast.List | ast.ListComp) and not others:
        return Replace(holder, f"{quote(holder)} if {check} else []")
    if isinstance(holder, ast.List) and not any(of_type(ast.Starred, others)):
        kept = ", ".join(map(quote, others))
        own = ", ".join(quote(item) for item in items if item not in others)
        return Replace(holder, f"[{kept}] + ([{own}] if {check} else [])")
    if called_word(holder) == "append" and parent(holder) is statement and stands_alone(statement):
        return Wrap(statement, f"if {check}:\n    ...")
    raise CannotFix("its list of extensions cannot be told")


def without_any_extension(extension: ast.Call, builder: DeviceFixBuilder) -> list[Edit]:
    """For one that gets into `ext_modules` by a variable or a function, where there is no other."""
    module = module_of(extension)
    lists = [keyword.value for keyword in of_type(ast.keyword, module.mentions("ext_modules"))]
    names = (qualified(node).rpartition(".")[2] for node in walk(module.tree))
    others = (name for name in names if name in OTHER_EXTENSIONS)
    is_sole = len(lists) == 1 and not any(others)
    if not is_sole or (function_of(extension) and isinstance(lists[0], ast.Name)):
        raise CannotFix("its list of extensions cannot be told")
    check = can_build(builder)
    edits: list[Edit] = [Replace(lists[0], f"{quote(lists[0])} if {check} else []")]
    if not function_of(extension):
        edits.append(Replace(extension, f"{quote(extension)} if {check} else None"))
    return edits


def needs_of_the_toolkit(script: ast.Module) -> Iterator[ast.expr]:
    """The reads of `CUDA_HOME` at the top level that fail without it, outside an extension."""
    for node in walk(*(top for top in script.body if not isinstance(top, ast.FunctionDef))):
        if isinstance(node, ast.Subscript) and text_of(node.slice) == "CUDA_HOME":
            is_need = isinstance(node.ctx, ast.Load) and last_identifier(node.value) == "environ"
        elif isinstance(node, ast.Name | ast.Attribute) and last_identifier(node) == "CUDA_HOME":
            holder, top = parent(node), top_statement_of(node)
            is_passed = isinstance(holder, ast.Call) and called_word(holder) not in ACCEPT_NONE
            stops = isinstance(top, ast.If) and not top.orelse and fails(top.body[-1])
            is_need = is_passed or isinstance(holder, ast.BinOp) or (stops and _is_asked(node, top))
        else:
            continue
        if is_need and not _is_in_extension(node):
            yield node


def only_with_toolkit(need: ast.expr, builder: DeviceFixBuilder) -> Edit:
    """Its whole statement, if what that alone defines serves only the extensions."""
    top, module = top_statement_of(need), module_of(need)
    if isinstance(top, ast.If) and _is_asked(need, top):
        return Replace(top.test, f"{quote(top.test)} and {builder.has_gpu()}")
    inside = set(walk(top))
    stored = {name.id for name in of_type(ast.Name, inside) if is_stored(name)}
    new = [word for word in stored if inside.issuperset(module.scope.bindings.get(word, []))]
    reads = (name for word in new for name in of_type(ast.Name, module.mentions(word)))
    is_needed = any(read not in inside and not _is_in_extension(read) for read in reads)
    if is_needed or "setup" in map(called_word, inside) or not stands_alone(top):
        raise CannotFix("the rest of the script needs what it defines")
    return Wrap(top, f"if {can_build(builder)}:\n    ...")


def _is_asked(home: ast.expr, choice: ast.stmt) -> bool:
    match getattr(choice, "test", None):
        case ast.Compare(asked, [ast.Is()], [ast.Constant(None)]):
            return asked is home
        case ast.UnaryOp(ast.Not(), ast.Name() as asked):
            return asked is home
    return False


def _is_in_extension(node: ast.AST) -> bool:
    return "CUDAExtension" in map(called_word, ancestors(node))
