"""Factorisations, and what follows from them directly."""

from __future__ import annotations

from typing import Any

from proa._engine.core.autocast import as_one_op
from proa._engine.core.primitive import composite
from proa._engine.core.primitives import factorizations as f
from proa._engine.core.primitives import matrices as m
from proa._engine.core.primitives.complex_numbers import conj
from proa._engine.core.primitives.elementwise import astype, masked
from proa._engine.core.primitives.lookup import checked
from proa._engine.core.primitives.movement import broadcast
from proa._engine.core.tensor import Tensor, spec_of
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.arguments import public
from proa._lib.ops.support import hermitian_eigen
from proa.tensor import randn, stack, zeros


@as_one_op("linalg")
def product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b, which mixed precision leaves alone."""
    return a @ b


@composite
def _small_det(x: Tensor) -> Tensor:
    """By minors, which fuse and have derivatives of every order at a singular matrix too."""

    def minor(row: int, columns: list[int]) -> Tensor:
        if len(columns) == 1:
            return x[..., row, columns[0]]
        first, *others = (x[..., row, j] * minor(row + 1, [k for k in columns if k != j]) for j in columns)
        return first - others[0] + others[1] if others[1:] else first - others[0]

    dtype, x = x.dtype, astype(x, dtypes.float64)
    return astype(minor(0, list(range(x.shape[-1]))), dtype)


@public
def det(x: Tensor) -> Tensor:
    """The determinant of each matrix."""
    m.check_matrices("det", spec_of(x))
    return _small_det(x) if x.shape[-1] in (2, 3) and not x.dtype.is_complex else m.det(x)


@public
def slogdet(x: Tensor) -> Tensor:
    """The sign of each determinant and the logarithm of its magnitude, stacked along a new first axis."""
    sign, size = m.slogdet.many(x)
    return stack([sign, astype(size, sign.dtype)])


@public
def matrix_exp(x: Tensor) -> Tensor:
    """The exponential of each matrix."""
    return m.matrix_exp(x) if x.ndim else x.exp()


@public
def eigh(x: Tensor, UPLO: str = "L") -> tuple[Tensor, ...]:
    """Ascending eigenvalues and eigenvectors (columns) of Hermitian matrices, from their "L" or "U" triangle."""
    return tuple(hermitian_eigen("eigh", x, UPLO))


@public
def eig(x: Tensor) -> tuple[Tensor, ...]:
    """The complex eigenvalues and right eigenvectors (columns) of any square matrices."""
    return tuple(f.eig.many(x))


@public
def eigvals(x: Tensor) -> Tensor:
    """The complex eigenvalues of any square matrices."""
    return f.eig.many(x)[0]


@public
def svd(x: Tensor, full_matrices: bool = False) -> tuple[Tensor, ...]:
    """u, descending s and vh, with x = u @ diag(s) @ vh."""
    return tuple(f.svd.many(x, full=bool(full_matrices)))


@public
def svdvals(x: Tensor) -> Tensor:
    """The singular values, in descending order."""
    return f.svd.many(x, full=False)[1]


@public
def qr(x: Tensor, mode: str = "reduced") -> Any:
    """q with orthonormal columns and an upper triangular r. "complete" makes q square, and "r" gives r alone."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr: mode must be 'reduced', 'complete' or 'r', got {mode!r}.")
    q, r = f.qr.many(x, full=mode == "complete")
    return r if mode == "r" else (q, r)


@public
def lu(x: Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]:
    """Both triangles in one matrix, and pivots counted from 1. An info is the place of the first zero pivot, or 0."""
    packed, pivots = f.lu.many(x, pivot=bool(pivot))
    if not get_infos:
        return packed, pivots
    is_zero = packed.diagonal(0, -2, -1) == 0
    return packed, pivots, astype(masked(is_zero.any(-1), astype(is_zero, dtypes.int32).argmax(-1) + 1), dtypes.int32)


def permutation(name: str, packed: Tensor, pivots: Tensor) -> Tensor:
    m.check_matrices(name, spec_of(packed), square=False)
    if pivots.shape[-1:] != [min(packed.shape[-2:])]:
        raise ShapeError(f"{name}: pivots of shape {pivots.shape} do not fit factors of shape {packed.shape}.")
    size = packed.shape[-2]
    return f.permutation(checked(f"{name}: a pivot less one,", pivots - 1, size) + 1, size=size, dtype=packed.dtype)


