import ast
import re
from collections.abc import Iterator, Sequence
from functools import partial

from devport.environment.requirements import oldest_version
from devport.evidence import Failure
from devport.fixing.edits import Edit, EditCall, quote
from devport.rule import Hazard
from devport.semantic.calls import makes_record
from devport.semantic.names import argument, called_word, qualified, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import dotted, last_identifier, walk
from devport.syntax.words import Matching
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.values.domain import UNKNOWN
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
            asking = list(filter(self._needs_gpu_by_default, options))
            yield from [self._passing_on(node, asking)] if asking and self.runs(node) else ()

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        yield from super().candidate_fixes(failure)
        if isinstance(call := failure.node, ast.Call):
            options = self._options_left_to(call)
            for option in options:
                if re.search(option.error_pattern, failure.error):
                    yield [self._passing_on(call, [option])]

    def describe(self, call: ast.Call, gpu_arguments: Sequence[GpuArgument]) -> str:
        name = qualified(call.func)
        is_library = LIGHTNING.fullmatch(name) or name.startswith((*HUGGING_FACE, "accelerate."))
        subject = name.partition(".")[0] if is_library else called_word(call)
        return f"`{subject}` is asked for a GPU; fall back on the CPU"

    def gpu_arguments(self, call: ast.Call) -> Iterator[GpuArgument]:
        word, name = called_word(call), called(call)
        if name.startswith("accelerate."):
            positions = ACCELERATE.get(name.rpartition(".")[2], {})
            for option in self._for_hugging_face(call, takes_a_name=False):
                if option.keyword in positions:
                    yield option._replace(position=positions[option.keyword])
        elif found := self._lightning_in(call):
            yield from self._for_lightning(call, is_fabric=found[3] == "Fabric")
        elif name.startswith(HUGGING_FACE):
            yield from self._for_hugging_face(call, takes_a_name=True)
        elif self._loads_a_model(call):
            gpu_arguments = self._for_hugging_face(call, takes_a_name=word == "from_pretrained")
            maps = ("device_map", "max_memory")
            yield from (option for option in gpu_arguments if option.keyword in maps)

    def _lightning_in(self, call: ast.Call) -> re.Match[str] | None:
        is_named_so = heuristics.is_trainer(f"{called(call)} {called_word(call)}")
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
            (callee.args.kwarg or not self.is_here(callee))
            and "from_pretrained" in map(called_word, walk(callee))
            for callee in callees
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
            if not wants_gpu and any(value(kind).options - {"auto", None} for kind in accelerators):
                return False
            options = value(devices).options - {"auto", None, None if wants_gpu else UNKNOWN}
            return not all(str(option).isdigit() and int(option) > 0 for option in options)

        def is_some(gpus: ast.expr) -> bool:
            is_listed = bool(getattr(gpus, "elts", None))
            return is_listed or value(gpus).may_be(lambda count: count and count != "0")

        wants_gpu = any(map(is_gpu, accelerators))
        may_pick_mps = not any(value(kind).options <= {"cpu"} for kind in accelerators)
        is_on_mps = self.model.has_accelerator and may_pick_mps

        def are_several(devices: ast.expr) -> bool:
            return value(devices).may_be(lambda count: count not in (1, "1", "auto", None))

        def is_parallel(strategy: ast.expr) -> bool:
            names = (
                text_of(origin) or called_word(origin)
                for origin in self.arguments.origins(strategy)
            )
            return any(map(heuristics.is_parallel_strategy, names))

        strategies = self.arguments.given(call, "strategy", second)
        is_spread = any(map(are_several, self.arguments.given(call, "devices", third)))
        is_spread |= any(is_parallel(kind) or self._is_gpu_strategy(kind) for kind in strategies)
        # "gpu" is MPS on a Mac, so a program that leaves every move to Lightning ran there.
        ran_on_macs = not is_spread and all(text_of(kind) == "gpu" for kind in accelerators)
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
        is_old = self.allows_before(LIGHTNING_DISTRIBUTIONS, (1, 9)) or not self._is_pinned()
        strategy = '"ddp"' if is_old and not is_on_mps and not is_fabric else '"auto"'
        yield GpuArgument("strategy", suits_no_cpu, strategy, BAD_STRATEGY, second)
        if is_spread and (wants_gpu or not accelerators):
            yield GpuArgument("sync_batchnorm", lambda flag: value(flag).truth(), "False", NO_SYNC)
        yield GpuArgument("devices", are_too_many, "1", BAD_DEVICES, third)

    def _program_moves(self) -> bool:
        return bool(self.context.program.matching("cuda(:.*)?", Role.CALLED | Role.STRING))

    def _is_pinned(self) -> bool:
        project, path = self.project, self.context.path
        return oldest_version(project, path, LIGHTNING_DISTRIBUTIONS) is not None

    def _is_gpu_strategy(self, strategy: ast.expr) -> bool:
        names = (
            text_of(origin) or called_word(origin) for origin in self.arguments.origins(strategy)
        )
        return any(map(heuristics.is_gpu_strategy, names))

    def _options_left_to(self, call: ast.Call) -> list[GpuArgument]:
        """What `from_argparse_args` reads from the command line, since no keyword overrides it."""
        if called_word(call) != "from_argparse_args" or not (call.args and dotted(call.args[0])):
            return []
        options = self.gpu_arguments(call)
        return [option for option in options if not self.arguments.given(call, option.keyword)]

    def _needs_gpu_by_default(self, option: GpuArgument) -> bool:
        return any(map(option.needs_gpu, self._defaults_of(option.keyword)))

    def _defaults_of(self, option: str) -> list[ast.expr]:
        return self.arguments.defaults_of(self.context.module, option)

    def _passing_on(self, call: ast.Call, options: list[GpuArgument]) -> Hazard:
        def fix(builder: DeviceFixBuilder) -> Edit:
            check, parsed = builder.has_gpu(starts_cuda=False), quote(call.args[0])
            fallbacks = ((option.keyword, option.fallback) for option in options)
            codes = {word: f"{parsed}.{word} if {check} else {code}" for word, code in fallbacks}
            return EditCall(call, append=tuple(codes.items()))

        return self.hazard(call, self.describe(call, options), fix)

    def _for_hugging_face(self, call: ast.Call, takes_a_name: bool) -> Iterator[GpuArgument]:
        """Unless it `takes_a_name`, a map must be a dictionary."""
        gpu_argument = partial(GpuArgument, error_pattern=NO_DEVICE, starts_cuda=True)
        takes_a_name = takes_a_name and not self.allows_before(("transformers",), (4, 30))
        is_for_cpu = self.context.settings.device == "cpu"
        is_pipeline = is_for_cpu and called(call).startswith("transformers.")
        takes_only_numbers = is_pipeline and self.allows_before(("transformers",), (4, 22))
        whole_map = "{device}" if takes_a_name else '{"": {device}}'
        yield gpu_argument("device_map", self._maps_to_gpu, whole_map)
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
        for origin in self.arguments.origins(mapping):
            if isinstance(origin, ast.Dict | ast.DictComp):
                devices += origin.values if isinstance(origin, ast.Dict) else [origin.value]
                devices += [value for _, value in self.arguments.items_stored_in(origin)]
        # A rank of -1 is the CPU to a pipeline, but no device in a map.
        names = (last_identifier(device).lower() for device in devices)
        return any(map(self._is_index, devices)) or any(map(heuristics.ends_with_rank, names))

    def _budgets_a_gpu(self, call: ast.Call, budget: ast.expr) -> bool:
        """It counts only where the library is to work the map out."""
        given = self.arguments.given(call, "device_map")
        names = [text_of(origin) for value in given for origin in self.arguments.origins(value)]
        is_worked_out = any(name.startswith(("auto", "balanced", "seq")) for name in names)
        if not is_worked_out and not called(call).startswith("accelerate."):
            return False
        return any(map(self._has_gpu_keys, self.arguments.origins(budget)))

    def _has_gpu_keys(self, budget: ast.expr) -> bool:
        match budget:
            case ast.Dict(keys=keys):
                return any(key and self._is_index(key) for key in keys)
            case ast.DictComp(generators=[ast.comprehension(iter=gpus)]) if called(gpus) == "range":
                # With no entry at all, older versions put the whole model on the disk.
                has_more = any(self.arguments.items_stored_in(budget))
                return not has_more or self.model.value_of(gpus).truth() is not False
        return False
