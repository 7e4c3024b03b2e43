"""Converting Python 2 to Python 3, with the grammar and the fixers of fissix."""

import io
import re
import tokenize
from functools import cache
from typing import Any

from devport.errors import FileError
from devport.syntax.parsing import ASYNC, ASYNC_KEYWORD, parse
from devport.syntax.source import Source, Splice

# Left out are those that only modernise, and `import`, which looks at the disk.
FIXERS = """
    apply basestring dict except exec execfile exitfunc filter funcattrs getcwdu has_key imports
    imports2 intern itertools itertools_imports long map metaclass methodattrs ne next nonzero
    numliterals operator paren print raise raw_input reduce reload renames repr standarderror
    throw tuple_params types urllib xrange xreadlines zip
"""
# What becomes of `import cPickle as pickle`.
NAMED_TWICE = re.compile(r"(?m)^([ \t]*import (\w+)) as \2\b")
DIVISIONS = {"__div__": "__truediv__", "__rdiv__": "__rtruediv__", "__idiv__": "__itruediv__"}
RAW_UNICODE = re.compile(r"(?i)ur(?=[\"'])")


def converted(source: Source) -> bytes | None:
    """The file's new content, if it parses as Python 2 and not as Python 3."""
    if type(source) is not Source or _parses(source.text):
        return None
    text = source.text.decode()
    for attempt in (text, _indented_with_spaces(text)):
        new = _refactored(attempt, source.newline)
        if new is not None and _parses(new.encode()):
            return source.edited([Splice(0, len(source.text), new.encode())])
    return None


def _parses(code: bytes) -> bool:
    try:
        parse(Source(b"# coding: utf-8\n" + code))
    except FileError:
        return False
    return True


def _refactored(text: str, newline: str) -> str | None:
    from fissix.pgen2.parse import ParseError
    from fissix.pgen2.tokenize import TokenError

    hides_async = ASYNC not in text
    code = ASYNC_KEYWORD.sub(ASYNC.encode(), text.encode()).decode() if hides_async else text
    is_uniform = set(re.findall(r"\r\n?|\n", code)) <= {newline}
    code = code.replace(newline, "\n") if is_uniform else code
    try:
        new = str(_tool().refactor_string(code + "\n", "")).removesuffix("\n")
    except (ParseError, TokenError, SyntaxError):
        return None
    new = new if NAMED_TWICE.search(code) else NAMED_TWICE.sub(r"\1", new)
    new = new.replace("\n", newline) if is_uniform else new
    return new.replace(ASYNC, "async") if hides_async else new


@cache
def _tool() -> Any:
    from fissix import refactor
    from fissix.pygram import python_symbols as syms

    class Tool(refactor.RefactoringTool):  # type: ignore[misc]
        def log_error(self, *_: object) -> None:
            raise

        def refactor_tree(self, tree: Any, name: str) -> Any:
            names = {leaf.value for leaf in tree.leaves()}
            for leaf in tree.leaves():
                if leaf.value in DIVISIONS and DIVISIONS[leaf.value] not in names:
                    leaf.value = DIVISIONS[leaf.value]
                if RAW_UNICODE.match(leaf.value):
                    leaf.value = leaf.value[1:]
            for node in filter(_is_print_call, tree.pre_order()):
                node.type = syms.power  # or it would gain a second pair of parentheses
            return super().refactor_tree(tree, name)

    return Tool([f"fissix.fixes.fix_{name}" for name in FIXERS.split()])


def _is_print_call(node: Any) -> bool:
    """Whether it is `print(value)`, which means the same in both versions."""
    from fissix.pygram import python_symbols as syms

    if node.type != syms.print_stmt or len(node.children) != 2:
        return False
    parts = node.children[1].children if node.children[1].type == syms.atom else []
    return len(parts) == 3 and str(parts[0]).strip() == "(" and parts[1].type != syms.testlist_gexp


def _indented_with_spaces(text: str) -> str:
    """To Python 2 a tab reached the next multiple of eight. Tabs within strings stay."""
    from fissix.pgen2 import tokenize as python2

    lines, in_strings = io.StringIO(text, newline="").readlines(), set[int]()
    try:
        tokens = python2.generate_tokens(iter([*lines, ""]).__next__)
        for kind, _, (first, _), (last, _), _ in tokens:
            in_strings.update(range(first, last) if kind == tokenize.STRING else ())
    except (python2.TokenError, SyntaxError):
        return text
    return "".join(
        line
        if index in in_strings
        else re.sub(r"^[ \t]+", lambda match: match[0].expandtabs(8), line)
        for index, line in enumerate(lines)
    )
