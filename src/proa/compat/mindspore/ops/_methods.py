"""The methods of `Tensor`. Where a release changed a method, its keywords or the release decide which is meant."""

from __future__ import annotations

from typing import Any

from proa import tensor as paddle
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.views import alias
from proa._engine.ir import dtypes
from proa.compat.mindspore._compiled import compiled
from proa.compat.mindspore._sparse import to_coo
from proa.compat.mindspore._tensor import Function, Tensor, as_core, attach, core_dtype, same, shell
from proa.compat.mindspore.ops import _arrays, _indexing
from proa.compat.mindspore.ops._creation import fill
from proa.compat.mindspore.ops._reductions import first_max, first_min, typed
from proa.compat.mindspore.ops._table import DEFINED, ROWS, before, operator_function

_SAME_AS_FUNCTIONS = """
abs absolute acos acosh add addbmm addcdiv addcmul addmm addmv addr adjoint all amax amin aminmax angle any
approximate_equal arccos arccosh arcsin arcsinh arctan arctan2 arctanh argwhere asin asinh atan atan2 atanh baddbmm
bincount bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor bmm broadcast_to ceil
cholesky cholesky_inverse cholesky_solve chunk col2im conj copysign cos cosh cov cross cummax cummin cumprod
deg2rad det diag diagflat diagonal_scatter diff digamma div divide dot dsplit eigvals eq equal erf erfc erfinv exp
expand_as expand_dims expm1 fills flip fliplr flipud float_power floor floor_divide fmax fmin fmod fold frac
gather_elements gather_nd gcd ge ger greater greater_equal gt hardshrink heaviside histc hsplit hypot i0 igamma igammac
imag index_fill index_select inner inplace_update inv inverse invert is_complex is_floating_point isclose isfinite isinf
isnan isneginf isposinf isreal lcm ldexp le lerp less less_equal lgamma log log10 log1p log2 log_matrix_determinant
logaddexp logaddexp2 logcumsumexp logdet logical_and logical_not logical_or logical_xor logit logsumexp lstsq lt
lu_solve masked_fill masked_scatter masked_select matmul matrix_determinant matrix_power maximum mean median minimum mm
moveaxis movedim msort mul multinomial multiply mvlgamma nan_to_num nanmean nanmedian nanquantile nansum narrow ne neg
negative nextafter nonzero norm not_equal numel orgqr ormqr outer positive pow prod quantile rad2deg random_categorical
ravel real reciprocal remainder renorm repeat_interleave reshape_as reverse reverse_sequence roll rot90 round rsqrt
scatter select_scatter sgn sigmoid sign signbit sin sinc sinh slice_scatter slogdet soft_shrink softmax split sqrt
square squeeze sub subtract svd swapaxes swapdims t tan tanh tensor_split top_k topk tril triu true_divide trunc unbind
unfold unique_consecutive unique_with_pad unsorted_segment_max unsorted_segment_min unsorted_segment_prod unsqueeze
view_as vsplit xdivy xlogy
"""
_IN_PLACE = """
add addmm clamp div erfinv exp floor floor_divide index_add index_fill index_put log masked_fill masked_scatter mul
remainder scatter scatter_add sigmoid sign sub tanh fill fill_diagonal
"""
_CASTS = {
    "bool": "bool", "byte": "uint8", "short": "int16", "int": "int32", "long": "int64", "half": "float16",
    "bfloat16": "bfloat16", "float": "float32", "double": "float64",
}  # fmt: skip


def _is_recent() -> bool:
    """Whether the release reads positional arguments as PyTorch does, where both readings fit."""
    return not before(2, 5)


def _is_like_torch() -> bool:
    """`_is_recent`, for the methods that have kept their old reading in compiled code."""
    return compiled.call is None and _is_recent()


def _spread(sizes: tuple[Any, ...]) -> Any:
    """Sizes or axes that may have come one by one."""
    return sizes[0] if len(sizes) == 1 and isinstance(sizes[0], tuple | list | None) else sizes


def _permute(x: Core, *axes: Any) -> Core:
    """The axes in the given order, or reversed."""
    return paddle.transpose(x, _spread(axes) or list(range(x.ndim))[::-1])


def _transpose(x: Core, *axes: Any, dim0: Any = None, dim1: Any = None) -> Core:
    """The axes in the given order, or with two of them swapped."""
    axes = (*axes, *[axis for axis in (dim0, dim1) if axis is not None])
    is_swap = len(axes) == 2 and (x.ndim != 2 or dim1 is not None or _is_like_torch())
    return paddle.swapaxes(x, *axes) if is_swap else _permute(x, *axes)


