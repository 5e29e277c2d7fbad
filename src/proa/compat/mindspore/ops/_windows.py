"""Convolution and pooling."""

from __future__ import annotations

from typing import Any

from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.movement import positions, reshaped
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.arguments import ints
from proa._lib.ops.convolution import convolve
from proa._lib.ops.pooling import avg_pool, pooled_max
from proa._lib.ops.support import frozen, per_axis, window_padding
from proa.compat.mindspore._tensor import Function
from proa.compat.mindspore.ops._arrays import padded
from proa.compat.mindspore.ops._table import define, late, refuse
from proa.nn import functional

convolution, transposed = late("compat.mindspore.nn.layer._conv"), late("compat.mindspore.nn.layer._transposed")
resampling = late("compat.mindspore.nn.layer._resampling")
_FORMATS = {1: "NCL", 2: "NCHW", 3: "NCDHW"}


def _spatial(what: str, sizes: Any, rank: int, data_format: str = "NCHW") -> tuple[int, ...]:
    """One size for each spatial axis, from a setting that may also cover the batch and the channels."""
    if isinstance(sizes, tuple | list) and len(sizes) == rank + 2:
        sizes = sizes[1:-1] if data_format == "NHWC" and sizes[1] != 1 else sizes[2:]
    return per_axis("A window", what, frozen(sizes), rank)


def _convolved(
    rank: int, x: Core, weight: Core, bias: Core | None, stride: Any, pad_mode: str, padding: Any, dilation: Any,
    group: int, data_format: str,
) -> Core:  # fmt: skip
    mode = convolution.check_padding(f"conv{rank}d", pad_mode, padding)
    steps = _spatial("stride", stride, rank, data_format), _spatial("dilation", dilation, rank, data_format)
    options = rank, steps[0], mode, frozen(padding), steps[1], group, data_format
    return convolution.conv(x, weight, *([] if bias is None else [bias]), options=options)


def _conv_function(rank: int) -> Function:
    def call(
        input: Core, weight: Core, bias: Core | None = None, stride: Any = 1, pad_mode: str = "valid", padding: Any = 0,
        dilation: Any = 1, groups: int = 1,
    ) -> Core:  # fmt: skip
        """The cross-correlation of `input` with `weight` [outputs, inputs / groups, ...]."""
        return _convolved(rank, input, weight, bias, stride, pad_mode, padding, dilation, groups, _FORMATS[rank])

    return call


def _conv_operator(rank: int) -> Function:
    def call(
        x: Core, weight: Core, bias: Core | None = None, *, out_channel: int, kernel_size: Any, mode: int = 1,
        pad_mode: str = "valid", pad: Any = 0, stride: Any = 1, dilation: Any = 1, group: int = 1,
        data_format: str = _FORMATS[rank],
    ) -> Core:  # fmt: skip
        """The cross-correlation of `x` with `weight`, whose shape gives the channels and the kernel's size."""
        refuse(f"Conv{rank}D", mode=(mode, 1))
        return _convolved(rank, x, weight, bias, stride, pad_mode, pad, dilation, group, data_format)

    return call


def _depthwise(
    x: Core, weight: Core, *, channel_multiplier: int, kernel_size: Any, mode: int = 3, pad_mode: str = "valid",
    pad: Any = 0, stride: Any = 1, dilation: Any = 1, group: int = 1,
) -> Core:  # fmt: skip
    """Each channel convolved with its own filters, from `weight` [multiplier, channels, ...]."""
    filters = reshaped(weight.swapaxes(0, 1), [weight.shape[0] * weight.shape[1], 1, *weight.shape[2:]])
    return _convolved(2, x, filters, None, stride, pad_mode, pad, dilation, x.shape[1], "NCHW")


