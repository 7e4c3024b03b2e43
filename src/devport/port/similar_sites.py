"""The other places at which what a run saw must hold too, such as the evaluation loop."""

import ast
from collections.abc import Iterator

from devport.evidence import Failure
from devport.index.project import Project
from devport.semantic.bindings import assigned_value, bindings_of
from devport.semantic.branches import conditions_over
from devport.semantic.names import called_word, qualified
from devport.syntax.tree import last_identifier, module_of, parent, walk

MAX_DEPTH = 4
# These hand a value on as it is, for all that a rule asks.
TRANSPARENT = ("cuda", "cpu", "to", "detach", "contiguous")


def similar_sites(failure: Failure, project: Project) -> Iterator[Failure]:
    """The same operation on values of the same making. It is mixed if they may differ after all."""
    node = failure.node
    if not isinstance(node, ast.expr):
        return
    outline, whole = _making(node, is_exact=False), _making(node, is_exact=True)
    word = (
        called_word(node) or last_identifier(node) or last_identifier(getattr(node, "value", None))
    )
    own = module_of(node).path
    for module in project.modules(
        dict.fromkeys([own, *(project.everything.mentioning(word) if word else ())])
    ):
        for other in walk(module.tree):
            is_alike = type(other) is type(node) and other is not node
            if is_alike and _making(other, False) == outline and not _is_other_branch(node, other):
                pairs = dict(zip(walk(node), walk(other), strict=False))
                is_same = _shape(node) == _shape(other)
                seen = {pairs[e]: v for e, v in failure.values.items() if e in pairs and is_same}
                is_mixed = failure.is_mixed or _making(other, is_exact=True) != whole
                yield failure._replace(node=other, values=seen, is_mixed=is_mixed)


def _shape(node: ast.AST) -> list[type]:
    return list(map(type, walk(node)))


def _is_other_branch(node: ast.AST, other: ast.AST) -> bool:
    """The same variable under other conditions is likely to be another kind of value."""
    ours, theirs = (
        {b for part in walk(n) if isinstance(part, ast.Name) for b in bindings_of(part)[0]}
        for n in (node, other)
    )
    variables = {binding for binding in ours & theirs if isinstance(binding, ast.Name)}
    first, second = (
        {
            condition
            for condition in conditions_over(n)
            if not isinstance(parent(condition.test), ast.For)
        }
        for n in (node, other)
    )
    return bool(variables) and first != second


def _making(node: ast.AST, is_exact: bool, depth: int = 0) -> object:
    """How a value is made, whatever its variables are called. Only `is_exact` follows inputs."""

    def part(child: ast.AST) -> object:
        return _making(child, is_exact, depth)

    match node:
        case ast.Name() | ast.Attribute() if qualified(node):
            return qualified(node)
        case ast.Name():
            bindings = bindings_of(node)[0] if depth < MAX_DEPTH else []
            return (
                frozenset(_bound(binding, is_exact, depth + 1) for binding in bindings) or node.id
            )
        case ast.Call(func=ast.Attribute(value=value, attr=word)) if word in TRANSPARENT and depth:
            return part(value)
        case ast.Call(func=callee, args=arguments, keywords=keywords):
            given = [*arguments, *(keyword.value for keyword in keywords)]
            is_followed = is_exact or not depth
            inputs = [part(e) if is_followed or isinstance(e, ast.Constant) else "" for e in given]
            return "call", part(callee), *inputs, *(keyword.arg for keyword in keywords)
        case ast.Constant():
            return ast.dump(node)
    parts = map(part, ast.iter_child_nodes(node))
    return type(node), getattr(node, "attr", ""), *parts


def _bound(binding: ast.AST, is_exact: bool, depth: int) -> object:
    holder = parent(binding)
    if value := assigned_value(binding):
        return _making(value, is_exact, depth)
    if isinstance(holder, ast.Tuple) and isinstance(binding, ast.expr):
        return holder.elts.index(binding), len(holder.elts), _bound(holder, is_exact, depth)
    if isinstance(holder, ast.For | ast.comprehension):
        return "item", ast.dump(binding), is_exact and _making(holder.iter, is_exact, depth)
    if isinstance(binding, ast.arg) and is_exact and binding.arg != "self":
        return binding
    return type(binding), last_identifier(binding)
