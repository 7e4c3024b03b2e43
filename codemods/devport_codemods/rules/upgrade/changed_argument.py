import ast
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from devport.errors import CannotFix
from devport.fixing.edits import Edit, EditCall, RenameKeyword, Replace, quote, quoted_arguments
from devport.rule import Hazard
from devport.semantic.names import (
    argument,
    called_word,
    has_unpacking,
    is_constant,
    method_of,
    text_of,
)
from devport.syntax.tree import class_of, last_identifier, parent
from devport.syntax.words import Matching
from devport_codemods.analysis.types.operations import number_in
from devport_codemods.analysis.types.types import DICT, NUMBER, OBJECT, SET, TEXT, VIEW, Type
from devport_codemods.data import changed_arguments as facts
from devport_codemods.data.removal import Removal
from devport_codemods.data.torch_api import called, full_name, words
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.fixes.pins import pins_before
from devport_codemods.rules.base.filling import filled
from devport_codemods.rules.base.upgrade import Fix, UpgradeRule, is_plain, passed_through
from devport_codemods.templates import upgrade_helpers


class Change(NamedTuple):
    message: str
    fix: Fix
    needs: str = ""  # the first release on which the fix runs


Found = Iterator[Change]
CALLS = """
    linspace logspace stft fromstring sample factorial multinomial cross_val_score load load_all
    open ReduceLROnPlateau __init__
"""
KEYWORDS = [*(keyword.old for keyword in facts.KEYWORDS), *facts.FLAGS, "copy", "dropout", "betas"]


