"""The upgrade rules that depend on a value's type, against code that only looks like their case."""

import textwrap

import pytest

from machines import on_cpu

PRELUDE = """\
import random

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable


def hidden(value):
    return eval("value")


"""
# Each works today.
WORKING = {
    "classes with their own `next` and `has_key`": """
        class Batches:
            def __iter__(self): return self
            def __next__(self): return 1
            def next(self): return 2
        class Proxy:
            def __getattr__(self, name): return lambda *_: name
        print(iter(Batches()).next(), Proxy().has_key(1))
    """,
    "a field of the same name in another class": """
        class LoRA(nn.Module):
            def __init__(self, alpha=8, r=16):
                super().__init__()
                self.scale = alpha / r
            def forward(self, x): return x * self.scale
        class Up(nn.Module):
            def __init__(self, c=2, scale=4):
                super().__init__()
                self.scale = scale
                self.fc = nn.Linear(c, c * self.scale)
        print(LoRA()(torch.ones(1)), Up())
        class A:
            def __init__(self): self.pos = torch.arange(4) / 2
            def go(self): return self.pos.sin()
        class B:
            def __init__(self, pos): self.pos = pos
            def go(self, x): return torch.ones(4)[self.pos], torch.gather(x, 0, self.pos)
        print(A().go(), B(torch.tensor([1])).go(torch.ones(4)))
    """,
    "a quotient that is rounded before its use": """
        import math
        class Loader:
            def __init__(self, data, batch_size):
                self.data, self.batch_size = data, batch_size
                self.num_batches = len(data) / batch_size
                self.num_batches = math.ceil(self.num_batches)
            def __iter__(self):
                for i in range(self.num_batches):
                    yield self.data[i * self.batch_size:(i + 1) * self.batch_size]
        print(list(Loader(list(range(10)), 4)))
        import math
        def batches(data, batch_size):
            n = len(data) / batch_size
            n = math.ceil(n)
            return [data[i * batch_size:(i + 1) * batch_size] for i in range(n)]
        print(batches(list(range(10)), 4))
        import math
        N = 10; BS = 4
        steps = N / BS
        steps = math.ceil(steps)
        def train():
            for i in range(steps): print(i)
        train()
        def subset(x, percent):
            n = percent / 100
            n = int(n * x.size(0))
            return [x[i] for i in range(n)]
        print(len(subset(torch.arange(100), 30)))
        class A:
            def __init__(self):
                self.idx = torch.arange(8) / 3
                self.idx = self.idx.round().long()
            def go(self): return torch.arange(4.)[self.idx]
        print(A().go())
    """,
    "a use that never runs": """
        class Att(nn.Module):
            def __init__(self, d, h):
                super().__init__()
                self.dk = d / h
                self.h = h
            def split(self, x):
                return x.view(-1, self.h, self.dk)
            def forward(self, x):
                return x / self.dk ** .5
        print(Att(10, 4)(torch.ones(2)))
    """,
    "a loss whose reduction is set later": """
        criterion = nn.MSELoss()
        criterion.reduction = 'none'
        loss = criterion(torch.randn(3), torch.randn(3))
        print(loss[0].item())
    """,
    "quotients that are data": """
        print(torch.FloatTensor(hidden(np.array([51, 102])) / 255))
        scaled = hidden(np.ones(2)) / 4
        print(torch.Tensor(scaled), torch.DoubleTensor(scaled * 2))
        print(nn.LPPool1d(3 / 2, 2)(torch.ones(1, 2)))
        series, length = hidden(pd.Series([1, 2, 3], index=[0.5, 1.5, 2.5])), hidden(3)
        print(series.loc[: length / 2].tolist(), np.mgrid[0 : length / 2, 0:1].shape)


        class Clip:
            def __getitem__(self, span):
                return span.stop


        print(hidden(Clip())[: length / 2], Clip()[: length / 2], hidden({1.5: "key"})[length / 2])


        def scale(x, total, parts, repeats=False):
            ratio = total / parts
            if repeats:
                return [x for _ in range(ratio)]
            return x * ratio


        print(scale(2, 3, 2))
    """,
    "methods of the project's own": """
        class Box:
            data = [1, 2]

            def expand(self, margin):
                return margin

            def view(self, *angles):
                return angles

            def masked_fill(self, mask, value):
                return mask * value

            def clamp(self):
                return np.array([True, False])

            def keys(self):
                return {0: "first"}

            def long(self):
                return np.array([3.0])


        def masked_select(mask):
            return mask + mask


        def topk(flags):
            return flags.dtype


        box, size, flags = hidden(Box()), hidden(3), torch.ByteTensor([2, 0])
        print(box.expand(size / 2), box.view(size / 2, -1), box.masked_fill(flags, 2))
        print(masked_select(flags), topk(flags > 0), 1 - (box.clamp() > 0), box.keys()[0])
        halves = box.long()
        halves /= 2
        print(halves)
    """,
    "pandas": """
        frame = hidden(pd.DataFrame({"a": [1], "b": [2]}))
        print(frame.keys()[1:], frame.keys()[[1]], frame.keys() + ["x", "y"])
    """,
    "a module in place of a tensor": """
        model = hidden(nn.Sequential(nn.Linear(1, 1))).float()
        print(type(model[0]).__name__, type(model.double()[0]).__name__)
    """,
    "a loss that has a dimension": """
        weight = hidden(torch.ones(2, requires_grad=True))
        kept = weight.sum(0, keepdim=True)
        kept.backward()
        added = torch.zeros(1) + weight.sum()
        added.backward()
        opaque = hidden(weight.sum().view(1))
        opaque.backward()
        total = opaque.data[0] * 2
        print(kept.data[0], added.data[0], total.item(), torch.exp(opaque.data[0]))
    """,
    "a value that a loop turns into a float": """
        total = torch.tensor([3])
        for turn in range(2):
            step = total + 1
            if turn:
                step /= 2
            total = step * 0.75
        print(total)
    """,
    "a rank that is not what it seems": """
        grown = torch.tensor(1.0)
        grown.unsqueeze_(0)
        swapped = torch.tensor([3])
        swapped.data = torch.tensor([3.0])
        swapped /= 2
        options = hidden({"dim": 0})
        head = nn.AdaptiveLogSoftmaxWithLoss(in_features=4, n_classes=3, cutoffs=[1])
        print(grown[0], swapped, torch.ones(2, 2).sum(**options)[0], torch.ones(3, 1, 1).det()[0])
        print(head(torch.ones(2, 4), torch.tensor([0, 1]))[0].shape)


        class Counter:
            def __init__(self):
                self.total = torch.tensor([3])

            def halve(self):
                self.total /= 2


        counter = Counter()
        counter.total = torch.tensor([3.0])
        counter.halve()
    """,
    "writes that others see": """
        layer = nn.Linear(1, 4)


        def decode(x):
            boxes = layer(x)
            xy, wh = boxes.chunk(2, -1)
            xy *= 8
            wh.exp_()
            return boxes


        def listed(x):
            first, second = layer(x).chunk(2, -1)
            both = [first, second]
            first += 1
            return both


        def flat(x):
            return x.data.resize_(4)


        with torch.no_grad():
            print(decode(torch.ones(1, 1)), listed(torch.ones(1, 1)))
        image = torch.ones(2, 2)
        print(flat(image), image)
    """,
    "a frozen parameter": """
        class Table(nn.Module):
            def __init__(self, source):
                super().__init__()
                self.rows = nn.Parameter(torch.zeros(2), requires_grad=False)
                self.rows[0] = source.sum()


        source = torch.ones(2, requires_grad=True)
        print(Table(source).rows.requires_grad)
    """,
    "autograd functions that are not called as objects": """
        class Twice(torch.autograd.Function):
            def forward(ctx, x):
                return x * 2


        class Decode(torch.autograd.Function):
            def forward(self, x):
                return x + 1


        twice, decode = Twice(), Decode()
        print(twice.apply(torch.ones(1)), decode.forward(torch.ones(1)))
    """,
    "others": """
        layer = nn.Linear(1, 1)
        setattr(layer, "weight", F.dropout(layer.weight, 0.5, training=hidden(False)))
        pixels = np.array([128]).astype(np.uint8)
        np.random.seed(np.arange(3)[1])
        random.seed(int(np.arange(3)[1]))
        print(layer.weight.shape, pixels / 256, np.random.choice((1, 2)), random.random())
    """,
}
# Each fails today, and is given with what it must print.
FAILING = {
    "a fraction filled into labels": (
        """
        label = torch.full((2,), 1)
        label.fill_(0.5)
        print("%.3f" % nn.BCELoss()(torch.full((2,), 0.25), label))
        """,
        "0.837\n",
    ),
    "an inverted mask that is joined with another": (
        """
        keep, extra = torch.ByteTensor([1, 0, 1]), torch.ByteTensor([0, 0, 1])
        print(torch.ones(3).masked_fill(~keep | extra, 0).tolist())
        print(torch.ones(3).masked_fill((~keep).byte(), 0).tolist())
        """,
        "[1.0, 0.0, 0.0]\n[1.0, 0.0, 1.0]\n",
    ),
    "an indexed sum that a caller differentiates": (
        """
        def penalty(weights):
            return weights.view(-1).sum()[0]


        weights = hidden(torch.ones(2, requires_grad=True))
        (weights.sum() + penalty(weights)).backward()
        print(weights.grad.tolist())
        """,
        "[2.0, 2.0]\n",
    ),
    "a piece that a method returns": (
        """
        class Attention(nn.Module):
            def project(self, x):
                return F.linear(x, torch.ones(2, 1, requires_grad=True)).chunk(2, -1)

            def forward(self, x):
                q, k = self.project(x)
                q *= hidden(3)
                return q + k


        print(Attention()(torch.ones(1, 1)).tolist())
        """,
        "[[4.0]]\n",
    ),
    "sizes and indices": (
        """
        rows, count = [1, 2, 3], 3
        print(rows[count / 2], [0] * (count / 2), torch.FloatTensor(count / 2).shape[0])
        """,
        "2 [0] 1\n",
    ),
    "seeds and choices": (
        """
        for seed in np.arange(7, 8):
            random.seed(seed)
        np.random.seed(0)
        modes = (None, (0.1, None), (None, None))
        print(random.randrange(100), [np.random.choice(modes) for _ in range(3)])
        print(np.random.choice(modes, p=[0, 0, 1]), np.random.choice(modes, 2, p=[1, 0, 0]))
        """,
        "41 [None, (0.1, None), None]\n(None, None) [None None]\n",
    ),
}
# No fix is right for these.
REPORTED = {
    "AGE204": """
        def clear(flat):
            flat[:2].zero_()


        table = torch.ones(2, 3).t() + 1
        clear(table.view(-1))
        print(table)
    """,
    "AGE205": """
        def scores(net, x):
            return net(Variable(x, volatile=True))


        scores(nn.Linear(1, 1), torch.ones(1)).sum().backward()
    """,
    "AGE206": """
        class Table(nn.Module):
            def __init__(self):
                super().__init__()
                self.rows = nn.Parameter(torch.zeros(2))
                self.rows[0] = nn.Linear(1, 1)(torch.ones(1)).sum()
    """,
    "AGE211": "print(np.sum((row for row in np.eye(2)), axis=1))",
    "AGE310": """
        label = torch.zeros(1)
        label.data.resize_(3).fill_(1)
    """,
}


