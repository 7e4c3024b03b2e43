import ast
import re
from collections.abc import Iterator, Sequence
from functools import partial

from devport.environment.requirements import oldest_version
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
        flags = (each for flag in FLAGS for each in arguments.given(node, flag))
        origins = (each for flag in flags for each in arguments.origins(flag))
        if any(is_constant(each, True) for each in origins) and self.runs(node):
            oldest = oldest_version(self.context.project, self.context.path, ("transformers",))
            if oldest and oldest < (4, 28)[: len(oldest)]:
                yield Hazard(node, f"{MESSAGE} (no fix: the pinned version may lack that class)")
                return
            yield self.hazard(node, MESSAGE, partial(self._configure, node), is_safe=False)

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        call = failure.node
        is_mine = (
            re.search(self.error_pattern, failure.error) and called_word(call) == "from_pretrained"
        )
        if is_mine and isinstance(call, ast.Call):
            yield [self.hazard(call, MESSAGE, partial(self._configure, call))]

    def _configure(self, call: ast.Call, builder: DeviceFixBuilder) -> Edit:
        flags = [each for each in call.keywords if each.arg in FLAGS]
        if not flags:
            raise CannotFix("it comes through `**`")
        details = [e for e in call.keywords if (e.arg or "").startswith(("bnb_4bit_", "llm_int8_"))]
        moved = tuple(each.value for each in flags + details)
        may_be_on = [each for each in flags if not is_constant(each.value, False)]
        if not may_be_on:
            return EditCall(call, remove=moved)
        given = argument(call, "quantization_config")
        if given and _says_how_many_bits(given):
            return EditCall(call, remove=moved)
        if self.model.arguments.given(call, "quantization_config"):
            raise CannotFix("it has one already, which may say otherwise")
        settings = ", ".join(f"{each.arg}={quote(each.value)}" for each in may_be_on + details)
        config = f"{_config_class(call, builder)}({settings})"
        if not any(is_constant(each.value, True) for each in may_be_on):
            test = " or ".join(quote(each.value) for each in may_be_on)
            config += f" if {test} else None"
        return EditCall(call, remove=moved, append=(("quantization_config", config),))


def _says_how_many_bits(config: ast.expr) -> bool:
    return called_word(config) == "BitsAndBytesConfig" and any(argument(config, e) for e in FLAGS)


def _config_class(call: ast.Call, builder: DeviceFixBuilder) -> str:
    name = "transformers.BitsAndBytesConfig"
    return name if dotted(call.func).startswith("transformers.") else builder.imported(name)
