"""Batch and layer normalization."""

from __future__ import annotations

import math
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._lib.ops.support import channel_count
from proa._lib.programs.op import op
from proa._lib.programs.ragged import like
from proa.compat.fluid._parameters import parameter
from proa.compat.fluid.initializer import Constant
from proa.compat.fluid.layers._activations import activate
from proa.compat.fluid.layers._support import owner
from proa.compat.fluid.param_attr import ParamAttr
from proa.nn import functional

__all__ = ["batch_norm", "layer_norm"]


@op
def _batch_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, variance: Tensor, training: bool = True,
    momentum: Any = 0.9, epsilon: float = 1e-5, data_layout: str = "NCHW", act: Any = None,
) -> Tensor:  # fmt: skip
    y = functional.batch_norm(x, mean, variance, weight, bias, training, momentum, epsilon, data_layout)
    return like(activate(y, act), x)


def batch_norm(
    input: Tensor, act: str | None = None, is_test: bool = False, momentum: Any = 0.9, epsilon: float = 1e-5,
    param_attr: Any = None, bias_attr: Any = None, data_layout: str = "NCHW", in_place: bool = False,
    name: str | None = None, moving_mean_name: str | None = None, moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True, use_global_stats: bool = False,
) -> Tensor:  # fmt: skip
    """Normalise each channel by the batch, or in a test or with `use_global_stats` by the moving statistics."""
    stem, shape = owner("batch_norm", name), [channel_count("batch_norm", input, data_layout)]
    dtype = dtypes.accumulator(input.dtype)
    weight = parameter(stem, shape, dtype, param_attr, False, Constant(1.0))
    bias = parameter(stem, shape, dtype, bias_attr, True)
    statistics = [
        parameter(
            stem, shape, dtype, ParamAttr(label, Constant(first), 1, None, False, do_model_average_for_mean_and_var)
        )
        for label, first in ((moving_mean_name, 0.0), (moving_variance_name, 1.0))
    ]
    training = not (is_test or use_global_stats)
    return _batch_norm(input, weight, bias, *statistics, training, momentum, epsilon, data_layout, act)


@op(rows=1)
def _layer_norm(
    x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, begin_norm_axis: int = 1,
    epsilon: float = 1e-5, act: Any = None,
) -> Tensor:  # fmt: skip
    return activate(functional.layer_norm(x, x.shape[begin_norm_axis:], weight, bias, epsilon), act)


def layer_norm(
    input: Tensor, scale: bool = True, shift: bool = True, begin_norm_axis: int = 1, epsilon: float = 1e-5,
    param_attr: Any = None, bias_attr: Any = None, act: str | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Normalise over the axes from `begin_norm_axis` on, then scale and shift each element."""
    stem, shape = owner("layer_norm", name), [math.prod(input.shape[begin_norm_axis:])]
    weight = parameter(stem, shape, input.dtype, param_attr if scale else False, False, Constant(1.0))
    bias = parameter(stem, shape, input.dtype, bias_attr if shift else False, True)
    return _layer_norm(input, weight, bias, begin_norm_axis, epsilon, act)
