"""`port` changes a README's command until it suits this machine."""

import shlex
import subprocess

import pytest

from devport.port.plan import flags
from devport.port.plan.command import Command
from devport.port.strategies.launch import first_plan
from devport.verify.notes import Option

pytestmark = pytest.mark.needs_unix("the command is a line for sh")
PARSER = "import argparse, os, sys\nparser = argparse.ArgumentParser()\n"


def again(folder, told):
    line = ["sh", "-c", told["command"]]
    return subprocess.check_output(line, cwd=folder.path, env=folder.environment, text=True).strip()


def port(folder, command, *options):
    return folder.summary(*options, "--", *shlex.split(command))


@pytest.mark.parametrize(
    ("given", "single", "has_rank"),
    [
        ("torchrun --nnodes=1 --nproc_per_node=N t.py --lr 1", "python t.py --lr 1", True),
        (
            "torchrun --standalone --nproc_per_node 8 -m pkg.train -m x",
            "python -m pkg.train -m x",
            True,
        ),
        ("torchrun -m --nproc_per_node 8 pkg.train a.py", "python -m pkg.train a.py", True),
        ("python -u -m torch.distributed.launch --use_env t.py", "python -u t.py", True),
        ("accelerate launch --config_file a.yaml --multi_gpu t.py", "python t.py", False),
        ("deepspeed --include localhost:0,1 t.py --x", "python t.py --x", True),
        ("mpiexec -n python t.py", "python t.py", False),
        ("srun --gres=gpu:8 -N 2 torchrun --nproc_per_node=8 t.py", "python t.py", True),
        ("nohup horovodrun -np 4 python t.py", "python t.py", False),
        ("sbatch -N 2 job.slurm 8", "bash job.slurm 8", False),
        ("hatch run torchrun t.py", "python t.py", True),
        ("A=1 env_b=2 python t.py C=3", "python t.py C=3", False),
        ("accelerate config", "accelerate config", False),
    ],
)
def test_a_launch_becomes_one_process(given, single, has_rank):
    command = first_plan(Command.parse(shlex.split(given))).command
    assert command.words[1:] == tuple(single.split()[1:])
    assert command.is_python == single.startswith("python")
    assert (command.variables.get("WORLD_SIZE") == "1") == has_rank


@pytest.mark.parametrize(
    ("given", "option", "changed"),
    [
        ("-b 64 data", Option(["-b", "--batch-size"], 64), "-b 8 data"),
        ("--batch_size=64 --x", Option(["--batch-size"], 64), "--batch_size=8 --x"),
        ("fit", Option(["--bs"], 64, goes_first=True), "--bs 8 fit"),
        ("--ids 0 1 2 --x", Option(["--ids"], [0], "list"), "--ids 8 --x"),
        ("+data.bs=64 lr=1", Option(["data.bs"], 64, "override"), "+data.bs=8 lr=1"),
        ("lr=1", Option(["data.bs"], 64, "override"), "lr=1 data.bs=8"),
    ],
)
def test_an_option_keeps_its_place_and_spelling(given, option, changed):
    command = Command(("python", "-u", "t.py", *given.split()))
    assert " ".join(flags.with_option(command, option, 8).words) == f"python -u t.py {changed}"


def test_variables_and_arguments_stay_text(folder):
    folder.write("main.py", "import os, sys\nprint(os.environ['NAME'], sys.argv[1])")
    _, told = folder.summary("--", "NAME=a $(b) 'é'", "python", "main.py", "; `c`")
    assert again(folder, told) == "a $(b) 'é' ; `c`"


def test_a_script_that_expects_a_rank_forms_its_group(folder):
    code = """
        import os, torch, torch.distributed as dist
        rank = int(os.getenv("LOCAL_RANK"))
        dist.init_process_group("nccl")
        total = torch.ones(1).cuda(rank)
        dist.all_reduce(total)
        print(total.item(), dist.get_world_size())
        """
    folder.write("main.py", code)
    status, told = port(folder, "python main.py")
    assert (status, again(folder, told)) == (0, "1.0 1")


def test_a_required_local_rank_is_passed(folder):
    code = (
        "parser.add_argument('--local_rank', required=True)\nprint(parser.parse_args().local_rank)"
    )
    folder.write("main.py", PARSER + code)
    assert again(folder, port(folder, "python -m torch.distributed.launch main.py")[1]) == "0"


def test_the_launch_of_a_script_keeps_its_folder_and_variables(folder):
    folder.write("src/main.py", "import os, sys\nprint(os.environ['A'], *sys.argv[1:])")
    folder.write("run.sh", 'cd src\nexport A="x y"\ntorchrun --nproc_per_node=8 main.py "$@"\n')
    status, told = port(folder, "bash run.sh --lr 1")
    assert (status, again(folder, told)) == (0, "x y --lr 1")


