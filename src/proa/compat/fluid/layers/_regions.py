"""Pooling regions of interest, whose LoD says which image each belongs to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from proa import tensor
from proa._engine.core.primitives.elementwise import astype, masked, where
from proa._engine.core.primitives.lookup import take
from proa._engine.core.primitives.movement import positions, reshaped
from proa._engine.core.tensor import Tensor, from_array
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.boxes import check_shape
from proa._lib.ops.numbers import round_outwards
from proa._lib.programs.op import op
from proa._lib.programs.results import Result, declares
from proa._lib.unsupported import unsupported
from proa.compat.fluid.layers._by_image import counts_of
from proa.compat.fluid.layers._support import integers, per_axis
from proa.vision import ops

__all__ = ["roi_pool", "roi_align", "psroi_pool", "prroi_pool", "deformable_roi_pooling", "roi_perspective_transform"]

roi_perspective_transform = unsupported("paddle.fluid.layers.roi_perspective_transform", "use grid_sampler.")


def _pooled(given: Any) -> Any:
    channels = getattr(given, "output_channels", given.input.shape[1])
    channels //= given.pooled_height * given.pooled_width if getattr(given, "position_sensitive", False) else 1
    return Result([given.rois.shape[0], channels, given.pooled_height, given.pooled_width], given.input.dtype)


def _counts(name: str, x: Tensor, rois: Tensor, offsets: Tensor | None = None, counts: Any = None) -> Tensor:
    if counts is None:
        counts = counts_of(rois) if offsets is None else np.diff(integers(offsets)).tolist()
    if len(counts) != x.shape[0] or sum(counts) != rois.shape[0]:
        raise ShapeError(
            f"{name}: {counts} must count the {rois.shape[0]} rois by image, of which there are {x.shape[0]}."
        )
    return from_array(np.array(counts, np.int64))


@op
@declares(_pooled)
def roi_pool(
    input: Tensor, rois: Tensor, pooled_height: int = 1, pooled_width: int = 1, spatial_scale: float = 1.0,
    rois_lod: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """[R, C, height, width]: the maximum in each bin of each box. The offsets `rois_lod` replace the LoD."""
    counts = _counts("roi_pool", input, rois, rois_lod)
    return ops.roi_pool(input, rois, counts, (pooled_height, pooled_width), spatial_scale)


@op
@declares(_pooled)
def roi_align(
    input: Tensor, rois: Tensor, pooled_height: int = 1, pooled_width: int = 1, spatial_scale: float = 1.0,
    sampling_ratio: int = -1, name: str | None = None, rois_lod: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """As `roi_pool`, with the mean of bilinear samples. The pixels' centres lie at whole numbers."""
    counts = _counts("roi_align", input, rois, rois_lod)
    return ops.roi_align(input, rois, counts, (pooled_height, pooled_width), spatial_scale, sampling_ratio, False)


