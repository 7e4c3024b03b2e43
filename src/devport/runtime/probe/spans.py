"""Find the expression at which a frame failed. Before Python 3.11 a frame knows only its line."""

import ast
import dis
import functools
import sys
import warnings
from itertools import islice

from .type_names import TYPE_CHECKING, CodeType, Iterator

if TYPE_CHECKING:
    Span = list[int | None]


def span_of(node: ast.AST) -> "Span":
    fields = ("lineno", "col_offset", "end_lineno", "end_col_offset")
    return [getattr(node, field, None) for field in fields]


@functools.lru_cache(maxsize=8)
def tree_of(filename: str) -> ast.Module:
    with open(filename, "rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(file.read())


def nodes_on(filename: str, line: int) -> "list[ast.AST]":
    """The innermost statement on the line, and its own expressions."""
    statements = (node for node in ast.walk(tree_of(filename)) if isinstance(node, ast.stmt))
    around = [node for node in statements if node.lineno <= line <= (node.end_lineno or 0)]
    nodes: list[ast.AST] = [node for node in around if node.lineno == around[-1].lineno]
    for node in nodes:
        nodes += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.stmt)]
    return nodes


def failing_span(code: "CodeType", offset: int, filename: str) -> "Span | None":
    if sys.version_info >= (3, 11):
        line, end_line, column, end_column = next(islice(code.co_positions(), offset // 2, None))
        return [line, column, end_line, end_column]
    return _by_compiling_again(code, offset, filename)


def _by_compiling_again(code: "CodeType", offset: int, filename: str) -> "Span | None":
    """With a line number of its own for each node, the line of an instruction names its node."""
    tree = tree_of.__wrapped__(filename)
    plain = compile(tree, filename, "exec", dont_inherit=True)
    nodes = [node for node in ast.walk(tree) if hasattr(node, "lineno")]
    spans = list(map(span_of, nodes))
    for number, node in enumerate(nodes, 1):
        vars(node).update(lineno=number, end_lineno=number)
    numbered = compile(tree, filename, "exec", dont_inherit=True)
    for first, second in zip(_nested(plain), _nested(numbered)):  # noqa: B905 (needs Python 3.10)
        if (first.co_firstlineno, first.co_code) == (code.co_firstlineno, code.co_code):
            *_, failed = earlier = [e for e in dis.get_instructions(code) if e.offset <= offset]
            rank = sum(instruction.opname == failed.opname for instruction in earlier)
            same = [e for e in dis.get_instructions(second) if e.opname == failed.opname][rank - 1]
            number = [line for at, line in dis.findlinestarts(second) if at <= same.offset][-1]
            node = nodes[number - 1]
            calls = [call for call in nodes if getattr(call, "func", None) is node]
            return spans[nodes.index(calls[0] if calls and "CALL" in failed.opname else node)]
    return None


def _nested(code: "CodeType") -> "Iterator[CodeType]":
    yield code
    for constant in code.co_consts:
        if isinstance(constant, type(code)):
            yield from _nested(constant)
