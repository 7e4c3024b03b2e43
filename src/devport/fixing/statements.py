"""Rewriting, adding and removing statements with LibCST, which sees only those statements."""

import ast
import re
from collections.abc import Sequence
from itertools import takewhile

import libcst as cst

from devport.errors import CannotFix
from devport.fixing.edits import AddElse, Define, Prepend, Unwrap, Wrap, stands_alone
from devport.fixing.expressions import UNFAITHFUL
from devport.fixing.style import Requote, Style
from devport.syntax.source import Splice, splice
from devport.syntax.tree import Module, block_of, first_line, parent

# A statement is parsed and printed under this line, so that LibCST knows its indentation.
HOLDER = "if _:"


class StatementRewriter:
    """This turns an edit of statements into a splice of the source."""

    def __init__(self, module: Module, style: Style) -> None:
        self._module = module
        self._source = module.source
        self._style = style

    def wrap(self, edit: Wrap, inner: Sequence[Splice]) -> Splice:
        """`inner` are changes to the statements that are wrapped."""
        start, end, originals = self._parse(edit.node, edit.last, inner)
        filled = cst.Module(self._build(edit.code)).visit(_PutInside(originals))
        return Splice(start, end, self._print(filled.body, edit.node))

    def rewrite(self, node: ast.stmt, lines: Sequence[str]) -> Splice:
        start, end = self._source.span(node)
        if not stands_alone(node):
            return Splice(start, end, "; ".join(lines).encode())
        old = cst.parse_module(self._source.text[start:end].decode())
        orphans = [text for text in comments(old) if not any(text in line for line in lines)]
        separator = self._style.newline + self._style.margin(node)
        return Splice(start, end, separator.join([*orphans, *lines]).encode())

    def prepend(self, edit: Prepend) -> Splice:
        start = self._above_comments(edit.node)
        built = cst.parse_module(edit.code + "\n").body if edit.is_moved else self._build(edit.code)
        code = self._print(built, edit.node)
        gap = 2 if _blank_lines_around(edit.code) == 2 else 1
        if edit.is_moved:
            gap += 1
        return Splice(start, start, code + self._style.newline.encode() * gap)

    def add_else(self, edit: AddElse) -> Splice:
        at = self._source.end_of_line(edit.node.end_lineno or 0)
        first = edit.node.body[0]
        indent = self._style.margin(first).removeprefix(self._style.margin(edit.node))
        block = cst.IndentedBlock(
            self._build(edit.code), indent=indent if stands_alone(first) else None
        )
        return Splice(
            at, at, self._style.newline.encode() + self._print([cst.Else(block)], edit.node)
        )

    def take_out(self, node: ast.stmt, code: str) -> Splice:
        start = self._source.line_starts[first_line(node) - 1]
        if not code and not _is_all_there_is(node):
            return Splice(start, self._past_needless_blank_lines(node), b"")
        end = self._source.end_of_line(node.end_lineno or 0)
        return Splice(start, end, self._print(self._build(code or "pass"), node))

    def move_to_end(self, node: ast.stmt) -> Splice:
        source, last = self._source, block_of(node)[0][-1]
        start, end = self._above_comments(node), source.end_of_line(last.end_lineno or 0)
        moved = source.text[start : source.end_of_line(node.end_lineno or 0)]
        rest = source.text[source.line_starts[node.end_lineno or 0] : end].lstrip(b"\r\n")
        return Splice(start, end, rest + self._style.newline.encode() + moved)

    def unwrap(self, edit: Unwrap) -> Splice:
        node = edit.node
        is_elif = self._source.of(node).startswith(b"elif")
        start, end, (original,) = self._parse(node, is_elif=is_elif)
        kept = _block(original, edit.keep)
        in_kept = [comment for statement in kept for comment in comments(statement)]
        orphans = comments(original)
        for comment in in_kept:
            orphans.remove(comment)
        margin = self._style.margin(node)
        lines = [(margin + comment).encode() for comment in orphans]
        if is_elif and kept:
            clause = cst.Else(cst.IndentedBlock(kept))
            continues = isinstance(getattr(original, "orelse", None), cst.If)
            if edit.keep == "orelse" and continues:
                raise CannotFix("it is in the middle of an `elif` chain")
            lines.append(self._print([clause], node))
        elif kept:
            lines.append(self._print(kept, node))
        elif not is_elif and _is_all_there_is(node):
            lines.append(self._print(self._build("pass"), node))
        if not lines:
            end = self._past_needless_blank_lines(node)
        return Splice(start, end, self._style.newline.encode().join(lines))

    def define(self, edits: Sequence[Define]) -> Splice:
        """Imports, then variables, then functions, set off by blank lines as PEP 8 has them."""
        newline, anchor = self._style.newline, edits[0].node
        code, gap = "", 0 if isinstance(anchor, ast.Import | ast.ImportFrom) else 1
        for edit in sorted(edits, key=lambda edit: _blank_lines_around(edit.code)):
            around = _blank_lines_around(edit.code)
            printed = self._print(self._build(edit.code), None).decode()
            code, gap = code + newline * (max(gap, around) + 1) + printed, around
        if anchor is None:
            first = self._module.tree.body[0]
            gap = 2 if hasattr(first, "decorator_list") else max(gap, 1)
            at = self._above_comments(first)
            return Splice(at, at, (code.lstrip() + newline * (gap + 1)).encode())
        at = self._source.end_of_line(anchor.end_lineno or 0)
        rest = self._source.text[at : at + 200]
        present = rest[: len(rest) - len(rest.lstrip())].count(newline.encode()) - 1
        is_last = self._source.position(at).cell != self._source.position(at + 1).cell
        return Splice(at, at, (code + newline * (0 if is_last else gap - present)).encode())

    def _past_needless_blank_lines(self, removed: ast.stmt) -> int:
        """Of the gaps above and below a statement that goes, only the wider stays."""
        source, last = self._source, removed.end_lineno or 0
        cell = source.cell_around(source.span(removed)[0])
        floor, ceiling = map(
            source.line_at, (cell[0], cell[1] - 1) if cell else (0, len(source.text))
        )
        above, below = (
            len(list(takewhile(lambda number: not source.line(number).strip(), lines)))
            for lines in (range(removed.lineno - 1, floor - 1, -1), range(last + 1, ceiling + 1))
        )
        siblings, index = block_of(removed)
        is_first = index == 0 and len(siblings) > 1
        return source.line_starts[last + (below if is_first else min(above, below))]

    def _above_comments(self, statement: ast.stmt) -> int:
        """The start of the statement, or of the comment that introduces it."""
        block, index = block_of(statement)
        line, floor = first_line(statement), (block[index - 1].end_lineno or 0) if index else 0
        opening = self._style.margin(statement).encode() + b"#"
        while line - 1 > floor and self._source.line(line - 1).startswith(opening):
            line -= 1
        is_preamble = line == 1  # a shebang, a coding line or a licence
        return self._source.line_starts[(first_line(statement) if is_preamble else line) - 1]

    def _build(self, code: str) -> Sequence[cst.SimpleStatementLine | cst.BaseCompoundStatement]:
        return cst.parse_module(code + "\n").visit(Requote(self._style.quote_at(None))).body

    def _parse(
        self,
        node: ast.stmt,
        last: ast.stmt | None = None,
        inner: Sequence[Splice] = (),
        is_elif: bool = False,
    ) -> tuple[int, int, Sequence[cst.BaseStatement]]:
        start = self._source.line_starts[first_line(node) - 1]
        end = self._source.end_of_line((last or node).end_lineno or 0)
        shifted = (Splice(low - start, high - start, new) for low, high, new in inner)
        text, newline = splice(self._source.text[start:end], shifted).decode(), self._style.newline
        if is_elif:
            text = text.replace("elif", "if", 1)
        is_nested = bool(self._style.margin(node))
        code = (HOLDER + newline if is_nested else "") + text + newline
        config = cst.PartialParserConfig(default_indent=self._style.indent, default_newline=newline)
        try:
            parsed = cst.parse_module(code, config)
        except (cst.ParserSyntaxError, cst.CSTValidationError) as error:
            raise CannotFix(UNFAITHFUL) from error
        if parsed.code.rstrip() != code.rstrip():
            raise CannotFix(UNFAITHFUL)
        parsed = parsed.visit(_ExplicitIndent(parsed.default_indent))
        return start, end, _block(parsed.body[0], "body") if is_nested else parsed.body

    def _print(self, nodes: Sequence[cst.CSTNode], beside: ast.stmt | None) -> bytes:
        printer, newline = self._style.printer(), self._style.newline
        if margin := self._style.margin(beside) if beside else "":
            holder = cst.If(cst.Name("_"), cst.IndentedBlock(nodes, indent=margin))  # type: ignore[arg-type]
            code = printer.code_for_node(holder).removeprefix(HOLDER + newline)
        else:
            code = "".join(map(printer.code_for_node, nodes))
        return code.removesuffix(newline).encode()


