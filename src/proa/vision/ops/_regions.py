"""Pooling regions of interest to a fixed size."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core.primitive import composite
from proa._engine.core.primitives.blending import blend
from proa._engine.core.primitives.elementwise import astype, ceil, floor, maximum, where, widened
from proa._engine.core.primitives.lookup import checked, scatter, take
from proa._engine.core.primitives.matmul import matmul
from proa._engine.core.primitives.movement import broadcast, concat, moveaxis, positions, reshaped, transpose
from proa._engine.core.primitives.reduction import sum_
from proa._engine.core.primitives.regions import region_argmax
from proa._engine.core.tensor import Tensor, filled, from_array, read, scalar
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Shape, Spec
from proa._lib.ops.boxes import check_shape
from proa._lib.ops.numbers import round_outwards
from proa._lib.ops.sampling import Tap, clamped, linear_taps, offset_if, pixel_rows
from proa._lib.ops.support import per_axis, unstacked

_PIECE = 4  # samples along each axis of a bin. A box that needs more is summed from several pieces.
_MOST_SAMPLES = 1 << 12  # along each axis of a bin


def _parsed(name: str, x: Tensor, boxes: Tensor, counts: Tensor | None, size: Any, scale: float) -> Any:
    """The boxes in pixels of `x`, the image of each, and the number of bins on each axis."""
    check_shape(name, "x", x, "N", "C", "H", "W")
    check_shape(name, "boxes", boxes, "R", 4)
    batch, total = x.shape[0], boxes.shape[0]
    if counts is None:
        if batch != 1:
            raise ValueError(f"{name}: boxes_num must say how many boxes each of the {batch} images has.")
        images = filled(Spec((total,), dtypes.int64), 0)
    else:
        check_shape(name, "boxes_num", counts, batch, integers=True)
        counts = checked(f"{name}: the count in boxes_num", counts, total + 1)
        surplus = checked(f"{name}: the sum of boxes_num less the {total} boxes,", _summed(counts, 0) - total, 1)
        images = _images(counts, total=total) + surplus
    dtype = dtypes.accumulator(x.dtype)
    return astype(boxes.detach(), dtype) * scalar(scale, dtype), images, per_axis(name, "output_size", size, 2)


def _summed(x: Tensor, axis: int) -> Tensor:
    return reshaped(sum_(x, axes=(axis,)), x.shape[:axis] + x.shape[axis + 1 :])


@composite
def _images(counts: Tensor, *, total: int) -> Tensor:
    square = [counts.size] * 2
    ends = _summed(astype(positions(square, 1) <= positions(square, 0), dtypes.int64) * counts, 1)
    return _summed(astype(positions([total, 1], 0) >= ends, dtypes.int64), 1)


@composite
def _bins(boxes: Tensor, *, bins: Shape, aligned: bool) -> Tensor:
    """[R, 4]: where the first bin begins and how large a bin is, in y and then in x."""
    left, top, right, bottom = unstacked(reshaped(boxes - 0.5 if aligned else boxes, [*boxes.shape, 1]), 1)
    columns = []
    for start, stop, count in zip((top, left), (bottom, right), bins):
        columns += [start, (stop - start if aligned else maximum(stop - start, scalar(1, boxes.dtype))) / count]
    return concat(*columns, axis=1)


def _sample_taps(piece: list[Tensor], bins: int, samples: int, size: int, stride: int) -> Tap:
    """The taps [pieces, bins, 2 * samples] along one axis, for `samples` of each bin's `count` from `first` on."""
    start, step, count, first = piece
    bin_, sample = (astype(positions([1, bins, samples], axis, dtypes.int32), start.dtype) for axis in (1, 2))
    sample = sample + first
    position = start + step * (bin_ + (sample + 0.5) / count)
    is_read = (sample < count) & (position >= -1) & (position <= size)
    taps = linear_taps(clamped(position, 0, size - 1), size, stride)
    offsets = [offset_if(is_read, tap.offset) for tap in taps]
    return Tap(concat(*offsets, axis=2), concat(*[tap.weight / count for tap in taps], axis=2))


