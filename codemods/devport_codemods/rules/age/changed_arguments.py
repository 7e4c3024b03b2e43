import ast
import re
from collections.abc import Iterator
from functools import partial

from devport.errors import CannotFix
from devport.fixing.edits import Edit, EditCall, RenameKeyword, Replace, quote
from devport.rule import Hazard, Trigger
from devport.semantic.names import (
    argument,
    called_word,
    has_unpacking,
    is_constant,
    method_of,
    text_of,
)
from devport.syntax.tree import class_of, parent, word_of
from devport_codemods.age.rule import AgeRule, Fix, is_plain, passed_through
from devport_codemods.age.templates import filled
from devport_codemods.facts import changed_arguments as facts
from devport_codemods.facts.torch_api import called, full_name, words
from devport_codemods.tensors.operations import number_in
from devport_codemods.tensors.types import DICT, NUMBER, SET, VIEW, Type
from devport_codemods.writer import Writer

Found = Iterator[tuple[str, Fix]]
CALLS = "linspace logspace stft fromstring sample factorial multinomial"


class ChangedArgument(AgeRule):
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
    cure = "Pass what the function takes today."
    raises = words("TypeError ValueError RuntimeError")
    symptom = "TypeError|ValueError|return_complex|complex input|bool"
    triggers = (
        *(Trigger(each.old, r"\s*=") for each in facts.KEYWORDS),
        *(Trigger(word, r"\s*=\s*[01]\b") for word in facts.FLAGS),
        *(Trigger(word, r"\(") for word in CALLS.split()),
        Trigger("load", r"(_all)?\(", ("yaml",)),
        Trigger("copy", r"\s*=\s*(False|0)"),
        Trigger("dropout", r"\s*=\s*False"),
        Trigger("open(", r"[^\n]*U"),
        Trigger("betas"),
        Trigger("Adam"),
        Trigger("ReduceLROnPlateau"),
        Trigger("__init__(", "", ("Sampler", "LRScheduler")),
    )

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        name = _callee(node)
        for find in (self._keywords, self._values, self._of_torch, self._of_numpy, self._of_python):
            for message, fix in find(node, name):
                yield from self.report(node, message, fix)

    def _keywords(self, call: ast.Call, name: str) -> Found:
        word = name.rpartition(".")[2]
        for each in facts.KEYWORDS:
            if (value := argument(call, each.old)) and re.fullmatch(each.callee, name):
                message = f"`{word}` takes no `{each.old}` since {each.since}"
                yield message, partial(_renamed, call, value, each.new)
        for needed in facts.REQUIRED:
            is_given = has_unpacking(call) or argument(call, needed.keyword, needed.position)
            if not is_given and re.fullmatch(needed.callee, name):
                message = f"`{word}` needs `{needed.keyword}` since {needed.since}"
                yield message, partial(_appended, call, needed.keyword, needed.value)

    def _values(self, call: ast.Call, name: str) -> Found:
        for each in call.keywords:
            is_flag = re.fullmatch(facts.FLAGS.get(each.arg or "", "$."), name)
            if is_flag and (is_constant(each.value, 0) or is_constant(each.value, 1)):
                flag = Replace(each.value, str(is_constant(each.value, 1)))
                yield f"`{each.arg}` must now be True or False", flag
        dropout = argument(call, "dropout")
        if dropout and is_constant(dropout, False) and re.fullmatch(facts.FLAGS["bias"], name):
            yield "`dropout` must now be a number", Replace(dropout, "0")
        betas = argument(call, "betas", 2)
        is_adam = re.fullmatch(r"torch\.optim\..*Adam\w*", name)
        if betas and (is_adam or "betas must" in self.error(call)):
            yield from self._betas(call, betas)

    def _betas(self, call: ast.Call, betas: ast.expr) -> Found:
        message = "`betas` must be floats since torch 2.6"
        has_failed = "betas must" in self.error(call)
        if isinstance(betas, ast.Tuple | ast.List):
            whole = [each for each in betas.elts if self.sometimes(each, _is_int)]
            whole = whole or [e for e in betas.elts if has_failed and not _is_float_literal(e)]
            if whole:
                yield message, [Replace(each, _as_float(each)) for each in whole]
        elif has_failed or self.sometimes(betas, _holds_int):
            yield message, Replace(betas, f"tuple(map(float, {quote(betas)}))")

    def _of_torch(self, call: ast.Call, name: str) -> Found:
        last = call.args[-1] if call.args else None
        if (signal := self._signal(call, name)) and not has_unpacking(call):
            is_complex = self.sometimes(signal, lambda each: "complex" in each.dtype)
            if not is_complex and not argument(call, "return_complex", 9):
                yield "`stft` needs `return_complex` since torch 2.0", partial(_stft, call)
        elif name == "torch.istft" and last and "complex input" in self.error(call):
            yield "`istft` takes no pairs of reals since torch 2.0", partial(_istft, call.args[0])
        elif name == ".multinomial" and not call.args and not call.keywords:
            yield (
                "`multinomial` needs a count since torch 0.4",
                EditCall(call, prepend="1"),
            )
        elif last and _is_dropped(call, name, last):
            message = f"`{name.rpartition('.')[2]}` no longer takes its last argument here"
            yield message, partial(_renamed, call, last, "")

    def _signal(self, call: ast.Call, name: str) -> ast.expr | None:
        """What torch's `stft` is applied to."""
        if name == ".stft" and (method := method_of(call)):
            is_tensor = self.surely(method[0], lambda each: each.is_tensor)
            return method[0] if is_tensor or "return_complex" in self.error(call) else None
        return argument(call, "input", 0) if name == "torch.stft" else None

    def _of_numpy(self, call: ast.Call, name: str) -> Found:
        copy, count = argument(call, "copy"), argument(call, "num", 2)
        if name == "numpy.array" and copy and (is_constant(copy, False) or is_constant(copy, 0)):
            message = "`copy=False` raises since NumPy 2.0 if a copy is needed; use `asarray`"
            if any(argument(call, each) for each in ("ndmin", "subok")):
                yield message, Replace(copy, "None")
            else:
                yield message, partial(_asarray, call, copy)
        elif name == "numpy.fromstring" and not has_unpacking(call):
            if is_constant(argument(call, "sep", 3) or ast.Constant(""), ""):
                yield "`fromstring` reads no bytes since NumPy 2.3", partial(_frombuffer, call)
        elif name in ("numpy.linspace", "numpy.logspace") and count:
            is_float = self.surely(count, lambda each: each.is_float)
            if is_float or "integer" in self.error(call):
                yield "`num` must be an integer since NumPy 1.18", passed_through("int", count)

    def _of_python(self, call: ast.Call, name: str) -> Found:
        first, mode = argument(call, None, 0), argument(call, "mode", 1)
        if name == "random.sample" and first:
            if self.sometimes(first, _is_unordered) or "must be a sequence" in self.error(call):
                yield "`sample` takes no set since Python 3.11", passed_through("list", first)
        elif name == "math.factorial" and first:
            if self.surely(first, lambda each: each.is_float) or "integer" in self.error(call):
                yield "`factorial` takes no float since Python 3.10", passed_through("int", first)
        elif name in ("open", "io.open") and mode and "U" in text_of(mode):
            plain = Replace(mode, f'"{text_of(mode).replace("U", "") or "r"}"')
            yield "the mode `U` is gone since Python 3.11", plain


