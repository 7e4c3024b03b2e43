"""A parsed file whose nodes know their parent and their scope.

The body of a function or a class is linked when it is first entered, through `inner_scope`, `walk`
or a method of `Module`. Most bodies never are.
"""

import ast
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, wraps
from operator import attrgetter
from typing import Any, TypeVar

from devport.syntax.parsing import parse
from devport.syntax.source import Source
from devport.syntax.words import CHILD_FIELDS, children_of, nodes_by_type, nodes_by_word
from devport.syntax.words import last_identifier as last_identifier

N = TypeVar("N", bound=ast.AST)
T = TypeVar("T")
Function = ast.FunctionDef | ast.AsyncFunctionDef
Declaration = Function | ast.ClassDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

BLOCKS = ("body", "orelse", "finalbody")
SCOPES = {ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, *Comprehension.__args__}
NAMED = {ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.ExceptHandler, ast.MatchAs}


class Scope:
    """A scope holds the names that a module, class, function or comprehension binds."""

    def __init__(self, node: ast.AST, outer: "Scope | None", module: "Module") -> None:
        self.node = node
        self.outer = outer
        self.module = module
        # By name, or by dotted name for attributes (`args.gpu`), in the order of the source.
        self.bindings: dict[str, list[ast.AST]] = {}
        self.returns: list[ast.Return] = []
        self.borrowed: dict[str, Scope] = {}  # by `global` or `nonlocal`
        self.bound_elsewhere: dict[str, list[ast.AST]] = {}  # by the scopes that borrow a name

    def owner(self, name: str) -> "Scope | None":
        """The scope whose binding of `name` is seen from this one."""
        scope: Scope | None = self
        while scope:
            if name in scope.borrowed:
                return scope.borrowed[name]
            is_hidden = scope is not self and isinstance(scope.node, ast.ClassDef)
            if name in scope.bindings and not is_hidden:
                return scope
            scope = scope.outer
        return None

    def lookup(self, name: str) -> list[ast.AST]:
        owner = self.owner(name)
        return owner.bindings.get(name, []) if owner else []

    def bind(self, name: str, node: ast.AST) -> None:
        owner = self.borrowed.get(name, self)
        owner.bindings.setdefault(name, []).append(node)
        if owner is not self:
            owner.bound_elsewhere.setdefault(name, []).append(node)


class Module:
    """A module is a parsed file, with an index of its nodes by type and by word."""

    def __init__(self, path: str, source: Source) -> None:
        self.path = path
        self.source = source
        self.tree = parse(source)
        self.nodes = nodes_by_type(self.tree)  # these may not be linked yet
        self.scope = Scope(self.tree, None, self)
        vars(self.tree).update(parent=None, scope=self.scope, inner=self.scope)
        self._mentions: dict[str, tuple[list[ast.AST], list[int]]] = {}
        _index(self.tree, ["body"], self.scope)
        # These bind names in another scope, so they cannot wait.
        self._linked([*self.nodes[ast.Global], *self.nodes[ast.Nonlocal]])

    def statements_on(self, lines: Iterable[int]) -> list[ast.stmt]:
        """The innermost statements on these lines; a compound one stands for its header."""
        found = (statement for line in lines for statement in _statements_on(self.tree, line))
        return list(dict.fromkeys(found))

    def find(self, *kinds: type[N], where: Callable[[Any], object] = bool) -> list[N]:
        """In the order of the source. `where` may look into a node, but not at its parent."""
        return self._linked(node for kind in kinds for node in self.nodes[kind] if where(node))

    def containing(self, *words: str) -> list[ast.AST]:
        """As `mentions`, and the strings and the imports of which one of these is a part."""
        return self._linked(node for word in words for node in self._by_word.get(word, ()))

    def mentions(self, word: str, within: ast.AST | None = None) -> list[ast.AST]:
        """The names, attributes, keywords, definitions, imports and strings that are `word`."""
        if word not in self._mentions:
            nodes = [node for node in self.containing(word) if last_identifier(node) == word]
            self._mentions[word] = nodes, [statement_of(node).lineno for node in nodes]
        nodes, lines = self._mentions[word]
        if within is None or within is self.tree:
            return nodes
        first, last = statement_of(within).lineno, end_of(within)[0]
        return nodes[bisect_left(lines, first) : bisect_right(lines, last)]

    def has(self, *words: str) -> bool:
        return any(word in self._by_word for word in words)

    @cached_property
    def _by_word(self) -> dict[str, list[ast.AST]]:
        return nodes_by_word(self.nodes)

    def _linked(self, nodes: Iterable[N]) -> list[N]:
        found = sorted(dict.fromkeys(nodes), key=start_of)
        for node in found:
            if "parent" not in vars(node):
                self.statements_on([start_of(node)[0]])
            if "parent" not in vars(node):  # before Python 3.12, lines in an f-string can be wrong
                list(walk(self.tree))
        return sorted(found, key=lambda node: start_of(statement_of(node)))

    @cached_property
    def has_main(self) -> bool:
        return self.has("__main__")

    @cached_property
    def star_imports(self) -> list[ast.alias]:
        return [node for node in self.scope.bindings.get("*", []) if isinstance(node, ast.alias)]


