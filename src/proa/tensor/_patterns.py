"""Functions that make tensors of a fixed pattern: windows, closed ranges and the indices of triangles."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.tensor import Tensor, from_array, scalar
from proa._engine.ir.dtypes import float64
from proa._lib.arguments import Function, creating, dtype_or, ints, number
from proa.tensor._creation import arange, ones
from proa.tensor._reductions import index_dtype
from proa.tensor._special import i0

__all__ = [
    "range", "tril_indices", "triu_indices", "bartlett_window", "blackman_window", "hamming_window", "hann_window",
    "kaiser_window",
]  # fmt: skip


@creating
def range(start: Any = 0, end: Any = None, step: Any = 1, dtype: Any = None) -> Tensor:
    """Like `arange`, but it includes `end`, and gives floats by default."""
    start, end, step = map(number, (0, start, step) if end is None else (start, end, step))
    if step == 0:
        raise ValueError(f"range: cannot count from {start} to {end} in steps of 0.")
    count = int((end - start) / step) + 1
    return astype(arange(count, dtype=float64) * step + start, dtype_or(dtype))


def _triangle(name: str, row: Any, col: Any, offset: int, dtype: Any) -> Tensor:
    rows, columns = ints(name, [row, row if col is None else col])
    if min(rows, columns) < 0:
        raise ValueError(f"{name}: sizes cannot be negative, got {rows} and {columns}.")
    return from_array(np.array(getattr(np, name)(rows, offset, columns), index_dtype(name, dtype).numpy))


@creating
def tril_indices(row: int, col: int | None = None, offset: int = 0, dtype: Any = "int64") -> Tensor:
    """The rows and, below them, the columns of the elements that `tril` keeps."""
    return _triangle("tril_indices", row, col, offset, dtype)


@creating
def triu_indices(row: int, col: int | None = None, offset: int = 0, dtype: Any = "int64") -> Tensor:
    """The rows and, below them, the columns of the elements that `triu` keeps."""
    return _triangle("triu_indices", row, col, offset, dtype)


def _window(length: int, periodic: bool, dtype: Any, layout: Any, curve: Function) -> Tensor:
    """`curve` at points from -1 to 1. A periodic window is one longer, without its last point."""
    if length < 0 or layout is not None:
        raise ValueError(f"A window needs a length of at least 0 and layout=None, got {length} and {layout!r}.")
    if length < 2:
        return ones([length], dtype)
    return astype(curve(arange(length, dtype=float64) * 2 / (length - (not periodic)) - 1), dtype_or(dtype))


@creating
def bartlett_window(window_length: int, periodic: bool = True, *, dtype: Any = "float32", layout: Any = None) -> Tensor:
    """A triangular window."""
    return _window(window_length, periodic, dtype, layout, lambda t: 1 - e.abs_(t))


@creating
def blackman_window(window_length: int, periodic: bool = True, *, dtype: Any = "float32", layout: Any = None) -> Tensor:
    """Blackman's window of three cosines."""
    return _window(
        window_length, periodic, dtype, layout, lambda t: 0.42 + e.cos(t * math.pi) / 2 + 0.08 * e.cos(t * math.tau)
    )


@creating
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: Any = "float32",
    layout: Any = None,
) -> Tensor:
    """The window alpha - beta * cos, over one period."""
    return _window(window_length, periodic, dtype, layout, lambda t: alpha + beta * e.cos(t * math.pi))


@creating
def hann_window(window_length: int, periodic: bool = True, *, dtype: Any = "float32", layout: Any = None) -> Tensor:
    """A raised cosine that starts at 0."""
    return hamming_window(window_length, periodic, 0.5, 0.5, dtype=dtype, layout=layout)


@creating
def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, *, dtype: Any = "float32", layout: Any = None
) -> Tensor:
    """Kaiser's window, which narrows as `beta` grows."""
    peak = i0(scalar(beta, float64))
    return _window(window_length, periodic, dtype, layout, lambda t: i0(beta * e.sqrt(1 - t * t)) / peak)
