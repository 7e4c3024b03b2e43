"""Find the branches in which a program gives up: it only reports, and then skips or leaves."""

import ast
import functools
import re

from .. import spans

REPORTING = re.compile(
    r"p?print\w*|_?exit|quit|SystemExit|debug|info|warn\w*|error|exception|critical|fatal|log\w*"
    r"|write|flush|close|format\w*|str|repr|type|len|join|append|exc_info|time|sleep|empty_cache"
)
ABOUT_THE_GPU = re.compile(r"(?i)cuda|gpu")
BROAD = {"Exception", "BaseException", "RuntimeError", "AssertionError"}
INERT = (ast.Pass, ast.Continue, ast.Break, ast.AugAssign, ast.Expr, ast.Import, ast.ImportFrom)


class Branch:
    """This is a handler of a `try`, or a branch of an `if` that asks for a GPU."""

    def __init__(self, statement: ast.stmt, body: "list[ast.stmt]") -> None:
        self.is_handler = isinstance(statement, ast.Try)
        self.statement_lines = range(statement.lineno, (statement.end_lineno or 0) + 1)
        self.first_line = body[0].lineno
        self.is_silent = not _calls(body)
        self.guards_one_statement = len(getattr(statement, "body", ())) == 1
        self.failures = 0
        self.has_succeeded = False


@functools.lru_cache(maxsize=None)  # noqa: UP033 (`cache` needs Python 3.9)
def branches_of(filename: str) -> "list[Branch]":
    found = []
    for node in _nodes(filename):
        if isinstance(node, ast.Try):
            found += [Branch(node, handler.body) for handler in node.handlers if _swallows(handler)]
        elif isinstance(node, ast.If):
            for body, other in ((node.body, node.orelse), (node.orelse, node.body)):
                if _quits_for_a_gpu(node.test, body, other):
                    found.append(Branch(node, body))
    return found


@functools.lru_cache(maxsize=None)  # noqa: UP033
def working_lines(filename: str) -> "set[int]":
    """The lines with a call that does more than report."""
    return {n.lineno for n in _nodes(filename) if isinstance(n, ast.Call) and not _is_report(n)}


def _nodes(filename: str) -> "list[ast.AST]":
    try:
        return list(ast.walk(spans.tree_of(filename)))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return []


def _swallows(handler: ast.ExceptHandler) -> bool:
    """A narrow handler that says nothing expects its error, as part of the work."""
    caught = {_last_name(node) for node in ast.walk(handler.type)} if handler.type else BROAD
    return _only_reports(handler.body) and bool(caught & BROAD or _calls(handler.body))


def _quits_for_a_gpu(test: ast.expr, body: "list[ast.stmt]", other: "list[ast.stmt]") -> bool:
    if not (_calls(body) and _only_reports(body) and ABOUT_THE_GPU.search(ast.dump(test))):
        return False
    names = {_last_name(call.func) for call in _calls(body)}
    leaves = isinstance(body[-1], ast.Return) or names & {"exit", "_exit", "quit", "SystemExit"}
    return bool(leaves) or not _only_reports(other)


def _only_reports(body: "list[ast.stmt]") -> bool:
    return all(map(_is_inert, body)) and all(map(_is_report, _calls(body)))


def _is_inert(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return all(map(_is_inert, [*statement.body, *statement.orelse]))
    if isinstance(statement, ast.Return):
        return statement.value is None or isinstance(statement.value, ast.Constant)
    if isinstance(statement, ast.Raise):  # one that raises again may stand beside one that skips
        return True
    return isinstance(statement, INERT)


def _calls(body: "list[ast.stmt]") -> "list[ast.Call]":
    return [node for statement in body for node in ast.walk(statement) if isinstance(node, ast.Call)]


def _is_report(call: ast.Call) -> bool:
    return bool(REPORTING.fullmatch(_last_name(call.func)))


def _last_name(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")
