def test_fails_where_cuda_would(folder):
    folder.add_program("gpu_mistakes.py")
    outcome = folder.verify("--gpu", "python", "gpu_mistakes.py")
    assert outcome.named("gpu_mistakes.py") == folder.marked("gpu_mistakes.py")
    assert outcome.status == 1


def test_runs_what_cuda_would(folder):
    folder.add_program("gpu_work.py")
    outcome = folder.verify("--gpu", "python", "gpu_work.py")
    devices = dict(line.split(" ", 1) for line in outcome.stdout.splitlines())
    assert devices == dict.fromkeys(devices, "cuda:0")
    assert list(devices)[-1] == "parallel"
    assert outcome.status == 0


def test_what_is_not_modelled_is_not_blamed_on_the_program(folder):
    outcome = folder.verify("--gpu", "python", "-c", "import torch; torch.cuda.CUDAGraph()")
    assert outcome.status == 3
    assert "the simulation does not model" in outcome.stderr
