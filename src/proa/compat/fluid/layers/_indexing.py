"""Picking and placing elements by their indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from proa import tensor
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.lookup import checked, take
from proa._engine.core.primitives.movement import positions, reshaped
from proa._engine.core.tensor import Tensor, from_array, read
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs.op import op
from proa._lib.programs.ragged import like
from proa._lib.programs.results import Result, declares, detached
from proa.compat.fluid.layers._support import at_least_1d, integers
from proa.nn import functional

__all__ = [
    "one_hot", "gather_nd", "scatter", "scatter_nd_add", "scatter_nd", "index_select", "index_sample", "multiplex",
    "where", "nonzero", "argsort", "unique", "unique_with_counts", "shard_index", "gather_tree",
]  # fmt: skip


@op(rows=1)
def one_hot_v2(input: Tensor, depth: Any, allow_out_of_range: bool = False) -> Tensor:
    """float32 rows of `depth` with a 1 at each id, on a new last axis. An id out of range raises, or gives zeros."""
    (classes,) = integers(depth)
    if not allow_out_of_range:
        return functional.one_hot(input, classes)
    return astype(reshaped(input, [*input.shape, 1]) == positions([classes], 0), dtypes.float32)


@op(rows=1)
def one_hot(input: Tensor, depth: Any, allow_out_of_range: bool = False) -> Tensor:
    """As `fluid.one_hot`, but the rows replace the last axis of `input`, which has size 1."""
    if input.shape[-1:] != [1]:
        raise ShapeError(f"layers.one_hot: the last size of the ids must be 1, got {input.shape}. Use fluid.one_hot.")
    return one_hot_v2(reshaped(input, input.shape[:-1]), depth, allow_out_of_range)


def _gathered(given: Any) -> Any:
    x, index = given.input, given.index
    if not 0 <= index.shape[-1] <= x.ndim:
        raise ShapeError(f"gather_nd: the last size of the index {index.shape} must be fixed, and at most {x.ndim}.")
    return Result([*index.shape[:-1], *x.shape[index.shape[-1] :]] or [1], x.dtype)


@op
@declares(_gathered)
def gather_nd(input: Tensor, index: Tensor, name: str | None = None) -> Tensor:
    """The entries of `input` whose first coordinates lie along the last axis of `index`."""
    return at_least_1d(tensor.gather_nd(input, index))


@op
def scatter(input: Tensor, index: Tensor, updates: Tensor, name: str | None = None, overwrite: bool = True) -> Tensor:
    """`input` with its rows `index` replaced. Of several updates the last counts, or without `overwrite` their sum."""
    return tensor.scatter(input, reshaped(index, [index.size]), updates, overwrite)


@op
def scatter_nd_add(ref: Tensor, index: Tensor, updates: Tensor, name: str | None = None) -> Tensor:
    """`ref` with `updates` added where `gather_nd` would read."""
    return tensor.scatter_nd_add(ref, index, updates)


@op
def scatter_nd(index: Tensor, updates: Tensor, shape: Sequence[int], name: str | None = None) -> Tensor:
    """`scatter_nd_add` into zeros of `shape`."""
    return tensor.scatter_nd(index, updates, integers(shape))


@op
def index_select(input: Tensor, index: Tensor, dim: int = 0) -> Tensor:
    """The entries `index` along `dim`."""
    return tensor.index_select(input, reshaped(index, [index.size]), dim)


@op(rows=2)
def index_sample(x: Tensor, index: Tensor) -> Tensor:
    """From each row of `x`, the columns in that row of `index`."""
    return tensor.index_sample(x, index)


@op
def multiplex(inputs: Sequence[Tensor], index: Tensor) -> Tensor:
    """Row i of the tensor that `index[i]` names."""
    rows = inputs[0].shape[0]
    chosen = checked("multiplex: index", reshaped(index, [rows]), len(inputs))
    return take(tensor.concat(list(inputs)), chosen * rows + positions([rows], 0), axis=0)


@op
@declares(lambda given: detached([-1, given.condition.ndim], "int64"))
def where(condition: Tensor) -> Tensor:
    """A row of coordinates for each true element."""
    return from_array(np.ascontiguousarray(np.argwhere(read(condition)), np.int64))


def nonzero(input: Tensor, as_tuple: bool = False) -> Any:
    """`where`, or with `as_tuple` its columns."""
    found = where(input)
    return tuple(found[:, axis : axis + 1] for axis in range(input.ndim)) if as_tuple else found


@op
def _argsort(input: Tensor, axis: int, descending: bool) -> tuple[Tensor, Tensor]:
    order = tensor.argsort(input, axis, descending)
    return like(tensor.take_along_axis(input, order, axis), input), like(order, input)


def argsort(input: Tensor, axis: int = -1, descending: bool = False, name: str | None = None) -> tuple[Tensor, Tensor]:
    """`input` sorted along `axis`, and where each element came from. In a program, the first has `stop_gradient`."""
    values, order = _argsort(input, axis, descending)
    if not in_dynamic_mode():
        values.stop_gradient = True
    return values, order


@op
@declares(lambda given: tuple(map(detached, ([-1], given.x.shape, [-1]), (given.x.dtype, given.dtype, given.dtype))))
def unique_with_counts(x: Tensor, dtype: Any = "int32") -> tuple[Tensor, ...]:
    """The distinct elements in the order of their first use, which of them each element is, and how often each is."""
    values, firsts, kinds, counts = np.unique(read(x), True, True, True)
    order, integer = np.argsort(firsts), dtypes.as_dtype(dtype).numpy
    return tuple(
        map(from_array, (values[order], order.argsort()[kinds].astype(integer), counts[order].astype(integer)))
    )


def unique(x: Tensor, dtype: Any = "int32") -> tuple[Tensor, Tensor]:
    """`unique_with_counts` without the counts."""
    return unique_with_counts(x, dtype)[:2]


@op
def gather_tree(ids: Tensor, parents: Tensor) -> Tensor:
    """Whole sequences from the `ids` [steps, batch, beams] of a beam search, traced back through `parents`."""
    return functional.gather_tree(ids, parents)


@op(rows=1)
def shard_index(input: Tensor, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1) -> Tensor:
    """The place of each id within the shard `shard_id`, or `ignore_value` if it belongs to another."""
    return tensor.shard_index(input, index_num, nshards, shard_id, ignore_value)
