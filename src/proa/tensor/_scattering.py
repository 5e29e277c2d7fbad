"""Copies of a tensor with some part replaced, or combined with new values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa._engine.core.checks import check_axis, check_same_dtype
from proa._engine.core.indexing import assigned, expanded
from proa._engine.core.operands import as_tensor
from proa._engine.core.primitive import composite
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives import lookup
from proa._engine.core.primitives.elementwise import astype, masked, where
from proa._engine.core.primitives.lookup import checked, flat_positions, require
from proa._engine.core.primitives.movement import positions, put_slice, reshaped, span, take_slice
from proa._engine.core.primitives.sorting import argsort
from proa._engine.core.tensor import Tensor, filled, scalar, wrap, zeros_like
from proa._engine.core.views import alias
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.arguments import Function, Ints, public
from proa.tensor._joining import stack
from proa.tensor._lookup import aligned, in_dtype_of
from proa.tensor._shapes import diagonal_steps, slices

__all__ = [
    "put_along_axis", "scatter_add", "scatter_reduce", "slice_scatter", "select_scatter", "diagonal_scatter",
    "fill_diagonal_tensor", "masked_scatter", "multiplex", "shard_index",
]  # fmt: skip

_COMBINERS: dict[str, Function] = {"mul": e.multiply, "amax": e.maximum, "amin": e.minimum}
_REDUCTIONS = {"multiply": "mul"} | {name: name for name in ("assign", "add", "mean", *_COMBINERS)}


def _added(old: Tensor, places: Tensor, new: Tensor, include_self: bool) -> Tensor:
    if not include_self:
        old = lookup.scatter(old, places, zeros_like(new), axis=0, add=False)
    return lookup.scatter(old, places, new, axis=0, add=True)


def _folded(combine: Function, old: Tensor, places: Tensor, new: Tensor, include_self: bool) -> Tensor:
    """Sorting brings the values for one place together. A running result over each group ends in its total."""
    order = argsort(places, axis=0, descending=False, count=None)
    places, new, size = lookup.take(places, order, axis=0), lookup.take(new, order, axis=0), new.size
    for distance in (1 << bit for bit in range(max(size - 1, 0).bit_length())):
        earlier, later = {0: span(0, size - distance)}, {0: span(distance, size)}
        is_same, own = take_slice(places, earlier) == take_slice(places, later), take_slice(new, later)
        neutral = scalar(1, own.dtype) if combine is e.multiply else own
        new = put_slice(new, later, combine(where(is_same, take_slice(new, earlier), neutral), own))
    if include_self:
        new = combine(lookup.take(old, places, axis=0), new)
    return lookup.scatter(old, places, new, axis=0, add=False)


def _extreme(combine: Function, old: Tensor, places: Tensor, new: Tensor, include_self: bool) -> Tensor:
    result = _folded(combine, wrap(old._value), places, wrap(new._value), include_self)
    if not result.dtype.is_float:
        return result
    # Equal extremes share the gradient evenly, through terms that are zero.
    wins = old == result, new == lookup.take(result, places, axis=0)
    zeros = [masked(won & x.isfinite(), x - wrap(x._value)) for won, x in zip(wins, (old, new))]
    counts = _added(astype(wins[0], old.dtype), places, astype(wins[1], old.dtype), include_self)
    return result + _added(zeros[0], places, zeros[1], include_self) / counts.clip(1)


@composite
def _put(x: Tensor, index: Tensor, values: Tensor, *, axis: int, reduce: str, include_self: bool) -> Tensor:
    places = reshaped(flat_positions(x.shape, index, axis), [index.size])
    old, new = reshaped(x, [x.size]), reshaped(expanded(values, tuple(index.shape)), [index.size])
    if reduce == "assign":
        result = lookup.scatter(old, places, new, axis=0, add=False)
    elif reduce in _COMBINERS:
        result = (_folded if reduce == "mul" else _extreme)(_COMBINERS[reduce], old, places, new, include_self)
    else:
        result = _added(old, places, new, include_self)
    if reduce == "mean":
        ones = [filled(Spec(z.shape, dtypes.int64), 1) for z in (old, new)]
        counts = _added(ones[0], places, ones[1], include_self)
        result = astype(result / counts if x.dtype.is_float else result // counts, x.dtype)
    return reshaped(result, x.shape)


@public
def put_along_axis(
    arr: Tensor,
    indices: Tensor,
    values: Any,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    """`arr` with `values` where `take_along_axis` would read them: put there, or combined by "add", "mul", "mean",
    "amax" or "amin", with what was there unless `include_self` is False.
    """
    if reduce not in _REDUCTIONS:
        raise ValueError(f"put_along_axis: reduce must be one of {', '.join(_REDUCTIONS)}, got {reduce!r}.")
    x, index, axis = aligned("put_along_axis", arr, indices, axis, broadcast)
    if x.shape != arr.shape:
        raise ShapeError(f"put_along_axis: indices of shape {indices.shape} do not broadcast into {arr.shape}.")
    values = in_dtype_of(x, values)
    if not broadcast and values.ndim == index.ndim and values.size != 1:
        values = values[tuple(map(slice, index.shape))]
    return _put(x, index, values, axis=axis, reduce=_REDUCTIONS[reduce], include_self=bool(include_self))


@public
def scatter_reduce(input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, include_self: bool = True) -> Any:
    """`put_along_axis` without broadcasting, by "sum", "prod", "mean", "amax" or "amin"."""
    reduce = {"sum": "add", "prod": "mul"}.get(reduce, reduce)
    return put_along_axis(input, index, src, dim, reduce, include_self, False)


@public
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`scatter_reduce` by "sum"."""
    return scatter_reduce(input, dim, index, src, "sum")


