import json
import runpy
import sys

import pytest

from devport.engine.targets import Targets
from devport.runtime.probe import hiding, settings
from devport.verify.diagnosis import Diagnosis
from devport.verify.faults import errors_behind
from devport.verify.launch import Job, launch
from devport.verify.recognition import broken_rule, lookup
from devport.verify.run import Raised, Site
from devport_codemods.data.known_errors import ErrorKind
from machines import on_mps

PRELUDE = """\
import io, torch
from torch import nn
from torch.nn import functional as F
x, c = torch.rand(4, 4, device="mps"), torch.rand(4, 4)
w = x.clone().requires_grad_()
def reloaded(value, **options):
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), **options)
def join():
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
"""
FAULTS = {
    "mixed-devices": [
        "x + c",
        "nn.Linear(4, 4)(x)",
        "x.normal_(generator=torch.Generator())",
        "torch.rand(2, generator=torch.Generator('mps'))",
    ],
    "needs-cpu-tensor": [
        "x.numpy()",
        "x.pin_memory()",
        "nn.utils.rnn.pack_padded_sequence(x, torch.ones(4, device='mps').long())",
        "w.register_hook(lambda g: print(g.numpy())); w[0].sum().backward()",
    ],
    "float64-on-mps": [
        "x.double()",
        "c.double().to('mps')",
        "torch.tensor(c.double().numpy(), device='mps')",
        "x.sum(dtype=torch.float64)",
        "nn.Linear(1, 1).to('mps').to(torch.float64)",
        "reloaded(c.double(), map_location='mps')",
    ],
    "no-mps-kernel": [
        "torch.linalg.eigh(x)",
        "torch.linalg.svdvals(x)",
        "torch.logspace(0, 1, 3, device='mps')",
        "with torch.inference_mode(): F.pdist(x)",
        "F.interpolate(w[None, None], 2, mode='bilinear', antialias=True).sum().backward()",
        "c.to_sparse_csr().to('mps') @ x",
        "import os; os.environ['PYTORCH_ENABLE_MPS_FALLBACK'] = '1'; x.mode()",
    ],
    "non-blocking-on-mps": [
        "x.to('cpu', non_blocking=True)",
        "c.to('mps', torch.float32, True)",
        "c.copy_(x, non_blocking=True)",
    ],
    "not-on-mps": [
        "torch.cuda.stream(None)",
        "c.type(x.type())",
        "x.type(x.type())",
        "c.pin_memory()",
        "join(); torch.distributed.all_reduce(x)",
        "join(); nn.parallel.DistributedDataParallel(nn.Linear(1, 1).to('mps'))",
    ],
}
FACTS = [
    "assert torch.backends.mps.is_available() and torch.backends.mps.is_built()",
    "assert not torch.cuda.is_available() and torch.get_device_module() is torch.mps",
    "assert str(x.device) == 'mps:0' and x.is_mps and not x.is_cuda and not c.is_mps",
    "assert x.type() == 'torch.mps.FloatTensor' and x.type(torch.DoubleTensor).is_cpu",
    "assert c.to(0).is_mps and c.type_as(x).is_mps and x.new(2).is_mps and x.cpu().double().is_cpu",
    "assert torch.as_tensor(c.double(), dtype=torch.float32, device='mps').is_mps",
    "assert (x * c.double().sum()).is_mps and x.to('mps', non_blocking=True) is x",
    "assert reloaded(x).is_mps and reloaded(x, map_location='cpu').is_cpu",
    "assert torch.rand(2, device='mps', generator=torch.Generator('mps').manual_seed(1)).is_mps",
    "torch.set_default_device('mps'); assert nn.Linear(1, 1).weight.is_mps",
    "torch.mps.synchronize(); torch.accelerator.synchronize(); torch.mps.empty_cache(); "
    "e = torch.mps.Event(True); e.record(); assert e.elapsed_time(e) == 0",
    "assert torch.linalg.svd(x).S.is_mps and (c.to_sparse().to('mps') @ x).is_mps",
    "F.pdist(w.cpu()).to('mps').sum().backward(); assert w.grad.is_mps",
    "(F.pdist(w.cpu()).sum() + w.sum()).backward(); assert w.grad.is_mps",
    "join(); torch.distributed.all_reduce(c); torch.distributed.barrier(); assert c.is_cpu",
    "s, o = torch.amp.GradScaler('mps'), torch.optim.SGD([w]); s.scale(w.sum()).backward(); "
    "s.step(o); s.update(); assert (w < x).all()",
]


def raised(text):
    kind, _, message = text.partition(": ")
    return Raised(kind, message, Site(None, None), [], [], False)


def run_on_mps(folder, code):
    folder.write("main.py", PRELUDE + code)
    return on_mps(folder.path)


@pytest.mark.parametrize(("name", "code"), [(n, c) for n in FAULTS for c in FAULTS[n]])
def test_a_mac_refuses(folder, name, code):
    error = run_on_mps(folder, code).error
    cause = error and lookup(ErrorKind.ON_MAC, raised(error.splitlines()[-1]))
    assert cause and cause.name == name, error


@pytest.mark.parametrize("code", FACTS)
def test_it_behaves_as_a_mac(folder, code):
    assert run_on_mps(folder, code).error == ""


