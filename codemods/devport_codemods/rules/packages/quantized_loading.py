import ast
import re
from collections.abc import Iterator, Sequence
from functools import partial

from devport.errors import CannotFix
from devport.evidence import Failure
from devport.fixing.edits import Edit, EditCall, quote
from devport.rule import Hazard
from devport.semantic.names import argument, called_word, is_constant
from devport.syntax.tree import dotted
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule

FLAGS = ("load_in_4bit", "load_in_8bit")
DETAILS = ("bnb_4bit_", "llm_int8_")
MESSAGE = "transformers 5 loads in 4 or 8 bits only through `quantization_config`; pass that"


class QuantizedLoading(DeviceRule):
    """`load_in_8bit=` or `load_in_4bit=` is given to `from_pretrained`, which has dropped them.

    Today's bitsandbytes quantizes on the CPU too, so the model keeps its size. It needs today's
    transformers, which takes these only in a `BitsAndBytesConfig`.

    ```diff
    -AutoModel.from_pretrained(name, load_in_8bit=True)
    +AutoModel.from_pretrained(name, quantization_config=BitsAndBytesConfig(load_in_8bit=True))
    ```

    The fix is unsafe, since the earliest versions with `load_in_8bit` lack that class. `port`
    makes it once a run has failed on the keyword.
    """

    code = "DP112"
    name = "quantized-loading"
    suggestion = "Pass `quantization_config=BitsAndBytesConfig(...)`."
    precondition = (
        "The installed transformers has `BitsAndBytesConfig`, and the call has no other "
        "configuration. There is no fix if the project allows a version before 4.28."
    )
    fix = "unsafe"
    error_pattern = r"unexpected keyword argument '(load_in_[48]bit|bnb_4bit_\w+|llm_int8_\w+)'"
    names = words("from_pretrained")
    only_with = FLAGS

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        if called_word(node) != "from_pretrained" or not called(node).startswith("transformers."):
            return
        arguments = self.model.arguments
        flags = (value for flag in FLAGS for value in arguments.given(node, flag))
        origins = (origin for flag in flags for origin in arguments.origins(flag))
        if any(is_constant(origin, True) for origin in origins) and self.runs(node):
            if self.allows_before(("transformers",), (4, 28)):
                yield Hazard(node, f"{MESSAGE} (no fix: the pinned version may lack that class)")
                return
            yield self.hazard(node, MESSAGE, partial(self._configure, node), is_safe=False)

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        call, is_mine = failure.node, re.search(self.error_pattern, failure.error)
        if is_mine and isinstance(call, ast.Call) and called_word(call) == "from_pretrained":
            yield [self.hazard(call, MESSAGE, partial(self._configure, call))]

    def _configure(self, call: ast.Call, builder: DeviceFixBuilder) -> Edit:
        flags = [keyword for keyword in call.keywords if keyword.arg in FLAGS]
        if not flags:
            raise CannotFix("it comes through `**`")
        details = [named for named in call.keywords if (named.arg or "").startswith(DETAILS)]
        moved = tuple(keyword.value for keyword in flags + details)
        may_be_on = [flag for flag in flags if not is_constant(flag.value, False)]
        if not may_be_on:
            return EditCall(call, remove=moved)
        given = argument(call, "quantization_config")
        if given and _says_how_many_bits(given):
            return EditCall(call, remove=moved)
        if self.model.arguments.given(call, "quantization_config"):
            raise CannotFix("it has one already, which may say otherwise")
        settings = ", ".join(f"{kept.arg}={quote(kept.value)}" for kept in may_be_on + details)
        config = f"{_config_class(call, builder)}({settings})"
        if not any(is_constant(flag.value, True) for flag in may_be_on):
            test = " or ".join(quote(flag.value) for flag in may_be_on)
            config += f" if {test} else None"
        return EditCall(call, remove=moved, append=(("quantization_config", config),))


def _says_how_many_bits(config: ast.expr) -> bool:
    has_flag = any(argument(config, flag) for flag in FLAGS)
    return has_flag and called_word(config) == "BitsAndBytesConfig"


def _config_class(call: ast.Call, builder: DeviceFixBuilder) -> str:
    name = "transformers.BitsAndBytesConfig"
    return name if dotted(call.func).startswith("transformers.") else builder.imported(name)