@public
def slice_scatter(x: Tensor, value: Tensor, axes: Ints, starts: Ints, ends: Ints, strides: Ints) -> Tensor:
    """`x` with `value` in the place of `strided_slice`."""
    return alias(assigned(x, slices("slice_scatter", x, axes, starts, ends, strides), value))


@public
def select_scatter(x: Tensor, values: Tensor, axis: int, index: int) -> Tensor:
    """`x` with `values` as its entry `index` along `axis`."""
    return alias(assigned(x, (*[slice(None)] * check_axis("select_scatter", axis, x.ndim), index), values))


@public
def diagonal_scatter(x: Tensor, y: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """`x` with `y` in the place of `diagonal`."""
    derive, put_back, _ = diagonal_steps(x, offset, axis1, axis2)
    line = derive(x)
    if y.shape != line.shape and not (y.ndim == 1 and y.shape == line.shape[-1:]):
        raise ShapeError(f"diagonal_scatter: expected values of shape {line.shape}, got {y.shape}.")
    return put_back(x, expanded(astype(y, x.dtype), line._value.spec.shape))


@public
def fill_diagonal_tensor(x: Tensor, y: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """`diagonal_scatter`."""
    return diagonal_scatter(x, y, offset, dim1, dim2)


@public
def masked_scatter(x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    """`x` with the elements of `value`, in turn, where `mask` holds."""
    check_same_dtype("masked_scatter", x._value.spec, value._value.spec)
    if mask.dtype is not dtypes.bool_:
        raise DTypeError(f"masked_scatter: the mask must be bool, got {mask._value.spec}.")
    mask = expanded(mask, x._value.spec.shape)
    turns = reshaped(mask.cumsum() - 1, x.shape)
    require("masked_scatter: the count of places left without a value,", ~mask | (turns < value.size))
    return where(mask, lookup.take(reshaped(value, [value.size]), turns, axis=0), x)


@public
def multiplex(inputs: Sequence[Tensor], index: Tensor) -> Tensor:
    """Row i of the input that entry i of `index` names."""
    stacked = stack(inputs)
    if stacked.ndim < 2 or index.shape[1:] not in ([], [1]) or index.size > stacked.shape[1]:
        raise ShapeError(f"multiplex: an index of shape {index.shape} does not fit inputs of {stacked.shape[1:]}.")
    count, rows, *rest = stacked.shape
    chosen = reshaped(checked("multiplex: index", index, count), [index.size])
    return lookup.take(reshaped(stacked, [count * rows, *rest]), chosen * rows + positions([index.size], 0), axis=0)


@public
def shard_index(input: Tensor, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1) -> Tensor:
    """Indices below `index_num` counted within one of `nshards` equal ranges; `ignore_value` for those outside it."""
    if not 0 <= shard_id < nshards:
        raise ValueError(f"shard_index: shard_id {shard_id} is out of range [0, {nshards}).")
    size = -(-index_num // nshards)
    local = checked("shard_index: index", as_tensor(input), index_num) - size * shard_id
    return astype(where((local >= 0) & (local < size), local, scalar(ignore_value, dtypes.int64)), input.dtype)
