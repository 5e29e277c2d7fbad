"""Layers with parameters."""

from __future__ import annotations

from typing import Any

from proa._core.tensor import Tensor
from proa.compat.fluid.dygraph.layers import Layer
from proa.compat.fluid.initializer import Constant
from proa.compat.fluid.layers._activations import activate
from proa.compat.fluid.layers._convolution import _conv2d, _conv2d_transpose, filters
from proa.compat.fluid.layers._support import per_axis
from proa.nn import functional

__all__ = ["Linear", "Conv2D", "Conv2DTranspose", "InstanceNorm"]


class Linear(Layer):
    """input @ weight + bias on the last axis, then `act`."""

    def __init__(
        self, input_dim: int, output_dim: int, param_attr: Any = None, bias_attr: Any = None, act: str | None = None,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        self.weight = self.create_parameter([input_dim, output_dim], param_attr, dtype)
        self.bias, self._act = self.create_parameter([output_dim], bias_attr, dtype, True), act

    def forward(self, input: Tensor) -> Tensor:
        return activate(functional.linear(input, self.weight, self.bias), self._act)


class Conv2D(Layer):
    """A convolution and a bias, then `act`."""

    def __init__(
        self, num_channels: int, num_filters: int, filter_size: Any, stride: Any = 1, padding: Any = 0,
        dilation: Any = 1, groups: int | None = None, param_attr: Any = None, bias_attr: Any = None,
        use_cudnn: bool = True, act: str | None = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        sizes = num_channels, num_filters, per_axis(filter_size), groups or 1
        self.weight = filters(self._full_name, *sizes, param_attr, dtype)
        self.bias = self.create_parameter([num_filters], bias_attr, dtype, True)
        self._options = stride, padding, dilation, groups or 1, "NCHW", act

    def forward(self, input: Tensor) -> Tensor:
        return _conv2d(input, self.weight, self.bias, *self._options)


class Conv2DTranspose(Layer):
    """The transpose of `Conv2D`."""

    def __init__(
        self, num_channels: int, num_filters: int, filter_size: Any, output_size: Any = None, padding: Any = 0,
        stride: Any = 1, dilation: Any = 1, groups: int | None = None, param_attr: Any = None, bias_attr: Any = None,
        use_cudnn: bool = True, act: str | None = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        sizes = num_channels, num_filters, per_axis(filter_size), groups or 1
        self.weight = filters(self._full_name, *sizes, param_attr, dtype, True)
        self.bias = self.create_parameter([num_filters], bias_attr, dtype, True)
        self._options = stride, padding, dilation, groups or 1, output_size, "NCHW", act

    def forward(self, input: Tensor) -> Tensor:
        return _conv2d_transpose(input, self.weight, self.bias, *self._options)


class InstanceNorm(Layer):
    """Normalises each channel of each sample, then scales and shifts it."""

    def __init__(
        self, num_channels: int, epsilon: float = 1e-5, param_attr: Any = None, bias_attr: Any = None,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        self.scale = self.create_parameter([num_channels], param_attr, dtype, False, Constant(1.0))
        self.bias, self._epsilon = self.create_parameter([num_channels], bias_attr, dtype, True), epsilon

    def forward(self, input: Tensor) -> Tensor:
        return functional.instance_norm(input, weight=self.scale, bias=self.bias, eps=self._epsilon)
