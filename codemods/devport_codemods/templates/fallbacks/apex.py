from devport_codemods.templates.fallbacks import fallback

LAYER_NORM = fallback(
    "PlainLayerNorm",
    '''\
class {name}({torch}.nn.LayerNorm):
    """Stands in for apex's `FusedLayerNorm`."""

    def __init__(
        self, normalized_shape, eps=1e-5, elementwise_affine=True, memory_efficient=False
    ):
        super().__init__(normalized_shape, eps, elementwise_affine)''',
)

RMS_NORM = fallback(
    "PlainRMSNorm",
    '''\
class {name}({torch}.nn.Module):
    """Stands in for a fused RMS norm, with the same weight and default `eps`."""

    def __init__(
        self, normalized_shape, eps=1e-5, elementwise_affine=True, memory_efficient=False
    ):
        super().__init__()
        ones = {torch}.ones(normalized_shape)
        self.normalized_shape, self.eps = ones.shape, eps
        self.weight = {torch}.nn.Parameter(ones) if elementwise_affine else None

    def reset_parameters(self):
        if self.weight is not None:
            {torch}.nn.init.ones_(self.weight)

    def forward(self, x):
        axes = tuple(range(-len(self.normalized_shape), 0))
        out = x * (x.float().pow(2).mean(axes, keepdim=True) + self.eps).rsqrt()
        return (out if self.weight is None else out * self.weight).to(x.dtype)''',
).formerly(".pow(2)", ".square()")

ADAM_DIRECTION = fallback(
    "adam_direction",
    '''\
def {name}(weight, grad, state, group, adam_w_mode):
    """Update the moments as apex does, in float32, and give the way to go down."""
    (beta1, beta2), decay = group["betas"], group["weight_decay"] * weight.float()
    grad = grad.float() if adam_w_mode else grad.float() + decay
    mean = state["exp_avg"] = beta1 * state.get("exp_avg", 0) + (1 - beta1) * grad
    square = beta2 * state.get("exp_avg_sq", 0) + (1 - beta2) * grad**2
    state["exp_avg_sq"] = square
    if group["bias_correction"]:
        mean = mean / (1 - beta1 ** group["step"])
        square = square / (1 - beta2 ** group["step"])
    return mean / (square.sqrt() + group["eps"]) + (decay if adam_w_mode else 0)''',
)

ADAM = fallback(
    "PlainFusedAdam",
    '''\
class {name}({torch}.optim.Optimizer):
    """Stands in for `FusedAdam`: AdamW, with no weight decay by default."""

    def __init__(
        self,
        params,
        lr=1e-3,
        bias_correction=True,
        betas=(0.9, 0.999),
        eps=1e-8,
        adam_w_mode=True,
        weight_decay=0.0,
        *,
        set_grad_none=True,
        capturable=False,
    ):
        options = dict(bias_correction=bias_correction, weight_decay=weight_decay)
        super().__init__(params, dict(options, lr=lr, betas=betas, eps=eps))
        self.adam_w_mode, self.set_grad_none = adam_w_mode, set_grad_none

    def zero_grad(self, set_to_none=None):
        is_dropped = self.set_grad_none if set_to_none is None else set_to_none
        for p in (each for group in self.param_groups for each in group["params"]):
            p.grad = None if is_dropped or p.grad is None else p.grad.detach().zero_()

    def step(self, closure=None):
        loss = closure() if closure else None
        for group in self.param_groups:
            group["step"] = group.get("step", 0) + 1
            for p in (each for each in group["params"] if each.grad is not None):
                given = p.data, p.grad.data, self.state[p], group, self.adam_w_mode
                p.data.sub_(group["lr"] * {adam_direction}(*given))
        return loss''',
    ADAM_DIRECTION,
).formerly(
    """\
is_dropped = self.set_grad_none if set_to_none is None else set_to_none
        for p in (each for group in self.param_groups for each in group["params"]):
            p.grad = None if is_dropped or p.grad is None else p.grad.detach().zero_()""",
    "super().zero_grad(self.set_grad_none if set_to_none is None else set_to_none)",
)

LAMB = fallback(
    "PlainFusedLAMB",
    '''\
class {name}({torch}.optim.Optimizer):
    """Stands in for `FusedLAMB`: Adam's step, scaled to the size of each weight."""

    def __init__(
        self,
        params,
        lr=1e-3,
        bias_correction=True,
        betas=(0.9, 0.999),
        eps=1e-6,
        weight_decay=0.01,
        *,
        adam_w_mode=True,
        max_grad_norm=1.0,
        use_nvlamb=False,
    ):
        options = dict(bias_correction=bias_correction, weight_decay=weight_decay)
        super().__init__(params, dict(options, lr=lr, betas=betas, eps=eps))
        self.adam_w_mode, self.use_nvlamb = adam_w_mode, use_nvlamb
        self.max_grad_norm = max_grad_norm

    def step(self, closure=None):
        loss = closure() if closure else None
        grads = [p.grad for group in self.param_groups for p in group["params"]]
        squares = (each.float().pow(2).sum() for each in grads if each is not None)
        excess = max(float(sum(squares)) ** 0.5 / self.max_grad_norm, 1)
        for group in self.param_groups:
            group["step"] = group.get("step", 0) + 1
            for p in (each for each in group["params"] if each.grad is not None):
                given = p.data, p.grad.data / excess, self.state[p], group
                direction = {adam_direction}(*given, self.adam_w_mode)
                size, length = p.data.float().norm(), direction.norm()
                if (self.use_nvlamb or group["weight_decay"]) and size and length:
                    direction = direction * (size / length)
                p.data.sub_(group["lr"] * direction)
        return loss''',
    ADAM_DIRECTION,
).formerly(".pow(2)", ".square()")

AMP = fallback(
    "PlainAmp",
    '''\
class {name}:
    """Stands in for `apex.amp`, and leaves everything in float32."""

    @staticmethod
    def initialize(models, optimizers=None, *args, **kwargs):
        return models if optimizers is None else (models, optimizers)

    @staticmethod
    @{contextlib}.contextmanager
    def scale_loss(loss, *args, **kwargs):
        yield loss

    @staticmethod
    def master_params(optimizer):
        return (p for group in optimizer.param_groups for p in group["params"])

    @staticmethod
    def state_dict():
        return dict()

    @staticmethod
    def float_function(function):
        return function

    @staticmethod
    def load_state_dict(*args, **kwargs):
        pass

    half_function = promote_function = float_function
    register_float_function = register_half_function = load_state_dict
    disable_casts = {contextlib}.ExitStack''',
    imports=("contextlib",),
)

DISTRIBUTED = fallback(
    "PlainDistributedDataParallel",
    '''\
class {name}({torch}.nn.parallel.DistributedDataParallel):
    """Stands in for apex's, which allows unused weights if it delays its work."""

    def __init__(self, module, message_size=None, delay_allreduce=False):
        super().__init__(
            module, broadcast_buffers=False, find_unused_parameters=delay_allreduce
        )''',
)

UNSYNCED = fallback(
    "keep_batch_norm",
    '''\
def {name}(module, process_group=None):
    """Stands in for `convert_syncbn_model`: each process has its own statistics."""
    return module''',
)
