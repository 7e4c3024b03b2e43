"""The ways in which code stops: failing, skipping a test, and catching an error."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Set

from devport.semantic import heuristics
from devport.semantic.bindings import assigned_value
from devport.semantic.branches import handlers_over, within_scope
from devport.semantic.names import called_word, qualified
from devport.syntax.tree import Function, function_of, last_identifier, scope_of, walk

EXITS = {"exit", "quit", "sys.exit", "os._exit", "os.abort"}
IMPORT_ERRORS = ({"ImportError", "ModuleNotFoundError"},)
Errors = tuple[Set[str], ...]
ANY_ERROR = ("Exception", "BaseException")
ALIASES = dict.fromkeys(["IOError", "EnvironmentError", "os.error", "socket.error"], "OSError")
# Those that a rule asks about.
SUBCLASSES = {
    "ArithmeticError": ["ZeroDivisionError"],
    "ImportError": ["ModuleNotFoundError"],
    "LookupError": ["IndexError", "KeyError"],
    "OSError": ["FileNotFoundError"],
    "PickleError": ["UnpicklingError"],
    "RuntimeError": ["NotImplementedError"],
    "SubprocessError": ["CalledProcessError"],
}
References = Callable[[Function], Iterable[ast.AST] | None]
EXPECTING = r"raises|assertRaises\w*"
SHORT_BLOCK = 3


def skips(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Raise):
        return "Skip" in (called_word(statement.exc) or last_identifier(statement.exc))
    call = statement.value if isinstance(statement, ast.Expr) else None
    return called_word(call) in ("skip", "skipTest", "xfail")


def fails(statement: ast.stmt) -> bool:
    match statement:
        case ast.Raise():
            return not skips(statement)
        case ast.Assert(test=ast.Constant(value=value)):
            return not value
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=holder, attr="error" | "exit"))):
            if heuristics.is_argument_parser(last_identifier(holder)):
                return True
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(call, ast.Call) and qualified(call.func) in EXITS


def leaves(statement: ast.stmt) -> bool:
    jumps = isinstance(statement, ast.Return | ast.Continue | ast.Break)
    return jumps or fails(statement) or skips(statement)


def falls_back(statement: ast.Try, errors: Errors, is_direct: bool) -> bool:
    """Whether the `try` does without a missing package or tool, and does not just report it."""
    for kinds in errors:
        handler = handler_of(statement, kinds)
        if handler is None or fails(handler.body[-1]):
            return False
        is_near = is_direct and _size(statement.body) <= SHORT_BLOCK
        if not (caught_by(handler) & kinds or is_near or _does_work(handler)):
            return False
    return True


def suppresses(node: ast.AST, errors: Errors) -> bool:
    return any(all(caught) for caught in _caught_by_managers(node, "suppress", errors))


def expects(node: ast.AST, errors: Errors) -> bool:
    """A test that expects the failure is about the failure."""
    return any(any(caught) for caught in _caught_by_managers(node, EXPECTING, errors))


def _caught_by_managers(node: ast.AST, pattern: str, errors: Errors) -> Iterator[list[bool]]:
    for item in node.items if isinstance(node, ast.With) else ():
        call = item.context_expr
        if isinstance(call, ast.Call) and re.fullmatch(pattern, called_word(call)):
            names = _errors_named(*call.args)
            yield [not names.isdisjoint({*kinds, *ANY_ERROR}) for kinds in errors]


def caught_by(handler: ast.ExceptHandler) -> set[str]:
    """The errors by their usual names, with their subclasses."""
    return _errors_named(handler.type) if handler.type else {"BaseException"}


def _errors_named(*given: ast.expr) -> set[str]:
    nodes, found = list(given), set[str]()
    for node in nodes:
        bindings = scope_of(node).lookup(node.id) if isinstance(node, ast.Name) else []
        values = getattr(node, "elts", None) or list(filter(None, map(assigned_value, bindings)))
        nodes += [value for value in values if value not in nodes]
        if not values:
            name = ALIASES.get(qualified(node), qualified(node)).rpartition(".")[2]
            found.add(name or last_identifier(node) or "BaseException")
    return found.union(*(SUBCLASSES.get(name, ()) for name in found))


def may_be_caught(node: ast.AST, kinds: Set[str], references: References) -> bool:
    """Whether the program may go on after such an error, however little its handler does."""
    places = [node]
    for place in places:
        handlers = filter(None, (handler_of(attempt, kinds) for attempt in handlers_over(place)))
        is_suppressed = any(suppresses(outer, (kinds,)) for outer in within_scope(place))
        if is_suppressed or not all(fails(handler.body[-1]) for handler in handlers):
            return True
        if isinstance(function := function_of(place), Function):
            places += set(references(function) or ()).difference(places)
    return False


def handler_of(statement: ast.Try, kinds: Set[str]) -> ast.ExceptHandler | None:
    wanted = {*kinds, *ANY_ERROR}
    return next((handler for handler in statement.handlers if caught_by(handler) & wanted), None)


def _size(block: list[ast.stmt]) -> int:
    return sum(isinstance(each, ast.stmt) for each in walk(*block))


def _does_work(handler: ast.ExceptHandler) -> bool:
    def is_idle(statement: ast.stmt) -> bool:
        word = called_word(getattr(statement, "value", None))
        is_logging = isinstance(statement, ast.Expr) and heuristics.is_logger(word)
        return is_logging or isinstance(statement, ast.Pass | ast.Continue | ast.Break)

    return not all(map(is_idle, handler.body))
