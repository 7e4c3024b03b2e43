import ast
from collections.abc import Iterator
from functools import partial

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard, Trigger
from devport.semantic.names import is_constant, qualified
from devport.syntax.tree import parent, word_of
from devport_codemods.age import helpers
from devport_codemods.age.rule import AgeRule, calling
from devport_codemods.facts.torch_api import called, words
from devport_codemods.tensors.inference import Reach
from devport_codemods.tensors.operations import elements
from devport_codemods.tensors.types import ARRAY, TENSOR, Trait, Type
from devport_codemods.tensors.uses import is_loss
from devport_codemods.writer import Writer


class ScalarIndex(AgeRule):
    """A tensor with no dimensions is indexed, as a loss had to be before torch 0.4.

    It fires where the value is known to be a loss, a sum or the like. `x.data[0]` on a real
    dimension is right, and stays.

    ```diff
     loss = criterion(output, target)
    -total += loss.data[0]
    +total += loss.item()
    ```
    """

    code = "AGE201"
    name = "scalar-index"
    cure = "Use `.item()`."
    raises = words("IndexError")
    symptom = "0-dim|invalid index to scalar|too many indices for (tensor of dimension 0|array)"
    reach = Reach.CALLEES
    triggers = (Trigger("[0]", r"(?<!shape\[0\])(?<!size\(\)\[0\])"),)
    node_types = (ast.Subscript,)

    def check(self, node: ast.Subscript) -> Iterator[Hazard]:
        if not is_constant(node.slice, 0) or not isinstance(node.ctx, ast.Load):
            return
        failure, is_data = self.failure(node), word_of(node.value) == "data"
        if failure and "too many indices for array" in failure.error:
            failure = failure if "0-dimensional" in failure.error else None
        if failure or self.surely(node.value, _has_one_value if is_data else _is_scalar):
            message = "a tensor with no dimensions cannot be indexed since torch 0.4; use `.item()`"
            yield from self.report(node, message, lambda writer: self._fix(writer, node))

    def _fix(self, writer: Writer, node: ast.Subscript) -> Edit:
        value = node.value
        if self.varies(value, self.failure(node)):
            return Replace(node, f"{writer.helper(helpers.FIRST)}({quote(value)})")
        if isinstance(parent(node), ast.Attribute):
            return Replace(node, quote(value))
        if isinstance(value, ast.Attribute) and value.attr == "data":
            return Replace(node, f"{quote(value.value)}.item()")
        # Indexing a variable gave a variable, through which gradients flowed.
        flows = is_loss(node) or self.sometimes(value, lambda each: each.has(Trait.NEEDS_GRADIENT))
        return Replace(node, quote(value) if flows else f"{quote(value)}.item()")


def _is_scalar(value: Type) -> bool:
    return value.kind in (TENSOR, ARRAY) and value.rank == 0


def _has_one_value(value: Type) -> bool:
    return _is_scalar(value) or (value.has(Trait.LOSS) and value.rank is None)


class ScalarsJoined(AgeRule):
    """`torch.cat` is given tensors with no dimensions, which had one before torch 0.4.

    ```diff
    -total = torch.cat([each.sum() for each in parts]).mean()
    +total = torch.stack([each.sum() for each in parts]).mean()
    ```
    """

    code = "AGE212"
    name = "scalars-joined"
    cure = "Use `torch.stack`."
    symptom = "zero-dimensional tensor .* cannot be concatenated"
    reach = Reach.FILE
    triggers = (Trigger("cat("),)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        if called(node) != "torch.cat" or not node.args:
            return
        parts = node.args[0]
        are_scalars = self.surely(
            parts, lambda t: t.items and elements(t) and all(map(_is_scalar, elements(t)))
        )
        if are_scalars or self.failure(node):

            def fix(writer: Writer) -> Edit:
                if are_scalars:
                    return Replace(node.func, writer.named("torch.stack"))
                return Replace(parts, f"{writer.named('torch.atleast_1d')}(list({quote(parts)}))")

            message = "tensors with no dimensions cannot be concatenated since torch 0.4"
            yield from self.report(node, message, fix)


