"""Attention within each row of a packed batch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from .._contracts.nn.rows import Blocks, Layout
from .dropout import cheap_mask


def attend(queries: Tensor, keys: Tensor, values: Tensor, layout: Layout, rate: float) -> Tensor:
    """All are `[tokens, heads, size]`. `rate` is the dropout on the weights."""
    q, k, v = layout.queries.pad(queries), layout.keys.pad(keys), layout.keys.pad(values)
    return _attend_padded(q, k, v, layout, rate)


def attend_stacked(stacked: Tensor, layout: Layout, rate: float) -> Tensor:
    """`attend` for every token, given `[tokens, 3, heads, size]`, which is padded just once."""
    q, k, v = layout.keys.pad(stacked).unbind(1)
    return _attend_padded(q, k, v, layout, rate)


def _attend_padded(q: Tensor, k: Tensor, v: Tensor, layout: Layout, rate: float) -> Tensor:
    if rate and q.device.type == "cpu" and all(real is None for real in layout.keys.masks):
        # The fused CPU kernel has no dropout. Products this short are faster in fp32.
        with torch.autocast("cpu", enabled=False):
            scaled = q.float() * q.shape[-1] ** -0.5
            apply: Callable[..., Tensor] = _WithDropout.apply
            mixed = apply(scaled, k.float(), v.float(), layout, rate).to(v.dtype)
    else:
        blocks = zip(
            layout.queries.split(q), layout.keys.split(k), layout.keys.split(v), strict=True
        )
        parts = [
            scaled_dot_product_attention(*block, mask, dropout_p=rate).transpose(1, 2).flatten(0, 1)
            for block, mask in zip(blocks, layout.keys.biases(v.dtype), strict=True)
        ]
        mixed = torch.cat(parts) if len(parts) > 1 else parts[0]
    return layout.queries.unpad(mixed)


class _WithDropout(torch.autograd.Function):
    """`dropout(softmax(q kᵀ)) v`. Autograd's records per block would cost as much again."""

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, layout: Layout, rate: float) -> Tensor:
        qs, ks, vs = _batched(q, layout.queries), _batched(k, layout.keys), _batched(v, layout.keys)
        weights = [a.bmm(b.mT).softmax(-1) for a, b in zip(qs, ks, strict=True)]
        sizes = [block.numel() for block in weights]
        masks = cheap_mask((sum(sizes),), rate, q.dtype).split(sizes)
        kept = [block * mask.view_as(block) for block, mask in zip(weights, masks, strict=True)]
        ctx.layout = layout
        ctx.save_for_backward(*qs, *ks, *vs, *weights, *kept)
        return _joined(list(map(torch.bmm, kept, vs)), layout.queries)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, saved = ctx.layout.queries, ctx.layout.keys, ctx.saved_tensors
        dq, dk, dv = [], [], []
        for block, gradient in enumerate(_batched(gradients[0], queries)):
            q, k, v, weights, kept = saved[block :: len(keys.shapes)]
            d_scores = gradient.bmm(v.mT).mul_(kept)
            d_scores.addcmul_(weights, d_scores.sum(-1, keepdim=True), value=-1)  # Through softmax.
            dq.append(d_scores.bmm(k))
            dk.append(d_scores.mT.bmm(q))
            dv.append(kept.mT.bmm(gradient))
        return _joined(dq, queries), _joined(dk, keys), _joined(dv, keys), None, None


def _batched(padded: Tensor, blocks: Blocks) -> list[Tensor]:
    """Each block as `[rows × heads, width, size]`."""
    return [block.flatten(0, 1) for block in blocks.split(padded)]


def _joined(parts: Sequence[Tensor], blocks: Blocks) -> Tensor:
    """The inverse of `_batched`."""
    heads = len(parts[0]) // blocks.shapes[0][0]
    padded = parts[0].new_empty(sum(blocks.sizes), heads, parts[0].shape[-1])
    for place, part in zip(blocks.split(padded), parts, strict=True):
        place.copy_(part.view_as(place))
    return padded
