import ast
import re
from collections.abc import Iterator, Sequence
from functools import partial

from devport.evidence import Failure
from devport.fixing.edits import Edit, EditCall, quote
from devport.rule import Hazard
from devport.semantic.bindings import assigned_targets
from devport.semantic.branches import conditions_over, handlers_over
from devport.semantic.calls import parameter_defaulting_to
from devport.semantic.exits import IMPORT_ERRORS, falls_back
from devport.semantic.names import (
    argument,
    call_taking,
    called_word,
    is_constant,
    method_of,
    text_of,
)
from devport.semantic.options import option_of
from devport.syntax.tree import last_identifier, module_of, own_nodes, parent, statement_of, walk
from devport.syntax.words import Matching
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.guards import tests_over
from devport_codemods.analysis.packages.arguments import unpacked_by
from devport_codemods.analysis.syntax import of_type
from devport_codemods.data.torch_api import called
from devport_codemods.fixes.device_builder import TOO_EARLY, DeviceFixBuilder
from devport_codemods.rules.base.gpu_argument import GpuArgument, GpuArgumentRule

FLASH = re.compile(r"flash_attention_\d")
ATTENTION = ("attn_implementation", "_attn_implementation")
TRAINING_ARGUMENTS = re.compile(r"transformers\.[\w.]*TrainingArguments|trl\.[\w.]*Config")
TRL_TRAINING = re.compile(r"trl\.[\w.]*(SFT|Reward|[A-Z]+O|GKD|PRM|NashMD|OnlineDPO)Config")
XFORMERS = "enable_xformers_memory_efficient_attention"
OFFLOADS = ("enable_model_cpu_offload", "enable_sequential_cpu_offload")
OPTIONS = ("use_flash_attention_2", "tf32", "bf16", "bf16_full_eval", "trl")
VALUE_ERRORS = ({"ValueError"},)
XFORMERS_ERRORS = (*IMPORT_ERRORS, *VALUE_ERRORS)

NO_FLASH = r"Flash ?Attention ?\d (has been toggled on|is not available)|kernels-community/\S*flash"
OLD_KEYWORD = r"unexpected keyword argument 'use_flash_attention_2'"
NO_TF32 = r"--tf32 requires"
NO_BF16 = r"doesn't support bf16/gpu|BF16 Mixed precision training with AMP"
NO_FP16 = r"FP16 Mixed precision training with AMP|fp16 mixed precision requires a GPU"
NO_XFORMERS = r"how to install xformers|memory efficient attention is\s+only available for GPU"
NO_OFFLOAD = r"`enable_\w+_cpu_offload` requires accelerator"


