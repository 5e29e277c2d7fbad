"""The less common layers that have parameters."""

from __future__ import annotations

from typing import Any

from proa import tensor
from proa._engine.core import views
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.ir import dtypes
from proa._lib.ops.support import channel_count, check_choice
from proa._lib.programs.op import op
from proa._lib.programs.ragged import like
from proa._lib.programs.results import Result, declares
from proa.compat.fluid._parameters import parameter
from proa.compat.fluid.initializer import Constant
from proa.compat.fluid.layers._activations import activate
from proa.compat.fluid.layers._convolution import filters
from proa.compat.fluid.layers._normalization import batch_norm
from proa.compat.fluid.layers._support import owner, per_axis
from proa.compat.fluid.param_attr import ParamAttr
from proa.nn import functional
from proa.static import nn as static_nn
from proa.static.nn import continuous_value_model
from proa.vision import ops

__all__ = [
    "group_norm", "instance_norm", "spectral_norm", "data_norm", "inplace_abn", "prelu", "bilinear_tensor_product",
    "deformable_conv", "continuous_value_model",
]  # fmt: skip


def _affine(stem: str, x: Tensor, layout: str, param_attr: Any, bias_attr: Any) -> tuple[Any, Any]:
    shape, dtype = [channel_count(stem, x, layout)], dtypes.accumulator(x.dtype)
    return parameter(stem, shape, dtype, param_attr, False, Constant(1.0)), parameter(
        stem, shape, dtype, bias_attr, True
    )


@op(rows=1)
def _group_norm(
    x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, groups: int = 1, epsilon: float = 1e-5,
    data_layout: str = "NCHW", act: Any = None,
) -> Tensor:  # fmt: skip
    return activate(functional.group_norm(x, groups, epsilon, weight, bias, data_layout), act)


def group_norm(
    input: Tensor, groups: int, epsilon: float = 1e-5, param_attr: Any = None, bias_attr: Any = None,
    act: str | None = None, data_layout: str = "NCHW", name: str | None = None,
) -> Tensor:  # fmt: skip
    """Normalise each group of channels of each sample. It has a weight, or a bias, only if given its attribute."""
    affine = _affine(owner("group_norm", name), input, data_layout, param_attr or False, bias_attr or False)
    return _group_norm(input, *affine, groups, epsilon, data_layout, act)


@op(rows=1)
def _instance_norm(
    x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, epsilon: float = 1e-5
) -> Tensor:
    return functional.instance_norm(x, weight=weight, bias=bias, eps=epsilon)


def instance_norm(
    input: Tensor, epsilon: float = 1e-5, param_attr: Any = None, bias_attr: Any = None, name: str | None = None
) -> Tensor:
    """Normalise each channel of each sample, with a new weight and bias for each channel."""
    return _instance_norm(input, *_affine(owner("instance_norm", name), input, "NCHW", param_attr, bias_attr), epsilon)


def spectral_norm(
    weight: Tensor, dim: int = 0, power_iters: int = 1, eps: float = 1e-12, name: str | None = None
) -> Tensor:
    """`weight` over its largest singular value, estimated by `power_iters` steps from two fixed random vectors."""
    return static_nn.spectral_norm(weight, dim, power_iters, eps, owner("spectral_norm", name))


@op
def _data_norm(x: Tensor, sums: list[Tensor], epsilon: float, decay: float, training: bool) -> Tensor:
    count, total, squares = (wrap(each._value) for each in sums)
    centred = x - total / count
    if training:
        news = 1, tensor.mean(x.detach(), 0), tensor.mean(tensor.square(centred.detach()), 0) + epsilon
        for target, old, new in zip(sums, (count, total, squares), news):
            views.write(target, (old * decay + new)._value)
    return like(centred * tensor.sqrt(count / squares), x)


def data_norm(
    input: Tensor, act: str | None = None, epsilon: float = 1e-5, param_attr: Any = None, data_layout: str = "NCHW",
    in_place: bool = False, name: str | None = None, moving_mean_name: str | None = None,
    moving_variance_name: str | None = None, do_model_average_for_mean_and_var: bool = True, slot_dim: int = -1,
    sync_stats: bool = False, summary_decay_rate: float = 0.9999999, enable_scale_and_shift: bool = False,
) -> Tensor:  # fmt: skip
    """Normalise the columns of a matrix by decaying sums over the earlier batches. `param_attr` is a dict of starts."""
    if slot_dim > 0 or sync_stats or input.ndim != 2:
        raise NotImplementedError("data_norm: slot_dim, sync_stats and inputs that are no matrices are not supported.")
    starts = param_attr if isinstance(param_attr, dict) else {}

    def column(suffix: str, key: str, start: float, trainable: bool = False) -> Tensor:
        attr = ParamAttr(f"{name or 'dn'}.{suffix}", Constant(float(starts.get(key, start))), trainable=trainable)
        return parameter("data_norm", [channel_count("data_norm", input, data_layout)], input.dtype, attr)

    sums = [column("batch_size", "batch_size", 1e4), column("batch_sum", "batch_sum", 0)]
    result = _data_norm(
        input, [*sums, column("batch_square_sum", "batch_square", 1e4)], epsilon, summary_decay_rate, True
    )
    if enable_scale_and_shift:
        result = result * column("scale_w", "scale_w", 1, True) + column("bias", "bias", 0, True)
    return activate(result, act)


