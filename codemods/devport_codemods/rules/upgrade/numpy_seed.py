import ast
from collections.abc import Iterator

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.names import argument, called_word, qualified
from devport_codemods.analysis.types.types import ARRAY, Type
from devport_codemods.data.torch_api import words
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.rules.base.upgrade import UpgradeRule

SEEDERS = ("random.seed", "random.Random")


class NumpySeed(UpgradeRule):
    """Python's `random` is seeded with a NumPy integer, which it refuses since Python 3.11.

    ```diff
     for seed in np.arange(3):
    -    random.seed(seed)
    +    random.seed(int(seed))
    ```
    """

    code = "AGE216"
    name = "numpy-seed"
    changed_in = ("Python 3.11",)
    suggestion = "Convert the seed with `int`."
    precondition = (
        "The seed is a NumPy integer, by inference or as a run saw it. Where other seeds may "
        "come too, the fix leaves them as they are."
    )
    raises = words("TypeError")
    error_pattern = "The only supported seed types are"
    names = words("seed Random")
    only_with = ("numpy",)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        seed, failure = argument(node, "a", 0), self.failure(node)
        is_seeder = failure and called_word(node) == "seed"
        is_seeder = is_seeder and not self.model.may_run_own_code(node)
        if not seed or not (is_seeder or qualified(node.func) in SEEDERS):
            return
        is_unseen = failure and self.surely(seed, lambda t: not t.kind)
        if is_unseen or self.sometimes(seed, _is_numpy_integer):
            message = "a NumPy integer is no seed for `random` since Python 3.11; use `int`"
            yield from self.report(node, message, lambda builder: self._fix(builder, seed))

    def _fix(self, builder: FixBuilder, seed: ast.expr) -> Edit:
        if all(t.is_integer for t in self.model.static_type_of(seed)):
            return Replace(seed, f"{builder.named('int')}({quote(seed)})")
        return Replace(seed, f"{builder.named('numpy.asarray')}({quote(seed)}).item()")


def _is_numpy_integer(value: Type) -> bool:
    return value.kind == ARRAY and value.is_integer and not value.rank
