"""Reads an image between its pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from proa._engine.core.primitives.blending import blend
from proa._engine.core.primitives.elementwise import astype, floor, where
from proa._engine.core.primitives.matmul import swap_last
from proa._engine.core.primitives.movement import concat, moveaxis, reshaped
from proa._engine.core.tensor import Tensor, scalar
from proa._engine.ir import dtypes

# Added to a row's number, this takes it out of range, however many axes add it.
_NOWHERE = -(1 << 58)


class Tap(NamedTuple):
    """Along one axis: how many rows on to read, and with what weight."""

    offset: Tensor
    weight: Tensor


def clamped(x: Tensor, low: float, high: float) -> Tensor:
    """`x` within bounds, keeping its whole gradient when it lies on one."""
    return where(x < low, scalar(low, x.dtype), where(x > high, scalar(high, x.dtype), x))


def offset_if(condition: Tensor, offset: Tensor) -> Tensor:
    """`offset`, or one that reads nothing."""
    return where(condition, offset, scalar(_NOWHERE, dtypes.int64))


def linear_taps(position: Tensor, size: int, stride: int) -> list[Tap]:
    """The two pixels around `position` on an axis whose pixels are `stride` rows apart. Outside there are zeros."""
    below = floor(position).detach()
    offset, share = astype(below, dtypes.int64) * stride, position - below
    return [
        Tap(offset_if((below >= 0) & (below < size), offset), 1 - share),
        Tap(offset_if((below >= -1) & (below < size - 1), offset + stride), share),
    ]


def sampled(rows: Tensor, first: Tensor, axes: Sequence[list[Tap]]) -> Tensor:
    """[samples, channels] from `rows` [pixels, channels]: the weighted sum over one tap of each axis, from `first`."""
    taps = [Tap(first + tap.offset, tap.weight) for tap in axes[0]]
    for axis in axes[1:]:
        taps = [Tap(a.offset + b.offset, a.weight * b.weight) for a in taps for b in axis]
    tables = (concat(*[reshaped(part, [1, part.size]) for part in parts], axis=0) for parts in zip(*taps))
    return blend(rows, *map(swap_last, tables))


def pixel_rows(x: Tensor) -> Tensor:
    """Images [N, C, *spatial] as [pixels, C]."""
    return reshaped(moveaxis(x, 1, -1), [x.shape[0] * math.prod(x.shape[2:]), x.shape[1]])
