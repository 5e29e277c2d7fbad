"""Linear algebra that factorises, as far as `proa` itself offers it."""

from __future__ import annotations

from typing import Any

import proa
from proa._engine.core.methods import attach
from proa._engine.core.primitives import factorizations, matrices
from proa._engine.core.tensor import Tensor, spec_of
from proa._lib.arguments import Function, named, public
from proa._lib.ops.support import hermitian_eigen

__all__ = ["inverse", "cholesky", "eigvalsh"]

# Functions of packages that load late, which are methods too.
_METHODS = {
    "linalg": """
        cholesky_inverse cholesky_solve cond corrcoef cov eig eigvals householder_product lstsq lu lu_unpack ormqr
        pca_lowrank pinv qr slogdet solve svd_lowrank
    """,
    "signal": "stft istft",
}


@public
def inverse(x: Tensor) -> Tensor:
    """The inverse of each matrix. A singular one is an error."""
    return matrices.inverse(x)


@public
def cholesky(x: Tensor, upper: bool = False) -> Tensor:
    """The lower triangular l with x = l @ l.T, or with `upper` its transpose. Only that triangle of `x` is read."""
    matrices.check_matrices("cholesky", spec_of(x))
    return matrices.adjoint(factorizations.cholesky(matrices.adjoint(x))) if upper else factorizations.cholesky(x)


@public
def eigvalsh(x: Tensor, UPLO: str = "L") -> Tensor:
    """The ascending eigenvalues of Hermitian matrices, from their "L" or "U" triangle."""
    return hermitian_eigen("eigvalsh", x, UPLO)[0]


def _method(package: str, name: str) -> Function:
    def method(*args: Any, **kwargs: Any) -> Any:
        return getattr(getattr(proa, package), name)(*args, **kwargs)

    return named(name, f"`{package}.{name}` of this tensor.", method)


attach({name: _method(package, name) for package, names in _METHODS.items() for name in names.split()})