def _astype(x: Tensor, dtype: Any, copy: bool = True) -> Tensor:
    """The elements in `dtype`."""
    source = x if x._tensor is x._stored() and not before(2, 2) else x._stored()
    return Tensor(source, dtype) if copy or x.dtype is not dtype or x._unsigned else x


def _to(x: Tensor, dtype: Any = None, *rest: Any, device: Any = None, non_blocking: bool = False) -> Tensor:
    """The elements in `dtype`, or in that of a tensor. A device changes nothing."""
    if isinstance(dtype, str) and dtype.partition(":")[0] in ("CPU", "GPU", "Ascend"):
        dtype = next((each for each in rest if not isinstance(each, bool)), None)
    return x if dtype is None else _astype(x, dtype.dtype if isinstance(dtype, Tensor) else dtype, False)


def _sum(x: Core, axis: Any = None, dtype: Any = None, keepdims: bool = False, initial: Any = None) -> Core:
    """The sum along `axis`, or of all. A bool in second place is `keepdims`."""
    if isinstance(dtype, bool):
        dtype, keepdims = None, dtype
    if dtype is None and before(2, 3) and not x.dtype.is_float and x.dtype is not dtypes.int64:
        dtype = dtypes.int32
    total = paddle.sum(x, axis, dtype, keepdims)
    return total if initial is None else total + initial


def _cumsum(input: Core, axis: Any = None, dtype: Any = None) -> Core:
    """The running sum, of integers in at least 32 bits."""
    is_narrow = not input.dtype.is_float and input.dtype.itemsize < 4
    return ROWS["cumsum"](input, axis, dtype or (dtypes.int32 if is_narrow else None))


def _extreme(name: str) -> Function:
    def call(
        x: Core, axis: Any = ..., keepdims: Any = None, *, dim: Any = None, keepdim: Any = None,
        return_indices: bool = False, **limits: Any,
    ) -> Any:  # fmt: skip
        """The extreme along `axis`. Its index follows with `dim` or `return_indices`."""
        keep, axis = bool(keepdims or keepdim), dim if axis is ... else axis
        if dim is None and not return_indices:
            return (first_max if name == "max" else first_min)(x, axis, keep, **limits)
        return ROWS[name](x, axis, keep, **limits)

    method = operator_function(name, call)

    def choose(x: Tensor, *args: Any, **kwargs: Any) -> Any:
        is_new = _is_like_torch() or (_is_recent() and "keepdim" in kwargs)
        if args and type(args[0]) is int and is_new and not kwargs.keys() - {"keepdim"}:
            kwargs["return_indices"] = True
        return method(x, *args, **kwargs)

    choose.__doc__ = call.__doc__
    return choose


def _spread_method(function: Function) -> Function:
    def call(
        x: Core, axis: Any = None, ddof: Any = None, keepdims: Any = None, *, dim: Any = ..., correction: Any = None,
        keepdim: Any = None,
    ) -> Core:  # fmt: skip
        """The divisor is the count less `ddof`, 0 by default, or with `dim` less `correction`, 1 by default."""
        is_new = dim is not ... or keepdim is not None
        lost = next(each for each in (ddof, correction, int(is_new)) if each is not None)
        return function(x, axis if dim is ... else dim, lost, bool(keepdims or keepdim))

    return call


def _repeat(x: Core, *counts: Any, repeats: Any = None, axis: Any = ...) -> Core:
    """Each element repeated along `axis`, or in recent releases the whole tensor tiled by a count for each axis."""
    counts = counts if repeats is None else (repeats, *counts)
    tiles = _spread(counts)
    if axis is ... and _is_recent() and len(tiles) >= x.ndim and all(type(each) is int and each > 0 for each in tiles):
        return paddle.tile(x, tiles)
    return _arrays.repeat(x, *counts, **{} if axis is ... else {"axis": axis})


def _flatten(x: Core, *args: Any, **kwargs: Any) -> Core:
    """The axes from `start_dim`, 0 by default, to `end_dim` as one."""
    names = ("order",) if args and isinstance(args[0], str) else ("start_dim", "end_dim")
    return _arrays.flatten(x, **{"start_dim": 0, **dict(zip(names, args)), **kwargs})


