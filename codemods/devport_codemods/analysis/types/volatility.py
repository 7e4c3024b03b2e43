"""What was volatile before torch 0.4: a variable marked so, and all that was computed from it."""

import ast
from collections.abc import Iterator

from devport.semantic.bindings import assigned_value, bindings_of
from devport.semantic.names import argument, called_word, is_constant
from devport.syntax.tree import (
    dotted,
    function_of,
    last_identifier,
    own_nodes,
    parent,
    start_of,
    statement_of,
    top_statement_of,
    walk,
)
from devport_codemods.analysis.types.flow import WITHOUT_GRAPH
from devport_codemods.analysis.types.uses import reads_of
from devport_codemods.data.operations import MOVES

ONLY_HOLD = ("Variable", "append", "print", "len", "format", "isinstance", "range", "enumerate")


def flag_of(node: ast.AST) -> ast.expr | None:
    flag = argument(node, "volatile") if called_word(node) == "Variable" else None
    return None if is_constant(flag, False) else flag


def trains(*nodes: ast.AST) -> bool:
    return any(called_word(node) in ("backward", "grad") for node in walk(*nodes))


def stops_gradients(node: ast.AST) -> bool:
    managers = [item.context_expr for item in getattr(node, "items", ())]
    wrappers = (*managers, *getattr(node, "decorator_list", ()))
    return any(
        (called_word(wrapper) or last_identifier(wrapper)) in ("no_grad", "inference_mode")
        for wrapper in wrappers
    )


def statements_in(*roots: ast.stmt) -> list[ast.stmt]:
    return sorted((node for node in walk(*roots) if isinstance(node, ast.stmt)), key=start_of)


class Volatility:
    """This tells what is volatile in a row of statements: only what is so on every path."""

    def __init__(self, statements: list[ast.stmt]) -> None:
        self.statements = statements_in(*statements)
        enclosing = function_of(statements[0]) or top_statement_of(statements[0])
        self._is_evaluation = not trains(enclosing, *statements)
        self._bindings: set[ast.AST] = set()
        for statement in self.statements:
            self._bindings.update(filter(self._is_given_volatile, _stores(statement)))

    def _is_given_volatile(self, target: ast.AST) -> bool:
        holder = target
        while isinstance(holder, ast.expr) and not assigned_value(holder):
            holder = parent(holder)
        value = assigned_value(holder) or getattr(holder, "iter", getattr(holder, "value", None))
        return isinstance(value, ast.expr) and self.is_volatile(value)

    def is_volatile(self, node: ast.AST) -> bool:
        if flag_of(node):
            return True
        if isinstance(node, ast.Attribute) and node.attr in WITHOUT_GRAPH:
            return False
        if isinstance(node, ast.Name | ast.Attribute) and dotted(node):
            start = start_of(statement_of(node))
            earlier = [binding for binding in bindings_of(node)[0] if start_of(binding) < start]
            if earlier and self._bindings.issuperset(earlier):
                return True
        if isinstance(node, ast.IfExp):
            return self.is_volatile(node.body) and self.is_volatile(node.orelse)
        return any(map(self.is_volatile, ast.iter_child_nodes(node)))

    def calls_with_it(self, statement: ast.stmt) -> list[ast.Call]:
        """Those that are given something volatile, as a model is."""
        return [
            node
            for node in own_nodes(statement)
            if isinstance(node, ast.Call) and called_word(node) not in ONLY_HOLD
            if any(map(self.is_volatile, (*node.args, *node.keywords)))
        ]

    def needing_no_graph(self) -> set[ast.stmt]:
        """The statements whose graph, if they build one, nobody can use."""
        found: set[ast.stmt] = set()
        for statement in reversed(self.statements):
            if isinstance(statement, ast.Assign | ast.AugAssign) and self._is_evaluation:
                reads = [read for store in _stores(statement) for read in reads_of(store)]
                is_fed_in = set(map(statement_of, reads)) <= {statement, *found}
                if is_fed_in and all(isinstance(store, ast.Name) for store in _stores(statement)):
                    found.add(statement)
            if not any(map(self._may_build_a_graph, own_nodes(statement))):
                found.add(statement)
        return found

    def _may_build_a_graph(self, node: ast.AST) -> bool:
        word = called_word(node)
        if word in MOVES or isinstance(node, ast.Subscript | ast.UnaryOp):
            computes = not self._is_evaluation
        else:
            computes = isinstance(node, ast.Call | ast.BinOp | ast.AugAssign)
        value = node.value if isinstance(node, ast.AugAssign) else node
        is_inert = not computes or word in (*ONLY_HOLD, *WITHOUT_GRAPH)
        return not (is_inert or self.is_volatile(value) or _is_data(value))


def _stores(statement: ast.stmt) -> Iterator[ast.expr]:
    for node in own_nodes(statement):
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            yield from [node] if isinstance(node.ctx, ast.Store) else []


def _is_data(node: ast.AST) -> bool:
    """Whether it is computed from constants and from the data of tensors alone."""
    match node:
        case ast.Attribute(attr=word) if word in WITHOUT_GRAPH:
            return True
        case ast.Attribute(value=inner) | ast.Subscript(value=inner) | ast.UnaryOp(operand=inner):
            return _is_data(inner)
        case ast.Call(func=ast.Attribute(value=inner)):
            return _is_data(inner)
        case ast.BinOp(left=left, right=right):
            return _is_data(left) and _is_data(right)
    return isinstance(node, ast.Constant)
