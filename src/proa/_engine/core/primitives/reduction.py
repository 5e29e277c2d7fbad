"""Primitives that reduce sorted, distinct `axes` to size 1."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from proa._engine.core.checks import is_same
from proa._engine.core.primitive import Primitive
from proa._engine.core.primitives.elementwise import astype, masked, where, widened
from proa._engine.core.primitives.movement import broadcast, reshaped
from proa._engine.core.tensor import Tensor, filled, scalar, spec_of
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.graph import Graph, Op
from proa._engine.ir.spec import Shape, Spec


def _reduced(x: Spec, axes: Shape) -> Spec:
    return x.with_shape(1 if axis in axes else size for axis, size in enumerate(x.shape))


def _stretches(x: Spec, axes: Shape) -> list[list[int]]:
    """The reduced axes that are longer than 1, grouped by being neighbours in memory, innermost group first."""
    groups: list[list[int]] = [[]]
    for axis in reversed(x.order):
        if x.shape[axis] > 1:
            if axis in axes:
                groups[-1].append(axis)
            else:
                groups.append([])
    return [group for group in groups if group]


class Reduction(Primitive):
    """Kernels reduce one stretch of memory in at least 32 bits; every other case expands into such steps."""

    kind = "reduction"
    identity: int | None = None
    function: Any

    def infer(self, x: Spec, *, axes: Shape) -> Spec:
        if self.identity is None and any(x.shape[axis] == 0 for axis in axes):
            raise ShapeError(f"{self.name}: axes {list(axes)} of {list(x.shape)} hold no elements.")
        return _reduced(x, axes)

    def reference(self, x: np.ndarray, *, axes: Shape) -> Any:
        return self.function.reduce(x.astype(np.float64) if x.dtype.kind == "f" else x, axes, keepdims=True)

    def expansion(self, op: Op) -> Graph | None:
        (x,) = op.inputs
        is_simple = x.size and not x.dtype.is_half and len(_stretches(x, op.attrs["axes"])) == 1
        return None if is_simple else super().expansion(op)

    def expand(self, x: Tensor, *, axes: Shape) -> Tensor:
        spec = spec_of(x)
        if not spec.size:
            return filled(_reduced(spec, axes), self.identity or 0)
        result = widened(x)
        for stretch in _stretches(spec, axes):
            result = self(result, axes=tuple(sorted(stretch)))
        return astype(result, spec.dtype)


class Sum(Reduction):
    identity, function = 0, np.add

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, *, axes: Shape) -> list[Tensor]:
        return [broadcast(grad, shape=spec_of(x).shape, order=spec_of(x).order)]


class Product(Reduction):
    identity, function = 1, np.multiply
    saves_inputs = True

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, *, axes: Shape) -> list[Tensor]:
        # The product of the others, without dividing by a zero.
        is_zero, one = x == 0, scalar(1, x.dtype)
        zeros = sum_(astype(is_zero, dtypes.int64), axes=axes) - astype(is_zero, dtypes.int64)
        safe = where(is_zero, one, x)
        # With one other zero the result is 0, but it still has a derivative in that element.
        other_zero = sum_(masked(is_zero, x), axes=axes) - masked(is_zero, x)
        return [grad * (prod(safe, axes=axes) / safe) * where(zeros == 0, one, masked(zeros == 1, other_zero))]


class Extreme(Reduction):
    """Equal extremes share the gradient evenly."""

    saves_inputs, saves_outputs = True, (0,)

    def __init__(self, name: str, function: Any) -> None:
        super().__init__(name)
        self.function = function

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, *, axes: Shape) -> list[Tensor]:
        chosen = (x == out) | (x != x)
        return [masked(chosen, grad / sum_(astype(chosen, dtypes.accumulator(x.dtype)), axes=axes))]


sum_ = Sum("sum")
prod = Product("prod")
max_ = Extreme("max", np.maximum)
min_ = Extreme("min", np.minimum)


def count(x: Tensor, axes: Shape) -> int:
    return math.prod(spec_of(x).shape[axis] for axis in axes)


def mean(x: Tensor, axes: Shape) -> Tensor:
    return astype(sum_(widened(x), axes=axes) / count(x, axes), x.dtype)


def sum_to(x: Tensor, shape: Shape) -> Tensor:
    """Undo a broadcast from `shape` by summing."""
    full = spec_of(x).shape
    if is_same(full, shape):
        return x
    padded = (1,) * (len(full) - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(full) if size != padded[axis])
    return reshaped(sum_(x, axes=axes) if axes else x, shape)
