"""Device failures that are no CUDA request, as pytest meets them, among other failures."""

import pytest
import torch


def test_version(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", None)  # as on the CPU build
    built = torch.version.cuda
    float(built)  # -> DP301


def test_count():
    gpus = torch.cuda.device_count()
    print(64 // gpus)  # -> DP605


def test_asserted_gate():
    assert torch.cuda.is_available()  # -> DP701


def test_raised_gate():
    has_gpu = torch.cuda.is_available()
    if not has_gpu:
        raise NotImplementedError  # -> DP701


def test_cause():
    try:
        torch.ones(1).cuda()  # -> DP101
    except Exception as error:
        raise ValueError("set-up failed") from error


class OnGpu(torch.utils.data.Dataset):
    def __getitem__(self, index):
        return torch.ones(1).cuda()  # -> DP101


def test_shape():
    torch.ones(2) @ torch.ones(3)


def test_none():
    float(None)


@pytest.mark.xfail
def test_expected():
    torch.ones(1).cuda()


def test_handled():
    with pytest.raises((AssertionError, RuntimeError)):
        torch.ones(1).cuda()


def test_worker():
    list(torch.utils.data.DataLoader(OnGpu(), sampler=[0], num_workers=1))