class LibraryOption(GpuArgumentRule):
    """An option of transformers or diffusers works only on a GPU.

    ```diff
    -arguments = TrainingArguments("out", tf32=True)
    +arguments = TrainingArguments("out", tf32=torch.cuda.is_available())
    ```

    Without a GPU:

    - `attn_implementation="flash_attention_2"`, or a later one, is `None`, which lets the library
      choose. In a variable or a default it is `"eager"`, which every model has.
    - `use_flash_attention_2`, `tf32`, `bf16` and `bf16_full_eval` are off, also where `bf16` is
      TRL's default.
    - `enable_xformers_memory_efficient_attention()`, `enable_model_cpu_offload()` and
      `enable_sequential_cpu_offload()` are not called. `is_xformers_available()` is no guard: it
      tells only what is installed.

    `fp16=True` trains on the CPU with today's transformers, so it is turned off only if a run
    fails on it. So is an option whose value comes from a file or the command line.
    """

    code = "DP111"
    name = "library-option"
    suggestion = "Use the option only if `torch.cuda.is_available()`."
    precondition = (
        "The option gets to transformers or diffusers, or is kept under the name of their "
        "setting. A loader of the project that calls none of theirs, and a method of the project,"
        " are left alone."
    )
    error_pattern = "|".join(
        [NO_FLASH, NO_TF32, NO_BF16, NO_FP16, NO_XFORMERS, NO_OFFLOAD, OLD_KEYWORD]
    )
    names = Matching(
        "|".join([FLASH.pattern, r"from_pretrained|\w*(Arguments|Config)", XFORMERS, *OFFLOADS])
    )
    node_types = (ast.Call, ast.Constant)

    def check(self, node: ast.Call | ast.Constant) -> Iterator[Hazard]:
        if isinstance(node, ast.Constant):
            yield from self._check_attention(node) if FLASH.fullmatch(text_of(node)) else ()
        elif called_word(node) not in (XFORMERS, *OFFLOADS):
            yield from super().check(node) if module_of(node).has(*OPTIONS) else ()
            yield from self._check_default_of_trl(node) if module_of(node).has("trl") else ()
        elif method_of(node) and self._raises(node):
            yield self._skipping(node)

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        call = failure.node
        if isinstance(call, ast.Call) and called_word(call) in (XFORMERS, *OFFLOADS):
            yield [self._skipping(call)]
        elif isinstance(call, ast.Call) and re.search(OLD_KEYWORD, failure.error):
            if flag := argument(call, "use_flash_attention_2"):
                message = "transformers 5 has `attn_implementation` for `use_flash_attention_2`"
                yield [self.hazard(call, message, partial(_name_the_attention, call, flag))]
        else:
            yield from super().candidate_fixes(failure)

    def describe(self, call: ast.Call, gpu_arguments: Sequence[GpuArgument]) -> str:
        return f"`{gpu_arguments[0].keyword}` raises without a GPU; set it only if there is one"

    def gpu_arguments(self, call: ast.Call) -> Iterator[GpuArgument]:
        if _is_named_like_a_loader(call) and not self._is_own_loader(call):
            keyword = "use_flash_attention_2"
            yield GpuArgument(keyword, self._is_on, "False", NO_FLASH, errors=IMPORT_ERRORS)
            for keyword in ATTENTION:
                yield GpuArgument(keyword, _only_a_run_tells, "None", NO_FLASH)
        elif self._sets_up_training(call):
            gpu_argument = partial(GpuArgument, fallback="False", errors=VALUE_ERRORS)
            yield gpu_argument("tf32", self._is_on, error_pattern=NO_TF32)
            yield gpu_argument("fp16", _only_a_run_tells, error_pattern=NO_FP16)
            if not self._may_ask_for_cpu(call):
                yield gpu_argument("bf16", self._is_on, error_pattern=NO_BF16)
                yield gpu_argument("bf16_full_eval", self._is_on, error_pattern=NO_BF16)

    def _may_ask_for_cpu(self, call: ast.Call) -> bool:
        given = [*self.arguments.given(call, "use_cpu"), *self.arguments.given(call, "no_cuda")]
        return any(self.model.value_of(value).truth() is not False for value in given)

    def _check_default_of_trl(self, call: ast.Call) -> Iterator[Hazard]:
        """`bf16` is on unless `fp16` is. Its default was once off, so it is left to the version."""
        names = self.arguments.callee_names(call) if self._sets_up_training(call) else []
        if not any(map(TRL_TRAINING.fullmatch, names)) or unpacked_by(call) or call.args[1:]:
            return
        is_set = any(argument(call, word) for word in ("bf16", "fp16", "use_cpu", "no_cuda"))
        if not is_set and self.runs(call, VALUE_ERRORS):
            message = "TRL turns `bf16` on, which raises without a GPU; turn it off there"
            yield self.hazard(call, message, partial(_without_bf16, call))

    def _is_own_loader(self, call: ast.Call) -> bool:
        """One of the project's that calls no library's."""
        callees = self.model.symbols.callees(call, guess=False)
        is_own = bool(callees) and _is_named_like_a_loader(call)
        return is_own and not any(map(_is_named_like_a_loader, walk(*callees)))

    def _sets_up_training(self, call: ast.Call) -> bool:
        is_named_so = heuristics.is_settings_class(called_word(call))
        names = self.arguments.callee_names(call) if is_named_so else []
        return any(map(TRAINING_ARGUMENTS.fullmatch, names))

    def _is_on(self, option: ast.expr) -> bool:
        return any(self.model.value_of(origin).truth() for origin in self.arguments.origins(option))

    def _check_attention(self, name: ast.Constant) -> Iterator[Hazard]:
        """It is fixed where it is written, so that another choice of the user's still holds."""
        if not (self.arguments.is_live(name) and self.runs(name, IMPORT_ERRORS)):
            return
        names_flash = partial(heuristics.any_word, heuristics.names_attention_package)
        tests = filter(names_flash, tests_over(name))
        if any(self.model.verdict(test) is None for test in tests):
            return  # it only passes on a choice that is made elsewhere
        holders = self.model.uses(name, in_dead_code=True)
        taken = filter(None, map(call_taking, holders))
        if any(self._is_own_loader(call) for call, _ in taken):
            return
        uses = list(filter(_selects_attention, holders))
        live = set(self.model.uses(name))
        failing = [use for use in uses if use in live and self.runs(use, IMPORT_ERRORS)]
        is_lost = not uses and any(map(_is_kept_as_attention, holders))
        if not (failing or is_lost):
            return
        message = "Flash attention raises without a GPU; use it only if there is one"
        is_early = self.model.is_early(name)
        for place in failing if is_early and failing else [name]:
            if self.is_here(place):
                yield self.hazard(place, message, partial(self._fix_attention, place))
            else:
                yield Hazard(name, f"{message} (no fix: {TOO_EARLY})")

    def _fix_attention(self, value: ast.expr, builder: DeviceFixBuilder) -> Edit:
        taken = call_taking(value)
        is_for_library = taken and taken[1] in ATTENTION and _is_loader(taken[0])
        is_offered = "sdpa" in map(text_of, own_nodes(statement_of(value)))
        name = '"sdpa"' if is_offered else '"eager"'
        return builder.otherwise(value, "None" if is_for_library else name, starts_cuda=False)

    def _raises(self, call: ast.Call) -> bool:
        if self.model.symbols.callees(call):
            return False
        if called_word(call) == XFORMERS:
            return self.runs(call, XFORMERS_ERRORS) or self._runs_once_installed(call)
        is_given_a_device = called_word(call) == OFFLOADS[0] and argument(call, "device", 1)
        return not is_given_a_device and self.runs(call, ({"RuntimeError"},))

    def _runs_once_installed(self, call: ast.Call) -> bool:
        """Whether nothing but a test for the package keeps the call from running."""
        tests = [(part, c.holds) for c in conditions_over(call) for part in _parts(*c)]
        look_ups = [test for test, holds in tests if holds and _asks_for_xformers(test)]
        verdict = self.model.verdict
        others = ((test, holds) for test, holds in tests if test not in look_ups)
        if not look_ups or any(verdict(test) is (not holds) for test, holds in others):
            return False
        is_handled = any(falls_back(tried, XFORMERS_ERRORS, True) for tried in handlers_over(call))
        return not is_handled and self.runs(look_ups[-1], XFORMERS_ERRORS)

    def _skipping(self, call: ast.Call) -> Hazard:
        message = f"`{called_word(call)}()` raises without a GPU; call it only if there is one"
        return self.hazard(call, message, lambda p: p.only_with_gpu(call, starts_cuda=False))


