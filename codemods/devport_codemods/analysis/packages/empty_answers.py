"""What code does with the empty answer that a monitor gives without a card.

The answer is put through the code's own parsing, step by step, until that raises or tests it.
"""

import ast
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from devport.semantic.bindings import assigned_targets
from devport.semantic.branches import ORDERINGS, loops_around
from devport.semantic.exits import References, leaves, may_be_caught
from devport.semantic.handlers import is_logging
from devport.semantic.names import call_of, called_word, is_constant, method_of, qualified
from devport.syntax.tree import dotted, module_of, parent, statement_of, walk
from devport_codemods.analysis.guards import written_branch
from devport_codemods.analysis.packages.absence import is_tested
from devport_codemods.analysis.syntax import find, is_test, reads_among
from devport_codemods.data.torch_api import words

METHODS = words("""
    close communicate index lstrip pop read readline readlines replace rstrip sort split
    splitlines strip wait
""")
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (bool, float, int, len, list, max, min, repr, sorted, str, tuple)},
    **dict.fromkeys(["numpy.array", "numpy.asarray", "numpy.argsort"], list),
    "range": range,
    **dict.fromkeys(["numpy.argmax", "numpy.argmin", "numpy.max", "numpy.min"], max),
}
Step = tuple[ast.expr, Any]


class Outcome(Enum):
    FAILS = auto()  # or waits for ever
    UNKNOWN = auto()
    COPES = auto()


def overall(outcomes: Iterable[Outcome]) -> Outcome:
    """One test of the answer may guard all its other uses."""
    return max(outcomes, key=lambda outcome: outcome.value, default=Outcome.COPES)


class EmptyAnswers(NamedTuple):
    aliases: Callable[[ast.expr], Iterable[ast.expr]]
    references: References

    def outcome(self, call: ast.expr, answer: object) -> Outcome:
        return overall(self.outcomes(call, answer))

    def outcomes(self, call: ast.expr, answer: object) -> Iterator[Outcome]:
        pending: list[Step] = [(call, answer)]
        seen: set[ast.expr] = set()
        for start, value in pending:
            for node in [alias for alias in self.aliases(start) if alias not in seen]:
                seen.add(node)
                try:
                    steps = _steps(node, value)
                except (LookupError, ValueError) as error:
                    is_caught = may_be_caught(node, {type(error).__name__}, self.references)
                    yield Outcome.COPES if is_caught else Outcome.FAILS
                except (AttributeError, TypeError):  # a step that is not modelled
                    yield from _at_the_end(node, value)
                else:
                    pending += steps


def _steps(node: ast.expr, value: Any) -> list[Step]:
    """The expressions that are computed from this one, with their values."""
    match holder := parent(node):
        case ast.Attribute(attr=name) if name in METHODS and (call := call_of(holder)):
            return [(call, getattr(value, name)(*map(_literal, call.args)))]
        case ast.Attribute(attr="decode") if call := call_of(holder):
            return [(call, value)]
        case ast.Attribute(attr="stdout"):
            return [(holder, value.stdout)]
        case ast.Subscript(value=whole, slice=index, ctx=ast.Load()) if whole is node:
            if isinstance(index, ast.Slice) and value:
                return [(holder, value[slice(*map(_literal, (index.lower, index.upper)))])]
            is_known = isinstance(index, ast.Constant | ast.UnaryOp)
            key = _literal(index) if is_known else slice(0) if isinstance(index, ast.Slice) else 0
            return [(holder, value[key])]
        case ast.Call(func, [given], options) if given is node and qualified(func) in FUNCTIONS:
            if all(option.arg in ("key", "reverse") for option in options):
                return [(holder, FUNCTIONS[qualified(func)](value))]
        case ast.Call(func, [each, given]) if given is node and qualified(func) == "map":
            convert = FUNCTIONS.get(qualified(each), str)
            return [(holder, list(map(convert, value)))]
        case ast.Compare(left, [op], [right]) if left is node and type(op) in ORDERINGS:
            return [(holder, ORDERINGS[type(op)](value, _literal(right)))]
        case ast.UnaryOp(op=ast.Not()):
            return [(holder, not value)]
        case ast.comprehension(target, source, tests) if source is node:
            drops_blanks = any(_is_test_for_blank(test, target) for test in tests)
            if not (items := list(filter(None, value) if drops_blanks else value)):
                return [(parent(holder), [])]
            if not tests:
                return _reads(target, parent(holder), items[0])
        case ast.For(target) if items := list(value):
            return _reads(target, holder, items[0])
        case ast.Assign(targets=[ast.Tuple(elts=names)]) if not any(find(ast.Starred, *names)):
            pairs = zip(names, value, strict=True)
            return [step for name, item in pairs for step in _reads(name, parent(holder), item)]
        case ast.withitem(optional_vars=ast.Name() as name):
            return _reads(name, parent(holder), value)
        case ast.Expr() | ast.Return():
            return []
    if any(map(dotted, assigned_targets(node))):
        return []
    raise TypeError


def _is_test_for_blank(test: ast.expr, item: ast.expr) -> bool:
    """As `if row` and `if row.strip()` are. Another test may let an empty row through."""
    method = method_of(test)
    tested = method[0] if method and method[1] == "strip" else test
    return isinstance(item, ast.Name) and dotted(tested) == item.id


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(bytes(data)):
            return data.decode(errors="replace")
        case ast.Constant(value) | (None as value):
            return value
        case ast.UnaryOp(ast.USub(), operand):
            return -_literal(operand)
    raise TypeError


def _reads(target: ast.expr, within: ast.AST, value: object) -> list[Step]:
    if not isinstance(target, ast.Name):
        raise TypeError
    mentions = module_of(target).mentions(target.id, within)
    return [(read, value) for read in reads_among(mentions)]


def _at_the_end(node: ast.expr, value: object) -> Iterator[Outcome]:
    """A use that only shows the answer has no outcome."""
    if isinstance(parent(node), ast.Assert) and not value:
        yield Outcome.UNKNOWN  # the author's own check for a GPU
    elif is_tested(node):
        loops = (loop for loop in loops_around(node) if isinstance(loop, ast.While))
        waiting = next((loop for loop in loops if "sleep" in map(called_word, walk(loop))), None)
        yield _of_wait(node, bool(value), waiting) if waiting else Outcome.COPES
    elif not _is_only_shown(node):
        yield Outcome.UNKNOWN


def _is_only_shown(node: ast.AST) -> bool:
    match holder := parent(node):
        case ast.For(body=body):
            return all(map(is_logging, body))
        case ast.JoinedStr() | ast.FormattedValue() | ast.Tuple() | ast.BinOp(op=ast.Mod()):
            return _is_only_shown(holder)
    return is_logging(holder) and is_logging(statement_of(holder))


def _of_wait(test: ast.expr, holds: bool, loop: ast.While) -> Outcome:
    ways_out = set(filter(leaves, find(ast.stmt, loop)))
    ways_out.difference_update(find(ast.Continue, loop))
    if test is loop.test:
        return Outcome.COPES if not holds else Outcome.UNKNOWN if ways_out else Outcome.FAILS
    not_taken = written_branch(parent(test), not holds) if is_test(test) else []
    is_endless = is_constant(loop.test, True) or is_constant(loop.test, 1)
    is_stuck = is_endless and ways_out and ways_out <= set(walk(*not_taken))
    return Outcome.FAILS if is_stuck else Outcome.UNKNOWN
