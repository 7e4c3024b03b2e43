import ast
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby

from devport.errors import CannotFix
from devport.fixing.edits import Edit, EditCall, Wrap, stands_alone
from devport.rule import Hazard
from devport.semantic.calls import is_method
from devport.semantic.names import call_of, called_word, is_constant, method_of, qualified
from devport.semantic.summary import Role
from devport.syntax.tree import (
    block_of,
    blocks_in,
    function_of,
    lineage,
    parent,
    statement_of,
    walk,
    word_of,
)
from devport_codemods.age.rule import AgeRule, calling, is_plain
from devport_codemods.facts.operations import MOVES
from devport_codemods.facts.torch_api import words
from devport_codemods.tensors.flow import may_be_differentiated
from devport_codemods.tensors.inference import Reach
from devport_codemods.tensors.types import Trait
from devport_codemods.tensors.volatility import (
    Volatility,
    flag_of,
    statements_in,
    stops_gradients,
    trains,
)
from devport_codemods.writer import Writer

CALL_METHODS = ("forward", "__call__")


class Volatile(AgeRule):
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
    cure = "Put the evaluation under `with torch.no_grad():`."
    precondition = (
        "No gradient is taken of what is computed from a volatile variable, in the function or in "
        "its callers, and the statements that are wrapped compute nothing else with a graph."
    )
    names = words("volatile")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        if flag_of(node) and not any(map(stops_gradients, lineage(node))):
            if self._is_unrelated(node):
                return
            message = "`volatile` is ignored since torch 0.4; use `with torch.no_grad():`"
            yield from self.report(node, message, lambda writer: self._fix(writer, node))

    def _is_unrelated(self, call: ast.Call) -> bool:
        """Whether it is a `Variable` of the project's own that does not wrap torch's."""
        declarations = self.inference.symbols.declarations(call.func)
        names = (qualified(node) for node in walk(*declarations) if word_of(node) == "Variable")
        is_class = any(isinstance(found, ast.ClassDef) for found in declarations)
        return is_class and not any(name.startswith("torch.") for name in names)

    def _fix(self, writer: Writer, call: ast.Call) -> list[Edit]:
        first = statement_of(call)
        while isinstance(holder := parent(first), ast.If) and _is_volatile_either_way(holder):
            first = holder
        block, index = block_of(first)
        volatility = Volatility(block[index:])
        computing = {each for each in volatility.statements if volatility.calls_with_it(each)}
        if not computing:
            raise CannotFix("the variable is used elsewhere")
        free = volatility.needing_no_graph()
        if not computing <= free or self._is_trained_on(volatility):
            raise CannotFix("it is mixed with what may need a gradient")
        # Under a flag that varies, the calls that train keep their gradients.
        is_always = is_constant(flag_of(call), True)
        if is_always and may_be_differentiated(call, self.inference.symbols):
            raise CannotFix("a gradient may be taken of what is computed from it")
        runs = list(_runs(block[index:], free, computing))
        if any(isinstance(e, ast.Yield | ast.YieldFrom) for run in runs for e in walk(*run)):
            raise CannotFix("what is computed from it is yielded")
        if not all(stands_alone(run[0]) and stands_alone(run[-1]) for run in runs):
            raise CannotFix("it shares a line with another statement")
        flags = {each: flag for each in walk(*block[index:]) if (flag := flag_of(each))}
        header = f"with {_manager(writer, list(flags.values()))}:\n    ..."
        return [
            *(Wrap(run[0], header, run[-1]) for run in runs),
            *(EditCall(e, remove=(flag,)) for e, flag in flags.items() if isinstance(e, ast.Call)),
        ]

    def _is_trained_on(self, volatility: Volatility) -> bool:
        statements = volatility.statements
        given = (call for each in statements for call in volatility.calls_with_it(each))
        callees = [found for e in given for found in self.inference.symbols.declarations(e.func)]
        simple = (each for each in statements if not any(blocks_in(each)))
        if trains(*callees, *filter(volatility.is_volatile, simple)):
            return True
        words = {called_word(call) for s in statements for call in volatility.calls_with_it(s)}
        return any(name in words or name in CALL_METHODS for name in self._differentiating)

    @cached_property
    def _differentiating(self) -> set[str]:
        """The methods that take a gradient with respect to an input, as an attack does."""
        program, project = self.context.program, self.context.project
        paths = program.mentioning("backward", "grad", role=Role.CALLED)
        calls = (
            call
            for module in project.modules(paths)
            for word in ("backward", "grad")
            for node in module.mentions(word)
            if (call := call_of(node))
        )
        methods = (method for call in calls if (method := function_of(call)) and is_method(method))
        return {word_of(method) for method in methods if not _steps(method)}


def _steps(method: ast.AST) -> bool:
    return any(called_word(node) == "step" for node in walk(method))


def _manager(writer: Writer, flags: list[ast.expr]) -> str:
    flag, torch = flags[0], writer.torch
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
    for is_free, group in groupby(block, lambda each: free.issuperset(statements_in(each))):
        row = list(group)
        if is_free:
            while row and computing.isdisjoint(statements_in(row[-1])):
                row.pop()
            yield from filter(None, [row])
        else:
            for inner in (inner for each in row for inner in blocks_in(each)):
                yield from _runs(inner, free, computing)


def _is_volatile_either_way(statement: ast.If) -> bool:
    return all(any(map(flag_of, walk(*block))) for block in (statement.body, statement.orelse))


class GradientToNumpy(AgeRule):
    """`.numpy()` is called on a tensor that needs a gradient, as a volatile one did not.

    ```diff
    -scores = model(inputs).numpy()
    +scores = model(inputs).detach().numpy()
    ```

    Only a run shows this for a model's output; `fix` sees it on a parameter.
    """

    code = "AGE213"
    name = "gradient-to-numpy"
    cure = "Call `.detach()` first."
    precondition = (
        "The tensor becomes an array there, so no gradient is lost. An argument of a library's "
        "function is detached only if the result does not get to `backward`."
    )
    symptom = r"Can't call numpy\(\) on \w+ that requires grad"
    reach = Reach.FILE
    names = words("numpy")
    role = Role.CALLED

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        message = "a tensor that needs a gradient cannot become an array; call `.detach()` first"
        failure = self.failure(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr == "numpy":
            tensor = node.func.value
            is_off = any(map(stops_gradients, lineage(node)))
            raises = failure or (not is_off and self._is_parameter(tensor))
            if raises and not self.inference.may_run_own_code(node):
                yield from self.report(node, message, calling("detach()", tensor))
        elif failure and self._needs_no_gradient(node):
            for value in node.args:
                if self.surely(value, lambda t: t.has(Trait.NEEDS_GRADIENT)):
                    yield from self.report(value, message, calling("detach()", value))

    def _is_parameter(self, tensor: ast.expr) -> bool:
        while (method := method_of(tensor)) and method[1] in MOVES:
            tensor = method[0]
        return self.surely(tensor, lambda t: t.has(Trait.PARAMETER))

    def _needs_no_gradient(self, call: ast.Call) -> bool:
        """Each frame on the way to the error is asked, and a model's input must stay attached."""
        is_module = self.sometimes(call.func, lambda t: "Module" in t.name.split())
        if is_module or self.inference.may_run_own_code(call):
            return False
        return not may_be_differentiated(call, self.inference.symbols)