def _gather(x: Core, *args: Any, **kwargs: Any) -> Core:
    """`gather(dim, index)` picks elements, and `gather(input_indices, axis)` slices."""
    is_elements = "dim" in kwargs or (
        args and type(args[0]) is int and ("index" in kwargs or isinstance(args[-1], Core))
    )
    return ROWS["gather_elements" if is_elements else "gather"](x, *args, **kwargs)


def _scatter_add(x: Core, *args: Any, **kwargs: Any) -> Core:
    """`scatter_add(dim, index, src)` by elements, or `scatter_add(indices, updates)` by coordinates."""
    if len(args) + len(kwargs) == 2:
        return ROWS["tensor_scatter_add"](x, *args, **kwargs)
    given = dict(zip(("dim", "index", "src"), args), **kwargs)
    return _indexing.scatter_elements(x, given["index"], given["src"], given["dim"], "add")


def _select(x: Core, condition: Any, y: Any) -> Core:
    """`select(condition, y)` chooses elements, and `select(dim, index)` one slice."""
    return paddle.moveaxis(x, condition, 0)[y] if type(condition) is int else ROWS["select"](condition, x, y)


def take(x: Core, indices: Any, axis: int | None = None, mode: str = "clip") -> Core:
    """The slices along `axis`, or the elements, at `indices`. Those out of range are clipped, wrapped or refused."""
    x, axis = (paddle.flatten(x), 0) if axis is None else (x, axis)
    index, size = as_core(indices), x.shape[axis]
    if mode not in ("clip", "wrap", "raise"):
        raise ValueError(f"take: mode must be 'clip', 'wrap' or 'raise', got {mode!r}.")
    index = paddle.clip(index, 0, size - 1) if mode == "clip" else index % size if mode == "wrap" else index
    return _indexing.gather(x, index, axis)


def _sort(x: Core, axis: int = -1, descending: bool = False, stable: bool = False) -> Any:
    """The sorted values and their indices. The sort is always stable."""
    return ROWS["sort"](x, axis, descending)


