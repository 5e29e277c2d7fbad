"""Further forms of attention, through the one that proa has."""

from __future__ import annotations

from typing import Any

from proa import tensor
from proa._engine.core.tensor import Tensor
from proa._lib.ops.attention import attend
from proa._lib.unsupported import unsupported
from proa.nn import functional

__all__ = ["fused_multi_head_attention", "fused_dot_product_attention", "variable_length_memory_efficient_attention"]

BlockDiagonalCausalMask = unsupported(
    "paddle.incubate.nn.attn_bias.BlockDiagonalCausalMask", "pass a tensor, or use flash_attn_unpadded."
)


class LowerTriangularMask:
    """As `attn_bias`, it hides from each query the keys after it."""


def memory_efficient_attention(
    query: Tensor, key: Tensor, value: Tensor, attn_bias: Any = None, p: float = 0.0, scale: float | None = None,
    training: bool = True,
) -> Tensor:  # fmt: skip
    """`scaled_dot_product_attention`."""
    is_causal = isinstance(attn_bias, LowerTriangularMask)
    mask = None if is_causal else attn_bias
    return functional.scaled_dot_product_attention(query, key, value, mask, p, is_causal, training, scale=scale)


def fused_dot_product_attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, dropout_p: float = 0.0,
    is_causal: bool = False, scaling_factor: float | None = None, training: bool = True, name: str | None = None,
) -> Tensor:  # fmt: skip
    """`scaled_dot_product_attention`."""
    return functional.scaled_dot_product_attention(
        query, key, value, attn_mask, dropout_p, is_causal, training, scale=scaling_factor
    )


def variable_length_memory_efficient_attention(
    query: Tensor, key: Tensor, value: Tensor, seq_lens: Tensor, kv_seq_lens: Tensor, mask: Tensor | None = None,
    scale: float | None = None, causal: bool = False, pre_cache_length: int = 0,
) -> Tensor:  # fmt: skip
    """Attention on padded [batch, heads, length, width]. A query beyond its sequence's length gives zeros."""
    if pre_cache_length:
        raise NotImplementedError("variable_length_memory_efficient_attention: pre_cache_length is not supported.")
    queries, keys = tensor.arange(query.shape[2])[:, None], tensor.arange(key.shape[2])
    is_seen = keys < kv_seq_lens.reshape([-1, 1, 1, 1]).clip(1)
    is_seen = is_seen & (keys <= queries) if causal else is_seen
    added = (
        is_seen
        if mask is None
        else tensor.where(
            is_seen, mask[..., : query.shape[2], : key.shape[2]], -tensor.full([], float("inf"), mask.dtype)
        )
    )
    parts = [x.transpose([0, 2, 1, 3]) for x in (query, key, value)]
    out = functional.scaled_dot_product_attention(parts[0], parts[1], parts[2], added, scale=scale).transpose(
        [0, 2, 1, 3]
    )
    return tensor.where(queries < seq_lens.reshape([-1, 1, 1, 1]), out, tensor.zeros_like(out))


def fused_multi_head_attention(
    x: Tensor, qkv_weight: Tensor, linear_weight: Tensor, pre_layer_norm: bool = False,
    pre_ln_scale: Tensor | None = None, pre_ln_bias: Tensor | None = None, ln_scale: Tensor | None = None,
    ln_bias: Tensor | None = None, pre_ln_epsilon: float = 1e-5, qkv_bias: Tensor | None = None,
    linear_bias: Tensor | None = None, cache_kv: Tensor | None = None, attn_mask: Tensor | None = None,
    dropout_rate: float = 0.5, attn_dropout_rate: float = 0.5, ln_epsilon: float = 1e-5, training: bool = True,
    mode: str = "upscale_in_train", ring_id: int = -1, add_residual: bool = True, num_heads: int = -1,
    transpose_qkv_wb: bool = False, name: str | None = None,
) -> Any:  # fmt: skip
    """A transformer's self-attention block. `qkv_weight` is [3, heads, width, features], or transposed and flat.

    With `cache_kv`, [2, batch, heads, length, width], it also gives the longer cache.
    """
    if ring_id != -1 or mode != "upscale_in_train":
        raise NotImplementedError("fused_multi_head_attention: ring_id and another mode of dropout are not supported.")
    heads, features = num_heads if transpose_qkv_wb else qkv_weight.shape[1], x.shape[-1]
    y = functional.layer_norm(x, [features], pre_ln_scale, pre_ln_bias, pre_ln_epsilon) if pre_layer_norm else x
    weight = qkv_weight if transpose_qkv_wb else qkv_weight.reshape([-1, features]).T
    y = functional.linear(y, weight, None if qkv_bias is None else qkv_bias.flatten())
    parts = y.reshape([0, 0, 3, heads, -1]).transpose([2, 0, 3, 1, 4])
    cache = parts[1:] if cache_kv is None else tensor.concat([cache_kv, parts[1:]], 3)
    y, _ = attend(parts[0], cache[0], cache[1], attn_mask, dropout_p=attn_dropout_rate * training)
    y = functional.linear(y.transpose([0, 2, 1, 3]).flatten(2), linear_weight, linear_bias)
    y = functional.dropout(y, dropout_rate, training=training)
    y = x + y if add_residual else y
    y = y if pre_layer_norm else functional.layer_norm(y, [features], ln_scale, ln_bias, ln_epsilon)
    return y if cache_kv is None else (y, cache)
