"""The functions of `mint`. Most are those of `ops`, whose keywords have several spellings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from proa import tensor as paddle
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.views import alias
from proa._engine.ir import dtypes
from proa.compat.mindspore import ops
from proa.compat.mindspore._tensor import Function, as_core, core_dtype
from proa.compat.mindspore.ops._creation import fill
from proa.compat.mindspore.ops._methods import _spread
from proa.compat.mindspore.ops._reductions import amax, amin, norm, typed
from proa.compat.mindspore.ops._table import ROWS, operator_function

_AS_IN_OPS = """
abs acos acosh add addbmm addcdiv addcmul addmm addmv all any arange arccos arccosh arcsin arcsinh arctan arctan2
arctanh
asin asinh atan atan2 atanh baddbmm bitwise_and bitwise_not bitwise_or bitwise_xor bmm broadcast_to cat ceil chunk clamp
clip concat cos cosh cross cummax diff div divide dstack einsum eq erf erfc erfinv exp exp2 expm1 eye flip float_power
floor floor_divide fmod frac full full_like gcd ge greater greater_equal gt histc hstack imag index_select inverse
isclose
isfinite isinf isnan isneginf le lerp less less_equal log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not
logical_or logical_xor logsumexp lt masked_select matmul maximum minimum mm mul mv nan_to_num nansum narrow ne neg
negative nonzero not_equal outer permute polar pow prod ravel real reciprocal remainder reshape roll round rsqrt
searchsorted sigmoid sign sin sinc sinh softmax sqrt square stack sub sum swapaxes t tan tanh tile tril triu trunc
unbind
unique_consecutive unsqueeze vstack xlogy
"""


def functions(rows: Mapping[str, Function]) -> dict[str, Function]:
    return {name: operator_function(name, function) for names, function in rows.items() for name in names.split()}


def _extreme(name: str, whole: Function) -> Function:
    def call(input: Core, dim: Any = None, keepdim: bool = False) -> Any:
        """The extreme of all, or along `dim` with its index, or of two tensors."""
        if dim is None or isinstance(dim, Core):
            return whole(input) if dim is None else ROWS[f"{name}imum"](input, dim)
        index, value = ROWS[f"Arg{name.title()}WithValue"](input, axis=dim, keep_dims=keepdim)
        return value, typed(index, dtypes.int64)

    return call


def _spread_of(name: str) -> Function:
    return lambda input, dim=None, *, correction=1, keepdim=False: ROWS[name](input, dim, correction, keepdim)


def _filled(number: int) -> Function:
    return lambda *size, dtype=None, device=None, pin_memory=False: fill(dtype, _spread(size), number)


def _like(make: Function) -> Function:
    return lambda input, *, dtype=None, device=None, pin_memory=False: make(input.shape, dtype=dtype or input.dtype)


def _drawn(draw: Function) -> Function:
    def call(*size: Any, generator: Any = None, dtype: Any = None, device: Any = None) -> Core:
        return draw(_spread(size), core_dtype(dtype or dtypes.float32), generator=generator)

    return call


def _randint(*args: Any, generator: Any = None, dtype: Any = None, device: Any = None, **named: Any) -> Core:
    """Integers from `low`, 0 by default, up to `high`, in the shape `size`."""
    names = [name for name in ("low", "high", "size") if name not in named]
    given = {"low": 0, **named, **dict(zip(names[::-1], args[::-1]))}
    return typed(paddle.randint(given["low"], given["high"], given["size"], generator=generator), dtype)


def _normal(mean: Any = 0.0, std: Any = 1.0, size: Any = None, generator: Any = None) -> Core:
    """Normal numbers, in the shape `size` or that of the parameters."""
    shape = (as_core(mean) + as_core(std)).shape if size is None else size
    return paddle.randn(shape, generator=generator) * std + mean


def _sort(input: Core, dim: int = -1, descending: bool = False, stable: bool = False) -> Any:
    """The sorted values and their indices. The sort is always stable."""
    values, index = ROWS["sort"](input, dim, descending)
    return values, typed(index, dtypes.int64)


def _median(input: Core, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower median of all, or along `dim` with its index."""
    return paddle.median(input, dim, keepdim, "min")


def _where(condition: Core, input: Any = None, other: Any = None) -> Any:
    """`input` where `condition` holds and else `other`; without those, the indices where it holds."""
    return ROWS["nonzero"](condition, True) if input is None else ROWS["where"](condition, input, other)


