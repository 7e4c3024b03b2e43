"""Code that counts on `DataParallel`, in which the model is wrapped only on a GPU."""

import ast
import re
from collections.abc import Iterator
from functools import partial

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.bindings import assigned_value, bindings_of
from devport.semantic.branches import conditions_over, handlers_over
from devport.semantic.exits import caught_by
from devport.semantic.names import argument, called_word, is_constant, method_of
from devport.semantic.summary import Role
from devport.syntax.tree import block_of, dotted, statement_of, walk
from devport_codemods import heuristics
from devport_codemods.facts.torch_api import called, words
from devport_codemods.gpu.provider import Provider
from devport_codemods.gpu.rule import CpuPathRule
from devport_codemods.gpu.world import World
from devport_codemods.gpu.wrapper_helpers import MATCH_KEYS

KEEPS_THE_WRAPPER = words("to cuda eval train half float")
WRAPPERS = r"\w*DataParallel\w*"
MAX_STEPS = 40


class WrappedOnlyOnGpu(CpuPathRule):
    """`.module` is read of a model that is wrapped in `DataParallel` only if there is a GPU.

    ```diff
     if torch.cuda.is_available():
         net = nn.DataParallel(net)
    -torch.save(net.module.state_dict(), path)
    +torch.save(getattr(net, "module", net).state_dict(), path)
    ```
    """

    code = "DP606"
    name = "wrapped-only-on-gpu"
    cure = 'Read `getattr(model, "module", model)`.'
    precondition = (
        "Every wrapper that devport finds for the model is made only with a GPU, or a run shows "
        "that it has no `module`. The fix is right for a model that is wrapped, too."
    )
    symptom = r"^AttributeError: '\w+' object has no attribute 'module'"
    names = words("module")
    role = Role.READ
    node_types = (ast.Attribute,)

    def check(self, node: ast.Attribute) -> Iterator[Hazard]:
        if node.attr != "module" or not isinstance(node.ctx, ast.Load):
            return
        has_failed = node in self.context.evidence.failures
        if has_failed or self._raises(node):
            model = quote(node.value)
            message = "Without a GPU the model is not wrapped, and has no `module`; use `getattr`"
            if not any(isinstance(part, ast.Call) for part in ast.walk(node)):
                code = f'getattr({model}, "module", {model})'
                yield self.hazard(node, message, lambda _: Replace(node, code))
            else:
                yield self.hazard(node, message, lambda p: p.otherwise(node, model, False))

    def _raises(self, read: ast.Attribute) -> bool:
        if not self.context.program.matching(WRAPPERS):
            return False
        tests = (test for test, _ in conditions_over(read))
        if heuristics.any_word(heuristics.asks_for_wrapper, *tests):
            return False
        handlers = (handler for attempt in handlers_over(read) for handler in attempt.handlers)
        if any("AttributeError" in caught_by(handler) for handler in handlers):
            return False
        is_bare = bool(_missing_wrappers(read.value, self.analysis.ported))
        return is_bare and self.runs(read, ({"ModuleAttributeError"},))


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
    cure = "Take `module.` out of the keys if the model is not wrapped."
    precondition = (
        "The weights come from `torch.load` and the model is wrapped on one GPU but not on the "
        "CPU, or a run reports keys with `module.` as unexpected. The helper changes keys only if "
        "that makes them the model's own."
    )
    symptom = r"(?s)^RuntimeError: .*Unexpected key\(s\) in state_dict: .*\bmodule\."
    names = words("load_state_dict")
    role = Role.CALLED

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        method, state = method_of(node), argument(node, "state_dict", 0)
        if not method or method[1] != "load_state_dict" or not state or not dotted(method[0]):
            return
        model = method[0]
        if node in self.context.evidence.failures:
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
        one_gpu = self.analysis.with_gpus[0].reach
        wrappers = _missing_wrappers(model, self.analysis.ported)
        return any(map(one_gpu.runs_in_its_function, wrappers))

    def _is_from_a_file(self, state: ast.AST, depth: int = 0) -> bool:
        """And not from code that may have changed its keys."""
        for root in self.analysis.today.places.roots(state):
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


def _match_keys(weights: ast.expr, model: ast.expr, provider: Provider) -> Edit:
    return Replace(weights, f"{provider.helper(MATCH_KEYS)}({quote(weights)}, {dotted(model)})")


def _missing_wrappers(model: ast.expr, world: World) -> list[ast.AST]:
    """The calls that wrap the model, if none of them is made without a GPU."""
    made = list[ast.AST]([model])
    for value in made:
        method = method_of(value)
        steps = (
            [method[0]] if method and method[1] in KEEPS_THE_WRAPPER else world.places.roots(value)
        )
        made += [step for step in steps if step not in made and len(made) < MAX_STEPS]
    wrappers = [value for value in made if re.search("DataParallel|DDP", called_word(value))]
    return [] if any(map(world.reach.runs_in_its_function, wrappers)) else wrappers
