"""Elementwise ops, reductions and random bits."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from proa._engine.backends.xla.registry import RULES, lowers
from proa._engine.ir import dtypes, philox
from proa._engine.ir.dtypes import DType
from proa._engine.ir.spec import Shape

_AS_IN_NUMPY = """
    abs sign floor ceil trunc rint sqrt exp expm1 log log1p sin cos tanh add subtract multiply divide maximum minimum
    bitwise_not bitwise_and bitwise_or bitwise_xor equal not_equal less_equal where remainder conj gcd
    sinh cosh asin acos atan asinh acosh log2 log10
"""
RULES |= {name: getattr(jnp, name) for name in _AS_IN_NUMPY.split()}
RULES |= {"neg": jnp.negative, "less_than": jnp.less, "sigmoid": jax.nn.sigmoid, "erf": lax.erf}
RULES |= {"bitwise_left_shift": jnp.left_shift, "bitwise_right_shift": jnp.right_shift}


def _is_float(x: Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.inexact)


@lowers("relu")
def _relu(x: Array) -> Array:
    return jnp.maximum(x, 0)


@lowers("copy")
def _copy(x: Array, *, order: Shape | None) -> Array:
    return x


@lowers("floor_divide")
def _floor_divide(x: Array, y: Array) -> Array:
    return jnp.where(y == 0, x / y if _is_float(x) else 0, jnp.floor_divide(x, y))


@lowers("as_real")
def _as_real(x: Array) -> Array:
    return jnp.stack([x.real, x.imag], -1)


@lowers("as_complex")
def _as_complex(x: Array) -> Array:
    return lax.complex(x[..., 0], x[..., 1])


@lowers("pow")
def _pow(x: Array, y: Array) -> Array:
    if _is_float(x):
        return jnp.power(x, y)
    result, square = jnp.ones_like(x * y), x
    for bit in range(8 * y.dtype.itemsize):
        result, square = jnp.where((y >> bit) & 1, result * square, result), square * square
    return jnp.where((y < 0) & (abs(x) != 1), 0, result)


@lowers("cast")
def _cast(x: Array, *, dtype: DType) -> Array:
    if _is_float(x) and dtype.is_integer:
        x = x.astype(np.int64)  # which saturates; a narrower type then wraps
    return x.astype(dtypes.accumulator(dtype).numpy)


def _reduction(function: Callable[..., Array], x: Array, *, axes: Shape) -> Array:
    return function(x, axes, keepdims=True)


RULES |= {name: functools.partial(_reduction, getattr(jnp, name)) for name in ("sum", "prod", "max", "min")}


def _words_of(blocks: Array, key: Array, draw: Array) -> Array:
    """The four of each block, along a new last axis."""

    def halves(wide: Array) -> list[Array]:
        return [wide.astype(np.uint32), (wide >> 32).astype(np.uint32)]

    def times(word: Array, factor: int) -> list[Array]:
        return halves(word.astype(np.uint64) * np.uint64(factor))

    words = halves(blocks) + halves(jnp.broadcast_to(draw.astype(np.uint64), blocks.shape))
    keys: list[Any] = halves(key.astype(np.uint64))
    for _ in range(philox.ROUNDS):
        (low_a, high_a), (low_b, high_b) = map(times, words[::2], philox.MULTIPLIERS)
        words = [high_b ^ words[1] ^ keys[0], low_b, high_a ^ words[3] ^ keys[1], low_a]
        keys = [part + np.uint32(step) for part, step in zip(keys, philox.KEY_STEPS)]
    return lax.bitcast_convert_type(jnp.stack(words, -1), np.int32)


@lowers("random_bits")
def _random_bits(key: Array, draw: Array, *, shape: Shape) -> Array:
    size = math.prod(shape)
    return _words_of(jnp.arange(-(-size // 4), dtype=np.uint64), key, draw).ravel()[:size].reshape(shape)


@lowers("random_rows")
def _random_rows(key: Array, draw: Array, starts: Array, *, size: int) -> Array:
    words = _words_of((starts // 4 + jnp.arange(size // 4 + 2)).astype(np.uint64), key, draw)
    return jnp.take_along_axis(
        words.reshape(*starts.shape[:-1], words.shape[-2] * 4), starts % 4 + jnp.arange(size), -1
    )
