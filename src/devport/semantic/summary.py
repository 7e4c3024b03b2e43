"""What other files need to know of a file. It holds no tree, and depends on the bytes alone."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import IntFlag, auto
from typing import NamedTuple

from devport.semantic import heuristics
from devport.semantic.calls import field_read, makes_record
from devport.semantic.foreign import ForeignNames
from devport.semantic.hints import hinted_words
from devport.semantic.options import names_declared_by
from devport.syntax.source import Source
from devport.syntax.tree import Function, dotted
from devport.syntax.words import WORD, NodesByType, imported_words, last_identifier, strings_in

MAX_WORD_LENGTH = 80
READING_METHODS = ("get", "copy", "items", "keys", "values")
# For code that does not parse.
STRING_OR_COMMENT = re.compile(
    r"""#.*|(?P<formatted>\b[rR]?[fF][rR]?)?(?:(?P<mark>"{3}|'{3})(?s:\\.|[^\\])*?"""
    r"""(?:(?P=mark)|\\?\Z)"""
    r"""|(?P<quote>["'])(?P<short>(?:\\.|[^\\\n])*?)(?:(?P=quote)|\\?$))""",
    re.MULTILINE,
)
IMPORT = re.compile(r"\b(?:from[ \t]+[\w.]+[ \t]+)?import\b(?:[ \t]*\([^)]*\)?|[^;\r\n]*)")
PASSED_OR_WRITTEN_TO = re.compile(r"\b(\w+)(?:[,)]|\.__dict__|\.\w+ *=[^=])")
DEFINED = re.compile(r"\bdef\s+(\w+)")
BOUND = re.compile(r"\b(\w+)(?=(?: *, *[\w.]+){0,20} *[-+*/]?=[^=])")


class Role(IntFlag):
    """A role is a way in which a word occurs. `try` and a star import's `*` count as words."""

    IDENTIFIER = auto()
    STRING = auto()  # a whole one
    TEXT = auto()  # a part of a string, or of a notebook's magic
    ASSIGNED = auto()  # as a variable
    ALIAS = auto()  # assigned another name, as in `a = b.c`
    READ = auto()  # as an attribute or a key
    ATTRIBUTE = auto()  # of what may be an object, and not of a module
    SETTING = auto()  # read from what is named like settings
    STORED = auto()  # as an attribute or a key
    DECLARED = auto()  # as a keyword, in a dictionary or in the body of a class
    RECORDED = auto()  # the same, if that makes it a field
    OPTION = auto()  # of the command line
    CALLED = auto()
    FUNCTION = auto()
    METHOD = auto()
    BASE = auto()  # of a class
    IMPORTED = auto()
    TAKEN = auto()  # from a module, by `from ... import`
    MEMBER = auto()  # as `module.name`, by the last word of what may be a module
    PACKAGE = auto()  # the first part of an absolute import
    VALUE = auto()  # imported, and used for more than to call it or to read an attribute of it
    CHANGED = auto()  # for `environ` alone: it may be written to at a key that is computed
    HINTED = auto()  # called with something that may tell which device is used
    GIVEN_A_HINT = auto()  # assigned such a thing
    HINTED_BY_VARIABLE = auto()  # called with a variable that is given such a thing

    CODE = IDENTIFIER | STRING
    ANY = CODE | TEXT


MEMBER = int(Role.MEMBER)


class ModuleSummary(NamedTuple):
    """A summary has the words of a file, each with its roles, and the names that it imports."""

    words: dict[str, int]
    imports: list[str]  # in full, with leading dots and with `*`
    late_imports: list[str]  # those that a test or an exit may keep from running
    parses: bool = True

    def has(self, word: str, role: Role = Role.CODE) -> bool:
        return bool(self.words.get(word, 0) & int(role))


def summary_of(source: Source, nodes: NodesByType) -> ModuleSummary:
    magics = " ".join(text for _, text in source.magics())
    in_magics = [*WORD.findall(magics), *re.findall(r"%?\w+", magics)]
    foreign = ForeignNames(nodes)
    words = _merged([*_by_role(nodes, foreign), (Role.IDENTIFIER | Role.TEXT, in_magics)])
    if "environ" in words and _may_change_environment(nodes, words["environ"]):
        words["environ"] |= int(Role.CHANGED)
    roles = (Role.HINTED, Role.GIVEN_A_HINT, Role.HINTED_BY_VARIABLE)
    for role, hinted in zip(roles, hinted_words(nodes, words), strict=True):
        for word in words.keys() & _with_originals(hinted, nodes):
            words[word] |= int(role)
    for member in foreign.members():
        words[member] = words.get(member, 0) | MEMBER
    imports, early = _imports(nodes), _early_imports(nodes[ast.Module][0])
    return ModuleSummary(words, imports, [name for name in imports if name not in early])