def once_per_node(function: Callable[[N], T]) -> Callable[[N], T]:
    """The answer is kept on the node and goes with it, so it must hold no other file's nodes."""
    name = f"{function.__module__}:{function.__name__}"

    @wraps(function)
    def remembered(node: N) -> T:
        known = node.__dict__
        if name not in known:
            known[name] = function(node)
        return known[name]  # type: ignore[no-any-return]

    return remembered


def parent(node: ast.AST) -> Any:
    return node.parent  # type: ignore[attr-defined]


def scope_of(node: ast.AST) -> Scope:
    return node.scope  # type: ignore[attr-defined, no-any-return]


def module_of(node: ast.AST) -> Module:
    return scope_of(node).module


def block_of(statement: ast.stmt) -> tuple[list[ast.stmt], int]:
    """The list of statements that holds this one, and its index there."""
    return statement.place  # type: ignore[attr-defined, no-any-return]


def start_of(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def end_of(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)


def first_line(statement: ast.stmt) -> int:
    decorators = getattr(statement, "decorator_list", None)
    return int(decorators[0].lineno) if decorators else statement.lineno


def ancestors(node: ast.AST) -> Iterator[ast.AST]:
    """The node, its parent, and so on up to the module."""
    while node is not None:
        yield node
        node = parent(node)


def statement_of(node: ast.AST) -> ast.stmt:
    while not isinstance(node, ast.stmt):
        node = node.parent  # type: ignore[attr-defined]
    return node


def top_statement_of(node: ast.AST) -> ast.stmt:
    return [outer for outer in ancestors(node) if isinstance(outer, ast.stmt)][-1]


def function_of(node: ast.AST) -> Function | ast.Lambda | None:
    """The function whose call runs `node`; None if importing its module does."""
    scope: Scope | None = scope_of(node)
    while scope and not isinstance(scope.node, Function | ast.Lambda):
        scope = scope.outer
    return scope.node if scope else None  # type: ignore[return-value]


def class_of(node: ast.AST) -> ast.ClassDef | None:
    """The innermost class around `node`."""
    scope: Scope | None = scope_of(node)
    while scope and not isinstance(scope.node, ast.ClassDef):
        scope = scope.outer
    return scope.node if scope else None  # type: ignore[return-value]


def inner_scope(node: ast.AST) -> Scope:
    """The scope that a function or a class opens."""
    if "inner" not in vars(node):
        assert isinstance(node, Declaration)
        _index(node, ["body"], _open(node))
    return node.inner  # type: ignore[attr-defined, no-any-return]


def parameters(function: Function | ast.Lambda) -> list[ast.arg]:
    signature = function.args
    named = [*signature.posonlyargs, *signature.args, *signature.kwonlyargs]
    return [*named, *filter(None, [signature.vararg, signature.kwarg])]


def dotted(node: ast.AST) -> str:
    """`a.b.c` as it is written, or nothing if the node is more than names and dots."""
    words = []
    while isinstance(node, ast.Attribute):
        words.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(words)]) if isinstance(node, ast.Name) else ""


def own_nodes(statement: ast.stmt) -> list[ast.AST]:
    """A statement and its expressions, without the statements nested in it."""
    if "own" not in vars(statement):
        nodes: list[ast.AST] = [statement]
        for node in nodes:
            nodes += [child for child in children_of(node) if not isinstance(child, ast.stmt)]
        vars(statement)["own"] = nodes
    return statement.own  # type: ignore[attr-defined, no-any-return]


