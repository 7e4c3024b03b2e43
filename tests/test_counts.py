"""A count of GPUs and a card's memory, where the program computes with them."""

import textwrap

import pytest

from machines import on_cpu, on_gpu

SCALED = """
import argparse, math, torch
from helper import scaled

def rate(): return 0.25 * torch.cuda.device_count()
def root(): return 0.25 * math.sqrt(torch.cuda.device_count())
def share(): return torch.cuda.device_count() / 8 * 0.5
def workers(limit=4): return 2 * min(torch.cuda.device_count(), limit)
def none_wanted(): return 2 * min(torch.cuda.device_count(), 0)

def in_place(rate=0.5):
    rate *= torch.cuda.device_count()
    return rate

def also_tested():
    gpus = torch.cuda.device_count()
    if gpus > 0:
        torch.cuda.synchronize()
    return 16 * gpus

def checked_first():
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return 16 * gpus

def listed():
    gpu_ids = list(range(torch.cuda.device_count()))
    return 16 * len(gpu_ids)

def written_out():
    gpu_ids = [0] if torch.cuda.is_available() else []
    return 16 * len(gpu_ids)

def chunks():
    return len(torch.ones(4).chunk(torch.cuda.device_count()))

def shards():
    count, total = torch.cuda.device_count(), 0
    for gpu in range(count):
        total += sum([1, 2, 3][gpu::count])
    return total

def replicas():
    devices = [f"cuda:{gpu}" for gpu in range(torch.cuda.device_count())]
    return sum(torch.ones(1).to(device).item() for device in devices)

def score(part):
    return torch.nn.functional.relu(torch.ones(1)).item()

def scores():
    return sum(score(gpu) for gpu in range(torch.cuda.device_count()))

class Trainer:
    def __init__(self):
        self.cards = torch.cuda.device_count()

    def batch(self):
        return self.cards * 8

args = argparse.Namespace()
args.n_gpu = torch.cuda.device_count()
if args.n_gpu > 0:
    torch.cuda.synchronize()
print(rate(), root(), share(), workers(), none_wanted(), in_place(), also_tested(), checked_first())
print(listed(), written_out(), chunks(), shards(), replicas(), Trainer().batch(), scaled(args))
print(scores())
"""

HARMLESS = """
import torch

def free_memory(gpu):
    return open(f"/no/such/gpu{gpu}").read()

def first_free():
    for gpu in range(torch.cuda.device_count()):
        return torch.ones(1).cuda(gpu)
    return torch.ones(1)

gpus = torch.cuda.device_count()
print(gpus, f"{8 * gpus} samples", "#" * gpus, max(1, 4 * gpus), 8 * (gpus or 1), 8 * max(gpus, 1))
total = 2 * gpus
print("none" if total == 0 else "some", first_free())
for gpu in range(gpus):
    print(torch.cuda.get_device_name(gpu), free_memory(gpu))
    torch.zeros(1).cuda(gpu)
free = [free_memory(gpu) for gpu in range(gpus)]
print(free)
devices = ["cpu"]
for gpu in range(gpus):
    devices.append(f"cuda:{gpu}")
found = [torch.device(f"cuda:{gpu}") for gpu in range(gpus)] or [torch.device("cpu")]
print(devices[0], [torch.ones(1).to(device) for device in found])
print(max([free_memory(gpu) for gpu in range(gpus)], default=0))
net = torch.nn.DataParallel(torch.nn.Linear(1, 1), device_ids=list(range(gpus)))
n_gpu_layers = 0
print([3 * n_gpu_layers])
"""


def test_the_cpu_computes_what_one_gpu_does(project):
    project.write("main.py", SCALED)
    project.write("helper.py", "def scaled(args):\n    return 0.5 * args.n_gpu\n")
    original = on_gpu(project.path)
    assert not original.error
    assert project.devport("fix").exit_code == 0
    assert on_gpu(project.path) == original
    one_gpu = "0.25 0.25 0.0625 2 0 0.5 16 16\n16 16 1 6 1.0 8 0.5\n1.0\n"
    assert on_cpu(project.path)[:2] == (one_gpu, "")
    assert project.places() == []


def test_a_count_that_is_tested_printed_or_searched_stays(project):
    project.write("main.py", HARMLESS)
    assert not on_cpu(project.path).error
    assert project.places() == []


def test_a_printed_count_stays_beside_one_that_scales(project):
    code = "gpus = torch.cuda.device_count()\nprint(gpus)\nrate = 0.5 * gpus\nprint([rate][0])\n"
    project.write("main.py", f"import torch\n{code}torch.optim.SGD([torch.ones(1)], rate)\n")
    project.devport("fix")
    assert on_cpu(project.path)[:2] == ("0\n0.5\n", "")


def test_memory_that_sizes_a_batch_is_not_zero(project):
    project.write(
        "main.py",
        """
        import torch

        def rows(count):
            return len(torch.ones(count))

        gigabytes = torch.cuda.get_device_properties(0).total_memory / 1024**3
        free, total = torch.cuda.mem_get_info()
        card = torch.cuda.get_device_properties(0)
        print(rows(int(gigabytes // 11) * 4), rows(int(free * 0.5) >> 30))
        print(card.name, card.total_memory / 2**20)
        """,
    )
    assert project.devport("fix").exit_code == 0
    assert on_cpu(project.path)[:2] == ("4 4\ncpu 0.0\n", "")


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        (
            """
            def set_up():
                return "name", torch.cuda.device_count()
            name, n_gpu = set_up()
            result = 0.5 * n_gpu
            """,
            "0.5",
        ),
        (
            """
            net = torch.nn.DataParallel(torch.nn.Linear(1, 1))
            result = 0.5 * len(net.device_ids)
            """,
            "0.5",
        ),
        ("result = torch.ones(1, 3).repeat(torch.cuda.device_count(), 1).numel()", "3"),
        (
            """
            result, gpus = [], torch.cuda.device_count()
            if gpus == 1:
                result.extend("a")
            elif gpus > 1:
                result.extend("b")
            """,
            "['a']",
        ),
        (
            """
            total = 0
            for gpu in range(torch.cuda.device_count()):
                total += torch.cuda.get_device_properties(gpu).total_memory
            result = int(total / 2**30 * 4)
            """,
            "32",
        ),
        (
            """
            free = [torch.cuda.mem_get_info(gpu)[0] for gpu in range(torch.cuda.device_count())]
            result = int(sum(free) / 2**30 * 4)
            """,
            "32",
        ),
    ],
)
def test_more_ways_in_which_a_count_sizes_the_work(project, code, printed):
    project.write("main.py", f"import torch\n{textwrap.dedent(code)}\nprint([result][0])\n")
    assert project.devport("fix").exit_code == 0
    assert on_cpu(project.path)[:2] == (printed + "\n", "")
