import ast
import re
from collections.abc import Iterator

from devport.evidence import Failure
from devport.fixing.edits import EditCall
from devport.rule import Hazard, Trigger
from devport.semantic.bindings import assigned_value, bindings_of
from devport.semantic.names import argument, call_taking, called_word, qualified
from devport.syntax.tree import module_of, parent, word_of
from devport_codemods.age.rule import AgeRule
from devport_codemods.tensors.uses import final_uses

MAKES_GREY = re.compile(rb"""\.convert\(["']L["']\)""")
GREY = ("MNIST", "FashionMNIST", "KMNIST", "EMNIST", "QMNIST", "USPS", "Omniglot")
# With one of these before it, the image may have three channels after all.
MAY_ADD_CHANNELS = ("Lambda", "Grayscale")


class NormalizeChannels(AgeRule):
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
    cure = "Give one value for each channel."
    symptom = r"output with shape \[1, .*broadcast shape \[3, "
    triggers = (Trigger("Normalize("),)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        if qualified(node.func).startswith("torchvision.") and _triples(node) and _is_grey(node):
            yield from self._one_channel(node)

    def remedies(self, failure: Failure) -> Iterator[list[Hazard]]:
        """The transform fails in a data set, far from where it is made."""
        for calls in self.elsewhere("Normalize("):
            yield [hazard for each in filter(_triples, calls) for hazard in self._one_channel(each)]

    def _one_channel(self, call: ast.Call) -> Iterator[Hazard]:
        message, triples = (
            "three values cannot normalise a grey image since torchvision 0.2.2",
            _triples(call),
        )
        if any(len(set(map(ast.dump, each.elts))) > 1 for each in triples.values()):
            return self.report(call, f"{message} (no fix: they differ; keep the first for grey)")
        values = {
            given: ("[{}]" if isinstance(each, ast.List) else "({},)").format(
                ast.unparse(each.elts[0])
            )
            for given, each in triples.items()
        }
        return self.report(call, message, EditCall(call, values=values))


def _triples(call: ast.Call) -> dict[ast.expr, ast.Tuple | ast.List]:
    """The mean and the deviation of `Normalize`, if each is three values or a name for them."""
    found: dict[ast.expr, ast.Tuple | ast.List] = {}
    for given in filter(None, [argument(call, "mean", 0), argument(call, "std", 1)]):
        values = [assigned_value(each) for each in bindings_of(given)[0]] or [given]
        match values:
            case [ast.Tuple(elts=[_, _, _]) | ast.List(elts=[_, _, _]) as triple]:
                is_literal = all(isinstance(each, ast.Constant) for each in triple.elts)
                found |= {given: triple} if is_literal or triple is given else {}
    return found if called_word(call) == "Normalize" and len(found) == 2 else {}


def _is_grey(normalize: ast.Call) -> bool:
    text = module_of(normalize).source.text
    if MAKES_GREY.search(text) and b"RGB" not in text:
        return True
    steps = parent(normalize)
    compose, _ = call_taking(steps) or (None, None)
    if not compose or not isinstance(steps, ast.List) or called_word(compose) != "Compose":
        return False
    if any(called_word(each) in ("", *MAY_ADD_CHANNELS) for each in steps.elts):
        return False
    takers = (call_taking(each) for each in final_uses(compose))
    return any(taker and word_of(taker[0].func) in GREY for taker in takers)