class ScalarAsKey(AgeRule):
    """An element of a tensor is looked up in a dict, which needs the number that it once was.

    A dict may have tensors for keys, so only a run shows this fault.

    ```diff
     for index in torch.tensor([1, 2]):
    -    print(words[str(index)])
    +    print(words[str(index.item())])
    ```
    """

    code = "AGE215"
    name = "scalar-as-key"
    cure = "Use `.item()`."
    symptom = r"^KeyError: .*tensor\("
    node_types = (ast.Subscript,)

    def check(self, node: ast.Subscript) -> Iterator[Hazard]:
        message = "an element of a tensor is a tensor since torch 0.4, and no key; use `.item()`"
        failure = self.failure(node)
        keys = _parts_of_key(node.slice) if failure else []
        for key in keys:
            if len(keys) == 1 or self.sometimes(key, lambda each: each.is_tensor):
                is_mixed = self.varies(key, failure)
                fix = partial(_any_as_key, key) if is_mixed else calling("item()", key)
                yield from self.report(key, message, fix)


def _any_as_key(key: ast.expr, writer: Writer) -> Edit:
    return Replace(key, f"{writer.helper(helpers.AS_KEY)}({quote(key)})")


def _parts_of_key(key: ast.expr) -> list[ast.expr]:
    """The values that are put together, or made into text, to give it."""
    match key:
        case ast.Constant():
            return []
        case ast.Call(func=ast.Name(id="str") | ast.Attribute(attr="format"), args=parts):
            pass
        case ast.Tuple(elts=parts) | ast.JoinedStr(values=parts):
            pass
        case ast.FormattedValue(value=part) | ast.BinOp(ast.Constant(str()), _, part):
            parts = [part]
        case _:
            return [key]
    return [each for part in parts for each in _parts_of_key(part)]


class ArrayAsNumber(AgeRule):
    """An array of one element is used as a number, which NumPy 2.4 refuses.

    ```diff
     size = np.array([2])
    -count = int(size)
    +count = int(size.item())
    ```
    """

    code = "AGE208"
    name = "array-as-number"
    cure = "Use `.item()`."
    raises = words("TypeError")
    symptom = "only 0-dimensional arrays can be converted|setting an array element with a sequence"
    reach = Reach.FILE
    triggers = (Trigger("int(", "", ("numpy",)), Trigger("float(", "", ("numpy",)))
    node_types = (ast.Call, ast.BinOp, ast.Assign)

    def check(self, node: ast.Call | ast.BinOp | ast.Assign) -> Iterator[Hazard]:
        is_conversion = isinstance(node, ast.Call) and qualified(node.func) in ("int", "float")
        failure = self.failure(node)
        if isinstance(node, ast.Assign):
            failure = failure or self.failure(node.targets[0])
        if not failure and not is_conversion:
            return
        for operand in _operands(node):
            is_lone = failure and is_conversion
            if is_lone or self.surely(operand, _is_array_of_one if failure else _has_dimensions):
                message = "an array with dimensions is no number since NumPy 2.4; use `.item()`"
                if self.varies(operand, failure):
                    yield from self.report(operand, message, partial(_any_as_number, operand))
                else:
                    yield from self.report(operand, message, calling("item()", operand))


def _any_as_number(operand: ast.expr, writer: Writer) -> Edit:
    return Replace(operand, f"{writer.named('numpy.asarray')}({quote(operand)}).item()")


def _operands(node: ast.Call | ast.BinOp | ast.Assign) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        return node.args
    value = node.right if isinstance(node, ast.BinOp) else node.value
    return value.elts if isinstance(value, ast.Tuple | ast.List) else [value]


def _has_dimensions(value: Type) -> bool:
    return value.kind == ARRAY and bool(value.rank)


def _is_array_of_one(value: Type) -> bool:
    return _has_dimensions(value) and set(value.shape or ()) == {1}