def _in_place(name: str) -> Function:
    method = getattr(Tensor, name)

    def call(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return _written(x, method(x, *args, **kwargs)._tensor)

    call.__doc__ = f"`{name}` in place."
    return call


def _written(x: Tensor, new: Core) -> Tensor:
    x._write(e.astype(paddle.broadcast_to(new, x.shape), x._stored().dtype))
    return x


def _drawn(x: Tensor, name: str, scale: Any, shift: Any) -> Tensor:
    return _written(x, ROWS[name](x.shape) * scale + shift)


def _itemset(x: Tensor, *args: Any) -> Tensor:
    """A copy with one element set, by its index or its position."""
    *index, value = args
    changed = x.copy() if index and isinstance(index[0], tuple) else x.ravel().copy()
    changed[index[0] if index else 0] = value
    return changed.reshape(x.shape)


def _resize(x: Core, *new_shape: Any) -> Core:
    """The elements in order, cut off or followed by zeros to fill `new_shape`."""
    flat, blank = paddle.flatten(x), fill(x.dtype, _spread(new_shape), 0)
    return _arrays.reshape(_arrays.padded(flat, [(0, blank.size - flat.size)]), blank.shape)


def _cast_to(name: str) -> Function:
    return lambda x: _astype(x, name)


_TRANSLATED: dict[str, Function] = {
    "reshape view": lambda x, *shape: _arrays.reshape(x, _spread(shape)),
    "expand": lambda x, *size: ROWS["broadcast_to"](x, size[0] if isinstance(size[0], Core) else _spread(size)),
    "tile": lambda x, *dims: paddle.tile(x, _spread(dims)),
    "transpose": _transpose,
    "permute": _permute,
    "flatten": _flatten,
    "resize": _resize,
    "copy clone": lambda x: alias(x),
    "value": lambda x: same(x),
    "contiguous": lambda x: same(x) if x.is_contiguous() else alias(x),
    "detach": lambda x: same(x, stops_gradient=True),
    "sum": _sum,
    "cumsum": _cumsum,
    "sum_to_size": lambda x, *size: paddle.reduce_as(x, fill(x.dtype, _spread(size), 0)),
    "std": _spread_method(ROWS["std"]),
    "var": _spread_method(ROWS["var"]),
    "ptp": lambda x, axis=None, keepdims=False: x.amax(axis, keepdims) - x.amin(axis, keepdims),
    "argmax": ROWS["argmax"],
    "argmin": ROWS["argmin"],
    "argmax_with_value": lambda x, axis=0, keep_dims=False: ROWS["max"](x, axis, keep_dims),
    "argmin_with_value": lambda x, axis=0, keep_dims=False: ROWS["min"](x, axis, keep_dims),
    "count_nonzero": lambda x, axis=None, keep_dims=False, dtype=dtypes.int32: ROWS["count_nonzero"](
        x, axis, keep_dims, dtype),
    "sort": _sort,
    "argsort": lambda x, axis=-1, descending=False, stable=False: _sort(x, axis, descending)[1],
    "searchsorted": lambda x, v, side="left", sorter=None: ROWS["searchsorted"](x, v, side=side, sorter=sorter),
    "unique": lambda x, sorted=True, return_inverse=False, return_counts=False, dim=None: paddle.unique(
        x, False, return_inverse, return_counts, dim),
    "clip clamp": lambda x, min=None, max=None, dtype=None: typed(ROWS["clamp"](x, min, max), dtype),
    "allclose": lambda x, other, rtol=1e-5, atol=1e-8, equal_nan=False: bool(
        ROWS["isclose"](x, other, rtol, atol, equal_nan).all()),
    "repeat": _repeat,
    "gather": _gather,
    "take": take,
    "select": _select,
    "where": lambda x, condition, y: ROWS["select"](condition, x, y),
    "scatter_add": _scatter_add,
    "index_add": lambda x, dim, index, source, *, alpha=1: paddle.index_add(x, index, dim, source * alpha),
    "index_put": lambda x, indices, values, accumulate=False: paddle.index_put(x, indices, values, accumulate),
    "diagonal": lambda x, offset=0, axis1=0, axis2=1: paddle.diagonal(x, offset, axis1, axis2),
    "trace": lambda x, offset=0, axis1=0, axis2=1, dtype=None: typed(
        paddle.trace(x, offset, axis1, axis2), dtype or x.dtype),
    "fill": lambda x, value: fill(x.dtype, x.shape, value),
    "fill_diagonal": _indexing._fill_diagonal,
    "new_zeros new_empty": lambda x, size, dtype=None: fill(dtype or x.dtype, size, 0),
    "new_ones": lambda x, size, dtype=None: fill(dtype or x.dtype, size, 1),
    "new_full": lambda x, size, fill_value, dtype=None: fill(dtype or x.dtype, size, fill_value),
    "dim ndimension": lambda x: x.ndim,
    "nelement": lambda x: x.size,
    "is_signed": lambda x: x.dtype not in (dtypes.bool_, dtypes.uint8),
    "is_contiguous": lambda x: True,
    "type_as": lambda x, other: typed(x, core_dtype(other.dtype)),
}  # fmt: skip
_PROPERTIES: dict[str, Function] = {
    "T": _permute, "mT": paddle.matrix_transpose, "H mH": ROWS["adjoint"],
    "data": lambda x: same(x, stops_gradient=True),
}  # fmt: skip

attach({name: DEFINED[name] for name in _SAME_AS_FUNCTIONS.split()})
attach({f"scatter_{how}": DEFINED[f"tensor_scatter_{how}"] for how in ("sub", "mul", "div", "max", "min")})
attach({names: operator_function(names.split()[0], function) for names, function in _TRANSLATED.items()})
attach({names: property(operator_function(names, function)) for names, function in _PROPERTIES.items()})
attach({name: _cast_to(dtype) for name, dtype in _CASTS.items()})
attach({f"{name}_": _in_place(name) for name in _IN_PLACE.split()})
attach({
    "astype": _astype,
    "index": lambda x, indices: x[tuple(indices)],
    "to": _to,
    "type": lambda x, dtype=None: str(x.dtype) if dtype is None else _astype(x, dtype),
    "move_to": lambda x, to, blocking=True: shell(alias(x._tensor)),
    "max": _extreme("max"),
    "min": _extreme("min"),
    "itemset": _itemset,
    "to_coo": to_coo,
    "to_csr": lambda x: to_coo(x).to_csr(),
    "flush_from_cache": lambda x: None,
    "set_dtype": lambda x, dtype: x.assign_value(_astype(x, dtype)).dtype,
    "zero_": lambda x: x.fill_(0),
    "copy_": lambda x, src, non_blocking=False: _written(x, as_core(src)),
    "uniform_": lambda x, from_=0, to=1: _drawn(x, "rand", to - from_, from_),
    "normal_": lambda x, mean=0, std=1: _drawn(x, "randn", std, mean),
})  # fmt: skip