def _conv2d_transpose(
    dout: Core, weight: Core, input_size: Any, *, out_channel: int, kernel_size: Any, pad_mode: str = "valid",
    pad: Any = 0, pad_list: Any = None, mode: int = 1, stride: Any = 1, dilation: Any = 1, group: int = 1,
    data_format: str = "NCHW",
) -> Core:  # fmt: skip
    """The gradient of `Conv2D` for an input of `input_size`."""
    refuse("Conv2DTranspose", mode=(mode, 1), data_format=(data_format, "NCHW"))
    size, stride, dilation = (
        ints("input_size", input_size)[2:],
        _spatial("stride", stride, 2),
        _spatial("dilation", dilation, 2),
    )
    reach = tuple(step * (width - 1) + 1 for step, width in zip(dilation, weight.shape[2:]))
    padding = frozen(pad_list or pad) if pad_list or pad_mode.lower() == "pad" else pad_mode
    widths = window_padding("Conv2DTranspose", padding, size, reach, stride, "NCHW")
    extra = tuple(
        n + sum(pair) - width - (m - 1) * step
        for n, pair, width, m, step in zip(size, widths, reach, dout.shape[2:], stride)
    )
    if not all(0 <= more < step for more, step in zip(extra, stride)):
        raise ShapeError(f"Conv2DTranspose: an input of size {size} does not give the output {dout.shape}.")
    return convolve(2, dout, weight, None, stride, widths, dilation, group, "NCHW", transposed=(extra, None))


def _conv3d_transpose(
    dout: Core, weight: Core, bias: Core | None = None, *, in_channel: int, out_channel: int, kernel_size: Any,
    mode: int = 1, pad_mode: str = "valid", pad: Any = 0, stride: Any = 1, dilation: Any = 1, group: int = 1,
    output_padding: Any = 0, data_format: str = "NCDHW",
) -> Core:  # fmt: skip
    """The transposed convolution of volumes."""
    refuse("Conv3DTranspose", mode=(mode, 1))
    extra = per_axis("Conv3DTranspose", "output_padding", output_padding, 3, least=0)
    window = _spatial("stride", stride, 3), pad_mode.lower(), frozen(pad), _spatial("dilation", dilation, 3)
    options = 3, *window, group, data_format, extra
    return transposed._conv_transpose(dout, weight, *([] if bias is None else [bias]), options=options)


def _window(rank: int, kernel: Any, stride: Any, padding: Any, ceil_mode: Any, data_format: str = "NCHW") -> Any:
    sizes = _spatial("kernel_size", kernel, rank, data_format)
    steps = _spatial("stride", stride, rank, data_format) if stride else sizes
    return sizes, steps, frozen(padding), bool(ceil_mode)


def _maxima(x: Core, window: Any, data_format: str | None = None, dilation: Any = 1) -> list[Core]:
    rank = len(window[0])
    refuse("max_pool", dilation=(set(_spatial("dilation", dilation, rank)), {1}))
    form = data_format or _FORMATS[rank]
    return resampling.batched(pooled_max.many, rank, x, rank=rank, window=window, data_format=form, is_adaptive=False)


def _means(x: Core, window: Any, counts_padding: bool, divisor: Any = 0, data_format: str | None = None) -> Core:
    rank = len(window[0])
    if divisor:
        refuse("avg_pool with divisor_override", ceil_mode=(window[3], False))
    if counts_padding or divisor:
        widths = window_padding("avg_pool", window[2], tuple(x.shape[2:]), window[0], window[1], "NCHW")
        if any(low != high for low, high in widths):  # The core counts only as much padding after as there is before.
            x, window = padded(x, [(0, 0), (0, 0), *widths]), (*window[:2], 0, window[3])
    options = {"exclusive": not (counts_padding or divisor), "divisor": divisor or None}
    return avg_pool(x, rank=rank, window=window, data_format=data_format or _FORMATS[rank], **options)


def _max_pool_function(
    rank: int, x: Core, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool, index_type: Any
) -> Any:
    y, at = _maxima(x, _window(rank, kernel, stride, padding, ceil_mode), dilation=dilation)
    return (y, e.astype(at, dtypes.int64 if index_type is True else index_type)) if index_type else y


