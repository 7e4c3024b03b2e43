"""What takes the place of a wrapper or a monitor. Training is compared with a plain model's."""

import os
from textwrap import dedent

import pytest

from machines import on_cpu

START = """
import argparse
import torch
{imports}

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 1))
batches = torch.randn(4, 3, 2)
{training}
print([round(e, 4) for p in net.parameters() for e in p.flatten().tolist()])
"""
PLAIN = """
optimizer = torch.optim.AdamW(net.parameters(), lr=0.1, weight_decay=0.1)
for pair in batches.split(2):
    optimizer.zero_grad()
    (sum(net(x).square().sum() for x in pair) / 2).backward()
    torch.nn.utils.clip_grad_norm_(net.parameters(), 0.5)
    optimizer.step()
"""
DEEPSPEED = """
args = deepspeed.add_config_arguments(argparse.ArgumentParser()).parse_args([])
deepspeed.init_distributed()
adam = {"type": "AdamW", "params": {"lr": 0.1, "weight_decay": 0.1}}
config = {"train_batch_size": 6, "train_micro_batch_size_per_gpu": 3, "optimizer": adam}
config["gradient_clipping"] = 0.5
engine, _, _, _ = deepspeed.initialize(args=args, model=net, config=config)
for x in batches:
    engine.backward(engine(x.to(engine.device)).square().sum())
    engine.step()
engine.save_checkpoint("saved")
with deepspeed.zero.GatheredParameters(net.parameters()):
    torch.nn.init.zeros_(net[0].weight)
engine.load_checkpoint("saved")
"""
FSDP = """
whole = FSDP(net, device_id=0)
optimizer = torch.optim.AdamW(whole.parameters(), lr=0.1, weight_decay=0.1)
for first, second in batches.split(2):
    optimizer.zero_grad()
    with whole.no_sync():
        (whole(first).square().sum() / 2).backward()
    (whole(second).square().sum() / 2).backward()
    whole.clip_grad_norm_(0.5)
    optimizer.step()
with FSDP.state_dict_type(whole, None):
    net.load_state_dict(whole.state_dict())
"""
FULLY_SHARD = f"""
store = torch.distributed.HashStore()
torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
fully_shard(net, mesh=torch.distributed.init_device_mesh("cuda", (1,)))
{PLAIN}
net.unshard()
"""
FP16 = """
inner = torch.optim.AdamW(net.parameters(), lr=0.1, weight_decay=0.1)
optimizer = FP16_Optimizer(inner, static_loss_scale=128.0)
for pair in batches.split(2):
    optimizer.zero_grad()
    optimizer.backward(sum(net(x).square().sum() for x in pair) / 2)
    optimizer.clip_master_grads(0.5)
    optimizer.step()
"""
APPLIER = PLAIN.replace(
    "torch.nn.utils.clip_grad_norm_(net.parameters(), 0.5)",
    """grads, flag = [p.grad for p in net.parameters()], torch.zeros(1, dtype=torch.int)
    norm, _ = multi_tensor_applier(amp_C.multi_tensor_l2norm, flag, [grads], False)
    multi_tensor_applier(amp_C.multi_tensor_scale, flag, [grads, grads], min(1, 0.5 / norm))""",
)


@pytest.mark.parametrize(
    ("imports", "training"),
    [
        ("import deepspeed", DEEPSPEED),
        ("from torch.distributed.fsdp import FullyShardedDataParallel as FSDP", FSDP),
        ("from torch.distributed.fsdp import fully_shard", FULLY_SHARD),
        ("from apex.fp16_utils import FP16_Optimizer", FP16),
        ("import amp_C\nfrom apex.multi_tensor_apply import multi_tensor_applier", APPLIER),
    ],
    ids=["deepspeed", "fsdp", "fully_shard", "fp16", "applier"],
)
def test_a_wrapper_trains_as_the_plain_model_does(project, imports, training):
    project.write("main.py", START.format(imports="", training=PLAIN))
    plain = on_cpu(project.path)
    project.write("main.py", START.format(imports=imports, training=training))
    assert project.devport("fix").exit_code == 0
    assert on_cpu(project.path)[:2] == (plain.output, "")
    assert project.places() == []


