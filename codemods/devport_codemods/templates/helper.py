"""A function or a class that a port writes into a project, and knows again by its code."""

import ast
import re
import textwrap
from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple

from devport.fixing.edits import import_statement
from devport.syntax.tree import block_of, first_line, module_of

FIELD = re.compile(r"(?<!{){(\w+)}")


class Helper(NamedTuple):
    """In `code`, `{name}` is the name it is given, and `{torch}` the file's name for torch.

    The last definition is the helper itself.
    """

    names: tuple[str, ...]
    code: str
    imports: tuple[str, ...] = ()
    home: str = "compat"  # the module that it goes into if several files need it
    other_forms: tuple[str, ...] = ()  # such as its code in earlier releases
    uses: tuple["Helper", ...] = ()  # those that it calls, each a field by its first name
    is_always_shared: bool = False  # it is too long to stand in the user's own file

    def formerly(self, part: str, earlier: str) -> "Helper":
        """The same, known also by its code in a release that had `earlier` for `part`."""
        assert part in self.code, part
        return self._replace(other_forms=(*self.other_forms, self.code.replace(part, earlier)))

    def with_all_it_uses(self) -> set["Helper"]:
        return {self}.union(*(each.with_all_it_uses() for each in self.uses))

    def is_defined_by(self, node: ast.AST) -> bool:
        """Layout, docstring and local names may differ. Any other edit makes it the user's."""
        if not isinstance(node, ast.FunctionDef | ast.ClassDef):
            return False
        (block, index), source = block_of(node), module_of(node).source
        for count, pattern in map(_pattern_of, (self.code, *self.other_forms)):
            line = first_line(block[max(0, index + 1 - count)])
            text = source.text[source.line_starts[line - 1] : source.span(node)[1]].decode()
            if pattern.fullmatch(_normalised(textwrap.dedent(text.replace("\r\n", "\n")))):
                return True
        return False

    def can_import_inside(self, module: str) -> bool:
        """Whether it is one function, which needs the module only when it is called."""
        signature, _, _ = self.code.partition('"""')
        return signature.count("def ") == 1 and f"{{{_word(module)}}}" not in signature

    def written(self, name: str, words: Mapping[str, str], inside: Collection[str] = ()) -> str:
        """`words` are the file's names for modules, and those `inside` it imports itself."""
        lines = "".join(f"    {import_statement(each)}\n" for each in sorted(inside))
        code = self.code.replace('."""\n', f'."""\n{lines}\n', 1) if lines else self.code
        fields = {_word(each): _word(each) for each in self.imports}
        fields |= {each.names[0]: each.names[0] for each in self.uses}
        return code.format(name=name, **fields | {_word(k): v for k, v in words.items()})


def _word(module: str) -> str:
    return module.rpartition(".")[2]


@cache
def _pattern_of(template: str) -> tuple[int, re.Pattern[str]]:
    """The number of its statements, and what they look like once normalised."""
    code = template.format_map(
        {
            field: "ANY_CODE" if field == "fallback" else "ANY_NAME"
            for field in FIELD.findall(template)
        }
    )
    pattern = re.escape(_normalised(code)).replace("ANY_CODE", ".+").replace("ANY_NAME", r"[\w.]+")
    return len(ast.parse(code).body), re.compile(pattern)


def _normalised(code: str) -> str:
    try:
        tree = ast.parse(code)
    except SyntaxError:
        return ""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            del node.body[0]
        if isinstance(node, ast.FunctionDef):
            _number_variables(node)
    code = re.sub(r"(?m)^ +(from [\w.]+ )?import \w+\n|\b_?builtins\.", "", ast.unparse(tree))
    return re.sub(r"\n+", "\n", code)


def _number_variables(function: ast.FunctionDef) -> None:
    names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
    assigned = dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store))
    given = {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
    numbered = {word: f"local_{n}" for n, word in enumerate(assigned) if word not in given}
    for name in names:
        name.id = numbered.get(name.id, name.id)
