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
    "flashmask_attention",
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


def flashmask_attention(
    query: Tensor, key: Tensor, value: Tensor, startend_row_indices: Tensor | None = None, *, dropout: float = 0.0,
    causal: bool = False, window_size: Any = None, return_softmax_lse: bool = False, return_seed_offset: bool = False,
    fixed_seed_offset: None = None, rng_name: str = "", training: bool = True, name: str | None = None,
    softmax_scale: float | None = None, block_mask: None = None,
) -> Tensor:  # fmt: skip
    """`flash_attention` in which each key is hidden from some ranges of queries. A query that sees none gives zeros.

    `startend_row_indices` is [batch, 1 or key heads, keys, bounds]. With `causal`, the bounds are the start of a range
    and perhaps its end. Otherwise they are a start and the end of a range from 0, or two whole ranges.
    """
    if return_softmax_lse or return_seed_offset or rng_name or fixed_seed_offset is not None or block_mask is not None:
        raise NotImplementedError("flashmask_attention: seeds, block_mask and further results are not supported.")
    if startend_row_indices is None and window_size is None:
        return flash_attention(query, key, value, dropout, causal, training=training, softmax_scale=softmax_scale)[0]
    rows = tensor.arange(query.shape[1], dtype="int32")[:, None]
    ahead = tensor.arange(key.shape[1], dtype="int32") - rows - (key.shape[1] - query.shape[1])
    if startend_row_indices is None:
        before, after = (window_size, window_size) if isinstance(window_size, int) else window_size
        is_hidden = (ahead < -before) | (ahead > after)
    else:
        check_rank("flashmask_attention", startend_row_indices, 4)
        bounds = startend_row_indices[:, :, None].unbind(-1)
        if window_size is not None or len(bounds) not in ((1, 2) if causal else (2, 4)):
            raise ShapeError(f"flashmask_attention: {len(bounds)} bounds do not fit causal={causal} and window_size.")
        is_hidden = rows >= bounds[0]
        if len(bounds) > 1:
            is_hidden = is_hidden & (rows < bounds[1]) if causal or len(bounds) == 4 else is_hidden | (rows < bounds[1])
        if len(bounds) == 4:
            is_hidden = is_hidden | ((rows >= bounds[2]) & (rows < bounds[3]))
        if 1 < is_hidden.shape[1] < query.shape[2]:
            is_hidden = is_hidden.repeat_interleave(query.shape[2] // is_hidden.shape[1], 1)
    is_seen = ~(is_hidden | (ahead > 0) if causal else is_hidden)
    is_seen = is_seen.reshape([1] * (4 - is_seen.ndim) + is_seen.shape)
    sees = is_seen.any(-1, keepdim=True)
    out = scaled_dot_product_attention(
        query, key, value, is_seen | ~sees, dropout, False, training, scale=softmax_scale
    )
    return out * sees.transpose([0, 2, 1, 3]).astype(out.dtype)
