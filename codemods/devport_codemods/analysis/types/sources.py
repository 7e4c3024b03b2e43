"""Where a parameter or a field gets its values, across the files of a project."""

import ast
from collections.abc import Iterable, Iterator

from devport.index.project import FileSet
from devport.index.symbols import Symbols
from devport.semantic.bindings import assigned_targets
from devport.semantic.calls import is_self, receiving
from devport.semantic.names import argument, call_of, called_word, qualified, text_of
from devport.semantic.options import Option, options_in
from devport.semantic.summary import Role
from devport.syntax.tree import Function, Module, class_of, module_of, parent
from devport_codemods.analysis.types.uses import method_called_on, reads_of


def calls_of(function: Function, symbols: Symbols) -> list[ast.Call] | None:
    """None if it may be called from where we cannot see."""
    owner = class_of(function)
    if owner and function.name in ("forward", "__call__"):
        return None
    references = _references(function, symbols)
    calls = [symbols.calls_through(reference) for reference in references]
    pairs = zip(calls, references, strict=True)
    is_open = not all(made or _is_only_named(reference) for made, reference in pairs)
    return None if is_open else [call for group in calls for call in group] or None


def calls_of_instances(function: Function, word: str, symbols: Symbols) -> Iterator[ast.Call]:
    """Calls that may run a `forward`: those of a module just made, or with the keyword `word`."""
    owner = class_of(function)
    if not owner or function.name not in ("forward", "__call__"):
        return
    mentions = module_of(function).mentions(word)
    keywords = (node for node in mentions if isinstance(node, ast.keyword))
    calls = (call for call in map(parent, keywords) if isinstance(call, ast.Call))
    yield from (call for call in calls if not qualified(call.func))
    yield from _calls_of_made(function, symbols)


def known_calls_of(function: Function, symbols: Symbols) -> Iterator[ast.Call]:
    """Those that can be seen, though there may be more."""
    for reference in _references(function, symbols):
        yield from symbols.calls_through(reference)
    yield from _calls_of_made(function, symbols)


def _calls_of_made(function: Function, symbols: Symbols) -> Iterator[ast.Call]:
    owner = class_of(function)
    if not owner or function.name not in ("forward", "__call__"):
        return
    for reference in _references(owner, symbols):
        made = call_of(reference)
        while made and (chained := method_called_on(made)):
            made = chained[1]
        if made and (call := call_of(made)):
            yield call
        for target in assigned_targets(made) if made else ():
            yield from filter(None, map(call_of, reads_of(target)))


def _references(declaration: Function | ast.ClassDef, symbols: Symbols) -> list[ast.expr]:
    paths = [] if symbols.is_common(declaration) else symbols.files_naming(declaration)
    modules = symbols.project.modules(paths)
    return [node for module in modules for node in symbols.references_in(module, declaration)]


def _is_only_named(reference: ast.expr) -> bool:
    return called_word(parent(reference)) in ("super", "isinstance")


def stores_of_field(class_: ast.ClassDef, word: str, symbols: Symbols) -> Iterator[ast.AST]:
    """Each `self.word` that is assigned to, and each value registered under that name."""
    for owner in symbols.mro(class_):
        for node in module_of(owner).mentions(word, owner):
            holder = parent(node)
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                yield from [node] if is_self(node.value) else ()
            elif text_of(node) and called_word(holder) == "register_buffer":
                yield from filter(None, [argument(holder, "tensor", 1)])
            elif isinstance(node, ast.Name) and parent(holder) is owner:
                yield from [node] if isinstance(node.ctx, ast.Store) else ()


def stores_named(word: str, modules: Iterable[Module]) -> Iterator[ast.Attribute]:
    """Each `anything.word` that is assigned to."""
    for node in (node for module in modules for node in module.mentions(word)):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node


def fills(call: ast.Call, slot: int | str, symbols: Symbols) -> bool:
    """Whether a function of the project puts something into the list that it is given."""
    parameters = (receiving(callee, call, slot) for callee in symbols.callees(call, guess=False))
    for read in (read for parameter in parameters if parameter for read in reads_of(parameter)):
        holder, (word, _) = parent(read), method_called_on(read) or ("", None)
        is_stored = isinstance(holder, ast.Subscript) and isinstance(holder.ctx, ast.Store)
        if word in ("append", "insert", "extend") or (is_stored and holder.value is read):
            return True
    return False


def options_named(word: str, program: FileSet, symbols: Symbols) -> Iterator[Option]:
    for module in symbols.project.modules(program.mentioning(word, role=Role.OPTION)):
        yield from (option for option in options_in(module.tree) if option.name == word)