class ChangedArgument(UpgradeRule):
    """A call passes an argument that is no longer taken, or lacks one that is now required.

    It gets what the old default was. `yaml.load` gets the loader that runs no code.

    ```diff
    -spectrum = torch.stft(wave, 512)
    +spectrum = torch.view_as_real(torch.stft(wave, 512, return_complex=True))
    -optimizer = Adam(parameters, betas=(0, 0.9))
    +optimizer = Adam(parameters, betas=(0.0, 0.9))
    ```
    """

    code = "AGE103"
    name = "changed-argument"
    changed_in = ("torch", "NumPy")
    suggestion = "Pass what the function takes today."
    precondition = (
        "The imports show the library's own function; a method is not one that the project "
        "defines. An argument is dropped only if evaluating it has no effect."
    )
    raises = words("TypeError ValueError RuntimeError")
    error_pattern = "TypeError|ValueError|return_complex|complex input|bool"
    names = Matching("|".join([*KEYWORDS, *CALLS.split(), r"\w*SearchCV", r"\w*Adam\w*"]))

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        name = _callee(node)
        for find in (self._keywords, self._values, self._of_torch, self._of_numpy, self._of_python):
            for message, fix, needs in find(node, name):
                if not self._may_be_own(node, name):
                    yield from self.report(node, message, fix, needs=needs)

    def _may_be_own(self, call: ast.Call, name: str) -> bool:
        """Whether a method of the project's own may take the call as it stands."""
        method = method_of(call)
        if not method or not name.startswith(".") or self.failure(call):
            return False
        if self.sometimes(method[0], lambda t: t.kind == OBJECT and "pandas" not in t.name):
            return True
        keywords = {keyword.arg for keyword in call.keywords}
        signatures = (function.args for function in self.model.inference.symbols.callees(call))
        return any(
            signature.kwarg or keywords <= {p.arg for p in [*signature.args, *signature.kwonlyargs]}
            for signature in signatures
        )

    def _keywords(self, call: ast.Call, name: str) -> Found:
        word = name.rpartition(".")[2]
        for keyword in facts.KEYWORDS:
            if (value := argument(call, keyword.old)) and re.fullmatch(keyword.owner, name):
                message = f"`{word}` takes no `{keyword.old}` since {keyword.since}"
                yield Change(message, partial(self._renamed, call, value, keyword), keyword.needs)
        for needed in facts.REQUIRED:
            is_given = has_unpacking(call) or argument(call, needed.keyword, needed.position)
            if not is_given and re.fullmatch(needed.owner, name):
                message = f"`{word}` needs `{needed.keyword}` since {needed.since}"
                fix = partial(_appended, call, needed.keyword, needed.old)
                yield Change(message, fix, needed.needs)

    def _renamed(
        self, call: ast.Call, value: ast.expr, keyword: Removal, builder: FixBuilder
    ) -> Edit:
        if not keyword.new:
            return _dropped(call, value, builder)
        if argument(call, keyword.new):
            raise CannotFix(f"it passes `{keyword.new}` too")
        bins = argument(call, "bins", 1)
        is_normed = called(call) == "numpy.histogram" and not is_constant(value, False)
        if is_normed and bins and not self.surely(bins, lambda t: t.kind in (NUMBER, TEXT)):
            raise CannotFix("`density` gives another result if the bins differ in width")
        if pins_before(self.context, keyword.needs):
            return EditCall(call, keywords={value: keyword.new})
        return RenameKeyword(parent(value), keyword.new)

    def _values(self, call: ast.Call, name: str) -> Found:
        for keyword in call.keywords:
            is_flag = re.fullmatch(facts.FLAGS.get(keyword.arg or "", "$."), name)
            if is_flag and (is_constant(keyword.value, 0) or is_constant(keyword.value, 1)):
                flag = Replace(keyword.value, str(is_constant(keyword.value, 1)))
                yield Change(f"`{keyword.arg}` must now be True or False", flag)
        dropout = argument(call, "dropout")
        if dropout and is_constant(dropout, False) and re.fullmatch(facts.FLAGS["bias"], name):
            yield Change("`dropout` must now be a number", Replace(dropout, "0"))
        betas = argument(call, "betas", 2)
        is_adam = re.fullmatch(r"torch\.optim\..*Adam\w*", name)
        if betas and (is_adam or "betas must" in self.error(call)):
            yield from self._betas(call, betas)

    def _betas(self, call: ast.Call, betas: ast.expr) -> Found:
        message = "`betas` must be floats since torch 2.6"
        has_failed = "betas must" in self.error(call)
        if isinstance(betas, ast.Tuple | ast.List):
            whole = [beta for beta in betas.elts if self.sometimes(beta, _is_int)]
            whole = whole or [b for b in betas.elts if has_failed and not _is_float_literal(b)]
            if whole:
                yield Change(message, [Replace(beta, _as_float(beta)) for beta in whole])
        elif has_failed or self.sometimes(betas, _holds_int):
            yield Change(message, Replace(betas, f"tuple(map(float, {quote(betas)}))"))

    def _of_torch(self, call: ast.Call, name: str) -> Found:
        last = call.args[-1] if call.args else None
        if (signal := self._signal(call, name)) and not has_unpacking(call):
            is_complex = self.surely(signal, lambda t: "complex" in t.dtype)
            if not is_complex and not argument(call, "return_complex", 9):
                message = "`stft` needs `return_complex` since torch 2.0"
                yield Change(message, partial(self._stft, call, signal), "torch 1.7")
        elif name == "torch.istft" and last and "complex input" in self.error(call):
            message = "`istft` takes no pairs of reals since torch 2.0"
            yield Change(message, partial(_istft, call.args[0]), "torch 1.7")
        elif name == ".multinomial" and not call.args and not call.keywords:
            yield Change("`multinomial` needs a count since torch 0.4", EditCall(call, prepend="1"))
        elif last and _is_dropped(call, name, last):
            message = f"`{name.rpartition('.')[2]}` no longer takes its last argument here"
            needs = facts.SAMPLERS_NEED if re.fullmatch(facts.SAMPLERS, name) else ""
            yield Change(message, partial(_dropped, call, last), needs)

    def _signal(self, call: ast.Call, name: str) -> ast.expr | None:
        """What torch's `stft` is applied to."""
        if name == ".stft" and (method := method_of(call)):
            is_tensor = self.surely(method[0], lambda t: t.is_tensor)
            return method[0] if is_tensor or "return_complex" in self.error(call) else None
        return argument(call, "input", 0) if name == "torch.stft" else None

    def _stft(self, call: ast.Call, signal: ast.expr, builder: FixBuilder) -> Edit:
        """A complex signal needs no `return_complex`, and has always given complex numbers."""
        is_onesided = is_constant(argument(call, "onesided"), True)
        if is_onesided or self.surely(signal, lambda t: t.is_float):
            pairs = builder.named("torch.view_as_real")
            return EditCall(call, append=(("return_complex", "True"),), inside=pairs)
        name = builder.helper(upgrade_helpers.STFT)
        if called(call):
            return Replace(call.func, name)
        return Replace(call, f"{name}({', '.join([quote(signal), *quoted_arguments(call)])})")

    def _of_numpy(self, call: ast.Call, name: str) -> Found:
        copy, count = argument(call, "copy"), argument(call, "num", 2)
        if name == "numpy.array" and copy and (is_constant(copy, False) or is_constant(copy, 0)):
            message = "`copy=False` raises since NumPy 2.0 if a copy is needed; use `asarray`"
            has_more = argument(call, "ndmin") or argument(call, "subok") or has_unpacking(call)
            if has_more or not isinstance(call.func, ast.Attribute):
                yield Change(message, Replace(copy, "None"), "NumPy 2.0")
            else:
                yield Change(message, EditCall(call, rename="asarray", remove=(copy,)))
        elif name == "numpy.fromstring" and not has_unpacking(call):
            if is_constant(argument(call, "sep", 3) or ast.Constant(""), ""):
                message = "`fromstring` reads no bytes since NumPy 2.3"
                yield Change(message, partial(self._frombuffer, call))
        elif name in ("numpy.linspace", "numpy.logspace") and count:
            is_float = self.surely(count, lambda t: t.is_float)
            if is_float or "integer" in self.error(call):
                message = "`num` must be an integer since NumPy 1.18"
                yield Change(message, passed_through("int", count))

    def _frombuffer(self, call: ast.Call, builder: FixBuilder) -> Edit:
        """It takes no text, and what it gives cannot be written to."""
        if not call.args:
            raise CannotFix("its arguments are not those that devport knows")
        arguments = [quote(value) for value in call.args[:3]]
        if self.surely(call.args[0], lambda t: t.kind == TEXT):
            arguments[0] += ".encode()"
        arguments += [f"{k.arg}={quote(k.value)}" for k in call.keywords if k.arg != "sep"]
        return Replace(call, f"{builder.named('numpy.frombuffer')}({', '.join(arguments)}).copy()")

    def _of_python(self, call: ast.Call, name: str) -> Found:
        first, mode = argument(call, None, 0), argument(call, "mode", 1)
        if name == "random.sample" and first:
            if self.sometimes(first, _is_unordered) or "must be a sequence" in self.error(call):
                message = "`sample` takes no set since Python 3.11"
                yield Change(message, passed_through("list", first))
        elif name == "math.factorial" and first:
            if self.surely(first, lambda t: t.is_float) or "integer" in self.error(call):
                message = "`factorial` takes no float since Python 3.10"
                yield Change(message, passed_through("int", first))
        elif name in ("open", "io.open") and mode and "U" in text_of(mode):
            plain = "r" + text_of(mode).replace("U", "").replace("r", "")
            yield Change("the mode `U` is gone since Python 3.11", Replace(mode, f'"{plain}"'))