def _norm(input: Core, p: Any = "fro", dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Core:
    """The `p`-norm of the elements along `dim`, or with "nuc" that of matrices."""
    x = typed(input, dtype)
    return norm(x, p, dim, keepdim) if p == "nuc" else paddle.vector_norm(x, 2 if p == "fro" else p, dim, keepdim)


def _scatter(how: str) -> Function:
    def call(input: Core, dim: int, index: Core, src: Any) -> Core:
        part = src[tuple(map(slice, index.shape))] if isinstance(src, Core) else src
        return ROWS["tensor_scatter_elements"](input, index, part, dim, how)

    return call


def _running(name: str) -> Function:
    return lambda input, dim, dtype=None: ROWS[name](
        input, dim, dtype or (None if input.dtype.is_float else dtypes.int64)
    )


def _linspace(start: Any, end: Any, steps: Any, *, dtype: Any = None) -> Core:
    """`steps` evenly spaced numbers, with both ends."""
    return paddle.linspace(start, end, int(steps), core_dtype(dtype or dtypes.float32))


FUNCTIONS = {name: getattr(ops, name) for name in _AS_IN_OPS.split()} | functions({
    "max": _extreme("max", amax),
    "min": _extreme("min", amin),
    "amax": lambda input, dim=(), keepdim=False: amax(input, dim, keepdim),
    "amin": lambda input, dim=(), keepdim=False: amin(input, dim, keepdim),
    "argmax": lambda input, dim=None, keepdim=False: paddle.argmax(input, dim, keepdim),
    "argmin": lambda input, dim=None, keepdim=False: paddle.argmin(input, dim, keepdim),
    "mean": lambda input, dim=None, keepdim=False, *, dtype=None: paddle.mean(typed(input, dtype), dim, keepdim),
    "median": _median,
    **{name: _spread_of(name) for name in ("std", "var", "std_mean", "var_mean")},
    "norm": _norm,
    "count_nonzero": lambda input, dim=None: paddle.count_nonzero(input, dim),
    "cumsum": _running("cumsum"),
    "cumprod": _running("cumprod"),
    "cummin": lambda input, dim: paddle.cummin(input, dim),
    "equal": lambda input, other: input.shape == other.shape and bool((input == other).all()),
    "allclose": lambda input, other, rtol=1e-5, atol=1e-8, equal_nan=False: bool(
        ROWS["isclose"](input, other, rtol, atol, equal_nan).all()),
    "zeros empty": _filled(0),
    "ones": _filled(1),
    "zeros_like empty_like": _like(_filled(0)),
    "ones_like": _like(_filled(1)),
    "linspace": _linspace,
    "rand": _drawn(paddle.rand),
    "randn": _drawn(paddle.randn),
    "rand_like": _like(_drawn(paddle.rand)),
    "randn_like": _like(_drawn(paddle.randn)),
    "randint": _randint,
    "randint_like": lambda input, *bounds, dtype=None, **named: _randint(
        *bounds, size=input.shape, dtype=dtype or input.dtype, **named),
    "randperm": lambda n, *, generator=None, dtype=None: typed(paddle.randperm(n, generator=generator), dtype),
    "normal": _normal,
    "bernoulli": lambda input, *,
    generator=None: typed(paddle.rand(input.shape, generator=generator) < input, input.dtype),
    "multinomial": lambda input, num_samples, replacement=False, *, generator=None: paddle.multinomial(
        input, num_samples, replacement, generator=generator),
    "clone": lambda input: alias(input),
    "flatten": lambda input, start_dim=0, end_dim=-1: paddle.flatten(input, start_dim, end_dim),
    "squeeze": lambda input, dim=None: paddle.squeeze(input, dim),
    "transpose": lambda input, dim0, dim1: paddle.swapaxes(input, dim0, dim1),
    "split": lambda tensor, split_size_or_sections, dim=0: ROWS["split"](tensor, split_size_or_sections, dim),
    "select": lambda input, dim, index: paddle.moveaxis(input, dim, 0)[index],
    "repeat_interleave": lambda input, repeats, dim=None, *,
    output_size=None: ROWS["repeat_interleave"](input, repeats, dim),
    "meshgrid": lambda *tensors, indexing=None: ROWS["meshgrid"](*tensors, indexing=indexing or "ij"),
    "diag": lambda input, diagonal=0: paddle.diag(input, diagonal),
    "trace": lambda input: paddle.trace(input),
    "dot": lambda input, other: paddle.dot(input, other),
    "cdist": lambda x1, x2, p=2.0, compute_mode=None: paddle.cdist(x1, x2, p),
    "gather": lambda input, dim, index: ROWS["gather_elements"](input, dim, index),
    "take": lambda input, index: paddle.take(input, index),
    "scatter": _scatter("none"),
    "scatter_add": _scatter("add"),
    "index_add": lambda input, dim, index, source, *, alpha=1: paddle.index_add(input, index, dim, source * alpha),
    "where": _where,
    "sort": _sort,
    "argsort": lambda input, dim=-1, descending=False, stable=False: _sort(input, dim, descending)[1],
    "topk": lambda input, k, dim=-1, largest=True, sorted=True: paddle.topk(input, k, dim, largest),
    "kthvalue": lambda input, k, dim=-1, keepdim=False: paddle.kthvalue(input, k, dim, keepdim),
    "unique": lambda input, sorted=True, return_inverse=False, return_counts=False, dim=None: paddle.unique(
        input, False, return_inverse, return_counts, dim),
    "bincount": lambda input, weights=None, minlength=0: paddle.bincount(input, weights, minlength),
})  # fmt: skip
