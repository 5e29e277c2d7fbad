"""Pooling and interpolation, one spatial axis at a time, and sampling between pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from proa._engine.backends.xla.movement import is_inside, scatter, take
from proa._engine.backends.xla.registry import lowers
from proa._engine.ir.taps import Taps


def _gathered(x: Array, axis: int, taps: Taps, fill: Any) -> Array:
    """`x` with `axis` replaced by two: the output and the tap."""
    index = np.where(taps.index >= 0, taps.index, taps.size).astype(np.int32)
    return jnp.take(x, index, axis, mode="fill", fill_value=fill)


def _along(table: np.ndarray, axis: int, x: Array) -> np.ndarray:
    return table.reshape(*table.shape, *[1] * (x.ndim - axis - 1))


@lowers("resample")
def _resample(x: Array, *, windows: Sequence[Taps]) -> Array:
    for axis, taps in enumerate(windows, 2):
        x = (_gathered(x, axis, taps, 0) * _along(taps.weight.astype(x.dtype), axis, x)).sum(axis + 1)
    return x


@lowers("max_pool")
def _max_pool(x: Array, *, windows: Sequence[Taps]) -> list[Array]:
    where = jnp.arange(math.prod(x.shape[2:]), dtype=np.int32).reshape(1, 1, *x.shape[2:])
    never = int(np.iinfo(np.int32).max)
    for axis, taps in enumerate(windows, 2):
        values, places = _gathered(x, axis, taps, -math.inf), _gathered(where, axis, taps, never)
        x = values.max(axis + 1)
        is_best = (values == jnp.expand_dims(x, axis + 1)) | jnp.isnan(values)
        where = jnp.where(is_best, places, never).min(axis + 1)
    return [x, where]


@lowers("max_pool_grad")
def _max_pool_grad(y: Array, where: Array, *, windows: Sequence[Taps]) -> Array:
    for axis, taps in enumerate(windows):
        y, where = _gathered(y, 2 + 2 * axis, taps, 0), _gathered(where, 2 + 2 * axis, taps, -1)
    shape = [size for taps in windows for size in (taps.outputs, 1)]
    here = jnp.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    return jnp.where(where == here, y, 0).sum(tuple(range(3, y.ndim, 2)))


@lowers("blend")
def _blend(x: Array, index: Array, weight: Array) -> Array:
    return (take(x, index, axis=0) * jnp.where(is_inside(index, len(x)), weight, 0)[..., None]).sum(1)


@lowers("blend_rows_grad")
def _blend_rows_grad(y: Array, index: Array, weight: Array, *, size: int) -> Array:
    return scatter(jnp.zeros((size, y.shape[1]), y.dtype), index, y[:, None] * weight[..., None], axis=0, add=True)


@lowers("blend_weight_grad")
def _blend_weight_grad(x: Array, index: Array, y: Array) -> Array:
    return jnp.where(is_inside(index, len(x)), (take(x, index, axis=0) * y[:, None]).sum(2), 0)
