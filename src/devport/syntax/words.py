"""The words of a syntax tree: its identifiers, and the words of its strings. Comments have none."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter
from typing import Any

NodesByType = dict[type, list[Any]]

LEAF_FIELDS = {"ctx", "op", "ops", "id", "attr", "arg", "kind", "type_comment", "type_ignores"}
IDENTIFIER_FIELDS = (
    (ast.Name, "id"),
    (ast.Attribute, "attr"),
    (ast.arg, "arg"),
    (ast.keyword, "arg"),
    (ast.FunctionDef, "name"),
    (ast.AsyncFunctionDef, "name"),
    (ast.ClassDef, "name"),
    (ast.alias, "asname"),
)
NAMING_FIELDS: dict[type, str] = dict(IDENTIFIER_FIELDS) | {
    ast.alias: "name",
    ast.Constant: "value",
}
WORD = re.compile(r"[\w-]+")


class Matching:
    """This acts as the set of the words that match a regular expression."""

    def __init__(self, pattern: str) -> None:
        self.matches = re.compile(pattern).fullmatch

    def __contains__(self, word: object) -> bool:
        return bool(self.matches(str(word)))


def last_identifier(node: ast.AST | None) -> str:
    """The last identifier in a node: `c` in `a.b.c`, in `a["c"]` and in `c=1`."""
    if field := NAMING_FIELDS.get(type(node)):
        word = getattr(node, field)
    elif type(node) is ast.Subscript and type(node.slice) is ast.Constant:
        word = node.slice.value
    else:
        return ""
    return word if type(word) is str else ""


def words_in(*roots: ast.AST) -> set[str]:
    """The identifiers and the strings of one word. Docstrings and messages are left out."""
    found = set()
    pending = list(roots)
    for node in pending:
        if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            found.add(last_identifier(node))
            pending += children_of(node)
    return {word for word in found if word and " " not in word}


def children_of(node: ast.AST) -> list[ast.AST]:
    children: list[ast.AST] = []
    for field in CHILD_FIELDS[type(node)]:
        value = getattr(node, field, None)
        if type(value) is list:
            children += [child for child in value if isinstance(child, ast.AST)]
        elif isinstance(value, ast.AST):
            children.append(value)
    return children


def _node_types(base: type) -> Iterator[type]:
    subclasses: list[type] = base.__subclasses__()
    for kind in subclasses:
        yield from (kind, *_node_types(kind))


CHILD_FIELDS = {
    kind: tuple(name for name in vars(kind).get("_fields", ()) if name not in LEAF_FIELDS)
    for kind in _node_types(ast.AST)
} | {ast.Constant: ()}
GETTERS = {kind: list(map(attrgetter, fields)) for kind, fields in CHILD_FIELDS.items()}


def nodes_by_type(tree: ast.AST) -> NodesByType:
    """It takes one level of the tree at a time, so that most of the work is done by `map`."""
    found: NodesByType = defaultdict(list)
    level: list[Any] = [tree]
    while level:
        groups = defaultdict(list)
        for node in level:
            groups[type(node)].append(node)
        level = []
        for kind, nodes in groups.items():
            found[kind] += nodes
            for get in GETTERS.get(kind, ()):
                is_list = type(get(nodes[0])) is list
                level += chain.from_iterable(map(get, nodes)) if is_list else map(get, nodes)
    return found


def strings_in(nodes: NodesByType) -> list[ast.Constant]:
    """All but docstrings, and other strings that stand alone."""
    prose = {statement.value for statement in nodes[ast.Expr]}
    return [node for node in nodes[ast.Constant] if type(node.value) is str and node not in prose]


def imported_words(nodes: NodesByType) -> Iterator[tuple[str, ast.alias]]:
    """Each part of each imported name, that of a `from` too."""
    for statement in (*nodes[ast.Import], *nodes[ast.ImportFrom]):
        package = getattr(statement, "module", None) or ""
        for alias in statement.names:
            words = {alias.name, *alias.name.split("."), *package.split(".")}
            yield from ((word, alias) for word in words)


def nodes_by_word(nodes: NodesByType) -> dict[str, list[ast.AST]]:
    found: dict[str, list[ast.AST]] = defaultdict(list)
    for kind, field in IDENTIFIER_FIELDS:
        for word, node in zip(map(attrgetter(field), nodes[kind]), nodes[kind], strict=True):
            found[word].append(node)
    for word, alias in imported_words(nodes):
        found[word].append(alias)
    for string in strings_in(nodes):
        text = str(string.value)
        for word in [text] if text.isidentifier() else {text, *WORD.findall(text)}:
            found[word].append(string)
    for subscript in nodes[ast.Subscript]:
        if type(key := getattr(subscript.slice, "value", None)) is str:
            found[key].append(subscript)
    return found