class _PutInside(cst.CSTTransformer):
    """This puts statements in the place of the `...` in a template."""

    def __init__(self, statements: Sequence[cst.BaseStatement]) -> None:
        super().__init__()
        self._statements = statements

    def leave_SimpleStatementLine(
        self, original_node: cst.SimpleStatementLine, updated_node: cst.SimpleStatementLine
    ) -> cst.BaseStatement | cst.FlattenSentinel[cst.BaseStatement]:
        is_gap = isinstance(getattr(updated_node.body[0], "value", None), cst.Ellipsis)
        return cst.FlattenSentinel(self._statements) if is_gap else updated_node


class _ExplicitIndent(cst.CSTTransformer):
    """LibCST takes a fragment's first indent for the default, which the file's may not be."""

    def __init__(self, default: str) -> None:
        super().__init__()
        self._default = default

    def leave_IndentedBlock(
        self, original_node: cst.IndentedBlock, updated_node: cst.IndentedBlock
    ) -> cst.IndentedBlock:
        return updated_node.with_changes(indent=updated_node.indent or self._default)


class _Comments(cst.CSTVisitor):
    """This collects the text of the comments below a node."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[str] = []

    def visit_Comment(self, node: cst.Comment) -> None:
        self.found.append(node.value)


def comments(node: cst.CSTNode) -> list[str]:
    node.visit(collector := _Comments())
    return collector.found


def _block(statement: cst.CSTNode, name: str | None) -> list[cst.BaseStatement]:
    clause = getattr(statement, name) if name else None
    if isinstance(clause, cst.If):
        return [clause]
    suite = clause.body if isinstance(clause, cst.Else) else clause
    if isinstance(suite, cst.SimpleStatementSuite):
        return [cst.SimpleStatementLine(suite.body, trailing_whitespace=suite.trailing_whitespace)]
    return list(suite.body) if isinstance(suite, cst.IndentedBlock) else []


def _is_all_there_is(statement: ast.stmt) -> bool:
    return len(block_of(statement)[0]) == 1 and not isinstance(parent(statement), ast.Module)


def _blank_lines_around(code: str) -> int:
    if re.search(r"(?m)^(def|class) ", code):
        return 2
    return 0 if code.startswith(("import ", "from ")) else 1
