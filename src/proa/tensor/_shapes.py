"""Functions that show the same elements in another shape. Most give views, which share later writes."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa._engine.core import views
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.checks import any_below, broadcast_shapes, check_axes, check_axis
from proa._engine.core.indexing import getitem, inverse, permuted
from proa._engine.core.paths import Derive, PutBack, Restride
from proa._engine.core.primitive import composite
from proa._engine.core.primitives import movement as m
from proa._engine.core.primitives.movement import put_slice, reshaped, take_slice
from proa._engine.core.tensor import Tensor, from_array, scalar
from proa._engine.core.views import reshaped_view
from proa._engine.ir import dtypes
from proa._engine.ir.errors import AxisError, ShapeError
from proa._engine.ir.spec import Shape
from proa._engine.ir.symbols import remembered
from proa._lib.arguments import Axes, Ints, ints, public, spreading
from proa.tensor._creation import bits_as

__all__ = [
    "shape", "numel", "rank", "is_empty", "reshape", "view", "view_as", "flatten", "unflatten", "squeeze",
    "unsqueeze", "permute", "transpose", "swapaxes", "t", "moveaxis", "expand", "broadcast_to", "expand_as",
    "broadcast_shape", "broadcast_tensors", "strided_slice", "slice", "unbind", "diagonal", "diag_embed",
    "diag", "diagflat",
]  # fmt: skip


@public
def shape(input: Tensor) -> Tensor:
    """The sizes of the axes, as an int64 tensor."""
    return from_array(np.array(input._value.spec.shape, np.int64))


@public
def numel(x: Tensor) -> Tensor:
    """The number of elements, as a 0-d int64 tensor."""
    return scalar(x._value.spec.size, dtypes.int64)


@public
def is_empty(x: Tensor) -> Tensor:
    """Whether `x` has no elements, as a 0-d bool tensor."""
    return scalar(not x._value.spec.size, dtypes.bool_)


@public
def rank(input: Tensor) -> Tensor:
    """The number of axes, as a 0-d int32 tensor."""
    return scalar(input._value.spec.ndim, dtypes.int32)


@remembered
def _completed(old: Shape, new: Shape, size: int) -> Shape:
    if new.count(-1) > 1 or any_below(new, -1) or (size and 0 in new[len(old) :]):
        raise ShapeError(f"reshape: {list(new)} is not a valid shape for {list(old)}.")
    sizes = [old[axis] if n == 0 and axis < len(old) and (size or -1 in new) else n for axis, n in enumerate(new)]
    if -1 in sizes:
        known = -math.prod(sizes)
        if not known or size % known:
            raise ShapeError(f"reshape: {list(old)} has {size} elements, which do not determine the -1 in {list(new)}.")
        sizes[sizes.index(-1)] = size // known
    return tuple(sizes)


@spreading
def reshape(x: Tensor, shape: Ints) -> Tensor:
    """A view in `shape`, where 0 keeps the size of that axis and one -1 takes what is left.

    Merging axes that an earlier slice or transpose has moved apart gives a copy.
    """
    spec = x._value.spec
    return reshaped_view(x, _completed(spec.shape, ints("reshape", shape), spec.size))


@spreading
def view(x: Tensor, shape_or_dtype: Any) -> Tensor:
    """A view in another shape, or of the same bytes as another dtype."""
    if isinstance(shape_or_dtype, list | tuple | int | Tensor):
        return reshape(x, shape_or_dtype)
    dtype = dtypes.as_dtype(shape_or_dtype)
    if dtype is x.dtype:
        return reshaped_view(x, x._value.spec.shape)
    with grad_mode(False):
        return views.view(x, lambda base: bits_as(base, dtype), lambda base, part: bits_as(part, base.dtype))


@public
def view_as(x: Tensor, other: Tensor) -> Tensor:
    """A view in the shape of `other`."""
    return reshaped_view(x, other._value.spec.shape)


@public
def flatten(x: Tensor, start_axis: int = 0, stop_axis: int = -1) -> Tensor:
    """A view with the axes from `start_axis` to `stop_axis`, both included, merged into one."""
    old = x._value.spec.shape
    start, stop = check_axis("flatten", start_axis, len(old)), check_axis("flatten", stop_axis, len(old)) + 1
    if start >= stop:
        raise AxisError(f"flatten: start_axis {start_axis} comes after stop_axis {stop_axis} in shape {list(old)}.")
    return reshaped_view(x, (*old[:start], math.prod(old[start:stop]), *old[stop:]))


@public
def unflatten(x: Tensor, axis: int, shape: Ints) -> Tensor:
    """A view with `axis` divided into axes of the sizes `shape`."""
    old, axis = x._value.spec.shape, check_axis("unflatten", axis, x.ndim)
    sizes = _completed(old[axis : axis + 1], ints("unflatten", shape), math.prod(old[axis : axis + 1]))
    return reshaped_view(x, old[:axis] + sizes + old[axis + 1 :])


@public
def squeeze(x: Tensor, axis: Axes = None) -> Tensor:
    """A view without those of the given axes, by default all, that have size 1."""
    old = x._value.spec.shape
    axes = [] if axis is None else [check_axis("squeeze", each, len(old)) for each in ints("squeeze", axis)]
    return reshaped_view(x, tuple(size for index, size in enumerate(old) if size != 1 or (axes and index not in axes)))


@public
def unsqueeze(x: Tensor, axis: Ints) -> Tensor:
    """A view with an axis of size 1 inserted at `axis`, or at each of several in turn."""
    sizes = list(x._value.spec.shape)
    for each in ints("unsqueeze", axis):
        sizes.insert(check_axis("unsqueeze", each, len(sizes) + 1), 1)
    return reshaped_view(x, tuple(sizes))


def _permuted_view(x: Tensor, perm: list[int]) -> Tensor:
    return views.view(
        x,
        lambda base: permuted(base, perm),
        lambda _, part: permuted(part, inverse(perm)),
        lambda shape, strides: (tuple([shape[a] for a in perm]), tuple([strides[a] for a in perm])),
    )


@spreading
def permute(x: Tensor, perm: Ints) -> Tensor:
    """A view whose axis i is axis perm[i] of `x`."""
    ndim = x._value.spec.ndim
    return _permuted_view(x, [axis + ndim if axis < 0 else axis for axis in ints("transpose", perm)])


@public
def transpose(x: Tensor, perm: Ints, dim1: int | str | None = None) -> Tensor:
    """A view whose axis i is axis perm[i] of `x`. Two integers instead name a pair of axes to swap."""
    return swapaxes(x, perm, dim1) if isinstance(dim1, int) else permute(x, perm)


@public
def swapaxes(x: Tensor, axis0: Any, axis1: int | None = None) -> Tensor:
    """A view with two axes swapped. With one list instead, it is `transpose`."""
    if axis1 is None:
        return permute(x, axis0)
    a, b = check_axis("transpose", axis0, x.ndim), check_axis("transpose", axis1, x.ndim)
    return _permuted_view(x, [b if axis == a else a if axis == b else axis for axis in range(x.ndim)])


@public
def t(input: Tensor) -> Tensor:
    """The transposed view of a matrix. A vector stays as it is."""
    if input.ndim > 2:
        raise ShapeError(f"t: expected at most 2 dimensions, got shape {input.shape}. Use transpose.")
    return swapaxes(input, 0, -1)


@public
def moveaxis(x: Tensor, source: Ints, destination: Ints) -> Tensor:
    """A view with the axes `source` at the places `destination`, and the others in their order."""
    old, new = ([check_axis("moveaxis", a, x.ndim) for a in ints("moveaxis", axes)] for axes in (source, destination))
    if len(check_axes("moveaxis", old, x.ndim)) != len(check_axes("moveaxis", new, x.ndim)):
        raise AxisError(f"moveaxis: source {source} and destination {destination} differ in length.")
    moved, rest = dict(zip(new, old)), (axis for axis in range(x.ndim) if axis not in old)
    return _permuted_view(x, [moved[axis] if axis in moved else next(rest) for axis in range(x.ndim)])


@spreading
def expand(x: Tensor, shape: Ints) -> Tensor:
    """`x` broadcast to `shape`, where -1 keeps the size of that axis."""
    sizes, old = ints("expand", shape), x._value.spec.shape
    extra = len(sizes) - len(old)
    return m.broadcast(
        x, shape=tuple(old[a - extra] if n == -1 and a >= extra >= 0 else n for a, n in enumerate(sizes))
    )


broadcast_to = expand


@public
def expand_as(x: Tensor, y: Tensor) -> Tensor:
    """`x` broadcast to the shape of `y`."""
    return m.broadcast(x, shape=y._value.spec.shape)


@public
def broadcast_shape(x_shape: Ints, y_shape: Ints) -> list[int]:
    """The shape that two shapes broadcast to."""
    return list(broadcast_shapes("broadcast_shape", *(ints("broadcast_shape", s) for s in (x_shape, y_shape))))


@public
def broadcast_tensors(input: Sequence[Tensor]) -> list[Tensor]:
    """The tensors, broadcast to their common shape."""
    common = broadcast_shapes("broadcast_tensors", *(x._value.spec.shape for x in input))
    return [m.broadcast(x, shape=common) for x in input]


def slices(name: str, x: Tensor, *bounds: Ints) -> tuple[builtins.slice, ...]:
    """The index that lists of axes, starts, ends and strides stand for."""
    lists = [ints(name, values) for values in bounds]
    if len(set(map(len, lists))) > 1:
        raise ValueError(f"{name}: axes, starts, ends and strides must be equally long, got {lists}.")
    index = [builtins.slice(None)] * x.ndim
    check_axes(name, lists[0], x.ndim)
    for axis, *span in zip(*lists):
        index[axis] = builtins.slice(*span)
    return tuple(index)


@public
def strided_slice(x: Tensor, axes: Ints, starts: Ints, ends: Ints, strides: Ints) -> Tensor:
    """The view x[start:end:stride] on each of `axes`."""
    return getitem(x, slices("slice", x, axes, starts, ends, strides))


@public
def slice(input: Tensor, axes: Ints, starts: Ints, ends: Ints) -> Tensor:
    """The view x[start:end] on each of `axes`."""
    return strided_slice(input, axes, starts, ends, [1] * len(ints("slice", axes)))


@public
def unbind(input: Tensor, axis: int = 0) -> list[Tensor]:
    """The views at each position of `axis`, without that axis."""
    axis = check_axis("unbind", axis, input.ndim)
    if not input.ndim:
        raise ShapeError("unbind: a 0-d tensor has no axis to take apart.")
    return [getitem(input, (*[builtins.slice(None)] * axis, index)) for index in range(input.shape[axis])]


@public
def diagonal(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A view of the elements at (i, i + offset) of two axes, as a new last axis."""
    return views.view(x, *diagonal_steps(x, offset, axis1, axis2))


