"""The layers for detection."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from proa import nn
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.support import per_axis
from proa.vision.ops._deformable import deform_conv2d
from proa.vision.ops._regions import psroi_pool, roi_align, roi_pool


class _RegionPool(nn.Layer):
    def __init__(self, output_size: Any, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self._output_size, self._spatial_scale = output_size, spatial_scale

    def extra_repr(self) -> str:
        return f"output_size={self._output_size}, spatial_scale={self._spatial_scale}"


class RoIAlign(_RegionPool):
    """`roi_align` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor, aligned: bool = True) -> Tensor:
        return roi_align(x, boxes, boxes_num, self._output_size, self._spatial_scale, aligned=aligned)


class RoIPool(_RegionPool):
    """`roi_pool` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return roi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)


class PSRoIPool(nn.Layer):
    """`psroi_pool` as a layer."""

    def __init__(self, output_size: Any, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = output_size, spatial_scale

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return psroi_pool(x, boxes, boxes_num, self.output_size, self.spatial_scale)


class DeformConv2D(nn.Layer):
    """`deform_conv2d` with a weight and a bias of its own."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        deformable_groups: int = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        super().__init__()
        if weight_attr is False:
            raise ValueError("DeformConv2D: weight_attr cannot be False.")
        if groups < 1 or in_channels % groups:
            raise ShapeError(f"DeformConv2D: {in_channels} input channels must divide into {groups} groups.")
        self._in_channels, self._out_channels = in_channels, out_channels
        self._deformable_groups, self._groups = deformable_groups, groups
        self._kernel_size = list(per_axis("DeformConv2D", "kernel_size", kernel_size, 2))
        self._stride = list(per_axis("DeformConv2D", "stride", stride, 2))
        self._padding = list(per_axis("DeformConv2D", "padding", padding, 2, least=0))
        self._dilation = list(per_axis("DeformConv2D", "dilation", dilation, 2))
        shape = [out_channels, in_channels // groups, *self._kernel_size]
        initializer = nn.initializer.Normal(0, math.sqrt(2 / (in_channels * math.prod(self._kernel_size))))
        self.weight: Any = self.create_parameter(shape, weight_attr, default_initializer=initializer)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        window = self._stride, self._padding, self._dilation
        return deform_conv2d(x, offset, self.weight, self.bias, *window, self._deformable_groups, self._groups, mask)


class ConvNormActivation(nn.Sequential):
    """A convolution, a norm and an activation. By default it keeps the size, and has a bias only without the norm."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any = 3,
        stride: Any = 1,
        padding: Any = None,
        groups: int = 1,
        norm_layer: Callable[..., nn.Layer] | None = nn.BatchNorm2D,
        activation_layer: Callable[..., nn.Layer] | None = nn.ReLU,
        dilation: int = 1,
        bias: bool | None = None,
    ) -> None:
        if padding is None:
            padding = [(n - 1) // 2 * dilation for n in per_axis("ConvNormActivation", "kernel_size", kernel_size, 2)]
        bias_attr = norm_layer is None if bias is None else bias
        super().__init__(
            nn.Conv2D(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias_attr=bias_attr),
            *([] if norm_layer is None else [norm_layer(out_channels)]),
            *([] if activation_layer is None else [activation_layer()]),
        )