def program(body):
    return PRELUDE + textwrap.dedent(body).lstrip("\n")


@pytest.mark.parametrize("name", WORKING)
def test_what_works_is_neither_reported_nor_changed(project, name):
    project.write("main.py", code := program(WORKING[name]))
    assert on_cpu(project.path).error == ""
    result = project.devport("fix", "--select", "AGE", "--unsafe-fixes")
    assert project.read("main.py") == code
    assert result.exit_code == 0, result.stdout


@pytest.mark.parametrize("name", FAILING)
def test_a_fix_gives_the_right_values(project, name):
    body, expected = FAILING[name]
    project.write("main.py", program(body))
    project.devport("fix", "--select", "AGE")
    run = on_cpu(project.path)
    assert (run.error, run.output) == ("", expected), project.read("main.py")


@pytest.mark.parametrize(
    "body",
    [
        """
        label = torch.full((3,), 1)
        def loss(scores, is_binary):
            if is_binary:
                return F.binary_cross_entropy_with_logits(scores[:, 0], label)
            return F.cross_entropy(scores, label)
        print(loss(torch.ones(3, 2), False))
        """,
        """
        class Force(nn.Module):
            def forward(self, x):
                x.requires_grad_(True)
                return torch.autograd.grad((x * x).sum(), x)[0]
        def test(net, batch):
            x = Variable(batch, volatile=True)
            print(net(x).data)
        test(Force(), torch.ones(2))
        """,
    ],
    ids=["labels for two losses", "a model that takes a gradient"],
)
def test_a_fix_for_one_use_does_not_break_another(project, body):
    project.write("main.py", program(body))
    original = on_cpu(project.path)
    project.devport("fix", "--select", "AGE")
    assert on_cpu(project.path)[:2] == (original.output, "")