def _name_the_attention(call: ast.Call, flag: ast.expr, builder: DeviceFixBuilder) -> Edit:
    if is_constant(flag, False) or argument(call, "attn_implementation"):
        return EditCall(call, remove=(flag,))
    choice = f'"flash_attention_2" if {quote(flag)} else None'
    return EditCall(call, keywords={flag: "attn_implementation"}, values={flag: choice})


def _without_bf16(call: ast.Call, builder: DeviceFixBuilder) -> Edit:
    check = builder.has_gpu(starts_cuda=False)
    return EditCall(call, append=(("**", f'({{}} if {check} else {{"bf16": False}})'),))


def _only_a_run_tells(value: ast.expr) -> bool:
    return False


def _is_named_like_a_loader(node: ast.AST) -> bool:
    return heuristics.is_loader(called_word(node))


def _is_loader(call: ast.Call) -> bool:
    return called_word(call) in ("from_pretrained", "from_config", "_from_config")


def _selects_attention(value: ast.expr) -> bool:
    if taken := call_taking(value):
        call, slot = taken
        is_library = _is_loader(call) or called(call).startswith("transformers.")
        return called_word(call) == "set_attn_implementation" or (is_library and slot in ATTENTION)
    targets = assigned_targets(value)
    return "_attn_implementation" in map(last_identifier, of_type(ast.Attribute, targets))


def _is_kept_as_attention(value: ast.expr) -> bool:
    """Under a name that says what it is for, although its use cannot be seen."""
    holder, taken = parent(value), call_taking(value)
    places = [*assigned_targets(value), parameter_defaulting_to(value)]
    if isinstance(holder, ast.Dict) and value in holder.values:
        places.append(holder.keys[holder.values.index(value)])
    names = list(map(last_identifier, places))
    if taken and (option := option_of(taken[0])):
        names += [option.name] if option.default is value else []
    elif taken:
        names.append(str(taken[1]))
    return any(map(heuristics.is_attention_setting, names))


def _parts(test: ast.expr, holds: bool) -> list[ast.expr]:
    is_conjunction = isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And)
    return test.values if isinstance(test, ast.BoolOp) and is_conjunction and holds else [test]


def _asks_for_xformers(test: ast.expr) -> bool:
    return heuristics.asks_for_xformers(called_word(test) or last_identifier(test))
