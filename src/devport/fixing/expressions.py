"""Rewriting one expression with LibCST, which sees only that expression."""

import ast
import re
from collections.abc import Sequence
from typing import cast

import libcst as cst

from devport.errors import CannotFix
from devport.fixing import precedence
from devport.fixing.edits import (
    QUOTATION,
    EditCall,
    ListOf,
    RenameKeyword,
    Replace,
    ReplaceOperator,
)
from devport.fixing.style import Requote, Style
from devport.syntax.source import Splice
from devport.syntax.tree import Module, ancestors, module_of, parent, start_of

TIGHT_EQUALS = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))
OPERATOR = re.compile(rb"(?:[\s)\\]|#[^\n]*)*([-+*/%@&|^]+)")
UNFAITHFUL = "its layout cannot be rewritten without changing other bytes"


class ExpressionRewriter:
    """This turns an edit of an expression into a splice of the source."""

    def __init__(self, module: Module, style: Style) -> None:
        self._source = module.source
        self._style = style

    def replace(self, edit: Replace) -> Splice:
        start, end = self._checked_span(edit.node)
        new = self.build(edit.code, edit.node)
        text = self._source.text
        before, after = text[max(0, start - 1) : start], text[end : end + 1]
        is_prefixed = (
            edit.code.startswith("~")
            and isinstance(new, cst.UnaryOperation)
            and _is_plain_operand(edit.node)
        )
        if (before, after) != (b"(", b")") and not is_prefixed:
            new = precedence.fit(new, precedence.required(edit.node, parent(edit.node)))
        elif _has_own_parentheses(edit.node) and precedence.of(new) == precedence.PRIMARY:
            start, end = start - 1, end + 1
        return self._print(start, end, new)

    def rename_keyword(self, edit: RenameKeyword) -> Splice:
        start, _ = self._source.span(edit.node)
        return self._print(start, start + len(edit.node.arg or ""), cst.Name(edit.name))

    def replace_operator(self, edit: ReplaceOperator) -> Splice:
        node = edit.node
        left, right = (
            (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)
        )
        start, end = self._checked_span(left)[1], self._checked_span(right)[0]
        found = OPERATOR.match(self._source.text, start, end)
        if not found:
            raise CannotFix(UNFAITHFUL)
        return Splice(*found.span(1), edit.operator.encode())

    def list_of(self, edit: ListOf) -> Splice:
        start, end = self._checked_span(edit.node)
        listed = b"[%b]" % self._source.text[start + 1 : end - 1]
        shares_parentheses = self._source.span(parent(edit.node))[1] == end
        return Splice(start, end, b"(%b)" % listed if shares_parentheses else listed)

    def edit_call(self, edit: EditCall) -> Splice:
        start, end = self._checked_span(edit.node)
        callee = edit.node.func
        if isinstance(callee, ast.Attribute) and not (edit.inside or _is_in_f_string(callee)):
            # Leave the receiver out, so that a chain of calls is fixed in one pass.
            name_end = self._source.span(callee)[1]
            if self._source.text[name_end:end].lstrip().startswith(b"("):
                start = name_end - len(callee.attr.encode())
        call = cst.ensure_type(self._parse(start, end), cst.Call)
        if edit.rename:
            is_bare = isinstance(call.func, cst.Name)
            change = {"value": edit.rename} if is_bare else {"attr": cst.Name(edit.rename)}
            call = call.with_changes(func=call.func.with_changes(**change))
        call = call.with_changes(args=self._arguments(call, edit))
        if edit.inside:
            call = cst.Call(cst.parse_expression(edit.inside), [cst.Arg(call)])
        return self._print(start, end, call)

    def _arguments(self, call: cst.Call, edit: EditCall) -> list[cst.Arg]:
        written = sorted([*edit.node.args, *edit.node.keywords], key=start_of)
        values = [
            cast(ast.expr, arg.value if isinstance(arg, ast.keyword) else arg) for arg in written
        ]
        arguments = []
        for value, argument in zip(values, call.args, strict=True):
            if value in edit.values:
                argument = argument.with_changes(value=self.build(edit.values[value], value))
            if value in edit.keywords:
                argument = _with_keyword(argument, edit.keywords[value])
            arguments.append(argument)
        # What has become positional goes first.
        unnamed = [index for index, value in enumerate(values) if edit.keywords.get(value) == ""]
        if unnamed:
            arguments = _moved_to_front(arguments, unnamed[0])
        for index in sorted(map(values.index, edit.remove), reverse=True):
            arguments = _without(arguments, index)
        separator = _separator(call)
        if edit.prepend:
            first = cst.Arg(self.build(edit.prepend, edit.node, own_quotes=False))
            arguments.insert(0, first.with_changes(comma=separator) if arguments else first)
        for keyword, code in edit.append:
            last = _with_keyword(cst.Arg(self.build(code, edit.node, own_quotes=False)), keyword)
            arguments = _appended(arguments, last, separator)
        return arguments

    def build(self, code: str, place: ast.AST, own_quotes: bool = True) -> cst.BaseExpression:
        """The expression that a rule wrote, with its quotations filled in."""
        mark = self._style.quote_at(place if own_quotes or _is_in_f_string(place) else None)
        return cast(cst.BaseExpression, self._filled(cst.parse_expression(code), code, mark))

    def statement(self, code: str) -> str:
        """The same for a simple statement."""
        filled = self._filled(cst.parse_statement(code), code, self._style.quote_at(None))
        return self._style.printer().code_for_node(filled).rstrip()

    def _filled(self, template: cst.CSTNode, code: str, mark: str | None) -> cst.CSTNode:
        levels: dict[str, int] = {}
        for node in ast.walk(ast.parse(code)):
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.Name) and QUOTATION.fullmatch(child.id):
                    level = precedence.required(child, node)
                    levels[child.id] = max(level, levels.get(child.id, level))
        quoted = {name: self._quoted(name, level) for name, level in levels.items()}
        requoted = cast(cst.CSTNode, template.visit(Requote(mark)))
        return cast(cst.CSTNode, requoted.visit(_Fill(quoted)))

    def _quoted(self, name: str, level: int) -> cst.BaseExpression:
        start, end = map(int, re.findall(r"\d+", name))
        node = self._parse(start, end)
        if not _parses(self._source.text[start:end].decode()):
            return precedence.parenthesized(node)
        return precedence.fit(node, level)

    def _checked_span(self, node: ast.expr) -> tuple[int, int]:
        """Before Python 3.12, `ast` can misplace the parts of an f-string."""
        start, end = self._source.span(node)
        if _is_in_f_string(node):
            found = _parses(f"({self._source.code[start:end].decode(errors='replace')})")
            if not found or ast.dump(found) != ast.dump(node):
                raise CannotFix("its place in the f-string is uncertain")
        return start, end

    def _parse(self, start: int, end: int) -> cst.BaseExpression:
        text = self._source.text[start:end]
        try:
            wrapped = cst.parse_module(f"({text.decode()})")
            line = cst.ensure_type(wrapped.body[0], cst.SimpleStatementLine)
            node = cst.ensure_type(line.body[0], cst.Expr).value
        except (cst.ParserSyntaxError, cst.CSTValidationError) as error:
            raise CannotFix(UNFAITHFUL) from error
        node = node.with_changes(lpar=node.lpar[1:], rpar=node.rpar[:-1])
        if wrapped.code_for_node(node).encode() != text:
            raise CannotFix(UNFAITHFUL)
        return node

    def _print(self, start: int, end: int, node: cst.CSTNode) -> Splice:
        newline = re.search(r"\r\n|\r|\n", self._source.text[start:end].decode())
        code = self._style.printer(newline[0] if newline else None).code_for_node(node)
        if not _parses(f"({code})"):
            raise CannotFix(UNFAITHFUL)
        return Splice(start, end, code.encode())


