"""Covariance and correlation."""

from __future__ import annotations

from proa._engine.core.operands import floating
from proa._engine.core.primitives.complex_numbers import from_parts, imag, real
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.lookup import checked
from proa._engine.core.primitives.matrices import adjoint
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.arguments import public
from proa.linalg._decompositions import product
from proa.tensor import ones


def _weights(what: str, weights: Tensor | None, x: Tensor) -> Tensor:
    dtype = dtypes.real_of(x.dtype)
    if weights is None:
        return ones(x.shape[-1:], dtype)
    if weights.shape != x.shape[-1:]:
        raise ShapeError(f"cov: {what} must have one weight for each of {x.shape[-1]} samples, got {weights.shape}.")
    is_bad = (weights < 0) | (weights != weights.round()) if what == "fweights" else weights < 0
    kind = "negative or fractional" if what == "fweights" else "negative"
    return astype(weights, dtype) + checked(f"cov: the number of {kind} {what},", is_bad.sum(), 1)


@public
def cov(
    x: Tensor, rowvar: bool = True, ddof: bool = True, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    """The covariances of the rows of `x`, or of its columns. Samples repeat by `fweights` and count by `aweights`."""
    if x.ndim not in (1, 2):
        raise ShapeError(f"cov: expected a vector or a matrix, got shape {x.shape}.")
    x = floating(x[None] if x.ndim == 1 else x if rowvar or x.shape[0] == 1 else x.T)
    importance = _weights("aweights", aweights, x)
    weights = _weights("fweights", fweights, x) * importance
    total = weights.sum()
    centred = x - (x * weights).sum(1, keepdim=True) / total
    freedom = total - (weights * importance).sum() / total * int(ddof)
    result: Tensor = (product(centred * weights, adjoint(centred)) / freedom.clip(0)).squeeze()
    return result


@public
def corrcoef(x: Tensor, rowvar: bool = True) -> Tensor:
    """Pearson's correlations between the rows of `x`, or between its columns."""
    covariance: Tensor = cov(x, rowvar)
    if not covariance.ndim:
        return covariance / covariance
    spread = real(covariance.diagonal()).sqrt()
    result = covariance / spread[:, None] / spread
    return from_parts(real(result).clip(-1, 1), imag(result).clip(-1, 1)) if x.dtype.is_complex else result.clip(-1, 1)
