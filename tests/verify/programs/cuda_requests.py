"""Each request runs in a thread of its own, so that one failure does not hide the next."""

import threading

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel, data_parallel

x = torch.ones(2)
alone = {"store": dist.HashStore(), "rank": 0, "world_size": 1}


def save_from_gpu():
    torch.serialization.register_package(0, lambda storage: "cuda:0", lambda storage, where: None)
    torch.save(x, "gpu.pt")


def use_device():
    with torch.cuda.device(0):  # -> DP401
        pass


def in_backward():
    leaf = torch.ones(1, requires_grad=True)
    leaf.register_hook(
        lambda gradient: gradient.cuda()  # -> DP101
    )
    leaf.sum().backward()


for request in [
    lambda: x.cuda(),  # -> DP101
    lambda: nn.Linear(1, 1).cuda(1),  # -> DP101
    lambda: x.storage().cuda(),  # -> DP101
    in_backward,
    lambda: x.to("cuda"),  # -> DP102
    lambda: nn.Linear(1, 1).to(0),  # -> DP104
    lambda: torch.ones(1, device="cuda:1"),  # -> DP102
    lambda: torch.Generator("cuda"),  # -> DP102
    lambda: torch.ones(1, device=x.get_device()),  # -> DP103
    lambda: torch.cuda.FloatTensor(2),  # -> DP201
    lambda: x.type("torch.cuda.HalfTensor"),  # -> DP201
    lambda: torch.cuda.set_device(0),  # -> DP401
    lambda: torch.cuda.synchronize(),  # -> DP401
    lambda: torch.cuda.memory_summary(),  # -> DP401
    lambda: torch.cuda.get_device_properties(0).total_memory,  # -> DP401
    use_device,
    lambda: x.pin_memory(),  # -> DP402
    lambda: torch.ones(1, pin_memory=True),  # -> DP402
    lambda: torch.cuda.Stream(),  # -> DP403
    lambda: torch.cuda.Event().record(),  # -> DP404
    save_from_gpu,
    lambda: torch.load("gpu.pt"),  # -> DP501
    lambda: dist.init_process_group("nccl", **alone),  # -> DP601
    lambda: dist.is_initialized() or dist.init_process_group("gloo", **alone),
    lambda: DistributedDataParallel(nn.Linear(1, 1), device_ids=[0]),  # -> DP602
    lambda: DistributedDataParallel(nn.SyncBatchNorm(2)),  # -> DP603
    lambda: data_parallel(nn.Linear(2, 1), x, [0]),  # -> DP604
    lambda: torch.cuda.set_device(-1),
    lambda: torch.cuda.empty_cache(),
    lambda: x.to(torch.device("cuda" if torch.cuda.is_available() else "cpu")),
]:
    thread = threading.Thread(target=request)
    thread.start()
    thread.join()
