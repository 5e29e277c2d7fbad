"""Functions of images that have no parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from proa import tensor
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.movement import positions, reshaped
from proa._engine.core.tensor import Tensor, from_array, read
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.support import check_choice, check_rank, is_channels_last
from proa._lib.programs.op import op
from proa._lib.programs.results import declares, detached
from proa.compat.fluid.layers._activations import activate
from proa.compat.fluid.layers._support import integers
from proa.nn import functional

__all__ = [
    "adaptive_pool2d", "adaptive_pool3d", "affine_channel", "lrn", "maxout", "pixel_shuffle", "shuffle_channel",
    "space_to_depth", "temporal_shift", "unfold", "affine_grid", "grid_sampler", "fsp_matrix", "similarity_focus",
    "polygon_box_transform",
]  # fmt: skip


def _adaptive(rank: int) -> Any:
    label = f"adaptive_pool{rank}d"

    def pool(
        input: Tensor, pool_size: Any, pool_type: str = "max", require_index: bool = False, name: str | None = None
    ) -> Any:
        """The "max" or "avg" of each of `pool_size` bins, and with `require_index` where each maximum lies."""
        check_choice(label, "pool_type", pool_type, ("max",) if require_index else ("max", "avg"))
        function = getattr(functional, f"adaptive_{pool_type}_pool{rank}d")
        return function(input, pool_size, True) if require_index else function(input, pool_size)

    pool.__name__ = pool.__qualname__ = label
    return op(pool, rows=1)


adaptive_pool2d, adaptive_pool3d = _adaptive(2), _adaptive(3)


@op(rows=1)
def affine_channel(
    x: Tensor, scale: Tensor | None = None, bias: Tensor | None = None, data_layout: str = "NCHW",
    name: str | None = None, act: str | None = None,
) -> Tensor:  # fmt: skip
    """x * scale + bias, which have an element for each channel; then `act`."""
    axis = x.ndim - 1 if is_channels_last("affine_channel", data_layout) else 1
    if scale is None or bias is None or not scale.shape == bias.shape == [x.shape[axis]]:
        raise ShapeError(f"affine_channel: scale and bias must each have the shape [{x.shape[axis]}].")
    shape = [x.shape[axis]] + [1] * (x.ndim - axis - 1)
    return activate(x * astype(reshaped(scale, shape), x.dtype) + astype(reshaped(bias, shape), x.dtype), act)


@op(rows=1)
def lrn(
    input: Tensor, n: int = 5, k: float = 1.0, alpha: float = 1e-4, beta: float = 0.75, name: str | None = None,
    data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """input / (k + alpha * s) ** beta, where s is the sum of the squares over `n` neighbouring channels."""
    if not n % 2:
        raise ValueError(f"lrn: n must be odd, got {n}.")
    return functional.local_response_norm(input, n, alpha * n, beta, k, data_format)


@op(rows=1)
def maxout(x: Tensor, groups: int, name: str | None = None, axis: int = 1) -> Tensor:
    """The maximum of each run of `groups` channels. Of equal ones, the first gets the gradient."""
    return functional.maxout(x, groups, axis)


@op(rows=1)
def pixel_shuffle(x: Tensor, upscale_factor: int) -> Tensor:
    """[N, C * r * r, H, W] to [N, C, H * r, W * r]."""
    return functional.pixel_shuffle(x, upscale_factor)


@op(rows=1)
def shuffle_channel(x: Tensor, group: int, name: str | None = None) -> Tensor:
    """Interleave the channels of so many groups."""
    return functional.channel_shuffle(x, group)


@op(rows=1)
def space_to_depth(x: Tensor, blocksize: int, name: str | None = None) -> Tensor:
    """[N, C, H, W] to [N, C * b * b, H / b, W / b], in the peculiar order of Darknet's "reorg"."""
    (batch, channels, height, width), side = x.shape, blocksize
    if channels % side**2 or height % side or width % side:
        raise ShapeError(f"space_to_depth: {x.shape} does not divide into blocks of {side}, channels included.")
    blocks = reshaped(x, [batch, side, side, channels // side**2, height, width])
    return reshaped(blocks.transpose([0, 3, 4, 1, 5, 2]), [batch, channels * side**2, height // side, width // side])


@op
def temporal_shift(x: Tensor, seg_num: int, shift_ratio: float = 0.25, name: str | None = None) -> Tensor:
    """Within each run of `seg_num` frames, move a share of the channels one frame on and another share one back."""
    return functional.temporal_shift(x, seg_num, shift_ratio)


@op
def unfold(
    x: Tensor, kernel_sizes: Any, strides: Any = 1, paddings: Any = 0, dilations: Any = 1, name: str | None = None
) -> Tensor:
    """[N, C * kernel, windows]: each window of the images as a column."""
    return functional.unfold(x, kernel_sizes, strides, paddings, dilations)


@op
def affine_grid(theta: Tensor, out_shape: Any, name: str | None = None) -> Tensor:
    """[N, H, W, 2]: the coordinates to which the matrices `theta` [N, 2, 3] map a grid of `out_shape` [N, C, H, W]."""
    return functional.affine_grid(theta, [theta.shape[0], *integers(out_shape)[1:]])


@op
def grid_sampler(x: Tensor, grid: Tensor, name: str | None = None) -> Tensor:
    """Bilinear samples of `x` at `grid`, where the corner pixels lie at -1 and 1, and there are zeros beyond."""
    return functional.grid_sample(x, grid)


@op
def fsp_matrix(x: Tensor, y: Tensor) -> Tensor:
    """[N, channels of x, channels of y]: the mean over the pixels of the product of two channels."""
    check_rank("fsp_matrix", x, 4)
    return tensor.matmul(x.flatten(2), y.flatten(2), transpose_y=True) / (x.shape[2] * x.shape[3])


@op
@declares(lambda given: detached(given.input.shape, given.input.dtype))
def similarity_focus(input: Tensor, axis: int, indexes: Sequence[int], name: str | None = None) -> Tensor:
    """A mask, alike along `axis`, of the largest elements of the matrices `indexes` that share no row or column."""
    check_choice("similarity_focus", "axis", axis, (1, 2, 3))
    stacks = np.moveaxis(read(input), axis, 1)
    mask = np.zeros_like(stacks)
    for sample, place in np.ndindex(len(stacks), len(indexes)):
        left = stacks[sample, indexes[place]].astype(float)
        for _ in range(min(left.shape)):
            row, column = divmod(int(left.argmax()), left.shape[1])
            mask[sample, :, row, column], left[row], left[:, column] = 1, -np.inf, -np.inf
    return from_array(np.ascontiguousarray(np.moveaxis(mask, 1, axis)))


@op
def polygon_box_transform(input: Tensor, name: str | None = None) -> Tensor:
    """EAST's offsets as coordinates: 4 * column - input in the even channels, and 4 * row - input in the odd."""
    check_rank("polygon_box_transform", input, 4)
    channel, row, column = (positions(input.shape, axis) for axis in (1, 2, 3))
    return astype(tensor.where(channel % 2 == 0, column, row) * 4, input.dtype) - input.detach()