@composite
def _aligned(x: Tensor, images: Tensor, pieces: Tensor, *, bins: Shape, samples: Shape) -> Tensor:
    """[P, *bins, C] for `pieces` [P, 8]: what `_bins` gives, the counts of samples, and the first samples."""
    (_, channels, height, width), count = x.shape, images.size
    top, tall, left, wide, *rest = unstacked(reshaped(pieces, [count, 8, 1, 1]), 1)
    down = _sample_taps([top, tall, *rest[::2]], bins[0], samples[0], height, width)
    across = _sample_taps([left, wide, *rest[1::2]], bins[1], samples[1], width, 1)
    down = Tap(*(reshaped(part, [count, bins[0], 1, 2 * samples[0], 1]) for part in down))
    across = Tap(*(reshaped(part, [count, 1, bins[1], 1, 2 * samples[1]]) for part in across))
    index = reshaped(images, [count, 1, 1, 1, 1]) * (height * width) + down.offset + across.offset
    shape = [count * bins[0] * bins[1], 4 * samples[0] * samples[1]]
    y = blend(pixel_rows(widened(x)), reshaped(index, shape), reshaped(down.weight * across.weight, shape))
    return reshaped(y, [count, *bins, channels])


def _adaptive(x: Tensor, images: Tensor, geometry: Tensor, bins: Shape) -> Tensor:
    """Takes a sample for each pixel of a bin. How much work that is depends on the boxes, which are therefore read."""
    table = read(geometry)
    counts = np.maximum(np.ceil(table[:, 1::2]), 0)
    if not (counts <= _MOST_SAMPLES).all():
        box = np.flatnonzero(~(counts <= _MOST_SAMPLES).all(1))[0]
        raise ShapeError(f"roi_align: box {box} has bins of {table[box, 1::2].tolist()} pixels, too many to sample.")
    samples = np.clip(counts.max(0, initial=1), 1, _PIECE).astype(int)
    splits = np.maximum(np.ceil(counts / samples), 1).astype(np.int64)
    box = np.repeat(np.arange(len(table)), splits.prod(1))
    firsts = np.stack(np.divmod(np.arange(box.size) - np.searchsorted(box, box), splits[box, 1]), 1) * samples
    pieces = from_array(np.concatenate([table[box], counts[box], firsts], 1).astype(table.dtype))
    owners = from_array(box)
    y = _aligned(x, take(images, owners, axis=0), pieces, bins=bins, samples=tuple(samples.tolist()))
    if box.size == len(table):
        return y
    return scatter(filled(Spec((len(table), *y.shape[1:]), y.dtype), 0), owners, y, axis=0, add=True)


def roi_align(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor | None,
    output_size: Any,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
    name: str | None = None,
) -> Tensor:
    """[R, C, *output_size]: the mean of bilinear samples in each bin of `boxes` [R, 4] (He et al., 2017).

    `boxes_num` counts each image's boxes. A bin has `sampling_ratio` samples on each axis, by default one for each
    pixel. With `aligned`, pixels' centres lie at the halves.
    """
    boxes, images, bins = _parsed("roi_align", x, boxes, boxes_num, output_size, spatial_scale)
    geometry = _bins(boxes, bins=bins, aligned=bool(aligned))
    if sampling_ratio > 0:
        rest = [filled(Spec((images.size, 2), geometry.dtype), number) for number in (sampling_ratio, 0)]
        y = _aligned(x, images, concat(geometry, *rest, axis=1), bins=bins, samples=(int(sampling_ratio),) * 2)
    else:
        y = _adaptive(x, images, geometry, bins)
    return astype(moveaxis(y, -1, 1), x.dtype)


def _edges(start: Tensor, length: Tensor, bins: int, size: int, shift: Tensor | int = 0) -> list[Tensor]:
    """The first pixel [R, bins] of each bin, and the one after its last."""
    bin_, step = astype(positions([1, bins], 1, dtypes.int32), start.dtype), length / bins
    edges = floor(bin_ * step + start) + shift, ceil((bin_ + 1) * step + start) + shift
    return [astype(clamped(edge, 0, size), dtypes.int64) for edge in edges]


