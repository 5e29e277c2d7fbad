"""Arithmetic, activations, reductions, products and sorting."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from proa import linalg, tensor
from proa._engine.core.tensor import Tensor
from proa._lib.interchange.table import rule
from proa.nn import functional

_UNARY = """
    abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh digamma erf erfinv exp expm1 floor inverse isfinite
    isinf isnan lgamma log log10 log1p log2 logical_not reciprocal rsqrt sigmoid sign sin sinh sqrt square tan tanh
    trunc
"""
_BINARY = """
    add atan2 bitwise_and bitwise_or bitwise_xor bmm dot equal equal_all floor_divide fmax fmin greater_equal
    greater_than kron less_equal less_than logical_and logical_or logical_xor maximum minimum multiply mv not_equal
    remainder subtract
"""
for _name in _UNARY.split():
    rule(_name, ".", getattr(tensor, _name))
for _name in _BINARY.split():
    rule(_name, "..", getattr(tensor, _name))
for _name in ("relu", "relu6", "silu", "swish", "hardswish", "softsign"):
    rule(_name, ".", getattr(functional, _name))


def _divide(x: Tensor, y: Tensor) -> Tensor:
    return tensor.divide(x, y, rounding_mode="trunc") if x.dtype.is_integer and y.dtype is x.dtype else x / y


def _power(x: Tensor, y: float = 1.0) -> Tensor:
    return tensor.pow(x, y if x.dtype.is_float else int(y))


def _clip(x: Tensor, low: Any, high: Any) -> Tensor:
    if x.dtype.is_integer:  # A bound that was left out is the largest float.
        least, most = x.dtype.limits
        low, high = (n if isinstance(n, Tensor) else int(min(max(n, least), most)) for n in (low, high))
    return tensor.clip(x, low, high)


rule("divide", "..", _divide)
rule("elementwise_pow", "..", tensor.pow)
rule("pow", ".", _power, "y")
rule("scale", ".%", tensor.scale, "bias bias_after_scale")
rule("increment", ".", lambda x, value=1.0: tensor.scale(x, 1.0, value), "value")
rule("clip", ".%%", _clip)
rule("round", ".", tensor.round, "decimals")
rule("add_n", "*", tensor.add_n)
rule("lerp", "...", tensor.lerp)
rule("where", "...", tensor.where)
rule("masked_fill", "...", tensor.masked_fill)
rule("isclose", "..$$", tensor.isclose, "equal_nan")
rule("allclose", "..$$", tensor.allclose, "equal_nan")
rule("logit", ".", lambda x, eps=0.0: tensor.logit(x, eps or None), "eps!")
rule("stanh", ".", tensor.stanh, "scale_a scale_b")
rule("logsigmoid", ".", functional.log_sigmoid)
rule("tanh_shrink", ".", functional.tanhshrink)
rule("celu", ".", functional.celu, "alpha")
rule("elu", ".", functional.elu, "alpha")
rule("selu", ".", functional.selu, "scale alpha")
rule("gelu", ".", functional.gelu, "approximate")
rule("hardshrink", ".", functional.hardshrink, "threshold")
rule("softshrink", ".", functional.softshrink, "threshold")
rule("hardsigmoid", ".", functional.hardsigmoid, "slope offset")
rule("hardtanh", ".", functional.hardtanh, "t_min:min t_max:max")
rule("leaky_relu", ".", functional.leaky_relu, "negative_slope!")
rule("mish", ".", functional.mish, "-lambda")
rule("softplus", ".", functional.softplus, "beta! threshold!")
rule("thresholded_relu", ".", functional.thresholded_relu, "threshold value")
rule("softmax", ".", functional.softmax, "axis")
rule("log_softmax", ".", functional.log_softmax, "axis")
rule("maxout", ".", functional.maxout, "groups axis")
rule("swiglu", "..", functional.swiglu)


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def reduce(x: Tensor, axis: Any = (), keepdim: bool = False, reduce_all: bool = False, **more: Any) -> Tensor:
        return function(x, None if reduce_all or not axis else axis, keepdim=keepdim, **more)

    return reduce


def _extreme(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def index(x: Tensor, axis: int, keepdims: bool = False, flatten: bool = False, dtype: Any = None) -> Tensor:
        return function(x, None if flatten else int(axis), keepdims, dtype or "int64")

    return index


def _running(
    function: Callable[..., Tensor], start: int, x: Tensor, axis: int = -1, flatten: bool = False,
    exclusive: bool = False, reverse: bool = False,
) -> Tensor:  # fmt: skip
    x, axis = (tensor.flatten(x), 0) if flatten else (x, int(axis))
    x = tensor.flip(x, axis) if reverse else x
    if exclusive:
        first, rest = tensor.slice(x, [axis], [0], [1]), tensor.slice(x, [axis], [0], [-1])
        x = tensor.concat([tensor.full_like(first, start), rest], axis)
    x = function(x, axis, x.dtype)
    return tensor.flip(x, axis) if reverse else x


def _p_norm(x: Tensor, porder: float = 2.0, axis: int = -1, keepdim: bool = False, asvector: bool = False) -> Tensor:
    return linalg.vector_norm(x, porder, None if asvector else axis, keepdim)


def _argsort(x: Tensor, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    return tensor.sort(x, axis, descending), tensor.argsort(x, axis, descending)


def _unique(x: Tensor, axis: Any = (), dtype: Any = None) -> Any:
    return tensor.unique(x, True, True, True, axis[0] if axis else None, dtype or "int64")


for _name in ("max", "min", "mean"):
    rule(_name, ".#", _reduction(getattr(tensor, _name)), "keepdim")
for _name in ("all", "any", "amax", "amin"):
    rule(_name, ".", _reduction(getattr(tensor, _name)), "axis! keepdim")
for _name in ("argmax", "argmin"):
    rule(_name, ".$", _extreme(getattr(tensor, _name)), "keepdims flatten dtype")
rule("sum", ".#", _reduction(tensor.sum), "dtype keepdim")
rule("prod", ".#", _reduction(tensor.prod), "keepdim reduce_all")
rule("logsumexp", ".", _reduction(tensor.logsumexp), "axis keepdim reduce_all")
rule("p_norm", ".", _p_norm, "porder axis -epsilon keepdim asvector")
rule(
    "frobenius_norm", ".#", _reduction(lambda x, axis, keepdim: linalg.vector_norm(x, 2, axis, keepdim)),
    "keep_dim:keepdim reduce_all",
)  # fmt: skip
rule("dist", "..", tensor.dist, "p")
rule("cumsum", ".$", functools.partial(_running, tensor.cumsum, 0), "flatten exclusive reverse")
rule("cumprod", ".", functools.partial(_running, tensor.cumprod, 1), "dim:axis exclusive reverse")
rule("cummax", ".", tensor.cummax, "axis dtype", 2)
rule("cummin", ".", tensor.cummin, "axis dtype", 2)
rule("trace", ".", tensor.trace, "offset axis1 axis2")
rule("matmul", "..", tensor.matmul, "transpose_x transpose_y")
rule("addmm", "...", tensor.addmm, "beta alpha")
rule("cross", "..", tensor.cross, "axis")
rule("einsum", "*", lambda operands, equation: tensor.einsum(equation, *operands), "equation")
rule("argsort", ".", _argsort, "axis descending -stable", 2)
rule("topk", ".$", lambda x, k, **options: tensor.topk(x, int(k), **options), "axis largest sorted", 2)
rule("kthvalue", ".", tensor.kthvalue, "k! axis keepdim", 2)
rule("searchsorted", "..", tensor.searchsorted, "out_int32 right")
rule("bincount", "..$", tensor.bincount)
rule("unique", ".", _unique, "-return_index -return_inverse -return_counts axis dtype -is_sorted", 4)
