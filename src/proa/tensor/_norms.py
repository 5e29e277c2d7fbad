"""Norms and distances."""

from __future__ import annotations

import math
from typing import Any

from proa._core.checks import check_axes, check_axis, check_float
from proa._core.primitives import elementwise as e
from proa._core.primitives import reduction as r
from proa._core.primitives.elementwise import astype, widened
from proa._core.tensor import Tensor
from proa._ir.errors import ShapeError
from proa._ir.spec import Shape
from proa.tensor._arguments import Axes, dtype_or, ints, public
from proa.tensor._reductions import reducer, root

__all__ = ["vector_norm", "matrix_norm", "norm", "dist", "cdist"]


@reducer
def _norm(x: Tensor, axes: Shape, p: float) -> Tensor:
    check_float("norm", x._value.spec)
    wide = widened(x)
    if p == 0:
        result = r.sum_(astype(x != 0, wide.dtype), axes=axes)
    elif math.isinf(p):
        result = (r.max_ if p > 0 else r.min_)(e.abs_(wide), axes=axes)
    else:
        total = r.sum_(wide * wide if p == 2 else e.abs_(wide) ** p, axes=axes)
        result = total if p == 1 else root(total, p)
    return astype(result, x.dtype)


@public
def vector_norm(x: Tensor, p: float = 2.0, axis: Axes = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """sum(|x| ** p) ** (1 / p) over `axis`. p = 0 counts nonzero elements, and an infinite p picks an extreme."""
    if isinstance(p, str):
        raise ValueError(f"norm: p={p!r} is not a vector norm; expected a number.")
    return _norm(astype(x, dtype_or(dtype, x._value.spec.dtype)), axis, keepdim, p=float(p))


@public
def matrix_norm(x: Tensor, p: float | str = "fro", axis: Axes = (-2, -1), keepdim: bool = False) -> Tensor:
    """The Frobenius norm, or the largest column sum (p = 1) or row sum (inf) of |x|; negative p gives the smallest."""
    axes = ints("matrix_norm", axis)
    if len(check_axes("matrix_norm", axes, x.ndim)) != 2:
        raise ShapeError(f"matrix_norm: expected two axes of a matrix, got {list(axes)} of shape {x.shape}.")
    if p == "fro":
        return vector_norm(x, 2, axes, keepdim)
    if isinstance(p, str) or abs(p) not in (1, math.inf):
        raise NotImplementedError(f"matrix_norm: p={p!r} is not supported; choose from 'fro', 1, -1, inf and -inf.")
    sums = vector_norm(x, 1, check_axis("matrix_norm", axes[abs(p) != 1], x.ndim), True)
    return vector_norm(sums, math.copysign(math.inf, p), axes, keepdim)


@public
def norm(
    x: Tensor, p: float | str | None = None, axis: Axes = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """`matrix_norm` over two axes, and otherwise `vector_norm`. By default, the root of the sum of squares."""
    x = astype(x, dtype_or(dtype, x._value.spec.dtype))
    if p is None or p == "fro":
        return vector_norm(x, 2, axis, keepdim)
    is_matrix = axis is not None and len(ints("norm", axis)) == 2
    return (matrix_norm if is_matrix else vector_norm)(x, p, axis, keepdim)


@public
def dist(x: Tensor, y: Tensor, p: float = 2) -> Tensor:
    """The p-norm of x - y, flattened."""
    return vector_norm(x - y, p)


@public
def cdist(x: Tensor, y: Tensor, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary") -> Tensor:
    """The p-norm distance from each row of `x` to each row of `y`. It is taken from differences in every mode."""
    if min(x.ndim, y.ndim) < 2 or x.shape[-1] != y.shape[-1]:
        raise ShapeError(f"cdist: expected matrices with rows of one length, got shapes {x.shape} and {y.shape}.")
    return vector_norm(x[..., None, :] - y[..., None, :, :], p, -1)