def _max_pool_with_argmax(
    x: Core, *, kernel_size: Any = 1, strides: Any = 1, pad_mode: str = "valid", data_format: str = "NCHW"
) -> tuple[Core, Core]:
    """The maxima, and their places among all the elements of their image."""
    refuse("MaxPoolWithArgmax", data_format=(data_format, "NCHW"))
    y, at = _maxima(x, _window(2, kernel_size, strides, pad_mode, False))
    return y, e.astype(at + positions(y.shape, 1) * (x.shape[2] * x.shape[3]), dtypes.int32)


def _avg_pool_function(rank: int) -> Function:
    def call(
        input_x: Core, kernel_size: Any = 1, stride: Any = 1, padding: Any = 0, ceil_mode: bool = False,
        count_include_pad: bool = True, divisor_override: int = 0,
    ) -> Core:  # fmt: skip
        """The mean of each window. The stride is 1 by default."""
        return _means(
            input_x, _window(rank, kernel_size, stride, padding, ceil_mode), count_include_pad, divisor_override
        )

    return call


def _named(pad_mode: str, padding: Any) -> Any:
    return padding if convolution.check_padding("pooling", pad_mode, padding) == "pad" else pad_mode


def _adaptive(stem: str, rank: int, x: Core, size: Any, *flags: bool) -> Any:
    result = resampling.batched(getattr(functional, f"adaptive_{stem}_pool{rank}d"), rank, x, size, *flags)
    return result if isinstance(result, Core) else (result[0], e.astype(result[1], dtypes.int64))


def _unpooled(rank: int, x: Core, indices: Core, kernel: Any, stride: Any, padding: Any, size: Any) -> Core:
    function = getattr(functional, f"max_unpool{rank}d")
    settings = {"kernel_size": kernel, "stride": stride or None, "padding": padding}
    return resampling.batched(function, rank, x, indices, **settings, output_size=size[-rank:] if size else None)


def _rows_of_rank(rank: int) -> dict[str, Function]:
    return {
        f"conv{rank}d": _conv_function(rank),
        f"avg_pool{rank}d": _avg_pool_function(rank),
        f"adaptive_avg_pool{rank}d": lambda input, output_size: _adaptive("avg", rank, input, output_size),
        f"adaptive_max_pool{rank}d": lambda input, output_size, return_indices=False: _adaptive(
            "max", rank, input, output_size, return_indices),
        f"max_unpool{rank}d": lambda x, indices, kernel_size, stride=None, padding=0, output_size=None: _unpooled(
            rank, x, indices, kernel_size, stride, padding, output_size),
    }  # fmt: skip


def _classes_of_rank(rank: int) -> dict[str, Function]:
    def unpool(
        x: Core, argmax: Core, *, ksize: Any, strides: Any = 0, pads: Any = 0, output_shape: Any = (),
        data_format: str = _FORMATS[rank],
    ) -> Core:  # fmt: skip
        """Each value at its index, among zeros."""
        refuse("MaxUnpool", data_format=(data_format, _FORMATS[rank]))
        return _unpooled(rank, x, argmax, ksize, strides, pads, output_shape)

    return {
        f"Conv{rank}D": _conv_operator(rank),
        f"AdaptiveAvgPool{rank}D": lambda x, *, output_size: _adaptive("avg", rank, x, output_size),
        f"MaxUnpool{rank}D": unpool,
    }


def _lp_pool(rank: int) -> Function:
    return lambda x, norm_type, kernel_size, stride=None, ceil_mode=False: resampling.batched(
        getattr(functional, f"lp_pool{rank}d"), rank, x, norm_type, kernel_size, stride, ceil_mode=ceil_mode
    )


