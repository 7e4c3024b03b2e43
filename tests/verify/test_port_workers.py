"""Workers and process groups, where it takes a run to see the fault."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.needs_linux("the simulated Mac is told apart from a machine that forks")

UNGUARDED = """
    import torch
    from torch.utils.data import DataLoader
    print(list(DataLoader([1, 2], num_workers=1)))
    """
LAMBDA = """
    import torch
    from torch.utils.data import DataLoader
    if __name__ == "__main__":
        print(list(DataLoader([1, 2], num_workers=1, collate_fn=lambda batch: batch)))
    """
POOL = """
    import multiprocessing, torch
    print(multiprocessing.Pool(1).map(abs, [-1]))
    """
SHARING = """
    import torch
    import torch.multiprocessing as mp

    def work(values):
        print(values.sum().item())

    if __name__ == "__main__":
        values = torch.ones(3).cuda()
        child = mp.get_context("spawn").Process(target=work, args=(values * 2,))
        child.start()
        child.join()
        assert child.exitcode == 0
    """


def printed(folder):
    command = [sys.executable, "main.py"]
    keywords = {"cwd": folder.path, "env": folder.environment, "timeout": 120}
    return subprocess.check_output(command, text=True, **keywords)


@pytest.mark.parametrize(
    ("program", "named"), [(UNGUARDED, {3: "DP610"}), (POOL, {2: "DP610"}), (LAMBDA, {4: "DP611"})]
)
def test_the_simulated_mac_spawns_its_workers(folder, program, named):
    folder.write("main.py", program)
    outcome = folder.verify("--mps", "--timeout", "100", "--", "python", "main.py")
    assert (outcome.status, outcome.named("main.py")) == (1, named), outcome.stderr


def test_the_simulated_mac_shares_only_cpu_tensors(folder):
    folder.write("main.py", on_mps := SHARING.replace(".cuda()", '.to("mps")'))
    outcome = folder.verify("--mps", "--", "python", "main.py")
    assert (outcome.status, outcome.named("main.py")) == (1, {10: "not-on-mps"}), outcome.stderr
    folder.write("main.py", on_mps.replace("values * 2", "(values * 2).cpu()"))
    outcome = folder.verify("--mps", "--", "python", "main.py")
    assert (outcome.status, outcome.stdout) == (0, "6.0\n"), outcome.stderr


def test_a_program_that_shares_its_tensors_is_kept_off_mps(folder):
    folder.write("main.py", SHARING)
    outcome = folder.port("--device", "auto", "--", "python", "main.py")
    assert outcome.status == 0, outcome.stderr
    outcome = folder.verify("--mps", "--", "python", "main.py")
    assert (outcome.status, outcome.stdout) == (0, "6.0\n"), outcome.stderr


def test_a_run_shows_that_workers_start(folder):
    folder.write(
        "main.py",
        """
        import multiprocessing, os, torch
        from torch.utils.data import DataLoader
        multiprocessing.set_start_method("spawn")
        def load(scale):
            count = len(os.sep)
            return DataLoader([1, 2], num_workers=count, collate_fn=lambda batch: batch[0] * scale)
        print(list(load(3)))
        """,
    )
    outcome = folder.port("--", "python", "main.py")
    assert outcome.status == 0, outcome.stderr
    assert printed(folder) == "[3, 6]\n"


def test_a_run_shows_that_a_partial_will_do(folder):
    folder.write(
        "main.py",
        """
        import itertools, multiprocessing, torch
        def main(scale):
            def times(x):
                return x * scale
            print(list(itertools.starmap(times, [[1]])), multiprocessing.Pool(1).map(times, [2]))
        if __name__ == "__main__":
            main(3)
        """,
    )
    outcome = folder.port("--", "python", "main.py")
    assert outcome.status == 0, outcome.stderr
    assert printed(folder) == "[3] [6]\n"


@pytest.mark.parametrize("check", ["torch.cuda.is_available()", '"SLURM_JOB_ID" in os.environ'])
def test_a_run_shows_that_a_group_is_missing(folder, check):
    folder.write(
        "main.py",
        f"""
        import os, torch
        import torch.distributed as dist
        if {check}:
            dist.init_process_group("nccl")
        if len(os.sep):
            print(dist.get_world_size())
        """,
    )
    outcome = folder.port("--", "python", "main.py")
    assert outcome.status == 0, outcome.stderr
    assert printed(folder) == "1\n"
