"""More ways to cut tensors up and lay them out, all made of slices, reshapes and joins."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa._engine.core.checks import broadcast_shapes as _common_shape
from proa._engine.core.checks import check_axis
from proa._engine.core.indexing import getitem
from proa._engine.core.primitives.lookup import take
from proa._engine.core.primitives.movement import pad, reshaped
from proa._engine.core.tensor import Tensor, filled, from_array
from proa._engine.core.views import alias, reshaped_view
from proa._engine.ir.errors import RangeError, ShapeError
from proa._engine.ir.spec import Shape, Spec
from proa._lib.arguments import Function, Ints, converted, ints, named, public
from proa.tensor._creation import meshgrid
from proa.tensor._joining import concat, split, stack, vstack

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "dstack", "column_stack", "row_stack", "block_diag", "tensor_split",
    "hsplit", "vsplit", "dsplit", "split_with_sizes", "narrow", "crop", "ravel", "cartesian_prod", "combinations",
    "broadcast_shapes",
]  # fmt: skip


def _padded_shape(shape: Shape, ndim: int) -> Shape:
    if len(shape) >= ndim:
        return shape
    return (*_padded_shape(shape, 2), 1) if ndim == 3 else (1,) * (ndim - len(shape)) + shape


def _at_least(ndim: int) -> Function:
    def function(*inputs: Any) -> Any:
        if len(inputs) == 1 and isinstance(inputs[0], list | tuple) and all(isinstance(x, Tensor) for x in inputs[0]):
            inputs = tuple(inputs[0])
        tensors = [x if isinstance(x, Tensor) else converted(x, None) for x in inputs]
        results = [reshaped_view(x, _padded_shape(x._value.spec.shape, ndim)) for x in tensors]
        return results[0] if len(results) == 1 else results

    return public(named(f"atleast_{ndim}d", f"Each input with axes of size 1 added until it has {ndim}.", function))


atleast_1d, atleast_2d, atleast_3d = _at_least(1), _at_least(2), _at_least(3)
row_stack = vstack


@public
def dstack(x: Sequence[Tensor]) -> Tensor:
    """The tensors joined along axis 2, after `atleast_3d`."""
    return concat([atleast_3d(part) for part in x], 2)


@public
def column_stack(x: Sequence[Tensor]) -> Tensor:
    """The tensors joined along axis 1, with a vector as one column."""
    return concat([part if part.ndim > 1 else reshaped(part, [part.size, 1]) for part in x], 1)


@public
def block_diag(inputs: Sequence[Tensor]) -> Tensor:
    """A matrix with the given ones along its diagonal, and zeros elsewhere."""
    blocks = [atleast_2d(block) for block in inputs]
    if any(block.ndim > 2 for block in blocks):
        raise ShapeError(f"block_diag: expected at most 2 dimensions each, got {[block.shape for block in blocks]}.")
    starts = [0, *itertools.accumulate(block.shape[1] for block in blocks)]
    return concat([pad(x, [(0, 0), (a, starts[-1] - b)]) for x, (a, b) in zip(blocks, itertools.pairwise(starts))])


def _part(x: Tensor, axis: int, start: int | None, stop: int | None) -> Tensor:
    return getitem(x, (*[slice(None)] * axis, slice(start, stop)))


@public
def tensor_split(x: Tensor, num_or_indices: Ints, axis: Any = 0) -> list[Tensor]:
    """Copies of `x` cut at the listed indices, or into a number of parts whose sizes differ by at most 1."""
    axis, cuts = check_axis("tensor_split", axis, x.ndim), ints("tensor_split", num_or_indices)
    is_count = not isinstance(num_or_indices, list | tuple) and not getattr(num_or_indices, "ndim", 0)
    if not x.ndim or (is_count and cuts[0] < 1):
        raise ShapeError(f"tensor_split: cannot divide shape {x.shape} by {num_or_indices}.")
    if is_count:
        size, longer = divmod(x.shape[axis], cuts[0])
        cuts = tuple(size * part + min(part, longer) for part in range(1, cuts[0]))
    return [alias(_part(x, axis, start, stop)) for start, stop in zip([None, *cuts], [*cuts, None])]


def _splitter(name: str, axis: int, ndim: int) -> Function:
    def function(x: Tensor, num_or_indices: Ints) -> list[Tensor]:
        if x.ndim < ndim:
            raise ShapeError(f"{name}: expected at least {ndim} dimensions, got shape {x.shape}.")
        return tensor_split(x, num_or_indices, min(axis, x.ndim - 1))

    return public(named(name, f"`tensor_split` along axis {axis}.", function))


vsplit, hsplit, dsplit = _splitter("vsplit", 0, 2), _splitter("hsplit", 1, 1), _splitter("dsplit", 2, 3)


@public
def split_with_sizes(x: Tensor, split_sizes: Ints, dim: int = 0) -> list[Tensor]:
    """`split` into parts of the listed sizes."""
    return split(x, ints("split_with_sizes", split_sizes), dim)


@public
def narrow(input: Tensor, dim: int, start: Any, length: int) -> Tensor:
    """A view of `length` entries along `dim`, from `start` on."""
    axis, (start, length) = check_axis("narrow", dim, input.ndim), ints("narrow", [start, length])
    size = input.shape[axis] if input.ndim else -1
    first = start + size if start < 0 else start
    if not 0 <= first <= first + length <= size:
        raise RangeError(f"narrow: {length} entries from {start} do not fit in axis {axis} of {input.shape}.")
    return _part(input, axis, first, first + length)


@public
def crop(x: Tensor, shape: Ints | None = None, offsets: Ints | None = None) -> Tensor:
    """A copy of the box of `shape` that starts at `offsets`. A size of -1 reaches to the end."""
    starts = (0,) * x.ndim if offsets is None else ints("crop", offsets)
    sizes = x.shape if shape is None else ints("crop", shape)
    stops = [room if size == -1 else start + size for start, size, room in zip(starts, sizes, x.shape)]
    if not len(starts) == len(sizes) == x.ndim or not all(0 <= a <= b <= n for a, b, n in zip(starts, stops, x.shape)):
        raise ShapeError(f"crop: a box of {list(sizes)} at {list(starts)} does not fit in {x.shape}.")
    return alias(getitem(x, tuple(map(slice, starts, stops))))


@public
def ravel(input: Tensor) -> Tensor:
    """`flatten` of all axes."""
    return reshaped_view(input, (input._value.spec.size,))


@public
def cartesian_prod(x: Sequence[Tensor]) -> Tensor:
    """A row for each way to take one element from each vector. One vector stays as it is."""
    grids = [reshaped(grid, [grid.size]) for grid in meshgrid(x)]
    return grids[0] if len(grids) == 1 else stack(grids, 1)


@public
def combinations(x: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each way to choose `r` elements of a vector."""
    if x.ndim != 1 or r < 0:
        raise ShapeError(f"combinations: expected a vector and r >= 0, got shape {x.shape} and r={r}.")
    if not r:
        return filled(Spec((0,), x.dtype), 0)
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return take(x, from_array(np.fromiter(choose(range(x.size), r), np.dtype((np.int64, (r,))))), axis=0)


def broadcast_shapes(*shapes: Ints) -> list[int]:
    """The shape that any number of shapes broadcast to."""
    return list(_common_shape("broadcast_shapes", (), *(ints("broadcast_shapes", shape) for shape in shapes)))
