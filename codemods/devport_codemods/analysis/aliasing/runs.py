"""Running a script, a function or a class, and what that shows of each move."""

import ast
from collections import defaultdict
from contextlib import closing
from typing import NamedTuple

from devport.index.project import Project, lasting
from devport.index.symbols import Symbols
from devport.semantic.calls import is_method
from devport.syntax.tree import Function, class_of, end_of, inner_scope, module_of, start_of
from devport_codemods.analysis.aliasing.heap import reachable
from devport_codemods.analysis.aliasing.interpreter import Interpreter
from devport_codemods.analysis.aliasing.objects import (
    Kind,
    Link,
    Memory,
    Object,
    Place,
    Value,
    copies,
)
from devport_codemods.data.torch_api import EXTERNAL

SCRIPT_STEPS, FUNCTION_STEPS = 20_000, 1_500
Entry = ast.Module | ast.ClassDef | Function
Site = tuple[str, tuple[int, int], tuple[int, int]]


class Conflict(NamedTuple):
    """The program reads one side of a move after a write to the other."""

    source: Place
    target: Place
    cause: Site | None  # the statement that writes
    is_assumed: bool  # it takes a caller that looks at its arguments, or trains its model
    is_snapshot: bool  # only the original is written

    @property
    def copies(self) -> bool | None:
        return copies(self.source, self.target)


class Observation(NamedTuple):
    """An observation is what one run shows of one move."""

    conflicts: frozenset[Conflict]
    is_tensor: bool  # every operand was one
    moves_others: bool  # some operand was known to be none
    moves_a_module: bool
    may_copy: bool
    is_open: bool  # callers may do what makes for a conflict, or show where the operand is
    writes: frozenset[Site]  # the statements that write to either side
    calls: frozenset[Site]  # those of the project's functions that the run has followed


def site_of(node: ast.AST) -> Site:
    return module_of(node).path, start_of(node), end_of(node)


def observe(entry: Entry, project: Project, is_thorough: bool) -> dict[Site, Observation]:
    """A fact of the project, so it is worked out once for all the files that the run enters."""
    return _observe(project, module_of(entry).path, start_of(entry)[0], is_thorough)


@lasting
def _observe(project: Project, path: str, line: int, is_thorough: bool) -> dict[Site, Observation]:
    module = project.parse(path)
    entry = module.statements_on([line])[0] if line else module.tree
    assert isinstance(entry, Entry)
    steps = FUNCTION_STEPS if line and not is_thorough else SCRIPT_STEPS
    with closing(Interpreter(Symbols(project, EXTERNAL), path, is_thorough, steps)) as interpreter:
        return _observations(interpreter, _start(entry, interpreter))


def _start(entry: Entry, interpreter: Interpreter) -> Value | None:
    """Returns what the caller can see afterwards; None for a script, which has no caller."""
    if isinstance(entry, ast.Module):
        interpreter.execute(entry.body, interpreter.frame_of(inner_scope(entry)))
        return None
    class_ = entry if isinstance(entry, ast.ClassDef) else is_method(entry) and class_of(entry)
    visible: list[Object] = []
    if class_:
        visible += (instance := interpreter.instantiate(class_, None))
        for module in (obj for obj in reachable(instance) if obj.kind is Kind.MODULE):
            interpreter.library.layers.forget_place(module)
        methods = (node for node in class_.body if isinstance(node, Function))
        names = [method.name for method in methods if entry in (method, class_)]
        members = (interpreter.member(instance[0], name) for name in names if name != "__init__")
        functions = [obj for member in members for obj in member or ()]
    else:
        assert not isinstance(entry, ast.ClassDef)
        functions = list(interpreter.declared(entry, None))
    # The methods of a class may be called in any order, and more than once.
    for function in functions * (2 if entry is class_ else 1):
        if function.kind is Kind.FUNCTION:
            arguments = interpreter.unknown_arguments(function.detail)
            visible += interpreter.listed(interpreter.call((function,), arguments))
            visible += arguments.objects
    return tuple(visible)


def _observations(interpreter: Interpreter, visible: Value | None) -> dict[Site, Observation]:
    heap = interpreter.heap
    certain, writes = set(heap.conflicts), defaultdict(set)
    for link, statement in heap.writes:
        writes[link.move].update([site_of(statement)] if statement else [])
    outside: set[Memory | None] = set()
    if visible is not None:
        heap.records_gradients, heap.statement, heap.not_taken = False, None, []
        heap.write(interpreter.library.layers.gathered_weights())
        heap.read(tuple(reachable(visible)))
        seen = (reachable(part) for part in (visible, interpreter.globals, heap.handed_over))
        outside = {obj.memory for objects in seen for obj in objects}
    calls = frozenset(map(site_of, filter(None, interpreter.followed)))
    by_move: dict[ast.Call, list[Link]] = defaultdict(list)
    for link in heap.links:
        by_move[link.move].append(link)
    return {
        site_of(move): Observation(
            conflicts=frozenset(
                Conflict(
                    link.origin,
                    link.target,
                    site_of(cause) if (cause := heap.conflicts[link]) else None,
                    is_assumed=link not in certain,
                    is_snapshot=not link.is_result_written,
                )
                for link in links
                if link in heap.conflicts
            ),
            is_tensor=move not in heap.other_moves and all(map(_moves_a_tensor, links)),
            moves_others=move in heap.other_moves,
            moves_a_module=any(link.moves_a_module for link in links),
            may_copy=any(link.copies is not False for link in links),
            is_open=visible is not None
            and any(link in heap.conflicts or _is_open(link, outside) for link in links),
            writes=frozenset(writes[move]),
            calls=calls,
        )
        for move, links in by_move.items()
    }


def _moves_a_tensor(link: Link) -> bool:
    return link.operand.kind is Kind.TENSOR and not link.moves_a_module


def _is_open(link: Link, outside: set[Memory | None]) -> bool:
    return _is_visible(link.source, link, outside) and (
        link.is_result_written or _is_visible(link.result, link, outside)
    )


def _is_visible(memory: Memory, behind: Link, outside: set[Memory | None]) -> bool:
    """Itself, or through other moves than the one `behind` it."""
    successors = (link for link in memory.links if link is not behind)
    return memory in outside or any(
        _is_visible(link.result if link.source is memory else link.source, link, outside)
        for link in successors
    )
