"""Primitives that rearrange elements. Those of kind "view" cost nothing inside a plan."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from proa._engine.core.checks import any_below, broadcast_shapes, check_same_dtype
from proa._engine.core.primitive import Primitive
from proa._engine.core.tensor import Tensor, filled, scalar, spec_of, zeros_like
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.hot import hot
from proa._engine.ir.spec import Shape, Spec, reshaped_strides


class Cut(NamedTuple):
    """What a slice takes of one axis. Its start is an input, not structure."""

    axis: int
    size: int
    step: int


class Span(NamedTuple):
    """Like a `range`, but its start and its size may be symbols."""

    start: int
    size: int
    step: int = 1


Window = tuple[Cut, ...]
Ranges = Mapping[int, range | Span]


def span(start: int, stop: int) -> Span:
    return Span(start, max(stop - start, 0))


def as_span(positions: range | Span) -> Span:
    return Span(positions.start, len(positions), positions.step) if isinstance(positions, range) else positions


class Reshape(Primitive):
    kind = "view"

    def infer(self, x: Spec, *, shape: Shape) -> Spec:
        if math.prod(shape) != x.size or any_below(shape, 0):
            raise ShapeError(f"reshape: {list(x.shape)} has {x.size} elements, which do not fill {list(shape)}.")
        strides = None if x.is_row_major else reshaped_strides(x.shape, x.strides, shape)
        return Spec(shape, x.dtype, strides and sorted(range(len(shape)), key=lambda axis: -strides[axis]))

    def reference(self, x: np.ndarray, *, shape: Shape) -> np.ndarray:
        return x.reshape(shape)

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, *, shape: Shape) -> list[Tensor]:
        return [reshape(grad, shape=spec_of(x).shape)]


class Transpose(Primitive):
    kind = "view"

    def infer(self, x: Spec, *, perm: Shape) -> Spec:
        if sorted(perm) != list(range(x.ndim)):
            raise ShapeError(f"transpose: {list(perm)} is not a permutation of the axes of {list(x.shape)}.")
        return Spec([x.shape[axis] for axis in perm], x.dtype, [perm.index(axis) for axis in x.order])

    def reference(self, x: np.ndarray, *, perm: Shape) -> np.ndarray:
        return x.transpose(perm)

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, *, perm: Shape) -> list[Tensor]:
        return [transpose(grad, perm=tuple(map(perm.index, range(len(perm)))))]


class Broadcast(Primitive):
    kind = "view"

    def infer(self, x: Spec, *, shape: Shape, order: Shape | None = None) -> Spec:
        if any_below(shape, 0) or broadcast_shapes("expand", x.shape, shape) != shape:
            raise ShapeError(f"expand: {list(x.shape)} does not broadcast to {list(shape)}.")
        if math.prod(shape) >= 1 << 59:
            raise MemoryError(f"expand: {list(shape)} has more elements than can be addressed.")
        return Spec(shape, x.dtype, order)

    def reference(self, x: np.ndarray, *, shape: Shape, order: Shape | None = None) -> np.ndarray:
        return np.broadcast_to(x, shape)

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, **attrs: Any) -> list[Tensor]:
        return [grad]


class Iota(Primitive):
    """0, 1, ..., size - 1."""

    kind = "view"

    def infer(self, *, size: int, dtype: DType) -> Spec:
        assert dtype in (dtypes.int32, dtypes.int64) and size >= 0
        return Spec((size,), dtype)

    def reference(self, *, size: int, dtype: DType) -> np.ndarray:
        return np.arange(size)


def _windowed(x: Spec, window: Window) -> Spec:
    sizes = {axis: size for axis, size, _ in window}
    return x.with_shape(sizes.get(axis, size) for axis, size in enumerate(x.shape))


def _numpy_index(ndim: int, starts: Sequence[np.ndarray], window: Window) -> tuple[Any, ...]:
    index = [slice(None)] * ndim
    for start, (axis, size, step) in zip(map(int, starts), window):
        stop = start + size * step
        index[axis] = slice(start, stop if stop >= 0 else None, step) if size else slice(0)
    return (*index, ...)


class Slice(Primitive):
    """Apply it through `take_slice`, which checks the bounds."""

    kind = "view"
    saves_inputs = True

    def infer(self, x: Spec, *starts: Spec, window: Window) -> Spec:
        return _windowed(x, window)

    def reference(self, x: np.ndarray, *starts: np.ndarray, window: Window) -> np.ndarray:
        return x[_numpy_index(x.ndim, starts, window)]

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, *starts: Tensor, window: Window) -> list[Patch]:
        return [Patch(spec_of(x), lambda total: update_slice(total, grad, *starts, window=window, add=True))]


class UpdateSlice(Primitive):
    """`x` with `part` put in a slice of it, or added there. Apply it through `put_slice`."""

    saves_inputs = True

    def infer(self, x: Spec, part: Spec, *starts: Spec, window: Window, add: bool) -> Spec:
        check_same_dtype("set_value", x, part)
        shape = _windowed(x, window).shape
        if broadcast_shapes("set_value", part.shape, shape) != shape:
            raise ShapeError(f"set_value: a value of shape {list(part.shape)} does not fit in {list(shape)}.")
        return x

    def reference(self, x: np.ndarray, part: np.ndarray, *starts: np.ndarray, window: Window, add: bool) -> np.ndarray:
        result, index = x.copy(), _numpy_index(x.ndim, starts, window)
        result[index] = result[index] + part if add else part
        return result

    def gradient(
        self, grad: Tensor, out: Tensor, x: Tensor, part: Tensor, *starts: Tensor, window: Window, add: bool
    ) -> list[Tensor]:
        rest = grad if add else update_slice(grad, scalar(0, grad.dtype), *starts, window=window, add=False)
        return [rest, slice_(grad, *starts, window=window)]


class Concat(Primitive):
    def infer(self, *parts: Spec, axis: int) -> Spec:
        check_same_dtype("concat", *parts)
        first, *others = [(part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in parts]
        if any(other != first for other in others) or not parts[0].ndim:
            shapes = ", ".join(str(list(part.shape)) for part in parts)
            raise ShapeError(f"concat: shapes must agree on every axis but {axis}, got {shapes}.")
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        order = next((part.order for part in parts if not part.is_row_major), None)
        if (len(parts), len(shape), axis) == (2, 4, 2) and parts[1].shape[2] == 1 and (order or (3,))[-1] == 3:
            order = 2, 0, 1, 3  # a cache [batch, head, time, width], which so can grow in place
        return Spec(shape, parts[0].dtype, order)

    def reference(self, *parts: np.ndarray, axis: int) -> np.ndarray:
        return np.concatenate(parts, axis)

    def gradient(self, grad: Tensor, out: Tensor, *parts: Tensor, axis: int) -> list[Tensor]:
        return split.many(grad, axis=axis, sizes=tuple(part.shape[axis] for part in parts))


class Split(Primitive):
    kind = "view"
    has_many_outputs = True

    def infer(self, x: Spec, *, axis: int, sizes: Shape) -> list[Spec]:
        if sum(sizes) != x.shape[axis] or any_below(sizes, 0):
            raise ShapeError(f"split: sizes {list(sizes)} do not add up to axis {axis} of {list(x.shape)}.")
        return [_windowed(x, (Cut(axis, size, 1),)) for size in sizes]

    def reference(self, x: np.ndarray, *, axis: int, sizes: Shape) -> tuple[np.ndarray, ...]:
        return tuple(np.split(x, list(itertools.accumulate(sizes[:-1])), axis))

    def gradient(self, grads: list[Tensor | None], outs: list[Tensor], x: Tensor, *, axis: int, sizes: Shape) -> Any:
        return [concat(*[zeros_like(out) if grad is None else grad for grad, out in zip(grads, outs)], axis=axis)]


reshape = Reshape("reshape")
transpose = Transpose("transpose")
broadcast = Broadcast("broadcast")
iota = Iota("iota")
slice_ = Slice("slice")
update_slice = UpdateSlice("update_slice")
concat = Concat("concat")
split = Split("split")


@hot
def _starts_and_window(x: Tensor, ranges: Ranges) -> tuple[list[Tensor], Window]:
    shape, starts, window = spec_of(x).shape, [], []
    for axis, positions in ranges.items():
        start, size, step = positions if type(positions) is Span else as_span(positions)
        if size and not (0 <= start < shape[axis] and 0 <= start + (size - 1) * step < shape[axis]):
            raise IndexError(f"slice: {positions} is outside axis {axis} of {list(shape)}.")
        starts.append(scalar(start if size else 0, dtypes.int64))
        window.append(Cut(axis, size, step if size > 1 else 1))
    return starts, tuple(window)


def take_slice(x: Tensor, ranges: Ranges) -> Tensor:
    """The elements of `x` at the positions that `ranges` gives for some of its axes."""
    starts, window = _starts_and_window(x, ranges)
    return slice_(x, *starts, window=window)


def put_slice(x: Tensor, ranges: Ranges, part: Tensor) -> Tensor:
    """`x` with `part` broadcast into the slice that `take_slice` would give."""
    starts, window = _starts_and_window(x, ranges)
    return update_slice(x, part, *starts, window=window, add=False)


def pad(x: Tensor, widths: Sequence[tuple[int, int]], fill: float = 0) -> Tensor:
    """`x` with `fill` before and after it on each axis. A negative width crops."""
    spec = spec_of(x)
    shape = [size + low + high for size, (low, high) in zip(spec.shape, widths)]
    crops = {a: span(max(-low, 0), spec.shape[a] + min(high, 0)) for a, (low, high) in enumerate(widths)}
    if any_below(shape, 0):
        raise ShapeError(f"pad: widths {list(widths)} crop more than all of {list(spec.shape)}.")
    if any(min(pair) < 0 for pair in widths):
        x = take_slice(x, crops)
    inside = {a: Span(max(low, 0), crops[a].size) for a, (low, _) in enumerate(widths)}
    return put_slice(filled(spec.with_shape(shape), fill), inside, x)


@hot
def reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    """`x` in `shape`; `x` itself if it has that shape."""
    shape = tuple(shape)
    own = x._value.spec.shape
    return x if len(own) == len(shape) and own == shape else reshape(x, shape=shape)


def moveaxis(x: Tensor, source: int, destination: int) -> Tensor:
    """`x` with one axis moved; `x` itself if that changes nothing."""
    perm = list(range(x.ndim))
    perm.insert(destination % x.ndim, perm.pop(source))
    return x if perm == sorted(perm) else transpose(x, perm=tuple(perm))


def positions(shape: Sequence[int], axis: int, dtype: DType = dtypes.int64) -> Tensor:
    """Each element's index along `axis`, shaped to broadcast against `shape`."""
    return reshaped(iota(size=shape[axis], dtype=dtype), [n if a == axis else 1 for a, n in enumerate(shape)])


class Patch(NamedTuple):
    """The gradient of a slice. Adding it in place keeps a loop over T slices at O(T), not O(T * T)."""

    spec: Spec
    add_to: Callable[[Tensor], Tensor]
