"""Functions that make tensors from data, shapes and ranges."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from proa._engine.core import views
from proa._engine.core.checks import any_below
from proa._engine.core.indexing import expanded
from proa._engine.core.operands import complex_scalar
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import astype, masked, where
from proa._engine.core.primitives.movement import iota, positions, reshaped
from proa._engine.core.tensor import Tensor, filled, from_bits, read, scalar
from proa._engine.ir import dtypes
from proa._engine.ir.buffer import check_fits
from proa._engine.ir.dtypes import DType, as_dtype
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.arguments import (
    Ints,
    converted,
    creating,
    creating_from_shape,
    dtype_or,
    ints,
    number,
    public,
)
from proa._lib.places import current, resolve

__all__ = [
    "to_tensor", "full", "zeros", "ones", "full_like", "zeros_like", "ones_like", "empty", "empty_like", "arange",
    "linspace", "logspace", "eye", "tril", "triu", "meshgrid", "clone", "cast",
]  # fmt: skip


@creating
def to_tensor(data: Any, dtype: Any = None, place: Any = None, stop_gradient: bool = True) -> Tensor:
    """A copy of a number, nested list, array or tensor, with no history."""
    tensor = converted(data, None if dtype is None else as_dtype(dtype))
    if place is not None and resolve("to_tensor", place) != current():
        tensor._is_on_host = True
    tensor.stop_gradient = stop_gradient
    return tensor


def full_of(name: str, spec: Spec, value: Any) -> Tensor:
    """A constant of `spec` that holds a number, or a tensor's one element, everywhere."""
    if not isinstance(value, Tensor):
        value = number(value)
        if not isinstance(value, complex):
            return filled(spec, float(value) if isinstance(value, str) else value)
        value = complex_scalar(value, dtypes.complex128)
    if value.size != 1:
        raise ShapeError(f"{name}: the value must have one element, got shape {value.shape}.")
    return expanded(reshaped(converted(value, spec.dtype), ()), spec.shape)


@creating
def full(shape: Ints, fill_value: Any, dtype: Any = None) -> Tensor:
    """`fill_value` in every element. Even an integer gives the default floating dtype; a bool gives bool."""
    default = dtypes.bool_ if isinstance(fill_value, bool | np.bool_) else None
    if isinstance(fill_value, complex):
        default = dtypes.complex128
    return full_of("full", Spec(ints("full", shape), dtype_or(dtype, default)), fill_value)


@creating_from_shape
def zeros(shape: Ints, dtype: Any = None) -> Tensor:
    """A tensor of zeros."""
    return filled(Spec(ints("zeros", shape), dtype_or(dtype)), 0)


@creating_from_shape
def ones(shape: Ints, dtype: Any = None) -> Tensor:
    """A tensor of ones."""
    return filled(Spec(ints("ones", shape), dtype_or(dtype)), 1)


@creating
def full_like(x: Tensor, fill_value: Any, dtype: Any = None) -> Tensor:
    """`fill_value` in the shape of `x`, and by default in its dtype."""
    spec = x._value.spec
    return full_of("full_like", spec.with_dtype(dtype_or(dtype, spec.dtype)), fill_value)


@creating
def zeros_like(x: Tensor, dtype: Any = None) -> Tensor:
    """Zeros in the shape of `x`, and by default in its dtype."""
    return full_like(x, 0, dtype)


@creating
def ones_like(x: Tensor, dtype: Any = None) -> Tensor:
    """Ones in the shape of `x`, and by default in its dtype."""
    return full_like(x, 1, dtype)


# Zeros cost nothing until they are used, and keep every run the same.
empty = zeros
empty_like = zeros_like


@composite
def _arange(start: Tensor, step: Tensor, *, size: int, dtype: DType) -> Tensor:
    check_fits(size * dtype.itemsize, f"arange: a result of {size} elements")
    return astype(start + astype(iota(size=size, dtype=dtypes.int64), step.dtype) * step, dtype)


@creating
def arange(start: Any = 0, end: Any = None, step: Any = 1, dtype: Any = None) -> Tensor:
    """Numbers from `start` up to but not including `end`, `step` apart. With one argument, from 0 up to it."""
    start, end, step = map(number, (0, start, step) if end is None else (start, end, step))
    if step == 0 or not all(map(math.isfinite, (start, end, step))):
        raise ValueError(f"arange: cannot count from {start} to {end} in steps of {step}.")
    if all(isinstance(value, int) for value in (start, end, step)):
        size, wide, default = len(range(start, end, step)), dtypes.int64, dtypes.int64
    else:
        # As in Paddle, rounding in the result's dtype decides whether a last number close to `end` is there.
        rounded = np.float32 if dtype_or(dtype) is dtypes.float32 and 1e-30 < abs(step) < 1e30 else float
        size, wide, default = max(math.ceil((rounded(end) - rounded(start)) / rounded(step)), 0), dtypes.float64, None
    return _arange(scalar(start, wide), scalar(step, wide), size=size, dtype=dtype_or(dtype, default))