def _callee(call: ast.Call) -> str:
    """Its full name, the base's for `super().__init__`, or a dot and the name of a method."""
    owner, word = class_of(call), word_of(call.func)
    if word == "__init__" and owner and len(owner.bases) == 1:
        is_super = called_word(getattr(call.func, "value", None)) == "super"
        return f"{full_name(owner.bases[0])}" if is_super else ""
    return called(call) or (f".{word}" if isinstance(call.func, ast.Attribute) else "")


def _is_dropped(call: ast.Call, name: str, last: ast.expr) -> bool:
    if name.endswith("ReduceLROnPlateau"):
        is_flag = is_constant(last, True) or is_constant(last, False) or word_of(last) == "verbose"
        return len(call.args) == 5 and is_flag
    if re.fullmatch(facts.SCHEDULERS, name):
        return word_of(last) == "verbose"
    return bool(re.fullmatch(facts.SAMPLERS, name)) and not has_unpacking(call)


def _is_int(value: Type) -> bool:
    return value.kind == NUMBER and value.is_integer


def _holds_int(value: Type) -> bool:
    return any(_is_int(each) for part in value.items for each in part)


def _is_unordered(value: Type) -> bool:
    return value.kind in (SET, DICT) or (value.kind == VIEW and value.name != "range")


def _is_float_literal(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, float)


def _as_float(node: ast.expr) -> str:
    number = number_in(node)
    return f"float({quote(node)})" if number is None else str(float(number))


def _renamed(call: ast.Call, value: ast.expr, new: str, writer: Writer) -> Edit:
    if new:
        return RenameKeyword(parent(value), new)
    if not is_plain(value):
        raise CannotFix("the argument may have an effect")
    return EditCall(call, remove=(value,))


def _appended(call: ast.Call, keyword: str, code: str, writer: Writer) -> Edit:
    return EditCall(call, append=((keyword, filled(code, writer)),))


def _stft(call: ast.Call, writer: Writer) -> Edit:
    return EditCall(
        call, append=(("return_complex", "True"),), inside=writer.named("torch.view_as_real")
    )


def _istft(pairs: ast.expr, writer: Writer) -> Edit:
    return Replace(pairs, f"{writer.named('torch.view_as_complex')}({quote(pairs)}.contiguous())")


def _asarray(call: ast.Call, copy: ast.expr, writer: Writer) -> Edit:
    if isinstance(call.func, ast.Attribute):
        return EditCall(call, rename="asarray", remove=(copy,))
    return Replace(copy, "None")


def _frombuffer(call: ast.Call, writer: Writer) -> Edit:
    """What `frombuffer` gives cannot be written to, so it is copied."""
    arguments = [quote(each) for each in call.args[:3]]
    arguments += [f"{e.arg}={quote(e.value)}" for e in call.keywords if e.arg != "sep"]
    return Replace(call, f"{writer.named('numpy.frombuffer')}({', '.join(arguments)}).copy()")