def _pair(sizes: Any) -> list[int]:
    sizes = ints("A window", sizes)
    return [*sizes * (2 // len(sizes) or 1)]


def _unfold(input: Core, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Core:
    """[N, C * window, L]: the elements of each window as a column."""
    x = padded(input, [(0, 0), (0, 0), *[(width, width) for width in _pair(padding)]])
    return functional.unfold(x, _pair(kernel_size), _pair(stride), 0, _pair(dilation))


def _fold(
    input: Core, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Core:
    """The sum of columns, each laid on its window."""
    columns = input.flatten(1, 2) if input.ndim == 4 else input
    return functional.fold(
        columns, _pair(output_size), _pair(kernel_size), _pair(stride), _pair(padding), _pair(dilation)
    )


for _rank in _FORMATS:
    define(_rows_of_rank(_rank) | (_classes_of_rank(_rank) if _rank > 1 else {}))
define({
    "DepthwiseConv2dNative": _depthwise,
    "Conv2DTranspose Conv2DBackpropInput": _conv2d_transpose,
    "Conv3DTranspose": _conv3d_transpose,
    "MaxPool": lambda x, *, kernel_size=1, strides=1, pad_mode="valid", data_format="NCHW": _maxima(
        x, _window(2, kernel_size, strides, pad_mode, False, data_format), data_format)[0],
    "MaxPoolWithArgmax": _max_pool_with_argmax,
    "AvgPool": lambda x, *, kernel_size=1, strides=1, pad_mode="valid", data_format="NCHW": _means(
        x, _window(2, kernel_size, strides, pad_mode, False, data_format), False, 0, data_format),
    "MaxPool3D": lambda x, *, kernel_size=1, strides=1, pad_mode="valid", pad_list=0, ceil_mode=None,
    data_format="NCDHW": _maxima(
        x, _window(3, kernel_size, strides, _named(pad_mode, pad_list), ceil_mode), data_format)[0],
    "AvgPool3D": lambda x, *, kernel_size=1, strides=1, pad_mode="valid", pad=0, ceil_mode=False,
    count_include_pad=True, divisor_override=0, data_format="NCDHW": _means(
        x, _window(3, kernel_size, strides, _named(pad_mode, pad), ceil_mode), count_include_pad, divisor_override,
        data_format),
    "max_pool2d": lambda x, kernel_size, stride=None, padding=0, dilation=1, return_indices=False, ceil_mode=False: (
        _max_pool_function(2, x, kernel_size, stride, padding, dilation, ceil_mode, return_indices)),
    "max_pool3d": lambda x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, return_indices=False: (
        _max_pool_function(3, x, kernel_size, stride, padding, dilation, ceil_mode, return_indices)),
    "MaxPoolWithArgmaxV2": lambda x, *, kernel_size, strides=None, pads=0, dilation=1, ceil_mode=False,
    argmax_type=dtypes.int64: _max_pool_function(2, x, kernel_size, strides, pads, dilation, ceil_mode, argmax_type),
    "MaxPool3DWithArgmax": lambda x, *, ksize, strides, pads, dilation=1, ceil_mode=False, argmax_type=dtypes.int64: (
        _max_pool_function(3, x, ksize, strides, pads, dilation, ceil_mode, argmax_type)),
    "AdaptiveMaxPool2D": lambda x, *, output_size: _adaptive("max", 2, x, output_size, True),
    "lp_pool1d": _lp_pool(1),
    "lp_pool2d": _lp_pool(2),
    "unfold": _unfold,
    "Im2Col": lambda x, *, ksizes, strides=1, dilations=1, pads=0: _unfold(
        x, ksizes, dilations, pads, strides).unflatten(1, [x.shape[1], -1]),
    "fold": _fold,
    "col2im": lambda input_x, output_size, kernel_size, dilation, padding_value, stride: _fold(
        input_x, output_size, kernel_size, dilation, padding_value, stride),
    "Col2Im": lambda x, output_size, *, kernel_size, dilation=1, padding=0, stride=1: _fold(
        x, output_size, kernel_size, dilation, padding, stride),
})  # fmt: skip
