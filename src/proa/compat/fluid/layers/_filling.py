"""Ranges, constants and random integers in the spellings of the coming Paddle 2."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa import tensor
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._lib.programs.op import op, put
from proa.compat.fluid.initializer import _seeded
from proa.compat.fluid.layers import _creation
from proa.compat.fluid.layers._support import integers

__all__ = ["arange", "linspace", "eye", "full", "full_like", "randn", "randint", "randperm", "sampling_id"]


def _leaf(made: Tensor, out: Tensor | None, stop_gradient: bool) -> Tensor:
    result: Tensor = put(out, made)
    result.stop_gradient = stop_gradient or not result.dtype.is_float
    return result


def arange(start: Any, end: Any, step: Any = 1, dtype: Any = None, name: str | None = None) -> Tensor:
    """From `start` up to `end`, by default in float32."""
    return _creation.range(start, end, step, dtype or "float32")


@op
def linspace(start: Any, stop: Any, num: Any, dtype: Any) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`."""
    return tensor.linspace(start, stop, integers(num)[0], dtype)


@op
def eye(
    num_rows: int, num_columns: int | None = None, batch_shape: Sequence[int] | None = None, dtype: Any = "float32"
) -> Tensor:
    """Ones on the diagonal, for each entry of `batch_shape`."""
    matrix = tensor.eye(num_rows, num_columns, dtype)
    return tensor.tile(matrix, [*batch_shape, 1, 1]) if batch_shape else matrix


def full(
    shape: Any, fill_value: Any, out: Tensor | None = None, dtype: Any = None, device: str | None = None,
    stop_gradient: bool = True, name: str | None = None,
) -> Tensor:  # fmt: skip
    """`fill_constant`, by default in float32."""
    return _leaf(_creation.fill_constant(shape, dtype or "float32", fill_value), out, stop_gradient)


@op(rows=1)
def _fill_any_like(x: Tensor, value: float, dtype: Any) -> Tensor:
    return tensor.full_like(x, value, dtype)


def full_like(
    input: Tensor, fill_value: float, out: Tensor | None = None, dtype: Any = None, device: str | None = None,
    stop_gradient: bool = True, name: str | None = None,
) -> Tensor:  # fmt: skip
    """`fill_value` in the shape of `input`."""
    return _leaf(_fill_any_like(input, fill_value, dtype), out, stop_gradient)


def randn(
    shape: Any, out: Tensor | None = None, dtype: Any = None, device: str | None = None, stop_gradient: bool = True,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """Standard Gaussian."""
    return _leaf(_creation.gaussian_random(shape, dtype=dtype or "float32"), out, stop_gradient)


@op(out="out")
def randint(
    low: int, high: int | None = None, shape: Any = None, out: Tensor | None = None, dtype: Any = None,
    device: str | None = None, stop_gradient: bool = False, seed: int = 0, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Integers in [low, high), or in [0, low)."""
    with _seeded(seed):
        return tensor.randint(low, high, [1] if shape is None else integers(shape), dtype or "int64")


@op(out="out")
def randperm(
    n: int, out: Tensor | None = None, dtype: Any = "int64", device: str | None = None, stop_gradient: bool = True,
    seed: int = 0,
) -> Tensor:  # fmt: skip
    """The integers below `n` in a random order."""
    with _seeded(seed):
        return tensor.randperm(n, dtype)


@op
def sampling_id(x: Tensor, min: float = 0.0, max: float = 1.0, seed: int = 0, dtype: Any = "float32") -> Tensor:
    """For each row of probabilities, the int64 column where their sum passes a uniform number from [min, max)."""
    rows, columns = x.shape
    with _seeded(seed):
        is_passed = tensor.cumsum(x.detach(), 1) <= tensor.uniform([rows, 1], x.dtype, min, max)
    return tensor.clip(tensor.sum(astype(is_passed, dtypes.int64), 1), max=columns - 1)
