"""A GPU that the user asks for is used, or its absence is an error or a notice."""

import pytest

from machines import on_cpu, on_gpu

START = """\
import os, runpy, sys
sys.stderr = sys.stdout
sys.argv = ["train.py", *{arguments!r}.split()]
os.environ["GPU"] = "0"
runpy.run_path("train.py", run_name="__main__")
"""
TRAIN = """\
import argparse, os, sys, warnings
import click, torch
warnings.simplefilter("ignore")
parser = argparse.ArgumentParser()
parser.add_argument({option})
args, _ = parser.parse_known_args()
x = torch.ones(1)
{code}
print("trained on", x.device.type)
"""
CLICK = """\
@click.command()
@click.option("--gpu", type=int, required=True)
def main(gpu):
    return x.to(f"cuda:{gpu}")
x = main(standalone_mode=False)"""
BY_NAME, BY_NUMBER = '"--device", default="cuda"', '"--gpu", type=int, default=0'
LATE = 'os.environ["CUDA_VISIBLE_DEVICES"] = "0"\n'


def port_and_run(project, option, code, arguments):
    project.write("train.py", TRAIN.format(option=option, code=code))
    project.write("main.py", START.format(arguments=arguments))
    assert project.devport("fix", "--unsafe-fixes", "train.py").exit_code == 0
    assert project.places("train.py") == []
    assert on_gpu(project.path)[:2] == ("trained on cuda\n", "")
    return on_cpu(project.path)


@pytest.mark.parametrize(
    "code", ["x = x.to(args.device)", 'if args.device.startswith("cuda"):\n    x = x.cuda()']
)
def test_only_the_default_falls_back(project, code):
    assert port_and_run(project, BY_NAME, code, "--device cuda:0").error
    project.write("main.py", START.format(arguments=""))
    assert on_cpu(project.path)[:2] == ("trained on cpu\n", "")


@pytest.mark.parametrize(
    ("option", "code", "arguments"),
    [
        (BY_NAME, f"{LATE}for _ in range(3):\n    x = x.to(args.device)", "--device cuda:0"),
        (BY_NAME, f'{LATE}if args.device == "cuda":\n    x = x.cuda()', "--device cuda"),
        ('"--on", default="gpu"', 'x = x.to("cuda" if args.on == "gpu" else "cpu")', "--on gpu"),
        (BY_NUMBER, 'x = x.to(torch.device(f"cuda:{args.gpu}"))', "--gpu 0"),
        (BY_NUMBER, "x = x.to(args.gpu)", "--gpu 0"),
        (BY_NUMBER, "x = x.cuda(args.gpu)", "--gpu 0"),
        ('"--gpu", type=int', "x = x.cuda(args.gpu)", "--gpu 0"),
        (BY_NUMBER, "torch.cuda.set_device(args.gpu)\nx = x.cuda()", "--gpu 0"),
        (BY_NUMBER, "with torch.cuda.device(args.gpu):\n    x = x.cuda()", "--gpu 0"),
        (BY_NAME, f'{LATE}on = args.device != "cpu"\nif on:\n    x = x.cuda()', "--device cuda:0"),
        (BY_NUMBER, 'x = x.to("cuda:" + sys.argv[2])', "--gpu 0"),
        (BY_NUMBER, 'device = int(os.environ["GPU"])\nx = x.to(device)', ""),
        ('"--seed"', CLICK, "--gpu 0"),
    ],
)
def test_a_fallback_from_a_requested_gpu_says_so_once(project, option, code, arguments):
    notice, result = port_and_run(project, option, code, arguments).output.splitlines()
    assert "no GPU" in notice
    assert result == "trained on cpu"


def test_a_rank_is_no_request(project):
    code = 'torch.cuda.set_device(args.local_rank)\nx = x.to(f"cuda:{args.local_rank}")'
    run = port_and_run(project, '"--local_rank", type=int, default=0', code, "")
    assert run[:2] == ("trained on cpu\n", "")