class _Fill(cst.CSTTransformer):
    """This puts the user's code in the place of the quotations in a template."""

    def __init__(self, quoted: dict[str, cst.BaseExpression]) -> None:
        super().__init__()
        self._quoted = quoted

    def leave_Name(self, original_node: cst.Name, updated_node: cst.Name) -> cst.BaseExpression:
        found = self._quoted.get(original_node.value)
        if found and original_node.lpar:
            return found if found.lpar else precedence.parenthesized(found)
        return found or updated_node


def _parses(code: str) -> ast.expr | None:
    try:
        return ast.parse(code, mode="eval").body
    except SyntaxError:
        return None


def _has_own_parentheses(node: ast.AST) -> bool:
    """Whether the pair that it stands in only holds an operation together."""
    start = module_of(node).source.span(node)[0]
    follows_a_word = module_of(node).source.text[start - 2 : start - 1].isalpha()
    is_operand = isinstance(parent(node), ast.Attribute | ast.BinOp) and not follows_a_word
    return is_operand and isinstance(node, ast.BinOp | ast.Compare)


def _is_plain_operand(node: ast.AST) -> bool:
    holder = parent(node)
    return isinstance(holder, ast.BinOp) and not isinstance(holder.op, ast.Pow)


def _is_in_f_string(node: ast.AST) -> bool:
    return any(isinstance(outer, ast.FormattedValue) for outer in ancestors(node))


