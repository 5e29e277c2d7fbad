"""Functions that move patches of an image, or the frames of a clip, without changing their values."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from proa._engine.core.checks import any_below
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.lookup import checked, scatter
from proa._engine.core.primitives.movement import concat, iota, pad, reshaped, split, transpose
from proa._engine.core.primitives.pooling import Windows, resample
from proa._engine.core.tensor import Tensor, filled
from proa._engine.ir import dtypes, taps
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.geometry import Geometry
from proa._engine.ir.spec import Shape, Spec
from proa._lib.ops.support import channels_first, check_rank, frozen, in_format, per_axis


@functools.lru_cache(512)
def _one_tap_each(windows: taps.Taps) -> taps.Taps:
    """An output for each tap of each window, taps first."""
    index = windows.index.T.reshape(-1, 1)
    return taps.Taps(windows.size, index, (index >= 0).astype(np.float64))


def _patches(name: str, size: Shape, window: tuple[Any, ...]) -> tuple[Shape, Shape, Windows]:
    """The size of a patch, the number of them along each axis, and what reads them."""
    whats = ("kernel_sizes", "strides", "dilations")
    kernel, stride, dilation = (per_axis(name, what, value, 2) for what, value in zip(whats, window))
    count = 4 if isinstance(window[3], tuple) and len(window[3]) == 4 else 2
    top, left, bottom, right = (per_axis(name, "paddings", window[3], count, least=0) * 2)[:4]
    geometry = Geometry(stride, ((top, bottom), (left, right)), dilation)
    grid = geometry.outputs(size, kernel)
    if any_below(grid, 1):
        raise ShapeError(f"{name}: no patch of {list(kernel)} fits in the size {list(size)} with {geometry}.")
    axes = zip(size, grid, kernel, stride, geometry.padding, dilation)
    return kernel, grid, tuple(_one_tap_each(taps.sliding(*axis)) for axis in axes)


@composite
def _unfold(x: Tensor, *, window: tuple[Any, ...]) -> Tensor:
    check_rank("unfold", x, 4)
    batch, channels, *size = x.shape
    (height, width), (rows, columns), windows = _patches("unfold", tuple(size), window)
    parts = reshaped(resample(x, windows=windows), [batch, channels, height, rows, width, columns])
    return reshaped(transpose(parts, perm=(0, 1, 2, 4, 3, 5)), [batch, channels * height * width, rows * columns])


def unfold(
    x: Tensor, kernel_sizes: Any, strides: Any = 1, paddings: Any = 0, dilations: Any = 1, name: str | None = None
) -> Tensor:
    """The patches of [N, C, H, W] as columns: [N, C * kh * kw, patches]. Four paddings are top, left, bottom, right."""
    return _unfold(x, window=frozen((kernel_sizes, strides, dilations, paddings)))


@composite
def _fold(x: Tensor, *, size: Any, window: tuple[Any, ...]) -> Tensor:
    check_rank("fold", x, 3)
    (height, width), (rows, columns), windows = _patches("fold", per_axis("fold", "output_sizes", size, 2), window)
    batch, depth, count = x.shape
    if depth % (height * width) or count != rows * columns:
        raise ShapeError(f"fold: expected [N, C * {height * width}, {rows * columns}], got {x.shape}.")
    channels = depth // (height * width)
    parts = transpose(reshaped(x, [batch, channels, height, width, rows, columns]), perm=(0, 1, 2, 4, 3, 5))
    spread = reshaped(parts, [batch, channels, height * rows, width * columns])
    return resample(spread, windows=tuple(axis.transposed for axis in windows))


def fold(
    x: Tensor,
    output_sizes: Any,
    kernel_sizes: Any,
    strides: Any = 1,
    paddings: Any = 0,
    dilations: Any = 1,
    name: str | None = None,
) -> Tensor:
    """The transpose of `unfold`: adds each column to its patch of an image of `output_sizes`."""
    return _fold(x, size=frozen(output_sizes), window=frozen((kernel_sizes, strides, dilations, paddings)))


@composite
def _max_unpool(x: Tensor, index: Tensor, *, size: Shape) -> Tensor:
    planes, area = x.shape[0] * x.shape[1], math.prod(size)
    starts = reshaped(iota(size=planes, dtype=dtypes.int64) * area, x.shape[:2] + [1] * len(size))
    flat = scatter(filled(Spec((planes * area,), x.dtype), 0), index + starts, x, axis=0, add=False)
    return reshaped(flat, [*x.shape[:2], *size])


def _unpooled(rank: int, x: Tensor, indices: Tensor, window: tuple[Any, ...], data_format: str, size: Any) -> Tensor:
    name, (kernel, stride, padding) = f"max_unpool{rank}d", window
    if indices.shape != x.shape:
        raise ShapeError(f"{name}: x {x.shape} and indices {indices.shape} must have the same shape.")
    x, indices = (channels_first(name, each, data_format, rank) for each in (x, indices))
    kernel = per_axis(name, "kernel_size", kernel, rank)
    stride = kernel if stride is None else per_axis(name, "stride", stride, rank)
    axes = zip(x.shape[2:], kernel, stride, per_axis(name, "padding", padding, rank, least=0))
    usual = [(n - 1) * step + width - 2 * margin for n, width, step, margin in axes]
    size = usual if size is None else frozen(size)
    size = per_axis(name, "output_size", size[2:] if np.size(size) == rank + 2 else size, rank)
    if any(abs(wanted - n) >= step for wanted, n, step in zip(size, usual, stride)):
        raise ShapeError(f"{name}: output_size {list(size)} must be less than a stride away from {usual}.")
    return in_format(_max_unpool(x, checked(f"{name}: index", indices, math.prod(size)), size=size), data_format)


def max_unpool1d(
    x: Tensor, indices: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, data_format: str = "NCL",
    output_size: Any = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Zeros, with the maxima `x` back at the `indices` that `max_pool1d` gave."""
    return _unpooled(1, x, indices, (kernel_size, stride, padding), data_format, output_size)