QUERY = "--query-gpu=memory.free --format=csv,noheader,nounits"
FREE_MEMORY = [
    ("import subprocess", f"int(subprocess.check_output('nvidia-smi {QUERY}'.split()))"),
    ("import subprocess", f"int(subprocess.getoutput('nvidia-smi {QUERY} 2>&1 | head -1'))"),
    (
        "import os",
        "int(os.popen('nvidia-smi -q -d Memory |grep -A4 GPU|grep Free').read().split()[2])",
    ),
    ("import os", "int(os.popen('nvidia-smi | grep %').read().split('/')[3].split('M')[0])"),
    ("import pynvml", "40000 * pynvml.nvmlDeviceGetCount()"),
    (
        "import os",
        "40000 - int(os.popen('nvidia-smi | grep %').read().split('W')[0].split('   ')[-1])",
    ),
    ("import GPUtil", "GPUtil.getGPUs()[0].memoryFree"),
    (
        "import pynvml\npynvml.nvmlInit()",
        "pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).free >> 20",
    ),
    (
        "from pynvml import *\nnvmlInit()",
        "nvmlDeviceGetMemoryInfo(nvmlDeviceGetHandleByIndex(0)).free >> 20",
    ),
]


@pytest.mark.needs_unix("grep")
@pytest.mark.parametrize(("imports", "free"), FREE_MEMORY)
def test_no_loop_waits_for_free_memory(project, imports, free):
    loop = f"while {free} < 40000:\n    raise SystemExit('it would wait')\nprint('done')\n"
    project.write("main.py", f"import torch\n{imports}\n{loop}")
    assert project.devport("fix").exit_code == 0
    assert on_cpu(project.path)[:2] == ("done\n", "")
    assert project.places() == []


@pytest.mark.needs_unix("a shell script")
def test_where_there_is_a_card_its_own_report_is_read(project, tmp_path, monkeypatch):
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 123\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    project.write("main.py", "import torch\n{}\nprint({})\n".format(*FREE_MEMORY[0]))
    assert project.devport("fix").exit_code == 0
    assert on_cpu(project.path)[:2] == ("123\n", "")


@pytest.mark.needs_unix("a shell")
@pytest.mark.parametrize(
    "probe",
    [
        "found = subprocess.call('nvidia-smi', shell=True) == 0",
        "found = subprocess.run('nvidia-smi', shell=True).returncode == 0",
        "found = bool(len(os.popen('nvidia-smi -L').readlines()))",
        f"rows = os.popen('nvidia-smi {QUERY}').readlines()\nfound = len(rows) > 0",
        "import GPUtil\nids = GPUtil.getAvailable()\nfound = True if ids else False",
    ],
)
def test_a_probe_for_a_card_still_finds_none(project, probe):
    project.write("main.py", f"import os, subprocess, torch\n{probe}\nprint(found)\n")
    before = project.files()
    assert (project.devport("fix").exit_code, project.files()) == (0, before)


@pytest.mark.parametrize(
    "cards", ["GPUtil.getAvailable(limit=2)", f"os.popen('nvidia-smi {QUERY}').readlines()"]
)
def test_a_wait_for_several_cards_is_reported(project, cards):
    imports = "import os, time, torch\n" + "import GPUtil\n" * ("GPUtil" in cards)
    project.write("main.py", f"{imports}while len({cards}) < 2:\n    time.sleep(1)\n")
    result = project.devport("fix")
    assert result.exit_code == 1 and "waits for several cards" in result.stdout


@pytest.mark.needs_unix("a shell")
def test_the_idle_cards_memory_is_not_reserved(project):
    free = f"int(os.popen('\"nvidia-smi\" {QUERY}').read())"
    reserve = "x = torch.cuda.FloatTensor(1 << 30, 1024, free)\ndel x"
    project.write("main.py", f"import os, torch\nfree = {free}\n{reserve}\nprint(free)\n")
    assert project.devport("fix").exit_code == 0
    assert on_cpu(project.path)[:2] == ("81920\n", "")


