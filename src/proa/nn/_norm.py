"""Normalisation layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.layers.norm import Norm
from proa._lib.ops.support import check_choice, check_rank, is_channels_last
from proa._lib.parameters import ParamAttr
from proa._lib.spellings import also, in_layout, same_as
from proa.nn import functional as F
from proa.nn._stateless import Stateless
from proa.nn.initializer import Constant

_ACTIVATIONS = (
    "relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "swish", "mish", "sigmoid", "tanh", "softplus",
    "softsign", "softmax", "hardswish", "hardsigmoid",
)  # fmt: skip


class LayerNorm(Norm):
    """`functional.layer_norm` with a learnt weight and bias, which are stored flat."""

    @also(eps="epsilon")
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(dtype=dtype)
        self._check_device_request(device)
        shape = list(normalized_shape) if isinstance(normalized_shape, Sequence) else [normalized_shape]
        self._normalized_shape, self._epsilon = shape, epsilon
        attrs = (weight_attr, bias_attr if bias else False) if elementwise_affine else (False, False)
        self.weight, self.bias = self._affine(math.prod(shape), *attrs)

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self._normalized_shape, self.weight, self.bias, self._epsilon)

    def extra_repr(self) -> str:
        return f"normalized_shape={self._normalized_shape}, epsilon={self._epsilon}"


class GroupNorm(Norm):
    """`functional.group_norm` with a learnt weight and bias."""

    _omits_since = (3, 0)

    @also(eps="epsilon")
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
        *,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(dtype=dtype)
        self._check_device_request(device)
        if num_groups < 1 or num_channels % num_groups:
            raise ShapeError(f"GroupNorm: {num_channels} channels do not divide into {num_groups} groups.")
        self._num_groups, self._num_channels = num_groups, num_channels
        self._epsilon, self._data_format = epsilon, data_format
        self.weight, self.bias = self._affine(num_channels, *((weight_attr, bias_attr) if affine else (False, False)))

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self._num_groups, self._epsilon, self.weight, self.bias, self._data_format)

    def extra_repr(self) -> str:
        return f"num_groups={self._num_groups}, num_channels={self._num_channels}, epsilon={self._epsilon}"


class _InstanceNormBase(Norm):
    _ranks: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._num_features, self._epsilon, self._data_format = num_features, epsilon, data_format
        self._momentum, self._name = momentum, name
        self.scale, self.bias = self._affine(num_features, weight_attr, bias_attr)

    def forward(self, input: Tensor) -> Tensor:
        check_rank(type(self).__name__, input, *self._ranks)
        return F.instance_norm(
            input, weight=self.scale, bias=self.bias, eps=self._epsilon, data_format=self._data_format
        )

    def extra_repr(self) -> str:
        return f"num_features={self._num_features}, epsilon={self._epsilon}"


@in_layout("NCL")
class InstanceNorm1D(_InstanceNormBase):
    """`functional.instance_norm` of [N, C, L], with a learnt `scale` and `bias`."""

    _ranks = (2, 3)


class InstanceNorm2D(_InstanceNormBase):
    """`functional.instance_norm` of [N, C, H, W], with a learnt `scale` and `bias`."""

    _ranks = (4,)


@in_layout("NCDHW")
class InstanceNorm3D(_InstanceNormBase):
    """`functional.instance_norm` of [N, C, D, H, W], with a learnt `scale` and `bias`."""

    _ranks = (5,)


class _BatchNormBase(Norm):
    _ranks: tuple[int, ...] = (2, 3, 4, 5)
    _needs_precision, _omits_since = True, (2, 5)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
        *,
        dtype: Any = None,
    ) -> None:
        # Running statistics would stall in 16 bits.
        super().__init__(dtype=dtypes.accumulator(dtypes.as_dtype(dtype or dtypes.default_float())))
        is_channels_last(type(self).__name__, data_format)
        self._num_features, self._momentum, self._epsilon = num_features, momentum, epsilon
        self._data_format, self._use_global_stats, self._name = data_format, use_global_stats, name
        self.weight, self.bias = self._affine(num_features, weight_attr, bias_attr)
        self._mean, self._variance = (
            self.create_parameter(
                [num_features], ParamAttr(name and f"{name}_{what}", Constant(start), trainable=False)
            )
            for what, start in (("mean", 0), ("variance", 1))
        )

    def _normalized(self, x: Tensor, training: bool) -> Tensor:
        check_rank(type(self).__name__, x, *self._ranks)
        options = training, self._momentum, self._epsilon, self._data_format, self._use_global_stats
        return F.batch_norm(x, self._mean, self._variance, self.weight, self.bias, *options)

    def forward(self, input: Tensor) -> Tensor:
        return self._normalized(input, self.training)

    def extra_repr(self) -> str:
        return f"num_features={self._num_features}, momentum={self._momentum}, epsilon={self._epsilon}"


@in_layout("NCL")
class BatchNorm1D(_BatchNormBase):
    """`functional.batch_norm` of [N, C] or [N, C, L]. The running statistics are `_mean` and `_variance`."""

    _ranks = (2, 3)


class BatchNorm2D(_BatchNormBase):
    """`functional.batch_norm` of [N, C, H, W]. The running statistics are `_mean` and `_variance`."""

    _ranks = (4,)


@in_layout("NCDHW")
class BatchNorm3D(_BatchNormBase):
    """`functional.batch_norm` of [N, C, D, H, W]. The running statistics are `_mean` and `_variance`."""

    _ranks = (5,)


class BatchNorm(_BatchNormBase):
    """Batch norm of any rank, then the activation named `act`.

    `is_test` keeps it in evaluation mode, and `trainable_statistics` uses the batch's statistics even there.
    """

    _param_attr, _data_layout = same_as("_weight_attr"), same_as("_data_format")

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: Any = None,
        bias_attr: Any = None,
        dtype: Any = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        if act is not None:
            check_choice("BatchNorm", "act", act := "hardswish" if act == "hard_swish" else act, _ACTIVATIONS)
        attrs = param_attr, bias_attr
        super().__init__(num_channels, momentum, epsilon, *attrs, data_layout, use_global_stats or None, dtype=dtype)
        self._act, self._is_test, self._trainable_statistics = act, is_test, trainable_statistics
        for statistic, name in ((self._mean, moving_mean_name), (self._variance, moving_variance_name)):
            statistic.name, statistic.do_model_average = name or statistic.name, do_model_average_for_mean_and_var

    def forward(self, input: Tensor) -> Tensor:
        y = self._normalized(input, (self.training and not self._is_test) or self._trainable_statistics)
        return y if self._act is None else getattr(F, self._act)(y)


class LocalResponseNorm(Stateless, function=F.local_response_norm):
    """`functional.local_response_norm` as a layer."""
