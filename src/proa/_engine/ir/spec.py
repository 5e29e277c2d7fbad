"""What is known of a value before it is computed: shape, element type and memory layout."""

from __future__ import annotations

import functools
import itertools
import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from sys import getrefcount

from proa._engine.ir.dtypes import DType
from proa._engine.ir.symbols import NeedsValue, Scope, Symbol, extent, scope_of

Shape = tuple[int, ...]


class Kind:
    """What is structure in a spec: its dtype, its layout, and which sizes are 0 or 1."""

    __slots__ = ("dtype", "order")

    def __init__(self, dtype: DType, order: Shape) -> None:
        self.dtype, self.order = dtype, order

    def spec(self, sizes: Iterator[int]) -> Spec:
        """The spec of this kind with the next of these sizes."""
        return Spec(itertools.islice(sizes, len(self.order)), self.dtype, self.order)


@functools.cache
def _kind_of(dtype: DType, order: Shape, extents: Shape) -> Kind:
    return Kind(dtype, order)


class Spec:
    """A dense array whose axes lie in memory in `order`, outermost first. Equal specs are one object.

    The layout follows from the operations that made a value, never from how they were run. That is what
    lets a sum walk memory in order and still give the same bits in every mode.
    """

    __slots__ = ("shape", "dtype", "order", "ndim", "size", "nbytes", "strides", "is_row_major", "kind", "scope")

    shape: Shape
    dtype: DType
    order: Shape
    ndim: int
    size: int
    nbytes: int
    strides: Shape
    is_row_major: bool
    kind: Kind
    scope: Scope | None  # of the symbols among its sizes

    def __new__(cls, shape: Iterable[int], dtype: DType, order: Sequence[int] | None = None) -> Spec:
        shape = tuple(shape)
        natural = _NATURAL[len(shape)]
        order = natural if order is None or order == natural or 0 in shape else _canonical(shape, order)
        try:
            if (self := _interned.get((shape, dtype, order))) is not None:
                return self
        except NeedsValue:
            pass
        scope = None
        if not _ONLY_INTS.issuperset(map(type, shape)):  # A subclass of int would reach every equal spec.
            shape = tuple(map(extent, shape))
            scope = scope_of(shape)
        self = object.__new__(cls)
        self.shape, self.dtype, self.order, self.scope = shape, dtype, order, scope
        self.ndim, self.size = len(shape), math.prod(shape)
        self.nbytes = self.size * dtype.itemsize
        self.strides = dense_strides(shape, order)
        self.is_row_major = order == natural
        self.kind = _kind_of(dtype, order, tuple([2 if type(size) is Symbol or size > 2 else size for size in shape]))
        if scope is not None:
            known: Spec = scope.made.setdefault((repr(shape), dtype, order), self)
            return known
        with _interning:
            if len(_interned) > _room:
                _sweep()
            return _interned.setdefault((shape, dtype, order), self)

    def with_dtype(self, dtype: DType) -> Spec:
        return self if dtype is self.dtype else Spec(self.shape, dtype, self.order)

    def with_shape(self, shape: Iterable[int]) -> Spec:
        """Another shape of the same rank, in the same layout."""
        return Spec(shape, self.dtype, self.order)

    def __reduce__(self) -> tuple[object, ...]:
        return Spec, (self.shape, self.dtype, self.order)

    def __repr__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}"


class _Natural(dict[int, Shape]):
    def __missing__(self, ndim: int) -> Shape:
        return self.setdefault(ndim, tuple(range(ndim)))


_interned: dict[tuple[Shape, DType, Shape], Spec] = {}  # A weak one would double the cost of a new size.
_NATURAL = _Natural()
_interning = threading.RLock()
_room = _LEAST_ROOM = 1024
_ONLY_INTS = frozenset([int])


def _sweep() -> None:
    """Drop the specs that nothing else holds."""
    global _room
    unheld = next(map(getrefcount, {0: object()}.values()))
    for key, count in zip(list(_interned), list(map(getrefcount, _interned.values()))):
        if count <= unheld and (spec := _interned.pop(key, None)) is not None and getrefcount(spec) > unheld:
            _interned[key] = spec  # Another thread has just found it.
    _room = 2 * len(_interned) + _LEAST_ROOM


def _canonical(shape: Shape, order: Sequence[int]) -> Shape:
    # An axis of size 1 can lie anywhere, so it is put in its natural place.
    if 1 not in shape:
        return tuple(order)
    moved = (axis for axis in order if shape[axis] != 1)
    return tuple(axis if size == 1 else next(moved) for axis, size in enumerate(shape))


def dense_strides(shape: Shape, order: Sequence[int]) -> Shape:
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = step
        step *= shape[axis]
    return tuple(strides)


def channels_last(ndim: int) -> Shape:
    """The layout of an image batch [N, C, *spatial] with the channels innermost."""
    return (0, *range(2, ndim), 1)


def filter_order(ndim: int) -> Shape:
    """The layout in which kernels read convolution weights [out, in, *taps]: taps, in, out."""
    return (*range(2, ndim), 1, 0)


def reshaped_strides(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    """Strides that show the same memory under `new_shape`, or None if only a copy can."""
    if 0 in shape:
        return (0,) * len(new_shape)
    runs: list[tuple[int, int]] = []  # (length, stride) of each evenly spaced stretch
    for size, stride in zip(shape, strides):
        if size == 1:
            continue
        if runs and runs[-1][1] == size * stride:
            runs[-1] = (runs[-1][0] * size, stride)
        else:
            runs.append((size, stride))
    result, left, step = [], 1, 1
    for size in reversed(new_shape):
        if left == 1 and size != 1:
            left, step = runs.pop()
        if left % size:
            return None
        result.append(step)
        left, step = left // size, step * size
    return tuple(reversed(result))