def test_an_engine_takes_half_inputs_rates_by_group_and_a_checkpoints_options(project):
    code = """
        import argparse, deepspeed, torch

        net = torch.nn.Linear(2, 1)
        rates = {"warmup_min_lr": [0.1, 0.2], "warmup_max_lr": [1, 2]}
        config = {"train_batch_size": 1, "scheduler": {"type": "WarmupLR", "params": rates}}
        sgd = torch.optim.SGD([{"params": [net.weight]}, {"params": [net.bias]}], 1)
        engine = deepspeed.initialize(model=net, optimizer=sgd, config=config)[0]
        print(engine(torch.ones(2, dtype=torch.bfloat16)).dtype, engine.get_lr())
        engine.save_checkpoint("saved", client_state={"args": argparse.Namespace(a=1)})
        print(engine.load_checkpoint("saved", load_optimizer_states=False)[1]["args"].a)
    """
    project.write("main.py", code)
    project.devport("fix")
    assert on_cpu(project.path)[:2] == ("torch.float32 [0.1, 0.2]\n1\n", "")


@pytest.mark.parametrize(
    ("requirement", "setting", "printed"),
    [
        ("deepspeed==0.19.2", "", "-5.0 False"),
        ("deepspeed<0.10", ", gradient_clipping=2", "-2.0 False"),
        ("deepspeed==0.19.3", "", "-1.0 True"),
        ("deepspeed>=0.9", "", "-1.0 True"),
        ("deepspeed", ", gradient_clipping=0", "-5.0 False"),
    ],
)
def test_an_engine_clips_as_the_projects_deepspeed_does(project, requirement, setting, printed):
    code = f"""
        import warnings
        import deepspeed
        import torch

        net = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.zeros_(net.weight)
        sgd, config = torch.optim.SGD(net.parameters(), 1), dict(train_batch_size=1{setting})
        engine = deepspeed.initialize(model=net, optimizer=sgd, config=config)[0]
        engine.backward(engine(torch.tensor([5.0])).sum())
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            engine.step()
        print(round(net.weight.item(), 3), any("0.19.3" in str(e.message) for e in said))
    """
    project.write("main.py", code)
    project.write("requirements.txt", f"{requirement}\n")
    assert project.devport("fix").exit_code == 0
    assert on_cpu(project.path)[:2] == (f"{printed}\n", "")


# A driver that must not be started in the program's own process, for it and for its children.
DRIVER = """
    import ctypes, types

    started, load = [], ctypes.CDLL
    driver = types.SimpleNamespace(cuInit=lambda flags: started.append(1) or STATUS)
    ctypes.CDLL = lambda name, *a, **k: driver if "cuda" in str(name) else load(name, *a, **k)
"""


@pytest.mark.needs_unix("a shell")
@pytest.mark.parametrize(("status", "printed"), [(0, "4 '' []"), (100, "1 '81920' []")])
def test_a_monitor_starts_no_driver_where_only_nvidia_smi_is_missing(
    project, tmp_path_factory, monkeypatch, status, printed
):
    code = f"""
        import os
        import pynvml
        import torch

        free = os.popen("nvidia-smi {QUERY}").read().strip()
        print(pynvml.nvmlDeviceGetCount(), repr(free), end=" ")
        os.environ["CUDA_VISIBLE_DEVICES"] = "3"

        def megabytes():
            return int(free)
    """
    project.write("train.py", code)
    assert project.devport("fix").exit_code == 0
    assert project.places() == []
    assert project.read("train.py").count("import torch") == 1
    site = tmp_path_factory.mktemp("site")
    (site / "sitecustomize.py").write_text(dedent(DRIVER).replace("STATUS", str(status)))
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("PATH", str(site))
    project.write("pynvml.py", "def nvmlDeviceGetCount():\n    return 4\n")
    start = f"import torch\nexec(open({str(site / 'sitecustomize.py')!r}).read())\n"
    start += "torch.cuda.is_available = lambda: driver.cuInit(0) == 0\n"
    project.write("main.py", f"{start}import train\nprint(started)\n")
    assert on_cpu(project.path)[:2] == (f"{printed}\n", "")
