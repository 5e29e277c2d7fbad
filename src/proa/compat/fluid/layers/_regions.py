"""Pooling regions of interest, whose LoD says which image each belongs to."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa import tensor
from proa._core.primitives.elementwise import astype, where
from proa._core.primitives.movement import positions, reshaped
from proa._core.tensor import Tensor, from_array
from proa._ir.errors import ShapeError
from proa._unsupported import unsupported
from proa.compat.fluid.layers._by_image import counts_of
from proa.compat.fluid.layers._support import integers
from proa.static._op import op
from proa.static._probe import declared, declares
from proa.vision import ops

__all__ = ["roi_pool", "roi_align", "psroi_pool", "prroi_pool", "deformable_roi_pooling", "roi_perspective_transform"]

deformable_roi_pooling, roi_perspective_transform = (
    unsupported(f"paddle.fluid.layers.{name}", "it is not built; grid_sampler can sample any region.")
    for name in ("deformable_roi_pooling", "roi_perspective_transform")
)


def _pooled(given: Any) -> Any:
    channels = getattr(given, "output_channels", given.input.shape[1])
    return declared(
        [given.rois.shape[0], channels, given.pooled_height, given.pooled_width], given.input.dtype, 0, True
    )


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
