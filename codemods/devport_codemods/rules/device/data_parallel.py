import ast
from collections.abc import Iterator

from devport.errors import CannotFix
from devport.fixing.edits import Edit, quote
from devport.rule import Hazard
from devport.semantic.names import argument, has_unpacking
from devport.syntax.tree import dotted
from devport_codemods.analysis.types.types import DICT, LIST, TENSOR, TUPLE
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule


class DataParallel(DeviceRule):
    """The function `data_parallel` raises without a GPU, unlike the class `DataParallel`.

    ```diff
    -y = nn.parallel.data_parallel(net, x, gpus)
    +y = nn.parallel.data_parallel(net, x, gpus) if torch.cuda.is_available() else net(x)
    ```
    """

    code = "DP604"
    name = "data-parallel"
    suggestion = "Call the module itself when there is no GPU."
    precondition = (
        "The function is torch's, and its module and inputs are written out. A tuple of inputs is "
        "spread, and its type is tested at run time where devport cannot tell it."
    )
    names = words("data_parallel")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        name = called(node)
        if name.startswith("torch.nn.") and name.endswith(".data_parallel") and self.runs(node):
            message = "`data_parallel` raises without a GPU; call the module itself there"
            yield self.hazard(node, message, lambda builder: self._call_directly(builder, node))

    def _call_directly(self, builder: DeviceFixBuilder, call: ast.Call) -> Edit:
        module, inputs = argument(call, "module", 0), argument(call, "inputs", 1)
        if not module or not inputs or has_unpacking(call):
            raise CannotFix("its arguments cannot be told")
        arguments = [self._as_arguments(inputs, builder)]
        if keywords := argument(call, "module_kwargs", 5):
            arguments.append(f"**({quote(keywords)} or {{}})")
        return builder.otherwise(call, f"{quote(module)}({', '.join(arguments)})")

    def _as_arguments(self, inputs: ast.expr, builder: DeviceFixBuilder) -> str:
        """`data_parallel` spreads a tuple, and passes anything else as it is."""
        kinds = {type_.kind for type_ in self.model.static_type_of(inputs)}
        if kinds == {TUPLE} or kinds <= {TENSOR, LIST, DICT}:
            return "*" * (TUPLE in kinds) + quote(inputs)
        is_tuple = f"{builder.named('isinstance')}({{0}}, {builder.named('tuple')})"
        spread = f"{{0}} if {is_tuple} else [{{0}}]"
        if dotted(inputs):
            return f"*({spread.format(quote(inputs))})"
        return f"*(lambda x: {spread.format('x')})({quote(inputs)})"
