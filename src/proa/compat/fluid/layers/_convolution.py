"""Convolution and pooling of images and volumes."""

from __future__ import annotations

import math
from typing import Any

from proa._engine.core.primitive import composite
from proa._engine.core.primitives.pooling import resample
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import filter_order
from proa._engine.ir.taps import Taps
from proa._lib.ops.convolution import transposed_filter
from proa._lib.ops.pooling import sliding
from proa._lib.ops.support import channel_count, channels_first, check_choice, frozen, in_format
from proa._lib.programs.op import op
from proa.compat.fluid._parameters import parameter
from proa.compat.fluid.initializer import Normal
from proa.compat.fluid.layers._activations import activate
from proa.compat.fluid.layers._support import owner, per_axis
from proa.nn import functional

__all__ = ["conv2d", "conv2d_transpose", "pool2d", "conv3d", "conv3d_transpose", "pool3d"]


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
    convolve = functional.conv3d if weight.ndim == 5 else functional.conv2d
    return activate(convolve(x, weight, bias, stride, padding, dilation, groups, data_format), act)


@op(rows=1)
def _conv2d_transpose(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1,
    groups: int = 1, output_size: Any = None, data_format: str = "NCHW", act: Any = None,
) -> Tensor:  # fmt: skip
    convolve: Any = functional.conv3d_transpose if weight.ndim == 5 else functional.conv2d_transpose
    options = {"dilation": dilation, "groups": groups, "output_size": output_size or None, "data_format": data_format}
    return activate(convolve(x, weight, bias, stride, padding, **options), act)


@composite
def _whole_window_mean(x: Tensor, *, rank: int, window: Any, data_format: str) -> Tensor:
    """Unlike Paddle 2, this also counts what `ceil_mode` adds beyond the padding."""
    x = channels_first(f"pool{rank}d", x, data_format, rank)
    windows = sliding(f"pool{rank}d", x, window, data_format, "padded")
    even = tuple(Taps(axis.size, axis.index, (axis.index >= 0) / axis.width) for axis in windows)
    return in_format(resample(x, windows=even), data_format)


def _layers(rank: int, usual_format: str) -> list[Any]:
    """The convolution, its transpose and the pooling for `rank` axes of space."""
    labels = f"conv{rank}d", f"conv{rank}d_transpose", f"pool{rank}d"

    def convolve(
        input: Tensor, num_filters: int, filter_size: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1,
        groups: int | None = None, param_attr: Any = None, bias_attr: Any = None, use_cudnn: bool = True,
        act: str | None = None, name: str | None = None, data_format: str = usual_format,
    ) -> Tensor:  # fmt: skip
        """A convolution with new filters and a bias, then `act`."""
        channels = channel_count(labels[0], input, data_format)
        # Only `groups` that are given count, so a grey image's filters have one name with cuDNN and without.
        is_depthwise = rank == 2 and channels == groups and not num_filters % channels and not use_cudnn
        stem, groups = owner("depthwise_conv2d" if is_depthwise else labels[0], name), groups or 1
        weight = filters(stem, channels, num_filters, per_axis(filter_size, rank), groups, param_attr, input.dtype)
        bias = parameter(stem, [num_filters], input.dtype, bias_attr, True)
        return _conv2d(input, weight, bias, stride, padding, dilation, groups, data_format, act)

    def transposed(
        input: Tensor, num_filters: int, output_size: Any = None, filter_size: Any = None, padding: Any = 0,
        stride: Any = 1, dilation: Any = 1, groups: int | None = None, param_attr: Any = None, bias_attr: Any = None,
        use_cudnn: bool = True, act: str | None = None, name: str | None = None, data_format: str = usual_format,
    ) -> Tensor:  # fmt: skip
        """The transpose of a convolution. Without `filter_size`, the filters are as large as `output_size` needs."""
        channels, groups = channel_count(labels[1], input, data_format), groups or 1
        size = filter_size or transposed_filter(input, data_format, output_size, stride, padding, dilation)
        stem = owner(labels[1], name)
        weight = filters(stem, channels, num_filters, per_axis(size, rank), groups, param_attr, input.dtype, True)
        bias = parameter(stem, [num_filters], input.dtype, bias_attr, True)
        return _conv2d_transpose(input, weight, bias, stride, padding, dilation, groups, output_size, data_format, act)

    def pool(
        input: Tensor, pool_size: Any = -1, pool_type: str = "max", pool_stride: Any = 1, pool_padding: Any = 0,
        global_pooling: bool = False, use_cudnn: bool = True, ceil_mode: bool = False, name: str | None = None,
        exclusive: bool = True, data_format: str = usual_format,
    ) -> Tensor:  # fmt: skip
        """The "max" or "avg" of each window, or with `global_pooling` of each image. `exclusive` leaves padding out."""
        check_choice(labels[2], "pool_type", pool_type, ("max", "avg"))
        if global_pooling:
            if pool_type == "avg":
                return getattr(functional, f"adaptive_avg_{labels[2]}")(input, 1, data_format)
            pool_size, pool_padding = input.shape[2:] if data_format == usual_format else input.shape[1:-1], 0
        elif pool_size == -1:
            raise ValueError(f"{labels[2]}: give pool_size, or global_pooling=True.")
        if pool_type == "avg" and not exclusive:
            window = frozen((pool_size, pool_stride, pool_padding, ceil_mode))
            return _whole_window_mean(input, rank=rank, window=window, data_format=data_format)
        function, options = getattr(functional, f"{pool_type}_{labels[2]}"), {"data_format": data_format}
        return function(input, pool_size, pool_stride, pool_padding, ceil_mode=ceil_mode, **options)

    for function, label in zip((convolve, transposed, pool), labels):
        function.__name__ = function.__qualname__ = label
    return [convolve, transposed, op(pool, rows=1)]


conv2d, conv2d_transpose, pool2d = _layers(2, "NCHW")
conv3d, conv3d_transpose, pool3d = _layers(3, "NCDHW")
