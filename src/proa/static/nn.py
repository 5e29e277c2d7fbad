"""Layers as functions that make their parameters when they are called, and control flow."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from proa import nn, tensor
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa._lib import paths
from proa._lib.ops.convolution import transposed_filter
from proa._lib.ops.support import channel_count
from proa._lib.parameters import ParamAttr, create_parameter, make_parameter, unique_name
from proa._lib.programs.control import case, cond, switch_case, while_loop
from proa._lib.programs.op import op
from proa._lib.programs.sequence import sequence_first_step, sequence_last_step, sequence_pool
from proa._lib.trees import listed
from proa.nn import functional
from proa.nn.utils import spectral_norm_hook as spectral
from proa.static._py_func import py_func

__all__ = ["fc", "embedding", "conv2d", "batch_norm", "cond", "while_loop", "case", "switch_case"]
__all__ += [
    "conv3d", "conv2d_transpose", "conv3d_transpose", "layer_norm", "group_norm", "instance_norm", "prelu",
    "bilinear_tensor_product", "sparse_embedding", "continuous_value_model", "py_func", "create_parameter",
    "sequence_pool", "sequence_first_step", "sequence_last_step", "spectral_norm",
]  # fmt: skip


def _activated(name: str, x: Tensor, activation: str | None) -> Tensor:
    if activation is None:
        return x
    if activation not in functional.__all__:
        raise ValueError(f"{name}: {activation!r} is not an activation of nn.functional.")
    result: Tensor = getattr(functional, activation)(x)
    return result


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
    geometry = (
        channel_count("conv2d", input, data_format),
        num_filters,
        filter_size,
        stride,
        padding,
        dilation,
        groups or 1,
    )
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
        channel_count("batch_norm", input, data_layout), None, is_test, momentum, epsilon, param_attr, bias_attr,
        input.dtype, data_layout, in_place, moving_mean_name, moving_variance_name, do_model_average_for_mean_and_var,
        use_global_stats,
    )  # fmt: skip
    return _activated("batch_norm", layer(input), act)


def conv3d(
    input: Tensor, num_filters: int, filter_size: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1,
    groups: int | None = None, param_attr: Any = None, bias_attr: Any = None, use_cudnn: bool = True,
    act: str | None = None, name: str | None = None, data_format: str = "NCDHW",
) -> Tensor:  # fmt: skip
    """A new `nn.Conv3D`, then the activation named `act`."""
    sizes = channel_count("conv3d", input, data_format), num_filters, filter_size
    layer = nn.Conv3D(*sizes, stride, padding, dilation, groups or 1, "zeros", param_attr, bias_attr, data_format)
    return _activated("conv3d", layer(input), act)


def _transposed(rank: int, usual_format: str) -> Any:
    label, kind = f"conv{rank}d_transpose", getattr(nn, f"Conv{rank}DTranspose")

    def convolve(
        input: Tensor, num_filters: int, output_size: Any = None, filter_size: Any = None, padding: Any = 0,
        stride: Any = 1, dilation: Any = 1, groups: int | None = None, param_attr: Any = None, bias_attr: Any = None,
        use_cudnn: bool = True, act: str | None = None, name: str | None = None, data_format: str = usual_format,
    ) -> Tensor:  # fmt: skip
        """A new transposed convolution. Without `filter_size`, the filters are as large as `output_size` needs."""
        size = filter_size or transposed_filter(input, data_format, output_size, stride, padding, dilation)
        layer = kind(
            channel_count(label, input, data_format), num_filters, size, stride, padding, dilation=dilation,
            groups=groups or 1, weight_attr=param_attr, bias_attr=bias_attr, data_format=data_format,
        )  # fmt: skip
        return _activated(label, layer(input, output_size), act)

    convolve.__name__ = convolve.__qualname__ = label
    return convolve


conv2d_transpose, conv3d_transpose = _transposed(2, "NCHW"), _transposed(3, "NCDHW")


def _affine(kind: str, x: Tensor, size: int, weight_attr: Any, bias_attr: Any) -> tuple[Any, Any]:
    owner = unique_name(kind)
    weight = make_parameter(owner, [size], x.dtype, weight_attr, False, nn.initializer.Constant(1.0))
    return weight, make_parameter(owner, [size], x.dtype, bias_attr, True, None)


def layer_norm(
    input: Tensor, scale: bool = True, shift: bool = True, begin_norm_axis: int = 1, epsilon: float = 1e-5,
    param_attr: Any = None, bias_attr: Any = None, act: str | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Normalise over the axes from `begin_norm_axis` on, with a new weight and bias for each element."""
    shape = input.shape[begin_norm_axis:]
    affine = _affine("layer_norm", input, math.prod(shape), scale and param_attr, shift and bias_attr)
    return _activated("layer_norm", functional.layer_norm(input, shape, *affine, epsilon), act)


