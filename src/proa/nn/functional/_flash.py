"""The results of Paddle's GPU attention kernels, through the one attention that proa has."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any

from proa import tensor
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.attention import attend
from proa._lib.ops.support import check_rank
from proa.nn.functional._attention import by_head, scaled_dot_product_attention

__all__ = [
    "flash_attention",
    "flash_attn_qkvpacked",
    "flash_attn_unpadded",
    "scaled_dot_product_attention",
    "sdp_kernel",
]


def sdp_kernel(enable_math: bool = False, enable_flash: bool = True, enable_mem_efficient: bool = True) -> Any:
    """A context that would choose among kernels, which all give the same result."""
    return contextlib.nullcontext()


def flash_attention(
    query: Tensor, key: Tensor, value: Tensor, dropout: float = 0.0, causal: bool = False, return_softmax: bool = False,
    *, fixed_seed_offset: None = None, rng_name: str = "", training: bool = True, name: str | None = None,
    softmax_scale: float | None = None,
) -> tuple[Tensor, Tensor | None]:  # fmt: skip
    """Attention on [batch, length, heads, width], and with `return_softmax` its weights.

    `causal` lines the last query up with the last key, as a cache of earlier keys needs.
    """
    if fixed_seed_offset is not None or rng_name:
        raise NotImplementedError("flash_attention: fixed_seed_offset and rng_name are not supported.")
    check_rank("flash_attention", query, 4)
    queries, keys = query.shape[1], key.shape[1]
    mask = tensor.tril(tensor.ones([queries, keys], "bool"), keys - queries) if causal and queries != keys else None
    options: dict[str, Any] = {
        "scale": softmax_scale,
        "is_causal": causal and mask is None,
        "dropout_p": dropout * training,
    }
    if not return_softmax:
        return scaled_dot_product_attention(query, key, value, mask, **options), None
    q, k, v = (by_head(x, heads=query.shape[2]) for x in (query, key, value))
    out, weights = attend(q, k, v, mask, need_weights=True, **options)
    return tensor.transpose(out, [0, 2, 1, 3]), weights


def flash_attn_qkvpacked(
    qkv: Tensor, dropout: float = 0.0, causal: bool = False, return_softmax: bool = False, **options: Any
) -> tuple[Tensor, Tensor | None]:
    """`flash_attention` of [batch, length, groups + 2, key heads, width]: the queries, then the key and the value."""
    check_rank("flash_attn_qkvpacked", qkv, 5)
    query = tensor.flatten(tensor.transpose(qkv[:, :, :-2], [0, 1, 3, 2, 4]), 2, 3)
    return flash_attention(query, qkv[:, :, -2], qkv[:, :, -1], dropout, causal, return_softmax, **options)


def flash_attn_unpadded(
    query: Tensor, key: Tensor, value: Tensor, cu_seqlens_q: Any, cu_seqlens_k: Any, max_seqlen_q: int,
    max_seqlen_k: int, scale: float, dropout: float = 0.0, causal: bool = False, return_softmax: bool = False,
    **options: Any,
) -> tuple[Tensor, None]:  # fmt: skip
    """`flash_attention` within each sequence of [tokens, heads, width]; `cu_seqlens_*` hold their bounds."""
    if return_softmax:
        raise NotImplementedError("flash_attn_unpadded: return_softmax is not supported.")
    if cu_seqlens_q.shape != cu_seqlens_k.shape:
        raise ShapeError(
            f"flash_attn_unpadded: {cu_seqlens_q.size} bounds of queries, but {cu_seqlens_k.size} of keys."
        )
    parts = []
    for (a, b), (c, d) in zip(itertools.pairwise(cu_seqlens_q.tolist()), itertools.pairwise(cu_seqlens_k.tolist())):
        inputs = query[None, a:b], key[None, c:d], value[None, c:d]
        parts.append(flash_attention(*inputs, dropout, causal, softmax_scale=scale, **options)[0][0])
    return tensor.concat(parts), None