def test_a_script_of_several_steps_stays_whole_and_starts_one_process(folder):
    folder.write("prepare.py", "open('ready', 'w').write('prepared')")
    folder.write("t.py", "import os\nprint(open('ready').read(), os.environ['WORLD_SIZE'])")
    folder.write("run.sh", "python prepare.py\nsrun -N 2 torchrun --nproc_per_node 8 t.py\n")
    status, told = port(folder, "./run.sh")
    assert (status, again(folder, told)) == (0, "prepared 1")


@pytest.mark.parametrize(
    ("launcher", "passed"),
    [("launch", "--local-rank=0 --lr 1"), ("launch --use_env", "--lr 1"), ("run", "--lr 1")],
)
def test_a_launcher_module_in_a_script_of_several_steps(folder, launcher, passed):
    folder.write("prepare.py", "open('ready', 'w').write('prepared')")
    code = "print(open('ready').read(), os.environ['WORLD_SIZE'], *sys.argv[1:])"
    folder.write("t.py", f"import os, sys\n{code}")
    launch = f"python -m torch.distributed.{launcher} --nproc_per_node 2 t.py --lr 1"
    folder.write("run.sh", f"python prepare.py\n{launch}\n")
    status, told = port(folder, "bash run.sh")
    assert (status, again(folder, told)) == (0, f"prepared 1 {passed}")


def test_a_launch_that_only_prepares_does_not_stand_for_its_script(folder):
    folder.write("prepare.py", "")
    folder.write("t.py", "raise KeyError")
    folder.write("run.sh", "torchrun prepare.py\ntorchrun t.py\n")
    status, told = port(folder, "bash run.sh")
    assert (status, told["obstacle"]["error"]) == (3, "KeyError")


def test_a_script_with_windows_line_ends_is_named(folder):
    folder.write("t.py", "")
    (folder.path / "run.sh").write_bytes(b"python \\\r\n  t.py\r\n")
    assert "run.sh has CRLF line ends" in port(folder, "bash run.sh")[1]["obstacle"]["advice"]


def test_a_script_that_needs_no_change_stays_the_command(folder):
    folder.write("main.py", "print(1)")
    folder.write("run.sh", "python main.py\n")
    assert port(folder, "bash run.sh")[1]["command"] == "bash run.sh"


REFUSES_A_GPU = """
parser.add_argument("--gpus")
parser.add_argument("--fp16", nargs="?", const=True, default=False)
parser.add_argument("--precision", choices=["full", "fp16"])
parser.add_argument("--devices", nargs="+", default=[])
parser.add_argument("--use_gpu", type=bool, default=DEFAULT)
parser.add_argument("--lr")
args = parser.parse_args()
if args.gpus or args.fp16 or args.use_gpu or {"fp16", "cuda:0"} & {args.precision, *args.devices}:
    raise ValueError("That needs a GPU")
"""


@pytest.mark.parametrize(
    ("given", "default", "changed"),
    [
        ("--gpus 0, --lr 1 --fp16", False, "--lr 1"),
        ("--precision fp16 --devices cuda:0 cuda:1", False, "--precision full --devices cpu"),
        ("--lr 1", True, "--lr 1 --use_gpu ''"),
    ],
)
def test_the_programs_own_flags_ask_for_the_cpu(folder, given, default, changed):
    folder.write("main.py", PARSER + REFUSES_A_GPU.replace("DEFAULT", str(default)))
    status, told = port(folder, f"python main.py {given}")
    assert (status, told["command"], told["fixed"]) == (0, f"python main.py {changed}", [])
    assert all(change["reason"] for change in told["command_changes"])


COUNTS_GPUS = """
import click

@click.command()
@click.option("--gpus", type=click.IntRange(min=1), default=8)
@click.option("--device")
def main(gpus, device):
    assert device == "cpu" and gpus <= MOST, f"no such GPU: {device} {gpus}"

main()
"""


@pytest.mark.parametrize(("most", "kept"), [(8, 4), (1, 1)])
def test_a_number_of_gpus_is_kept_or_made_one(folder, most, kept):
    folder.write("main.py", COUNTS_GPUS.replace("MOST", str(most)))
    status, told = port(folder, "python main.py --gpus=4 --device=cuda")
    assert (status, told["command"]) == (0, f"python main.py --gpus={kept} --device=cpu")
    assert bool(told["may_change_results"]) == (kept != 4)
    assert "not in the range" in port(folder, "python main.py --gpus=0")[1]["obstacle"]["advice"]


def test_a_flag_stays_if_the_program_needs_a_value(folder):
    code = "parser.add_argument('--gpus')\nids = parser.parse_args().gpus.split(',')\n"
    folder.write("main.py", f"{PARSER}{code}raise ValueError('There is no GPU')")
    assert port(folder, "python main.py --gpus 0,1")[1]["command"] == "python main.py --gpus 0,1"


