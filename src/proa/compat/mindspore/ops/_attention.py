"""Ascend's fused attention, and the convolution that samples at offsets."""

from __future__ import annotations

from typing import Any

from proa import tensor as paddle
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa._lib.ops.attention import attend
from proa.compat.mindspore.ops._table import define, late, refuse

_FAR = 2**31 - 1
_TO_BNSD = {"BNSD": [0, 1, 2, 3], "BSND": [0, 2, 1, 3], "BSH": [0, 2, 1, 3], "SBH": [1, 2, 0, 3]}


def _hidden(mask: Core | None, queries: int, keys: int, before: int, after: int, mode: int) -> Core | None:
    """True where a key is hidden. Modes 2 to 4 are bands, whatever their compressed mask holds."""
    if mode < 2:
        hidden = None if mask is None else e.astype(mask, dtypes.bool_)
        if mode or hidden is None or (before >= queries and after >= keys):
            return hidden
    ahead = paddle.arange(keys)[None] - paddle.arange(queries)[:, None] - (keys - queries) * (mode > 2)
    band = (ahead > after) | (ahead < -before) if mode in (0, 4) else ahead > 0
    return band if mode else band | hidden


def _flash_attention_score(
    query: Core, key: Core, value: Core, head_num: int, real_shift: Core | None = None, drop_mask: Any = None,
    padding_mask: Any = None, attn_mask: Core | None = None, prefix: Any = None, actual_seq_qlen: Any = None,
    actual_seq_kvlen: Any = None, keep_prob: float = 1.0, scalar_value: float = 1.0, pre_tokens: int = _FAR,
    next_tokens: int = _FAR, inner_precise: int = 0, input_layout: str = "BSH", sparse_mode: int = 0,
) -> Core:  # fmt: skip
    """softmax((query key + real_shift) * scalar_value) value. `attn_mask` is 1 where a key is hidden."""
    packing = {"padding_mask": padding_mask, "prefix": prefix, "actual_seq_qlen": actual_seq_qlen}
    given = packing | {"actual_seq_kvlen": actual_seq_kvlen, "drop_mask": drop_mask}
    refuse("flash_attention_score", **{name: (item is not None, False) for name, item in given.items()})
    if input_layout not in _TO_BNSD or sparse_mode not in range(5):
        raise NotImplementedError(f"flash_attention_score: {input_layout=} with {sparse_mode=} is not supported.")
    order, width = _TO_BNSD[input_layout], query.shape[-1] // (head_num if query.ndim == 3 else 1)
    q, k, v = ((x.reshape([0, 0, -1, width]) if x.ndim == 3 else x).transpose(order) for x in (query, key, value))
    if (share := q.shape[1] // k.shape[1]) > 1:
        k, v = (paddle.repeat_interleave(x, share, 1) for x in (k, v))
    hidden = _hidden(attn_mask, q.shape[2], k.shape[2], pre_tokens, next_tokens, sparse_mode)
    mask = None if real_shift is None else e.astype(real_shift, q.dtype) * scalar_value
    if hidden is not None:
        mask = ~hidden if mask is None else paddle.where(hidden, paddle.full([], -float("inf"), q.dtype), mask)
    out, _ = attend(q, k, v, mask, scale=scalar_value, dropout_p=1 - keep_prob)
    out = out.transpose([order.index(axis) for axis in range(4)])
    return out.flatten(2) if query.ndim == 3 else out


def _flash_attention_operator(
    query: Core, key: Core, value: Core, real_shift: Any = None, drop_mask: Any = None, padding_mask: Any = None,
    attn_mask: Any = None, prefix: Any = None, actual_seq_qlen: Any = None, actual_seq_kvlen: Any = None, *,
    head_num: int, keep_prob: float = 1.0, scale_value: float = 1.0, pre_tokens: int = _FAR, next_tokens: int = _FAR,
    inner_precise: int = 0, input_layout: str = "BSH", sparse_mode: int = 0,
) -> Any:  # fmt: skip
    """`flash_attention_score`, as the last of four results. The others, which only its gradient reads, are None."""
    inputs = real_shift, drop_mask, padding_mask, attn_mask, prefix, actual_seq_qlen, actual_seq_kvlen
    settings = keep_prob, scale_value, pre_tokens, next_tokens, inner_precise, input_layout, sparse_mode
    return None, None, None, _flash_attention_score(query, key, value, head_num, *inputs, *settings)


def _deformable_conv2d(
    x: Core, weight: Core, offsets: Core, kernel_size: Any, strides: Any, padding: Any, bias: Core | None = None,
    dilations: Any = (1, 1, 1, 1), groups: int = 1, deformable_groups: int = 1, modulated: bool = True,
) -> Core:  # fmt: skip
    """`offsets` has, for each group and place of the kernel, all shifts in x, then all in y, then all weights."""
    top, bottom, left, right = padding
    refuse("deformable_conv2d", modulated=(modulated, True), padding=(tuple(padding), (top, top, left, left)))
    across, down, mask = paddle.split(offsets, 3, axis=1)
    shifts = paddle.stack([down, across], axis=2).flatten(1, 2)
    settings = strides[2:], (bottom, right), dilations[2:], deformable_groups, groups
    return late("vision.ops").deform_conv2d(x, shifts, weight, bias, *settings, mask)


define({
    "flash_attention_score": _flash_attention_score, "FlashAttentionScore": _flash_attention_operator,
    "deformable_conv2d": _deformable_conv2d,
})  # fmt: skip
