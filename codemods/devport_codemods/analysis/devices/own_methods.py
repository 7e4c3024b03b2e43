"""Whether a method with the name of one of torch's, such as `half`, is the project's own."""

import ast
from collections.abc import Callable
from enum import Enum, auto

from devport.context import Context
from devport.semantic.calls import is_method, is_self
from devport.semantic.names import called_word, method_of
from devport.semantic.summary import Role
from devport.syntax.tree import class_of, module_of, parent
from devport_codemods.analysis.devices.model import DeviceModel
from devport_codemods.analysis.types.inference import Inference
from devport_codemods.data.torch_api import is_torch


class Definer(Enum):
    LIBRARY = auto()
    PROJECT = auto()
    EITHER = auto()


def definer_of(
    context: Context, call: ast.Call, counts: Callable[[ast.ClassDef], bool] = lambda _: True
) -> Definer:
    """`counts` passes over the classes whose method does the same as the library's."""
    if not (method := method_of(call)):
        return Definer.LIBRARY
    (receiver, word), project, analysis = method, context.project, context.shared(DeviceModel)
    paths = project.program_of(module_of(call).path).mentioning(word, role=Role.METHOD)
    mentions = (node for module in project.modules(paths) for node in module.mentions(word))
    owners = {parent(node) for node in mentions if is_method(node) and counts(parent(node))}
    if not owners:
        return Definer.LIBRARY
    symbols, places = analysis.symbols, analysis.before_fixes.reaching

    def of_mro(classes: list[ast.ClassDef]) -> Definer:
        return Definer.LIBRARY if owners.isdisjoint(classes) else Definer.PROJECT

    def of_root(root: ast.AST) -> set[Definer]:
        if classes := places.classes_of(root):
            return {of_mro(symbols.mro(class_)) for class_ in classes}
        is_torchs = isinstance(root, ast.Call) and is_torch(root.func)
        return {Definer.LIBRARY if is_torchs and called_word(root) != "load" else Definer.EITHER}

    if called_word(receiver) == "super" and (class_ := class_of(call)):
        return of_mro(symbols.mro(class_)[1:])
    roots = [receiver] if is_self(receiver) else places.roots(receiver) or [receiver]
    found = {definer for root in roots for definer in of_root(root)}
    if found == {Definer.EITHER} and context.of(module_of(call)).shared(Inference).is_tensor(
        receiver
    ):
        return Definer.LIBRARY
    return found.pop() if len(found) == 1 else Definer.EITHER
