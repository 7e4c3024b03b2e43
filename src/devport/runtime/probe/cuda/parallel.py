"""Work on several GPUs: gloo stands in for NCCL, and a data-parallel module runs on one card."""

from __future__ import annotations

from typing import Any

from ..machines import CPU, torch
from ..machines.machine import machine, resolve_gpu
from ..patching import wrap


def install() -> None:
    parallel = torch.nn.parallel
    parallel.data_parallel = _data_parallel
    if not machine.has_no_gpu:  # without a GPU, DataParallel steps aside by itself
        wrap(parallel.DataParallel, "__init__", _build_data_parallel)
        parallel.DataParallel.forward = lambda self, *args, **kwargs: _data_parallel(
            self.module, args, self.device_ids, self.output_device, module_kwargs=kwargs
        )
    if torch.distributed.is_available():
        wrap(torch.distributed, "init_process_group", _init_process_group)
        wrap(torch.distributed, "new_group", _new_group)
        wrap(parallel.DistributedDataParallel, "__init__", _build_distributed)
        wrap(parallel.DistributedDataParallel, "forward", _forward_distributed)
        parallel.DistributedDataParallel._passing_sync_batchnorm_handle = _accept_sync_batch_norm
        torch.nn.SyncBatchNorm.forward = torch.nn.modules.batchnorm._BatchNorm.forward


def _send(values: Any, device: Any) -> Any:
    send = torch.utils._pytree.tree_map
    return send(lambda value: value.to(device) if torch.is_tensor(value) else value, values)


def _data_parallel(
    module: Any,
    inputs: Any,
    device_ids: Any = None,
    output_device: Any = None,
    dim: int = 0,
    module_kwargs: Any = None,
) -> Any:
    first = resolve_gpu(device_ids[0] if device_ids else 0, "DP604")
    _require_on(first, module)
    inputs = inputs if isinstance(inputs, tuple) else (inputs,)
    output = module(*_send(inputs, first), **_send(module_kwargs or {}, first))
    return output if output_device is None else _send(output, resolve_gpu(output_device, "DP604"))


def _require_on(device: Any, module: Any) -> None:
    for parameter in module.parameters():
        if parameter.device != device:
            wanted = f"module must have its parameters and buffers on device {device}"
            raise RuntimeError(f"{wanted}, but one is on {parameter.device}")


def _build_data_parallel(
    build: Any,
    self: Any,
    module: Any,
    device_ids: Any = None,
    output_device: Any = None,
    dim: int = 0,
) -> None:
    build(self, module)
    gpus = [resolve_gpu(spec, "DP604") for spec in device_ids or range(torch.cuda.device_count())]
    self.device_ids = [gpu.index for gpu in gpus]
    self.output_device, self.dim = output_device, dim
    for gpu in gpus:
        machine.note("DataParallel", gpu)
    if len(gpus) == 1:
        module.to(gpus[0])


def _without_nccl(backend: Any) -> Any:
    if "nccl" not in str(backend).lower():
        return backend
    if machine.has_no_gpu:
        resolve_gpu(None, "DP601")
    machine.note("nccl process group", CPU)
    return "gloo"


def _init_process_group(init: Any, backend: Any = None, *args: Any, **kwargs: Any) -> Any:
    kwargs.pop("device_id", None)
    return init(_without_nccl(backend) or "gloo", *args, **kwargs)


def _new_group(new: Any, *args: Any, **kwargs: Any) -> Any:
    if "backend" in kwargs:
        kwargs["backend"] = _without_nccl(kwargs["backend"])
    return new(*args, **kwargs)


def _build_distributed(
    build: Any,
    self: Any,
    module: Any,
    device_ids: Any = None,
    output_device: Any = None,
    *args: Any,
    **kwargs: Any,
) -> None:
    gpu = resolve_gpu(device_ids[0], "DP602") if device_ids else None
    if gpu:
        _require_on(gpu, module)
        machine.note("DistributedDataParallel", gpu)
    with torch._C.DisableTorchFunction():
        build(self, module, None, None, *args, **kwargs)
    self._devport_gpu = gpu


def _forward_distributed(forward: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
    if self._devport_gpu:
        args, kwargs = _send((args, kwargs), self._devport_gpu)
    return forward(self, *args, **kwargs)


def _accept_sync_batch_norm(self: Any, module: Any) -> None:
    if any(isinstance(layer, torch.nn.SyncBatchNorm) for layer in module.modules()):
        resolve_gpu(None, "DP603")
