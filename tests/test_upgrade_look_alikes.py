"""Code that only looks like a removed API stays, and a doubtful successor is not written."""

import sys

import pytest

from machines import on_cpu

LOOK_ALIKES = """
    import os.path

    import numpy as np
    import pandas as pd
    import torch
    from PIL import ImageFont
    from scipy.spatial.transform import Rotation

    import fractions


    class Own:
        def backward(self, retain_variables=False):
            return retain_variables

        def sum(self, keepdim):
            return keepdim

        def multinomial(self):
            return 3

        def to_csv(self, line_terminator):
            return line_terminator

        def getsize(self, text):
            return len(text)

        def symeig(self):
            return 4

        def __getitem__(self, position):
            return position.item()


    def use(own):
        return own.backward(retain_variables=True), own.sum(keepdim=1), own.multinomial()


    own = Own()
    print(list(map(use, [own])), own.to_csv(line_terminator=";"), own.getsize("a"), own.symeig())
    print(own[torch.arange(4).argmax() / 2], fractions.gcd(1, 2))
    print(Rotation.identity().as_matrix().shape, os.path.getsize(os.devnull))
    font = ImageFont.load_default()
    print(font.font.getsize('a'))
    share = torch.arange(4).argmax() / 2
    print(torch.ones(2)[share] if len(os.devnull) < 2 else share)
    print(np.arange(4).argmax() / 2, (pd.Series([1, 2]).div(2)).tolist())
"""


def test_look_alikes_are_left_alone(project):
    project.write("main.py", LOOK_ALIKES)
    project.write("fractions.py", "def gcd(a, b):\n    return 'own'\n")
    before = project.files()
    result = project.devport("fix", "--select", "AGE", "--unsafe-fixes")
    assert (result.exit_code, project.files()) == (0, before), result.stdout


def test_a_signal_that_may_be_complex_keeps_its_spectrum(project):
    project.write(
        "main.py",
        """
        import torch

        signals = {"real": torch.ones(16), "complex": torch.ones(16, dtype=torch.complex64)}
        print(torch.stft(signals["complex"], 8).dtype, torch.stft(signals["real"], 8).size(-1))
        """,
    )
    project.devport("fix", "--select", "AGE")
    assert on_cpu(project.path).output == "torch.complex64 2\n"


@pytest.mark.parametrize(
    "code",
    [
        "np.histogram(x, bins=[0, 1, 5], normed=True)",
        "np.asfarray(x, int)",
        "pd.read_csv(x).ix[0, 1]",
        "class Own(torch.utils.data.dataloader._DataLoaderIter): pass",
        "torchvision.io.read_video(x)",
        "torchvision.transforms.RandomRotation(5, fillcolor=1, fill=2)",
    ],
)
def test_what_has_no_sure_successor_is_only_reported(project, code):
    project.write("a.py", f"import numpy as np, pandas as pd, torch, torchvision\n{code}\n")
    before = project.files()
    result = project.devport("fix", "--select", "AGE", "--unsafe-fixes")
    assert (result.exit_code, project.files()) == (1, before), result.stdout


def test_successors_give_the_old_kind_of_result(project):
    project.write(
        "main.py",
        """
        import pandas as pd
        import torch
        from PIL import Image, ImageDraw, ImageFont
        from torch.utils.data.dataloader import DataLoader, _DataLoaderIter

        batches = _DataLoaderIter(DataLoader([1, 2], batch_size=2))
        print(next(batches).tolist(), isinstance(batches, _DataLoaderIter))
        print(next({1: 2}.iteritems()), {3: 4}.itervalues().next())
        table = pd.DataFrame({"a": [1], "b": [2]})
        print(table.append(pd.Series({"a": 3, "b": 4}), ignore_index=True).values.tolist())
        factors, pivots = torch.linalg.lu_factor(2 * torch.eye(2).repeat(2, 1, 1))
        print(torch.tensor([[2.0, 4.0], [6.0, 8.0]]).btrisolve(factors, pivots).tolist())
        font, draw = ImageFont.load_default_imagefont(), ImageDraw.Draw(Image.new("L", (9, 9)))
        print(font.getsize("cat"), draw.textsize("cat", font))
        """,
    )
    result = project.devport("fix", "--select", "AGE")
    run = on_cpu(project.path)
    assert run.output.splitlines() == [
        "[1, 2] True",
        "(1, 2) 4",
        "[[1, 2], [3, 4]]",
        "[[1.0, 2.0], [3.0, 4.0]]",
        "(18, 11) (18, 11)",
    ], run.error + result.stdout


def test_a_newer_scipys_simps_is_only_renamed(project):
    project.write("main.py", "from scipy.integrate import simps\n\nprint(simps([0, 1, 8, 27]))\n")
    project.write("requirements.txt", "scipy==1.12.0\n")
    project.devport("fix", "--select", "AGE")
    assert on_cpu(project.path).output == "20.5\n"


@pytest.mark.parametrize(
    ("code", "is_changed"),
    [
        ("T.Resize(2)(torch.ones(1, 8, 8))", True),
        ("T.functional.resize(torch.ones(1, 8, 8), 2)", True),
        ("T.Compose([T.ToTensor(), T.RandomResizedCrop(2)])", True),
        ("torch.nn.Sequential(T.Resize(2))", True),
        ("T.Compose([T.Resize(2), T.ToTensor(), T.Normalize(0, 1)])", False),
        ("T.Compose([T.ToTensor(), T.ToPILImage(), T.Resize(2)])", False),
        ("T.Compose([T.ToTensor(), T.Resize(2, T.InterpolationMode.NEAREST)])", False),
        ("T.Resize(2, antialias=True)(torch.ones(1, 8, 8))", False),
    ],
)
def test_only_a_resize_of_tensors_loses_its_antialiasing(project, code, is_changed):
    project.write("a.py", f"import torch\nimport torchvision.transforms as T\n{code}\n")
    project.write("requirements.txt", "torch==2.0.1\n")
    project.devport("fix", "--select", "AGE")
    assert ("antialias=None" in project.read("a.py")) == is_changed


@pytest.mark.needs_linux("a run of `port`")
def test_port_reads_a_dumped_namespace_and_names_the_option_for_other_objects(project):
    project.write(
        "main.py",
        """
        import collections

        import yaml

        print(yaml.load("!!python/object:argparse.Namespace {rates: [1]}").rates)
        print(yaml.load(yaml.dump(collections.Counter("a"))))
        """,
    )
    result = project.devport("port", "--", sys.executable, "main.py")
    assert result.exit_code and "--trust-checkpoints" in result.output
    assert on_cpu(project.path).output == "[1]\n"
    assert (
        project.devport("port", "--trust-checkpoints", "--", sys.executable, "main.py").exit_code
        == 0
    )
    assert on_cpu(project.path).output == "[1]\nCounter({'a': 1})\n"


@pytest.mark.needs_linux("a run of `port`")
def test_a_run_shows_the_class_that_has_lost_a_member(project):
    project.write(
        "main.py",
        """
        from PIL import ImageFont
        from scipy import sparse


        class CIFAR10:
            data = [1, 2, 3]


        things = {1: ImageFont.load_default_imagefont(), 2: sparse.eye(1).tocsr(), 3: CIFAR10()}
        font, matrix, images = things.values()
        print(font.getsize("cat"), matrix.A)
        images.train_data = images.train_data[:2]
        print(images.data)
        """,
    )
    result = project.devport("port", "--", sys.executable, "main.py")
    assert on_cpu(project.path).output == "(18, 11) [[1.]]\n[1, 2]\n", result.output
