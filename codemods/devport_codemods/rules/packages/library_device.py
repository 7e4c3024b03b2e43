import ast
import re
from collections.abc import Iterator, Sequence
from functools import partial

from devport.environment.requirements import Version, oldest_version
from devport.evidence import Failure
from devport.fixing.edits import Edit, EditCall, quote
from devport.index.fields import Fields
from devport.rule import Hazard
from devport.semantic.calls import makes_record
from devport.semantic.names import argument, called_word, qualified, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import dotted, last_identifier, walk
from devport.syntax.words import Matching
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.values.domain import UNKNOWN
from devport_codemods.analysis.values.machine import TOPIC
from devport_codemods.data.torch_api import called
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.gpu_argument import GpuArgument, GpuArgumentRule

LIGHTNING = re.compile(
    r"(pytorch_lightning|lightning|lightning_fabric)\.(\w+\.)*(Trainer|Fabric)(\.from_argparse_args)?"
)
LIGHTNING_DISTRIBUTIONS = ("pytorch[-_]lightning", "lightning")
HUGGING_FACE = ("transformers.", "diffusers.", "sentence_transformers.", "peft.")
# The functions of accelerate, with the position of each argument that names a GPU.
ACCELERATE = {
    "cpu_offload": {"execution_device": 1},
    "cpu_offload_with_hook": {"execution_device": 1},
    "disk_offload": {"execution_device": 2},
    "dispatch_model": {"device_map": 1},
    "infer_auto_device_map": {"max_memory": 1},
    "load_checkpoint_and_dispatch": {"device_map": 2, "max_memory": 3},
    "load_checkpoint_in_model": {"device_map": 2},
}
LIBRARIES = (
    *("pytorch_lightning", "lightning", "lightning_fabric"),
    *("transformers", "diffusers", "sentence_transformers", "peft", "accelerate"),
)
OPTIONS = ("device", "device_map", "max_memory")
LOADERS = ("from_pretrained", "pipeline", "SentenceTransformer")
GPU_STRATEGY = re.compile(r"(?i)(?!xla)\w*(fsdp|deepspeed|fully_?sharded)")

NO_INDEX = r"^ValueError: \d+ unrecognized or not available"
NO_DEVICE = rf"(?i)cuda|nvidia|accelerator device|Could not load model|{NO_INDEX}"
NO_ACCELERATOR = r"No supported gpu backend|(CUDA|GPU)Accelerator`? can ?not run"
NO_GPUS = r"You requested (gpu|GPU)s?:|GPUs requested but none"
NO_SYNC = r"SyncBatchNorm layers only work"
BAD_DEVICES = r"`devices` selected with `CPUAccelerator`"
BAD_STRATEGY = (
    r"strategy `\w+` requires a GPU|FSDP is only available on GPU|To use the `DeepSpeedStrategy`"
    r"|You selected strategy to be .*GPU"
)


