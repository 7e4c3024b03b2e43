import ast
from collections.abc import Callable
from typing import TypeVar

from devport.context import Context
from devport.errors import CannotFix
from devport.fixing.edits import Edit, EditCall, Replace, quote
from devport.semantic.bindings import assigned_targets
from devport.semantic.names import call_of, called_word, method_of
from devport.syntax.tree import dotted, parent
from devport_codemods.analysis.devices.casts import BY_METHOD, BY_NAME, FULL, Casts, is_cast_to
from devport_codemods.analysis.devices.receivers import Definer
from devport_codemods.data.torch_api import full_name
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import OptIn

P = TypeVar("P", bound="Precision")

LEGACY_TYPES = {"float32": "FloatTensor", "float16": "HalfTensor", "bfloat16": "BFloat16Tensor"}
METHODS = {"float32": "float", "float16": "half", "bfloat16": "bfloat16"}
ONLY_LISTS_IT = ast.Dict | ast.Tuple | ast.List | ast.Set | ast.Compare


class Precision(OptIn):
    """A *site* is where half precision is named: a call of `half()`, or `torch.float16`."""

    node_types = (ast.Call, ast.Attribute)

    @property
    def casts(self) -> Casts:
        return self.model.casts

    def holds_of_program(self: P, test: Callable[[P], bool]) -> bool:
        """A test of all the casts, whose answer the files of one program share."""
        context, evidence = self.context, self.context.evidence
        if evidence.failures or not self.casts.are_all_seen:
            return test(self)
        # The analyses of this file would not note the inputs of what they remember.
        afresh = Context(context.path, context.project, context.settings, evidence)
        key = test, context.program.members, evidence.flags_on, self.model.has_accelerator
        return context.project.fact(key, lambda: test(type(self)(afresh)))

    def casts_from(self, site: ast.Call | ast.Attribute) -> list[ast.Call]:
        if isinstance(site, ast.Call):
            return [site] if dtype_at(site) and not self.is_own(site) else []
        is_only_listed = isinstance(parent(site), ONLY_LISTS_IT) and not assigned_targets(site)
        if not dtype_at(site) or is_only_listed:
            return []
        uses = [site] if is_cast_to(site) else self.model.uses(site)
        holders = map(parent, filter(is_cast_to, uses))
        return [holder if isinstance(holder, ast.Call) else parent(holder) for holder in holders]

    def is_own(self, site: ast.AST) -> bool:
        return isinstance(site, ast.Call) and self.casts.definer_of(site) is Definer.PROJECT

    def on_the_cpu(self, site: ast.expr, dtype: str, builder: DeviceFixBuilder) -> Edit:
        if not isinstance(site, ast.Call) or not (method := method_of(site)):
            is_legacy = self.model.qualified_name(site).endswith("Tensor")
            name = LEGACY_TYPES[dtype] if is_legacy else dtype
            return builder.otherwise(site, f"{builder.torch}.{name}", starts_cuda=False)
        if self.casts.definer_of(site) is Definer.EITHER:
            if not dotted(method[0]) or builder.is_scripted:
                raise CannotFix(f"it may be the project's own `{method[1]}`")
            either = f'getattr({quote(method[0])}, "{METHODS[dtype]}", {quote(site.func)})()'
            return builder.otherwise(site, either, starts_cuda=False)
        if isinstance(parent(site), ast.Expr) and dtype == FULL:
            return builder.only_with_gpu(site, starts_cuda=False)
        # `to` also casts the complex weights of a module, and a class may have its own `half`.
        (receiver, word), check = method, builder.has_gpu(starts_cuda=False)
        if self.model.is_tensor(receiver):
            choice = f"{builder.torch}.{dtype_at(site)} if {check} else {builder.torch}.{dtype}"
            return EditCall(site, rename="to", prepend=choice)
        if dotted(receiver) or self.model.scripting.at(site):
            return builder.otherwise(site, f"{quote(receiver)}.{METHODS[dtype]}()", False)
        choice = f'"{word}" if {check} else "{METHODS[dtype]}"'
        return Replace(site, f"getattr({quote(receiver)}, {choice})()")


def dtype_at(node: ast.AST) -> str:
    if isinstance(node, ast.Call):
        return BY_METHOD.get(called_word(node), "") if method_of(node) and not node.args else ""
    is_named = isinstance(node, ast.Attribute) and not call_of(node)
    return BY_NAME.get(full_name(node), "") if is_named else ""
