import ast
from collections.abc import Iterator

from devport.evidence import Failure
from devport.fixing.edits import EditCall
from devport.rule import Hazard
from devport.semantic.names import argument, called_word, text_of
from devport.syntax.tree import module_of
from devport_codemods.rules.base.upgrade import UpgradeRule

OLD, NEW = "--local_rank", "--local-rank"


class LocalRank(UpgradeRule):
    """The option `--local_rank` is not the one that `torch.distributed.launch` passes.

    Since torch 2.0 it passes `--local-rank`. After the fix the parser takes both.

    ```diff
    -parser.add_argument("--local_rank", type=int)
    +parser.add_argument("--local-rank", "--local_rank", type=int)
    ```
    """

    code = "AGE105"
    name = "local-rank"
    changed_in = ("torch 2.0",)
    suggestion = f"Accept `{NEW}` too."
    precondition = (
        "The file does not take `--local-rank` yet. Both spellings set the same attribute."
    )
    error_pattern = "^SystemExit: 2$"
    names = frozenset([OLD])

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        # A file that reads the environment is started by `torchrun`, which passes no option.
        if not self.context.module.has("LOCAL_RANK"):
            yield from self._option(node)

    def candidate_fixes(self, failure: Failure) -> Iterator[list[Hazard]]:
        for calls in self.elsewhere(OLD) if called_word(failure.node) == "parse_args" else ():
            yield [hazard for call in calls for hazard in self._option(call)]

    def _option(self, call: ast.Call) -> Iterator[Hazard]:
        is_old = called_word(call) == "add_argument" and text_of(argument(call, None, 0)) == OLD
        if is_old and not module_of(call).mentions(NEW):
            message = f"`torch.distributed.launch` passes `{NEW}` since torch 2.0"
            yield from self.report(call, message, EditCall(call, prepend=f'"{NEW}"'))
