import ast
from collections.abc import Iterator
from itertools import groupby

from devport.errors import CannotFix
from devport.fixing.edits import Edit, EditCall, Wrap, stands_alone
from devport.rule import Hazard, Trigger
from devport.semantic.names import argument, called_word, is_constant
from devport.syntax.tree import block_of, dotted, lineage, parent, statement_of, walk, word_of
from devport_codemods.age.rule import AgeRule, calling, is_plain
from devport_codemods.tensors.inference import Reach
from devport_codemods.tensors.types import Trait
from devport_codemods.tensors.uses import reads_of
from devport_codemods.writer import Writer

# These give something that was not volatile.
ESCAPES = ("data", "item", "size", "shape", "numpy", "tolist")
NO_GRADIENTS = ("no_grad", "inference_mode")
ONLY_HOLD = ("Variable", "append", "print", "len", "format")
TRAINS = ("backward", "grad")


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

    There is no fix if the variable is only used elsewhere, as when a function returns it.
    """

    code = "AGE205"
    name = "volatile"
    cure = "Put the evaluation under `with torch.no_grad():`."
    triggers = (Trigger("volatile", r"\s*="),)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        if _is_source(node) and not any(map(stops_gradients, lineage(node))):
            message = "`volatile` is ignored since torch 0.4; use `with torch.no_grad():`"
            yield from self.report(node, message, lambda writer: _fix(writer, node))


def _flag(node: ast.AST) -> ast.expr | None:
    return argument(node, "volatile") if called_word(node) == "Variable" else None


def stops_gradients(node: ast.AST) -> bool:
    managers = [each.context_expr for each in getattr(node, "items", ())]
    wrappers = (*managers, *getattr(node, "decorator_list", ()))
    return any((called_word(each) or word_of(each)) in NO_GRADIENTS for each in wrappers)


def _fix(writer: Writer, call: ast.Call) -> list[Edit]:
    first = statement_of(call)
    while isinstance(holder := parent(first), ast.If) and _is_volatile_either_way(holder):
        first = holder
    block, index = block_of(first)
    edits: list[Edit] = []
    for run in _runs(block[index:]):
        nodes = list(walk(*run))
        sources = [each for each in nodes if isinstance(each, ast.Call) and _is_source(each)]
        flags = list(filter(None, map(_flag, sources)))
        if any(map(_trains, run)) or any(isinstance(e, ast.Yield | ast.YieldFrom) for e in nodes):
            raise CannotFix("what is computed from it also trains, or yields")
        if not stands_alone(run[0]) or not stands_alone(run[-1]):
            raise CannotFix("it shares a line with another statement")
        manager = _manager(writer, [*filter(None, [_flag(call)]), *flags])
        edits.append(Wrap(run[0], f"with {manager}:\n    ...", run[-1]))
        edits += [EditCall(each, remove=(f,)) for each, f in zip(sources, flags, strict=True)]
    return edits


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


def _runs(statements: list[ast.stmt]) -> list[list[ast.stmt]]:
    """Those that compute with what is volatile, and what stands between if it needs no gradient."""
    involved = dict(_involved(statements))
    if not any(involved.values()):
        raise CannotFix("the variable is used elsewhere")
    last = max(statements.index(each) for each, computes in involved.items() if computes)
    span = statements[: last + 1]
    inside = set(walk(*span))

    def goes_in(statement: ast.stmt) -> bool:
        nodes = list(walk(statement))
        if statement in involved or not any(isinstance(each, ast.Call) for each in nodes):
            return True
        reads = (read for each in filter(_is_stored, nodes) for read in reads_of(each))
        return not any(map(_trains, statements)) and inside.issuperset(reads)

    return [list(run) for is_in, run in groupby(span, goes_in) if is_in]


def _is_volatile_either_way(statement: ast.If) -> bool:
    return all(any(map(_is_source, walk(*block))) for block in (statement.body, statement.orelse))


def _is_source(node: ast.AST) -> bool:
    flag = _flag(node)
    return flag is not None and not is_constant(flag, False)


def _trains(statement: ast.stmt) -> bool:
    return any(called_word(each) in TRAINS for each in walk(statement))


def _involved(statements: list[ast.stmt]) -> Iterator[tuple[ast.stmt, bool]]:
    """Those that make or read something volatile, and whether each computes with it."""
    names: set[str] = set()
    for statement in statements:
        nodes = list(walk(statement))
        values = [each for each in nodes if _is_source(each) or _reads(each, names)]
        targets = {dotted(each) for each in nodes if _is_stored(each)} - {""}
        spreads = any(not _escapes(each) for each in values)
        names = (
            names | targets if spreads else names if hasattr(statement, "body") else names - targets
        )
        if values:
            inner = [each for each in nodes if _reads(each, names) and hasattr(statement, "body")]
            if computes := any(map(_is_computed_with, values + inner)):
                yield statement, computes
            elif spreads:
                yield statement, False


def _reads(node: ast.AST, names: set[str]) -> bool:
    return dotted(node) in names and not _is_stored(node)


def _is_stored(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)


def _escapes(value: ast.AST) -> bool:
    around = (each for each in lineage(value) if isinstance(each, ast.Attribute))
    return any(each.attr in ESCAPES for each in around)


def _is_computed_with(value: ast.AST) -> bool:
    """Whether it is given to a call, as to a model, before anything takes its data."""
    for each in lineage(value):
        holder = parent(each)
        if isinstance(each, ast.stmt) or getattr(holder, "attr", "") in ESCAPES:
            return False
        is_given = isinstance(holder, ast.Call) and holder.func is not each
        if is_given and called_word(holder) not in ONLY_HOLD:
            return True
    return False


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
    symptom = r"Can't call numpy\(\) on \w+ that requires grad"
    reach = Reach.FILE
    triggers = (Trigger(".numpy()"),)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        message = "a tensor that needs a gradient cannot become an array; call `.detach()` first"
        failure = self.failure(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr == "numpy":
            tensor = node.func.value
            is_off = any(map(stops_gradients, lineage(node)))
            if failure or (not is_off and self.surely(tensor, lambda t: t.has(Trait.PARAMETER))):
                yield from self.report(node, message, calling("detach()", tensor))
        elif failure:
            for each in node.args:
                if self.surely(each, lambda t: t.has(Trait.NEEDS_GRADIENT)):
                    yield from self.report(each, message, calling("detach()", each))
