import ast
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby

from devport.errors import CannotFix
from devport.fixing.edits import Edit, EditCall, Wrap, stands_alone
from devport.rule import Hazard
from devport.semantic.calls import is_method
from devport.semantic.names import called_word, calls_to, is_constant, qualified
from devport.semantic.summary import Role
from devport.syntax.tree import (
    ancestors,
    block_of,
    blocks_in,
    function_of,
    last_identifier,
    parent,
    statement_of,
    walk,
)
from devport_codemods.analysis.syntax import find, of_type
from devport_codemods.analysis.types.flow import may_be_differentiated
from devport_codemods.analysis.types.volatility import (
    Volatility,
    flag_of,
    statements_in,
    stops_gradients,
    trains,
)
from devport_codemods.data.torch_api import words
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.rules.base.upgrade import UpgradeRule, is_plain

CALL_METHODS = ("forward", "__call__")


class Volatile(UpgradeRule):
    """`volatile=True` is ignored since torch 0.4, so evaluation builds graphs and fills memory.

    The statements that compute with the variable go under `torch.no_grad()`.

    ```diff
    -inputs = Variable(batch, volatile=True)
    -outputs = model(inputs)
    +with torch.no_grad():
    +    inputs = Variable(batch)
    +    outputs = model(inputs)
    ```

    There is no fix if the variable is only used elsewhere, as when a function returns it, or
    if one statement also computes something that may need a gradient.
    """

    code = "AGE205"
    name = "volatile"
    changed_in = ("torch 0.4",)
    suggestion = "Put the evaluation under `with torch.no_grad():`."
    precondition = (
        "No gradient is taken of what is computed from a volatile variable, in the function or in "
        "its callers, and the statements that are wrapped compute nothing else with a graph."
    )
    names = words("volatile")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        if flag_of(node) and not any(map(stops_gradients, ancestors(node))):
            if self._is_unrelated(node):
                return
            message = "`volatile` is ignored since torch 0.4; use `with torch.no_grad():`"
            yield from self.report(node, message, lambda builder: self._fix(builder, node))

    def _is_unrelated(self, call: ast.Call) -> bool:
        """Whether it is a `Variable` of the project's own that does not wrap torch's."""
        declarations = self.model.inference.symbols.declarations(call.func)
        names = (
            qualified(node) for node in walk(*declarations) if last_identifier(node) == "Variable"
        )
        is_class = any(of_type(ast.ClassDef, declarations))
        return is_class and not any(name.startswith("torch.") for name in names)

    def _fix(self, builder: FixBuilder, call: ast.Call) -> list[Edit]:
        first = statement_of(call)
        while isinstance(holder := parent(first), ast.If) and _is_volatile_either_way(holder):
            first = holder
        block, index = block_of(first)
        volatility = Volatility(block[index:])
        computing = set(filter(volatility.calls_with_it, volatility.statements))
        if not computing:
            raise CannotFix("the variable is used elsewhere")
        free = volatility.needing_no_graph()
        if not computing <= free or self._is_trained_on(volatility):
            raise CannotFix("it is mixed with what may need a gradient")
        # Under a flag that varies, the calls that train keep their gradients.
        is_always = is_constant(flag_of(call), True)
        if is_always and may_be_differentiated(call, self.model.inference.symbols):
            raise CannotFix("a gradient may be taken of what is computed from it")
        runs = list(_runs(block[index:], free, computing))
        if any(isinstance(node, ast.Yield | ast.YieldFrom) for run in runs for node in walk(*run)):
            raise CannotFix("what is computed from it is yielded")
        if not all(stands_alone(run[0]) and stands_alone(run[-1]) for run in runs):
            raise CannotFix("it shares a line with another statement")
        flags = {node: flag for node in find(ast.Call, *block[index:]) if (flag := flag_of(node))}
        header = f"with {_manager(builder, list(flags.values()))}:\n    ..."
        edits: list[Edit] = [Wrap(run[0], header, run[-1]) for run in runs]
        return edits + [EditCall(maker, remove=(flag,)) for maker, flag in flags.items()]

    def _is_trained_on(self, volatility: Volatility) -> bool:
        statements = volatility.statements
        given = (call for statement in statements for call in volatility.calls_with_it(statement))
        symbols = self.model.inference.symbols
        callees = [callee for call in given for callee in symbols.declarations(call.func)]
        simple = (statement for statement in statements if not any(blocks_in(statement)))
        if trains(*callees, *filter(volatility.is_volatile, simple)):
            return True
        words = {called_word(call) for s in statements for call in volatility.calls_with_it(s)}
        return any(name in words or name in CALL_METHODS for name in self._differentiating)

    @cached_property
    def _differentiating(self) -> set[str]:
        """The methods that take a gradient with respect to an input, as an attack does."""
        paths = self.context.program.mentioning("backward", "grad", role=Role.CALLED)
        modules = self.project.modules(paths)
        calls = (call for module in modules for call in calls_to(module, "backward", "grad"))
        methods = (method for call in calls if (method := function_of(call)) and is_method(method))
        return {last_identifier(method) for method in methods if not _steps(method)}


def _steps(method: ast.AST) -> bool:
    return any(called_word(node) == "step" for node in walk(method))


def _manager(builder: FixBuilder, flags: list[ast.expr]) -> str:
    flag, torch = flags[0], builder.torch
    if len(set(map(ast.dump, flags))) > 1 or not is_plain(flag):
        raise CannotFix("its variables are volatile under different conditions")
    if is_constant(flag, True):
        return f"{torch}.no_grad()"
    wanted = ast.unparse(ast.UnaryOp(ast.Not(), flag))
    if wanted.startswith("not not "):
        wanted = f"bool({wanted.removeprefix('not not ')})"
    return f"{torch}.set_grad_enabled({torch}.is_grad_enabled() and {wanted})"


def _runs(
    block: list[ast.stmt], free: set[ast.stmt], computing: set[ast.stmt]
) -> Iterator[list[ast.stmt]]:
    """Rows of statements that need no graph, each up to the last that computes."""
    for is_free, group in groupby(block, lambda whole: free.issuperset(statements_in(whole))):
        row = list(group)
        if is_free:
            while row and computing.isdisjoint(statements_in(row[-1])):
                row.pop()
            yield from filter(None, [row])
        else:
            for inner in (inner for statement in row for inner in blocks_in(statement)):
                yield from _runs(inner, free, computing)


def _is_volatile_either_way(statement: ast.If) -> bool:
    return all(any(map(flag_of, walk(*block))) for block in (statement.body, statement.orelse))
