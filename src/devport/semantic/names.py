"""What a name stands for once imports and their aliases are resolved, and parts of calls."""

import ast
from collections.abc import Iterator, Sequence

from devport.syntax.tree import (
    Module,
    last_identifier,
    module_of,
    own_nodes,
    parent,
    scope_of,
    statement_of,
    walk,
)


def imported_name(alias: ast.alias) -> str:
    """The full name of what an import binds; a relative one keeps its leading dots."""
    statement = parent(alias)
    if isinstance(statement, ast.Import):
        return alias.name if alias.asname else alias.name.partition(".")[0]
    return "." * int(statement.level) + ".".join(filter(None, [statement.module, alias.name]))


def qualified(node: ast.AST, depth: int = 0) -> str:
    """`torch.nn.Linear` for `nn.Linear`; the bare name of a builtin; else nothing."""
    known = vars(node)
    if "qualified" not in known:
        known["qualified"] = _qualify(node, depth) if depth < 12 else ""
    return known["qualified"]  # type: ignore[no-any-return]


def _qualify(node: ast.AST, depth: int) -> str:
    if isinstance(node, ast.Attribute):
        base = qualified(node.value, depth + 1)
        return base and f"{base}.{node.attr}"
    if not isinstance(node, ast.Name):
        is_import = isinstance(node, ast.Call) and last_identifier(node.func) == "__import__"
        return text_of(argument(node, None, 0)).partition(".")[0] if is_import else ""
    bindings = scope_of(node).lookup(node.id)
    if not bindings:
        return node.id
    for binding in bindings[:3]:
        if isinstance(binding, ast.alias):
            return imported_name(binding)
    match bindings, parent(bindings[0]):
        case [ast.Name()], ast.Assign(value=ast.Name() | ast.Attribute() as value):
            return qualified(value, depth + 1)
    return ""


def starred_names(node: ast.AST) -> list[str]:
    """What an unbound name may stand for, given the file's `from ... import *`."""
    stars = module_of(node).star_imports
    return [imported_name(star).removesuffix("*") + qualified(node) for star in stars]


def method_of(node: ast.AST) -> tuple[ast.expr, str] | None:
    """The receiver and the method's name in `receiver.method(...)`."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.value, node.func.attr
    return None


def called_word(node: ast.AST | None) -> str:
    return last_identifier(node.func) if isinstance(node, ast.Call) else ""


def call_of(callee: ast.AST) -> ast.Call | None:
    """The call that calls this very expression."""
    call = parent(callee)
    return call if isinstance(call, ast.Call) and call.func is callee else None


def calls_to(module: Module, *words: str) -> list[ast.Call]:
    """The calls of the functions and the methods that have one of these names."""
    callees = (node for node in module.containing(*words) if last_identifier(node) in words)
    return list(filter(None, map(call_of, callees)))


def nodes_beside(module: Module, words: Sequence[str]) -> Iterator[ast.AST]:
    """All of each statement that has one of the words, or a name that is bound to one."""
    mentions = module.containing(*words)
    aliases = set(filter(None, map(_alias_of, mentions))).difference(words)
    if "*" in aliases:
        return walk(module.tree)
    mentions = module.containing(*words, *aliases) if aliases else mentions
    statements = dict.fromkeys(map(statement_of, mentions))
    return (node for statement in statements for node in own_nodes(statement))


def _alias_of(mention: ast.AST) -> str:
    if isinstance(mention, ast.alias):
        return mention.asname or mention.name
    match statement_of(mention):
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Attribute()):
            return name
    return ""


def call_taking(value: ast.AST) -> tuple[ast.Call, int | str] | None:
    """The call to which `value` is an argument, and its position or keyword."""
    holder = parent(value)
    if isinstance(holder, ast.keyword) and holder.arg and isinstance(parent(holder), ast.Call):
        return parent(holder), holder.arg
    if isinstance(holder, ast.Call) and holder.func is not value and isinstance(value, ast.expr):
        return holder, holder.args.index(value)
    return None


def argument(call: ast.AST, keyword: str | None, position: int | None = None) -> ast.expr | None:
    if not isinstance(call, ast.Call):
        return None
    for named in call.keywords:
        if keyword and named.arg == keyword:
            return named.value
    if position is None or position >= len(call.args):
        return None
    is_known = not any(isinstance(arg, ast.Starred) for arg in call.args[: position + 1])
    return call.args[position] if is_known else None


def has_unpacking(call: ast.Call) -> bool:
    starred = any(isinstance(arg, ast.Starred) for arg in call.args)
    return starred or any(keyword.arg is None for keyword in call.keywords)


def is_constant(node: ast.AST | None, value: object) -> bool:
    return (
        isinstance(node, ast.Constant) and type(node.value) is type(value) and node.value == value
    )


def text_of(node: ast.AST | None) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def is_divisor(node: ast.AST) -> bool:
    """Or a modulus, but not what is put into a string with `%`."""
    match parent(node):
        case (
            ast.BinOp(left=left, op=op, right=right)
            | ast.AugAssign(target=left, op=op, value=right)
        ):
            is_text = isinstance(left, ast.JoinedStr) or bool(text_of(left))
            return (
                right is node and isinstance(op, ast.Div | ast.FloorDiv | ast.Mod) and not is_text
            )
    return False