def max_unpool2d(
    x: Tensor, indices: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, data_format: str = "NCHW",
    output_size: Any = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Zeros, with the maxima `x` back at the `indices` that `max_pool2d` gave."""
    return _unpooled(2, x, indices, (kernel_size, stride, padding), data_format, output_size)


def max_unpool3d(
    x: Tensor, indices: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, data_format: str = "NCDHW",
    output_size: Any = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Zeros, with the maxima `x` back at the `indices` that `max_pool3d` gave."""
    return _unpooled(3, x, indices, (kernel_size, stride, padding), data_format, output_size)


@composite
def _temporal_shift(x: Tensor, *, frames: int, ratio: float, data_format: str) -> Tensor:
    x = channels_first("temporal_shift", x, data_format, 2)
    count, channels, *size = x.shape
    if frames < 1 or count % frames or not 0 <= ratio <= 0.5:
        raise ShapeError(f"temporal_shift: {count} frames must divide by {frames}, and {ratio} lie in [0, 0.5].")
    first, second = (int(np.float32(channels * times) * np.float32(ratio)) for times in (1, 2))
    clips = reshaped(x, [count // frames, frames, channels, *size])
    parts = split.many(clips, axis=2, sizes=(first, second - first, channels - second))
    moved = [pad(part, [(0, 0), (by, -by), *[(0, 0)] * 3]) for part, by in zip(parts, (1, -1, 0)) if part.shape[2]]
    return in_format(reshaped(concat(*moved, axis=2), x.shape), data_format)


def temporal_shift(
    x: Tensor, seg_num: int, shift_ratio: float = 0.25, name: str | None = None, data_format: str = "NCHW"
) -> Tensor:
    """In clips of `seg_num` frames, move `shift_ratio` of the channels a frame later, and as many a frame earlier."""
    return _temporal_shift(x, frames=seg_num, ratio=shift_ratio, data_format=data_format)
