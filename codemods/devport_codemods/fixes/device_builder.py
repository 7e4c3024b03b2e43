"""The only source of the checks, names, imports and helpers that a fix inserts."""

import ast
from functools import cached_property

from devport.context import Context
from devport.errors import CannotFix
from devport.fixing.edits import Edit, Mark, Replace, Wrap, quote, stands_alone
from devport.fixing.namespace import Namespace
from devport.index.packaging import is_library
from devport.semantic.summary import Role
from devport.syntax.magics import is_shown
from devport.syntax.tree import ancestors, function_of, parent, scope_of
from devport_codemods.analysis.devices.scripting import Scripted
from devport_codemods.analysis.model import SemanticModel
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.fixes.device_style import DeviceStyle, Variable
from devport_codemods.fixes.own_device import OwnDevice
from devport_codemods.templates import device_helpers
from devport_codemods.templates.accelerator_helpers import USABLE_ACCELERATOR
from devport_codemods.templates.helper import Helper

TOO_EARLY = (
    "a check here would start the driver before `CUDA_VISIBLE_DEVICES` is set or a worker is forked"
)
DEVICE_NAMES = ("device", "DEVICE", "default_device")


class DeviceFixBuilder(FixBuilder):
    """This builder knows where a check of the GPU may stand, and how to name a device."""

    def __init__(self, context: Context, use: ast.AST) -> None:
        super().__init__(context, use)
        self._model = context.shared(SemanticModel)

    @cached_property
    def target(self) -> str:
        """The setting `device`, unless `auto` cannot be had here."""
        wanted = self._context.settings.device
        is_denied = wanted == "auto" and (not self._model.has_accelerator or self._scripted)
        return "cpu" if is_denied else wanted

    @property
    def is_scripted(self) -> bool:
        return self._scripted is Scripted.YES

    @property
    def is_closed(self) -> bool:
        return self._namespace.is_closed(self._use)

    @property
    def keeps_moves(self) -> bool:
        """Whether the file has `to_gpu`, which is then its one way of moving."""
        return self._style is DeviceStyle.TO_GPU and self.target == "cpu" and not self._scripted

    def imported(self, name: str) -> str:
        self._insist_on_torch(name)
        return super().imported(name)

    def define_as(self, name: str, helper: Helper) -> None:
        self.needs += [Mark(DeviceStyle.LIGHT)] if self._context.shared(_stays_light) else []
        super().define_as(name, helper)

    def has_gpu(self, starts_cuda: bool = True) -> str:
        """The check. Unless the code at hand starts CUDA anyway, it must not be early."""
        if not starts_cuda:
            self.refuse_if_early()
        if not self._scripted:
            return f"{self.torch}.cuda.is_available()"
        if not self._import_may_be_early():
            return f"{self.helper(device_helpers.HAS_GPU)}()"
        if self.is_scripted:
            raise CannotFix(f"TorchScript needs the answer at import, and {TOO_EARLY}")
        return f"{self.helper(device_helpers.HAS_GPU_LAZILY)}()"

    def has_accelerator(self) -> str:
        return f'{self.fallback()} != "cpu"'

    def refuse_if_early(self) -> None:
        if self._model.is_early(self._use):
            raise CannotFix(TOO_EARLY)

    def otherwise(self, node: ast.expr, fallback: str, starts_cuda: bool = True) -> Replace:
        return Replace(node, f"{quote(node)} if {self.has_gpu(starts_cuda)} else {fallback}")

    def only_with_gpu(self, call: ast.expr, starts_cuda: bool = True) -> Edit:
        statement = parent(call)
        is_statement = isinstance(statement, ast.Expr) and stands_alone(statement)
        if is_statement and not is_shown(statement, self._module.source):
            return Wrap(statement, f"if {self.has_gpu(starts_cuda)}:\n    ...")
        return self.otherwise(call, "None", starts_cuda)

    def fallback(self) -> str:
        """The name of the device that takes the GPU's place."""
        if self.target == "cpu" or self._scripted:
            return '"cpu"'
        if self.target == "auto" and self._has_no_room:
            backends = f"{self.torch}.backends"
            has_mps = f'hasattr({backends}, "mps") and {backends}.mps.is_available()'
            return f'("cuda" if {self.has_gpu()} else "mps" if {has_mps} else "cpu")'
        return f"{self.device()}.type" if self.target == "auto" else f"str({self.device()})"

    def device(self, gpu: ast.expr | None = None) -> str:
        """The current GPU, or the one that `gpu` names, which may turn out to be None."""
        if self._scripted and gpu is None:
            return f'{self.torch}.device("cuda" if {self.has_gpu()} else "cpu")'
        if self.target == "auto" and self._has_no_room and gpu is None:
            return self.fallback()
        if self.target == "auto":
            return self._call(device_helpers.GET_ACCELERATOR, gpu)
        if self.target == "cpu":
            variable = None if gpu or self._style is DeviceStyle.FUNCTION else self._variable()
            return variable or self._call(device_helpers.GET_DEVICE, gpu)
        if gpu is None:
            return self._own_device()
        chosen = self._call(device_helpers.GET_DEVICE, gpu)
        return f"{chosen} if {self.has_gpu()} else {self._own_device()}"

    def usable(self, device: str) -> str:
        if self.is_scripted:
            raise CannotFix("TorchScript cannot compile the fallback")
        if self._has_no_room:
            return f"{device} if {self.has_gpu()} else {self.fallback()}"
        usable = USABLE_ACCELERATOR if self.target == "auto" else device_helpers.USABLE_DEVICE
        return f"{self.helper(usable)}({device})"

    @property
    def _has_no_room(self) -> bool:
        """For a helper."""
        return self.is_closed and not function_of(self._use)

    def _imports_locally(self, name: str) -> bool:
        return name == "torch" and self._context.shared(_stays_light)

    def _name_for(self, helper: Helper) -> str:
        own = self.target.removesuffix("()").rpartition(".")[2]
        return self._namespace.free_name(*(name for name in helper.names if name != own))

    def _can_be_shared(self, helper: Helper) -> bool:
        return self.target == "cpu" or "{fallback}" not in helper.code

    def _code_of(self, helper: Helper, name: str, **words: str) -> str:
        self._insist_on_torch("torch")
        words |= {"fallback": self.fallback()} if "{fallback}" in helper.code else {}
        return super()._code_of(helper, name, **words)

    def _imported_above(self, name: str) -> str:
        self._insist_on_torch(name)
        return super()._imported_above(name)

    def _call(self, helper: Helper, gpu: ast.expr | None) -> str:
        self.needs.append(Mark(DeviceStyle.FUNCTION))
        return f"{self.helper(helper)}({quote(gpu) if gpu else ''})"

    @cached_property
    def _scripted(self) -> Scripted:
        return self._model.scripting.at(self._use)

    def _import_may_be_early(self) -> bool:
        anchor = self._namespace.header.anchor(self._use)
        line = anchor.lineno if anchor else 0
        return self._model.initialisation.import_may_be_early(self._module, line)

    def _own_device(self) -> str:
        name = self.target.removesuffix("()")
        (package, _, word), path = name.rpartition("."), self._module.path
        if self._context.project.locate(package, path) != path:
            return self.imported(name) + self.target.removeprefix(name)
        is_inside = any(getattr(outer, "name", "") == word for outer in ancestors(self._use))
        if is_inside or scope_of(self._use).owner(word) is not self._module.scope:
            raise CannotFix(f"`{word}` cannot be used here")
        return word + self.target.removeprefix(name)

    def _variable(self) -> str | None:
        if own := self._context.shared(OwnDevice).at(self._use):
            self.needs += own[1]
            return own[0]
        if self._style is DeviceStyle.TO_GPU or self.is_closed:
            return f'"cuda" if {self.has_gpu()} else "cpu"'
        is_light = self._context.shared(_stays_light)
        if self.existing(device_helpers.GET_DEVICE) or is_light or self._import_may_be_early():
            return None
        name, torch = self._namespace.free_name(*DEVICE_NAMES), self._imported_above("torch")
        self._define(f'{name} = {torch}.device("cuda" if {torch}.cuda.is_available() else "cpu")')
        self.needs.append(Mark(Variable(name)))
        return name

    @cached_property
    def _style(self) -> object:
        planned = self._context.evidence.plan.styles.get(self._module.path)
        return planned or (DeviceStyle.TO_GPU if self.existing(device_helpers.TO_GPU) else None)

    def _insist_on_torch(self, name: str) -> None:
        if name == "torch" and not self._model.taint.frameworks.uses_torch(self._module.path):
            raise CannotFix("nothing shows that this program uses PyTorch")


def _stays_light(context: Context) -> bool:
    """Whether importing the file is meant not to import torch."""
    if context.shared(Namespace).always_imports("torch"):
        return False
    is_deferred = context.project.has_match(context.path, r"torch\w*", Role.PACKAGE)
    return is_deferred or is_library(context.project, context.path)