def _with_keyword(argument: cst.Arg, keyword: str) -> cst.Arg:
    if keyword == "**":
        return argument.with_changes(star="**")
    if not keyword:
        return argument.with_changes(keyword=None, equal=cst.MaybeSentinel.DEFAULT)
    return argument.with_changes(keyword=cst.Name(keyword), equal=TIGHT_EQUALS)


def _separator(call: cst.Call) -> cst.Comma:
    """A comma, and a line break if the call has its arguments one to a line."""
    space = call.whitespace_before_args
    if isinstance(space, cst.ParenthesizedWhitespace):
        commas = [arg.comma for arg in call.args[:-1]]
        if all(_breaks_the_line(comma) for comma in commas):
            return cst.Comma(
                whitespace_after=cst.ParenthesizedWhitespace(last_line=space.last_line)
            )
    return cst.Comma(whitespace_after=cst.SimpleWhitespace(" "))


def _breaks_the_line(comma: object) -> bool:
    space = getattr(comma, "whitespace_after", None)
    return isinstance(space, cst.ParenthesizedWhitespace)


def _appended(arguments: Sequence[cst.Arg], new: cst.Arg, separator: cst.Comma) -> list[cst.Arg]:
    """The new argument takes over what closed the list, but a comment stays on its line."""
    if not arguments:
        return [new]
    *rest, last = arguments
    new = new.with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg)
    if _breaks_the_line(last.comma) and _breaks_the_line(separator):
        closing = cst.ensure_type(last.comma, cst.Comma).whitespace_after
        ending = cst.ensure_type(closing, cst.ParenthesizedWhitespace).first_line
        separator = separator.with_deep_changes(separator.whitespace_after, first_line=ending)
        new = new.with_deep_changes(closing, first_line=cst.TrailingWhitespace())
    last = last.with_changes(comma=separator, whitespace_after_arg=cst.SimpleWhitespace(""))
    return [*rest, last, new]


def _without(arguments: list[cst.Arg], index: int) -> list[cst.Arg]:
    """If it was the last, the one before takes over what closed the list. Its comment stays."""
    before, gone, after = arguments[:index], arguments[index], arguments[index + 1 :]
    if before and not after:
        comma, space = gone.comma, gone.whitespace_after_arg
        ending = getattr(getattr(before[-1].comma, "whitespace_after", None), "first_line", None)
        if ending and ending.comment:
            closing = getattr(comma, "whitespace_after", space)
            if not isinstance(closing, cst.ParenthesizedWhitespace):
                return before
            comma = cst.Comma(whitespace_after=closing.with_changes(first_line=ending))
            space = cst.SimpleWhitespace("")
        before[-1] = before[-1].with_changes(comma=comma, whitespace_after_arg=space)
    return before + after


def _moved_to_front(arguments: list[cst.Arg], index: int) -> list[cst.Arg]:
    """Reorder the arguments and leave the commas and the space where they are."""
    order = [arguments[index], *arguments[:index], *arguments[index + 1 :]]
    return [
        argument.with_changes(comma=slot.comma, whitespace_after_arg=slot.whitespace_after_arg)
        for argument, slot in zip(order, arguments, strict=True)
    ]
