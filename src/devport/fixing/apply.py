"""Applying the fixes of one file: each whole or not at all, and never losing a comment."""

import ast
import os
from bisect import bisect_left, insort
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from devport.errors import CannotFix, FileError
from devport.fixing import edits
from devport.fixing.conventions import conventions_for
from devport.fixing.edits import Define, Edit, Import, Mark, Prepend, Wrap
from devport.fixing.expressions import ExpressionRewriter
from devport.fixing.formatters import DEFAULT_LENGTH, as_formatted_before, as_sorted_before
from devport.fixing.repeats import without_repeats
from devport.fixing.statements import StatementRewriter
from devport.fixing.style import Style
from devport.fixing.wrapping import wrapped
from devport.index.modules import module_name
from devport.index.project import Project
from devport.syntax.equivalence import comments_in, differs_in_layout_only
from devport.syntax.parsing import compiles, load, parse
from devport.syntax.source import Source, Splice
from devport.syntax.tree import Module, start_of


class Outcome(NamedTuple):
    data: bytes
    applied: list[int]
    refused: dict[int, str]


def apply_fixes(module: Module, fixes: Mapping[int, Sequence[Edit]], project: Project) -> Outcome:
    """A fix that overlaps an earlier one is neither applied nor refused: it waits its turn."""
    rewriter = _Rewriter(module)
    applied, refused = [], {}
    for index, fix in fixes.items():
        try:
            if rewriter.take(fix):
                applied.append(index)
        except CannotFix as reason:
            refused[index] = str(reason)
    if not applied:
        return Outcome(module.source.data, applied, refused)
    data = module.source.edited(rewriter.splices())
    tree = _checked_tree(module.source, new := load(module.path, data))
    may_repeat = rewriter.adds_imports and not new.cell_around(0)
    if may_repeat and (tidying := list(without_repeats(module.tree, tree, new))):
        tree = parse(new := load(module.path, new.edited(tidying)))
    return Outcome(_laid_out(module, new, tree, project, rewriter.adds_imports), applied, refused)


def _laid_out(
    module: Module, new: Source, tree: ast.Module, project: Project, adds_imports: bool
) -> bytes:
    """A layout that changes the meaning or loses a comment is not taken."""
    path, old = module.path, module.source
    conventions, is_notebook = conventions_for(project, path), bool(old.cell_around(0))
    data = None if is_notebook else as_formatted_before(path, old.data, new.data, conventions)
    limit = conventions.length or DEFAULT_LENGTH
    laid_out = load(path, data or new.edited(wrapped(old, new, limit, Style(module).indent)))
    if laid_out.data != new.data and not differs_in_layout_only(new, tree, laid_out):
        return new.data
    if is_notebook or not adds_imports:
        return laid_out.data
    tops = (project.root, os.path.join(project.root, "src"))
    unwritten = (file for file in project.unsaved if not os.path.exists(file))
    own = [module_name(file) for file in unwritten if os.path.dirname(file) in tops]
    return as_sorted_before(path, old.data, laid_out.data, own)


