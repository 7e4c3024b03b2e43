"""What CUDA refuses. Each mistake runs in a thread of its own."""

import multiprocessing
import threading

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

host, first, second = torch.ones(2), torch.ones(2).cuda(), torch.ones(2).cuda(1)


def in_child():
    torch.ones(1).cuda()  # -> cuda-after-fork


def fork():
    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join()


def accumulate():
    total = torch.tensor(0.0)
    total += first.sum()  # -> mixed-devices


for mistake in [
    lambda: host + first,  # -> mixed-devices
    lambda: first * second,  # -> mixed-devices
    lambda: torch.cat([first[:1], host]),  # -> mixed-devices
    lambda: nn.Linear(2, 1)(first),  # -> mixed-devices
    lambda: host[first.long()],  # -> mixed-devices
    lambda: nn.DataParallel(nn.Linear(2, 1))(first),  # -> mixed-devices
    accumulate,
    lambda: first.numpy(),  # -> needs-cpu-tensor
    lambda: np.asarray(first.detach()),  # -> needs-cpu-tensor
    lambda: pack_padded_sequence(host.view(1, 2), first.long()),  # -> needs-cpu-tensor
    lambda: host.cuda(2),  # -> no-such-gpu
    fork,
]:
    thread = threading.Thread(target=mistake)
    thread.start()
    thread.join()
