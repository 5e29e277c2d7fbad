"""Layers that normalise."""

from __future__ import annotations

import math
from typing import Any

from proa import nn
from proa._engine.core import old_rules
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa.compat.fluid._training import is_dygraph_code
from proa.compat.fluid.dygraph.layers import Layer
from proa.compat.fluid.initializer import Constant
from proa.compat.fluid.layers._normalization import _batch_norm, _layer_norm
from proa.compat.fluid.layers._weighted import _group_norm, _instance_norm
from proa.compat.fluid.param_attr import ParamAttr
from proa.static.nn import spectral_norm_op


class _Scaled(Layer):
    def _scale_and_shift(self, size: int, param_attr: Any, bias_attr: Any) -> tuple[Any, Any]:
        scale = self.create_parameter([size], param_attr, self._dtype, False, Constant(1.0))
        return scale, self.create_parameter([size], bias_attr, self._dtype, True)


class BatchNorm(_Scaled):
    """Normalises each channel by the batch, or after `eval` by the moving statistics. `is_test` counts in programs."""

    def __init__(
        self, num_channels: int, act: str | None = None, is_test: bool = False, momentum: Any = 0.9,
        epsilon: float = 1e-5, param_attr: Any = None, bias_attr: Any = None, dtype: Any = "float32",
        data_layout: str = "NCHW", in_place: bool = False, moving_mean_name: str | None = None,
        moving_variance_name: str | None = None, do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False, trainable_statistics: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtypes.accumulator(dtypes.as_dtype(dtype)))
        self.weight, self.bias = self._scale_and_shift(num_channels, param_attr, bias_attr)
        self._mean, self._variance = (
            self.create_parameter(
                [num_channels], ParamAttr(name, Constant(first), 1, None, False, do_model_average_for_mean_and_var),
                self._dtype,
            )
            for name, first in ((moving_mean_name, 0.0), (moving_variance_name, 1.0))
        )  # fmt: skip
        self._momentum, self._epsilon, self._data_layout, self._act = momentum, epsilon, data_layout, act
        self._is_test, self._use_global_stats = is_test, use_global_stats
        self._trainable_statistics = trainable_statistics

    def forward(self, input: Tensor) -> Tensor:
        is_test = not self.training or (self._is_test and not is_dygraph_code())
        training = (self._trainable_statistics or not is_test) and not self._use_global_stats
        options = self._momentum, self._epsilon, self._data_layout, self._act
        return _batch_norm(input, self.weight, self.bias, self._mean, self._variance, training, *options)


class LayerNorm(_Scaled):
    """Normalises over the last axes, which have `normalized_shape`, then scales and shifts each element."""

    def __init__(
        self, normalized_shape: Any, scale: bool = True, shift: bool = True, epsilon: float = 1e-5,
        param_attr: Any = None, bias_attr: Any = None, act: str | None = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        shape = list(normalized_shape) if hasattr(normalized_shape, "__iter__") else [normalized_shape]
        attrs = param_attr if scale else False, bias_attr if shift else False
        self.weight, self.bias = self._scale_and_shift(math.prod(shape), *attrs)
        self._normalized_shape, self._epsilon, self._act = shape, epsilon, act

    def forward(self, input: Tensor) -> Tensor:
        first = input.ndim - len(self._normalized_shape)
        shape = old_rules.run(0, lambda: input.shape)
        if first < 0 or any(size not in (-1, own) for size, own in zip(shape[first:], self._normalized_shape)):
            raise ValueError(f"LayerNorm: the input's shape must end in {self._normalized_shape}, got {input.shape}.")
        return _layer_norm(input, self.weight, self.bias, first, self._epsilon, self._act)


class GroupNorm(_Scaled):
    """Normalises groups of channels. As in 1.8, it has a scale or a bias only if that one's attribute is given."""

    def __init__(
        self, channels: int, groups: int, epsilon: float = 1e-5, param_attr: Any = None, bias_attr: Any = None,
        act: str | None = None, data_layout: str = "NCHW", dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        self.weight, self.bias = self._scale_and_shift(channels, param_attr or False, bias_attr or False)
        self._options = groups, epsilon, data_layout, act

    def forward(self, input: Tensor) -> Tensor:
        return _group_norm(input, self.weight, self.bias, *self._options)


class InstanceNorm(_Scaled):
    """Normalises each channel of each sample, then scales and shifts it."""

    def __init__(
        self, num_channels: int, epsilon: float = 1e-5, param_attr: Any = None, bias_attr: Any = None,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        self.scale, self.bias = self._scale_and_shift(num_channels, param_attr, bias_attr)
        self._epsilon = epsilon

    def forward(self, input: Tensor) -> Tensor:
        return _instance_norm(input, self.scale, self.bias, self._epsilon)


class SpectralNorm(nn.SpectralNorm, Layer):
    """Divides a weight by an estimate of its largest singular value."""

    def forward(self, weight: Tensor) -> Tensor:
        return spectral_norm_op(weight, self.weight_u, self.weight_v, self._dim, self._power_iters, self._eps)