@public
def lu_unpack(x: Tensor, y: Tensor, unpack_ludata: bool = True, unpack_pivots: bool = True) -> tuple[Tensor, ...]:
    """p, l and u from the results of `lu`. Those that are not asked for are empty."""
    m.check_matrices("lu_unpack", spec_of(x), square=False)
    p = permutation("lu_unpack", x, y) if unpack_pivots else zeros([0], x.dtype)
    return p, *(f.triangles(x) if unpack_ludata else (zeros([0], x.dtype), zeros([0], x.dtype)))


@composite
def _householder_product(x: Tensor, tau: Tensor, y: Tensor, *, name: str, is_adjoint: bool) -> Tensor:
    """q @ y or adjoint(q) @ y, one reflection at a time."""
    m.check_matrices(name, spec_of(x), square=False)
    if tau.shape[:-1] != x.shape[:-2] or not tau.ndim or tau.shape[-1] > min(x.shape[-2:]):
        raise ShapeError(f"{name}: tau of shape {tau.shape} does not fit reflectors of shape {x.shape}.")
    vectors, turns = m.lower(x, -1) + m.identity_like(x), range(tau.shape[-1])
    for k in turns if is_adjoint else reversed(turns):
        v, factor = m.columns(vectors, k, k + 1), m.as_row(m.columns(tau, k, k + 1))
        y = y - v * (conj(factor) if is_adjoint else factor) * (m.adjoint(v) @ y)
    return y


@public
def householder_product(x: Tensor, tau: Tensor) -> Tensor:
    """The first columns of q, the product of the reflections that LAPACK's QR leaves in `x` and `tau`."""
    if x.ndim < 2 or x.shape[-2] < x.shape[-1]:
        raise ShapeError(f"householder_product: expected no more columns than rows, got shape {x.shape}.")
    start = broadcast(m.identity_like(x), shape=tuple(x.shape))
    return _householder_product(x, tau, start, name="householder_product", is_adjoint=False)


@public
def ormqr(x: Tensor, tau: Tensor, y: Tensor, left: bool = True, transpose: bool = False) -> Tensor:
    """q @ y, or y @ q if not `left`, for the q of `householder_product` or with `transpose` its adjoint."""
    result = _householder_product(x, tau, y if left else m.adjoint(y), name="ormqr", is_adjoint=left == transpose)
    return result if left else m.adjoint(result)


@as_one_op("svd_lowrank")
def _lowrank(name: str, x: Tensor, q: int | None, niter: int) -> tuple[Tensor, Tensor, Tensor]:
    """Randomised subspace iteration (Halko, Martinsson and Tropp, 2011)."""
    m.check_matrices(name, spec_of(x), square=False)
    most = min(x.shape[-2:])
    q = min(6, most) if q is None else q
    if not 0 <= q <= most or niter < 0:
        raise ValueError(f"{name}: q must be in [0, {most}] and niter at least 0, got {q} and {niter}.")
    basis = qr(x @ astype(randn([x.shape[-1], q], dtypes.real_of(x.dtype)), x.dtype))[0]
    for _ in range(niter):
        basis = qr(x @ qr(m.adjoint(x) @ basis)[0])[0]
    u, s, vh = svd(m.adjoint(basis) @ x)
    return basis @ u, s, m.adjoint(vh)


@public
def svd_lowrank(x: Tensor, q: int | None = None, niter: int = 2, M: Tensor | None = None) -> tuple[Tensor, ...]:
    """u, s and v of rank `q`, with x - M close to u @ diag(s) @ v.T. It draws random numbers."""
    return _lowrank("svd_lowrank", x if M is None else x - M, q, niter)


@public
def pca_lowrank(x: Tensor, q: int | None = None, center: bool = True, niter: int = 2) -> tuple[Tensor, ...]:
    """`svd_lowrank` of rows less their mean. The columns of v are the principal directions."""
    return _lowrank("pca_lowrank", x - x.mean(-2, keepdim=True) if center else x, q, niter)
