"""Ops that rearrange elements, or address them by index."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from proa._engine.backends.xla.registry import lowers
from proa._engine.ir.dtypes import DType
from proa._engine.ir.spec import Shape

Window = tuple[tuple[int, int, int], ...]


@lowers("reshape")
def _reshape(x: Array, *, shape: Shape) -> Array:
    return x.reshape(shape)


@lowers("transpose")
def _transpose(x: Array, *, perm: Shape) -> Array:
    return x.transpose(perm)


@lowers("broadcast")
def _broadcast(x: Array, *, shape: Shape, order: Shape | None = None) -> Array:
    return jnp.broadcast_to(x, shape)


@lowers("iota")
def _iota(*, size: int, dtype: DType) -> Array:
    return lax.iota(dtype.numpy, size)


@lowers("concat")
def _concat(*parts: Array, axis: int) -> Array:
    return jnp.concatenate(parts, axis)


@lowers("split")
def _split(x: Array, *, axis: int, sizes: Shape) -> list[Array]:
    return jnp.split(x, list(itertools.accumulate(sizes[:-1])), axis)


def _extent(x: Array, starts: Sequence[Array], window: Window) -> tuple[list[Any], list[int], tuple[slice, ...]]:
    """The corner and size of the block that holds a slice, and the slice's steps within it."""
    corner: list[Any] = [np.int64(0)] * x.ndim
    sizes, steps = list(x.shape), [slice(None)] * x.ndim
    for start, (axis, size, step) in zip(starts, window):
        corner[axis] = start + min((size - 1) * step, 0)
        sizes[axis], steps[axis] = (size - 1) * abs(step) + 1, slice(None, None, step)
    return corner, sizes, tuple(steps)


@lowers("slice")
def _slice(x: Array, *starts: Array, window: Window) -> Array:
    corner, sizes, steps = _extent(x, starts, window)
    return lax.dynamic_slice(x, corner, sizes, allow_negative_indices=False)[steps]


@lowers("update_slice")
def _update_slice(x: Array, part: Array, *starts: Array, window: Window, add: bool) -> Array:
    if not all(size for _, size, _ in window):
        return x
    corner, sizes, steps = _extent(x, starts, window)
    block = lax.dynamic_slice(x, corner, sizes, allow_negative_indices=False)
    part = block[steps] + part if add else jnp.broadcast_to(part, block[steps].shape)
    is_whole_block = all(step == 1 for _, _, step in window)
    block = part if is_whole_block else block.at[steps].set(part)
    return lax.dynamic_update_slice(x, block, corner, allow_negative_indices=False)


def is_inside(index: Array, size: int) -> Array:
    return (index >= 0) & (index < size)


def _or_beyond(index: Array, size: int) -> Array:
    """JAX would count a negative index from the end."""
    return jnp.where(is_inside(index, size), index, size)


@lowers("take")
def take(x: Array, index: Array, *, axis: int) -> Array:
    if not x.shape[axis]:
        return jnp.zeros((*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]), x.dtype)
    return jnp.take(x, _or_beyond(index, x.shape[axis]), axis, mode="fill", fill_value=False)


@lowers("scatter")
def scatter(x: Array, index: Array, parts: Array, *, axis: int, add: bool) -> Array:
    size = x.shape[axis]
    index = _or_beyond(index, size)
    if not add:  # XLA leaves open which of several writes to one place is the last.
        turn = jnp.arange(index.size).reshape(index.shape)
        last = jnp.full(size + 1, -1).at[index].max(turn)
        index = jnp.where(last[index] == turn, index, size)
    place = x.at[(slice(None),) * axis + (index,)]
    return (place.set if not add else place.max if x.dtype == bool else place.add)(parts, mode="drop")


@lowers("first_occurrence")
def _first_occurrence(ids: Array, *, size: int) -> Array:
    ids = _or_beyond(ids, size)
    first = jnp.full(size + 1, ids.size).at[ids].min(jnp.arange(ids.size))
    return jnp.where(ids < size, first[ids], -1)


@lowers("argsort")
def _argsort(x: Array, *, axis: int, descending: bool, count: int | None) -> Array:
    return jnp.argsort(x, axis, stable=True, descending=descending)[(slice(None),) * axis + (slice(count),)]


@lowers("propagate")
def _propagate(start: Array, x: Array, source: Array, target: Array, weight: Array, *, how: str) -> Array:
    place = start.at[_or_beyond(jnp.where(is_inside(source, len(x)), target, -1), len(start))]
    combine: Any = {"add": place.add, "maximum": place.max, "minimum": place.min}[how]
    return combine(take(x, source, axis=0) * weight[..., None], mode="drop")
