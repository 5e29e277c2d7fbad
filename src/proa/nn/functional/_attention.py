"""Scaled dot-product attention."""

from __future__ import annotations

from proa._engine.core.primitive import composite
from proa._engine.core.primitives.movement import broadcast, moveaxis, reshaped
from proa._engine.core.tensor import Tensor, spec_of
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._lib.ops.attention import attend


@composite
def by_head(x: Tensor, *, heads: int) -> Tensor:
    """[batch, length, own heads, width], or without the batch, as [batch, heads, length, width]."""
    batch, length, own, width = [1, *x.shape][-4:]
    if own != heads:
        x = broadcast(reshaped(x, (batch, length, own, 1, width)), shape=(batch, length, own, heads // own, width))
    return moveaxis(reshaped(x, (batch, length, heads, width)), 1, 2)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: str | None = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    name: str | None = None,
) -> Tensor:
    """softmax(query @ key.T * scale + mask) @ value, on [batch, length, heads, width] or [length, heads, width].

    `attn_mask` broadcasts to [batch, heads, query length, key length]; a bool one is True where attention is
    allowed. With `is_causal`, query i sees the keys up to i. With `enable_gqa`, several query heads may share
    each key head. Every `backend` gives the same result.
    `scale` is 1 / sqrt(width) by default.
    """
    op = "scaled_dot_product_attention"
    shapes = f"query {query.shape}, key {key.shape} and value {value.shape}"
    if query.ndim not in (3, 4) or not query.ndim == key.ndim == value.ndim:
        raise ShapeError(f"{op}: expected [batch, length, heads, width] or [length, heads, width], got {shapes}.")
    heads, own = query.shape[-2], key.shape[-2]
    if own != value.shape[-2] or (own != heads and not (enable_gqa and own and heads % own == 0)):
        raise ShapeError(f"{op}: the numbers of heads do not fit in {shapes}, with enable_gqa={enable_gqa}.")
    if attn_mask is not None and attn_mask.dtype.is_integer:
        raise DTypeError(f"{op}: attn_mask must be bool or floating-point, got {spec_of(attn_mask)}.")
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"{op}: dropout_p must be in [0, 1], got {dropout_p}.")
    q, k, v = (by_head(x, heads=heads) for x in (query, key, value))
    out, _ = attend(q, k, v, attn_mask, scale=scale, is_causal=is_causal, dropout_p=dropout_p if training else 0.0)
    out = moveaxis(out, 1, 2)
    return out if query.ndim == 4 else reshaped(out, out.shape[1:])
