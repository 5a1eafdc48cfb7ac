"""Attention within each row of a packed batch."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from .dropout import dropout
from .packing import Layout


def attend(queries: Tensor, keys: Tensor, values: Tensor, layout: Layout, rate: float) -> Tensor:
    """All are `[tokens, heads, size]`. `rate` is the dropout on the weights."""
    blocks = zip(
        layout.queries.split(queries),
        layout.keys.split(keys),
        layout.keys.split(values),
        layout.keys.masks,
        strict=True,
    )
    return layout.queries.join([_attend_block(*block, rate) for block in blocks])


def _attend_block(q: Tensor, k: Tensor, v: Tensor, real: Tensor | None, rate: float) -> Tensor:
    q, k, v = (part.transpose(1, 2) for part in (q, k, v))  # [rows, heads, width, size]
    if rate and real is None and q.device.type == "cpu":
        # The fused CPU kernel has no dropout. Products this short are faster in fp32.
        with torch.autocast("cpu", enabled=False):
            scores = (q.float() * q.shape[-1] ** -0.5) @ k.float().mT
            mixed = (dropout(scores.softmax(-1), rate) @ v.float()).to(v.dtype)
    else:
        mask = None if real is None else real[:, None, None]
        mixed = scaled_dot_product_attention(q, k, v, mask, dropout_p=rate)
    return mixed.transpose(1, 2)
