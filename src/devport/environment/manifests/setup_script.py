"""The `install_requires` of a `setup.py`, which is read and never run."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from devport.environment.manifests.entry import Entry, Kind
from devport.environment.manifests.lines import package
from devport.environment.manifests.lists import in_pip_file
from devport.files.manifests import LIST_SUFFIXES
from devport.syntax.parsing import parse
from devport.syntax.source import Source

KEY, LINKS = "install_requires", "dependency_links"


def in_setup_script(source: Source) -> Iterator[Entry]:
    script = _Script(source)
    links = (n for n in ast.walk(script.tree) if isinstance(n, ast.keyword) and n.arg == LINKS)
    linked = (entry for node in links for entry in script.entries(node.value, True))
    # The index's package of such a name may be a stranger's.
    places = {
        replace(e, name=re.sub(r"-\d.*", "", e.name)).key: e.location for e in linked if e.name
    }
    for entry in _required(script):
        yield replace(entry, location=entry.location or places.get(entry.key, ""))


def _required(script: "_Script") -> Iterator[Entry]:
    for node in ast.walk(script.tree):
        if isinstance(node, ast.keyword) and node.arg == KEY:
            yield from script.entries(node.value, True)
        elif isinstance(node, ast.Dict):
            for value in _under(KEY, node):
                yield from script.entries(value, True)
        elif isinstance(node, ast.Assign) and _key_of(node.targets[0]) == KEY:
            yield from script.entries(node.value, True)


class _Script:
    def __init__(self, source: Source) -> None:
        self.tree = parse(source)
        self._source = source
        self._seen: set[ast.AST] = set()
        self._given: dict[str, list[ast.expr]] = {}
        self._note(self.tree.body, "")

    def entries(self, node: ast.expr, is_listed: bool) -> Iterator[Entry]:
        """A string that is not listed is an argument, and counts only if it names a file."""
        if node in self._seen:
            return
        self._seen.add(node)
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from self._in_string(node, node.value.strip(), is_listed)
        for part, is_part_listed in self._parts(node, is_listed):
            yield from self.entries(part, is_part_listed)

    def _parts(self, node: ast.expr, is_listed: bool) -> list[tuple[ast.expr, bool]]:
        match node:
            case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Set(elts=parts):
                return [(part, True) for part in parts]
            case ast.BinOp(left=left, op=ast.Add() | ast.Div(), right=right):
                return [(left, is_listed), (right, is_listed and isinstance(node.op, ast.Add))]
            case ast.Name(id=name):
                return [(given, is_listed) for given in self._given.get(name, [])]
            case ast.Starred(value=value) | ast.Attribute(value=value):
                return [(value, is_listed)]
            case ast.ListComp(generators=loops) | ast.GeneratorExp(generators=loops):
                return [(loops[0].iter, is_listed)]
            case ast.Call(func=function, args=arguments):
                is_split = getattr(function, "attr", "") in ("split", "splitlines", "strip")
                return [(function, is_split), *((argument, False) for argument in arguments)]
            case ast.Subscript(value=table) if key := _key_of(node):
                return [(found, True) for found in self._looked_up(table, key)]
        return []

    def _looked_up(self, table: ast.expr, key: str) -> Sequence[ast.expr]:
        """`deps["torch"]` often reads a table that was computed from a list of requirements."""
        tables = self._given.get(getattr(table, "id", ""), [])
        if found := [
            v for known in tables if isinstance(known, ast.Dict) for v in _under(key, known)
        ]:
            return found
        lists = (e for values in self._given.values() for e in values if isinstance(e, ast.List))
        strings = (e for listed in lists for e in listed.elts if isinstance(e, ast.Constant))
        return [e for e in strings if re.match(rf"{re.escape(key)}(?![\w.-])", str(e.value))][:1]

    def _in_string(self, node: ast.expr, text: str, is_listed: bool) -> Iterator[Entry]:
        start, end = self._source.span(node)
        if text.endswith(LIST_SUFFIXES):
            yield Entry(Kind.INCLUDE, (start, end), location=text.lstrip("/"))
        elif is_listed and "\n" in text and self._source.of(node).startswith((b'"""', b"'''")):
            yield from in_pip_file(self._source.text, start + 3, end - 3)
        elif is_listed and text:
            yield package(text, (start, end))

    def _note(self, block: list[ast.stmt], function: str) -> None:
        """What is added under a condition is the author's choice for some machines only."""
        for statement in block:
            match statement:
                case (
                    ast.Assign(targets=[ast.Name(id=name), *_], value=value)
                    | ast.AugAssign(target=ast.Name(id=name), value=value)
                    | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
                    | ast.Expr(ast.Call(ast.Attribute(ast.Name(id=name), "extend"), [value]))
                ):
                    self._given.setdefault(name, []).append(value)
                case ast.Expr(ast.Call(ast.Attribute(ast.Name(id=name), "append"), [value])):
                    self._given.setdefault(name, []).append(ast.List([value]))
                case ast.Return(value=ast.expr() as value):
                    self._given.setdefault(function, []).append(value)
                case ast.FunctionDef(name=name, body=body):
                    self._note(body, name)
                case ast.With(items=items, body=body):
                    for item in items:
                        name = getattr(item.optional_vars, "id", "")
                        self._given.setdefault(name, []).append(item.context_expr)
                    self._note(body, function)
                case ast.If(test=ast.Compare(left=ast.Name(id="__name__")), body=body):
                    self._note(body, function)


def _under(key: str, table: ast.Dict) -> list[ast.expr]:
    pairs = zip(table.keys, table.values, strict=True)
    return [value for name, value in pairs if getattr(name, "value", None) == key]


def _key_of(node: ast.expr) -> str:
    key = getattr(node.slice, "value", "") if isinstance(node, ast.Subscript) else ""
    return key if isinstance(key, str) else ""
