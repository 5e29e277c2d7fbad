"""Adds operators to a graph, and works out the types of what they give."""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from proa._engine.backends.reference import uniform_array
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType, int64
from proa._engine.ir.spec import Spec
from proa._lib.interchange.graph import Block, Operator, Value
from proa._lib.trees import leaves

Size = int | Value  # the latter int64 and without axes
FAR = 2**31 - 1  # past the end of any axis

_GIVING_BOOLS = ("equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal")


def known(sizes: Sequence[Size]) -> tuple[int, ...]:
    return tuple(-1 if isinstance(size, Value) else size for size in sizes)


def broadcast(*values: Value) -> tuple[int, ...]:
    columns = itertools.zip_longest(*(value.shape[::-1] for value in values), fillvalue=1)
    return tuple(max(sizes) if max(sizes) > 1 else min(sizes) for sizes in columns)[::-1]


class Builder:
    def __init__(self, unrolls: bool = False) -> None:
        self.block, self.origin = Block(), ""
        self.unrolls = unrolls  # loops of a known length
        self.wanted: list[Value] = []  # the types of the results of the call that is being written

    @contextlib.contextmanager
    def inner(self, arguments: Sequence[Value] = ()) -> Iterator[Block]:
        outer, self.block = self.block, Block(list(arguments))
        try:
            yield self.block
        finally:
            self.block = outer

    def add(self, kind: str, inputs: Sequence[Any], outputs: list[Any], *blocks: Block, **attrs: Any) -> list[Any]:
        self.block.operators.append(Operator(kind, list(inputs), attrs, outputs, list(blocks), self.origin))
        return outputs

    def op(self, kind: str, inputs: Sequence[Any], gives: DType, sizes: Sequence[Size], /, **attrs: Any) -> Value:
        self.add(kind, inputs, [made := Value(gives, known(sizes))], **attrs)
        return made

    def same(self, kind: str, x: Value, /, *others: Any, **attrs: Any) -> Value:
        """An operator that gives the type of `x`."""
        return self.op(kind, [x, *others], x.dtype, x.shape, **attrs)

    def last(self, kind: str, /, *inputs: Any, **attrs: Any) -> Value:
        """An operator that gives the result of the call."""
        return self.op(kind, inputs, self.wanted[0].dtype, self.wanted[0].shape, **attrs)

    def constant(self, array: np.ndarray) -> Value:
        return Value(dtypes.as_dtype(array.dtype), array.shape, constant=array)

    def number(self, item: Any, dtype: DType = int64) -> Value:
        """A tensor without axes, from a number or a tensor of one element."""
        if isinstance(item, Value):
            return self.cast(self.reshape(item, []), dtype)
        item = item.item() if isinstance(item, np.generic | np.ndarray) else item
        return self.constant(np.array(uniform_array(item, Spec((), dtype))))

    def full(self, sizes: Any, item: Any, dtype: DType, shape: Sequence[int] | None = None) -> Value:
        shape = known(sizes) if shape is None else shape
        return self.op("full_with_tensor", [self.number(item, dtype), sizes], dtype, shape, dtype=dtype)

    def integer(self, item: Any) -> Size:
        return self.number(item) if isinstance(item, Value) else operator.index(item)

    def integers(self, items: Any) -> list[Size]:
        """From a number, a tensor, or a list of either."""
        if not isinstance(items, Value) or not items.ndim:
            return [self.integer(item) for item in leaves(items.tolist() if isinstance(items, np.ndarray) else items)]
        if items.shape[0] < 0:
            raise NotImplementedError("the number of its sizes varies")
        return [self.entry(self.cast(items, int64), 0, place) for place in range(items.shape[0])]

    def size(self, x: Value, axis: int) -> Size:
        if x.shape[axis] >= 0:
            return x.shape[axis]
        return self.entry(self.op("shape64", [x], int64, [x.ndim]), 0, axis % x.ndim)

    def sizes(self, x: Value) -> list[Size]:
        return [self.size(x, axis) for axis in range(x.ndim)]

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype is dtype else self.op("cast", [x], dtype, x.shape, dtype=dtype)

    def binary(self, kind: str, x: Any, y: Any) -> Value:
        """A number takes the dtype of the other operand."""
        dtype = next((item.dtype for item in (x, y) if isinstance(item, Value)), int64)
        x, y = (item if isinstance(item, Value) else self.number(item, dtype) for item in (x, y))
        return self.op(kind, [x, y], dtypes.bool_ if kind in _GIVING_BOOLS else dtype, broadcast(x, y))

    def plus(self, x: Size, y: Size) -> Size:
        return x + y if isinstance(x, int) and isinstance(y, int) else self.binary("add", x, y)

    def times(self, *factors: Size) -> Size:
        product: Size = int(np.prod([factor for factor in factors if isinstance(factor, int)]))
        for factor in leaves(factors, Value):
            product = factor if isinstance(product, int) and product == 1 else self.binary("multiply", factor, product)
        return product

    def where(self, condition: Value, x: Any, y: Any) -> Value:
        dtype = next((item.dtype for item in (x, y) if isinstance(item, Value)), int64)
        x, y = (item if isinstance(item, Value) else self.number(item, dtype) for item in (x, y))
        if dtype.itemsize < 4 and not dtype.is_float:
            return self.cast(self.where(condition, self.cast(x, dtypes.int32), self.cast(y, dtypes.int32)), dtype)
        return self.op("where", [condition, x, y], dtype, broadcast(condition, x, y))

    def alike(self, *parts: Value) -> list[Value]:
        """Broadcast to one shape."""
        shape = broadcast(*parts)
        if -1 not in shape:
            return [self.expand(part, shape) for part in parts]
        total = functools.reduce(
            functools.partial(self.binary, "add"), (self.cast(part, dtypes.int32) for part in parts)
        )
        sizes = self.op("shape64", [total], int64, [len(shape)])
        return [self.op("expand", [part, sizes], part.dtype, shape) for part in parts]

    def reshape(self, x: Value, sizes: Sequence[Size]) -> Value:
        if x.shape == known(sizes) and -1 not in x.shape:
            return x
        return self.op("reshape", [x, list(sizes)], x.dtype, sizes)

    def transpose(self, x: Value, perm: Sequence[int]) -> Value:
        if list(perm) == sorted(perm):
            return x
        return self.op("transpose", [x], x.dtype, [x.shape[axis] for axis in perm], perm=list(perm))

    def moved(self, x: Value, source: int, place: int) -> Value:
        perm = list(range(x.ndim))
        perm.insert(place % x.ndim, perm.pop(source))
        return self.transpose(x, perm)

    def unsqueeze(self, x: Value, *axes: int) -> Value:
        """`axes` are places in the result, in ascending order."""
        shape = list(x.shape)
        for axis in axes:
            shape.insert(axis, 1)
        return self.op("unsqueeze", [x, list(axes)], x.dtype, shape) if axes else x

    def squeeze(self, x: Value, *axes: int) -> Value:
        shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
        return self.op("squeeze", [x, list(axes)], x.dtype, shape) if axes else x

    def expand(self, x: Value, sizes: Sequence[Size]) -> Value:
        if x.shape == known(sizes) and -1 not in x.shape:
            return x
        return self.op("expand", [x, list(sizes)], x.dtype, sizes)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        shape, lengths = list(map(max, zip(*(part.shape for part in parts)))), [part.shape[axis] for part in parts]
        shape[axis] = -1 if -1 in lengths else sum(lengths)
        return self.op("concat", [list(parts), axis], parts[0].dtype, shape)

    def entry(self, x: Value, axis: int, place: Size) -> Value:
        """`x` at one `place` of an axis, without that axis."""
        end = FAR if isinstance(place, int) and place == -1 else self.plus(place, 1)
        flag, shape = 1 if isinstance(place, int) else -1, x.shape[:axis] + x.shape[axis + 1 :]
        return self.op(
            "slice", [x, [place], [end]], x.dtype, shape, axes=[axis], infer_flags=[flag], decrease_axis=[axis]
        )

    def slice(self, x: Value, axis: int, start: Size, end: Size, step: int = 1) -> Value:
        """As Python slices."""
        shape, is_fixed = list(x.shape), x.shape[axis] >= 0 and not leaves((start, end), Value)
        shape[axis] = len(range(x.shape[axis])[start:end:step]) if is_fixed else -1  # type: ignore[index]
        if step != 1:
            return self.op("strided_slice", [x, [start], [end], [step]], x.dtype, shape, axes=[axis])
        flags = [1 if is_fixed else -1]
        return self.op("slice", [x, [start], [end]], x.dtype, shape, axes=[axis], infer_flags=flags, decrease_axis=[])

    def gather(self, x: Value, index: Value, axis: int) -> Value:
        """`index` may have any shape, which takes the place of the axis."""
        shape = [*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]]
        if x.dtype is dtypes.bool_:
            return self.cast(self.gather(self.cast(x, dtypes.int32), index, axis), x.dtype)
        if index.ndim < 2:
            return self.op("gather", [x, index, axis], x.dtype, shape)
        rows = self.op(
            "gather", [x, self.reshape(index, [-1]), axis], x.dtype, [*x.shape[:axis], -1, *x.shape[axis + 1 :]]
        )
        sizes = self.sizes(x)
        return self.reshape(rows, [*sizes[:axis], *self.sizes(index), *sizes[axis + 1 :]])

    def arange(self, count: Size, dtype: DType = int64) -> Value:
        return self.op("arange", [self.number(n, dtype) for n in (0, count, 1)], dtype, [count], dtype=dtype)

    def reduce(self, kind: str, x: Value, axes: Sequence[int], keepdim: bool = False) -> Value:
        if not axes:
            return x
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keepdim or axis not in axes]
        if x.dtype is dtypes.bool_ and kind in ("max", "min"):
            return self.op({"max": "any", "min": "all"}[kind], [x], x.dtype, shape, axis=list(axes), keepdim=keepdim)
        if not x.dtype.is_float and x.dtype.itemsize < 4:
            return self.cast(self.reduce(kind, self.cast(x, dtypes.int32), axes, keepdim), x.dtype)
        more: dict[str, Any] = {"sum": {"dtype": x.dtype}, "prod": {"reduce_all": False}}.get(kind, {})  # type: ignore[assignment]
        return self.op(kind, [x, list(axes)], x.dtype, shape, keepdim=keepdim, **more)

    def assigned(
        self, x: Value, part: Value, axes: Any, starts: Any, ends: Any, steps: Any, dropped: Any = ()
    ) -> Value:
        lists = {"axes": list(axes), "decrease_axes": list(dropped), "none_axes": []}
        return self.same("set_value_with_tensor", x, part, list(starts), list(ends), list(steps), **lists)

    def appended(self, array: Value, x: Value) -> Value:
        inputs = [array, x, self.op("array_length", [array], int64, [1])]
        return self.add("array_write_", inputs, [array.another()])[0]
