"""The simulated Mac of `--mps`, on the machinery of `cuda`. Imported only after torch is."""

from ..cuda import torch

MPS = torch.device("mps", 0)
