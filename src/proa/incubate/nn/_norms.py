"""Norms and activations with the sums that come before them."""

from __future__ import annotations

from typing import Any

from proa import tensor
from proa._engine.core.tensor import Tensor
from proa._lib.ops.support import check_choice
from proa.nn import functional

__all__ = ["fused_rms_norm", "fused_layer_norm", "fused_rms_norm_ext", "fast_ln", "fast_rms_norm", "fused_bias_act"]


def _refuse_quantizing(name: str, quant_scale: float, *tensors: Tensor | None) -> None:
    if quant_scale > 0 or any(item is not None for item in tensors):
        raise NotImplementedError(f"{name}: quantised inputs and results are not supported.")


def _wide(x: Tensor) -> Tensor:
    return x.astype("float32") if x.dtype.is_half else x


def _summed(x: Tensor, bias: Tensor | None, residual: Tensor | None, alpha: float = 1.0) -> Tensor:
    total = _wide(x) if bias is None else _wide(x) + _wide(bias)
    return total if residual is None else total + _wide(residual) * alpha


def _normalized(x: Tensor, weight: Any, bias: Any, epsilon: float, axis: int, centres: bool) -> tuple[Tensor, ...]:
    """The result, and of each row the mean, the mean square about that, and one over its root."""
    axes, shape = list(range(x.ndim))[axis:], x.shape[axis:]
    mean = x.mean(axes, keepdim=True)
    x = x - mean if centres else x
    square = x.square().mean(axes, keepdim=True)
    y = x * (inverse := tensor.rsqrt(square + epsilon))
    y = y if weight is None else y * _wide(weight).reshape(shape)
    y = y if bias is None else y + _wide(bias).reshape(shape)
    return y, *(moment.squeeze(axes) for moment in (mean, square, inverse))


def fused_rms_norm(
    x: Tensor, norm_weight: Tensor, norm_bias: Tensor | None, epsilon: float, begin_norm_axis: int = 1,
    bias: Tensor | None = None, residual: Tensor | None = None, quant_scale: float = -1, quant_round_type: int = 0,
    quant_max_bound: float = 0, quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The RMS norm of `x + bias + residual`, and that sum."""
    _refuse_quantizing("fused_rms_norm", quant_scale)
    total = _summed(x, bias, residual)
    return _normalized(total, norm_weight, norm_bias, epsilon, begin_norm_axis, False)[0].astype(x.dtype), total.astype(
        x.dtype
    )


def fused_layer_norm(
    x: Tensor, norm_weight: Tensor | None, norm_bias: Tensor | None, epsilon: float, residual_alpha: float = 1.0,
    begin_norm_axis: int = 1, bias: Tensor | None = None, residual: Tensor | None = None, quant_scale: float = -1,
    quant_round_type: int = 0, quant_max_bound: float = 0, quant_min_bound: float = 0,
) -> tuple[Tensor, ...]:  # fmt: skip
    """The layer norm of `x + bias + residual_alpha * residual`, that sum, and each row's mean and variance.

    With neither `norm_weight` nor `norm_bias`, the first is the sum too.
    """
    _refuse_quantizing("fused_layer_norm", quant_scale)
    total = _summed(x, bias, residual, residual_alpha)
    y, mean, variance, _ = _normalized(total, norm_weight, norm_bias, epsilon, begin_norm_axis, True)
    y = total if norm_weight is None and norm_bias is None else y
    return y.astype(x.dtype), total.astype(x.dtype), mean.flatten(), variance.flatten()


def fused_rms_norm_ext(x: Tensor, scale: Tensor, epsilon: float = 1e-5, name: str | None = None) -> tuple[Tensor, ...]:
    """The RMS norm along the last axis in the dtype of `scale`, and the factor of each row."""
    y, _, _, inverse = _normalized(_wide(x), scale, None, epsilon, -1, False)
    return y.astype(scale.dtype), inverse


def fast_rms_norm(x: Tensor, scale: Tensor, epsilon: float = 1e-5) -> tuple[Tensor, ...]:
    """`fused_rms_norm_ext`."""
    return fused_rms_norm_ext(x, scale, epsilon)


def fast_ln(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float = 1e-5) -> tuple[Tensor, ...]:
    """The layer norm along the last axis in the dtype of `scale`, and the mean and the factor of each row."""
    y, mean, _, inverse = _normalized(_wide(x), scale, bias, epsilon, -1, True)
    return y.astype(scale.dtype), mean, inverse


def fused_bias_act(
    x: Tensor, bias: Tensor | None = None, dequant_scales: Tensor | None = None, shift: Tensor | None = None,
    smooth: Tensor | None = None, act_method: str = "gelu", compute_dtype: str = "default", quant_scale: float = -1,
    quant_round_type: int = 0, quant_max_bound: float = 0, quant_min_bound: float = 0,
) -> Tensor:  # fmt: skip
    """The "gelu" of `x + bias`; or with "geglu" or "swiglu", that of its first half times its second half."""
    _refuse_quantizing("fused_bias_act", quant_scale, dequant_scales, shift, smooth)
    check_choice("fused_bias_act", "act_method", act_method, ("gelu", "geglu", "swiglu"))
    total = _summed(x, bias, None)
    if act_method == "gelu":
        return functional.gelu(total).astype(x.dtype)
    gate, value = tensor.split(total, 2, -1)
    return ((functional.silu if act_method == "swiglu" else functional.gelu)(gate) * value).astype(x.dtype)
