"""The comparison of values, on pairs of programs. Each run is a fork, so torch is imported once."""

import os
import random
import runpy
import signal
import sys
import textwrap
import traceback

import numpy
import pytest
import torch
import torch._dynamo  # optimizers import it, which takes seconds

from devport.runtime.comparison.edits import suspect_edits
from devport.runtime.comparison.records import Recording
from devport.runtime.comparison.results import Kind
from devport.runtime.comparison.runs import compare
from devport.runtime.comparison.summary import summarize

TRAINING = """
import copy, io, os, time
import numpy as np, torch
import torch.nn.functional as F
from torch import nn

images = np.random.randint(0, 256, (12, 6))
labels = torch.randint(3, (12,))
model = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 3))
model.cuda()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for step in range(4):
    scaled = images / 255
    batch = torch.FloatTensor(scaled).cuda()
    target = labels.cuda()
    logits = model(batch)
    penalty = 0
    for weight in model.parameters():
        penalty += weight.pow(2).sum()
    loss = F.cross_entropy(logits, target) + 0.01 * penalty
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    print(loss.item())
    if step == 1:
        best = {key: value.cpu() for key, value in model.state_dict().items()}
model.load_state_dict(best)
model.eval()
correct = (model(batch).argmax(1) == target).sum()
print((correct / len(target)).item())
"""
KEEPS_COPY = ("value.cpu()", 'value.to("cpu", copy=True)')
IN_HALF = [("model.cuda()", "model.cuda().half()"), ("(scaled).cuda()", "(scaled).cuda().half()")]
WITH_SGD = ("Adam(model.parameters(), ", "SGD(model.parameters(), momentum=0.9, ")
IN_FLOAT = (".half()", ".float()")


def edited(text, *edits):
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return text


def on_the_cpu(text):
    return text.replace(".cuda()", '.to("cpu")')


class Pair:
    def __init__(self, folder):
        self.folder, self.script, self.runs = folder, folder / "main.py", 0
        self.patches = {}

    def record(self, text, on_gpu, may_fail=False):
        self.runs += 1
        values = self.folder / f"values-{self.runs}"
        values.mkdir()
        self.script.write_text(text)
        if (child := os.fork()) == 0:
            self._be_the_child(values, on_gpu)
        status = os.waitpid(child, 0)[1]
        assert may_fail or not status, (self.folder / "output").read_text()
        return Recording(values, is_whole=not status)

    def compare(self, original, *edits):
        original = textwrap.dedent(original).lstrip("\n")
        port = on_the_cpu(edited(original, *edits))
        self.sources = {self.script: (original, port)}
        self.before, self.after = self.record(original, True), self.record(port, False)
        return compare(self.before, self.after)

    def edit_behind(self, difference):
        suspects = suspect_edits(difference, self.sources)
        assert suspects.is_clear, suspects
        return "\n".join(line.strip() for line in suspects.hunks[0].new_lines)

    def _be_the_child(self, values, on_gpu):
        from devport.runtime.probe import settings

        status = 1
        try:
            signal.alarm(90)
            os.chdir(self.folder)
            sys.stdout = sys.stderr = open("output", "w", buffering=1)  # noqa: SIM115
            torch.set_num_threads(1)
            for seed in (torch.manual_seed, random.seed, numpy.random.seed):
                seed(0)
            settings.values, settings.journal = str(values), "journal"
            if on_gpu:
                settings.mode, settings.one_gpu = settings.GPU, True
                from devport.runtime.probe.cuda.install import install as simulate

                simulate()
            from devport.runtime.probe.recording import log
            from devport.runtime.probe.recording.install import install

            vars(log).update(self.patches)
            install()
            runpy.run_path(str(self.script), run_name="__main__")
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)


pytestmark = pytest.mark.needs_unix("fork")


@pytest.fixture
def pair(tmp_path):
    return Pair(tmp_path)


def test_a_right_port_has_the_same_weights(pair):
    comparison = pair.compare(TRAINING, KEEPS_COPY)
    assert (comparison.difference, comparison.expected, comparison.limit) == (None, None, None)
    assert (comparison.steps, comparison.losses) == (4, 4)
    assert summarize(comparison).startswith(
        "The same weights as the original on a simulated GPU, over 4 steps and "
    )


