import ast
from collections.abc import Iterator

from devport.fixing.edits import EditCall
from devport.rule import Hazard, Trigger
from devport.semantic.names import called_word, text_of
from devport_codemods.age.rule import AgeRule

OLD, NEW = "--local_rank", "--local-rank"


class LocalRank(AgeRule):
    """The option `--local_rank` is not the one that `torch.distributed.launch` passes.

    Since torch 2.0 it passes `--local-rank`. After the fix the parser takes both.

    ```diff
    -parser.add_argument("--local_rank", type=int)
    +parser.add_argument("--local-rank", "--local_rank", type=int)
    ```
    """

    code = "AGE105"
    name = "local-rank"
    cure = f"Accept `{NEW}` too."
    triggers = (Trigger(OLD),)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        flags = list(map(text_of, node.args))
        if called_word(node) != "add_argument" or flags[:1] != [OLD]:
            return
        if not self.context.module.mentions(NEW) and not self._reads_the_environment():
            message = f"`torch.distributed.launch` passes `{NEW}` since torch 2.0"
            yield from self.report(node, message, EditCall(node, prepend=f'"{NEW}"'))

    def _reads_the_environment(self) -> bool:
        """Then it is started by `torchrun`, which passes no option."""
        return b"LOCAL_RANK" in self.context.module.source.text
