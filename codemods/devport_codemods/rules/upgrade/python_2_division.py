import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial

from devport.errors import CannotFix
from devport.evidence import Failure
from devport.fixing.edits import Edit, Replace, ReplaceOperator, Rewrite, quote
from devport.rule import Hazard
from devport.semantic.names import calls_to
from devport.syntax.tree import Module, function_of, last_identifier
from devport_codemods.analysis.types.operations import number_in
from devport_codemods.analysis.types.python2 import imports_from_future, types_in_python2
from devport_codemods.analysis.types.sizes import inputs_of, is_used_as_size, may_take_size
from devport_codemods.analysis.types.types import ARRAY, NUMBER, Trait, Type, Types
from devport_codemods.analysis.versions.python2 import ran_under_python2
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.rules.base.upgrade import UpgradeRule, is_plain, renamed_to
from devport_codemods.templates.upgrade_helpers import OLD_DIV, OLD_IDIV

Division = ast.BinOp | ast.AugAssign


class Python2Division(UpgradeRule):
    """`/` on two integers gave an integer in Python 2, and now gives a float.

    When AGE001 converts a file, its divisions keep their results, as do those of files that could
    only run along with it. Where the operands may or may not be integers, a helper decides as
    Python 2 did. In other files it fires only where the quotient is used as a size, an index or
    a bound of `range`, which raises today.

    ```diff
    -blocks = (depth - 2) / 6
    +blocks = (depth - 2) // 6
     for _ in range(blocks):
    -rate = 0.1 ** (config["epoch"] / config["step"])
    +rate = 0.1 ** old_div(config["epoch"], config["step"])
    ```
    """

    code = "AGE002"
    name = "python-2-division"
    changed_in = ("Python 3.0",)
    suggestion = "Divide integers with `//`."
    precondition = (
        "The division rounded down. For `//`, both operands are known to be integers in a Python 2 "
        "file, or the quotient goes where a float raises; the helper is right for any operands."
    )
    raises = words("TypeError")
    error_pattern = (
        r"TypeError.*(float.*\b(int|ints|integer)\b|\b(int|ints|integer)\b.*float|must be integers)"
        "|IndexError: only integers"
    )
    names = None
    node_types = (ast.BinOp, ast.AugAssign, ast.Call)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        divisions = module.find(ast.BinOp, ast.AugAssign, where=lambda n: isinstance(n.op, ast.Div))
        return [*divisions, *calls_to(module, "divide")]

    def check(self, node: Division | ast.Call) -> Iterator[Hazard]:
        if isinstance(node, ast.Call):
            if called(node) == "numpy.divide" and len(node.args) >= 2 and self._was_python2:
                yield from self._keep_numpy_result(node)
        elif not isinstance(node.op, ast.Div):
            return
        elif self._was_python2 and not imports_from_future(self.context.module, "division"):
            yield from self._keep_result(node)
        elif self.context.evidence.is_known_to_run or _is_fraction(node):
            return
        elif self._is_size(node) and self._may_be_of_integers(node):
            yield from self._floor(node)

    def candidate_fixes(self, failure: Failure) -> Iterator[list[Hazard]]:
        """All the sizes at once. Other arguments may be meant as fractions, so one by one."""
        node, inputs = failure.node, inputs_of(failure.node)
        if isinstance(node, ast.Call) and self.model.may_run_own_code(node):
            return
        sizes = inputs if isinstance(node, ast.Subscript) else filter(may_take_size, inputs)
        for operands in (sizes, *([operand] for operand in inputs)):
            quotients = (q for operand in operands for q in self.quotients_in(operand, NUMBER))
            yield [hazard for q in quotients if not _is_fraction(q) for hazard in self._floor(q)]

    @cached_property
    def _was_python2(self) -> bool:
        return ran_under_python2(self.context)

    def _in_python2(self, operand: ast.expr) -> Types:
        return types_in_python2(operand, self.model.inference.symbols)

    def _is_size(self, node: Division) -> bool:
        return is_used_as_size(node, self.model.inference)

    def _may_be_of_integers(self, node: Division) -> bool:
        return all(self.surely(operand, _may_be_int) for operand in _operands(node))

    def _floor(self, node: Division) -> Iterator[Hazard]:
        message = "`/` gave an integer in Python 2, and gives a float now; use `//`"
        return self.report(node, message, ReplaceOperator(node, "//"))

    def _keep_result(self, node: Division) -> Iterator[Hazard]:
        if _is_in_helper(node):
            return
        dividends, divisors = map(self._in_python2, _operands(node))
        dividends = frozenset(t for t in dividends if not t.has(Trait.ZERO)) or dividends
        if all(map(_divided_exactly, dividends)) or all(map(_divided_exactly, divisors)):
            return
        types = dividends | divisors
        if all(map(_is_integral, types)) or (all(map(_may_be_int, types)) and self._is_size(node)):
            yield from self._floor(node)
            return
        message = "`/` rounded down in Python 2 if these are integers, and gives a float now"
        is_rounded = any(t.has(Trait.ROUNDED) for t in types)
        yield from self.report(node, message, partial(_through_helper, node, is_rounded))

    def _keep_numpy_result(self, call: ast.Call) -> Iterator[Hazard]:
        """It rounded down under Python 2, whatever the file imports from `__future__`."""
        operands = [self._in_python2(operand) for operand in call.args[:2]]
        if any(all(t.is_float for t in types) for types in operands):
            return
        message = "`numpy.divide` rounded integers down in Python 2, as `floor_divide` does"
        if all(_is_integral(t) for types in operands for t in types):
            yield from self.report(call, message, renamed_to("numpy.floor_divide", call.func))
        else:
            yield from self.report(call, f"{message} (no fix: these may be floats)")


def _through_helper(node: Division, is_rounded: bool, builder: FixBuilder) -> Edit:
    dividend, divisor = map(quote, _operands(node))
    if is_rounded:
        raise CannotFix("`round`, `floor` and `ceil` gave floats then, and may not now")
    if isinstance(node, ast.BinOp):
        return Replace(node, f"{builder.helper(OLD_DIV)}({dividend}, {divisor})")
    if not is_plain(node.target):
        raise CannotFix("its target would be evaluated twice")
    return Rewrite(node, f"{dividend} = {builder.helper(OLD_IDIV)}({dividend}, {divisor})")


def _is_in_helper(node: Division) -> bool:
    function = function_of(node)
    if not function or list(map(last_identifier, _operands(node))) != ["a", "b"]:
        return False
    return OLD_DIV.is_defined_by(function) or OLD_IDIV.is_defined_by(function)


def _operands(node: Division) -> tuple[ast.expr, ast.expr]:
    return (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)


def _is_fraction(node: Division) -> bool:
    """Such as `1 / n` and `3 / 4`, whose author cannot have wanted 0."""
    dividend, divisor = map(number_in, _operands(node))
    return dividend == 1 or bool(dividend and divisor and abs(dividend) < abs(divisor))


def _divided_exactly(value: Type) -> bool:
    """Tensors and other objects divide alike under both versions of Python."""
    return value.is_float or value.kind not in ("", NUMBER, ARRAY)


def _is_integral(value: Type) -> bool:
    return value.kind in (NUMBER, ARRAY) and (value.is_integer or value.dtype == "bool")


def _may_be_int(value: Type) -> bool:
    is_scalar = value.kind in ("", NUMBER) or (value.kind == ARRAY and value.rank == 0)
    return is_scalar and (not value.is_float or value.has(Trait.QUOTIENT))
