"""flash-attn, xformers and apex as their documentation states them: one query at a time."""

import math

import torch


def attention(q, k, v, scale=None, sees=lambda i, j: True, score=lambda s, b, h, i, j: s):
    """On (batch, length, heads, size). A query that sees no key gives zeros."""
    (batch, queries, heads, size), groups = q.shape, q.shape[2] // k.shape[2]
    scale = 1 / math.sqrt(size) if scale is None else scale

    def one(b, i, h):
        seen = [j for j in range(k.shape[1]) if sees(i, j)]
        if not seen:
            return q[b, i, h].sum() * v.new_zeros(v.shape[-1])
        scores = [
            score(scale * (q[b, i, h] * k[b, j, h // groups]).sum(), b, h, i, j) for j in seen
        ]
        weights = torch.stack(scores).softmax(0)
        return sum(weights[n] * v[b, j, h // groups] for n, j in enumerate(seen))

    places = [(b, i, h) for b in range(batch) for i in range(queries) for h in range(heads)]
    return torch.stack([one(*each) for each in places]).view(batch, queries, heads, -1)


def flash(
    q,
    k,
    v,
    dropout_p=0.0,
    softmax_scale=None,
    causal=False,
    window_size=(-1, -1),
    softcap=0.0,
    alibi_slopes=None,
):
    shift, (left, right) = k.shape[1] - q.shape[1], window_size

    def sees(i, j):
        is_near = (left < 0 or j >= i + shift - left) and (right < 0 or j <= i + shift + right)
        return is_near and (not causal or j <= i + shift)

    def score(s, b, h, i, j):
        s = softcap * torch.tanh(s / softcap) if softcap else s
        if alibi_slopes is None:
            return s
        slope = alibi_slopes[h] if alibi_slopes.dim() == 1 else alibi_slopes[b, h]
        return s - slope * abs(i + shift - j)

    return attention(q, k, v, softmax_scale, sees, score)


def each_sequence(attend, q, k, v, starts_q, starts_k):
    rows, keys = starts_q.tolist(), starts_k.tolist()
    parts = (
        attend(n, q[None, rows[n] : rows[n + 1]], *(x[None, keys[n] : keys[n + 1]] for x in (k, v)))
        for n in range(len(rows) - 1)
    )
    return torch.cat([each[0] for each in parts])


def rotary(x, cos, sin, interleaved=False):
    out, half = x.clone(), cos.shape[-1]
    for t in range(x.shape[1]):
        for n in range(half):
            a, b = (2 * n, 2 * n + 1) if interleaved else (n, half + n)
            out[:, t, :, a] = x[:, t, :, a] * cos[t, n] - x[:, t, :, b] * sin[t, n]
            out[:, t, :, b] = x[:, t, :, a] * sin[t, n] + x[:, t, :, b] * cos[t, n]
    return out


def rms_norm(x, weight, eps, axes=1):
    flat = x.flatten(-axes)
    root = ((flat * flat).sum(-1, keepdim=True) / flat.shape[-1] + eps).sqrt()
    return (flat / root).view_as(x) * weight


def lamb(weights, gradients, lr, decay, betas=(0.9, 0.999), eps=1e-6, max_norm=1.0):
    """The weights after one step for each list of gradients."""
    means, squares = [0] * len(weights), [0] * len(weights)
    for step, grads in enumerate(gradients, 1):
        norm = torch.cat([each.flatten() for each in grads]).norm()
        for n, grad in enumerate(grads):
            grad = grad * max_norm / norm if norm > max_norm else grad
            means[n] = betas[0] * means[n] + (1 - betas[0]) * grad
            squares[n] = betas[1] * squares[n] + (1 - betas[1]) * grad * grad
            root = (squares[n] / (1 - betas[1] ** step)).sqrt()
            update = means[n] / (1 - betas[0] ** step) / (root + eps) + decay * weights[n]
            trust = weights[n].norm() / update.norm() if decay else 1
            weights[n] = weights[n] - lr * trust * update
    return weights
