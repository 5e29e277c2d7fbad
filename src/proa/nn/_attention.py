"""Multi-head attention."""

from __future__ import annotations

from typing import Any, NamedTuple

from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.movement import concat, moveaxis, reshaped
from proa._engine.core.tensor import Tensor, filled
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.layers.layer import Layer
from proa._lib.ops.attention import attend
from proa.nn._common import Linear
from proa.tensor import cast


@composite
def _penalties(mask: Tensor, *, dtype: DType) -> Tensor:
    # Finite, so that a row with nothing to attend to gives even weights and not NaN.
    return (astype(mask, dtype) - 1) * 1e9


def additive(mask: Tensor | None, like: Tensor) -> Tensor | None:
    """A mask to add to the scores. A bool or integer one has 1 where attention is allowed, and 0 elsewhere."""
    return mask if mask is None or mask.dtype.is_float else _penalties(mask, dtype=dtypes.accumulator(like.dtype))


def _convert_attention_mask(attn_mask: Tensor | None, dtype: Any) -> Tensor | None:
    """`additive` in `dtype`, under the name that copies of Paddle's Transformer import."""
    if attn_mask is None:
        return None
    return cast(attn_mask, dtype) if attn_mask.dtype.is_float else (cast(attn_mask, dtype) - 1) * 1e9


@composite
def _split_heads(x: Tensor, *, heads: int) -> Tensor:
    if x.ndim != 3:
        raise ShapeError(f"MultiHeadAttention: expected inputs [batch, length, width], got {x.ndim} dimensions.")
    return moveaxis(reshaped(x, [*x.shape[:2], heads, x.shape[2] // heads]), 2, 1)


@composite
def _join_heads(x: Tensor) -> Tensor:
    batch, heads, length, width = x.shape
    return reshaped(moveaxis(x, 1, 2), (batch, length, heads * width))


class MultiHeadAttention(Layer):
    """Attention in `num_heads` heads, between projections of the inputs and of the result."""

    class Cache(NamedTuple):
        """The projected keys and values so far, as [batch, heads, length, width]. Each call returns a longer one."""

        k: Tensor
        v: Tensor

    class StaticCache(NamedTuple):
        """Projected keys and values that stand in for `key` and `value` at every call."""

        k: Tensor
        v: Tensor

    def __init__(
        self, embed_dim: int, num_heads: int, dropout: float = 0.0, kdim: int | None = None, vdim: int | None = None,
        need_weights: bool = False, weight_attr: Any = None, bias_attr: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0 or embed_dim % num_heads:
            raise ValueError(
                f"MultiHeadAttention: embed_dim {embed_dim} must be a positive multiple of num_heads {num_heads}."
            )
        if dropout and not 0 <= dropout <= 1:
            raise ValueError(f"MultiHeadAttention: dropout must be in [0, 1], got {dropout}.")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = embed_dim if kdim is None else kdim, embed_dim if vdim is None else vdim
        self.dropout, self.need_weights = dropout, need_weights
        self.q_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)
        self.k_proj = Linear(self.kdim, embed_dim, weight_attr, bias_attr)
        self.v_proj = Linear(self.vdim, embed_dim, weight_attr, bias_attr)
        self.out_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)

    def compute_kv(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """The projections of `key` and `value`, as [batch, heads, length, width]."""
        heads = self.num_heads
        return _split_heads(self.k_proj(key), heads=heads), _split_heads(self.v_proj(value), heads=heads)

    def gen_cache(self, key: Tensor, value: Tensor | None = None, type: Any = Cache) -> Cache | StaticCache:
        """A `StaticCache` of the projections; or a `Cache` that starts with `key` and `value`, or empty without one."""
        if type is self.StaticCache:
            return self.StaticCache(*self.compute_kv(key, key if value is None else value))
        if type is not self.Cache:
            raise ValueError(f"gen_cache: type must be MultiHeadAttention.Cache or .StaticCache, got {type!r}.")
        if value is not None:
            return self.Cache(key, value)
        empty = Spec((key.shape[0], self.num_heads, 0, self.head_dim), key.dtype)
        return self.Cache(filled(empty, 0), filled(empty, 0))

    def _prepare_qkv(self, query: Tensor, key: Tensor, value: Tensor, cache: Any = None) -> tuple[Any, ...]:
        # Subclasses override this name of Paddle's, for instance to add rotary positions.
        q = _split_heads(self.q_proj(query), heads=self.num_heads)
        if isinstance(cache, self.StaticCache):
            k, v = cache
        else:
            k, v = self.compute_kv(key, value)
            if isinstance(cache, self.Cache):
                k, v = cache = self.Cache(concat(cache.k, k, axis=2), concat(cache.v, v, axis=2))
            elif cache is not None:
                raise TypeError(f"MultiHeadAttention: cache must come from gen_cache, got a {type(cache).__name__}.")
        return (q, k, v) if cache is None else (q, k, v, cache)

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Cache | StaticCache | None = None,
    ) -> Any:
        """Attend from `query` [batch, length, embed_dim] to `key` and `value`, which are both `query` by default.

        `attn_mask` broadcasts to [batch, heads, query length, key length]. The result is followed by the weights
        if `need_weights`, and by the next cache if one was given.
        """
        q, k, v, *caches = self._prepare_qkv(
            query, query if key is None else key, query if value is None else value, cache
        )
        rate = self.dropout if self.training else 0.0
        out, weights = attend(q, k, v, additive(attn_mask, q), dropout_p=rate, need_weights=self.need_weights)
        results = [self.out_proj(_join_heads(out)), *[weights] * bool(self.need_weights), *caches]
        return results[0] if len(results) == 1 else tuple(results)
