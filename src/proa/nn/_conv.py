"""Convolution layers."""

from __future__ import annotations

import math
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import filter_order
from proa._lib.layers.layer import Layer
from proa._lib.ops.convolution import convolve
from proa._lib.ops.support import check_choice, frozen, is_channels_last, per_axis, window_padding
from proa._lib.parameters import make_parameter
from proa._lib.spellings import in_layout
from proa.nn.initializer import Normal


class _ConvNd(Layer):
    _rank: int
    _is_transposed, _use_cudnn, _padding_mode = False, False, "zeros"
    output_padding: Any = 0

    def __init__(
        self,
        channels: tuple[int, int],
        window: tuple[Any, Any, Any, Any],
        groups: int,
        attrs: tuple[Any, Any],
        data_format: str,
        dtype: Any = None,
    ) -> None:
        super().__init__(dtype=dtype)
        name, rank = type(self).__name__, self._rank
        (inputs, outputs), (kernel_size, stride, self._padding, dilation) = channels, window
        if groups < 1 or inputs % groups or outputs % groups:
            raise ShapeError(f"{name}: {inputs} input and {outputs} output channels must divide into {groups} groups.")
        self._in_channels, self._out_channels, self._groups = inputs, outputs, groups
        self._kernel_size = list(per_axis(name, "kernel_size", kernel_size, rank))
        self._stride = list(per_axis(name, "stride", stride, rank))
        self._dilation = list(per_axis(name, "dilation", dilation, rank))
        self._data_format = data_format
        self._channel_dim = rank + 1 if is_channels_last(name, data_format) else 1
        self._param_attr, self._bias_attr = attrs
        if self._is_transposed:
            shape, initializer = [inputs, outputs // groups, *self._kernel_size], None
        else:
            shape = [outputs, inputs // groups, *self._kernel_size]
            initializer = Normal(0, math.sqrt(2 / max(inputs * math.prod(self._kernel_size), 1)))
        if attrs[0] is False:
            raise ValueError(f"{name}: weight_attr cannot be False.")
        order = filter_order(rank + 2)
        self.weight = make_parameter(self._full_name, shape, self._dtype, attrs[0], False, initializer, order)
        self.bias = self.create_parameter([outputs], attrs[1], is_bias=True)

    @property
    def _updated_padding(self) -> list[int]:
        """One width for each axis if both sides have it, and otherwise two; zeros for a named padding."""
        padding, ones = 0 if isinstance(self._padding, str) else frozen(self._padding), (1,) * self._rank
        pairs = window_padding(type(self).__name__, padding, ones, ones, ones, self._data_format)
        is_even = all(before == after for before, after in pairs)
        return [width for pair in pairs for width in pair[: 1 if is_even else 2]]

    @property
    def _padding_algorithm(self) -> str:
        return self._padding.upper() if isinstance(self._padding, str) else "EXPLICIT"

    def extra_repr(self) -> str:
        ones = [1] * self._rank
        defaults = {"kernel_size": None, "stride": ones, "padding": 0, "dilation": ones, "groups": 1, "data_format": 0}
        shown = [f"{key}={value}" for key, usual in defaults.items() if (value := getattr(self, f"_{key}")) != usual]
        return ", ".join([str(self._in_channels), str(self._out_channels), *shown])


class _Conv(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        *,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        check_choice(type(self).__name__, "padding_mode", padding_mode, ("zeros", "reflect", "replicate", "circular"))
        window, attrs = (kernel_size, stride, padding, dilation), (weight_attr, bias_attr if bias else False)
        super().__init__((in_channels, out_channels), window, groups, attrs, data_format, dtype)
        self._padding_mode = padding_mode
        self._check_device_request(device)

    def forward(self, x: Tensor) -> Tensor:
        window = self._stride, self._padding, self._dilation, self._groups
        return convolve(self._rank, x, self.weight, self.bias, *window, self._data_format, self._padding_mode)


class _ConvTranspose(_ConvNd):
    _is_transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__((in_channels, out_channels), window, groups, (weight_attr, bias_attr), data_format)
        self.output_padding = output_padding

    def forward(self, x: Tensor, output_size: Any = None) -> Tensor:
        window = self._stride, self._padding, self._dilation, self._groups
        output = self.output_padding if output_size is None else 0, output_size
        return convolve(self._rank, x, self.weight, self.bias, *window, self._data_format, transposed=output)


@in_layout("NCL")
class Conv1D(_Conv):
    """`functional.conv1d` with learnt filters [out, in / groups, k] and bias."""

    _rank = 1


class Conv2D(_Conv):
    """`functional.conv2d` with learnt filters [out, in / groups, kh, kw] and bias."""

    _rank = 2


@in_layout("NCDHW")
class Conv3D(_Conv):
    """`functional.conv3d` with learnt filters [out, in / groups, kd, kh, kw] and bias."""

    _rank = 3


class Conv1DTranspose(_ConvTranspose):
    """`functional.conv1d_transpose` with learnt filters [in, out / groups, k] and bias."""

    _rank = 1

    # Only here do the groups come before the dilation.
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        dilation: Any = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
    ) -> None:
        window = kernel_size, stride, padding, output_padding, dilation
        super().__init__(in_channels, out_channels, *window, groups, weight_attr, bias_attr, data_format)


class Conv2DTranspose(_ConvTranspose):
    """`functional.conv2d_transpose` with learnt filters [in, out / groups, kh, kw] and bias."""

    _rank = 2


@in_layout("NCDHW")
class Conv3DTranspose(_ConvTranspose):
    """`functional.conv3d_transpose` with learnt filters [in, out / groups, kd, kh, kw] and bias."""

    _rank = 3
