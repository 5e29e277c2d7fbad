"""What the operations on boxes share."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core.checks import check_float, check_integer
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.tensor import Tensor, read, spec_of
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError


def check_shape(name: str, what: str, x: Tensor, *sizes: int | str, integers: bool = False) -> None:
    """Check that `x` holds floats, or `integers`, in the shape `sizes`, where a letter stands for any size."""
    if integers:
        check_integer(name, spec_of(x), what)
    else:
        check_float(name, spec_of(x))
    if x.ndim != len(sizes) or any(size != n for size, n in zip(sizes, x.shape) if not isinstance(size, str)):
        raise ShapeError(f"{name}: {what} must have the shape [{', '.join(map(str, sizes))}], got {x.shape}.")


def floats_of(x: Tensor) -> np.ndarray:
    """The elements of `x`, in at least 32 bits."""
    return read(astype(x, dtypes.accumulator(x.dtype)))


def areas(boxes: np.ndarray, margin: int) -> np.ndarray:
    """Of boxes [..., 4] whose sides are `margin` longer than their corners are apart. One turned inside out has 0."""
    width, height = boxes[..., 2] - boxes[..., 0], boxes[..., 3] - boxes[..., 1]
    return np.where((width < 0) | (height < 0), 0, (width + margin) * (height + margin))


def numbers(value: Any) -> list[float]:
    return [] if value is None else np.ravel(value).astype(float).tolist()