def inplace_abn(
    input: Tensor, act: str | None = None, is_test: bool = False, momentum: Any = 0.9, epsilon: float = 1e-5,
    param_attr: Any = None, bias_attr: Any = None, data_layout: str = "NCHW", name: str | None = None,
    moving_mean_name: str | None = None, moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True, use_global_stats: bool = False, act_alpha: float = 1.0,
) -> Tensor:  # fmt: skip
    """`batch_norm`, then "leaky_relu" or "elu" with `act_alpha`."""
    check_choice("inplace_abn", "act", act, (None, "identity", "leaky_relu", "elu"))
    activation: Any = None if act in (None, "identity") else {"type": act, "alpha": act_alpha}
    return batch_norm(
        input, activation, is_test, momentum, epsilon, param_attr, bias_attr, data_layout, False,
        owner("inplace_abn", name), moving_mean_name, moving_variance_name, do_model_average_for_mean_and_var,
        use_global_stats,
    )  # fmt: skip


@op(rows=1)
def _prelu(x: Tensor, slope: Tensor, mode: str = "all") -> Tensor:
    if mode == "element":
        return tensor.where(x > 0, x, x * slope)
    return functional.prelu(x, reshaped(slope, [slope.size]))


def prelu(x: Tensor, mode: str, param_attr: Any = None, name: str | None = None) -> Tensor:
    """A leaky ReLU with a new slope for "all", for each "channel" or for each "element"."""
    check_choice("prelu", "mode", mode, ("all", "channel", "element"))
    shape = [1] if mode == "all" else [1, *x.shape[1:]] if mode == "element" else [1, x.shape[1], 1, 1]
    return _prelu(x, parameter(owner("prelu", name), shape, x.dtype, param_attr, False, Constant(0.25)), mode)


@op(rows=2)
def _bilinear_tensor_product(
    x: Tensor, y: Tensor, weight: Tensor, bias: Tensor | None = None, act: Any = None
) -> Tensor:
    return activate(functional.bilinear(x, y, weight, bias), act)


def bilinear_tensor_product(
    x: Tensor, y: Tensor, size: int, act: str | None = None, name: str | None = None, param_attr: Any = None,
    bias_attr: Any = None,
) -> Tensor:  # fmt: skip
    """x W y for each of `size` new matrices W, and a bias; then `act`."""
    stem = owner("bilinear_tensor_product", name)
    weight = parameter(stem, [size, x.shape[1], y.shape[1]], x.dtype, param_attr)
    return _bilinear_tensor_product(x, y, weight, parameter(stem, [1, size], x.dtype, bias_attr, True), act)


@op
@declares(lambda given: Result([given.x.shape[0], given.weight.shape[0], *given.offset.shape[2:]], given.x.dtype))
def _deformable_conv(
    x: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, bias: Tensor | None = None, stride: Any = 1,
    padding: Any = 0, dilation: Any = 1, deformable_groups: int = 1, groups: int = 1,
) -> Tensor:  # fmt: skip
    return ops.deform_conv2d(x, offset, weight, bias, stride, padding, dilation, deformable_groups, groups, mask)


def deformable_conv(
    input: Tensor, offset: Tensor, mask: Tensor | None, num_filters: int, filter_size: Any, stride: Any = 1,
    padding: Any = 0, dilation: Any = 1, groups: int | None = None, deformable_groups: int | None = None,
    im2col_step: int | None = None, param_attr: Any = None, bias_attr: Any = None, modulated: bool = True,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """`conv2d` whose taps are moved by `offset` and, if it is `modulated`, weighted by `mask`."""
    stem, channels = owner("deformable_conv", name), channel_count("deformable_conv", input, "NCHW")
    weight = filters(stem, channels, num_filters, per_axis(filter_size), groups or 1, param_attr, input.dtype)
    bias = parameter(stem, [num_filters], input.dtype, bias_attr, True)
    geometry = stride, padding, dilation, deformable_groups or 1, groups or 1
    return _deformable_conv(input, offset, mask if modulated else None, weight, bias, *geometry)
