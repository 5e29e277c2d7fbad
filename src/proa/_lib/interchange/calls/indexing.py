"""Picking elements, and writing to them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from proa._engine.ir import dtypes
from proa._lib.interchange.builder import FAR, Builder, broadcast
from proa._lib.interchange.graph import Value
from proa._lib.trees import leaves


def _is_mask(item: Any) -> bool:
    return isinstance(item, Value) and item.dtype is dtypes.bool_


def _items(b: Builder, x: Value, index: Any) -> list[Any] | None:
    """An index's entries, without an ellipsis and with tensors for arrays. Integers may be tensors without axes."""
    items: list[Any] = []
    for item in index if isinstance(index, tuple) else [index]:
        if isinstance(item, list | tuple | range | np.ndarray):
            if leaves(item, Value):
                return None
            array = np.asarray(item)
            item = b.constant(array if array.dtype.kind == "b" else array.astype(np.int64))
        if isinstance(item, bool | np.bool_) or (_is_mask(item) and not item.ndim):
            return None
        if isinstance(item, slice) and isinstance(item.step, Value):
            return None
        items.append(int(item) if isinstance(item, np.integer) else item)
    used = sum(item.ndim if _is_mask(item) else item is not None and item is not ... for item in items)
    if used > x.ndim:
        return None
    return [part for item in items for part in ([slice(None)] * (x.ndim - used) if item is ... else [item])]


def _bounds(b: Builder, item: slice) -> tuple[Any, Any, int]:
    step = 1 if item.step is None else int(item.step)
    start, end = (0, FAR) if step > 0 else (FAR, -FAR)
    return (
        start if item.start is None else b.integer(item.start),
        end if item.stop is None else b.integer(item.stop),
        step,
    )


def _is_integer(item: Any) -> bool:
    return isinstance(item, int) or (isinstance(item, Value) and not item.ndim)


def _is_all(item: Any) -> bool:
    return isinstance(item, slice) and item.start is None and item.stop is None and item.step is None


def _positions(b: Builder, mask: Value) -> Value:
    return b.op("nonzero", [mask], dtypes.int64, [-1, mask.ndim])


def _indexed(b: Builder, x: Value, items: list[Any]) -> Value:
    axis, indices = 0, dict[int, Value]()
    for item in items:
        if item is None:
            x = b.unsqueeze(x, axis)
        elif _is_integer(item):
            x, axis = b.entry(x, axis, b.integer(item)), axis - 1
        elif isinstance(item, slice):
            x = x if _is_all(item) else b.slice(x, axis, *_bounds(b, item))
        elif _is_mask(item):
            found = _positions(b, item)
            indices |= {axis + column: b.entry(found, 1, column) for column in range(item.ndim)}
            axis += item.ndim - 1
        else:
            index = b.cast(item, dtypes.int64)
            is_plain = index.constant is not None and index.constant.min(initial=0) >= 0
            indices[axis] = index if is_plain else b.binary("remainder", index, b.size(x, axis))
        axis += 1
    if len(indices) < 2:
        return b.gather(x, *reversed(indices.popitem())) if indices else x  # type: ignore[arg-type]
    axes, rest = list(indices), [axis for axis in range(x.ndim) if axis not in indices]
    shape = broadcast(*indices.values())
    parts = b.alike(*indices.values())
    places = b.op("stack", [parts], dtypes.int64, [*shape, len(axes)], axis=len(shape))
    taken = b.op(
        "gather_nd", [b.transpose(x, axes + rest), places], x.dtype, [*shape, *(x.shape[axis] for axis in rest)]
    )
    at = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    others = list(range(len(shape), taken.ndim))
    return b.transpose(taken, [*others[:at], *range(len(shape)), *others[at:]])


def _getitem(b: Builder, x: Value, index: Any) -> Value | None:
    return None if (items := _items(b, x, index)) is None else _indexed(b, x, items)


def _setitem(b: Builder, x: Value, index: Any, value: Any) -> Value | None:
    if (items := _items(b, x, index)) is None or (not isinstance(value, Value) and leaves(value, Value)):
        return None
    part = b.cast(value, x.dtype) if isinstance(value, Value) else b.constant(np.array(value).astype(x.dtype.numpy))
    if len(items) == 1 and _is_mask(items[0]) and math.prod(part.shape) == 1 and -1 not in part.shape:
        return b.where(b.unsqueeze(items[0], *range(items[0].ndim, x.ndim)), b.number(part, x.dtype), x)
    if all(_is_integer(item) or isinstance(item, slice) for item in items) and not all(map(_is_all, items)):
        rows, dropped = [], [axis for axis, item in enumerate(items) if _is_integer(item)]
        for axis, item in enumerate(items):
            if axis in dropped:
                is_plain = isinstance(item, int) and item >= 0
                start = item if is_plain else b.binary("remainder", b.number(item), b.size(x, axis))
                rows.append((axis, start, b.plus(start, 1), 1))
            elif not _is_all(item):
                rows.append((axis, *_bounds(b, item)))
        part = b.squeeze(part, *range(part.ndim - x.ndim + len(dropped)))
        axes, starts, ends, steps = zip(*rows)
        return b.assigned(x, part, axes, starts, ends, steps, dropped)
    sizes, wide = b.sizes(x), dtypes.int32 if x.dtype.itemsize < 4 and not x.dtype.is_float else x.dtype
    places = _indexed(b, b.reshape(b.arange(b.times(*sizes)), sizes), items)
    part = b.expand(b.cast(b.squeeze(part, *range(part.ndim - places.ndim)), wide), b.sizes(places))
    flat = (b.reshape(each, [-1]) for each in (b.cast(x, wide), places, part))
    return b.cast(b.reshape(b.same("scatter", *flat, overwrite=True), sizes), x.dtype)


