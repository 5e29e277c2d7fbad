"""Functions that put elements in order. Sorting is always stable, and NaN counts as the largest value."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from proa._engine import release
from proa._engine.core.checks import check_axis
from proa._engine.core.operands import promoted
from proa._engine.core.primitive import composite
from proa._engine.core.primitives import sorting
from proa._engine.core.primitives.elementwise import astype, masked, where, widened
from proa._engine.core.primitives.lookup import take_along
from proa._engine.core.primitives.movement import reshaped, span, take_slice
from proa._engine.core.tensor import Tensor, filled, from_array, read, scalar, wrap
from proa._engine.core.views import alias
from proa._engine.ir import dtypes
from proa._engine.ir.errors import RangeError, ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.arguments import ints, public
from proa.tensor._reductions import index_dtype

__all__ = ["argsort", "sort", "topk", "kthvalue", "median", "searchsorted", "bucketize", "unique", "unique_consecutive"]


class Ranked(NamedTuple):
    """Elements, and the indices that they were found at."""

    values: Tensor
    indices: Tensor


@public
def argsort(x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The indices that put `x` in order along `axis`."""
    axis = check_axis("argsort", axis, x.ndim)
    if not x.ndim:
        return scalar(0, dtypes.int64)
    return sorting.argsort(x, axis=axis, descending=bool(descending), count=None)


