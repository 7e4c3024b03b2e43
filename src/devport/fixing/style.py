"""How a file is laid out, so that new code looks like the rest of it."""

import ast
import re
from functools import cached_property

import libcst as cst

from devport.errors import CannotFix
from devport.syntax.tree import Function, Module, ancestors, inner_scope


class Style:
    """This knows a file's indentation, line ending and quotation mark."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self.newline = module.source.newline

    @cached_property
    def indent(self) -> str:
        for statement in self._module.tree.body:
            if isinstance(statement, Function | ast.ClassDef):
                inner_scope(statement)
            for inner in getattr(statement, "body", [])[:1]:
                if inner.lineno > statement.lineno and self.margin(inner).isspace():
                    return self.margin(inner)
        return "    "

    @cached_property
    def _quote(self) -> str:
        code = re.sub(rb'''(?s)""".*?"""|\'\'\'.*?\'\'\'|#[^\n]*''', b"", self._module.source.code)
        return "'" if code.count(b"'") > code.count(b'"') else '"'

    def margin(self, statement: ast.stmt) -> str:
        return self._module.source.line(statement.lineno)[: statement.col_offset].decode()

    def quote_at(self, node: ast.AST | None) -> str | None:
        """The quotation mark for a new string; within an f-string, one that it does not use."""
        marks = {'"', "'"}
        for outer in ancestors(node) if node else ():
            if isinstance(outer, ast.FormattedValue):
                string = next(part for part in ancestors(outer) if isinstance(part, ast.JoinedStr))
                opening = self._module.source.of(string).lstrip(b"fFrR")[:3].decode("latin-1")
                marks -= set() if opening in ('"""', "'''") else {opening[0]}
        own = self._own_quote(node) or self._quote
        return own if own in marks else next(iter(marks), None)

    def _own_quote(self, node: ast.AST | None) -> str | None:
        if isinstance(node, ast.expr):
            mark = re.search(rb"""["']""", self._module.source.of(node))
            return mark[0].decode() if mark else None
        return None

    def printer(self, newline: str | None = None) -> cst.Module:
        return cst.Module([], default_indent=self.indent, default_newline=newline or self.newline)


class Requote(cst.CSTTransformer):
    """This gives the double-quoted strings of new code the file's quotation mark."""

    def __init__(self, mark: str | None) -> None:
        super().__init__()
        self._mark = mark

    def leave_SimpleString(
        self, original_node: cst.SimpleString, updated_node: cst.SimpleString
    ) -> cst.SimpleString:
        if updated_node.quote != '"':
            return updated_node
        if self._mark is None:
            raise CannotFix("the f-string leaves no quotation mark for a new string")
        return updated_node.with_changes(value=updated_node.value.replace('"', self._mark))
