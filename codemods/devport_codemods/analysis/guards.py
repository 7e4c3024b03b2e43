"""The tests that stand over a piece of code, as they are written.

How they come out on a given machine is for `SemanticModel.is_reachable` to say.
"""

import ast
from collections.abc import Iterable, Iterator, Sequence

from devport.semantic.branches import Condition, conditions_over, within_scope
from devport.semantic.exits import fails, leaves
from devport.semantic.heuristics import Guess
from devport.syntax.tree import block_of, function_of, parent
from devport_codemods.analysis.heuristics import any_word
from devport_codemods.analysis.syntax import of_type

Block = Sequence[ast.AST]


def tests_over(node: ast.AST) -> list[ast.expr]:
    """Within its function, the innermost first."""
    return [condition.test for condition in conditions_over(node)]


def is_guarded_by(guess: Guess, node: ast.AST) -> bool:
    """Whether a test over it has such a word."""
    return any_word(guess, *tests_over(node))


def exits_before(nodes: Iterable[ast.AST]) -> Iterator[ast.If]:
    """The `if` statements that may leave a block before it gets to one of these statements."""
    for block, index in map(block_of, of_type(ast.stmt, nodes)):
        yield from (choice for choice in of_type(ast.If, block[:index]) if leaves(choice.body[-1]))


def stops_on_its_test(node: ast.AST) -> bool:
    """Whether it is an `assert`, or an `if` that raises or exits."""
    return isinstance(node, ast.Assert) or (isinstance(node, ast.If) and fails(node.body[-1]))


def written_branch(choice: ast.AST, outcome: bool) -> Block:
    branch = getattr(choice, "body" if outcome else "orelse", [])
    return branch if isinstance(branch, list) else [branch]


def branch_taken(choice: ast.AST, outcome: bool) -> Block:
    """What runs only on this outcome of its test. After an early exit, that is what follows."""
    if isinstance(choice, ast.If) and not (outcome or choice.orelse) and leaves(choice.body[-1]):
        block, index = block_of(choice)
        return block[index + 1 :]
    return written_branch(choice, outcome) if isinstance(choice, ast.If | ast.IfExp) else []


def choices_over(node: ast.AST) -> Iterator[tuple[Condition, Block]]:
    """Each test that must come out one way for `node` to run, and what runs otherwise."""
    for condition in conditions_over(node):
        if isinstance(choice := parent(condition.test), ast.If | ast.IfExp):
            yield condition, branch_taken(choice, not condition.holds)
    for choice in exits_before(within_scope(node)):
        if not choice.orelse:
            yield Condition(choice.test, False), choice.body


def checks_before(use: ast.AST) -> Iterator[ast.Assert | ast.If]:
    """The checks in its function by which a kernel's caller insists on tensors on the GPU."""
    statements = of_type(ast.stmt, within_scope(use))
    for block, index in map(block_of, statements if function_of(use) else []):
        for statement in block[: index + 1]:
            match statement:
                case ast.Assert(test=test) if _asks_for_cuda(test):
                    yield statement
                case ast.If(test=ast.UnaryOp(op=ast.Not(), operand=test), body=[ast.Raise()]):
                    yield from [statement] if _asks_for_cuda(test) else ()


def _asks_for_cuda(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp):
        return all(map(_asks_for_cuda, test.values))
    return isinstance(test, ast.Attribute) and test.attr == "is_cuda"