def test_sharding_goes_if_the_error_names_it(folder):
    options = "for name in ('fsdp', 'fsdp_wrap', 'deepspeed'): parser.add_argument('--' + name)\n"
    check = "assert not parser.parse_args().fsdp, 'Using fsdp only works in distributed training'"
    folder.write("main.py", PARSER + options + check)
    told = port(folder, "python main.py --fsdp 'full_shard auto' --fsdp_wrap L --deepspeed a")[1]
    assert told["command"] == "python main.py --deepspeed a"


def test_the_original_keeps_its_gpu_for_the_comparison(folder):
    code = """
        import click, torch

        @click.command()
        @click.option("--device", required=True)
        def main(device):
            model = torch.nn.Linear(2, 1).to(device)
            model(torch.ones(2, device=device)).sum().backward()
            torch.optim.SGD(model.parameters(), 0.1).step()

        main()
        """
    folder.write("main.py", code)
    status, told = folder.summary("--", "python", "main.py", "--device=cuda", compares=True)
    assert (status, told["command"]) == (0, "python main.py --device=cpu")
    assert told["comparison"]["same"] is True


def test_a_variable_that_is_not_set_is_named(folder):
    folder.write("main.py", "import os\nos.environ['ENTITY']")
    assert "`ENTITY=VALUE`" in port(folder, "python main.py")[1]["obstacle"]["advice"]


def test_arguments_that_are_refused_are_named(folder):
    folder.write("main.py", PARSER + "parser.add_argument('data')\nparser.parse_args()")
    status, told = port(folder, "python main.py")
    assert status == 3 and "arguments are required: data" in told["obstacle"]["advice"]


TRAINS = """
import time, torch
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for batch in torch.utils.data.DataLoader(torch.ones(640, 2), batch_size=size):
    activations = torch.ones(len(batch), 8_000_000)
    time.sleep(0.4)
    model(batch).sum().backward()
    optimizer.step()
"""
SMALL = "--max-memory", "1.2", "--steps", "2"


def test_a_batch_is_lowered_before_memory_runs_out(folder):
    options = "parser.add_argument('-b', '--batch-size', type=int)\n"
    options += "parser.add_argument('--num-workers', type=int, default=8)\n"
    options += "parser.add_argument('--width', type=int, default=64)\n"
    folder.write("main.py", f"{PARSER}{options}size = parser.parse_args().batch_size{TRAINS}")
    status, told = port(folder, "python main.py -b 64", *SMALL)
    assert (status, told["command"]) == (0, "python main.py -b 8 --num-workers 1")
    assert any("changes training" in line for line in told["may_change_results"])
    assert 8 * 32e6 < told["peak_memory"] < 1.2 * 2**30
    assert told["epoch_seconds"] == pytest.approx(80 * told["step_seconds"])


def test_a_batch_that_is_divided_among_gpus_stays_large_enough(folder):
    options = "parser.add_argument('--batch', type=int)\nsize = parser.parse_args().batch // 8\n"
    folder.write("main.py", f"{PARSER}{options}assert size > 1, 'Batch size is odd'{TRAINS}")
    status, told = port(folder, "python main.py --batch 512", *SMALL)
    assert (status, told["command"]) == (0, "python main.py --batch 16")


def test_a_settings_file_is_copied_and_not_changed(folder):
    settings = b"\xef\xbb\xbf# caf\xc3\xa9\r\ndata:\r\n  batch_size: 64\r\nwidth: 64\r\n"
    (folder.path / "big.yaml").write_bytes(settings)
    read = "import sys, yaml\nsize = yaml.safe_load(open(sys.argv[1], 'rb'))['data']['batch_size']"
    folder.write("main.py", read + TRAINS)
    status, told = port(folder, "python main.py big.yaml", *SMALL)
    assert (status, (folder.path / "big.yaml").read_bytes()) == (0, settings)
    with open(shlex.split(told["command"])[-1], encoding="utf-8") as copy:
        assert copy.read() == "# café\ndata:\n  batch_size: 8\nwidth: 64\n"


def test_a_size_in_the_file_that_a_settings_file_extends(folder):
    folder.write("configs/base.yaml", "batch_size: 64")
    folder.write("configs/big/run.yaml", "_base_: ../base.yaml")
    read = """
import pathlib, sys, yaml
path = pathlib.Path(sys.argv[1])
size = yaml.safe_load((path.parent / yaml.safe_load(path.read_text())["_base_"]).read_text())
size = size["batch_size"]
print(size)"""
    folder.write("main.py", read + TRAINS.replace("640", "64"))
    status, told = port(folder, "python main.py configs/big/run.yaml", *SMALL)
    assert (status, again(folder, told)) == (0, "8")


def test_a_constant_is_named_by_its_line(folder):
    folder.write(
        "main.py", f"WIDTH = 64\nsize = BATCH = 1\nBATCH_SIZE = 64\nsize = BATCH_SIZE{TRAINS}"
    )
    status, told = port(folder, "python main.py", *SMALL)
    assert (status, told["obstacle"]["kind"]) == (3, "too-large")
    assert told["obstacle"]["advice"].endswith("Lower the batch size at main.py:3.")
