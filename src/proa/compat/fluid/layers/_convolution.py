"""Convolution and pooling of images."""

from __future__ import annotations

import math
from typing import Any

from proa._core.tensor import Tensor
from proa._ir.errors import ShapeError
from proa._ir.spec import filter_order
from proa.compat.fluid._parameters import parameter
from proa.compat.fluid.initializer import Normal
from proa.compat.fluid.layers._activations import activate
from proa.compat.fluid.layers._support import owner, per_axis
from proa.nn import functional
from proa.nn.functional._support import check_choice
from proa.static._op import op
from proa.static.nn import _channels, _transposed_filter

__all__ = ["conv2d", "conv2d_transpose", "pool2d"]


def filters(
    stem: str,
    inputs: int,
    outputs: int,
    size: list[int],
    groups: int,
    attr: Any,
    dtype: Any,
    is_transposed: bool = False,
) -> Tensor:
    """The weight of a convolution, with its default initializer and in the layout that is fastest."""
    if groups < 1 or inputs % groups or outputs % groups:
        raise ShapeError(f"{stem}: {inputs} channels and {outputs} filters do not divide into {groups} groups.")
    shape = [inputs, outputs // groups, *size] if is_transposed else [outputs, inputs // groups, *size]
    default = None if is_transposed else Normal(0.0, math.sqrt(2 / (inputs * math.prod(size))))
    return parameter(stem, shape, dtype, attr, False, default, filter_order(len(shape)))


@op(rows=1)
def _conv2d(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1,
    groups: int = 1, data_format: str = "NCHW", act: Any = None,
) -> Tensor:  # fmt: skip
    return activate(functional.conv2d(x, weight, bias, stride, padding, dilation, groups, data_format), act)


def conv2d(
    input: Tensor, num_filters: int, filter_size: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1,
    groups: int | None = None, param_attr: Any = None, bias_attr: Any = None, use_cudnn: bool = True,
    act: str | None = None, name: str | None = None, data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """A convolution with new filters and a bias, then `act`."""
    channels, groups = _channels("conv2d", input, data_format), groups or 1
    is_depthwise = channels == groups and not num_filters % channels and not use_cudnn
    stem = owner("depthwise_conv2d" if is_depthwise else "conv2d", name)
    weight = filters(stem, channels, num_filters, per_axis(filter_size), groups, param_attr, input.dtype)
    bias = parameter(stem, [num_filters], input.dtype, bias_attr, True)
    return _conv2d(input, weight, bias, stride, padding, dilation, groups, data_format, act)


@op(rows=1)
def _conv2d_transpose(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1,
    groups: int = 1, output_size: Any = None, data_format: str = "NCHW", act: Any = None,
) -> Tensor:  # fmt: skip
    geometry = stride, padding, 0, dilation, groups, output_size or None, data_format
    return activate(functional.conv2d_transpose(x, weight, bias, *geometry), act)


def conv2d_transpose(
    input: Tensor, num_filters: int, output_size: Any = None, filter_size: Any = None, padding: Any = 0,
    stride: Any = 1, dilation: Any = 1, groups: int | None = None, param_attr: Any = None, bias_attr: Any = None,
    use_cudnn: bool = True, act: str | None = None, name: str | None = None, data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """The transpose of `conv2d`. Without `filter_size`, the filters are as large as `output_size` needs."""
    channels, groups = _channels("conv2d_transpose", input, data_format), groups or 1
    filter_size = filter_size or _transposed_filter(input, data_format, output_size, stride, padding, dilation)
    stem = owner("conv2d_transpose", name)
    weight = filters(stem, channels, num_filters, per_axis(filter_size), groups, param_attr, input.dtype, True)
    bias = parameter(stem, [num_filters], input.dtype, bias_attr, True)
    return _conv2d_transpose(input, weight, bias, stride, padding, dilation, groups, output_size, data_format, act)


@op(rows=1)
def pool2d(
    input: Tensor, pool_size: Any = -1, pool_type: str = "max", pool_stride: Any = 1, pool_padding: Any = 0,
    global_pooling: bool = False, use_cudnn: bool = True, ceil_mode: bool = False, name: str | None = None,
    exclusive: bool = True, data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """The "max" or "avg" of each window, or with `global_pooling` of each image. `exclusive` leaves padding out."""
    check_choice("pool2d", "pool_type", pool_type, ("max", "avg"))
    if global_pooling:
        if pool_type == "avg":
            return functional.adaptive_avg_pool2d(input, 1, data_format)
        pool_size, pool_padding = input.shape[2:] if data_format == "NCHW" else input.shape[1:3], 0
    elif pool_size == -1:
        raise ValueError("pool2d: give pool_size, or global_pooling=True.")
    window = input, pool_size, pool_stride, pool_padding
    if pool_type == "max":
        return functional.max_pool2d(*window, ceil_mode=ceil_mode, data_format=data_format)
    return functional.avg_pool2d(*window, ceil_mode=ceil_mode, exclusive=exclusive, data_format=data_format)