@public
def sort(x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """`x` in order along `axis`."""
    axis = check_axis("sort", axis, x.ndim)
    return take_along(x, argsort(x, axis, descending), axis) if x.ndim else alias(x)


def _ranks(name: str, x: Tensor, k: Any, axis: Any, *, descending: bool, only_last: bool) -> tuple[Ranked, int]:
    axis, (k,) = check_axis(name, -1 if axis is None else axis, x.ndim), ints(name, k)
    size = x.shape[axis] if x.ndim else 1
    if not only_last <= k <= size:
        raise RangeError(f"{name}: k={k} is out of range [{int(only_last)}, {size}] for axis {axis} of {x.shape}.")
    if not x.ndim:
        return Ranked(alias(x), scalar(0, dtypes.int64)), axis
    indices = sorting.argsort(x, axis=axis, descending=bool(descending), count=k)
    indices = take_slice(indices, {axis: span(k - 1, k)}) if only_last else indices
    return Ranked(take_along(x, indices, axis), indices), axis


@public
def topk(x: Tensor, k: Any, axis: int | None = None, largest: bool = True, sorted: bool = True) -> Ranked:
    """The `k` largest or smallest elements along `axis`, by default the last, in order, and their indices."""
    return _ranks("topk", x, k, axis, descending=largest, only_last=False)[0]


@public
def kthvalue(x: Tensor, k: int, axis: int | None = None, keepdim: bool = False) -> Ranked:
    """The k-th smallest element along `axis`, counting from 1, and its index."""
    result, axis = _ranks("kthvalue", x, k, axis, descending=False, only_last=True)
    return result if keepdim else Ranked(*(part.squeeze(axis) for part in result))


def shared_by_equals(middle: Tensor, line: Tensor, axis: int, is_one_value: Tensor) -> Tensor:
    """`middle`. From Paddle 3.2 on, where it `is_one_value` of `line`, all that equal it share its gradient."""
    if line.stop_gradient or release.of("paddle") < (3, 2):
        return middle
    equals = line == middle
    zeros = masked(equals, line - wrap(line._value)).sum(axis, keepdim=True)
    shared = wrap(middle._value) + zeros / equals.sum(axis, keepdim=True).clip(1)
    return where(is_one_value & middle.isfinite(), shared, middle)


@public
def median(x: Tensor, axis: int | None = None, keepdim: bool = False, mode: str = "avg") -> Any:
    """The middle element, or NaN if there is one. Of two, "avg" gives their mean as a float, and "min" the lower,
    with its index if `axis` is given.
    """
    if mode not in ("avg", "min"):
        raise ValueError(f"median: mode must be 'avg' or 'min', got {mode!r}.")
    index = 0 if axis is None else check_axis("median", axis, x.ndim)
    line = reshaped(x, [x.size]) if axis is None or not x.ndim else x
    size, order = line.shape[index], argsort(line, index)
    if not size:
        raise ShapeError(f"median: shape {x.shape} holds no elements to choose from.")
    middle = [take_slice(order, {index: span(at, at + 1)}) for at in ((size - 1) // 2, size // 2)]
    is_nan = line != line
    first_nan = astype(is_nan, dtypes.int32).argmax(index, keepdim=True)
    places = [where(take_along(is_nan, first_nan, index), first_nan, place) for place in middle]
    values, upper = (take_along(line, place, index) for place in places)
    is_one_value = values == (upper if mode == "avg" else values)
    if mode == "avg":
        dtype = x.dtype if x.dtype.is_float else dtypes.float32
        values = astype(widened(astype(values, dtype)) * 0.5 + widened(astype(upper, dtype)) * 0.5, dtype)
    if mode == "avg" or axis is None:
        values = shared_by_equals(values, line, index, is_one_value)
    gone = range(x.ndim) if axis is None else [index]
    shape = [1 if a in gone else n for a, n in enumerate(x.shape) if keepdim or a not in gone]
    values = reshaped(values, shape)
    return Ranked(values, reshaped(places[0], shape)) if mode == "min" and axis is not None else values


@composite
def _searchsorted(edges: Tensor, values: Tensor, *, right: bool) -> Tensor:
    if not edges.ndim or (edges.ndim > 1 and edges.shape[:-1] != values.shape[:-1]):
        raise ShapeError(f"searchsorted: shapes {edges.shape} and {values.shape} must agree on all but the last axis.")
    size, rows = edges.shape[-1], math.prod(edges.shape[:-1])
    edges, sought = reshaped(edges, [rows, size]), reshaped(values, [rows, values.size // max(rows, 1)])
    count = filled(Spec(sought.shape, dtypes.int64), 0)
    for bit in reversed(range(size.bit_length())):
        more = count + (1 << bit)
        edge = take_along(edges, more.minimum(size) - 1, 1)
        is_before = (edge <= sought if right else edge < sought) | (sought != sought)
        count = where(is_before & (more <= size), more, count)
    return reshaped(count, values.shape)


@public
def searchsorted(
    sorted_sequence: Tensor,
    values: Tensor,
    out_int32: bool = False,
    right: bool = False,
    *,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each of `values` would be inserted to keep the last axis sorted: before its equals, or after them.

    `side="right"` means `right=True`. `sorter` holds the indices that sort a sequence which is not in order.
    """
    if side not in (None, "left", "right") or (side == "left" and right):
        raise ValueError(f"searchsorted: side must be 'left' or 'right' and agree with right={right}, got {side!r}.")
    edges = sorted_sequence if sorter is None else sorted_sequence.take_along_axis(sorter, -1)
    places = _searchsorted(*promoted(edges, values), right=bool(right) or side == "right")
    return astype(places, dtypes.int32 if out_int32 else dtypes.int64)


@public
def bucketize(x: Tensor, sorted_sequence: Tensor, out_int32: bool = False, right: bool = False) -> Tensor:
    """`searchsorted` with its first two arguments swapped."""
    return searchsorted(sorted_sequence, x, out_int32, right)


def _entries(name: str, x: Tensor, axis: int | None) -> tuple[np.ndarray, int]:
    array = read(x)
    array = array.astype(np.float32) if x.dtype.is_half else array
    return (array.ravel(), 0) if axis is None or not x.ndim else (array, check_axis(name, axis, x.ndim))


def _with_extras(name: str, x: Tensor, values: np.ndarray, extras: list[tuple[bool, np.ndarray]], dtype: Any) -> Any:
    result, index_type = from_array(values.astype(x.dtype.numpy)), index_dtype(name, dtype).numpy
    wanted = [from_array(array.ravel().astype(index_type)) for is_wanted, array in extras if is_wanted]
    return (result, *wanted) if wanted else result


@public
def unique(
    x: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: Any = "int64",
    sorted: bool = True,
) -> Any:
    """The distinct elements, or entries along `axis`, in order. On request also where each first occurs, which
    of them each original is, and how often each occurs.
    """
    array, index = _entries("unique", x, axis)
    values, *extras = np.unique(array, True, True, True, None if array.ndim == 1 else index, equal_nan=False)
    return _with_extras("unique", x, values, list(zip((return_index, return_inverse, return_counts), extras)), dtype)


@public
def unique_consecutive(
    x: Tensor, return_inverse: bool = False, return_counts: bool = False, axis: int | None = None, dtype: Any = "int64"
) -> Any:
    """One element, or entry along `axis`, from each run of equal ones; on request each original's run, and lengths."""
    array, index = _entries("unique_consecutive", x, axis)
    rows = np.moveaxis(array, index, 0)
    starts = np.ones(len(rows), bool)
    starts[1:] = (rows[1:] != rows[:-1]).any(tuple(range(1, rows.ndim)))
    runs = np.cumsum(starts) - 1
    extras = [(return_inverse, runs), (return_counts, np.bincount(runs))]
    return _with_extras("unique_consecutive", x, np.compress(starts, array, index), extras, dtype)
