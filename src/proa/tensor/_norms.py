"""Norms and distances."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from proa._engine import release
from proa._engine.core.checks import check_axes, check_axis, check_float
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives import reduction as r
from proa._engine.core.primitives.elementwise import astype, widened
from proa._engine.core.primitives.factorizations import svd
from proa._engine.core.primitives.lookup import take
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor, from_array, scalar
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Shape
from proa._lib.arguments import Axes, dtype_or, ints, public
from proa._lib.ops.numbers import unshared_max, unshared_min
from proa.tensor._reductions import reducer, root

__all__ = ["vector_norm", "matrix_norm", "norm", "dist", "cdist", "pdist", "renorm"]


@reducer
def _norm(x: Tensor, axes: Shape, p: float) -> Tensor:
    check_float("norm", x._value.spec)
    x = e.abs_(x) if x.dtype.is_complex else x
    wide = widened(x)
    if p == 0:
        result = r.sum_(astype(x != 0, wide.dtype), axes=axes)
    elif math.isinf(p):
        result = (unshared_max if p > 0 else unshared_min)(e.abs_(wide), axes=axes)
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
    """The Frobenius norm, the sum of the singular values ("nuc"), or the largest singular value (p = 2), column sum (1)
    or row sum (inf) of |x|. A negative p gives the smallest.
    """
    axes = ints("matrix_norm", axis)
    if len(check_axes("matrix_norm", axes, x.ndim)) != 2:
        raise ShapeError(f"matrix_norm: expected two axes of a matrix, got {list(axes)} of shape {x.shape}.")
    if p == "fro":
        return vector_norm(x, 2, axes, keepdim)
    if p in ("nuc", 2, -2):
        values = svd.many(x.moveaxis(list(axes), [-2, -1]), full=False)[1]
        result = values.sum(-1) if p == "nuc" else values[..., 0 if p == 2 else -1]
        kept = check_axes("matrix_norm", axes, x.ndim)
        return reshaped(result, [1 if axis in kept else n for axis, n in enumerate(x.shape)]) if keepdim else result
    if isinstance(p, str) or abs(p) not in (1, math.inf):
        raise ValueError(f"matrix_norm: p must be 'fro', 'nuc', or 1, 2 or inf of either sign, got {p!r}.")
    sums = vector_norm(x, 1, check_axis("matrix_norm", axes[abs(p) != 1], x.ndim), True)
    return sums.max(axes, keepdim) if p > 0 else sums.min(axes, keepdim)


@public
def norm(
    x: Tensor, p: float | str | None = None, axis: Axes = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """`matrix_norm` over two axes, and otherwise `vector_norm`. By default, the root of the sum of squares."""
    x = astype(x, dtype_or(dtype, x._value.spec.dtype))
    if p is None or p == "fro":
        return vector_norm(x, 2, axis, keepdim)
    if p == "nuc" and axis is None:
        axis = list(range(x.ndim))
    is_matrix = axis is not None and len(ints("norm", axis)) == 2 and (p == "nuc" or release.of("paddle") >= (3,))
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


@public
def pdist(x: Tensor, p: float = 2.0) -> Tensor:
    """The p-norm distance between each pair of rows, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
    if x.ndim != 2:
        raise ShapeError(f"pdist: expected a matrix, got shape {x.shape}.")
    first, second = (from_array(rows.astype(np.int64)) for rows in np.triu_indices(x.shape[0], 1))
    return vector_norm(take(x, first, axis=0) - take(x, second, axis=0), p, -1)


@public
def renorm(x: Tensor, p: float, axis: int, max_norm: float) -> Tensor:
    """`x` with each of its slices along `axis` scaled down, where need be, to a p-norm of `max_norm`."""
    axis, wide = check_axis("renorm", axis, x.ndim), widened(x)
    others = [other for other in range(x.ndim) if other != axis]
    norms = vector_norm(wide, p, others, True) if others else e.abs_(wide)
    is_long, one = norms > max_norm, scalar(1, norms.dtype)
    return astype(wide * e.where(is_long, max_norm / e.where(is_long, norms, one), one), x.dtype)
