"""Sorting, searching and counting."""

from __future__ import annotations

import math
from typing import Any

from proa import tensor as paddle
from proa._engine.core.primitives.movement import pad, positions, reshaped
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa.compat.mindspore._tensor import as_core
from proa.compat.mindspore.ops._reductions import typed
from proa.compat.mindspore.ops._table import before, define


def _sort(input_x: Core, axis: int = -1, descending: bool = False) -> tuple[Core, Core]:
    """The sorted values, and their indices in int32. Equal values keep their order."""
    index = paddle.argsort(input_x, axis, descending, stable=True)
    return paddle.take_along_axis(input_x, index, axis), typed(index, dtypes.int32)


def _topk(input: Core, k: Any, dim: int | None = None, largest: bool = True, sorted: bool = True) -> tuple[Core, Core]:
    """The `k` largest values along `dim`, or the last axis, always sorted, and their indices in int32."""
    values, index = paddle.topk(input, int(k), dim, largest)
    return values, typed(index, dtypes.int32)


def _unique(input: Core) -> tuple[Core, Core]:
    """The distinct values in the order in which they first come, and each element's index among them."""
    values, first, inverse = paddle.unique(paddle.flatten(input), True, True)
    order = paddle.argsort(first)
    index = reshaped(paddle.gather(paddle.argsort(order), inverse), input.shape)
    return paddle.gather(values, order), typed(index, dtypes.int64 if input.dtype is dtypes.int64 else dtypes.int32)


def _unique_with_pad(x: Core, pad_num: int) -> tuple[Core, Core]:
    """`unique`, with the values padded to the input's length."""
    values, index = _unique(x)
    return pad(values, [(0, x.size - values.size)], pad_num), index


def _unique_consecutive(input: Core, return_inverse: bool = False, return_counts: bool = False, dim: Any = None) -> Any:
    """One of each run of equal elements, and if asked each element's run and the runs' lengths."""
    return paddle.unique_consecutive(input, return_inverse, return_counts, dim)


def _median(input: Core, axis: int = -1, keepdims: bool = False) -> Any:
    """The lower middle value along `axis`, and its index."""
    return paddle.median(input, axis, keepdims, "min")


def _median_operator(
    x: Core, *, global_median: bool = False, axis: int = 0, keep_dims: bool = False, ignore_nan: bool = False
) -> Any:
    """The lower middle value along `axis`, or of all, and its index."""
    function = paddle.nanmedian if ignore_nan else paddle.median
    if not global_median:
        return function(x, axis, keep_dims, "min")
    middle = function(x.detach(), None, False, "min")
    if x.dtype.is_float:  # Equal elements share the gradient.
        middle = paddle.where(paddle.isnan(middle), middle, paddle.amax(paddle.where(x == middle, x, -math.inf)))
    return middle, as_core(0)


def _searchsorted(
    sorted_sequence: Core, values: Any, *, out_int32: bool = False, right: bool = False, side: Any = None,
    sorter: Any = None,
) -> Core:  # fmt: skip
    """Where each of `values` would go in the sequence."""
    return paddle.searchsorted(sorted_sequence, as_core(values), out_int32, right, side=side, sorter=sorter)


def _in_top_k(x1: Core, x2: Core, k: int) -> Core:
    """Whether fewer than `k` of each row's scores are above that of its target in `x2`."""
    score = paddle.take_along_axis(x1, reshaped(x2, [x2.size, 1]), 1)
    return (paddle.sum(x1 > score, 1) < k) & paddle.isfinite(paddle.flatten(score))


def _bincount(input: Core, weights: Core | None = None, minlength: int = 0) -> Core:
    """How often each integer comes, or the sum of its weights, in float32."""
    return typed(paddle.bincount(input, weights, minlength), dtypes.float32)


def _list_diff(x: Core, y: Core, *, out_idx: Any = dtypes.int32) -> tuple[Core, Core]:
    """The elements of `x` that are not in `y`, and their indices."""
    is_kept = ~paddle.isin(x, y)
    return paddle.masked_select(x, is_kept), typed(paddle.masked_select(positions(x.shape, 0), is_kept), out_idx)


def _histc(input: Core, bins: int = 100, min: float = 0.0, max: float = 0.0) -> Core:
    """The counts in `bins` equal parts of a range, by default that of the data."""
    return typed(paddle.histogram(input, bins, min, max), dtypes.int32 if before(2, 3) else input.dtype)


define({
    "Sort": lambda x, *, axis=-1, descending=False: _sort(x, axis, descending),
    "sort": _sort,
    "argsort": lambda input, axis=-1, descending=False: _sort(input, axis, descending)[1],
    "msort": lambda input: _sort(input, 0)[0],
    "TopK": lambda input_x, k, *, sorted=True: _topk(input_x, k),
    "topk": _topk,
    "top_k": lambda input_x, k, sorted=True: _topk(input_x, k),
    "InTopK": lambda x1, x2, *, k: _in_top_k(x1, x2, k),
    "intopk": _in_top_k,
    "NthElement": lambda input, n, *, reverse=False: _sort(input, -1, reverse)[0][..., int(n)],
    "median": _median,
    "Median": _median_operator,
    "nanmedian": lambda input, axis=-1, keepdims=False: paddle.nanmedian(input, axis, keepdims, "min"),
    "quantile": lambda input, q, axis=None, keepdims=False: paddle.quantile(input, q, axis, keepdims),
    "nanquantile": lambda input, q, axis=None, keepdims=False: paddle.nanquantile(input, q, axis, keepdims),
    "Unique unique": _unique,
    "UniqueWithPad unique_with_pad": _unique_with_pad,
    "unique_consecutive": _unique_consecutive,
    "UniqueConsecutive": lambda x, *, return_inverse=False, return_counts=False, dim=None: paddle.unique_consecutive(
        x, True, True, dim),
    "searchsorted": _searchsorted,
    "SearchSorted": lambda sorted_sequence, values, sorter=None, *, dtype=dtypes.int64, right=False: typed(
        _searchsorted(sorted_sequence, values, right=right, sorter=sorter), dtype),
    "LowerBound": lambda x, values, *, out_type=dtypes.int32: typed(_searchsorted(x, values), out_type),
    "UpperBound": lambda x, values, *, out_type=dtypes.int32: typed(_searchsorted(x, values, right=True), out_type),
    "bucketize": lambda input, boundaries, *, right=False: paddle.bucketize(input, as_core(boundaries), True, right),
    "Bucketize": lambda input, *, boundaries: paddle.bucketize(input, as_core(boundaries), True, True),
    "bincount": _bincount,
    "Bincount": lambda array, size, weights: paddle.bincount(array, weights, int(size))[: int(size)],
    "histc": _histc,
    "Histogram": lambda x, *, bins=100, min=0.0, max=0.0: _histc(x, bins, min, max),
    "ListDiff": _list_diff,
    "NonZero argwhere": lambda input: paddle.nonzero(input),
    "nonzero": lambda input, as_tuple=False: paddle.unbind(paddle.nonzero(input), 1) if as_tuple
    else paddle.nonzero(input),
})  # fmt: skip