RESPELLED = [
    ("torch.FloatTensor(scaled).cuda()", "torch.tensor(scaled, dtype=torch.float32).clone()"),
    ("logits = model(batch)", "logits = model(batch.t().contiguous().t()).double().float()"),
    ("weight.pow(2).sum()", "torch.sum(weight * weight)"),
    ("F.cross_entropy(logits, target)", "F.nll_loss(logits.log_softmax(1), target.long())"),
    ("print(loss.item())", "print(float(loss.detach())); assert loss.isfinite()"),
    (".argmax(1)", ".max(dim=1)[1]"),
    ("correct / len(target)", "torch.true_divide(correct, len(target))"),
]


def test_other_spellings_are_no_difference(pair):
    comparison = pair.compare(TRAINING, KEEPS_COPY, *RESPELLED)
    assert (comparison.difference, comparison.steps) == (None, 4)


WRONG_EDITS = {
    "floor division in NumPy": ("images / 255", "images // 255", Kind.RESULT, "model(batch)"),
    "floor division in torch": ("correct / len", "correct // len", Kind.RESULT, "correct // len"),
    "another constant": ("0.01 * penalty", "0.0101 * penalty", None, "0.0101"),
    "a term dropped": (" + 0.01 * penalty", "", Kind.LOSS, "cross_entropy"),
    "detached": ("weight.pow(2).sum()", "weight.pow(2).sum().detach()", Kind.GRADIENT, "detach"),
    "under no_grad": (
        "penalty += weight.pow(2).sum()",
        "with torch.no_grad():\n            penalty += weight.pow(2).sum()",
        Kind.GRADIENT,
        "penalty +=",
    ),
    "permuted": ("labels.cuda()", "labels.flip(0)", Kind.RESULT, "flip"),
    "another rate": ("lr=0.01", "lr=0.0101", Kind.WEIGHT, "optimizer.step()"),
    "fewer steps": ("range(4)", "range(3)", None, None),
}


@pytest.mark.parametrize("in_half", [False, True], ids=["float32", "half"])
@pytest.mark.parametrize("name", WRONG_EDITS)
def test_a_wrong_edit_is_found_and_named(pair, name, in_half):
    old, new, kind, line = WRONG_EDITS[name]
    original = edited(TRAINING, *IN_HALF, WITH_SGD) if in_half else TRAINING
    edits = [KEEPS_COPY, (old, new), *[IN_FLOAT] * in_half]
    difference = pair.compare(original, *edits).difference
    assert difference and difference.kind not in (Kind.PRECISION, Kind.ROUNDING)
    assert difference.kind is kind or not kind
    if line:
        assert line in difference.place.text or line in difference.before.place.text
    if line:
        assert new.split("\n")[0] in pair.edit_behind(difference)


@pytest.mark.parametrize("half", [".half()", ".bfloat16()"])
def test_float32_in_place_of_half_is_expected(pair, half):
    original = edited(TRAINING, *IN_HALF, WITH_SGD, (".half()", half), ("range(4)", "range(30)"))
    comparison = pair.compare(original, KEEPS_COPY, (half, ".float()"))
    assert comparison.agrees, comparison.difference
    assert (comparison.expected.kind, comparison.steps) == (Kind.PRECISION, 30)
    assert "apart from float32 in place of " in summarize(comparison)


def test_half_in_place_of_float32_is_not_expected(pair):
    edits = [(old, new.replace(".cuda()", "")) for old, new in IN_HALF]
    assert pair.compare(TRAINING, KEEPS_COPY, *edits).difference


def test_autocast_on_the_cpu_is_expected(pair):
    under_autocast = 'with torch.autocast("cuda"): logits = model(batch)'
    original = edited(TRAINING, ("logits = model(batch)", under_autocast))
    comparison = pair.compare(original, KEEPS_COPY, ('"cuda"', '"cpu"'))
    assert comparison.agrees, comparison.difference
    assert comparison.expected.kind is Kind.PRECISION
    assert "autocast" in comparison.autocast.text