def summary_of_broken(text: str) -> ModuleSummary:
    """Without a tree, a word gets every role that its neighbours allow."""
    strings = [found["short"] for found in STRING_OR_COMMENT.finditer(text) if found["short"]]
    code = STRING_OR_COMMENT.sub(lambda found: found[0] if found["formatted"] else " ", text)
    code = re.sub(r"\\\r?\n", " ", code)
    statements: NodesByType = {ast.Import: [], ast.ImportFrom: []}
    for line in IMPORT.findall(code):
        with suppress(SyntaxError, ValueError):
            statement = ast.parse(line).body[0]
            statements[type(statement)].append(statement)
    keys = [string for string in strings if " " not in string]
    used = Role.READ | Role.ATTRIBUTE | Role.SETTING | Role.CALLED | Role.BASE | Role.CHANGED
    declared = Role.DECLARED | Role.RECORDED
    words = _merged(
        [
            (Role.IDENTIFIER | Role.TAKEN | used, re.findall(r"\w+", code)),
            (Role.FUNCTION | Role.METHOD, DEFINED.findall(code)),
            (Role.ASSIGNED | Role.STORED | declared, BOUND.findall(code)),
            (Role.STRING | Role.READ | Role.SETTING | declared, keys),
            (Role.OPTION, [key.lstrip("-").replace("-", "_") for key in keys if key[0] == "-"]),
            (Role.TEXT, WORD.findall(" ".join(strings))),
            (Role.MEMBER, re.findall(r"\b(?=(\w+\.\w+))", code)),
            (Role.VALUE, PASSED_OR_WRITTEN_TO.findall(IMPORT.sub("", code))),
            *_of_imports(statements),
        ]
    )
    return ModuleSummary(words, _imports(statements), _imports(statements), parses=False)


def _merged(groups: Iterable[tuple[Role, Iterable[str]]]) -> dict[str, int]:
    roles: dict[str, int] = {}
    for role, words in groups:
        bits = int(role)
        for word in set(words):
            roles[word] = roles.get(word, 0) | bits
    return {word: bits for word, bits in roles.items() if word and len(word) <= MAX_WORD_LENGTH}


def _imports(nodes: NodesByType) -> list[str]:
    names = [alias.name for statement in nodes[ast.Import] for alias in statement.names]
    for statement in nodes[ast.ImportFrom]:
        package = "." * statement.level + (f"{statement.module}." if statement.module else "")
        names += [package + alias.name for alias in statement.names]
    return sorted(set(names))


def _early_imports(tree: ast.Module) -> set[str]:
    early: NodesByType = defaultdict(list)
    for statement in tree.body:
        is_call = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
        if is_call or isinstance(statement, ast.If | ast.With | ast.Assert):
            break
        early[type(statement)].append(statement)
    return set(_imports(early))


def _of_imports(nodes: NodesByType) -> Iterator[tuple[Role, Iterable[str]]]:
    yield Role.IDENTIFIER | Role.IMPORTED, (word for word, _ in imported_words(nodes))
    yield Role.TAKEN, (alias.name for node in nodes[ast.ImportFrom] for alias in node.names)
    yield Role.PACKAGE, (name.partition(".")[0] for name in _imports(nodes))


def _by_role(nodes: NodesByType, foreign: ForeignNames) -> Iterator[tuple[Role, Iterable[str]]]:
    yield from _of_imports(nodes)
    yield from _of_fields(nodes)
    names, calls, classes = nodes[ast.Name], nodes[ast.Call], nodes[ast.ClassDef]
    functions = (*nodes[ast.FunctionDef], *nodes[ast.AsyncFunctionDef])
    yield Role.IDENTIFIER, [name.id for name in names]
    yield Role.IDENTIFIER, [node.arg for node in nodes[ast.arg]]
    yield Role.IDENTIFIER, [node.name for node in classes]
    yield Role.IDENTIFIER, [alias.asname for alias in nodes[ast.alias]]
    yield Role.IDENTIFIER, ["try"] if nodes[ast.Try] else []
    yield Role.IDENTIFIER | Role.FUNCTION, [node.name for node in functions]
    yield Role.ASSIGNED, [name.id for name in names if type(name.ctx) is ast.Store]
    aliases = (node for node in nodes[ast.Assign] if not node.col_offset and dotted(node.value))
    yield Role.ALIAS, [last_identifier(target) for node in aliases for target in node.targets]
    yield Role.METHOD, [node.name for node in functions if _takes_self(node)]
    yield Role.OPTION, names_declared_by(calls)

    strings = [str(node.value) for node in strings_in(nodes)]
    yield Role.STRING, [text for text in strings if " " not in text]
    yield Role.TEXT, WORD.findall(" ".join(text for text in strings if not text.isidentifier()))

    bases = [getattr(base, "value", base) if _is_generic(base) else base for base in _bases(nodes)]
    callees = _last_words(call.func for call in calls)
    yield Role.CALLED, _with_originals(callees, nodes)
    yield Role.BASE, _with_originals(_last_words(bases), nodes)
    yield Role.VALUE, _values(nodes, foreign)
    yield Role.ATTRIBUTE, foreign.attributes_of_objects()