def test_ordinary_training_raises_no_alarm(folder):
    folder.add_program("mac_training.py")
    run = on_mps(folder.path, "mac_training.py")
    assert run.error == ""
    assert run.devices("conv2d", "lstm", "linear") == {"mps"}
    assert run.devices() == {"mps", "cpu"}


def test_lightning_trains_on_its_mps_accelerator(folder):
    code = """
import pytorch_lightning as pl
class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 1)
    def training_step(self, batch):
        self.log("loss", loss := self.layer(batch).sum(), on_epoch=True)
        return loss
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())
pl.Trainer(max_epochs=1, logger=False).fit(Model(), torch.utils.data.DataLoader(c, 2))
"""
    run = run_on_mps(folder, code)
    assert (run.error, run.devices("linear")) == ("", {"mps"})


@pytest.mark.parametrize(
    "text",
    [
        "Placeholder storage has not been allocated on MPS device!",
        "Tensor for argument input is on cpu but expected on mps",
        "Input type (MPSFloatType) and weight type (torch.FloatTensor) should be the same",
        "slow_conv2d_forward_mps: input(device='cpu') and weight(device=mps:0')  must be on the "
        "same device",
        "Expected a 'mps:0' generator device but found 'cpu'",
    ],
)
def test_a_real_macs_words_are_known_and_break_no_rule(text):
    error = raised(f"RuntimeError: {text}")
    assert (lookup(ErrorKind.ON_MAC, error).name, broken_rule(error)) == ("mixed-devices", "")


def test_faults_are_reported_at_their_lines_and_cuda_keeps_its_rules(folder):
    folder.write(
        "main.py",
        """
        import threading, torch
        x = torch.ones(2, device="mps")
        for each in (
            lambda: x.double(),  # -> float64-on-mps
            lambda: x.mode(),  # -> no-mps-kernel
            lambda: x.cuda(),  # -> DP101
            lambda: x.to("cuda"),  # -> DP102
            lambda: torch.cuda.FloatTensor(2),  # -> DP201
            lambda: torch.cuda.synchronize(),  # -> DP401
        ):
            thread = threading.Thread(target=each)
            thread.start()
            thread.join()
        print(x + x, x.cpu().exp().sum())
        """,
    )
    outcome = folder.verify("--mps", "python", "main.py")
    assert (outcome.status, outcome.named("main.py")) == (1, folder.marked("main.py"))
    assert "devport verify: 1 operations ran on MPS and 2 on the CPU\n" in outcome.stderr


def test_the_fallback_counts_if_it_is_set_before_torch_is_imported(folder):
    code = "import os; os.environ['PYTORCH_ENABLE_MPS_FALLBACK'] = '1'; import torch\n"
    folder.write("main.py", code + "print(torch.ones(2, device='mps').mode().values.device)")
    outcome = folder.verify("--mps", "python", "main.py")
    assert (outcome.status, outcome.stdout) == (0, "mps:0\n")
    assert "main.py:2: UserWarning: The operator 'aten::mode'" in outcome.stderr


@pytest.mark.parametrize("option", ["--gpu", "--keep-going", "--against=HEAD"])
def test_it_goes_with_no_other_mode(folder, option):
    outcome = folder.verify("--mps", option, "python", "-V")
    assert outcome.status == 2 and "--mps does not go with" in outcome.stderr


def test_the_rules_learn_the_operands_of_a_fault_and_no_device_rule(folder):
    folder.write("main.py", PRELUDE + "d = c.double()\nd.to(x.device) + x")
    script = str(folder.path / "main.py")
    run = launch(Job([sys.executable, script], settings.MPS, None), folder.temporary)
    (failure,) = Diagnosis(Targets.of([script], {})).failures(errors_behind(run))
    seen = {(each["device"], each["dtype"]) for each in failure.values.values() if "shape" in each}
    assert (failure.device_rule, seen) == ("", {("cpu", "float64"), ("mps", "float32")})


def test_port_for_any_device_stops_at_what_a_mac_refuses(folder):
    code = "import torch\nx = torch.ones(2, device=torch.accelerator.current_accelerator())\n"
    folder.write("main.py", code + "x + torch.ones(2)  # devport: ignore\n")
    outcome = folder.port("--device=auto", "--output-format=json", "python", "main.py")
    account = json.loads(outcome.stdout)
    assert (outcome.status, account["simulated_mac"]) == (1, True)
    assert account["obstacle"]["kind"] == "not-mended"
    assert account["obstacle"]["advice"].startswith("mixed-devices: move the operands")


@pytest.mark.parametrize(
    ("version", "has_mps", "said"),
    [("1.9.0", False, "a simulated Mac needs at least"), ("2.13.0", True, None)],
)
def test_port_does_not_simulate_with_an_old_torch_or_real_mps(folder, version, has_mps, said):
    folder.write(
        "torch.py",
        f"""
        __version__ = "{version}"
        class Tensor:
            def backward(self): pass
        class backends:
            class mps:
                is_available = lambda: {has_mps}
        """,
    )
    outcome = folder.port("--device=auto", "--output-format=json", "python", "-c", "import torch")
    account = json.loads(outcome.stdout)
    assert (outcome.status, account["simulated_mac"]) == (0, False)
    assert said in account["mac"] if said else account["mac"] is None


def test_windows_hides_gpus_with_a_value_that_it_keeps(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert runpy.run_path(hiding.__file__, run_name=hiding.__name__)["NO_GPUS"] == "-1"
