"""The calls that a script cannot finish without, whatever its options and its data."""

import ast
from collections.abc import Iterator, Sequence

from devport.index.project import Project
from devport.index.symbols import Symbols
from devport.semantic.branches import conditions_on
from devport.semantic.calls import is_method
from devport.semantic.exits import EXITS
from devport.semantic.names import called_word, qualified
from devport.syntax.tree import Function, ancestors, own_nodes, walk
from devport_codemods.analysis.syntax import find

TAKES_STEPS = ("step", "fit", "train", "learn")


MAIN = "__name__ == '__main__'"


class Certainty:
    """A loop is taken to run at least once. Any other branch may be left out."""

    def __init__(self, project: Project, stops_at_a_step: bool) -> None:
        self._symbols = Symbols(project, frozenset())
        self._ending = TAKES_STEPS if stops_at_a_step else ()
        self._entered: set[Function] = set()

    def calls_in(self, block: Sequence[ast.stmt]) -> Iterator[ast.Call]:
        for statement in block:
            if isinstance(statement, Function | ast.ClassDef):
                continue
            if not isinstance(statement, ast.Try):
                for call in filter(_is_unconditional, own_nodes(statement)):
                    assert isinstance(call, ast.Call)
                    yield call
                    yield from self._calls_behind(call)
            yield from self.calls_in(_body_that_runs(statement))
            if _may_jump(statement) or self._may_end(statement, set()):
                return

    def _calls_behind(self, call: ast.Call) -> Iterator[ast.Call]:
        match self._symbols.callees(call, guess=False):
            case [ast.FunctionDef() as callee] if callee not in self._entered:
                self._entered.add(callee)
                is_lazy = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in walk(callee))
                may_be_overridden = is_method(callee) and callee.name != "__init__"
                yield from () if is_lazy or may_be_overridden else self.calls_in(callee.body)

    def _may_end(self, node: ast.AST, seen: set[Function]) -> bool:
        """Whether the run may end well in it. An exit with a message is a failure."""
        for call in find(ast.Call, node):
            is_message = any(map(_is_text, call.args))
            is_exit = qualified(call.func) in EXITS and not is_message
            if is_exit or called_word(call) in self._ending:
                return True
            callees = set(self._symbols.callees(call)) - seen
            seen |= callees
            if any(self._may_end(callee, seen) for callee in callees):
                return True
        return False


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "value", None), str)


def _is_unconditional(node: ast.AST) -> bool:
    for outer in ancestors(node) if isinstance(node, ast.Call) else ():
        if isinstance(outer, ast.stmt):
            return True
        if isinstance(outer, ast.Lambda | ast.match_case) or any(conditions_on(outer)):
            break
    return False


def _body_that_runs(statement: ast.stmt) -> list[ast.stmt]:
    match statement:
        case ast.If(test=test, body=body) if ast.unparse(test) == MAIN:
            return body
        case ast.With(items=items, body=body):
            return [] if "suppress" in (called_word(item.context_expr) for item in items) else body
        case ast.For(body=body) | ast.While(test=ast.Constant(value=True), body=body):
            return body
    return []


def _may_jump(node: ast.AST, is_in_loop: bool = False) -> bool:
    """Whether it may skip the statements after it."""
    if isinstance(node, ast.Return | ast.Break | ast.Continue):
        return isinstance(node, ast.Return) or not is_in_loop
    is_in_loop = is_in_loop or isinstance(node, ast.For | ast.While)
    inner = () if isinstance(node, Function) else ast.iter_child_nodes(node)
    return any(_may_jump(child, is_in_loop) for child in inner)