def walk(*roots: ast.AST) -> Iterator[ast.AST]:
    pending = list(reversed(roots))
    while pending:
        node = pending.pop()
        if isinstance(node, Declaration):
            inner_scope(node)
        yield node
        pending += reversed(children_of(node))


def adopt(node: ast.expr, beside: ast.AST) -> ast.expr:
    """Give a node that is implied, such as an option's default, a place in the tree."""
    vars(node).update(parent=beside, scope=scope_of(beside))
    return ast.copy_location(node, beside)


def _open(node: ast.AST) -> Scope:
    outer = scope_of(node)
    scope = vars(node)["inner"] = Scope(node, outer, outer.module)
    if isinstance(node, Function | ast.Lambda):
        for parameter in parameters(node):
            scope.bind(parameter.arg, parameter)
    return scope


def _index(root: ast.AST, root_fields: Iterable[str], root_scope: Scope) -> None:
    """Link and bind all below `root` but the bodies of declarations. This is the hot loop."""
    pending: list[Any] = []

    def link(node: ast.AST, fields: Iterable[str], scope: Scope) -> None:
        for field in fields:
            value: Any = getattr(node, field, None)
            if type(value) is list:
                for position, child in enumerate(value):
                    if child is not None and type(child) is not str:
                        child.parent, child.scope = node, scope
                        pending.append(child)
                        if field in BLOCKS:
                            child.place = value, position
            elif hasattr(value, "_fields"):
                value.parent, value.scope = node, scope
                pending.append(value)

    link(root, root_fields, root_scope)
    bound: list[tuple[str, ast.AST, Scope]] = []
    for node in pending:
        kind, scope = type(node), node.scope
        if kind is ast.Name:
            if type(node.ctx) is not ast.Load:
                while isinstance(node.parent, ast.NamedExpr) and isinstance(
                    scope.node, Comprehension
                ):
                    scope = scope.outer
                bound.append((node.id, node, scope))
            continue
        fields = CHILD_FIELDS[kind]
        if kind is ast.Attribute:
            if type(node.ctx) is ast.Store:
                bound.append((dotted(node), node, scope))
        elif kind is ast.Return:
            scope.returns.append(node)
        elif kind is ast.alias:
            bound.append((node.asname or node.name.partition(".")[0], node, scope))
        elif kind is ast.Global or kind is ast.Nonlocal:
            for name in node.names if scope.outer else ():
                owner = scope.outer.owner(name) if kind is ast.Nonlocal else None
                scope.borrowed[name] = owner or scope.module.scope
        elif kind in NAMED and node.name:
            bound.append((node.name, node, scope))
        if kind not in SCOPES:
            link(node, fields, scope)
        elif isinstance(node, Comprehension):
            link(node, fields, _open(node))
        else:
            link(node, [field for field in fields if field != "body"], scope)
            if not isinstance(node, Declaration):
                link(node, ["body"], _open(node))
    for name, node, scope in sorted(bound, key=lambda entry: start_of(entry[1])):
        scope.bind(name, node)


def _statements_on(root: ast.AST, line: int) -> Iterator[ast.stmt]:
    pending = [root]
    for node in pending:
        if isinstance(node, Declaration) and line >= node.lineno:
            inner_scope(node)
        inside = [inner for block in blocks_in(node) for inner in _covering(block, line)]
        pending += inside
        if isinstance(node, ast.stmt) and (not inside or _shares_a_line(inside[0], line)):
            yield node


def _shares_a_line(statement: ast.stmt, line: int) -> bool:
    """Whether it follows a colon, as in `if done: return`."""
    before = module_of(statement).source.line(line)[: statement.col_offset]
    return statement.lineno == line and bool(before.strip())


def blocks_in(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for clause in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        for field in BLOCKS:
            if block := getattr(clause, field, None):
                yield block


def _covering(block: list[ast.stmt], line: int) -> Iterator[ast.stmt]:
    index = bisect_right(block, line - 1, key=attrgetter("end_lineno"))
    while index < len(block) and first_line(block[index]) <= line:
        yield block[index]
        index += 1
