import ast
from collections.abc import Iterator

from devport.evidence import Failure
from devport.fixing.edits import EditCall
from devport.rule import Hazard
from devport.semantic.bindings import assigned_value, bindings_of
from devport.semantic.names import argument, call_taking, called_word, calls_to, qualified, text_of
from devport.syntax.tree import Module, dotted, last_identifier, module_of, parent
from devport_codemods.analysis.types.uses import final_uses
from devport_codemods.data.torch_api import words
from devport_codemods.rules.base.upgrade import UpgradeRule, is_plain

GREY = ("MNIST", "FashionMNIST", "KMNIST", "EMNIST", "QMNIST", "USPS", "Omniglot")
# With one of these before it, the image may have three channels after all.
MAY_ADD_CHANNELS = ("Lambda", "Grayscale")


class NormalizeChannels(UpgradeRule):
    """`Normalize` has three equal values for a grey image, of which torchvision once took one.

    One value does the same for any number of channels.

    ```diff
    -transforms.Normalize((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
    +transforms.Normalize((0.5,), (0.5,))
    ```

    `fix` sees it where the transform is given to MNIST or its kin, or its file makes grey images.
    """

    code = "AGE210"
    name = "normalize-channels"
    changed_in = ("torchvision",)
    suggestion = "Give one value for each channel."
    precondition = (
        "The three values are equal and the transform broadcasts them, as torchvision's does, so "
        "one value gives the same result for any image."
    )
    error_pattern = r"output with shape \[1, .*broadcast shape \[3, "
    names = words("Normalize")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        if not qualified(node.func).startswith("torchvision.") or not _triples(node):
            return
        if _is_for_grey_set(node) or (_are_equal(node) and _makes_grey(module_of(node))):
            yield from self._one_channel(node)

    def candidate_fixes(self, failure: Failure) -> Iterator[list[Hazard]]:
        """The transform fails in a data set, far from where it is made."""
        for calls in self.elsewhere("Normalize"):
            by_callee: dict[str, list[Hazard]] = {}
            for call in filter(_triples, calls):
                by_callee.setdefault(dotted(call.func), []).extend(self._one_channel(call))
            yield from by_callee.values()

    def _one_channel(self, call: ast.Call) -> Iterator[Hazard]:
        message = "three values cannot normalise a grey image since torchvision 0.2.2"
        if not _are_equal(call):
            return self.report(call, f"{message} (no fix: they differ; keep the first for grey)")
        values = {given: _only_first(triple) for given, triple in _triples(call).items()}
        return self.report(call, message, EditCall(call, values=values))


def _triples(call: ast.Call) -> dict[ast.expr, ast.Tuple | ast.List]:
    """The mean and the deviation of `Normalize`, if each is three values or a name for them."""
    found: dict[ast.expr, ast.Tuple | ast.List] = {}
    for given in filter(None, [argument(call, "mean", 0), argument(call, "std", 1)]):
        values = [assigned_value(binding) for binding in bindings_of(given)[0]] or [given]
        match values:
            case [ast.Tuple(elts=[_, _, _]) | ast.List(elts=[_, _, _]) as triple]:
                is_literal = all(isinstance(item, ast.Constant) for item in triple.elts)
                found |= {given: triple} if is_literal or triple is given else {}
    return found if called_word(call) == "Normalize" and len(found) == 2 else {}


def _only_first(triple: ast.Tuple | ast.List) -> str:
    first = ast.unparse(triple.elts[0])
    return f"[{first}]" if isinstance(triple, ast.List) else f"({first},)"


def _are_equal(normalize: ast.Call) -> bool:
    triples = _triples(normalize).values()
    return all(is_plain(t) and len(set(map(ast.dump, t.elts))) == 1 for t in triples)


def _makes_grey(module: Module) -> bool:
    modes = (text_of(argument(call, "mode", 0)) for call in calls_to(module, "convert"))
    return "L" in modes and not module.has("RGB", "RGBA", "COLOR_BGR2RGB")


def _is_for_grey_set(normalize: ast.Call) -> bool:
    steps = parent(normalize)
    compose, _ = call_taking(steps) or (None, None)
    if not compose or not isinstance(steps, ast.List) or called_word(compose) != "Compose":
        return False
    if any(called_word(item) in ("", *MAY_ADD_CHANNELS) for item in steps.elts):
        return False
    takers = (call_taking(use) for use in final_uses(compose))
    return any(taker and last_identifier(taker[0].func) in GREY for taker in takers)