class LibraryDevice(GpuArgumentRule):
    """Lightning or a library of Hugging Face is told to use a GPU.

    ```diff
    -trainer = Trainer(accelerator="gpu")
    +trainer = Trainer(accelerator="gpu" if torch.cuda.is_available() else "cpu")
    ```

    For Lightning it covers `gpus=`, `accelerator=`, a list of `devices=`, `sync_batchnorm=` and the
    strategies FSDP and DeepSpeed, in `Trainer`, `Fabric` and `from_argparse_args`. For
    transformers, diffusers, sentence-transformers and accelerate it covers a number or a rank in
    `device_map=`, `device=` and `execution_device=`, and a GPU among the keys of `max_memory=`. The
    value may come through a variable or `**keywords`.

    `device_map="auto"` and `precision=16` work on the CPU, and stay. A `"cuda"` string that is
    passed to any library is DP102's.
    """

    code = "DP109"
    name = "library-device"
    suggestion = "Ask the library for the CPU when there is no GPU."
    precondition = (
        "The value gets to the library, directly or through a function of the project that calls "
        "`from_pretrained`, and it asks for a GPU. What replaces it is a value that the pinned "
        "version of the library takes."
    )
    error_pattern = "|".join(
        [NO_ACCELERATOR, NO_GPUS, BAD_DEVICES, BAD_STRATEGY, NO_INDEX, NO_SYNC]
    )
    names = Matching("|".join([r"\w*(Trainer|Fabric)\w*", *OPTIONS, *LOADERS, *ACCELERATE]))
    only_with = (*LIBRARIES, "device_map", "max_memory")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        yield from super().check(node)
        if options := self._options_left_to(node):
            asking = [e for e in options if any(map(e.needs_gpu, self._defaults_of(e.keyword)))]
            yield from [self._passing_on(node, asking)] if asking and self.runs(node) else ()

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        yield from super().candidate_fixes(failure)
        if isinstance(call := failure.node, ast.Call):
            options = self._options_left_to(call)
            for each in options:
                if re.search(each.error_pattern, failure.error):
                    yield [self._passing_on(call, [each])]

    def describe(self, call: ast.Call, gpu_arguments: Sequence[GpuArgument]) -> str:
        name = qualified(call.func)
        is_library = LIGHTNING.fullmatch(name) or name.startswith((*HUGGING_FACE, "accelerate."))
        subject = name.partition(".")[0] if is_library else called_word(call)
        return f"`{subject}` is asked for a GPU; fall back on the CPU"

    def gpu_arguments(self, call: ast.Call) -> Iterator[GpuArgument]:
        word, name = called_word(call), called(call)
        if name.startswith("accelerate."):
            positions = ACCELERATE.get(name.rpartition(".")[2], {})
            for each in self._for_hugging_face(call, takes_a_name=False):
                if each.keyword in positions:
                    yield each._replace(position=positions[each.keyword])
        elif found := self._lightning_in(call):
            yield from self._for_lightning(call, is_fabric=found[3] == "Fabric")
        elif name.startswith(HUGGING_FACE):
            yield from self._for_hugging_face(call, takes_a_name=True)
        elif self._loads_a_model(call):
            gpu_arguments = self._for_hugging_face(call, takes_a_name=word == "from_pretrained")
            yield from (
                each for each in gpu_arguments if each.keyword in ("device_map", "max_memory")
            )

    def _lightning_in(self, call: ast.Call) -> re.Match[str] | None:
        is_named_so = re.search("Trainer|Fabric", f"{called(call)} {called_word(call)}")
        names = self.arguments.callee_names(call) if is_named_so else []
        return next(filter(None, map(LIGHTNING.fullmatch, names)), None)

    def _loads_a_model(self, call: ast.Call) -> bool:
        """Or hands its map to a file that does. A function of this file is seen into."""
        word = called_word(call)
        if word != "from_pretrained" and (makes_record(call) or not argument(call, "device_map")):
            return False
        if not (callees := self.model.symbols.callees(call, guess=False)):
            return word == "from_pretrained"
        return all(
            (each.args.kwarg or not self.is_here(each))
            and "from_pretrained" in map(called_word, walk(each))
            for each in callees
        )

    def _for_lightning(self, call: ast.Call, is_fabric: bool) -> Iterator[GpuArgument]:
        value = self.model.value_of
        first, second, third = (0, 1, 2) if is_fabric else (None, None, None)
        accelerators = self.arguments.given(call, "accelerator", first)
        if not accelerators and called_word(call) == "from_argparse_args":
            accelerators = self._defaults_of("accelerator")

        def is_gpu(accelerator: ast.expr) -> bool:
            return value(accelerator).may_be(lambda name: name in ("gpu", "cuda"))

        def are_gpus(devices: ast.expr) -> bool:
            """On the CPU, `devices` can only be a positive number of processes."""
            if not wants_gpu and any(value(e).options - {"auto", None} for e in accelerators):
                return False
            options = value(devices).options - {"auto", None, None if wants_gpu else UNKNOWN}
            return not all(str(each).isdigit() and int(each) > 0 for each in options)

        def is_some(gpus: ast.expr) -> bool:
            is_listed = bool(getattr(gpus, "elts", None))
            return is_listed or value(gpus).may_be(lambda each: each and each != "0")

        wants_gpu = any(map(is_gpu, accelerators))
        may_pick_mps = not any(value(e).options <= {"cpu"} for e in accelerators)
        is_on_mps = self.model.has_accelerator and may_pick_mps

        def are_several(devices: ast.expr) -> bool:
            return value(devices).may_be(lambda each: each not in (1, "1", "auto", None))

        def is_parallel(strategy: ast.expr) -> bool:
            names = (text_of(e) or called_word(e) for e in self.arguments.origins(strategy))
            return any("ddp" in each.lower() for each in names)

        is_spread = any(map(are_several, self.arguments.given(call, "devices", third))) or any(
            is_parallel(e) or self._is_gpu_strategy(e)
            for e in self.arguments.given(call, "strategy", second)
        )
        # "gpu" is MPS on a Mac, so a program that leaves every move to Lightning ran there.
        ran_on_macs = not is_spread and all(text_of(each) == "gpu" for each in accelerators)
        is_auto = is_on_mps or (ran_on_macs and not self._program_moves())
        is_own = self.context.settings.device not in ("cpu", "auto")
        elsewhere = '"auto"' if is_auto or is_own else '"cpu"'

        def suits_no_cpu(strategy: ast.expr) -> bool:
            return self._is_gpu_strategy(strategy) or (is_on_mps and is_parallel(strategy))

        def are_too_many(devices: ast.expr) -> bool:
            return are_gpus(devices) or (is_on_mps and are_several(devices))

        yield GpuArgument("gpus", is_some, "None", f"{NO_GPUS}|{NO_ACCELERATOR}|{BAD_DEVICES}")
        yield GpuArgument("accelerator", is_gpu, elsewhere, NO_ACCELERATOR, first)
        # Before 1.9 there is no "auto", and since 2.0 no `None`. All versions have "ddp".
        is_old = self._pins_before(LIGHTNING_DISTRIBUTIONS, (1, 9)) or not self._is_pinned()
        strategy = '"ddp"' if is_old and not is_on_mps and not is_fabric else '"auto"'
        yield GpuArgument("strategy", suits_no_cpu, strategy, BAD_STRATEGY, second)
        if is_spread and (wants_gpu or not accelerators):
            yield GpuArgument("sync_batchnorm", lambda e: value(e).truth(), "False", NO_SYNC)
        yield GpuArgument("devices", are_too_many, "1", BAD_DEVICES, third)

    def _program_moves(self) -> bool:
        return bool(self.context.program.matching("cuda(:.*)?", Role.CALLED | Role.STRING))

    def _is_pinned(self) -> bool:
        project, path = self.context.project, self.context.path
        return oldest_version(project, path, LIGHTNING_DISTRIBUTIONS) is not None

    def _pins_before(self, distributions: tuple[str, ...], release: Version) -> bool:
        oldest = oldest_version(self.context.project, self.context.path, distributions)
        return oldest is not None and oldest < release[: len(oldest)]

    def _is_gpu_strategy(self, strategy: ast.expr) -> bool:
        names = (text_of(e) or called_word(e) for e in self.arguments.origins(strategy))
        return any(map(GPU_STRATEGY.match, names))

    def _options_left_to(self, call: ast.Call) -> list[GpuArgument]:
        """What `from_argparse_args` reads from the command line, since no keyword overrides it."""
        if called_word(call) != "from_argparse_args" or not (call.args and dotted(call.args[0])):
            return []
        return [
            each
            for each in self.gpu_arguments(call)
            if not self.arguments.given(call, each.keyword)
        ]

    def _defaults_of(self, option: str) -> list[ast.expr]:
        fields = Fields(self.model.symbols, TOPIC, self.model.on(Target.AFTER_FIXES).rough_reach)
        return [each.value for each in fields.options(self.context.module, option) if each.value]

    def _passing_on(self, call: ast.Call, options: list[GpuArgument]) -> Hazard:
        def fix(builder: DeviceFixBuilder) -> Edit:
            check, parsed = builder.has_gpu(starts_cuda=False), quote(call.args[0])
            codes = {
                e.keyword: f"{parsed}.{e.keyword} if {check} else {e.fallback}" for e in options
            }
            return EditCall(call, append=tuple(codes.items()))

        return self.hazard(call, self.describe(call, options), fix)

    def _for_hugging_face(self, call: ast.Call, takes_a_name: bool) -> Iterator[GpuArgument]:
        """Unless it `takes_a_name`, a map must be a dictionary."""
        gpu_argument = partial(GpuArgument, error_pattern=NO_DEVICE, starts_cuda=True)
        takes_a_name = takes_a_name and not self._pins_before(("transformers",), (4, 30))
        is_pipeline = (
            called(call).startswith("transformers.") and self.context.settings.device == "cpu"
        )
        takes_only_numbers = is_pipeline and self._pins_before(("transformers",), (4, 22))
        yield gpu_argument(
            "device_map", self._maps_to_gpu, "{device}" if takes_a_name else '{"": {device}}'
        )
        yield gpu_argument("max_memory", partial(self._budgets_a_gpu, call), "None")
        yield gpu_argument("device", self._is_index, "-1" if takes_only_numbers else "{device}")
        if called(call).startswith("accelerate."):
            yield gpu_argument("execution_device", self._is_index, "{device}", starts_cuda=False)

    def _is_index(self, device: ast.expr) -> bool:
        """Surely, since a fallback would also replace a device that the user has named."""
        indices = self.model.indices
        is_index = indices.is_index(device) and not indices.come_fixed(device)
        return is_index and all(map(indices.is_index, self.arguments.origins(device)))

    def _maps_to_gpu(self, mapping: ast.expr) -> bool:
        devices = [mapping]
        for each in self.arguments.origins(mapping):
            if isinstance(each, ast.Dict | ast.DictComp):
                devices += each.values if isinstance(each, ast.Dict) else [each.value]
                devices += [value for _, value in self.arguments.items_stored_in(each)]
        # A rank of -1 is the CPU to a pipeline, but no device in a map.
        return any(
            self._is_index(e) or last_identifier(e).lower().endswith("rank") for e in devices
        )

    def _budgets_a_gpu(self, call: ast.Call, budget: ast.expr) -> bool:
        """It counts only where the library is to work the map out."""
        maps = [
            o for e in self.arguments.given(call, "device_map") for o in self.arguments.origins(e)
        ]
        is_worked_out = any(text_of(each).startswith(("auto", "balanced", "seq")) for each in maps)
        if not is_worked_out and not called(call).startswith("accelerate."):
            return False
        return any(map(self._has_gpu_keys, self.arguments.origins(budget)))

    def _has_gpu_keys(self, budget: ast.expr) -> bool:
        match budget:
            case ast.Dict(keys=keys):
                return any(each and self._is_index(each) for each in keys)
            case ast.DictComp(generators=[ast.comprehension(iter=gpus)]) if called(gpus) == "range":
                # With no entry at all, older versions put the whole model on the disk.
                has_more = any(self.arguments.items_stored_in(budget))
                return not has_more or self.model.value_of(gpus).truth() is not False
        return False