def _slice(b: Builder, x: Value, axes: Any, starts: Any, ends: Any, strides: Any = None) -> Value | None:
    steps: Any = [1] * len(axes) if strides is None else strides
    if leaves((axes, steps), Value) or min(steps, default=1) < 0:
        return None
    for axis, start, end, step in zip(axes, b.integers(starts), b.integers(ends), steps):
        x = b.slice(x, axis % x.ndim, start, end, step)
    return x


def _gather(b: Builder, x: Value, index: Any, axis: Any) -> Value | None:
    if not isinstance(index, Value) or isinstance(axis, Value) or index.ndim > 2:
        return None
    return b.gather(x, b.reshape(index, [-1]) if index.ndim == 2 else index, (axis or 0) % x.ndim)


def _nonzero(b: Builder, x: Value, as_tuple: bool = False) -> Any:
    found = _positions(b, x)
    if not as_tuple:
        return found
    return [b.entry(found, 1, n) if each.ndim == 1 else b.slice(found, 1, n, n + 1) for n, each in enumerate(b.wanted)]


def _where(b: Builder, condition: Value, x: Any, y: Any) -> Any:
    return _nonzero(b, condition, True) if x is None and y is None else None


def _scatter(b: Builder, x: Value, index: Any, updates: Any, overwrite: Any, reduce: Any) -> Value | None:
    is_usual = isinstance(index, Value) and isinstance(updates, Value) and index.ndim and reduce is None
    return b.same("scatter", x, b.reshape(index, [-1]), updates, overwrite=bool(overwrite)) if is_usual else None


def _scatter_nd(b: Builder, index: Value, updates: Value, shape: Any) -> Value:
    return b.last("scatter_nd_add", b.full(b.integers(shape), 0, updates.dtype), index, updates)


def _along(b: Builder, arr: Value, indices: Value, axis: int, broadcast: bool) -> Value | None:
    """The indices in the shape that the operators take."""
    others = [other for other in range(arr.ndim) if other != axis % max(arr.ndim, 1)]
    if not arr.ndim or (broadcast and any(arr.shape[other] == 1 != indices.shape[other] for other in others)):
        return None
    sizes = [b.size(arr if broadcast and other in others else indices, other) for other in range(arr.ndim)]
    return b.expand(b.cast(indices, dtypes.int64), sizes) if broadcast else b.cast(indices, dtypes.int64)


def _take_along(b: Builder, arr: Value, indices: Value, axis: int, broadcast: bool) -> Value | None:
    index = _along(b, arr, indices, axis, broadcast) if arr.dtype.itemsize >= 4 else None
    return index and b.last("take_along_axis", arr, index, axis=axis % arr.ndim)


def _put_along(
    b: Builder, arr: Value, indices: Value, values: Any, axis: int, reduce: str, include_self: bool, broadcast: bool
) -> Value | None:
    is_usual = reduce in ("assign", "add") and include_self and arr.dtype.itemsize >= 4
    if not is_usual or (index := _along(b, arr, indices, axis, broadcast)) is None:
        return None
    parts = b.cast(values, arr.dtype) if isinstance(values, Value) else b.number(values, arr.dtype)
    for each in () if broadcast else range(parts.ndim):
        parts = b.slice(parts, each, 0, b.size(index, each))
    parts = b.expand(parts, b.sizes(index))
    return b.same("put_along_axis", arr, index, parts, axis=axis % arr.ndim, reduce=reduce, include_self=True)


def _one_hot(b: Builder, x: Value, num_classes: Any) -> Value | None:
    if not isinstance(num_classes, Value) and num_classes < 0:
        return None
    return b.cast(b.op("one_hot", [x, b.integer(num_classes)], dtypes.float32, b.wanted[0].shape), b.wanted[0].dtype)


def _sequence_mask(b: Builder, x: Value, maxlen: Any, dtype: Any) -> Value:
    x = b.cast(x, dtypes.int64)
    steps = b.arange(b.reduce("max", x, range(x.ndim)) if maxlen is None else b.integer(maxlen))
    return b.cast(b.binary("less_than", steps, b.unsqueeze(x, x.ndim)), b.wanted[0].dtype)


RULES: dict[str, Callable[..., Any]] = {
    "slice": lambda b, input, **bounds: _slice(b, input, **bounds),
    "gather_nd": lambda b, x, index: b.last("gather_nd", x, index),
    "index_sample": lambda b, x, index: b.last("take_along_axis", x, b.cast(index, dtypes.int64), axis=1),
    "scatter_nd_add": lambda b, x, index, updates: b.same("scatter_nd_add", x, index, updates),
    "Tensor.__getitem__": _getitem, "Tensor.__setitem__": _setitem, "strided_slice": _slice, "gather": _gather,
    "index_select": _gather, "masked_select": lambda b, x, mask: b.last("masked_select", *b.alike(x, mask)),
    "nonzero": _nonzero, "where": _where, "scatter": _scatter,
    "take_along_axis": _take_along, "put_along_axis": _put_along,
    "scatter_nd": _scatter_nd, "nn.functional.one_hot": _one_hot, "nn.functional.sequence_mask": _sequence_mask,
}  # fmt: skip