def test_rounding_that_training_amplifies_is_expected(pair):
    """The bias before a batch norm has a gradient of pure noise, which Adam scales up."""
    original = edited(TRAINING, ("range(4)", "range(30)"), ("lr=0.01", "lr=0.01, fused=True"))
    original += "torch.save(optimizer.state_dict(), io.BytesIO())\n"
    comparison = pair.compare(original, KEEPS_COPY, (", fused=True", ""))
    assert comparison.agrees, comparison.difference
    assert (comparison.expected.kind, comparison.steps) == (Kind.ROUNDING, 30)


def test_sampling_in_half_precision_may_go_another_way(pair):
    original = """
        import torch
        scores = (1 + torch.arange(8) * 1e-5).cuda().half()
        for _ in range(int(scores.argmax()) + 1):
            print((scores * 2).sum().item())
    """
    comparison = pair.compare(original, IN_FLOAT)
    assert comparison.difference is None
    assert "only a part was compared" in summarize(comparison)


def test_masks_and_noise_in_half_precision(pair):
    original = """
        import torch
        x = torch.randn(5, 40).cuda().half()
        noise = torch.randn_like(x)
        mask = torch.full((40,), torch.finfo(x.dtype).min, dtype=x.dtype).cuda()
        mask[:3] = 0
        scores = (x + noise + mask).softmax(1)
        print(scores * torch.rand(5, 40).cuda())
    """
    comparison = pair.compare(original, IN_FLOAT)
    assert comparison.agrees, comparison.difference


@pytest.mark.parametrize("in_half", [False, True], ids=["float32", "half"])
def test_best_weights_that_follow_the_live_ones(pair, in_half):
    original = edited(TRAINING, *IN_HALF, WITH_SGD) if in_half else TRAINING
    comparison = pair.compare(original, *[IN_FLOAT] * in_half)
    assert (comparison.difference.kind, comparison.steps) == (Kind.LOST_COPY, 4)
    move = comparison.difference.lost_copy.after
    _, start, _, end = move.span
    assert move.text[start:end] == "value.cpu()"


LOST_COPIES = {
    "saved": "kept = x.cpu()\nx += 1\ntorch.save({'x': kept}, 'file')",
    "printed": "kept = x.cpu()\nx += 1\nprint(kept)\nprint(x)",
    "sliced": "kept = x.cpu()\nx += 1\nprint(kept[1:].sum())",
    "written back": "kept = x.cpu()\nkept.mul_(2)\nprint(x.sum())",
    "written through NumPy": "kept = x.cpu().numpy()\nkept[0] = 7\nprint(x.sum())",
    "written to a slice": "kept = x.cpu()\nkept[0] = 7\nprint(x.sum())",
    "cloned late": "kept = x.cpu()\nx += 1\ny = torch.zeros(3)\ny.copy_(kept)\nprint(y * 2)",
    "stacked": "path = []\nfor _ in range(3):\n kept = x.cpu()\n path += [kept]\n x += 1\n"
    "print(torch.stack(path))",
    "arrays": "path = []\nfor _ in range(4):\n kept = x.cpu()\n path += [kept.numpy()]\n x += 1\n"
    "print(path)",
}


@pytest.mark.parametrize("name", LOST_COPIES)
def test_a_lost_copy_is_traced_to_its_move(pair, name):
    start = "import torch\nx = torch.randn(3).cuda()\nprint(x.cpu().sum())\n"
    difference = pair.compare(start + LOST_COPIES[name]).difference
    assert difference.kind is Kind.LOST_COPY
    assert "kept = x.cpu()" in difference.lost_copy.after.text


def test_a_move_that_is_no_longer_made(pair):
    original = """
        import torch
        x = torch.randn(3)
        y = x.cuda(0) if torch.cuda.is_available() else x
        y.mul_(2)
        print(x.sum())
    """
    lost = pair.compare(original).difference.lost_copy
    assert (lost.before.number, lost.after) == (3, None)


def test_a_dropped_write(pair):
    original = """
        import torch
        x = torch.randn(4).cuda()
        a, b = x.chunk(2)
        a.mul_(2)
        print(x.sum())
    """
    difference = pair.compare(original, ("x.chunk(2)", "x.clone().chunk(2)")).difference
    assert (difference.kind, difference.place.number) == (Kind.RESULT, 5)
    assert "clone" in pair.edit_behind(difference)


