"""Convolutions and their transposes."""

from __future__ import annotations

from typing import Any

from proa._engine.core.tensor import Tensor
from proa._lib.ops.convolution import convolve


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