@composite
def _linspace(start: Tensor, stop: Tensor, *, size: int, dtype: DType) -> Tensor:
    steps = astype(iota(size=size, dtype=dtypes.int64), dtypes.float64)
    last = max(size - 1, 1)
    return astype(where(steps == last, stop, start + steps * ((stop - start) / last)), dtype)


@creating
def linspace(start: Any, stop: Any, num: Any, dtype: Any = None) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`, both included."""
    (size,) = ints("linspace", num)
    if size < 0:
        raise ValueError(f"linspace: num cannot be negative, got {size}.")
    ends = [full_of("linspace", Spec((), dtypes.float64), end) for end in (start, stop)]
    return _linspace(*ends, size=size, dtype=dtype_or(dtype))


@creating
def logspace(start: Any, stop: Any, num: Any, base: Any = 10.0, dtype: Any = None) -> Tensor:
    """`base` to the powers `linspace(start, stop, num)`."""
    return astype(float(base) ** linspace(start, stop, num, dtypes.float64), dtype_or(dtype))


def _diagonal_number(shape: list[int]) -> Tensor:
    return positions(shape[-2:], 1) - positions(shape[-2:], 0)


@creating
def eye(num_rows: Any, num_columns: Any = None, dtype: Any = None) -> Tensor:
    """A matrix with ones on its diagonal."""
    shape = list(ints("eye", [num_rows, num_rows if num_columns is None else num_columns]))
    if any_below(shape, 0):
        raise ShapeError(f"eye: sizes cannot be negative, got {shape}.")
    return astype(_diagonal_number(shape) == 0, dtype_or(dtype))


@composite
def _triangle(x: Tensor, diagonal: Tensor, *, name: str) -> Tensor:
    if x.ndim < 2:
        raise ShapeError(f"{name}: expected at least 2 dimensions, got shape {x.shape}.")
    numbers = _diagonal_number(x.shape)
    return masked(numbers <= diagonal if name == "tril" else numbers >= diagonal, x)


@public
def tril(x: Tensor, diagonal: int = 0) -> Tensor:
    """`x` with zeros above the given diagonal of its last two axes."""
    return _triangle(x, scalar(diagonal, dtypes.int64), name="tril")


@public
def triu(x: Tensor, diagonal: int = 0) -> Tensor:
    """`x` with zeros below the given diagonal of its last two axes."""
    return _triangle(x, scalar(diagonal, dtypes.int64), name="triu")


@public
def meshgrid(*args: Any, indexing: str | None = "ij") -> list[Tensor]:
    """For each of k vectors, a k-dimensional grid that varies along one axis. "xy" swaps the first two axes."""
    vectors = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
    if indexing not in ("ij", "xy", None):
        raise ValueError(f"meshgrid: indexing must be 'ij' or 'xy', got {indexing!r}.")
    if any(vector.ndim > 1 for vector in vectors):
        raise ShapeError(f"meshgrid: expected vectors, got shapes {[vector.shape for vector in vectors]}.")
    order = list(range(len(vectors)))
    if indexing == "xy":
        order[:2] = order[:2][::-1]
    shape = tuple(vectors[index].size for index in order)
    lines = [reshaped(x, [n if a == axis else 1 for a, n in enumerate(shape)]) for x, axis in zip(vectors, order)]
    return [views.alias(expanded(line, shape)) for line in lines]


@public
def clone(x: Tensor) -> Tensor:
    """A copy that gradients flow through."""
    return views.alias(x)


@public
def cast(x: Tensor, dtype: Any) -> Tensor:
    """A copy in `dtype`. Floats become integers by dropping their fraction."""
    result = astype(x, as_dtype(dtype))
    return views.alias(x) if result is x else result


def bits_as(x: Tensor, dtype: DType) -> Tensor:
    """The bytes of `x` read as `dtype`, which scales the last axis."""
    try:
        return from_bits(read(x), dtype)
    except ValueError:
        raise ShapeError(f"view: the last axis of {x._value.spec} does not divide into {dtype.name}.") from None
