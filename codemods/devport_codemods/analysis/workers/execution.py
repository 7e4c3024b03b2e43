"""The code that a statement may run, and whether a worker can run it again."""

import ast
from collections.abc import Iterator
from enum import IntEnum

from devport.index.symbols import Symbols
from devport.semantic.branches import is_under_main
from devport.semantic.calls import is_method
from devport.semantic.names import (
    argument,
    call_of,
    call_taking,
    called_word,
    is_constant,
    qualified,
    text_of,
)
from devport.syntax.tree import (
    Declaration,
    Function,
    function_of,
    inner_scope,
    last_identifier,
    module_of,
    parent,
    walk,
)
from devport_codemods.analysis.guards import tests_over
from devport_codemods.analysis.syntax import lookup
from devport_codemods.data import processes
from devport_codemods.data.torch_api import called

MAX_FUNCTIONS = 300


class Effect(IntEnum):
    """This is what comes of repeating a call in each worker."""

    NONE = 0
    UNKNOWN = 1
    HARMFUL = 2


class Execution:
    """This follows calls into the project's functions, but not into those in `sent` to workers."""

    def __init__(self, symbols: Symbols, sent: frozenset[ast.AST] = frozenset()) -> None:
        self._symbols = symbols
        self._sent = sent
        self._direct: dict[ast.AST, tuple[list[ast.AST], list[Function]]] = {}

    def nodes_run_by(self, root: ast.AST, is_called: bool = False) -> list[ast.AST]:
        """Its own nodes and those of the project's functions that it calls, at any depth."""
        found = [] if is_called else list(self._step(root, False)[0])
        functions = [root] if is_called else list(self._step(root, False)[1])
        for function in functions:
            nodes, callees = self._step(function, True)
            found += nodes
            if len(functions) < MAX_FUNCTIONS:
                functions += [callee for callee in callees if callee not in functions]
        return found

    def surely_runs(self, statement: ast.stmt, target: ast.AST) -> bool:
        """Whether calls lead there, past no test of the process or of the operating system."""
        roots: list[ast.AST] = [statement]
        for root in roots:
            for node in self._step(root, root is not statement)[0]:
                callees = self._called_by(node)
                if (node is target or callees) and not _depends_on_process(node):
                    if node is target:
                        return True
                    roots += [callee for callee in callees if callee not in roots]
        return False

    def _called_by(self, node: ast.AST) -> list[Function]:
        taken = call_taking(node) if isinstance(node, ast.Name) else None
        is_run = taken and called_word(taken[0]) in processes.RUNNING
        return list(self._entered_by(node)) if is_run or isinstance(node, ast.Call) else []

    def effect_of(self, node: ast.AST) -> Effect:
        if not isinstance(node, ast.Call):
            return Effect.NONE
        name, word = called(node), called_word(node)
        if word == "set_start_method":
            is_forced = is_constant(argument(node, "force", 1), True)
            return Effect.NONE if is_forced else Effect.HARMFUL
        if self._symbols.declarations(node.func):
            return Effect.NONE
        if _overwrites(node) or processes.HARMFUL_FUNCTIONS.fullmatch(name):
            return Effect.HARMFUL
        if processes.HARMFUL_WORDS.fullmatch(word) and word != "save_hyperparameters":
            return Effect.HARMFUL
        if word in processes.WASTEFUL_WORDS:
            is_idempotent = is_constant(argument(node, "exist_ok"), True)
            return Effect.NONE if is_idempotent else Effect.UNKNOWN
        package, dot, _ = name.partition(".")
        is_known = not dot or package in processes.COMPUTING or package == "multiprocessing"
        return Effect.NONE if is_known or self._is_own(node) else Effect.UNKNOWN

    def _is_own(self, call: ast.Call) -> bool:
        return self._symbols.origin_of(qualified(call.func), module_of(call)) is not None

    def _step(self, root: ast.AST, is_called: bool) -> tuple[list[ast.AST], list[Function]]:
        if not is_called or root not in self._direct:
            body = getattr(inner_scope(root).node, "body", []) if is_called else []
            parts = (body if isinstance(body, list) else [body]) if is_called else [root]
            nodes = [node for part in parts for node in evaluated(part)]
            callees = list(dict.fromkeys(c for node in nodes for c in self._entered_by(node)))
            if not is_called:
                return nodes, callees
            self._direct[root] = nodes, callees
        return self._direct[root]

    def _entered_by(self, node: ast.AST) -> Iterator[Function]:
        if isinstance(node, ast.Call):
            yield from self._symbols.callees(node)
        elif node not in self._sent:
            # Whoever is given a function may call it, as in `fire.Fire(main)`.
            yield from functions_passed_on(node)


def functions_passed_on(node: ast.AST) -> list[Function]:
    """The functions that a name stands for, where it is neither called nor looked into."""
    if not isinstance(node, ast.Name) or not isinstance(node.ctx, ast.Load) or call_of(node):
        return []
    if isinstance(parent(node), ast.Attribute | ast.Subscript):
        return []
    return [b for b in lookup(node) if isinstance(b, Function) and not is_method(b)]


def evaluated(root: ast.AST) -> Iterator[ast.AST]:
    """As `walk`, without the bodies of functions and what is under a `__main__` guard."""
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.stmt) and node is not root and is_under_main(node):
            continue
        yield node
        if isinstance(node, Declaration):
            inner_scope(node)
        body = node.body if isinstance(node, Function) else ()
        if isinstance(node, ast.expr):
            yield from list(walk(node))[1:]
        else:
            children = ast.iter_child_nodes(node)
            linked = (child for child in children if "parent" in vars(child))
            pending += [child for child in linked if child not in body]


def _depends_on_process(node: ast.AST) -> bool:
    """A lambda's body counts too, as it may never run."""
    tested = map(last_identifier, walk(*tests_over(node)))
    is_deferred = isinstance(function_of(node), ast.Lambda)
    return is_deferred or not processes.TELLING_PROCESSES_APART.isdisjoint(tested)


def _overwrites(call: ast.Call) -> bool:
    word = called_word(call)
    if word == "basicConfig":
        return text_of(argument(call, "filemode")).startswith("w")
    if word not in ("open", "File", "FileHandler"):
        return False
    modes = [argument(call, "mode", 1), *([] if called(call) else call.args[:1])]
    return any(text_of(mode).rstrip("bt+") in ("w", "x") for mode in modes)
