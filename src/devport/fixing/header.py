"""The top of a file, which is where new imports and definitions go."""

import ast
import re
import sys
from functools import cached_property

from devport.errors import CannotFix
from devport.fixing.edits import stands_alone
from devport.syntax.magics import INSTALLS, enclosure_of, is_shown
from devport.syntax.tree import Function, Module, block_of, first_line, top_statement_of

SET_UP = re.compile(
    rb"sys\.path|os\.environ|os\.putenv|os\.chdir|\w+\.use\(|__\w+__ *="
    rb"|(?:warnings\.)?(?:filterwarnings|simplefilter)\("
)
GIVES_NOTHING = re.compile(rb"(append|insert|extend|update|putenv|chdir|use|warnings|filter)\(")


class Header:
    """The header is the docstring, the imports and the set-up at the top of a file."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._source = module.source

    @cached_property
    def statements(self) -> list[ast.stmt]:
        """The docstring, the imports and the set-up beside them, up to the first definition."""
        found: list[ast.stmt] = []
        for index, statement in enumerate(self._module.tree.body):
            if enclosure_of(statement, self._source):
                continue
            if isinstance(statement, Function | ast.ClassDef) and any(map(_imports, found)):
                break
            is_opening = index == 0 and (
                ast.get_docstring(self._module.tree) is not None
                or self._source.line(statement.lineno).lstrip().startswith(b"%%")
            )
            is_adjacent = not found or block_of(found[-1])[1] == index - 1
            if is_opening or (is_adjacent and self._is_set_up(statement)) or _imports(statement):
                found.append(statement)
        return found

    def anchor(self, use: ast.AST) -> ast.stmt | None:
        """The statement after which a definition goes that `use` needs."""
        line, body = first_line(top_statement_of(use)), self._module.tree.body
        earlier = [node for node in self.statements if (node.end_lineno or 0) < line]
        if any(map(_must_come_first, self.statements[len(earlier) :])):
            raise CannotFix("it shares a line with a statement that must come first")
        earlier += [node for node in self._installs if (node.end_lineno or 0) < line]
        anchor = max(earlier, key=first_line, default=None)
        while anchor and (following := body[block_of(anchor)[1] + 1]).lineno == anchor.end_lineno:
            anchor = following
        return anchor

    def among_standard_imports(self, anchor: ast.stmt) -> ast.stmt:
        """After the last of them above `anchor`, and after the set-up that belongs to it."""
        above = [node for node in self.statements if node.lineno <= anchor.lineno]
        standard = (index for index, node in enumerate(above) if _is_standard(node))
        indices = [index for index in standard if stands_alone(above[index])]
        if not indices:
            return anchor
        position = indices[-1]
        while above[position + 1 :] and self._is_set_up(above[position + 1]):
            position += 1
        return above[position] if stands_alone(above[position]) else anchor

    def has_room_for(self, use: ast.AST) -> bool:
        """Whether a notebook has a place for what `use` needs, outside `%%timeit` and the like."""
        if not self._source.cell_around(0):
            return True
        anchor, enclosure = self.anchor(use), enclosure_of(use, self._source)
        if enclosure and enclosure.is_another_file:
            return False
        first = self._module.tree.body[0]
        if anchor is None and enclosure_of(first, self._source):
            return False
        # A package may be installed by a cell in another language, to which nothing can be added.
        start = self._source.span(anchor)[1] if anchor else self._source.span(first)[0]
        start = self._source.end_of_line(self._source.line_at(start))
        return not re.search(INSTALLS, self._source.text[start : self._source.span(use)[0]])

    def _is_set_up(self, statement: ast.stmt) -> bool:
        code = self._source.of(statement)
        is_output = is_shown(statement, self._source) and not GIVES_NOTHING.search(code)
        return bool(SET_UP.match(code)) and not is_output

    @cached_property
    def _installs(self) -> list[ast.stmt]:
        matches = re.finditer(INSTALLS, self._source.text) if self._source.cell_around(0) else ()
        lines = [self._source.line_at(match.start()) for match in matches]
        found = map(top_statement_of, self._module.statements_on(lines))
        return [node for node in found if not enclosure_of(node, self._source)]


def _imports(statement: ast.stmt) -> bool:
    """An import, or a `try` or an `if` that starts with one."""
    if isinstance(statement, ast.Try | ast.If):
        is_main = isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)
        return not is_main and _imports(statement.body[0])
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _is_standard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import) and statement.names[0].name in sys.stdlib_module_names


def _must_come_first(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or getattr(statement, "module", "") == "__future__"
