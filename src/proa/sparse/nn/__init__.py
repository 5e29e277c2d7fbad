"""Layers for sparse tensors."""

from __future__ import annotations

import math
from typing import Any

from proa import nn
from proa._lib.ops.support import check_choice, per_axis
from proa._lib.unsupported import unsupported
from proa.sparse._tensor import SparseTensor
from proa.sparse.nn import functional

__all__ = [
    "functional", "ReLU", "ReLU6", "LeakyReLU", "Softmax", "BatchNorm", "SyncBatchNorm", "Conv2D", "Conv3D",
    "SubmConv2D", "SubmConv3D", "MaxPool3D",
]  # fmt: skip

SyncBatchNorm = unsupported("paddle.sparse.nn.SyncBatchNorm", "apply nn.SyncBatchNorm to the values.")


class _Stateless(nn.Layer):
    _name: str

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self._args, self._kwargs = args, kwargs

    def forward(self, x: SparseTensor) -> Any:
        return getattr(functional, self._name)(x, *self._args, **self._kwargs)


ReLU, ReLU6, LeakyReLU, Softmax, MaxPool3D = (
    type(kind, (_Stateless,), {"_name": name, "__doc__": f"`functional.{name}` as a layer.", "__module__": __name__})
    for kind, name in {
        "ReLU": "relu",
        "ReLU6": "relu6",
        "LeakyReLU": "leaky_relu",
        "Softmax": "softmax",
        "MaxPool3D": "max_pool3d",
    }.items()
)


class BatchNorm(nn.BatchNorm1D):
    """Batch norm over the stored entries, whose values are the channels."""

    def __init__(
        self, num_features: int, momentum: float = 0.9, epsilon: float = 1e-5, weight_attr: Any = None,
        bias_attr: Any = None, data_format: str = "NDHWC", use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        check_choice("sparse.BatchNorm", "data_format", data_format, ("NDHWC", "NHWC"))
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, "NCL", use_global_stats, name)

    def forward(self, input: Any) -> Any:
        return input._with(super().forward(input.values()))


class _Convolution(nn.Layer):
    _name: str

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Any, stride: Any = 1, padding: Any = 0,
        dilation: Any = 1, groups: int = 1, padding_mode: str = "zeros", *, key: str | None = None,
        weight_attr: Any = None, bias_attr: Any = None, data_format: str | None = None, backend: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        check_choice(type(self).__name__, "padding_mode", padding_mode, ("zeros",))
        kernel = per_axis(type(self).__name__, "kernel_size", kernel_size, int(self._name[-2]))
        self._settings = stride, padding, dilation, groups, *([data_format] if data_format else [])
        start = nn.initializer.Normal(0.0, math.sqrt(2 / (math.prod(kernel) * in_channels)))
        self.weight = self.create_parameter(
            [*kernel, in_channels, out_channels], weight_attr, default_initializer=start
        )
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: SparseTensor) -> Any:
        return getattr(functional, self._name)(x, self.weight, self.bias, *self._settings)


Conv2D, Conv3D, SubmConv2D, SubmConv3D = (
    type(kind, (_Convolution,), {"_name": name, "__doc__": f"`functional.{name}` as a layer.", "__module__": __name__})
    for kind, name in {
        "Conv2D": "conv2d",
        "Conv3D": "conv3d",
        "SubmConv2D": "subm_conv2d",
        "SubmConv3D": "subm_conv3d",
    }.items()
)