def test_a_python_2_script_does_not_change_a_module_that_python_3_loads_by_name(project):
    project.write("metrics.py", "def share(hits):\n    return sum(hits) / len(hits)\n")
    project.write("old.py", "from metrics import share\nprint 'share', share([1])\n")
    project.write(
        "main.py", "import importlib\nprint(importlib.import_module('metrics').share([1, 0]))\n"
    )
    project.devport("fix", "--upgrade")
    assert on_cpu(project.path).output == "0.5\n"


def test_a_python_2_class_still_divides(project):
    code = (
        "class V(object):\n    def __div__(self, other):\n        return other\nprint V() / 2.0\n"
    )
    project.write("main.py", code)
    project.devport("fix", "--upgrade")
    assert on_cpu(project.path).output == "2.0\n"


@pytest.mark.parametrize("code", REPORTED)
def test_what_cannot_be_proved_is_reported(project, code):
    project.write("main.py", text := program(REPORTED[code]))
    result = project.devport("fix", "--select", "AGE")
    assert project.read("main.py") == text
    assert code in result.stdout and result.exit_code == 1


def test_a_python_2_division_that_no_form_keeps_is_reported(project):
    """The dividend was a float or an integer, and is an integer either way now."""
    project.write("main.py", "import sys\nprint max(round(len(sys.argv) * 2.6), 1) / 2\n")
    result = project.devport("fix", "--select", "AGE")
    assert "AGE002" in result.stdout and result.exit_code == 1
    assert on_cpu(project.path).output == "1.5\n"


def test_fixes_for_masks_and_quotients_run_on_a_pinned_version(project):
    project.write("requirements.txt", "torch==1.1.0\n")
    body = """
        counts = torch.tensor([7, -7])
        counts /= 2
        counts.div_(2)
        print(counts.masked_fill(torch.ByteTensor([1, 0]), 0).tolist())
    """
    project.write("main.py", program(body))
    project.devport("fix", "--select", "AGE")
    fixed = project.read("main.py")
    assert ".bool()" not in fixed and fixed.count("torch.__version__") == 2
    assert on_cpu(project.path).output == "[0, -1]\n"