@op
@declares(_pooled)
def psroi_pool(
    input: Tensor, rois: Tensor, output_channels: int, spatial_scale: float, pooled_height: int, pooled_width: int,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """The mean of each bin of each box, from channels of its own."""
    if input.shape[1] != (needed := output_channels * pooled_height * pooled_width):
        raise ShapeError(f"psroi_pool: the input needs {needed} channels, but has {input.shape[1]}.")
    return ops.psroi_pool(input, rois, _counts("psroi_pool", input, rois), (pooled_height, pooled_width), spatial_scale)


def _shares(start: Tensor, stop: Tensor, bins: int, size: int) -> Tensor:
    """[R, bins, size]: the weight of each pixel in the mean, over a bin, of the linear interpolation."""
    step = reshaped(tensor.clip(stop - start, 0.0), [start.size, 1, 1]) / bins
    edge, pixel = (astype(positions([1, bins + 1, size], axis), step.dtype) for axis in (1, 2))
    reach = tensor.clip(reshaped(start, step.shape) + step * edge - pixel, -1.0, 1.0)
    integral = reach - reach * abs(reach) / 2
    return (integral[:, 1:] - integral[:, :-1]) / where(step > 0, step, tensor.ones_like(step))


@op
@declares(_pooled)
def prroi_pool(
    input: Tensor, rois: Tensor, spatial_scale: float = 1.0, pooled_height: int = 1, pooled_width: int = 1,
    batch_roi_nums: Tensor | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """The exact mean of the interpolation over each bin, with a gradient for the boxes (Jiang et al., 2018)."""
    given = None if batch_roi_nums is None else integers(batch_roi_nums)
    counts, (_, _, height, width) = integers(_counts("prroi_pool", input, rois, None, given)), input.shape
    left, top, right, bottom = tensor.unstack(rois * spatial_scale, 1)
    down, across = _shares(top, bottom, pooled_height, height), _shares(left, right, pooled_width, width)
    lines = [tensor.einsum("rih,chw->rciw", part, image) for part, image in zip(tensor.split(down, counts), input)]
    return tensor.einsum("rciw,rjw->rcij", tensor.concat(lines), across)


def _taps(position: Tensor, size: int) -> list[tuple[Tensor, Tensor]]:
    """The two pixels around each position and their weights, which are 0 from half a pixel outside."""
    is_read, inside = (position >= -0.5) & (position <= size - 0.5), tensor.clip(position, 0, size - 1)
    low, high = tensor.floor(inside.detach()), tensor.ceil(inside.detach())
    weights = 1 - (inside - low), inside - low
    return [(astype(pixel, dtypes.int64), masked(is_read, weight)) for pixel, weight in zip((low, high), weights)]


@op
@declares(_pooled)
def deformable_roi_pooling(
    input: Tensor, rois: Tensor, trans: Tensor, no_trans: bool = False, spatial_scale: float = 1.0,
    group_size: Sequence[int] = (1, 1), pooled_height: int = 1, pooled_width: int = 1, part_size: Any = None,
    sample_per_part: int = 1, trans_std: float = 0.1, position_sensitive: bool = False, name: str | None = None,
) -> Tensor:  # fmt: skip
    """The mean of samples in each bin, moved by `trans_std` times `trans` [R, 2, *part_size] of its box's size."""
    (_, channels, height, width), count, bins = input.shape, rois.shape[0], (pooled_height, pooled_width)
    groups, parts = per_axis(group_size), per_axis(part_size or bins)
    outputs = channels // (pooled_height * pooled_width) if position_sensitive else channels
    if outputs * groups[0] * groups[1] > channels:
        raise ShapeError(f"deformable_roi_pooling: {channels} channels are too few for {outputs} in {groups} groups.")
    # The axes are box, channel, the bin's row and column, and the sample's row and column.
    row, column = np.indices([1, 1, *bins, 1, 1])[2:4]
    shifts = tensor.zeros([1, 2, 1, 1, 1, 1], input.dtype)
    if not no_trans:
        check_shape("deformable_roi_pooling", "trans", trans, count, 2, *parts)
        part = row * parts[0] // bins[0] * parts[1] + column * parts[1] // bins[1]
        shifts = take(trans.flatten(2), from_array(part[0, 0]), axis=2) * trans_std
    corners, taps = reshaped(round_outwards(rois.detach()), [count, 4, 1, 1, 1, 1]), []
    for axis, bin_, size in ((0, row, height), (1, column, width)):
        start, stop = (corners[:, at : at + 1] * spatial_scale - 0.5 for at in (1 - axis, 3 - axis))
        samples = np.arange(sample_per_part).reshape([-1] + [1] * (1 - axis)) / sample_per_part
        shares = from_array(((bin_ + samples) / bins[axis]).astype(input.dtype.numpy)) + shifts[:, 1 - axis : 2 - axis]
        taps.append(_taps(start + shares * tensor.clip(stop + spatial_scale - start, 0.1), size))
    images = np.repeat(np.arange(input.shape[0]), integers(_counts("deformable_roi_pooling", input, rois)))
    planes = (images[:, None] * channels + np.arange(outputs) * groups[0] * groups[1]).reshape(
        count, outputs, 1, 1, 1, 1
    )
    first = from_array((planes + row * groups[0] // bins[0] * groups[1] + column * groups[1] // bins[1]) * height)
    pairs = [((first + y) * width + x, down * across) for y, down in taps[0] for x, across in taps[1]]
    total = tensor.add_n([take(input.flatten(), index, axis=0) * weight for index, weight in pairs])
    read = tensor.add_n([weight.detach() for _, weight in pairs])
    return tensor.sum(total, [4, 5]) / tensor.clip(tensor.sum(read, [4, 5]), 1.0)
