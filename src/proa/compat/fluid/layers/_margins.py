"""Padding, cropping and turning tensors round."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa import tensor
from proa._engine.core.primitives.movement import take_slice
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.support import check_choice
from proa._lib.programs.op import op
from proa._lib.programs.ragged import like, row_wise
from proa._lib.programs.results import declares, detached
from proa.compat.fluid.layers._support import integers, numpy_generator
from proa.nn import functional

__all__ = [
    "pad", "pad2d", "pad_constant_like", "crop", "crop_tensor", "random_crop", "strided_slice", "reverse", "flip",
    "roll", "expand_as",
]  # fmt: skip

_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate"}


@op
def pad(x: Tensor, paddings: Sequence[int], pad_value: float = 0.0, name: str | None = None) -> Tensor:
    """`x` with so many of `pad_value` before and after each axis in turn."""
    if len(widths := integers(paddings)) != 2 * x.ndim:
        raise ShapeError(f"pad: paddings {widths} must have two numbers for each axis of {x.shape}.")
    return row_wise(functional.pad, int(not any(widths[:2])), x, widths, "constant", pad_value)


@op(rows=1)
def pad2d(
    input: Tensor, paddings: Any = (0, 0, 0, 0), mode: str = "constant", pad_value: float = 0.0,
    data_format: str = "NCHW", name: str | None = None,
) -> Tensor:  # fmt: skip
    """Images padded at the top, bottom, left and right: with a "constant", by "reflect"ion or with their "edge"."""
    check_choice("pad2d", "mode", mode, _MODES)
    top, bottom, left, right = integers(paddings)
    return functional.pad(input, [left, right, top, bottom], _MODES[mode], pad_value, data_format)


@op
def pad_constant_like(x: Tensor, y: Tensor, pad_value: float = 0.0, name: str | None = None) -> Tensor:
    """`y` padded at the end of each axis to the shape of `x`."""
    if x.ndim != y.ndim or any(small > large for small, large in zip(y.shape, x.shape)):
        raise ShapeError(f"pad_constant_like: y {y.shape} does not fit into x {x.shape}.")
    widths = [width for small, large in zip(y.shape, x.shape) for width in (0, large - small)]
    return like(functional.pad(y, widths, "constant", pad_value), x)


def _cropped(x: Tensor, sizes: list[int], offsets: Any) -> Tensor:
    starts = [0] * x.ndim if offsets is None else integers(offsets)
    spans = [range(start, end if size == -1 else start + size) for start, size, end in zip(starts, sizes, x.shape)]
    is_inside = all(0 <= span.start <= span.stop <= end for span, end in zip(spans, x.shape))
    if not (is_inside and len(starts) == len(sizes) == x.ndim):
        raise ShapeError(f"crop: the shape {sizes} at the offsets {starts} does not lie within {x.shape}.")
    return take_slice(x, dict(enumerate(spans)))


@op
def crop(x: Tensor, shape: Any = None, offsets: Any = None, name: str | None = None) -> Tensor:
    """The block at `offsets` of `shape`, which may be a tensor that has it."""
    return _cropped(x, shape.shape if isinstance(shape, Tensor) else integers(shape), offsets)


@op
def crop_tensor(x: Tensor, shape: Any = None, offsets: Any = None, name: str | None = None) -> Tensor:
    """The block at `offsets` of `shape`, where -1 reaches to the end. Both may be or hold tensors of numbers."""
    return _cropped(x, integers(shape), offsets)


@op
@declares(lambda given: detached([*given.x.shape[: -len(given.shape)], *given.shape], given.x.dtype), draws=1)
def random_crop(x: Tensor, shape: Sequence[int], seed: Any = None) -> Tensor:
    """From each entry of the first axes, a block of `shape` at a random place in the last ones."""
    kept, generator = x.ndim - len(shape), numpy_generator(seed)
    result = x.detach()
    for axis, size in enumerate(shape, kept):
        if not 0 < size <= x.shape[axis]:
            raise ShapeError(f"random_crop: the shape {list(shape)} does not fit into {x.shape}.")
        starts = generator.integers(0, x.shape[axis] - size + 1, x.shape[:kept] + [1] * len(shape))
        steps = tensor.arange(size).reshape([size] + [1] * (x.ndim - axis - 1))
        result = tensor.take_along_axis(result, tensor.to_tensor(starts) + steps, axis)
    return result


@op
def strided_slice(input: Tensor, axes: Sequence[int], starts: Any, ends: Any, strides: Any) -> Tensor:
    """From `starts` up to `ends` in steps of `strides` along `axes`."""
    return tensor.strided_slice(input, list(axes), integers(starts), integers(ends), integers(strides))


@op
def reverse(x: Tensor, axis: Any) -> Tensor:
    """`x` backwards along an axis, or several."""
    return tensor.flip(x, integers(axis))


def flip(input: Tensor, dims: Any, name: str | None = None) -> Tensor:
    """Another name for `reverse`."""
    return reverse(input, dims)


@op
def roll(input: Tensor, shifts: Any, dims: Any = None) -> Tensor:
    """`input` rotated by `shifts` along `dims`, or as if it were flat."""
    return tensor.roll(input, shifts, dims)


@op
def expand_as(x: Tensor, target_tensor: Tensor, name: str | None = None) -> Tensor:
    """`x` repeated along each axis until it has the shape of `target_tensor`."""
    sizes = list(zip(x.shape, target_tensor.shape))
    if x.ndim != target_tensor.ndim or any(not small or large % small for small, large in sizes):
        raise ShapeError(f"expand_as: the shape {target_tensor.shape} is no multiple of {x.shape}.")
    return tensor.tile(x, [large // small for small, large in sizes])
