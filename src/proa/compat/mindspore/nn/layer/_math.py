"""Arithmetic and rearrangements as cells, most of them from 1.x."""

from __future__ import annotations

from typing import Any

from proa import linalg, tensor
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.movement import moveaxis, positions, reshaped
from proa._engine.core.tensor import Tensor as Core
from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore._tensor import as_core, core_dtype
from proa.compat.mindspore.nn._table import define_cells

__all__: list[str] = []


def _axes(axis: Any) -> Any:
    """MindSpore says "all axes" with an empty tuple too."""
    return None if axis in (None, (), []) else axis


def clip_by_norm(x: Core, clip_norm: Any, *, axis: Any = None) -> Core:
    """`x`, scaled down so that its L2 norm over `axis` is at most `clip_norm`. The result has at least 32 bits."""
    x = e.widened(x)
    limit, squares = as_core(clip_norm, x.dtype), (x * x).sum(_axes(axis), keepdim=True)
    norm = e.masked(squares > 0, e.sqrt(tensor.where(squares > 0, squares, 1.0)))  # The root has no slope at 0.
    return x * limit / tensor.maximum(norm, limit)


def _one_hot(
    indices: Core, *, axis: int = -1, depth: int = 1, on_value: float = 1.0, off_value: float = 0.0,
    dtype: Any = mstype.float32,
) -> Core:  # fmt: skip
    """`on_value` at each index along a new axis, and `off_value` elsewhere and for indices out of range."""
    hits = indices.unsqueeze(-1) == positions((depth,), 0, indices.dtype)
    return moveaxis(tensor.where(hits, as_core(on_value, dtype), as_core(off_value, dtype)), -1, axis)


def _moments(x: Core, *, axis: Any = None, keep_dims: bool | None = None) -> list[Core]:
    """The mean and the biased variance."""
    return [x.mean(_axes(axis), bool(keep_dims)), x.var(_axes(axis), False, bool(keep_dims))]


def _range(*, start: float, limit: float | None = None, delta: float = 1) -> Core:
    """The numbers from `start` up to `limit`, or from 0 up to `start`."""
    is_whole = not any(isinstance(number, float) for number in (start, limit, delta))
    return tensor.arange(start, limit, delta, core_dtype("int32" if is_whole else "float32"))


def _unflatten(x: Core, *, axis: int, unflattened_size: Any) -> Core:
    """`x` with one axis split into several."""
    axis = range(x.ndim)[axis]
    return x.reshape([*x.shape[:axis], *unflattened_size, *x.shape[axis + 1 :]])


def _with_diagonal(x: Core, diagonal: Core) -> Core:
    """Matrices with their diagonals replaced."""
    rows, columns = x.shape[-2:]
    along = diagonal.unsqueeze(-1 if rows <= columns else -2)
    return tensor.where(positions((rows, 1), 0) == positions((1, columns), 1), along, x)


define_cells(globals(), {
    "ClipByNorm": clip_by_norm, "OneHot": _one_hot, "Moments": _moments, "Range": _range, "Unflatten": _unflatten,
    "MatrixSetDiag": _with_diagonal,
    "MatMul": lambda x1, x2, *, transpose_x1=False, transpose_x2=False: tensor.matmul(
        x1, x2, transpose_x1, transpose_x2),
    "Tril": lambda x, k=0: tensor.tril(x, k),
    "Triu": lambda x, k=0: tensor.triu(x, k),
    "Norm": lambda x, *, axis=(), keep_dims=False: e.sqrt((x * x).sum(_axes(axis), keepdim=keep_dims)),
    "ReduceLogSumExp": lambda x, *, axis, keep_dims=False: tensor.logsumexp(x, _axes(axis), keep_dims),
    "L1Regularizer": lambda weights, *, scale: reshaped(e.abs_(weights).sum() * scale, ()),
    "Roll": lambda input_x, *, shift, axis: tensor.roll(input_x, shift, axis),
    "LGamma": lambda x: tensor.lgamma(x),
    "DiGamma": lambda x: tensor.digamma(x),
    "IGamma": lambda a, x: tensor.gammainc(a, x),
    "LBeta": lambda x, y: tensor.lgamma(x) + tensor.lgamma(y) - tensor.lgamma(x + y),
    "MatInverse": lambda a: linalg.inv(a),
    "MatDet": lambda a: linalg.det(a),
    "MatrixDiag": lambda input_x: tensor.diag_embed(input_x),
    "MatrixDiagPart": lambda input_x: tensor.diagonal(input_x, 0, -2, -1),
})  # fmt: skip