def _with_originals(words: set[str], nodes: NodesByType) -> set[str]:
    """And the names that these stand for, by `import ... as`."""
    renamed = (alias for alias in nodes[ast.alias] if alias.asname in words)
    return words.union(alias.name.rpartition(".")[2] for alias in renamed)


def _of_fields(nodes: NodesByType) -> Iterator[tuple[Role, Iterable[str]]]:
    attributes = nodes[ast.Attribute]
    items = [node for node in nodes[ast.Subscript] if type(node.slice) is ast.Constant]
    look_ups = [call for call in nodes[ast.Call] if _has_constant(call.args[:2])]
    by_key = list(filter(None, map(field_read, [*items, *look_ups])))
    fields = [*((node.value, node.attr) for node in attributes), *by_key]
    reads = {(getattr(obj, "id", None) or getattr(obj, "attr", ""), word) for obj, word in fields}
    yield Role.IDENTIFIER, [node.attr for node in attributes]
    yield Role.READ, [word for _, word in reads]
    yield Role.SETTING, [word for holder, word in reads if heuristics.is_settings(holder)]
    yield (
        Role.STORED,
        [last_identifier(node) for node in (*attributes, *items) if type(node.ctx) is ast.Store],
    )

    members = [member for class_ in nodes[ast.ClassDef] for member in class_.body]
    targets = [
        target
        for member in members
        for target in getattr(member, "targets", [getattr(member, "target", None)])
    ]
    keys = [key for record in nodes[ast.Dict] for key in record.keys]
    yield Role.DECLARED | Role.RECORDED, map(last_identifier, [*targets, *keys])
    records = filter(makes_record, (call for call in nodes[ast.Call] if call.keywords))
    yield Role.RECORDED, [keyword.arg for call in records for keyword in call.keywords]
    yield Role.IDENTIFIER | Role.DECLARED, [keyword.arg for keyword in nodes[ast.keyword]]


def _may_change_environment(nodes: NodesByType, roles: int) -> bool:
    if roles & (Role.IMPORTED | Role.STRING | Role.TEXT):
        return True
    uses = {node for node in nodes[ast.Attribute] if node.attr == "environ"}
    uses.update(node for node in nodes[ast.Name] if node.id == "environ")
    methods = (node for node in nodes[ast.Attribute] if node.value in uses)
    items = (node for node in nodes[ast.Subscript] if node.value in uses)
    return bool(
        uses.difference(
            [node.value for node in methods if node.attr in READING_METHODS],
            [
                node.value
                for node in items
                if type(node.ctx) is ast.Load or type(node.slice) is ast.Constant
            ],
            *(node.comparators for node in nodes[ast.Compare]),
        )
    )


def _takes_self(function: Function) -> bool:
    return [parameter.arg for parameter in function.args.args[:1]] in (["self"], ["cls"])


def _has_constant(arguments: list[ast.expr]) -> bool:
    return ast.Constant in map(type, arguments)


def _bases(nodes: NodesByType) -> list[ast.expr]:
    return [base for class_ in nodes[ast.ClassDef] for base in class_.bases]


def _is_generic(base: ast.expr) -> bool:
    return isinstance(base, ast.Subscript)


def _last_words(nodes: Iterable[ast.AST]) -> set[str]:
    return {getattr(node, "attr", None) or getattr(node, "id", "") for node in nodes}


def _imports_by_name(call: ast.Call) -> bool:
    """`__import__` counts as a value then. Not so `__import__("torch")`, which a port may write."""
    is_import = getattr(call.func, "id", "") == "__import__"
    return is_import and list(map(last_identifier, call.args[:1])) != ["torch"]


def _values(nodes: NodesByType, foreign: ForeignNames) -> set[str]:
    attributes = nodes[ast.Attribute]
    others = {call.func for call in nodes[ast.Call]}
    others.update(
        node.value for node in attributes if type(node.ctx) is ast.Load and node.attr != "__dict__"
    )
    words = foreign.words_apart_from(others)
    return words.union(call.func.id for call in nodes[ast.Call] if _imports_by_name(call))
