"""Gathering and scattering by tensors of indices."""

from __future__ import annotations

import math
from typing import Any

from proa import tensor as paddle
from proa._engine.core.checks import check_axis
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.lookup import checked, scatter, take
from proa._engine.core.primitives.movement import positions, reshaped
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.arguments import ints
from proa.compat.mindspore._tensor import Function, Tensor, as_core, inner, shell
from proa.compat.mindspore.ops._creation import fill
from proa.compat.mindspore.ops._state import assign
from proa.compat.mindspore.ops._table import define


def gather(input_params: Core, input_indices: Any, axis: Any, batch_dims: int = 0) -> Core:
    """The slices along `axis` at the indices, whose shape replaces that axis. Both share `batch_dims` first axes."""
    axis, shape = check_axis("gather", int(axis), input_params.ndim), input_params.shape
    index = checked("gather: index", as_core(input_indices), shape[axis], from_end=True)
    if not batch_dims:
        return take(input_params, index, axis=axis)
    batch_dims += index.ndim * (batch_dims < 0)
    if batch_dims > axis or shape[:batch_dims] != index.shape[:batch_dims]:
        raise ShapeError(f"gather: {shape} and indices {index.shape} share no {batch_dims} axes before axis {axis}.")
    rows = math.prod(shape[:axis])
    starts = reshaped(paddle.arange(rows), shape[:axis] + [1] * (index.ndim - batch_dims)) * shape[axis]
    index = reshaped(index, shape[:batch_dims] + [1] * (axis - batch_dims) + index.shape[batch_dims:])
    return take(reshaped(input_params, [rows * shape[axis], *shape[axis + 1 :]]), starts + index, axis=0)


def _gather_elements(input: Core, dim: Any, index: Core) -> Core:
    """For each element of `index`, that of `input` at its place but with that index along `dim`."""
    dim = check_axis("gather_elements", int(dim), input.ndim)
    return paddle.take_along_axis(
        input, checked("gather_elements: index", index, input.shape[dim], from_end=True), dim, False
    )


def _embedding_lookup(input_params: Core, input_indices: Core, offset: int = 0) -> Core:
    """The rows at `input_indices - offset`, and zeros for those out of range."""
    index = e.astype(input_indices, dtypes.int64) - offset
    is_inside = (index >= 0) & (index < len(input_params))
    rows = take(input_params, e.masked(is_inside, index), axis=0)
    return e.masked(reshaped(is_inside, index.shape + [1] * (input_params.ndim - 1)), rows)


def combined(x: Core, rows: Core, parts: Core, how: str) -> Core:
    """`x` with `parts` [K, ...] combined, in order, into its `rows` [K], which have been checked."""
    if how in ("update", "add", "sub"):
        return scatter(x, rows, -parts if how == "sub" else parts, axis=0, add=how != "update")
    index = paddle.broadcast_to(reshaped(rows, [rows.size] + [1] * (x.ndim - 1)), parts.shape)
    if how == "div":
        divisors = paddle.scatter_reduce(paddle.ones_like(x), 0, index, parts, "prod")
        return paddle.divide(x, divisors, rounding_mode=None if x.dtype.is_float else "trunc")
    return paddle.scatter_reduce(x, 0, index, parts, {"mul": "prod", "max": "amax", "min": "amin"}[how])


def _parts(updates: Any, leading: list[int], x: Core) -> Core:
    parts, shape = as_core(updates, x.dtype), leading + x.shape[1:]
    if parts.shape != shape and parts.size != 1:
        raise ShapeError(f"scatter: expected updates of shape {shape}, got {parts.shape}.")
    parts = parts if parts.shape == shape else paddle.broadcast_to(reshaped(parts, ()), shape)
    return reshaped(parts, [math.prod(leading), *x.shape[1:]])


def _by_rows(how: str) -> Function:
    def call(input_x: Core, indices: Any, updates: Any) -> Core:
        rows = checked("scatter: index", as_core(indices), len(input_x))
        return combined(input_x, paddle.flatten(rows), _parts(updates, rows.shape, input_x), how)

    return call


def _by_coordinates(how: str) -> Function:
    def call(input_x: Core, indices: Core, updates: Any) -> Core:
        depth, shape = indices.shape[-1], input_x.shape
        if depth > len(shape):
            raise ShapeError(f"scatter: indices {indices.shape} have more coordinates than {shape} has axes.")
        rows: Any = 0
        for column, size in zip(paddle.unbind(indices, -1), shape):
            rows = rows * size + checked("scatter: index", column, size)
        x = reshaped(input_x, [math.prod(shape[:depth]), *shape[depth:]])
        return reshaped(combined(x, paddle.flatten(rows), _parts(updates, rows.shape, x), how), shape)

    return call