def test_what_is_no_difference(pair):
    original = """
        import torch
        from torch import nn
        x = torch.randn(4, 4).cuda()
        print(x / 0, (x - x) / 0, x.log(), x.double() * 1e200)
        print(torch.fft.fft(x).abs(), x.to_sparse() * 2, torch.empty(2, device="meta") + 1)
        print(torch.vmap(torch.sin)(x), torch.jit.trace(torch.cos, x)(x), x[:0].sum())
        buffer = torch.FloatTensor(300, 4).cuda()
        for row in range(4):
            buffer[row] = x[row]
        print(buffer[torch.tensor([0, 3])].sum(), torch.Tensor(9).normal_().sum())
        for _ in range(4):
            shown = x.cpu().numpy()
            x += 1
        layer = nn.DataParallel(nn.Linear(4, 4)).cuda()
        if torch.cuda.is_available():
            for _ in range(100):
                layer(torch.ones(4, 4).cuda()).relu()
        print(layer(x).relu().sum())
        print(1 - (x > 4).byte())
    """
    edits = [
        ("nn.DataParallel(nn.Linear(4, 4))", "nn.Linear(4, 4)"),
        ("1 - (x > 4).byte()", "~(x > 4)"),
    ]
    comparison = pair.compare(original, *edits)
    assert comparison.agrees and not comparison.expected, comparison


@pytest.mark.parametrize(
    "change",
    [
        "y = y.t()",
        "y = y.flip(0)",
        "y = y.clone(); y[501, 77] += 1",
        "y = y.where(y < 6, torch.nan)",
    ],
)
def test_a_change_to_a_large_tensor(pair, change):
    original = "import torch\ny = torch.randn(600, 600).cuda() * 2\npass\nprint(y + 1)\n"
    assert pair.compare(original, ("pass", change)).difference


@pytest.mark.parametrize("edit", ["range(2)", "range(4)"])
def test_a_loop_of_another_length(pair, edit):
    original = (
        "import torch\nfor i in range(3):\n    print((torch.ones(1).cuda() * i + 2).item())\n"
    )
    assert pair.compare(original, ("range(3)", edit)).difference.kind is Kind.COURSE


@pytest.mark.parametrize(("check", "is_difference"), [("False", False), ("i > 0", True)])
def test_a_line_that_runs_only_on_a_gpu(pair, check, is_difference):
    original = f"""
        import torch
        for i in range(3):
            x = torch.randn(2).cuda()
            if torch.cuda.is_available() or {check}:
                print(x.exp().sum().item())
            print(x.max().item())
    """
    comparison = pair.compare(original)
    assert bool(comparison.difference) == is_difference
    assert is_difference or comparison.limit == "only the original runs main.py:5"


def test_workers_that_only_a_gpu_gets(pair):
    original = """
        import random, numpy, torch
        class Noisy:
            def __len__(self):
                return 10
            def __getitem__(self, index):
                return torch.rand(2) + random.random() + numpy.random.rand() + index
        weight = torch.ones(2).cuda().requires_grad_()
        optimizer = torch.optim.SGD([weight], 0.1)
        workers = 2 * torch.cuda.is_available()
        for epoch in range(2):
            for batch in torch.utils.data.DataLoader(Noisy(), 2, True, num_workers=workers):
                torch.dropout(batch.cuda() * weight, 0.5, True).sum().backward()
                optimizer.step()
    """
    comparison = pair.compare(original)
    assert (comparison.agrees, comparison.steps, comparison.limit) == (True, 10, None)


def test_a_generator_of_numpy_is_seeded(pair):
    original = "import numpy, torch\nprint(torch.tensor(numpy.random.default_rng().random(3)) + 1)"
    assert pair.compare(original).agrees


def test_a_scaler_for_the_cpu(pair):
    scaled = "scaler.scale(loss).backward(); scaler.unscale_(optimizer)"
    original = edited(
        TRAINING,
        ("for step in", 'scaler = torch.amp.GradScaler("cuda")\nfor step in'),
        ("loss.backward()", scaled),
        ("optimizer.step()", "scaler.step(optimizer); scaler.update()"),
    )
    comparison = pair.compare(original, KEEPS_COPY, ('"cuda"', '"cpu"'))
    assert (comparison.agrees, comparison.steps) == (True, 4)


