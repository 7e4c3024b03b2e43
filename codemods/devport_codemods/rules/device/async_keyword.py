import ast
from collections.abc import Iterator

from devport.fixing.edits import RenameKeyword
from devport.rule import Hazard
from devport.semantic.names import called_word
from devport.syntax.parsing import ASYNC
from devport.syntax.tree import Function, parameters, parent
from devport_codemods.rules.base.rule import SemanticRule


class AsyncKeyword(SemanticRule):
    """An argument is named `async`, which has been a syntax error since Python 3.7.

    PyTorch renamed it in version 0.4. The rest of the file is ported in the same run.

    ```diff
    -target = target.cuda(async=True)
    +target = target.cuda(non_blocking=True)
    ```
    """

    code = "DP106"
    name = "async-keyword"
    suggestion = "Write `non_blocking=`."
    precondition = (
        "The call is one of `cuda`, `to`, `copy_` and `type`, and no function of that name in the"
        " project has a parameter named `async`."
    )
    names = frozenset([ASYNC, "async"])
    node_types = (ast.keyword, ast.arg)

    def check(self, node: ast.keyword | ast.arg) -> Iterator[Hazard]:
        if node.arg != ASYNC or not self.context.module.source.of(node).startswith(b"async"):
            return
        if isinstance(node, ast.keyword) and self._is_torch_call(parent(node)):
            message = "`async=` is a syntax error since Python 3.7; use `non_blocking=`"
            yield Hazard(node, message, [RenameKeyword(node, "non_blocking")])
        else:
            yield Hazard(node, "`async` is a reserved word since Python 3.7; rename the parameter")

    def _is_torch_call(self, call: ast.AST) -> bool:
        word = called_word(call)
        if word not in ("cuda", "to", "copy_", "type"):
            return False
        modules = self.project.modules(self.context.program.mentioning(ASYNC))
        own = (node for module in modules for node in module.mentions(word))
        functions = (node for node in own if isinstance(node, Function))
        return all(p.arg != ASYNC for function in functions for p in parameters(function))