@composite
def _roi_pool(x: Tensor, boxes: Tensor, images: Tensor, *, bins: Shape) -> Tensor:
    (batch, channels, height, width), count = x.shape, images.size
    left, top, right, bottom = unstacked(reshaped(round_outwards(boxes), [count, 4, 1]), 1)
    zero, one = scalar(0, boxes.dtype), scalar(1, boxes.dtype)
    down = _edges(zero, maximum(bottom - top + 1, one), bins[0], height, top)
    across = _edges(zero, maximum(right - left + 1, one), bins[1], width, left)
    edges = [reshaped(edge + reshaped(images, [count, 1]) * height, [count, bins[0], 1, 1]) for edge in down]
    edges += [reshaped(edge, [count, 1, bins[1], 1]) for edge in across]
    bounds = concat(*[broadcast(edge, shape=(count, *bins, 1)) for edge in edges], axis=3)
    rows = reshaped(pixel_rows(x), [batch * height, width, channels])
    found = region_argmax(widened(rows), reshaped(bounds, [bounds.size // 4, 4]))
    return moveaxis(reshaped(take(reshaped(rows, [x.size]), found, axis=0), [count, *bins, channels]), -1, 1)


def roi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor | None,
    output_size: Any,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """[R, C, *output_size]: the maximum in each bin of `boxes` [R, 4], rounded to pixels (Girshick, 2015)."""
    boxes, images, bins = _parsed("roi_pool", x, boxes, boxes_num, output_size, spatial_scale)
    return _roi_pool(x, boxes, images, bins=bins)


def _means(first: Tensor, stop: Tensor, size: int, dtype: dtypes.DType) -> Tensor:
    """The weights [R, bins, size] that average each bin's pixels."""
    first, stop, pixel = *(reshaped(edge, [*edge.shape, 1]) for edge in (first, stop)), positions([size], 0)
    return where((pixel >= first) & (pixel < stop), 1 / astype(stop - first, dtype), scalar(0, dtype))


@composite
def _psroi_pool(x: Tensor, boxes: Tensor, images: Tensor, scale: Tensor, *, bins: Shape) -> Tensor:
    (batch, channels, height, width), count, (rows, columns) = x.shape, images.size, bins
    outputs, extra = divmod(channels, rows * columns)
    if extra:
        raise ShapeError(f"psroi_pool: {channels} channels do not divide among {rows}x{columns} bins.")
    left, top, right, bottom = unstacked(reshaped(round_outwards(boxes), [count, 4, 1]), 1)
    down, across = (
        _edges(start * scale, maximum((stop + 1) * scale - start * scale, scalar(0.1, boxes.dtype)), n, size)
        for start, stop, n, size in ((top, bottom, rows, height), (left, right, columns, width))
    )
    first_row = reshaped(images, [count, 1]) * height
    vertical = _means(down[0] + first_row, down[1] + first_row, batch * height, boxes.dtype)
    planes = transpose(reshaped(widened(x), [batch, outputs, *bins, height, width]), perm=(2, 0, 4, 1, 3, 5))
    lines = matmul(moveaxis(vertical, 1, 0), reshaped(planes, [rows, batch * height, outputs * columns * width]))
    horizontal = reshaped(_means(across[0], across[1], width, boxes.dtype), [count, 1, columns, width])
    y = _summed(reshaped(lines, [rows, count, outputs, columns, width]) * horizontal, 4)
    return astype(moveaxis(y, 0, 2), x.dtype)


def psroi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor | None,
    output_size: Any,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """[R, C / bins, *output_size]: the mean of each bin of `boxes`, from channels of its own (Dai et al., 2016)."""
    boxes, images, bins = _parsed("psroi_pool", x, boxes, boxes_num, output_size, 1)
    return _psroi_pool(x, boxes, images, scalar(spatial_scale, boxes.dtype), bins=bins)
