import ast
import re
from collections.abc import Iterator

from devport.fixing.edits import EditCall, quote
from devport.rule import Hazard, Trigger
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
        lists = [argument(node, "mean", 0), argument(node, "std", 1)]
        triples = [each for each in lists if isinstance(each, ast.Tuple | ast.List)]
        if called_word(node) != "Normalize" or [len(each.elts) for each in triples] != [3, 3]:
            return
        if self.failure(node) or (
            qualified(node.func).startswith("torchvision.") and _is_grey(node)
        ):
            message = "three values cannot normalise a grey image since torchvision 0.2.2"
            if any(len(set(map(ast.dump, each.elts))) > 1 for each in triples):
                advice = "they differ; for a grey image keep the first"
                yield from self.report(node, f"{message} (no fix: {advice})")
                return
            values: dict[ast.expr, str] = {
                each: ("[{}]" if isinstance(each, ast.List) else "({},)").format(
                    quote(each.elts[0])
                )
                for each in triples
            }
            yield from self.report(node, message, EditCall(node, values=values))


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
