import ast
from collections.abc import Iterator
from functools import partial

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.bindings import assigned_value, bindings_of
from devport.semantic.branches import handlers_over
from devport.semantic.names import argument, is_constant, method_of
from devport.semantic.summary import Role
from devport.syntax.tree import block_of, dotted, statement_of, walk
from devport_codemods.analysis.model import Target
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import CpuPathRule
from devport_codemods.rules.base.wrappers import WRAPPERS, missing_wrappers
from devport_codemods.templates.device_helpers import MATCH_KEYS


class WrapperKeys(CpuPathRule):
    """Weights whose keys start with `module.` are loaded into a model that is not wrapped.

    `DataParallel` adds that to every key. If the model is wrapped only on a GPU, its checkpoints
    do not fit on the CPU. With `strict=False`, in a `try`, or after a filter on the model's own
    keys, nothing is loaded and nothing says so.

    ```diff
    -net.load_state_dict(torch.load(path), strict=False)
    +net.load_state_dict(match_keys(torch.load(path), net), strict=False)
    ```

    `fix` changes those silent loads. `port` also changes a load that it sees fail.
    """

    code = "DP608"
    name = "wrapper-keys"
    suggestion = "Take `module.` out of the keys if the model is not wrapped."
    precondition = (
        "The weights come from `torch.load` and the model is wrapped on one GPU but not on the "
        "CPU, or a run reports keys with `module.` as unexpected. The helper changes keys only if "
        "that makes them the model's own."
    )
    error_pattern = r"(?s)^RuntimeError: .*Unexpected key\(s\) in state_dict: .*\bmodule\."
    names = words("load_state_dict")
    role = Role.CALLED

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        method, state = method_of(node), argument(node, "state_dict", 0)
        if not method or method[1] != "load_state_dict" or not state or not dotted(method[0]):
            return
        model = method[0]
        if node in self.failures:
            states = [state]
        elif self.context.program.matching(WRAPPERS):
            states = [s for s in _silently_dropped(node, state) if self._is_from_a_file(s)]
            states = states if states and self._is_bare(model) and self.runs(node) else []
        else:
            return
        message = "Without a GPU the model is not wrapped, so keys with `module.` do not fit it"
        for weights in states:
            yield self.hazard(weights, message, partial(_match_keys, weights, model))

    def _is_bare(self, model: ast.expr) -> bool:

        wrappers = missing_wrappers(model, self.model)
        return any(self.model.is_locally_reachable(call, Target.ONE_GPU) for call in wrappers)

    def _is_from_a_file(self, state: ast.AST, depth: int = 0) -> bool:
        """And not from code that may have changed its keys."""
        for root in self.model.origins(state, Target.BEFORE_FIXES):
            is_entry = isinstance(root, ast.Subscript) and depth < 3
            is_entry = is_entry and self._is_from_a_file(getattr(root, "value", root), depth + 1)
            if not is_entry and called(root) != "torch.load":
                return False
        return True


def _silently_dropped(load: ast.Call, state: ast.expr) -> Iterator[ast.expr]:
    """The weights of which a key that does not fit raises no error."""
    if is_constant(argument(load, "strict", 1), False) or any(handlers_over(load)):
        yield state
    model = dotted(load.func).rpartition(".")[0]
    block, index = block_of(statement_of(load))
    for node in walk(*block[: index + 1]):
        match node:
            case ast.comprehension(
                iter=ast.Call(func=ast.Attribute(value=weights, attr="items")),
                target=ast.Tuple(elts=[ast.Name(id=key), _]),
                ifs=[test, *_],
            ):
                if any(_is_among_keys(part, key, model) for part in walk(test)):
                    yield weights


def _is_among_keys(test: ast.AST, key: str, model: str) -> bool:
    match test:
        case ast.Compare(left=ast.Name(id=name), ops=[ast.In()], comparators=[keys]) if name == key:
            keys = method[0] if (method := method_of(keys)) and method[1] == "keys" else keys
            made = [keys, *filter(None, map(assigned_value, bindings_of(keys)[0]))]
            return f"{model}.state_dict()" in map(ast.unparse, made)
    return False


def _match_keys(weights: ast.expr, model: ast.expr, builder: DeviceFixBuilder) -> Edit:
    return Replace(weights, f"{builder.helper(MATCH_KEYS)}({quote(weights)}, {dotted(model)})")
