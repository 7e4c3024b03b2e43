"""The only source of the checks, names, imports and helpers that a fix inserts."""

import ast
import re
import textwrap

from devport.analysis.bindings import assigned_value
from devport.analysis.names import argument, text_of
from devport.analysis.tree import block_of, lineage, parent, scope_of, statement_of
from devport.errors import CannotFix
from devport.fixing.edits import Edit, Replace, Wrap, quote, stands_alone
from devport.rule import Context
from devport_codemods import helpers
from devport_codemods.analysis import Analysis
from devport_codemods.analysis.scripting import Scripted, scripted
from devport_codemods.helpers import Helper
from devport_codemods.namespace import Namespace
from devport_codemods.torch_api import called

TOO_EARLY = (
    "a check here would start the driver before `CUDA_VISIBLE_DEVICES` is set or a worker is forked"
)


class Provider:
    """Gives code for use at one node, and collects in `needs` what that code requires."""

    def __init__(self, context: Context, use: ast.AST) -> None:
        self.needs: list[Edit] = []
        self.target = context.settings.device
        self._use = use
        self._module = context.module
        self._analysis = context.shared(Analysis)
        self._namespace = context.shared(Namespace)

    def imported(self, name: str) -> str:
        word, edits = self._namespace.imported(name, self._use)
        self.needs += edits
        return word

    @property
    def torch(self) -> str:
        return self.imported("torch")

    def has_gpu(self, starts_cuda: bool = True) -> str:
        """The check. Unless the code at hand starts CUDA anyway, it must not be early."""
        if not starts_cuda and self._analysis.timing.is_early(self._use):
            raise CannotFix(TOO_EARLY)
        compiled = self._scripted()
        if not compiled:
            return f"{self.torch}.cuda.is_available()"
        if not self._import_may_be_early():
            return f"{self.helper(helpers.HAS_GPU)}()"
        if compiled is Scripted.YES:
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
        if self.target == "cpu" or self._scripted():
            return '"cpu"'
        return (
            f"{self._chooser()}().type" if self.target == "auto" else f"str({self._own_device()})"
        )

    def device(self, gpu: ast.expr | None = None) -> str:
        """The current GPU, or the one that `gpu` names, which may turn out to be None."""
        if self._scripted() and gpu is None:
            return f'{self.torch}.device("cuda" if {self.has_gpu()} else "cpu")'
        if self.target not in ("cpu", "auto"):
            if gpu is None:
                return self._own_device()
            chosen = f"{self.helper(helpers.GET_DEVICE)}({quote(gpu)})"
            return f"{chosen} if {self.has_gpu()} else {self._own_device()}"
        if gpu is None and self.target == "cpu":
            if existing := self._existing_device():
                return existing
            if not self._namespace.imports_lazily("torch") and not self._import_may_be_early():
                return self._global_device()
        return f"{self._chooser()}({quote(gpu) if gpu else ''})"

    def usable(self, device: str) -> str:
        if self.is_scripted():
            raise CannotFix("TorchScript cannot compile the fallback")
        return f"{self.helper(helpers.USABLE_DEVICE)}({device})"

    def helper(self, helper: Helper) -> str:
        for name, bindings in self._module.scope.bindings.items():
            if helpers.recognise(bindings[0]) is helper and self._is_ready(name):
                return name
        name = self._namespace.free_name(*helper.names)
        is_lazy = (
            self._namespace.imports_lazily("torch")
            and "{torch}" not in helper.code.partition('"""')[0]
        )
        words = {each: self._global(each) for each in helper.imports}
        words["torch"] = (
            "torch" if is_lazy or "{torch}" not in helper.code else self._global("torch")
        )
        words["fallback"] = self.fallback() if "{fallback}" in helper.code else ""
        code = helper.code.format(name=name, **words)
        if is_lazy and "{torch}" in helper.code:
            code = code.replace('."""\n', '."""\n' + textwrap.indent("import torch\n\n", "    "), 1)
        self.needs.append(self._namespace.define(code, self._use))
        return name

    def _global(self, name: str) -> str:
        word, edits = self._namespace.global_import(name, self._use)
        self.needs += edits
        return word

    def _chooser(self) -> str:
        return self.helper(helpers.GET_ACCELERATOR if self.target == "auto" else helpers.GET_DEVICE)

    def _own_device(self) -> str:
        name = self.target.removesuffix("()")
        package, _, word = name.rpartition(".")
        if self._analysis.symbols.project.locate(package, self._module.path) != self._module.path:
            return self._global(name) + self.target.removeprefix(name)
        if (
            any(getattr(each, "name", "") == word for each in lineage(self._use))
            or scope_of(self._use).owner(word) is not self._module.scope
        ):
            raise CannotFix(f"`{word}` cannot be used here")
        return word + self.target.removeprefix(name)

    def is_scripted(self) -> bool:
        return self._scripted() is Scripted.YES

    def _scripted(self) -> Scripted:
        return scripted(self._analysis.symbols, self._use)

    def _import_may_be_early(self) -> bool:
        anchor = self._namespace.anchor(self._use)
        return self._analysis.timing.import_may_be_early(
            self._module, anchor.lineno if anchor else 0
        )

    def _global_device(self) -> str:
        name, torch = (
            self._namespace.free_name("device", "DEVICE", "default_device"),
            self._global("torch"),
        )
        code = f'{name} = {torch}.device("cuda" if {torch}.cuda.is_available() else "cpu")'
        self.needs.append(self._namespace.define(code, self._use))
        return name

    def _existing_device(self) -> str | None:
        """A variable that is provably the current GPU wherever there is one."""
        for name in ("device", "DEVICE", "default_device", "dev", "_device", "_DEVICE"):
            bindings = scope_of(self._use).lookup(name)
            value = assigned_value(bindings[0]) if len(bindings) == 1 else None
            if (
                value
                and self._is_ready(name)
                and self._is_current_gpu(value)
                and not self._may_be_rebound(name)
            ):
                return name
        return None

    def _is_ready(self, name: str) -> bool:
        """Whether the name's only binding has surely run by the time of the use."""
        bindings = scope_of(self._use).lookup(name)
        if len(bindings) != 1:
            return False
        block, index = block_of(statement_of(bindings[0]))
        places = (block_of(each) for each in lineage(self._use) if isinstance(each, ast.stmt))
        return any(other is block and position > index for other, position in places)

    def _may_be_rebound(self, name: str) -> bool:
        if scope_of(self._use).owner(name) is not self._module.scope:
            return False
        line = self._module.scope.bindings[name][0].lineno  # type: ignore[attr-defined]
        is_open = re.search(rb"\bglobals\(\)|(?<![\w.])exec\(", self._module.source.code)
        return bool(is_open) or any(star.lineno > line for star in self._module.star_imports)

    def _is_current_gpu(self, value: ast.expr) -> bool:
        if isinstance(value, ast.Call) and called(value) == "torch.device":
            only = argument(value, None, 0)
            return (
                len(value.args) == 1
                and not value.keywords
                and bool(only)
                and self._is_current_gpu(only)
            )  # type: ignore[arg-type]
        if isinstance(value, ast.IfExp):
            return (
                self._is_the_check(value.test)
                and _names(value.body) == "cuda"
                and _names(value.orelse) == "cpu"
            )
        return text_of(value) == "cuda" and self._analysis.travel.falls_back(value)

    @staticmethod
    def _is_the_check(test: ast.expr) -> bool:
        bindings = scope_of(test).lookup(test.id) if isinstance(test, ast.Name) else []
        value = assigned_value(bindings[0]) if len(bindings) == 1 else test
        return called(value) == "torch.cuda.is_available"


def _names(device: ast.expr) -> str:
    is_wrapped = (
        isinstance(device, ast.Call)
        and called(device) == "torch.device"
        and len(device.args) == 1
        and not device.keywords
    )
    return text_of(device.args[0] if is_wrapped else device)  # type: ignore[attr-defined]