class _Rewriter:
    """This gathers the fixes of one file that do not overlap, and turns them into splices."""

    def __init__(self, module: Module) -> None:
        style = Style(module)
        self._source, self._body = module.source, module.tree.body
        self._expressions = ExpressionRewriter(module, style)
        self._statements = StatementRewriter(module, style)
        self._taken: list[Splice] = []
        self._prepended: dict[Prepend, None] = {}
        self._defined: dict[str, Define] = {}
        self._imported: dict[tuple[str, ...], list[Import]] = {}

    def take(self, fix: Sequence[Edit]) -> bool:
        changes = [
            edit for edit in fix if not isinstance(edit, Define | Import | Mark | Prepend | Wrap)
        ]
        splices = [self._render(edit) for edit in changes]
        for wrap in (edit for edit in fix if isinstance(edit, Wrap)):
            start, _ = self._source.span(wrap.node)
            _, end = self._source.span(wrap.last or wrap.node)
            inner = [splice for splice in splices if start <= splice.start and splice.end <= end]
            splices = [splice for splice in splices if splice not in inner]
            splices.append(self._statements.wrap(wrap, inner))
        if any(map(self._overlaps, splices)):
            return False
        prepends = (edit for edit in fix if isinstance(edit, Prepend))
        moved = "".join(f"\n{edit.code}" for edit in prepends if edit.is_moved)
        for splice in splices:
            old = self._source.text[splice.start : splice.end]
            lost = comments_in(old) - comments_in(splice.text)
            if lost - comments_in(moved.encode()):
                raise CannotFix("the rewrite would lose a comment")
        for splice in splices:
            insort(self._taken, splice)
        for edit in fix:
            if isinstance(edit, Prepend):
                self._prepended[edit] = None
            elif isinstance(edit, Define):
                earlier = self._defined.get(edit.code, edit)
                self._defined[edit.code] = min(edit, earlier, key=_position)
            elif isinstance(edit, Import):
                self._imported.setdefault(edit.modules, []).append(edit)
        return True

    @property
    def adds_imports(self) -> bool:
        are_imports = (code.startswith(("import", "from")) for code in self._defined)
        return bool(self._imported) or any(are_imports)

    def _render(self, edit: Edit) -> Splice:
        match edit:
            case edits.Replace():
                return self._expressions.replace(edit)
            case edits.EditCall():
                return self._expressions.edit_call(edit)
            case edits.RenameKeyword():
                return self._expressions.rename_keyword(edit)
            case edits.ReplaceOperator():
                return self._expressions.replace_operator(edit)
            case edits.ListOf():
                return self._expressions.list_of(edit)
            case edits.Rewrite():
                lines = [self._expressions.statement(line) for line in edit.code.splitlines()]
                return self._statements.rewrite(edit.node, lines)
            case edits.AddElse():
                return self._statements.add_else(edit)
            case edits.TakeOut():
                return self._statements.take_out(edit.node, edit.code)
            case edits.MoveToEnd():
                return self._statements.move_to_end(edit.node)
        assert isinstance(edit, edits.Unwrap)
        return self._statements.unwrap(edit)

    def _overlaps(self, new: Splice) -> bool:
        index = bisect_left(self._taken, new)
        neighbours = self._taken[max(0, index - 1) : index + 1]
        return any(old.start <= new.end and new.start <= old.end for old in neighbours)

    def splices(self) -> list[Splice]:
        by_position: dict[tuple[int, int], list[Define]] = {}
        defined = sorted(
            self._defined.values(), key=lambda edit: (_position(edit), edit.rank, edit.code)
        )
        extended = {key: self._extending(group) for key, group in self._imported.items()}
        new = (_as_one(group) for key, group in self._imported.items() if not extended[key])
        for edit in [*defined, *new]:
            by_position.setdefault(_position(edit), []).append(edit)
        definitions = map(self._statements.define, by_position.values())
        prepended = map(self._statements.prepend, self._prepended)
        return [*definitions, *prepended, *chain(*extended.values()), *self._taken]

    def _extending(self, imports: list[Import]) -> list[Splice]:
        """Add the names to the statements that import from those modules already, if in time."""
        modules, line = imports[0].modules, min(map(_position, imports))[0]
        found = [
            node
            for top in self._body
            for node in (
                [*top.body, *top.orelse] if isinstance(top, ast.If) and modules[1:] else [top]
            )
            if isinstance(node, ast.ImportFrom) and _source_of(node) in modules
            if top.lineno <= line and b"#" not in self._source.of(node)
        ]
        if tuple(map(_source_of, found)) != modules:
            return []
        names = {*(edit.name for edit in imports), *map(ast.unparse, found[0].names)}
        listed = ", ".join(sorted(names))
        splices = [
            Splice(*self._source.span(node), f"from {_source_of(node)} import {listed}".encode())
            for node in found
        ]
        return [] if "*" in names or any(map(self._overlaps, splices)) else splices


def _source_of(statement: ast.ImportFrom) -> str:
    return "." * statement.level + (statement.module or "")


def _as_one(imports: list[Import]) -> Define:
    names = ", ".join(sorted({edit.name for edit in imports}))
    lines = [f"from {module} import {names}" for module in imports[0].modules]
    test = _is_deep_enough(imports[0].modules[0])
    code = "if {}:\n    {}\nelse:\n    {}".format(test, *lines) if lines[1:] else lines[0]
    return Define(min(imports, key=_position).node, code)


def _is_deep_enough(relative: str) -> str:
    """Code that is true if the file is in as many packages as this import climbs."""
    level = len(relative) - len(relative.lstrip("."))
    tests = {1: "__package__", 2: '"." in __package__'}
    return tests.get(level, f'__package__.count(".") > {level - 2}')


def _position(edit: Define | Import) -> tuple[int, int]:
    return start_of(edit.node) if edit.node else (0, 0)


def _checked_tree(old: Source, new: Source) -> ast.Module:
    with suppress(FileError):
        tree = parse(new)
        if len(new.broken_cells) <= len(old.broken_cells) and (compiles(new) or not compiles(old)):
            return tree
    raise FileError("would not compile once fixed, so it is left as it is; please report this")
