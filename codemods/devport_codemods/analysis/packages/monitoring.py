"""The uses of a monitor such as `nvidia-smi` for which an idle card is the wrong answer."""

import ast
from collections.abc import Iterator

from devport.semantic.bindings import assigned_targets
from devport.semantic.branches import within_scope
from devport.semantic.names import called_word
from devport.syntax.tree import Module, block_of, module_of, parent, scope_of, walk
from devport_codemods.analysis.syntax import find, of_type
from devport_codemods.data.torch_api import called

SEVERAL = "A loop waits for several cards, and would never end; skip it without a GPU"


def is_probe(answer: ast.expr) -> bool:
    """Whether the code asks if there is any card, as `if len(cards) > 0` does, with no waiting."""
    values = [] if any(_waiting_loops(module_of(answer))) else [answer]
    for value in values:
        holder = parent(value)
        if _is_asked_if_empty(value):
            return not any(of_type(ast.While, within_scope(value)))
        if isinstance(holder, ast.comprehension) and holder.iter is value:
            values.append(parent(holder))
        elif isinstance(holder, ast.Attribute) or _keeps_emptiness(holder, value):
            values.append(holder)
        for target in of_type(ast.Name, assigned_targets(value)):
            owner, reads = scope_of(target).owner(target.id), module_of(target).mentions(target.id)
            names = (read for read in reads if isinstance(read, ast.Name) and read not in values)
            values += [name for name in names if scope_of(name).owner(target.id) is owner]
    return False


def waits_for_several(module: Module) -> bool:
    """As `while len(free_cards()) < 2: sleep(1)` does."""
    comparisons = find(ast.Compare, *_waiting_loops(module))
    for comparison in comparisons:
        sides = [comparison.left, *comparison.comparators]
        limits = [side for side in sides if called_word(side) != "len"]
        is_several = any(getattr(limit, "value", 2) not in (0, 1) for limit in limits)
        if is_several and len(limits) < len(sides):
            return True
    return False


def reservations(module: Module) -> Iterator[tuple[ast.stmt, ast.stmt]]:
    """Where a tensor is made only to be deleted, so that torch's cache keeps the card's memory."""
    for deletion in module.find(ast.Delete):
        block, index = block_of(deletion)
        match block[index - 1] if index else None:
            case ast.Assign(targets=[target], value=value) as made:
                is_torch = any(called(node).startswith("torch.") for node in walk(value))
                if is_torch and [ast.unparse(target)] == list(map(ast.unparse, deletion.targets)):
                    yield made, deletion


def _waiting_loops(module: Module) -> list[ast.While]:
    return module.find(ast.While, where=lambda loop: "sleep" in map(called_word, walk(loop)))


def _keeps_emptiness(holder: ast.AST, value: ast.expr) -> bool:
    is_method = isinstance(holder, ast.Call) and holder.func is value
    return is_method or called_word(holder) in ("len", "list", "int", "str", "bool")


def _is_asked_if_empty(value: ast.expr) -> bool:
    holder = parent(value)
    if isinstance(holder, ast.Compare):
        others = (side for side in (holder.left, *holder.comparators) if side is not value)
        is_searched = isinstance(holder.ops[0], ast.In | ast.NotIn) and value is not holder.left
        return is_searched or set(map(ast.unparse, others)) <= {"0", "1", "''", "b''", "[]"}
    is_negated = isinstance(holder, ast.UnaryOp) and isinstance(holder.op, ast.Not)
    return is_negated or isinstance(holder, ast.BoolOp) or getattr(holder, "test", None) is value