def diagonal_steps(x: Tensor, offset: int, axis1: int, axis2: int) -> tuple[Derive, PutBack, Restride]:
    if len(check_axes("diagonal", (axis1, axis2), x.ndim)) != 2:
        raise ShapeError(f"diagonal: expected at least 2 dimensions, got shape {x.shape}.")
    pair = [axis1 % x.ndim, axis2 % x.ndim]
    perm = [axis for axis in range(x.ndim) if axis not in pair] + pair
    *batch, rows, columns = moved = [x.shape[axis] for axis in perm]
    start, count = max(offset, -offset * columns), min(rows + min(offset, 0), columns - max(offset, 0))
    line = {len(batch): m.Span(start, max(count, 0), columns + 1)}

    def flat(base: Tensor) -> Tensor:
        return reshaped(permuted(base, perm), [*batch, rows * columns])

    return (
        lambda base: take_slice(flat(base), line),
        lambda base, part: permuted(reshaped(put_slice(flat(base), line, part), moved), inverse(perm)),
        lambda _, strides: ((*batch, max(count, 0)), (*[strides[a] for a in perm[:-2]], sum(strides[a] for a in pair))),
    )


@composite
def _on_diagonal(x: Tensor, fill: Tensor, *, offset: int) -> Tensor:
    *batch, count = x.shape
    size = count + abs(offset)
    start = max(offset, -offset * size)
    line = {len(batch): m.Span(start, count, size + 1)}
    return reshaped(put_slice(m.broadcast(fill, shape=(*batch, size * size)), line, x), [*batch, size, size])


@public
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices on the axes `dim1` and `dim2`, with the last axis of `input` on a diagonal."""
    if not input.ndim:
        raise ShapeError("diag_embed: expected at least 1 dimension, got a 0-d tensor.")
    return moveaxis(_on_diagonal(input, scalar(0, input.dtype), offset=offset), [-2, -1], [dim1, dim2])


@public
def diag(x: Tensor, offset: int = 0, padding_value: float = 0) -> Tensor:
    """A matrix with the vector `x` on a diagonal and `padding_value` elsewhere, or that diagonal of the matrix `x`."""
    if x.ndim not in (1, 2):
        raise ShapeError(f"diag: expected a vector or a matrix, got shape {x.shape}.")
    if x.ndim == 2:
        return views.alias(diagonal(x, offset))
    return _on_diagonal(x, scalar(padding_value, x.dtype), offset=offset)


@public
def diagflat(x: Tensor, offset: int = 0) -> Tensor:
    """A matrix with the flattened `x` on a diagonal."""
    return diag(reshaped(x, [x.size]), offset)
