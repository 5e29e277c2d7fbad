"""Attention with several heads."""

from __future__ import annotations

import math
from typing import Any

from proa._engine.core.checks import is_same
from proa._engine.core.primitive import composite, composite_many
from proa._engine.core.primitives.elementwise import astype, where
from proa._engine.core.primitives.movement import broadcast, concat, moveaxis, pad, reshaped, split
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import scalar
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._lib.ops.attention import attend
from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore._parameter import Parameter
from proa.compat.mindspore._tensor import Tensor, shell
from proa.compat.mindspore.common.initializer import initializer
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn.layer._basic import dense, positive, uniform_dense

__all__ = ["MultiheadAttention"]


@composite_many
def _by_head(x: Core, *, parts: int, heads: int, batch_axis: int) -> list[Core]:
    """Projections that lie side by side on the last axis, each as [batch, heads, length, width]."""
    size = x.shape[2] // parts
    pieces = split.many(x, axis=2, sizes=(size,) * parts) if parts > 1 else [x]
    pieces = [reshaped(piece, [*x.shape[:2], heads, size // heads]) for piece in pieces]
    return [moveaxis(moveaxis(piece, batch_axis, 0), 1, 2) for piece in pieces]


@composite
def _joined(x: Core, *, batch_axis: int) -> Core:
    x = moveaxis(moveaxis(x, 2, 1), 0, batch_axis)
    return reshaped(x, [*x.shape[:2], x.shape[2] * x.shape[3]])


@composite
def _additive(mask: Core, *, shapes: tuple[Any, ...], name: str) -> Core:
    """What to add to the scores. `shapes` pairs each shape that is allowed with its form on four axes."""
    shape = next((form for allowed, form in reversed(shapes) if is_same(allowed, tuple(mask.shape))), None)
    if shape is None:
        raise ShapeError(f"MultiheadAttention: {name} must be {' or '.join(map(str, dict(shapes)))}, got {mask.shape}.")
    if mask.dtype.is_integer:
        raise DTypeError(f"MultiheadAttention: {name} must be bool or floating-point, got {mask.dtype}.")
    if mask.dtype is dtypes.bool_:
        mask = where(mask, scalar(-math.inf, dtypes.float32), scalar(0, dtypes.float32))
    return reshaped(astype(mask, dtypes.float32), shape)


class MultiheadAttention(Cell):
    """Attention over [length, batch, size], or [batch, length, size] if `batch_first`, or [length, size].

    A bool mask is True where a key is hidden, and a floating-point one is added to the scores.
    """

    def __init__(
        self, embed_dim: int, num_heads: int, dropout: float = 0.0, has_bias: bool = True, add_bias_kv: bool = False,
        add_zero_attn: bool = False, kdim: int | None = None, vdim: int | None = None, batch_first: bool = False,
        dtype: Any = mstype.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        positive(self, embed_dim=embed_dim, num_heads=num_heads, kdim=kdim or embed_dim, vdim=vdim or embed_dim)
        if embed_dim % num_heads:
            raise ValueError(f"MultiheadAttention: embed_dim {embed_dim} does not divide into {num_heads} heads.")
        self.dropout, self.batch_first, self.add_zero_attn = dropout, batch_first, add_zero_attn
        self.head_dim, is_packed = embed_dim // num_heads, self.kdim == self.vdim == embed_dim
        rows = [
            ("q_proj_weight", not is_packed, "xavier_uniform", (embed_dim, embed_dim)),
            ("k_proj_weight", not is_packed, "xavier_uniform", (embed_dim, self.kdim)),
            ("v_proj_weight", not is_packed, "xavier_uniform", (embed_dim, self.vdim)),
            ("in_proj_weight", is_packed, "xavier_uniform", (3 * embed_dim, embed_dim)),
            ("in_proj_bias", has_bias, "zeros", (3 * embed_dim,)),
            ("bias_k", add_bias_kv, "xavier_normal", (1, 1, embed_dim)),
            ("bias_v", add_bias_kv, "xavier_normal", (1, 1, embed_dim)),
        ]
        for name, exists, init, shape in rows:
            order = (1, 0) if len(shape) == 2 else None  # as in `Dense`
            setattr(self, name, Parameter(initializer(init, shape, dtype), name)._laid_out(order) if exists else None)
        self.out_proj = uniform_dense(embed_dim, embed_dim, has_bias, dtype)

    def _projected(self, inputs: list[Core], is_self: bool, batch_axis: int) -> list[Core]:
        layout, thirds = {"heads": self.num_heads, "batch_axis": batch_axis}, (self.embed_dim,) * 3
        bias = [] if self.in_proj_bias is None else [self.in_proj_bias._tensor]
        if self.in_proj_weight is None:
            weights = [each._tensor for each in (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)]
        elif is_self:
            return _by_head.many(dense(inputs[0], self.in_proj_weight._tensor, *bias), parts=3, **layout)
        else:
            weights = split.many(self.in_proj_weight._tensor, axis=0, sizes=thirds)
        rows = zip(inputs, weights, *[split.many(each, axis=0, sizes=thirds) for each in bias])
        return [_by_head.many(dense(*row), parts=1, **layout)[0] for row in rows]

    def _extended(self, x: Core, bias: Parameter | None) -> Core:
        if bias is not None:
            shape = (self.num_heads, 1, self.head_dim)
            x = concat(x, broadcast(reshaped(bias._tensor, (1, *shape)), shape=(x.shape[0], *shape)), axis=2)
        return pad(x, [(0, 0), (0, 0), (0, 1), (0, 0)]) if self.add_zero_attn else x

    def construct(
        self, query: Tensor, key: Tensor, value: Tensor, key_padding_mask: Tensor | None = None,
        need_weights: bool = True, attn_mask: Tensor | None = None, average_attn_weights: bool = True,
    ) -> tuple[Tensor, ...]:  # fmt: skip
        inputs, is_batched = [query._tensor, key._tensor, value._tensor], query.ndim == 3
        if query.ndim not in (2, 3) or key.shape[:-1] != value.shape[:-1] or key.ndim != query.ndim:
            raise ShapeError(f"MultiheadAttention: {query.shape}, {key.shape} and {value.shape} do not fit together.")
        batch_axis = int(is_batched and not self.batch_first)
        inputs = inputs if is_batched else [x.unsqueeze(0) for x in inputs]
        q, k, v = self._projected(inputs, query is key is value, batch_axis)
        (batch, heads, queries, _), keys, masks = q.shape, k.shape[2], []
        if attn_mask is not None:
            pair = (queries, keys)
            shapes: Any = (pair, (1, 1, *pair)), ((batch * heads, *pair), (batch, heads, *pair))
            masks.append(_additive(attn_mask._tensor, shapes=shapes, name="attn_mask"))
        if key_padding_mask is not None:
            shapes = (((batch, keys) if is_batched else (keys,), (batch, 1, 1, keys)),)
            masks.append(_additive(key_padding_mask._tensor, shapes=shapes, name="key_padding_mask"))
        mask = sum(masks[1:], masks[0]) if masks else None
        k, v = self._extended(k, self.bias_k), self._extended(v, self.bias_v)
        if mask is not None and k.shape[2] > keys:
            mask = pad(mask, [(0, 0)] * 3 + [(0, k.shape[2] - keys)])
        out, weights = attend(q, k, v, mask, dropout_p=self.dropout if self.training else 0, need_weights=need_weights)
        results = [self.out_proj(shell(_joined(out, batch_axis=batch_axis)))]
        if need_weights and weights is not None:
            results.append(shell(weights.mean(1) if average_attn_weights else weights))
        return tuple(results if is_batched else [each[0] for each in results])


def multi_head_attention_forward(
    query: Tensor, key: Tensor, value: Tensor, embed_dim_to_check: int, num_heads: int, in_proj_weight: Any,
    in_proj_bias: Any, bias_k: Any, bias_v: Any, add_zero_attn: bool, dropout_p: float, out_proj_weight: Any,
    out_proj_bias: Any, training: bool = True, key_padding_mask: Any = None, attn_mask: Any = None,
    use_separate_proj_weight: bool = False, q_proj_weight: Any = None, k_proj_weight: Any = None,
    v_proj_weight: Any = None, average_attn_weights: bool = True,
) -> tuple[Tensor, ...]:  # fmt: skip
    """`MultiheadAttention` with these weights, over [length, batch, size]. Gives the result and the attention."""
    layer: Any = object.__new__(MultiheadAttention)  # It makes no parameters.
    ends = [each._tensor for each in (out_proj_weight, out_proj_bias) if each is not None]
    vars(layer).update(
        embed_dim=embed_dim_to_check, num_heads=num_heads, head_dim=embed_dim_to_check // num_heads, dropout=dropout_p,
        in_proj_weight=None if use_separate_proj_weight else in_proj_weight, in_proj_bias=in_proj_bias, bias_k=bias_k,
        bias_v=bias_v, q_proj_weight=q_proj_weight, k_proj_weight=k_proj_weight, v_proj_weight=v_proj_weight,
        add_zero_attn=add_zero_attn, batch_first=False, training=training,
        out_proj=lambda x: shell(dense(x._tensor, *ends)),
    )  # fmt: skip
    return MultiheadAttention.construct(
        layer, query, key, value, key_padding_mask, True, attn_mask, average_attn_weights
    )