def group_norm(
    input: Tensor, groups: int, epsilon: float = 1e-5, param_attr: Any = None, bias_attr: Any = None,
    act: str | None = None, data_layout: str = "NCHW", name: str | None = None,
) -> Tensor:  # fmt: skip
    """Normalise each group of channels of each sample, with a new weight and bias for each channel."""
    affine = _affine("group_norm", input, channel_count("group_norm", input, data_layout), param_attr, bias_attr)
    return _activated("group_norm", functional.group_norm(input, groups, epsilon, *affine, data_layout), act)


def instance_norm(
    input: Tensor, epsilon: float = 1e-5, param_attr: Any = None, bias_attr: Any = None, name: str | None = None
) -> Tensor:
    """Normalise each channel of each sample, with a new weight and bias for each channel."""
    weight, bias = _affine("instance_norm", input, channel_count("instance_norm", input, "NCHW"), param_attr, bias_attr)
    return functional.instance_norm(input, weight=weight, bias=bias, eps=epsilon)


@op
def _spectral_norm(
    weight: Tensor, u: Tensor, v: Tensor, dim: int = 0, power_iters: int = 1, eps: float = 1e-12
) -> Tensor:
    matrix = spectral.as_matrix(weight, dim)
    return weight / spectral.largest_singular_value(matrix, *spectral.power_iteration(matrix, u, v, power_iters, eps))


spectral_norm_op = _spectral_norm  # for callers that have the vectors


def spectral_norm(
    weight: Tensor, dim: int = 0, power_iters: int = 1, eps: float = 1e-12, name: str | None = None
) -> Tensor:
    """`weight` over its largest singular value, estimated by `power_iters` steps from two new random vectors."""
    owner, rows = name or unique_name("spectral_norm"), weight.shape[dim]
    u, v = (
        make_parameter(owner, [size], weight.dtype, ParamAttr(trainable=False), False, nn.initializer.Normal())
        for size in (rows, math.prod(weight.shape) // rows)
    )
    return _spectral_norm(weight, u, v, dim, power_iters, eps)


def prelu(x: Tensor, mode: str, param_attr: Any = None, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """A leaky ReLU with a new slope for "all", for each "channel" or for each "element"."""
    if mode not in ("all", "channel", "element"):
        raise ValueError(f"prelu: mode must be 'all', 'channel' or 'element', got {mode!r}.")
    shape = [1, *x.shape[1:]] if mode == "element" else [1 if mode == "all" else channel_count("prelu", x, data_format)]
    first = nn.initializer.Constant(0.25)
    slope = make_parameter(name or unique_name("prelu"), shape, x.dtype, param_attr, False, first)
    return tensor.where(x > 0, x, x * slope) if mode == "element" else functional.prelu(x, slope, data_format)


def bilinear_tensor_product(
    x: Tensor, y: Tensor, size: int, act: str | None = None, name: str | None = None, param_attr: Any = None,
    bias_attr: Any = None,
) -> Tensor:  # fmt: skip
    """x W y for each of `size` new matrices W, and a bias."""
    owner = name or unique_name("bilinear_tensor_product")
    weight = make_parameter(owner, [size, x.shape[1], y.shape[1]], x.dtype, param_attr, False, None)
    bias = make_parameter(owner, [1, size], x.dtype, bias_attr, True, None)
    return _activated("bilinear_tensor_product", functional.bilinear(x, y, weight, bias), act)


def sparse_embedding(
    input: Tensor, size: Sequence[int], padding_idx: int | None = None, is_test: bool = False, entry: Any = None,
    table_class: str = "MemorySparseTable", param_attr: Any = None, dtype: Any = "float32", slot: int | None = None,
) -> Tensor:  # fmt: skip
    """`embedding` in a local table, in place of a parameter server's. A last axis of size 1 of `input` is dropped."""
    if entry is not None:
        raise NotImplementedError("sparse_embedding: entry needs a parameter server, which is not supported.")
    return embedding(_ids(input), size, True, False, padding_idx, param_attr, dtype)


@op(rows=1)
def _ids(column: Tensor) -> Tensor:
    return column.squeeze(-1) if column.ndim > 1 else column


@op(rows=1)
def continuous_value_model(input: Tensor, cvm: Tensor, use_cvm: bool = True) -> Tensor:
    """Rows that begin with counts of shows and clicks: those as log(shows + 1) and a log ratio, or else dropped.

    The two columns get no gradient, where Paddle hands them `cvm` for its parameter server to count.
    """
    if not use_cvm:
        return input[:, 2:]
    counts = tensor.log(input[:, :2].detach() + 1)
    return tensor.concat([counts[:, :1], counts[:, 1:] - counts[:, :1], input[:, 2:]], 1)


paths.provide(__name__, {"common control_flow sequence_lod": __name__})
__path__: list[str] = []  # so that those can be imported