def test_a_result_that_nothing_reads(pair):
    original = "import torch\ny = torch.ones(1).cuda() * 2\n"
    assert pair.compare(original, ("* 2", "* 3")).difference.place.number == 2


def test_a_cut_gradient_without_an_optimizer(pair):
    original = """
        import torch
        x = torch.randn(3).cuda().requires_grad_()
        y = x * 2
        (y + x.exp()).sum().backward()
        print(x.grad)
    """
    difference = pair.compare(original, ("x * 2", "x.data * 2")).difference
    assert (difference.kind, difference.place.number) == (Kind.GRADIENT, 3)


def test_a_port_that_skips_every_step(pair):
    comparison = pair.compare(TRAINING, KEEPS_COPY, ("optimizer.step()", "pass"))
    assert comparison.difference and not comparison.steps


def test_a_program_that_does_not_repeat_itself(pair):
    original = edited(TRAINING, ("labels = ", "torch.manual_seed(time.time_ns())\nlabels = "))
    assert pair.compare(original, KEEPS_COPY).difference
    comparison = compare(pair.before, pair.after, pair.record(original, on_gpu=True))
    assert (comparison.difference, comparison.agrees) == (None, False)
    assert "randint" in comparison.unrepeatable.place.text


def test_an_edit_is_blamed_before_the_program_stops_repeating_itself(pair):
    original = TRAINING + "print(torch.ones(1) * (time.time() % 1))\n"
    pair.compare(original, KEEPS_COPY, ("correct / len", "correct // len"))
    assert compare(pair.before, pair.after, pair.record(original, on_gpu=True)).difference


@pytest.mark.parametrize(
    "edits", [[], [("correct / len", "correct // len")]], ids=["right", "wrong"]
)
def test_timings_in_tensors_do_not_stop_the_comparison(pair, edits):
    timing = "print(torch.tensor([time.time() % 1, 2]).mean().item())"
    original = edited(TRAINING, ("print(loss.item())", timing))
    assert pair.compare(original, KEEPS_COPY, *edits).steps == 1
    comparison = compare(pair.before, pair.after, pair.record(original, on_gpu=True))
    assert (comparison.steps, comparison.agrees) == (4, not edits)
    assert not edits or "//" in comparison.difference.place.text


def test_nothing_compared_is_no_agreement(pair):
    comparison = pair.compare("import torch\ntorch.ones(1).cuda()\n")
    assert not comparison.agrees
    assert summarize(comparison).startswith("Nothing was compared")


def test_a_run_that_is_cut_short_is_compared_up_to_there(pair):
    stop = "torch.optim.Optimizer.__module__ and __import__('sys').modules['torch.optim.optimizer']"
    hook = f"({stop}).register_optimizer_step_post_hook(lambda *_: step == 1 and os._exit(9))\n"
    port = on_the_cpu(edited(TRAINING, ("for step in", f"{hook}for step in")))
    comparison = compare(pair.record(TRAINING, True), pair.record(port, False, may_fail=True))
    assert (comparison.agrees, comparison.steps) == (True, 2)


@pytest.mark.parametrize("edits", [[KEEPS_COPY], []], ids=["right", "lost copy"])
def test_a_long_run_leaves_a_bounded_record(pair, edits):
    pair.patches = {"BEGINNING_BYTES": 50_000}
    original = edited(TRAINING, ("range(4)", "range(203)"), ("step == 1", "step == 100"))
    comparison = pair.compare(original, *edits)
    assert sum(file.stat().st_size for file in pair.after.folder.iterdir()) < 300_000
    assert comparison.steps == 203
    if edits:
        assert comparison.agrees and comparison.operations_after_steps and comparison.limit
    else:
        assert "value.cpu()" in comparison.difference.lost_copy.after.text


@pytest.mark.parametrize("steps", [4, 0])
def test_steps_are_compared_after_more_operations_than_are_recorded(pair, steps):
    pair.patches = {"BYTES_BETWEEN_STEPS": 3000}
    comparison = pair.compare(TRAINING.partition("model.load")[0], ("range(4)", f"range({steps})"))
    assert (comparison.agrees, comparison.steps) == (bool(steps), steps)
