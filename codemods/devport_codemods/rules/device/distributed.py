import ast
from collections.abc import Iterator

from devport.errors import CannotFix
from devport.fixing.edits import Edit, EditCall, quote
from devport.rule import Hazard
from devport.semantic.calls import field_read
from devport.semantic.names import argument, called_word, has_unpacking
from devport.semantic.summary import Role
from devport.syntax.tree import dotted, module_of, word_of
from devport.syntax.words import Matching
from devport_codemods import heuristics
from devport_codemods.facts.torch_api import called, words
from devport_codemods.gpu import helpers
from devport_codemods.gpu.literals import written_down
from devport_codemods.gpu.provider import Provider
from devport_codemods.gpu.rule import DeviceRule
from devport_codemods.gpu.sinks import BACKEND_POSITIONS
from devport_codemods.gpu.travel import BACKEND, Route
from devport_codemods.gpu.travelling import Travelling
from devport_codemods.tensors.inference import Inference
from devport_codemods.tensors.types import DICT, LIST, TENSOR, TUPLE

GPU_ARGUMENTS = {
    "DistributedDataParallel": (("device_ids", 1), ("output_device", 2)),
    "init_process_group": (("device_id", None),),
}


class NcclBackend(Travelling):
    """A process group uses `nccl`, which needs a GPU. On the CPU, `gloo` does the same.

    ```diff
    -dist.init_process_group("nccl")
    +dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    ```
    """

    code = "DP601"
    name = "nccl-backend"
    cure = 'Fall back on `"gloo"` when there is no GPU.'
    precondition = (
        "The name reaches the `backend` of a process group, as devport sees by following it. One "
        "that is only compared or printed stays."
    )
    cargo = BACKEND
    names = Matching(r"(?i)nccl|.*backend.*")

    def may_carry(self, node: ast.expr) -> bool:
        field = field_read(node)
        is_named = heuristics.is_backend(field[1] if field else word_of(node))
        is_read = is_named and not isinstance(node, ast.Constant)
        return bool(written_down(node)) or (is_read and module_of(node).has(*BACKEND_POSITIONS))

    def describe(self, node: ast.expr, route: Route) -> str:
        return f"The `nccl` backend needs a GPU{self.used_at(node, route)}; fall back on `gloo`"

    def mend(self, provider: Provider, node: ast.expr, route: Route) -> Edit:
        return provider.otherwise(node, '"gloo"')


class DeviceIds(DeviceRule):
    """`DistributedDataParallel` is given GPUs, which it refuses for a module on the CPU.

    ```diff
    -model = DDP(model, device_ids=[rank])
    +model = DDP(model, device_ids=[rank] if torch.cuda.is_available() else None)
    ```
    """

    code = "DP602"
    name = "device-ids"
    cure = "Pass `None` for `device_ids` and `output_device` when there is no GPU."
    precondition = (
        "The call is torch's, as the imports show, and the argument is not `None` already when "
        "there is no GPU."
    )
    names = frozenset(GPU_ARGUMENTS)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        name = called(node)
        slots = GPU_ARGUMENTS.get(name.rpartition(".")[2], ()) if name.startswith("torch.") else ()
        given = filter(None, (argument(node, *slot) for slot in slots))
        gpus = [each for each in given if not self._is_absent(each)]
        if gpus and self.runs(node):
            yield self.hazard(
                node,
                f"`{called_word(node)}` raises if it is given GPUs that are not there; pass `None`",
                lambda p: EditCall(
                    node, values={g: f"{quote(g)} if {p.has_gpu()} else None" for g in gpus}
                ),
            )

    def _is_absent(self, gpus: ast.expr) -> bool:
        options = self.analysis.ported.value(gpus).options
        return bool(options) and options <= {None, ()}


class SyncBatchNorm(DeviceRule):
    """`SyncBatchNorm` is used in a project with `DistributedDataParallel`, which refuses it there.

    On the CPU each process keeps statistics of its own.

    ```diff
    -net = nn.SyncBatchNorm.convert_sync_batchnorm(net)
    +net = nn.SyncBatchNorm.convert_sync_batchnorm(net) if torch.cuda.is_available() else net
    ```
    """

    code = "DP603"
    name = "sync-batch-norm"
    cure = "Use plain batch norm when there is no GPU."
    precondition = (
        "The class is torch's, and the program uses `DistributedDataParallel`. One process on the "
        "CPU computes what one GPU does; several do not share their statistics."
    )
    names = words("SyncBatchNorm")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        name = called(node)
        is_conversion = name.endswith("SyncBatchNorm.convert_sync_batchnorm")
        if not name.startswith("torch.") or not (is_conversion or name.endswith("SyncBatchNorm")):
            return
        wrapping = self.context.program.mentioning("DistributedDataParallel", role=Role.CALLED)
        if not wrapping or not self.runs(node):
            return

        def fix(provider: Provider) -> Edit:
            if not is_conversion:
                return provider.otherwise(node.func, provider.helper(helpers.CPU_BATCH_NORM), False)
            if module := argument(node, "module", 0):
                return provider.otherwise(node, quote(module), starts_cuda=False)
            raise CannotFix("its module cannot be told")

        yield self.hazard(
            node, "DDP refuses `SyncBatchNorm` on the CPU; use plain batch norm there", fix
        )


class DataParallel(DeviceRule):
    """The function `data_parallel` raises without a GPU, unlike the class `DataParallel`.

    ```diff
    -y = nn.parallel.data_parallel(net, x, gpus)
    +y = nn.parallel.data_parallel(net, x, gpus) if torch.cuda.is_available() else net(x)
    ```
    """

    code = "DP604"
    name = "data-parallel"
    cure = "Call the module itself when there is no GPU."
    precondition = (
        "The function is torch's, and its module and inputs are written out. A tuple of inputs is "
        "spread, and its type is tested at run time where devport cannot tell it."
    )
    names = words("data_parallel")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        name = called(node)
        if name.startswith("torch.nn.") and name.endswith(".data_parallel") and self.runs(node):
            message = "`data_parallel` raises without a GPU; call the module itself there"
            yield self.hazard(node, message, lambda provider: self._call_directly(provider, node))

    def _call_directly(self, provider: Provider, call: ast.Call) -> Edit:
        module, inputs = argument(call, "module", 0), argument(call, "inputs", 1)
        if not module or not inputs or has_unpacking(call):
            raise CannotFix("its arguments cannot be told")
        arguments = [self._as_arguments(inputs, provider)]
        if keywords := argument(call, "module_kwargs", 5):
            arguments.append(f"**({quote(keywords)} or {{}})")
        return provider.otherwise(call, f"{quote(module)}({', '.join(arguments)})")

    def _as_arguments(self, inputs: ast.expr, provider: Provider) -> str:
        """`data_parallel` spreads a tuple, and passes anything else as it is."""
        kinds = {each.kind for each in self.context.shared(Inference).from_text(inputs)}
        if kinds == {TUPLE} or kinds <= {TENSOR, LIST, DICT}:
            return "*" * (TUPLE in kinds) + quote(inputs)
        is_tuple = f"{provider.named('isinstance')}({{0}}, {provider.named('tuple')})"
        spread = f"{{0}} if {is_tuple} else [{{0}}]"
        if dotted(inputs):
            return f"*({spread.format(quote(inputs))})"
        return f"*(lambda x: {spread.format('x')})({quote(inputs)})"
