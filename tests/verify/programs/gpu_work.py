"""What CUDA accepts. For each function, a line gives the devices of the tensors it returns."""

import copy
import io
import traceback

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.utils import rnn
from torch.utils.checkpoint import checkpoint


def noise(*shape):
    return torch.randn(*shape, device="cuda")


def training():
    torch.manual_seed(0)
    on_cpu, batch = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)), torch.randn(4, 2)
    on_gpu = copy.deepcopy(on_cpu).cuda()
    for model, inputs in [(on_cpu, batch), (on_gpu, batch.cuda())]:
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        for _ in range(2):
            model(inputs).pow(3).mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
    torch.testing.assert_close(on_gpu[0].weight.cpu(), on_cpu[0].weight)
    return on_gpu[0].weight, on_gpu[0].weight.grad, on_gpu[1].running_mean


def allowed_mixes():
    x, scalar, host = noise(3), torch.tensor(2.0), torch.ones(3)
    x[:2] = host[:2]
    host.copy_(x)
    widened, _ = torch.broadcast_tensors(scalar, x)
    assert not any(each.is_cuda for each in (scalar, host, widened, torch.tensor([x[0], x[1]])))
    return scalar * x, x[torch.tensor([0])], host.type_as(x), host.to(x), x.new_zeros(1)


def moves_copy():
    host, array = torch.ones(1), np.ones(1)
    moved, converted = host.cuda().mul_(2), torch.as_tensor(array, device="cuda").mul_(2)
    assert (host.item(), array[0], moved.cpu().numpy()[0]) == (1, 1, 2)
    assert moved.cuda() is moved
    return moved, converted


def current_device():
    with torch.cuda.device(1):
        assert torch.ones(1).cuda().get_device() == torch.cuda.current_device() == 1
    return [torch.ones(1).cuda()]


def legacy_types():
    made = torch.cuda.LongTensor([1, 2])
    assert made.type() == "torch.cuda.LongTensor" and isinstance(made, torch.cuda.LongTensor)
    assert not made.type(torch.FloatTensor).is_cuda
    return made, torch.arange(2, out=torch.cuda.LongTensor(2))


def defaults():
    with torch.device("cuda"):
        layer = nn.Linear(1, 1)
    torch.set_default_tensor_type("torch.cuda.FloatTensor")
    made = torch.Tensor([1]), torch.linspace(0, 1, 2)
    torch.set_default_tensor_type("torch.FloatTensor")
    return layer.weight, *made


def packed_sequences():
    packed = rnn.pack_padded_sequence(noise(3, 2, 2), torch.tensor([2, 3]), enforce_sorted=False)
    output, lengths = rnn.pad_packed_sequence(nn.LSTM(2, 2).cuda()(packed)[0])
    assert not lengths.is_cuda
    return [output]


def autograd():
    x = noise(2).requires_grad_()
    x.register_hook(lambda gradient: gradient * noise(2))
    for reentrant in (True, False):
        checkpoint(
            lambda value: value.sin() * noise(2), x, use_reentrant=reentrant
        ).sum().backward()
    return x.grad, *torch.autograd.grad(x.pow(2).sum(), x)


def checkpoints():
    def reload(value, **options):
        file = io.BytesIO()
        torch.save(value, file)
        file.seek(0)
        return torch.load(file, **options)

    assert not reload(noise(1), map_location="cpu").is_cuda
    return reload(noise(1)), reload(torch.ones(1), map_location="cuda")


def unusual_tensors():
    return (
        torch.eye(2).to_sparse().cuda() @ noise(2, 2),
        torch.vmap(torch.sin)(noise(2, 2)),
        nn.LazyLinear(1).cuda()(noise(2)),
        torch.jit.script(nn.Linear(2, 1).cuda())(noise(2)),
    )


def parallel():
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    model = nn.Sequential(nn.Linear(2, 2), nn.SyncBatchNorm(2)).cuda()
    distributed = nn.parallel.DistributedDataParallel(model, device_ids=[0])(torch.randn(3, 2))
    distributed.sum().backward()
    return distributed, nn.DataParallel(model)(torch.randn(3, 2))


for work in [
    training,
    allowed_mixes,
    moves_copy,
    current_device,
    legacy_types,
    defaults,
    packed_sequences,
    autograd,
    checkpoints,
    unusual_tensors,
    parallel,
]:
    try:
        print(work.__name__, *{str(tensor.device) for tensor in work()})
    except Exception:
        print(work.__name__, repr(traceback.format_exc()))
