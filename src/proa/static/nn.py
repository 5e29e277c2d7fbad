"""Layers as functions that make their parameters when they are called, and control flow."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from proa import nn
from proa._core.tensor import Tensor
from proa._ir.errors import ShapeError
from proa.nn import functional
from proa.nn._parameter import make_parameter, unique_name
from proa.nn.functional._support import is_channels_last
from proa.static._control import case, cond, switch_case, while_loop
from proa.static._tree import listed

__all__ = ["fc", "embedding", "conv2d", "batch_norm", "cond", "while_loop", "case", "switch_case"]


def _activated(name: str, x: Tensor, activation: str | None) -> Tensor:
    if activation is None:
        return x
    if activation not in functional.__all__:
        raise ValueError(f"{name}: {activation!r} is not an activation of nn.functional.")
    result: Tensor = getattr(functional, activation)(x)
    return result


def _channels(name: str, x: Tensor, data_format: str) -> int:
    if x.ndim < 2 or (size := x.shape[-1 if is_channels_last(name, data_format) else 1]) < 0:
        raise ShapeError(f"{name}: the input needs a channel axis of a fixed size, got shape {x.shape}.")
    return size


def fc(
    x: Tensor | Sequence[Tensor], size: int, num_flatten_dims: int = 1, weight_attr: Any = None, bias_attr: Any = None,
    activation: str | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """A linear layer on all but the first `num_flatten_dims` axes. Several inputs get a weight each, and are summed."""
    inputs, owner = listed(x), name or unique_name("fc")
    attrs = weight_attr if isinstance(weight_attr, list | tuple) else [weight_attr] * len(inputs)
    if not inputs or len(attrs) != len(inputs):
        raise ValueError(f"fc: got {len(attrs)} weight attributes for {len(inputs)} inputs.")
    pairs = []
    for item, attr in zip(inputs, attrs):
        kept = item.ndim - 1 if num_flatten_dims == -1 else num_flatten_dims
        if not 0 < kept < item.ndim or -1 in item.shape[kept:]:
            raise ShapeError(f"fc: the input needs axes of fixed sizes after the first {kept}, got shape {item.shape}.")
        weight = make_parameter(owner, [math.prod(item.shape[kept:]), size], item.dtype, attr, False, None)
        pairs.append((item.flatten(kept) if kept < item.ndim - 1 else item, weight))
    bias = make_parameter(owner, [size], inputs[0].dtype, bias_attr, True, None)
    terms = [functional.linear(*pair) for pair in pairs[:-1]] + [functional.linear(*pairs[-1], bias)]
    return _activated("fc", functools.reduce(operator.add, terms), activation)


def embedding(
    input: Tensor, size: Sequence[int], is_sparse: bool = False, is_distributed: bool = False,
    padding_idx: int | None = None, param_attr: Any = None, dtype: Any = "float32",
) -> Tensor:  # fmt: skip
    """The rows `input` of a new table of `size`, which is [rows, width]."""
    if is_distributed:
        raise NotImplementedError("embedding: is_distributed=True needs a parameter server, which is not supported.")
    rows, width = size
    result: Tensor = nn.Embedding(rows, width, padding_idx, sparse=is_sparse, dtype=dtype, weight_attr=param_attr)(
        input
    )
    return result


def conv2d(
    input: Tensor, num_filters: int, filter_size: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1,
    groups: int | None = None, param_attr: Any = None, bias_attr: Any = None, use_cudnn: bool = True,
    act: str | None = None, name: str | None = None, data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """A new `nn.Conv2D` in the dtype of `input`, then the activation named `act`."""
    geometry = _channels("conv2d", input, data_format), num_filters, filter_size, stride, padding, dilation, groups or 1
    layer = nn.Conv2D(
        *geometry, weight_attr=param_attr, bias_attr=bias_attr, data_format=data_format, dtype=input.dtype
    )
    return _activated("conv2d", layer(input), act)


def batch_norm(
    input: Tensor, act: str | None = None, is_test: bool = False, momentum: float = 0.9, epsilon: float = 1e-5,
    param_attr: Any = None, bias_attr: Any = None, data_layout: str = "NCHW", in_place: bool = False,
    name: str | None = None, moving_mean_name: str | None = None, moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True, use_global_stats: bool = False,
) -> Tensor:  # fmt: skip
    """A new `nn.BatchNorm` in the dtype of `input`, then the activation named `act`."""
    layer = nn.BatchNorm(
        _channels("batch_norm", input, data_layout), None, is_test, momentum, epsilon, param_attr, bias_attr,
        input.dtype, data_layout, in_place, moving_mean_name, moving_variance_name, do_model_average_for_mean_and_var,
        use_global_stats,
    )  # fmt: skip
    return _activated("batch_norm", layer(input), act)
