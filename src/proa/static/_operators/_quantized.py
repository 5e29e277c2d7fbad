"""The operators of quantised models. They round as the file says, and all products stay in floats."""

from __future__ import annotations

from typing import Any

from proa import tensor
from proa._engine.core.tensor import Tensor
from proa._lib.interchange.table import rule


def _along(scale: Tensor, x: Tensor, axis: int) -> Tensor:
    shape = [] if axis < 0 or scale.size == 1 else [-1, *[1] * (x.ndim - axis - 1)]
    return tensor.reshape(scale, shape)


def _levels(x: Tensor, scale: Tensor, most: int, least: int, round_type: int) -> Tensor:
    inverse = 1 / tensor.where(scale <= 1e-30, scale + 1e-6, scale)
    if round_type == 0:
        return tensor.clip(tensor.round(most * inverse * x), least, most)
    scaled = most * inverse * tensor.minimum(tensor.maximum(x, -scale), scale)
    return tensor.trunc(scaled + tensor.sign(scaled) * 0.5)


def _quantize(
    x: Tensor, scale: Tensor, *_: Any, quant_axis: int = 0, bit_length: int = 8, qmin: int | None = None,
    qmax: int | None = None, round_type: int = 0, only_observer: bool = False,
) -> Tensor:  # fmt: skip
    most = qmax or 2 ** (bit_length - 1) - 1
    return x if only_observer else _levels(x, _along(scale, x, quant_axis), most, qmin or -most - 1, round_type)


def _dequantize(
    x: Tensor, scale: Tensor, *_: Any, quant_axis: int = 0, bit_length: int = 8, qmax: int | None = None,
    only_observer: bool = False,
) -> Tensor:  # fmt: skip
    x = tensor.cast(x, scale.dtype)
    return x if only_observer else x * _along(scale, x, quant_axis) / (qmax or 2 ** (bit_length - 1) - 1)


def _rounded(
    x: Tensor, scale: Tensor | None = None, *_: Any, bit_length: int = 8, round_type: int = 1, axis: int = -1
) -> Tensor:
    """Without a `scale`, that is the largest magnitude."""
    if scale is None:
        scale = tensor.max(tensor.abs(x), [other for other in range(x.ndim) if other != axis])
    scale, most = _along(scale, x, axis), 2 ** (bit_length - 1) - 1
    return _levels(x, scale, most, -most - 1, round_type) * scale / most


_BITS = "bit_length round_type"
rule("quantize_linear", ".....", _quantize, f"quant_axis qmin qmax {_BITS} -is_test only_observer")
rule("dequantize_linear", ".....", _dequantize, "quant_axis -qmin qmax bit_length -round_type -is_test only_observer")
rule("fake_quantize_dequantize_abs_max", ".", _rounded, _BITS)
rule("fake_channel_wise_quantize_dequantize_abs_max", ".", _rounded, f"{_BITS} quant_axis:axis")
rule("fake_quantize_dequantize_moving_average_abs_max", "....", _rounded, f"{_BITS} -moving_rate -is_test")
