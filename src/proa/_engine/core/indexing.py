"""`x[index]` and `x[index] = value`. Integers and slices give views; index tensors give copies."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from proa._engine.core import old_rules, views
from proa._engine.core.checks import broadcast_shapes
from proa._engine.core.operands import as_tensor
from proa._engine.core.primitives.elementwise import astype, where
from proa._engine.core.primitives.lookup import checked, scatter, take, true_positions
from proa._engine.core.primitives.movement import Span, as_span, broadcast, put_slice, reshaped, take_slice, transpose
from proa._engine.core.recorder import peek
from proa._engine.core.tensor import Tensor, from_array, scalar
from proa._engine.ir import dtypes
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.errors import DTypeError, RangeError, ShapeError
from proa._engine.ir.hot import hot
from proa._engine.ir.spec import Shape, reshaped_strides
from proa._engine.ir.symbols import varies

_MAX_RANK = 9


class _Basic(NamedTuple):
    """The part of an index that is a view: a slice, and then a reshape that drops and adds axes."""

    ranges: dict[int, Span]
    shape: Shape

    def derive(self, x: Tensor) -> Tensor:
        if not self.ranges:
            return reshaped(x, self.shape)
        value = x._value
        if value.spec.size <= _MAX_RANK and value.spec.ndim == 1 and x.dtype.is_integer and type(value.data) is Buffer:
            # Entries of `shape(x)` are about to be read as sizes, which must not cut the graph.
            start, size, step = self.ranges[0]
            return from_array(peek(value)[start + step * np.arange(size)].reshape(self.shape))
        return reshaped(take_slice(x, self.ranges), self.shape)

    def restride(self, shape: Shape, strides: Shape) -> tuple[Shape, Shape]:
        sizes, steps = list(shape), list(strides)
        for axis, span in self.ranges.items():
            sizes[axis], steps[axis] = span.size, steps[axis] * span.step
        return tuple(sizes), tuple(steps)

    def put_back(self, x: Tensor, part: Tensor) -> Tensor:
        if not self.ranges and x.stop_gradient:  # Otherwise `x` must still get its gradient of zeros.
            return reshaped(expanded(part, self.shape), x.shape)
        if part.ndim:
            window = [self.ranges[axis].size if axis in self.ranges else size for axis, size in enumerate(x.shape)]
            part = reshaped(expanded(part, self.shape), window)
        return put_slice(x, self.ranges, part)


def expanded(x: Tensor, shape: Shape) -> Tensor:
    """`x` broadcast to `shape`; `x` itself if it has that shape."""
    return x if x._value.spec.shape == shape else broadcast(x, shape=shape)


def permuted(x: Tensor, perm: list[int]) -> Tensor:
    """`x` with its axes in the order `perm`; `x` itself if that changes nothing."""
    return x if perm == list(range(x.ndim)) else transpose(x, perm=tuple(perm))


def inverse(perm: list[int]) -> list[int]:
    return sorted(range(len(perm)), key=perm.__getitem__)


def _item(item: Any) -> Any:
    """One entry of an index as None, Ellipsis, a slice, an int or a tensor."""
    if item is None or item is ... or type(item) in (int, slice):
        return item
    if isinstance(item, list | tuple | range | np.ndarray | bool | np.bool_):
        array = np.asarray(item)
        if array.dtype.kind in "iu" or not (array.size or array.dtype.kind == "b"):
            array = array.astype(np.int64)
        if array.dtype.kind in "bi":
            return from_array(array)
    elif isinstance(item, Tensor):
        if not item.dtype.is_float:
            return item
        raise DTypeError(f"index: an index tensor must hold integers or bools, got {item._value.spec}.")
    elif hasattr(item, "__index__"):
        return operator.index(item)
    raise IndexError(f"index: expected integers, slices, None, ... or integer or bool arrays, got {item!r:.80}.")


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and item.dtype is dtypes.bool_


def _span(item: slice, size: int) -> Span:
    if not varies(size, item.start, item.stop) or item.step not in (None, 1, -1):
        return as_span(range(*item.indices(size)))
    step = item.step or 1
    low, high = (0, size) if step > 0 else (-1, size - 1)
    first, end = (
        default if given is None else max(given + size, low) if given < 0 else min(given, high)
        for given, default in zip((item.start, item.stop), (low, high)[::step])
    )
    return Span(first, max((end - first) * step, 0), step)


@hot
def _entries(shape: Shape, index: Any) -> _Basic | None:
    """`_parse` for the usual `x[i]` and `x[:, i]`, where that leaves an axis. None for anything else."""
    axis, position = (1, index[1]) if type(index) is tuple and len(index) == 2 and _is_all(index[0]) else (0, index)
    if type(position) is not int or len(shape) < 2 or not -shape[axis] <= position < shape[axis]:
        return None
    return _Basic({axis: Span(position % shape[axis], 1)}, shape[:axis] + shape[axis + 1 :])


def _is_all(item: Any) -> bool:
    return type(item) is slice and item.start is None and item.stop is None and item.step is None


def _parse(shape: Shape, index: Any) -> tuple[_Basic, dict[int, Tensor]]:
    """The basic part of `index`, and the index tensors by the axis of that part where each starts."""
    items = [_item(item) for item in index] if isinstance(index, tuple) else [_item(index)]
    used = sum(0 if item is None or item is ... else item.ndim if _is_mask(item) else 1 for item in items)
    if used > len(shape):
        if not shape and type(index) is int and index in (0, -1):  # `loss[0]`, from when a loss had the shape [1]
            return _Basic({}, ()), {}
        raise IndexError(f"index: {used} indices are too many for a tensor of shape {list(shape)}.")
    ranges, tensors = {}, {}
    result: list[int] = []
    axis, skipped = 0, False
    for item in items:
        if item is None:
            result.append(1)
        elif item is ...:
            if skipped:
                raise IndexError("index: only one ellipsis (...) is allowed.")
            result += shape[axis : axis + len(shape) - used]
            axis, skipped = axis + len(shape) - used, True
        elif type(item) is slice:
            span = _span(item, shape[axis])
            if span.size != shape[axis] or (span.step < 0 and span.size > 1):
                ranges[axis] = span
            result.append(span.size)
            axis += 1
        elif type(item) is int:
            size = shape[axis]
            if not -size <= item < size:
                raise RangeError(f"index {item} is out of range [{-size}, {size}) on axis {axis} of {list(shape)}.")
            ranges[axis] = Span(item % size, 1)
            axis += 1
        else:
            covered = shape[axis : axis + (item.ndim if _is_mask(item) else 1)]
            if _is_mask(item) and tuple(item.shape) != covered:
                raise IndexError(f"index: a mask of shape {item.shape} does not fit {list(shape)} at axis {axis}.")
            tensors[len(result)] = item if covered else reshaped(item, [1])
            result += covered or [1]
            axis += len(covered)
    return _Basic(ranges, (*result, *shape[axis:])), tensors


class _Advanced(NamedTuple):
    """Index tensors as one lookup: the axes that they address are brought together and merged into `axis`."""

    perm: list[int]
    merged: Shape
    axis: int
    places: Tensor

    def take(self, x: Tensor) -> Tensor:
        return take(reshaped(permuted(x, self.perm), self.merged), self.places, axis=self.axis)

    def put(self, x: Tensor, value: Tensor, add: bool) -> Tensor:
        shape = (*self.merged[: self.axis], *self.places.shape, *self.merged[self.axis + 1 :])
        moved, parts = permuted(x, self.perm), expanded(_fitted(value, shape), shape)
        result = scatter(reshaped(moved, self.merged), self.places, parts, axis=self.axis, add=add)
        return permuted(reshaped(result, moved.shape), inverse(self.perm))


def _advanced(shape: Shape, tensors: dict[int, Tensor]) -> _Advanced:
    axes: list[int] = []
    flat: Any = None
    for start, item in tensors.items():
        count = item.ndim if _is_mask(item) else 1
        size = math.prod(shape[start : start + count])
        index = true_positions(item) if _is_mask(item) else checked("index", item, size, from_end=True)
        if flat is not None:
            broadcast_shapes("index", tuple(flat.shape), tuple(index.shape))
        flat = index if flat is None else flat * size + index
        axes += range(start, start + count)
    rest = [axis for axis in range(len(shape)) if axis not in axes]
    # As in Paddle and unlike NumPy, integers and 0-d tensors do not count as index tensors here.
    counted = [axis for axis in axes if axis not in tensors or tensors[axis].ndim] or axes
    at, last = (sum(other < axis for other in rest) for axis in (counted[0], counted[-1]))
    at = at if at == last else 0
    merged = [shape[axis] for axis in rest]
    merged.insert(at, math.prod(shape[axis] for axis in axes))
    return _Advanced(rest[:at] + axes + rest[at:], tuple(merged), at, flat)


def _fitted(value: Tensor, shape: Shape) -> Tensor:
    """`value` without surplus leading axes of size 1, once it is known to broadcast to `shape`."""
    own = value._value.spec.shape
    while len(own) > len(shape) and own[0] == 1:
        own = own[1:]
    if len(own) > len(shape) or any(size not in (1, room) for size, room in zip(own[::-1], shape[::-1])):
        raise ShapeError(f"set_value: a value of shape {value.shape} does not fit in {list(shape)}.")
    return reshaped(value, own)


def _as_integers(index: Any) -> Any:
    """`index` as it was read before there were 0-d tensors: an integer tensor of the shape [1] drops its axis."""
    if isinstance(index, tuple):
        return tuple(map(_as_integers, index))
    return reshaped(index, ()) if isinstance(index, Tensor) and index.shape == [1] and index.dtype.is_integer else index


def getitem(x: Tensor, index: Any) -> Tensor:
    if type(index) is Tensor and (shape := x._value.spec.shape) and not old_rules.has_old_shapes():  # the usual lookups
        spec = index._value.spec
        if spec.dtype is dtypes.bool_ and spec.ndim and spec.shape == shape[: spec.ndim]:
            return take(
                x if spec.ndim == 1 else reshaped(x, (spec.size, *shape[spec.ndim :])), true_positions(index), axis=0
            )
        if spec.dtype.is_integer and spec.ndim:
            return take(x, checked("index", index, shape[0], from_end=True), axis=0)
    shape = x._value.spec.shape
    if (basic := _entries(shape, index)) is not None:
        return views.view(x, basic.derive, basic.put_back, basic.restride)
    basic, tensors = _parse(shape, index)
    if (tensors or not basic.shape) and old_rules.has_old_shapes():
        result = old_rules.run(0, getitem, x, _as_integers(index))
        return result if result.ndim else views.reshaped_view(result, (1,))
    if not tensors:
        return views.view(x, basic.derive, basic.put_back, basic.restride)
    lookup = _advanced(basic.shape, tensors)
    if any(item.ndim for item in tensors.values()):
        return lookup.take(basic.derive(x))
    # 0-d index tensors stand for integers, and so give a view.

    def restride(shape: Shape, strides: Shape) -> tuple[Shape, Shape]:
        sizes = tuple(1 if axis in tensors else size for axis, size in enumerate(basic.shape))
        return sizes, reshaped_strides(*basic.restride(shape, strides), basic.shape) or ()

    return views.view(
        x,
        lambda base: lookup.take(basic.derive(base)),
        lambda base, part: basic.put_back(base, lookup.put(basic.derive(base), part, False)),
        restride,
    )


def as_views(x: Tensor, parts: list[Tensor], axis: int) -> list[Tensor]:
    """`parts`, into which `x` was split along `axis`, now sharing later writes with it."""
    start = 0
    for part in parts:
        shape = part._value.spec.shape
        basic, start = _Basic({axis: Span(start, shape[axis])}, shape), start + shape[axis]
        views.view(x, basic.derive, basic.put_back, basic.restride, part)
    return parts


def assigned(x: Tensor, index: Any, value: Any, *, add: bool = False) -> Tensor:
    """What `x` would be after `x[index] = value`. With `add`, repeated indices all add their values."""
    if isinstance(value, int | float):
        value = scalar(value, x.dtype)
    elif isinstance(value, list | tuple):
        value = from_array(np.array(value, x.dtype.numpy))
    value = astype(as_tensor(value), x.dtype)
    basic, tensors = _parse(x._value.spec.shape, index)
    if not tensors:
        value = _fitted(value, basic.shape)
        return basic.put_back(x, basic.derive(x) + value if add else value)
    part = basic.derive(x)
    (start, first), *others = tensors.items()
    if not others and _is_mask(first) and value.size == 1 and not add:
        # No shape depends on the mask, so it need not be read.
        mask = reshaped(first, first.shape + [1] * (part.ndim - start - first.ndim))
        return basic.put_back(x, where(mask, reshaped(value, ()), part))
    return basic.put_back(x, _advanced(basic.shape, tensors).put(part, value, add))


def setitem(x: Tensor, index: Any, value: Any) -> None:
    views.update("set_value", x, views.alias(assigned(x, index, value)))