def _in_place(function: Function) -> Function:
    """The result is written to the first argument, which is training state."""

    def call(input_x: Tensor, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
        return assign(input_x, shell(function(input_x._stored(), inner(indices), inner(updates))))

    return call


def _locking(function: Function) -> Function:
    return lambda input_x, indices, updates, *, use_locking=False: function(input_x, indices, updates)


def scatter_elements(input_x: Core, indices: Core, updates: Any, axis: int = 0, reduction: str = "none") -> Core:
    """The inverse of `gather_elements`: `updates` replace the elements, or with "add" are added to them."""
    how = {"none": "assign", "add": "add"}.get(reduction)
    if how is None:
        raise ValueError(f"scatter: reduction must be 'none' or 'add', got {reduction!r}.")
    index = checked("scatter: index", indices, input_x.shape[check_axis("scatter", axis, input_x.ndim)], from_end=True)
    parts = updates if isinstance(updates, Core) and updates.ndim else fill(input_x.dtype, index.shape, updates)
    return paddle.put_along_axis(input_x, index, parts, axis, how, broadcast=False)


def _segments(how: str, *, is_sorted: bool = False) -> Function:
    def call(input_x: Core, segment_ids: Core, num_segments: Any = None) -> Core:
        """The rows with each id, combined. Those with a negative id are dropped."""
        count = int(segment_ids.max()) + 1 if num_segments is None else int(num_segments)
        ids = paddle.flatten(e.astype(segment_ids, dtypes.int64))
        rows = checked("segment id", paddle.clip(ids, -1) + 1, count + 1)
        shape, limits = [count + 1, *input_x.shape[segment_ids.ndim :]], _limits(input_x.dtype)
        start = fill(input_x.dtype, shape, {"mul": 1, "max": limits.min, "min": limits.max}.get(how, 0))
        y = combined(start, rows, reshaped(input_x, [ids.size, *shape[1:]]), "add" if how == "mean" else how)
        if is_sorted and how in ("mean", "max", "min"):
            sizes = reshaped(paddle.bincount(rows, None, count + 1), [count + 1] + [1] * (y.ndim - 1))
            y = e.astype(y / paddle.clip(sizes, 1), y.dtype) if how == "mean" else e.masked(sizes > 0, y)
        return y[1:]

    return call


def _limits(dtype: Any) -> Any:
    return paddle.finfo(dtype) if dtype.is_float else paddle.iinfo(dtype)


def _index_add(
    x: Tensor, indices: Any, y: Any, axis: int, use_lock: bool = True, check_index_bound: bool = True
) -> Any:
    """Add `y` to the slices of `x` along `axis` at `indices`, in place."""
    return assign(x, shell(paddle.index_add(x._stored(), as_core(indices), axis, as_core(y))))


def _slice_scatter(input: Core, src: Core, axis: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Core:
    """`input` with `src` in place of a slice along `axis`."""
    return paddle.slice_scatter(input, src, [axis], [start or 0], [input.shape[axis] if end is None else end], [step])


def _unravel_index(indices: Core, dims: Any) -> Core:
    """The coordinates, along a new first axis, of positions in the shape `dims`."""
    sizes = ints("UnravelIndex", dims)
    flat = checked("UnravelIndex: index", indices, math.prod(sizes))
    columns = [flat // math.prod(sizes[axis + 1 :]) % size for axis, size in enumerate(sizes)]
    return e.astype(paddle.stack(columns), indices.dtype)


def _fill_diagonal(input_x: Core, fill_value: Any, wrap: bool = False) -> Core:
    """`fill_value` on the main diagonal, which with `wrap` begins again in a tall matrix."""
    first, *others = (positions(input_x.shape, axis) for axis in range(input_x.ndim))
    first = first % (input_x.shape[1] + 1) if wrap else first
    is_on = paddle.stack(paddle.broadcast_tensors([first == other for other in others])).all(0)
    return paddle.where(is_on, as_core(fill_value, input_x.dtype), input_x)


def _sparse_to_dense(indices: Core, values: Core, shape: Any) -> Core:
    return _by_coordinates("add")(fill(values.dtype, shape, 0), indices, values)


def _rows_at(indices: Any) -> Core:
    return paddle.flatten(as_core(indices))


for _how in ("update", "add", "sub", "mul", "div", "max", "min"):
    _rows, _coordinates, _name = _in_place(_by_rows(_how)), _in_place(_by_coordinates(_how)), _how.title()
    define({f"TensorScatter{_name} tensor_scatter_{_how}": _by_coordinates(_how)})
    define({
        f"scatter_{_how}": _rows, f"Scatter{_name}": _locking(_rows),
        f"scatter_nd_{_how}": _coordinates, f"ScatterNd{_name}": _locking(_coordinates),
    }, is_translated=False)  # fmt: skip
for _name, _how in {"Sum": "add", "Prod": "mul", "Max": "max", "Min": "min", "Mean": "mean"}.items():
    define({f"Segment{_name}": _segments(_how, is_sorted=True)})
    if _how != "mean":
        define({f"UnsortedSegment{_name} unsorted_segment_{_name.lower()}": _segments(_how)})
define({
    "Gather GatherV2 SparseGatherV2": lambda input_params, input_indices, axis, *, batch_dims=0: gather(
        input_params, input_indices, axis, batch_dims),
    "gather": gather,
    "index_select": lambda input, axis, index: gather(input, index, axis),
    "GatherD gather_d gather_elements": _gather_elements,
    "GatherNd gather_nd": lambda input_x, indices: paddle.gather_nd(input_x, indices),
    "EmbeddingLookup": _embedding_lookup,
    "MaskedSelect masked_select": lambda input, mask: paddle.masked_select(*paddle.broadcast_tensors([input, mask])),
    "MaskedFill masked_fill": lambda input_x, mask, value: paddle.where(mask, as_core(value, input_x.dtype), input_x),
    "MaskedScatter masked_scatter": lambda x, mask, updates: paddle.masked_scatter(x, mask, updates),
    "ScatterNd scatter_nd SparseToDense": lambda indices, updates, shape: _sparse_to_dense(indices, updates, shape),
    "ScatterNonAliasingAdd": _by_coordinates("add"),
    "SparseTensorDenseAdd": lambda indices, values, shape, dense: _sparse_to_dense(indices, values, shape) + dense,
    "SparseTensorDenseMatmul": lambda indices, values, sparse_shape, dense, *, adjoint_st=False, adjoint_dt=False: (
        paddle.matmul(_sparse_to_dense(indices, values, sparse_shape), dense, adjoint_st, adjoint_dt)),
    "sparse_segment_mean": lambda x, indices, segment_ids: _segments("mean", is_sorted=True)(
        gather(x, indices, 0), segment_ids),
    "tensor_scatter_elements": scatter_elements,
    "TensorScatterElements": lambda data, indices, updates, *, axis=0, reduction="none": scatter_elements(
        data, indices, updates, axis, reduction),
    "ScatterAddWithAxis": lambda x, indices, updates, *, axis=0: scatter_elements(x, indices, updates, axis, "add"),
    "scatter": lambda input, axis, index, src: scatter_elements(input, index, src, axis),
    "IndexFill index_fill": lambda x, axis, index, value: paddle.index_fill(x, _rows_at(index), int(axis), value),
    "IndexPut": lambda x1, x2, indices, *, accumulate=0: paddle.index_put(x1, indices, x2, bool(accumulate)),
    "InplaceAdd": lambda x, v, *, indices: _by_rows("add")(x, _rows_at(indices), v),
    "InplaceSub": lambda x, v, *, indices: _by_rows("sub")(x, _rows_at(indices), v),
    "InplaceUpdate": lambda x, v, *, indices: _by_rows("update")(x, _rows_at(indices), v),
    "InplaceUpdateV2": lambda x, indices, v: _by_rows("update")(x, _rows_at(indices), v),
    "inplace_add": lambda x, v, indices: _by_rows("add")(x, _rows_at(indices), v),
    "inplace_sub": lambda x, v, indices: _by_rows("sub")(x, _rows_at(indices), v),
    "inplace_update": lambda x, v, indices: _by_rows("update")(x, _rows_at(indices), v),
    "slice_scatter": _slice_scatter,
    "select_scatter": lambda input, src, axis, index: paddle.select_scatter(input, src, axis, index),
    "diagonal_scatter": lambda input, src, offset=0, dim1=0, dim2=1: paddle.diagonal_scatter(
        input, src, offset, dim1, dim2),
    "FillDiagonal": lambda input_x, *, fill_value, wrap=False: _fill_diagonal(input_x, fill_value, wrap),
    "UnravelIndex": _unravel_index,
    "InvertPermutation": lambda x: sorted(range(len(x)), key=x.__getitem__),
})  # fmt: skip
define({
    "index_add": _index_add,
    "IndexAdd": lambda x, indices, y, *, axis, use_lock=True, check_index_bound=True: _index_add(x, indices, y, axis),
    "InplaceIndexAdd": lambda var, indices, updates, *, axis: _index_add(var, indices, updates, axis),
    "inplace_index_add": lambda var, indices, updates, axis: _index_add(var, indices, updates, axis),
}, is_translated=False)  # fmt: skip
