import ast
from collections.abc import Iterator

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.names import argument, called_word, qualified
from devport_codemods.age.rule import AgeRule
from devport_codemods.facts.torch_api import words
from devport_codemods.tensors.types import ARRAY, Type
from devport_codemods.writer import Writer

SEEDERS = ("random.seed", "random.Random")


class NumpySeed(AgeRule):
    """Python's `random` is seeded with a NumPy integer, which it refuses since Python 3.11.

    ```diff
     for seed in np.arange(3):
    -    random.seed(seed)
    +    random.seed(int(seed))
    ```
    """

    code = "AGE216"
    name = "numpy-seed"
    cure = "Convert the seed with `int`."
    precondition = (
        "The seed is a NumPy integer, by inference or as a run saw it. Where other seeds may "
        "come too, the fix leaves them as they are."
    )
    raises = words("TypeError")
    symptom = "The only supported seed types are"
    names = words("seed Random")
    only_with = ("numpy",)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        seed, failure = argument(node, "a", 0), self.failure(node)
        is_seeder = qualified(node.func) in SEEDERS or (
            failure and called_word(node) == "seed" and not self.inference.may_run_own_code(node)
        )
        if not seed or not is_seeder:
            return
        is_unseen = failure and self.surely(seed, lambda t: not t.kind)
        if is_unseen or self.sometimes(seed, _is_numpy_integer):
            message = "a NumPy integer is no seed for `random` since Python 3.11; use `int`"
            yield from self.report(node, message, lambda writer: self._fix(writer, seed))

    def _fix(self, writer: Writer, seed: ast.expr) -> Edit:
        if all(t.is_integer for t in self.inference.from_text(seed)):
            return Replace(seed, f"{writer.named('int')}({quote(seed)})")
        return Replace(seed, f"{writer.named('numpy.asarray')}({quote(seed)}).item()")


def _is_numpy_integer(value: Type) -> bool:
    return value.kind == ARRAY and value.is_integer and not value.rank
