"""How much `devport verify` slows a training step.

    python benchmarks/verify_overhead.py [--rounds N]

Each round runs the same training once bare and once in each mode. A figure is the quickest step
of a mode over the quickest bare step, as other load on the machine only ever adds time.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

VERIFY = [sys.executable, "-m", "devport", "verify"]
MODES = {
    "bare": ([], "cpu"),
    "verify": ([*VERIFY, "--"], "cpu"),
    "--keep-going": ([*VERIFY, "--keep-going", "--"], "cuda"),
    "--gpu": ([*VERIFY, "--gpu", "--"], "cuda"),
    "--gpu --against": ([*VERIFY, "--gpu", "--against", "HEAD", "--"], "cuda"),
}
STEPS = 25


def train(device: str) -> None:
    """Print the seconds of each model's quickest step."""
    import torch
    from torch import nn

    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()]

    torch.set_num_threads(1)
    encoder = [nn.TransformerEncoderLayer(128, 4, 512, batch_first=True) for _ in range(4)]
    convolutions = [*block(3, 32), *block(32, 64), *block(64, 128)]
    workloads = {
        "transformer": ([*encoder, nn.Flatten(), nn.Linear(32 * 128, 10)], (8, 32, 128)),
        "convnet": ([*convolutions, nn.Flatten(), nn.Linear(2048, 10)], (32, 3, 32, 32)),
        "MLP": ([nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10)], (64, 784)),
        "toy": ([nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 10)], (4, 4)),
    }
    quickest = {}
    for name, (layers, shape) in workloads.items():
        model = nn.Sequential(*layers).to(device)
        optimizer = torch.optim.AdamW(model.parameters())
        inputs, labels = torch.randn(shape), torch.randint(10, shape[:1])
        times = []
        for _ in range(STEPS):
            start = time.perf_counter()
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(inputs.to(device)), labels.to(device))
            torch.autograd.backward(loss)
            optimizer.step()
            times.append(time.perf_counter() - start)
        quickest[name] = min(times)
    print(json.dumps(quickest))


def measure(rounds: int, folder: str) -> dict[str, dict[str, list[float]]]:
    shutil.copy(__file__, Path(folder, "train.py"))
    git = ["git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Training"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True)
    seconds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for mode, (prefix, device) in MODES.items():
            command = [*prefix, sys.executable, "train.py", "--train-on", device]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if not done.stdout:
                sys.exit(done.stderr)
            for workload, step in json.loads(done.stdout.splitlines()[-1]).items():
                seconds[workload][mode].append(step)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--train-on", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.train_on:
        train(options.train_on)
        return
    with tempfile.TemporaryDirectory() as folder:
        seconds = measure(options.rounds, folder)
    print(f"{os.cpu_count()} cores, one thread", *MODES, sep=" | ")
    for workload, steps in seconds.items():
        bare, *others = (min(steps[mode]) for mode in MODES)
        print(workload, f"{bare * 1000:.2f} ms", *(f"{s / bare:.2f}x" for s in others), sep=" | ")


if __name__ == "__main__":
    main()