def _callee(call: ast.Call) -> str:
    """Its full name, the base's for `super().__init__`, or a dot and the name of a method."""
    owner, word = class_of(call), last_identifier(call.func)
    if word == "__init__" and owner and len(owner.bases) == 1:
        is_super = called_word(getattr(call.func, "value", None)) == "super"
        return f"{full_name(owner.bases[0])}" if is_super else ""
    return called(call) or (f".{word}" if isinstance(call.func, ast.Attribute) else "")


def _is_dropped(call: ast.Call, name: str, last: ast.expr) -> bool:
    if name.endswith("ReduceLROnPlateau"):
        is_flag = (
            is_constant(last, True)
            or is_constant(last, False)
            or last_identifier(last) == "verbose"
        )
        return len(call.args) == 5 and is_flag
    if re.fullmatch(facts.SCHEDULERS, name):
        return last_identifier(last) == "verbose"
    return bool(re.fullmatch(facts.SAMPLERS, name)) and not has_unpacking(call)


def _is_int(value: Type) -> bool:
    return value.kind == NUMBER and value.is_integer


def _holds_int(value: Type) -> bool:
    return any(_is_int(item) for part in value.items for item in part)


def _is_unordered(value: Type) -> bool:
    return value.kind in (SET, DICT) or (value.kind == VIEW and value.name != "range")


def _is_float_literal(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, float)


def _as_float(node: ast.expr) -> str:
    number = number_in(node)
    return f"float({quote(node)})" if number is None else str(float(number))


def _dropped(call: ast.Call, value: ast.expr, builder: FixBuilder) -> Edit:
    if not is_plain(value):
        raise CannotFix("the argument may have an effect")
    return EditCall(call, remove=(value,))


def _appended(call: ast.Call, keyword: str, code: str, builder: FixBuilder) -> Edit:
    return EditCall(call, append=((keyword, filled(code, builder)),))


def _istft(pairs: ast.expr, builder: FixBuilder) -> Edit:
    return Replace(pairs, f"{builder.named('torch.view_as_complex')}({quote(pairs)}.contiguous())")
