"""Questions about the tree that need no knowledge of the project."""

import ast
from collections.abc import Iterable, Iterator

from devport.semantic.names import call_taking, imported_name
from devport.syntax.tree import Function, N, T, parent, scope_of, walk


def of_type(kind: type[T], nodes: Iterable[object]) -> Iterator[T]:
    return (node for node in nodes if isinstance(node, kind))


def find(kind: type[N], *roots: ast.AST) -> Iterator[N]:
    return of_type(kind, walk(*roots))


def functions_among(nodes: Iterable[object]) -> Iterator[Function]:
    return (node for node in nodes if isinstance(node, Function))


def reads_among(nodes: Iterable[ast.AST]) -> Iterator[ast.Name]:
    return filter(is_loaded, of_type(ast.Name, nodes))


def lookup(node: ast.AST) -> list[ast.AST]:
    """All the bindings of a name. Any other node has none."""
    return scope_of(node).lookup(node.id) if isinstance(node, ast.Name) else []


def full_name_of(alias: ast.alias) -> str:
    """`a.b` for `import a.b`, although that binds only `a`."""
    return alias.name if isinstance(parent(alias), ast.Import) else imported_name(alias)


def arguments_of(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def call_given(value: ast.AST) -> ast.Call | None:
    """The call to which `value` is an argument."""
    taken = call_taking(value)
    return taken and taken[0]


def entries_of(record: ast.Dict) -> Iterator[tuple[ast.expr | None, ast.expr]]:
    return zip(record.keys, record.values, strict=True)


def is_same(first: ast.AST, second: ast.AST) -> bool:
    """Whether they are written alike."""
    return type(first) is type(second) and ast.dump(first) == ast.dump(second)


def has_call(node: ast.AST) -> bool:
    return any(find(ast.Call, node))


def is_loaded(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Load)


def is_stored(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)


def is_test(node: ast.AST) -> bool:
    """Whether it is the whole test of an `if`, a `while` or an `assert`."""
    return getattr(parent(node), "test", None) is node


def is_elif(statement: ast.AST) -> bool:
    """Unlike an `if` under `else:`, it is not indented."""
    outer = parent(statement)
    is_alone = isinstance(outer, ast.If) and outer.orelse == [statement]
    return is_alone and isinstance(statement, ast.If) and statement.col_offset == outer.col_offset
