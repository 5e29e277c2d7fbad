"""Convolution whose taps are moved by learned offsets."""

from __future__ import annotations

from typing import Any

from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.matmul import matmul
from proa._engine.core.primitives.movement import moveaxis, positions, reshaped, transpose
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Shape
from proa._lib.ops.boxes import check_shape
from proa._lib.ops.sampling import Tap, linear_taps, offset_if, pixel_rows, sampled
from proa._lib.ops.support import frozen, per_axis, per_channel, unstacked

_NAME = "deform_conv2d"


def _columns(x: Tensor, offset: Tensor, mask: Tensor | None, axes: list[Shape], parts: int) -> Tensor:
    """What each tap reads, in the order [N, H', W', kernel's H, kernel's W, C]. Each of `parts` has its own offsets."""
    (batch, channels, height, width), size, kernel = x.shape, offset.shape[2:], [axis[0] for axis in axes]
    shifts = transpose(reshaped(offset, [batch, parts, *kernel, 2, *size]), perm=(4, 0, 5, 6, 2, 3, 1))
    shape, taps = shifts.shape[1:], []
    for axis, (shift, (_, stride, padding, dilation)) in enumerate(zip(unstacked(shifts, 0), axes)):
        output, tap = (positions(shape, first + axis, dtypes.int32) for first in (1, 3))
        position = astype(output * stride + tap * dilation - padding, x.dtype) + shift
        before, after = linear_taps(position, x.shape[2 + axis], parts * (1 if axis else width))
        # A tap that lies exactly in the padding, as many do when offsets start at zero, is not drawn to the image.
        taps.append([before, Tap(offset_if(position > -1, after.offset), after.weight)])
    if mask is not None:
        gate = transpose(reshaped(mask, [batch, parts, *kernel, *size]), perm=(0, 4, 5, 2, 3, 1))
        taps[0] = [Tap(tap.offset, tap.weight * gate) for tap in taps[0]]
    rows = reshaped(pixel_rows(x), [batch * height * width * parts, channels // parts])
    return sampled(rows, positions(shape, 0) * (height * width * parts) + positions(shape, 5), taps)


@composite
def _deform_conv2d(x: Tensor, offset: Tensor, weight: Tensor, *rest: Tensor, options: tuple[Any, ...]) -> Tensor:
    stride, padding, dilation, parts, groups, has_bias, has_mask = options
    check_shape(_NAME, "x", x, "N", "C", "H", "W")
    check_shape(_NAME, "weight", weight, "out", "C / groups", "H", "W")
    (batch, channels, *image), (outputs, inputs, *kernel) = x.shape, weight.shape
    if min(parts, groups) < 1 or channels % parts or outputs % groups or inputs * groups != channels:
        raise ShapeError(
            f"{_NAME}: x {x.shape} and weight {weight.shape} do not fit {groups} groups and {parts} deformable groups."
        )
    stride, dilation = per_axis(_NAME, "stride", stride, 2), per_axis(_NAME, "dilation", dilation, 2)
    axes: list[Shape] = list(zip(kernel, stride, per_axis(_NAME, "padding", padding, 2, least=0), dilation))
    size, taps = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, (k, s, p, d) in zip(image, axes)], kernel[0] * kernel[1]
    check_shape(_NAME, "offset", offset, batch, 2 * parts * taps, *size)
    if has_mask:
        check_shape(_NAME, "mask", rest[-1], batch, parts * taps, *size)
    dtype = dtypes.promote(x.dtype, weight.dtype)  # Under mixed precision, 16-bit images meet float32 weights.
    wide, pixels = astype(x, dtypes.accumulator(dtype)), batch * size[0] * size[1]
    columns = _columns(
        wide, astype(offset, wide.dtype), astype(rest[-1], wide.dtype) if has_mask else None, axes, parts
    )
    columns = moveaxis(reshaped(columns, [pixels, taps, groups, inputs]), 2, 0)
    filters = reshaped(astype(weight, wide.dtype), [groups, outputs // groups, inputs, taps])
    filters = transpose(filters, perm=(0, 3, 2, 1))
    lead, depth = [groups] * (groups > 1), taps * inputs
    y = matmul(reshaped(columns, [*lead, pixels, depth]), reshaped(filters, [*lead, depth, outputs // groups]))
    y = moveaxis(reshaped(moveaxis(y, 0, 1) if lead else y, [batch, *size, outputs]), -1, 1)
    return astype(y + per_channel(_NAME, "bias", astype(rest[0], y.dtype), y) if has_bias else y, dtype)


def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    deformable_groups: int = 1,
    groups: int = 1,
    mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`conv2d` with each tap moved by `offset` and weighed by `mask` (Dai et al., 2017; Zhu et al., 2019).

    `offset` is [N, deformable_groups * taps * 2, H', W'], with y before x, and `mask` has half as many channels.
    """
    options = *map(frozen, (stride, padding, dilation)), deformable_groups, groups, bias is not None, mask is not None
    return _deform_conv2d(x, offset, weight, *[each for each in (bias, mask) if each is not None], options=options)
