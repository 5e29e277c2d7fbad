"""Combines the rows that are sent to each node of a graph."""

from __future__ import annotations

import math

from proa._engine.core.primitive import composite
from proa._engine.core.primitives.edges import propagate
from proa._engine.core.primitives.elementwise import astype, masked, maximum, widened
from proa._engine.core.primitives.lookup import scatter
from proa._engine.core.primitives.movement import iota, reshaped
from proa._engine.core.tensor import Tensor, filled, scalar
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError
from proa._engine.ir.spec import Spec

REDUCTIONS = {"sum": "add", "mean": "add", "max": "maximum", "min": "minimum"}


@composite
def _received(x: Tensor, source: Tensor, target: Tensor, *weight: Tensor, size: int, reduce: str) -> Tensor:
    wide, count = widened(x), source.size
    if x.dtype is dtypes.bool_ or x.dtype.is_complex:
        raise DTypeError(f"Messages must be real numbers, got {x.dtype.name}.")
    factor = astype(weight[0], wide.dtype) if weight else filled(Spec((count, 1), wide.dtype), 1)
    row = [factor.shape[1], math.prod(x.shape[1:]) // factor.shape[1]]
    low, high = (-math.inf, math.inf) if wide.dtype.is_float else wide.dtype.limits
    start = filled(Spec((size, *row), wide.dtype), {"max": low, "min": high}.get(reduce, 0))
    total = propagate(start, reshaped(wide, [x.shape[0], *row]), source, target, factor, how=REDUCTIONS[reduce])
    if reduce != "sum":
        zeros, ones = filled(Spec((size,), dtypes.int64), 0), filled(Spec((count,), dtypes.int64), 1)
        counts = reshaped(scatter(zeros, target, ones, axis=0, add=True), [size, 1, 1])
        if reduce == "mean":
            counts = astype(
                maximum(counts, scalar(1, dtypes.int64)), dtypes.float64 if x.dtype.is_integer else wide.dtype
            )
            total = astype(total, counts.dtype) / counts
        else:
            total = masked(counts > 0, total)
    return astype(reshaped(total, [size, *x.shape[1:]]), x.dtype)


def received(
    x: Tensor, source: Tensor | None, target: Tensor, size: int, reduce: str = "sum", weight: Tensor | None = None
) -> Tensor:
    """`size` rows, to which x[source[e]] goes at target[e]; without a `source`, x[e]. One that gets none is zero.

    The indices are checked and int64. `weight` is [edges, heads], and scales that many equal parts of each row.
    """
    source = iota(size=target.size, dtype=dtypes.int64) if source is None else source
    return _received(x, source, target, *([] if weight is None else [weight]), size=size, reduce=reduce)
