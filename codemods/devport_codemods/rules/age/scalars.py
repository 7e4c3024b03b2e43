import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.names import call_taking, called_word, is_constant, qualified
from devport.semantic.summary import Role
from devport.syntax.tree import Module, parent, word_of
from devport_codemods.age import helpers
from devport_codemods.age.rule import AgeRule, calling, is_plain
from devport_codemods.facts.torch_api import called, words
from devport_codemods.tensors.flow import computed_from, holders_of, may_be_differentiated
from devport_codemods.tensors.inference import Reach
from devport_codemods.tensors.operations import elements
from devport_codemods.tensors.types import ARRAY, OBJECT, TENSOR, Trait, Type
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
    precondition = (
        "The value has no dimensions, by inference or as a run saw it, or it is the `.data` of a "
        "loss and is only used as a number. It stays a tensor where a gradient may flow through it."
    )
    raises = words("IndexError")
    symptom = "0-dim|invalid index to scalar|too many indices for (tensor of dimension 0|array)"
    reach = Reach.CALLEES
    names = None
    node_types = (ast.Subscript,)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        return module.find(ast.Subscript, where=_takes_first)

    def check(self, node: ast.Subscript) -> Iterator[Hazard]:
        if not is_constant(node.slice, 0) or not isinstance(node.ctx, ast.Load):
            return
        failure, is_data = self.failure(node), word_of(node.value) == "data"
        if failure and "too many indices for array" in failure.error:
            failure = failure if "0-dimensional" in failure.error else None
        if failure and self.sometimes(node.value, lambda t: t.rank or t.kind == OBJECT):
            return
        if failure or self.surely(node.value, _is_scalar) or (is_data and self._is_of_loss(node)):
            message = "a tensor with no dimensions cannot be indexed since torch 0.4; use `.item()`"
            yield from self.report(node, message, lambda writer: self._fix(writer, node))

    def _is_of_loss(self, node: ast.Subscript) -> bool:
        """A loss of shape `(1,)` can be indexed today, so a number must do as well as a tensor."""
        if not self.surely(node.value, _has_one_value):
            return False
        holders = holders_of(node, _in_arithmetic, self.inference.symbols)
        return not any(map(_needs_tensor, holders))

    def _fix(self, writer: Writer, node: ast.Subscript) -> Edit:
        value = node.value
        is_data = isinstance(value, ast.Attribute) and value.attr == "data"
        # Indexing a variable gave a variable, through which gradients flowed.
        stays_tensor = isinstance(parent(node), ast.Attribute) or (
            not is_data and self._may_carry_gradient(node)
        )
        is_proved = all(map(_is_scalar, self.inference.from_text(value)))
        is_mixed = self.varies(value, self.failure(node)) and not is_proved
        if stays_tensor and (is_proved or isinstance(parent(node), ast.Attribute)):
            if is_mixed and is_plain(value):
                return Replace(node, f"{quote(node)} if {quote(value)}.ndim else {quote(value)}")
            return Replace(node, quote(value))
        if is_mixed or stays_tensor:
            return Replace(node, f"{writer.helper(helpers.FIRST)}({quote(value)})")
        return Replace(
            node, f"{quote(getattr(value, 'value', value) if is_data else value)}.item()"
        )

    def _may_carry_gradient(self, node: ast.Subscript) -> bool:
        """A run that saw no gradient may have been evaluating, so where it goes counts too."""
        if all(t.is_constant for t in self.inference.from_text(node.value)):
            return False
        if self.sometimes(node.value, lambda t: t.has(Trait.NEEDS_GRADIENT)):
            return True
        symbols = self.inference.symbols
        holders = holders_of(node, computed_from, symbols, enters_calls=False)
        is_returned = any(isinstance(parent(holder), ast.Return) for holder in holders)
        return is_returned or may_be_differentiated(node, symbols)


def _takes_first(subscript: ast.Subscript) -> bool:
    is_of_shape = word_of(subscript.value) == "shape" or called_word(subscript.value) == "size"
    return is_constant(subscript.slice, 0) and not is_of_shape


def _in_arithmetic(use: ast.expr) -> ast.expr | None:
    holder = parent(use)
    is_formatted = isinstance(holder, ast.BinOp) and isinstance(holder.op, ast.Mod)
    return holder if isinstance(holder, ast.BinOp | ast.UnaryOp) and not is_formatted else None


def _needs_tensor(use: ast.expr) -> bool:
    call, _ = call_taking(use) or (None, None)
    is_method = isinstance(parent(use), ast.Attribute) and not hasattr(list, parent(use).attr)
    return is_method or (
        called(call).startswith("torch.") and not called(call).lower().endswith(("tensor", "save"))
    )


def _is_scalar(value: Type) -> bool:
    return value.kind in (TENSOR, ARRAY) and value.rank == 0


def _has_one_value(value: Type) -> bool:
    is_loss = value.has(Trait.LOSS) and value.rank is None and not value.has(Trait.DIMENSIONED)
    return is_loss or _is_scalar(value)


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
    precondition = (
        "For `stack`, every part is known to have no dimensions. After a run the fix is "
        "`atleast_1d`, which is right for parts of any rank."
    )
    symptom = "zero-dimensional tensor .* cannot be concatenated"
    reach = Reach.FILE
    names = words("cat")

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
            yield from self.report(node, message, fix, needs="" if are_scalars else "torch 1.7")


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
    precondition = (
        "A run failed to find a tensor as a key. Where other keys may come too, a helper "
        "converts only tensors."
    )
    symptom = r"^KeyError: .*tensor\("
    node_types = (ast.Subscript,)

    def check(self, node: ast.Subscript) -> Iterator[Hazard]:
        message = "an element of a tensor is a tensor since torch 0.4, and no key; use `.item()`"
        failure = self.failure(node)
        keys = _parts_of_key(node.slice) if failure else []
        kinds = ("", TENSOR) if len(keys) == 1 else (TENSOR,)
        for key in keys:
            if self.sometimes(key, lambda t: t.kind in kinds):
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
    precondition = (
        "The value is an array, by inference or as a run saw it, and a number is needed there. "
        "`.item()` raises if it has more than one element."
    )
    raises = words("TypeError")
    symptom = "only 0-dimensional arrays can be converted|setting an array element with a sequence"
    reach = Reach.FILE
    names = words("int float")
    role = Role.CALLED
    only_with = ("numpy",)
    node_types = (ast.Call, ast.BinOp, ast.Assign)

    def check(self, node: ast.Call | ast.BinOp | ast.Assign) -> Iterator[Hazard]:
        is_conversion = isinstance(node, ast.Call) and qualified(node.func) in ("int", "float")
        failure = self.failure(node)
        if isinstance(node, ast.Assign):
            failure = failure or self.failure(node.targets[0])
        if not failure and not is_conversion:
            return
        if isinstance(node, ast.Call) and failure and self.inference.may_run_own_code(node):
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
