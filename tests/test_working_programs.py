"""Programs that work without a GPU, and only look as if they needed one."""

import pytest

from archives import lay_out
from machines import on_cpu, on_gpu

OPTIONAL_PACKAGES = """
import sys
from typing import Optional

try:
    import apex, cupy
    import xformers.ops as xops
    from apex import amp
    from apex.normalization import FusedLayerNorm
    from apex.optimizers import FusedAdam
    from flash_attn import flash_attn_func
except ImportError:
    apex = cupy = xops = amp = FusedLayerNorm = FusedAdam = flash_attn_func = None

print(amp, f"{xops}", bool(amp), type(flash_attn_func), getattr(apex, "__version__", None))
print([name for name, found in {"cupy": cupy, "adam": FusedAdam}.items() if found])
print({"fused": FusedAdam, "plain": dict}["plain"](), (FusedLayerNorm or list)())
attend = flash_attn_func
print(attend is None)
if hasattr(amp, "initialize"):
    amp.initialize(1)
if "apex" in sys.modules:
    amp.initialize(1)


def set_up(optimizer: Optional[FusedAdam] = None, precision=amp):
    return precision.initialize(optimizer) if precision else optimizer


print(set_up())
"""
OWN_FALLBACKS = """
import torch

try:
    from flash_attn import flash_attn_func
except ImportError:
    def flash_attn_func(q, k, v):
        return q * 2
if torch.cuda.is_available():
    from apex import amp
else:
    amp = None
print(flash_attn_func(1, 1, 1), amp)
"""
OWN_METHODS = """
import torch


class Range:
    def half(self): return "half"
    def pin_memory(self): return "pinned"
    def new_zeros(self, pin_memory): return pin_memory
    def record_stream(self, stream): print("recorded")
    def record_event(self): return self
    def query(self): return "asked"
    def type(self, name): return name
    def enable_model_cpu_offload(self): print("offloaded")

    @classmethod
    def from_pretrained(cls, **options): return options


def new_loader(pin_memory): return pin_memory
def parse(version): return version
def pin(value): return value.pin_memory()


model = Range()
model.record_stream(1)
model.enable_model_cpu_offload()
print(model.half(), pin(model), model.record_event().query(), model.new_zeros(pin_memory=True))
print(model.type("torch.cuda.FloatTensor"), new_loader(pin_memory=True), parse(torch.version.cuda))
print(Range.from_pretrained(device_map=0, use_flash_attention_2=True))
print(Range.from_pretrained(attn_implementation="flash_attention_2"))
"""
ANY_DTYPE = """
import torch


class Net(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x.float())


model, net = Net(1, 1), torch.nn.Linear(1, 1)
if torch.cuda.is_available():
    model.half()
    net.half()
x = torch.tensor([0.1234567])
print(model(x.half()).item())
with torch.autocast("cpu", dtype=torch.bfloat16):
    print(net(x.half()).item())
"""
PICKLED_DATA = """
import torch
import argparse, io, pickle


class Frame:
    def eval(self, formula):
        return formula


options = pickle.load(io.BytesIO(pickle.dumps(argparse.Namespace(cuda=False, device="cpu"))))
frame = pickle.load(io.BytesIO(pickle.dumps(Frame())))
print(options.cuda, options.device, frame.eval("a + b"))
print(pickle.loads(pickle.dumps(torch.ones(1))).detach())
"""
PROGRAMS = {
    "optional-packages": {"main.py": OPTIONAL_PACKAGES},
    "own-fallbacks": {"main.py": OWN_FALLBACKS},
    "own-methods": {"main.py": OWN_METHODS},
    "any-dtype": {"main.py": ANY_DTYPE},
    "pickled-data": {"main.py": PICKLED_DATA},
    "own-package": {"main.py": "from apex import amp\nprint(amp.x)\n", "apex/amp.py": "x = 1\n"},
}


@pytest.mark.parametrize("files", PROGRAMS.values(), ids=PROGRAMS)
def test_it_is_left_alone(project, files):
    original = lay_out(project, files)
    assert not on_cpu(project.path).error
    result = project.devport("fix", "--unsafe-fixes")
    assert (project.files(), result.exit_code) == (original, 0)


def test_a_name_that_is_kept_and_then_called_gets_its_fallback(project):
    project.write(
        "main.py",
        """
        import torch
        try:
            from apex.normalization import FusedLayerNorm
        except ImportError:
            FusedLayerNorm = None
        print(FusedLayerNorm is None)
        norms = {"fused": FusedLayerNorm}
        for kind in norms:
            print(norms[kind](2)(torch.tensor([0.0, 2.0])).round().tolist())
        """,
    )
    assert project.devport("fix").exit_code == 0
    assert on_cpu(project.path)[:2] == ("True\n[-1.0, 1.0]\n", "")


def test_an_own_fallback_is_reported_if_the_package_will_be_installed(project):
    lay_out(project, {"main.py": OWN_FALLBACKS, "requirements.txt": "flash-attn\n"})
    assert [place for place in project.places() if "DP707" in place]


def test_a_method_that_may_be_either_is_right_for_both(project):
    project.write(
        "main.py",
        """
        import torch

        class Batch:
            def __init__(self, x):
                self.x = x

            def pin_memory(self):
                self.x = self.x.pin_memory()
                return "the batch"

            def half(self):
                return "half of it"

        model = torch.nn.Linear(1, 1).half()
        for value in (Batch(torch.ones(1)), torch.ones(1)):
            print(str(value.pin_memory())[:7], str(value.half())[:7])
        """,
    )
    original = on_gpu(project.path)
    assert project.devport("fix", "--unsafe-fixes").exit_code == 0
    assert on_gpu(project.path) == original
    assert on_cpu(project.path)[:2] == ("the bat half of\ntensor( tensor(\n", "")


def test_pinning_stays_a_copy_only_where_one_side_changes(project):
    project.write(
        "main.py",
        """
        import torch

        x = torch.ones(2)
        buffer, row = x.pin_memory(), x[:1].pin_memory()
        buffer.add_(1)
        row.add_(2)
        y = torch.ones(1)
        print(x.tolist(), buffer.tolist(), row.tolist(), y.pin_memory().tolist())
        """,
    )
    assert project.devport("fix").exit_code == 0
    assert on_cpu(project.path)[:2] == ("[1.0, 1.0] [2.0, 2.0] [3.0] [1.0]\n", "")
    assert project.read("main.py").count(".clone()") == 2
