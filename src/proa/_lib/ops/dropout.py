"""The mask of dropout. It is a function of one draw, so the backward pass can make it again."""

from __future__ import annotations

from typing import Any

from proa._engine.core import random
from proa._engine.core.checks import check_axes, check_float
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import astype, masked, widened
from proa._engine.core.tensor import Tensor, spec_of
from proa._engine.ir import dtypes
from proa._lib.ops.numbers import select


def kept(x: Tensor, key: Tensor, draw: Tensor, p: Tensor, axis: Any) -> Tensor:
    check_float("dropout", spec_of(x))
    shape = spec_of(x).shape
    if axis is not None:
        axes = check_axes("dropout", axis if isinstance(axis, tuple) else [axis], x.ndim)
        shape = tuple(size if a in axes else 1 for a, size in enumerate(shape))
    return random.uniform(key, draw, shape, dtypes.float32) >= astype(p, dtypes.float32)


def _upscaled(x: Tensor, p: Tensor) -> Tensor:
    return astype(widened(x) * (1 / select(p >= 1, 1, 1 - p)), x.dtype)


@composite
def dropout(x: Tensor, key: Tensor, draw: Tensor, p: Tensor, *, axis: Any, upscale: bool) -> Tensor:
    return masked(kept(x, key, draw, p, axis), _upscaled(x, p) if upscale else x)


@composite
def dropout_of_rows(x: Tensor, starts: Tensor, key: Tensor, draw: Tensor, p: Tensor) -> Tensor:
    """What `dropout` of a larger tensor does to the rows `x`, which begin at these row-major places in it."""
    chances = random.uniform_rows(key, draw, starts, spec_of(x).shape[-1])
    return masked(chances >= astype(p, dtypes.float32), _upscaled(x, p))


def drops(name: str, p: float | Tensor) -> bool:
    if isinstance(p, Tensor):
        return True
    if not 0 <= p <= 1:
        raise ValueError(f"{name}: p must be between 0 and 1, got {p}.")
    return p > 0
