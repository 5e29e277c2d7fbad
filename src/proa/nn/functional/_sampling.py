"""Reading images at computed positions."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from proa._engine import release
from proa._engine.core.checks import check_float
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import astype, floor, rint, where, widened
from proa._engine.core.primitives.matmul import matmul, swap_last
from proa._engine.core.primitives.movement import broadcast, concat, moveaxis, positions, reshaped, split
from proa._engine.core.tensor import Tensor, scalar, spec_of
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.numbers import round_outwards
from proa._lib.ops.sampling import Tap, clamped, linear_taps, offset_if, pixel_rows, sampled
from proa._lib.ops.support import check_choice, check_rank, frozen, per_axis


def _nearest_tap(position: Tensor, size: int, stride: int, *, to_even: bool) -> list[Tap]:
    pixel = rint(position) if to_even else round_outwards(position)
    offset = offset_if((pixel >= 0) & (pixel < size), astype(pixel, dtypes.int64) * stride)
    return [Tap(offset, pixel * 0 + 1)]  # so that the grid has a gradient, of zeros


def _in_pixels(position: Tensor, size: int, padding_mode: str, align_corners: bool) -> Tensor:
    span, margin = (size - 1, 0.0) if align_corners else (size, 0.5)
    position = (position + 1) * (span / 2)
    if padding_mode == "reflection" and span:
        position = where(position < 0, -position, position)
        position = position - floor(position / (2 * span)).detach() * (2 * span)
        position = where(position > span, 2 * span - position, position)
    return position - margin if padding_mode == "zeros" else clamped(position - margin, 0, size - 1)


@composite
def _grid_sample(
    x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: bool, to_even: bool
) -> Tensor:
    check_choice("grid_sample", "mode", mode, ("bilinear", "nearest"))
    check_choice("grid_sample", "padding_mode", padding_mode, ("zeros", "border", "reflection"))
    check_float("grid_sample", spec_of(x), spec_of(grid))
    check_rank("grid_sample", x, 4, 5)
    batch, channels, *sizes = x.shape
    if grid.ndim != x.ndim or grid.shape[0] != batch or grid.shape[-1] != len(sizes):
        raise ShapeError(f"grid_sample: x {x.shape} needs a grid [{batch}, ..., {len(sizes)}], got {grid.shape}.")
    dtype, shape = dtypes.accumulator(dtypes.promote(x.dtype, grid.dtype)), [batch, math.prod(grid.shape[1:-1])]
    coordinates = split.many(astype(grid, dtype), axis=grid.ndim - 1, sizes=(1,) * len(sizes))[::-1]
    taps, axes = linear_taps if mode == "bilinear" else functools.partial(_nearest_tap, to_even=to_even), []
    for axis, (coordinate, size) in enumerate(zip(coordinates, sizes)):
        position = _in_pixels(reshaped(coordinate, shape), size, padding_mode, align_corners)
        axes.append(taps(position, size, math.prod(sizes[axis + 1 :])))
    y = sampled(pixel_rows(astype(x, dtype)), positions(shape, 0) * math.prod(sizes), axes)
    return astype(moveaxis(reshaped(y, [*grid.shape[:-1], channels]), -1, 1), x.dtype)


def grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: str | None = None,
) -> Tensor:
    """Read `x` [N, C, (D,) H, W] at `grid` [N, (D',) H', W', 2 or 3], whose last axis is x, y (and z) in [-1, 1].

    `mode` is "bilinear" or "nearest", and outside there are "zeros", the "border" or a "reflection". With
    `align_corners`, -1 and 1 are the centres of the outermost pixels, and otherwise their outer edges.
    """
    mode, padding_mode, to_even = mode or "bilinear", padding_mode or "zeros", release.of("paddle") >= (3, 2)
    return _grid_sample(
        x, grid, mode=mode, padding_mode=padding_mode, align_corners=bool(align_corners), to_even=to_even
    )


@composite
def _affine_grid(theta: Tensor, *, out_shape: Any, align_corners: bool) -> Tensor:
    check_float("affine_grid", spec_of(theta))
    if theta.shape[1:] not in ([2, 3], [3, 4]):
        raise ShapeError(f"affine_grid: theta must be [N, 2, 3] or [N, 3, 4], got {theta.shape}.")
    (batch, rank, _), wide = theta.shape, widened(theta)
    if not isinstance(out_shape, tuple) or len(out_shape) != rank + 2:
        raise ShapeError(f"affine_grid: theta {theta.shape} needs {rank + 2} sizes in out_shape, got {out_shape}.")
    sizes = per_axis("affine_grid", "the size in out_shape", out_shape[2:], rank, least=0)
    columns = [scalar(1, wide.dtype)]
    for axis, size in enumerate(sizes):
        steps = astype(positions([*sizes, 1], axis, dtypes.int32), wide.dtype) * 2
        columns.insert(0, steps / max(size - 1, 1) - 1 if align_corners else (steps + 1) / max(size, 1) - 1)
    points = concat(*[broadcast(column, shape=(*sizes, 1)) for column in columns], axis=rank)
    grid = matmul(reshaped(points, [1, math.prod(sizes), rank + 1]), swap_last(wide))
    return astype(reshaped(grid, [batch, *sizes, rank]), theta.dtype)


def affine_grid(
    theta: Tensor, out_shape: Sequence[int] | Tensor, align_corners: bool = True, name: str | None = None
) -> Tensor:
    """The grid for `grid_sample` that applies the maps `theta` [N, 2, 3] or [N, 3, 4] to images of `out_shape`."""
    return _affine_grid(theta, out_shape=frozen(out_shape), align_corners=bool(align_corners))
