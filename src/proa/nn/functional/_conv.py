"""Convolutions and their transposes."""

from __future__ import annotations

from typing import Any

from proa._core.checks import check_same_dtype
from proa._core.primitive import composite
from proa._core.primitives.convolution import conv, conv_input_grad
from proa._core.primitives.elementwise import astype, widened
from proa._core.tensor import Tensor, spec_of
from proa._ir.errors import ShapeError
from proa._ir.geometry import Geometry
from proa.nn.functional._padding import padded
from proa.nn.functional._support import (
    channels_first,
    check_rank,
    frozen,
    in_format,
    per_axis,
    per_channel,
    window_padding,
)


def _transposed_size(
    name: str, x: Tensor, weight: Tensor, geometry: Geometry, extra: Any, wanted: Any
) -> tuple[int, ...]:
    axes = zip(x.shape[2:], weight.shape[2:], geometry.stride, geometry.padding, geometry.dilation)
    least = [(n - 1) * stride - sum(pad) + dilation * (k - 1) + 1 for n, k, stride, pad, dilation in axes]
    extra = per_axis(name, "output_padding", extra, len(least), least=0)
    if wanted is not None and any(extra):
        raise ValueError(f"{name}: give output_size or output_padding, not both.")
    size = tuple(map(sum, zip(least, extra))) if wanted is None else per_axis(name, "output_size", wanted, len(least))
    if not all(max(low, 1) <= n < low + stride for low, n, stride in zip(least, size, geometry.stride)):
        raise ShapeError(
            f"{name}: x {x.shape} gives the size {least}, or less than a stride more, with {geometry}; "
            f"output_size or output_padding asks for {list(size)}."
        )
    return size


@composite
def _convolution(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, options: tuple[Any, ...]) -> Tensor:
    rank, stride, padding, dilation, groups, data_format, padding_mode, transposed = options
    name = f"conv{rank}d{'_transpose' if transposed else ''}"
    x = channels_first(name, x, data_format, rank)
    check_rank(f"{name}: weight", weight, rank + 2)
    check_same_dtype(name, *[spec_of(t) for t in (x, weight, bias) if t is not None])
    stride, dilation = per_axis(name, "stride", stride, rank), per_axis(name, "dilation", dilation, rank)
    if isinstance(padding, str) and padding.upper() == "SAME":
        dilation = (1,) * rank  # Paddle does the same, and weights trained there depend on it.
    widths = window_padding(name, padding, spec_of(x).shape[2:], spec_of(weight).shape[2:], stride, data_format)
    if padding_mode != "zeros":
        x, widths = padded(x, [(0, 0), (0, 0), *widths], padding_mode), ((0, 0),) * rank
    geometry = Geometry(stride, widths, dilation, per_axis(name, "groups", groups, 1)[0])
    if transposed:
        size = _transposed_size(name, x, weight, geometry, *transposed)
        y = conv_input_grad(widened(x), widened(weight), geometry=geometry, size=size)
    else:
        y = conv(widened(x), widened(weight), geometry=geometry)
    if bias is not None:
        y = y + per_channel(name, "bias", widened(bias), y)
    return in_format(astype(y, x.dtype), data_format)


def convolve(
    rank: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    data_format: str,
    padding_mode: str = "zeros",
    transposed: tuple[Any, Any] | None = None,
) -> Tensor:
    """Any convolution, as one op. `transposed` is the output's padding and size."""
    window = frozen(stride), frozen(padding), frozen(dilation)
    options = rank, *window, groups, data_format, padding_mode, transposed and frozen(transposed)
    return _convolution(x, weight, options=options) if bias is None else _convolution(x, weight, bias, options=options)


def conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """Cross-correlate [N, C, L] with weight [out, C / groups, k]. `padding` is as in `conv2d`."""
    return convolve(1, x, weight, bias, stride, padding, dilation, groups, data_format)


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Cross-correlate [N, C, H, W] with weight [out, C / groups, kh, kw].

    `padding` is one width, one for each axis, before and after for each axis, pairs for all axes of `x`, "VALID",
    or "SAME", which as in Paddle turns dilation off.
    """
    return convolve(2, x, weight, bias, stride, padding, dilation, groups, data_format)


def conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """Cross-correlate [N, C, D, H, W] with weight [out, C / groups, kd, kh, kw]. `padding` is as in `conv2d`."""
    return convolve(3, x, weight, bias, stride, padding, dilation, groups, data_format)


def conv1d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
    output_size: Any = None,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv1d`, with weight [C, out / groups, k]."""
    output = output_padding, output_size
    return convolve(1, x, weight, bias, stride, padding, dilation, groups, data_format, transposed=output)


def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    output_size: Any = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv2d`, with weight [C, out / groups, kh, kw]."""
    output = output_padding, output_size
    return convolve(2, x, weight, bias, stride, padding, dilation, groups, data_format, transposed=output)


def conv3d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
    output_size: Any = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv3d`, with weight [C, out / groups, kd, kh, kw]."""
    output = output_padding, output_size
    return convolve(3, x, weight, bias, stride, padding, dilation, groups, data_format, transposed=output)
