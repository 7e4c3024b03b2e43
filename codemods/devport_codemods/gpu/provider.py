"""The only source of the checks, names, imports and helpers that a fix inserts."""

import ast
import re
from functools import cached_property

from devport.context import Context
from devport.errors import CannotFix
from devport.fixing.edits import Edit, Replace, Wrap, quote, stands_alone
from devport.fixing.namespace import Namespace
from devport.index.packaging import is_library
from devport.semantic.bindings import assigned_value
from devport.semantic.names import text_of
from devport.syntax.tree import lineage, parent, scope_of
from devport_codemods.facts.torch_api import called
from devport_codemods.gpu import helpers
from devport_codemods.gpu.analysis import Analysis
from devport_codemods.gpu.scripting import Scripted
from devport_codemods.writer import Helper, Writer

TOO_EARLY = (
    "a check here would start the driver before `CUDA_VISIBLE_DEVICES` is set or a worker is forked"
)
DEVICE_NAMES = ("device", "DEVICE", "default_device")


class Provider(Writer):
    """A writer that knows where a check of the GPU may stand, and how to name a device."""

    def __init__(self, context: Context, use: ast.AST) -> None:
        super().__init__(context, use)
        self.target = context.settings.device
        self._analysis = context.shared(Analysis)

    @property
    def is_scripted(self) -> bool:
        return self._scripted is Scripted.YES

    def has_gpu(self, starts_cuda: bool = True) -> str:
        """The check. Unless the code at hand starts CUDA anyway, it must not be early."""
        if not starts_cuda and self._analysis.timing.is_early(self._use):
            raise CannotFix(TOO_EARLY)
        if not self._scripted:
            return f"{self.torch}.cuda.is_available()"
        if not self._import_may_be_early():
            return f"{self.helper(helpers.HAS_GPU)}()"
        if self.is_scripted:
            raise CannotFix(f"TorchScript needs the answer at import, and {TOO_EARLY}")
        return f"{self.helper(helpers.HAS_GPU_LAZILY)}()"

    def otherwise(self, node: ast.expr, stand_in: str, starts_cuda: bool = True) -> Replace:
        return Replace(node, f"{quote(node)} if {self.has_gpu(starts_cuda)} else {stand_in}")

    def only_with_gpu(self, call: ast.expr, starts_cuda: bool = True) -> Edit:
        statement = parent(call)
        if isinstance(statement, ast.Expr) and stands_alone(statement):
            return Wrap(statement, f"if {self.has_gpu(starts_cuda)}:\n    ...")
        return self.otherwise(call, "None", starts_cuda)

    def fallback(self) -> str:
        """The name of the device that takes the GPU's place."""
        if self.target == "cpu" or self._scripted:
            return '"cpu"'
        return f"{self.device()}.type" if self.target == "auto" else f"str({self.device()})"

    def device(self, gpu: ast.expr | None = None) -> str:
        """The current GPU, or the one that `gpu` names, which may turn out to be None."""
        if self._scripted and gpu is None:
            return f'{self.torch}.device("cuda" if {self.has_gpu()} else "cpu")'
        if self.target == "auto":
            return self._call(helpers.GET_ACCELERATOR, gpu)
        if self.target == "cpu":
            variable = None if gpu else self._existing_device() or self._new_device()
            return variable or self._call(helpers.GET_DEVICE, gpu)
        if gpu is None:
            return self._own_device()
        return (
            f"{self._call(helpers.GET_DEVICE, gpu)} if {self.has_gpu()} else {self._own_device()}"
        )

    def usable(self, device: str) -> str:
        if self.is_scripted:
            raise CannotFix("TorchScript cannot compile the fallback")
        return f"{self.helper(helpers.USABLE_DEVICE)}({device})"

    def _imports_locally(self, name: str) -> bool:
        return name == "torch" and self._context.shared(_stays_light)

    def _name_for(self, helper: Helper) -> str:
        own = self.target.removesuffix("()").rpartition(".")[2]
        return self._namespace.free_name(*(each for each in helper.names if each != own))

    def _code_of(self, helper: Helper, name: str) -> str:
        code = helper.code
        words = {each: self._imported_above(each) for each in helper.imports}
        if "{fallback}" in code:
            words["fallback"] = self.fallback()
        if "{torch}" in code:
            signature, _, _ = code.partition('"""')
            is_local = "{torch}" not in signature and self._context.shared(_stays_light)
            words["torch"] = "torch" if is_local else self._imported_above("torch")
            code = code.replace('."""\n', '."""\n    import torch\n\n', 1) if is_local else code
        return code.format(name=name, **words)

    def _call(self, helper: Helper, gpu: ast.expr | None) -> str:
        return f"{self.helper(helper)}({quote(gpu) if gpu else ''})"

    @cached_property
    def _scripted(self) -> Scripted:
        return self._analysis.scripting.at(self._use)

    def _import_may_be_early(self) -> bool:
        anchor = self._namespace.anchor(self._use)
        line = anchor.lineno if anchor else 0
        return self._analysis.timing.import_may_be_early(self._module, line)

    def _own_device(self) -> str:
        name = self.target.removesuffix("()")
        (package, _, word), path = name.rpartition("."), self._module.path
        if self._context.project.locate(package, path) != path:
            return self._imported_above(name) + self.target.removeprefix(name)
        is_inside = any(getattr(each, "name", "") == word for each in lineage(self._use))
        if is_inside or scope_of(self._use).owner(word) is not self._module.scope:
            raise CannotFix(f"`{word}` cannot be used here")
        return word + self.target.removeprefix(name)

    def _new_device(self) -> str | None:
        if self._context.shared(_stays_light) or self._import_may_be_early():
            return None
        name, torch = self._namespace.free_name(*DEVICE_NAMES), self._imported_above("torch")
        self._define(f'{name} = {torch}.device("cuda" if {torch}.cuda.is_available() else "cpu")')
        return name

    def _existing_device(self) -> str | None:
        """A variable that is provably the current GPU wherever there is one."""
        for name in (*DEVICE_NAMES, "dev", "_device", "_DEVICE"):
            if self._namespace.is_settled(name, self._use):
                value = assigned_value(scope_of(self._use).lookup(name)[0])
                if value and self._is_current_gpu(_unwrapped(value)):
                    return name
        return None

    def _is_current_gpu(self, value: ast.expr) -> bool:
        if isinstance(value, ast.IfExp):
            branches = [text_of(_unwrapped(each)) for each in (value.body, value.orelse)]
            return branches == ["cuda", "cpu"] and _is_the_check(value.test)
        return text_of(value) == "cuda" and self._analysis.travel.falls_back(value)


def _stays_light(context: Context) -> bool:
    """Whether importing the file is meant not to import torch."""
    if context.shared(Namespace).always_imports("torch"):
        return False
    is_deferred = re.search(rb"[ \t](import|from) torch", context.module.source.code)
    return bool(is_deferred) or is_library(context.project, context.path)


def _unwrapped(device: ast.expr) -> ast.expr:
    match device:
        case ast.Call(args=[only], keywords=[]) if called(device) == "torch.device":
            return only
    return device


def _is_the_check(test: ast.expr) -> bool:
    bindings = scope_of(test).lookup(test.id) if isinstance(test, ast.Name) else []
    value = assigned_value(bindings[0]) if len(bindings) == 1 else test
    return called(value) == "torch.cuda.is_available"
