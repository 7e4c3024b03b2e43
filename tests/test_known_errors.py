"""The table of known errors, and that `verify` and `port` read it alike."""

import pytest

from devport.engine.registry import all_rules
from devport.engine.targets import Targets
from devport.verify.diagnosis import Diagnosis
from devport.verify.display import SPELLINGS
from devport.verify.recognition import broken_rule, lookup, matches, name_in
from devport.verify.run import Frame, Line, Raised, Site
from devport_codemods.data.known_errors import RULES_OWN, ErrorKind

NO_CUDA = "AssertionError: Torch not compiled with CUDA enabled"
# By the rule that `verify` names: an error, and the statement that raised it.
EXAMPLES = {
    "DP101": (NO_CUDA, "x.cuda()"),
    "DP102": (NO_CUDA, "x.to(device)"),
    "DP103": ("RuntimeError: Device index must not be negative", "x.to(y.get_device())"),
    "DP106": ("SyntaxError: invalid syntax", "x.cuda(async=True)"),
    "DP109": ("MisconfigurationException: No supported gpu backend found!", "Trainer(**given)"),
    "DP111": ("ValueError: --tf32 requires Ampere or a newer GPU", "TrainingArguments(**given)"),
    "DP112": ("TypeError: f() got an unexpected keyword argument 'load_in_8bit'", "load(**given)"),
    "DP113": ("AttributeError: module 'faiss' has no attribute 'GpuIndexFlatL2'", "make()"),
    "DP201": ("TypeError: type torch.cuda.FloatTensor not available.", "x.type(kind)"),
    "DP301": ("AttributeError: 'NoneType' object has no attribute 'x'", "torch.version.cuda.x"),
    "DP401": (NO_CUDA, "torch.cuda.synchronize()"),
    "DP402": (NO_CUDA, "x.pin_memory()"),
    "DP403": (NO_CUDA, "torch.cuda.Stream()"),
    "DP404": (NO_CUDA, "start.record()"),
    "DP501": ("RuntimeError: Attempting to deserialize object on a CUDA device", "load(path)"),
    "DP601": ("RuntimeError: Distributed package doesn't have NCCL built in", "init(backend)"),
    "DP602": ("ValueError: DistributedDataParallel device_ids and output_device", "wrap(model)"),
    "DP603": ("ValueError: SyncBatchNorm expected input tensor to be on GPU", "model(x)"),
    "DP604": ("RuntimeError: device type could not be determined", "data_parallel(model, x)"),
    "DP605": ("ZeroDivisionError: division by zero", "size / torch.cuda.device_count()"),
    "DP609": ("ValueError: Default process group has not been initialized", "barrier()"),
    "DP610": ("RuntimeError: An attempt has been made to start a new process before", "main()"),
    "DP611": ("AttributeError: Can't pickle local object 'f.<locals>.g'", "pool.map(g, items)"),
    "DP701": ("AssertionError: ", "assert torch.cuda.is_available()"),
    "DP702": ("ModuleNotFoundError: No module named 'flash_attn'", "import flash_attn"),
    "DP703": ("OSError: CUDA_HOME environment variable is not set", "load(name, sources)"),
    "DP704": (NO_CUDA, "torch.cuda.CUDAGraph()"),
    "DP705": ("FileNotFoundError: No such file or directory: 'nvidia-smi'", "run(command)"),
    "DP710": ("NotImplementedError: `warp` needs a GPU, and has no fallback", "warp(x)"),
}
ROWS = [row for kind in ErrorKind for row in kind.value]


def test_each_rule_in_the_table_has_an_example():
    assert {row.name for row in ROWS if row.name.startswith("DP")} | {"DP102"} == set(EXAMPLES)


@pytest.mark.parametrize("code", EXAMPLES)
def test_port_tries_the_rule_that_verify_names(tmp_path, code):
    error, statement = EXAMPLES[code]
    path = tmp_path.resolve() / "train.py"
    path.write_text(f"{statement}\n")
    site, frames = Site(Line(path, 1), None), [Frame(str(path), 1, None, [])]
    raised = Raised(*error.split(": ", 1), site, frames, [], False)
    assert broken_rule(raised) == code

    diagnosis = Diagnosis(Targets.of([str(path)], {"upgrade": True}))
    tried = diagnosis.rules_to_try(next(diagnosis.failures([raised])))
    assert {rule.code for rule in tried} >= set(SPELLINGS if code == "DP102" else [code])


def test_a_row_with_no_pattern_has_that_of_its_rule():
    patterns = {rule.code: rule.error_pattern for rule in all_rules()}
    assert all(patterns[row.name] for row in ROWS if row.pattern == RULES_OWN)


@pytest.mark.parametrize(
    ("kind", "error", "name"),
    [
        (ErrorKind.MISSING_PACKAGE, "ModuleNotFoundError: No module named 'timm'", "timm"),
        (ErrorKind.MISSING_PACKAGE, "ModuleNotFoundError: No module named 'timm.layers'", ""),
        (ErrorKind.MISSING_NAME, "ModuleNotFoundError: No module named 'timm.layers'", "layers"),
        (ErrorKind.MISSING_FOLDER, "RuntimeError: Parent directory out/a does not exist.", "out/a"),
        (ErrorKind.CONFLICT, "ValueError: numpy.dtype size changed", "numpy<2"),
    ],
)
def test_the_name_is_the_rows_or_what_its_pattern_captures(kind, error, name):
    assert name_in(kind, error) == name


def test_a_row_may_ask_for_the_source():
    assert lookup(ErrorKind.NEEDS_INPUT, "KeyError: 'DATA'", "os.environ['DATA']").name == "DATA"
    assert lookup(ErrorKind.NEEDS_INPUT, "KeyError: 'DATA'", "paths['DATA']") is None


def test_one_error_may_name_several_packages():
    error = "ImportError: It requires the einops library. Run `pip install -U timm`."
    assert [row.name for row in matches(ErrorKind.NAMES_PACKAGE, error)] == ["einops", "timm"]
