"""Factorisations of batches of matrices. They run in NumPy's LAPACK."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from proa._engine.core.primitive import composite
from proa._engine.core.primitives.complex_numbers import conj, real
from proa._engine.core.primitives.elementwise import astype, masked, where
from proa._engine.core.primitives.matrices import (
    MatrixOp,
    adjoint,
    as_column,
    as_row,
    check_matrices,
    columns,
    identity_like,
    lower,
    offsets,
    rows,
    solve,
    solve_right,
    upper,
)
from proa._engine.core.primitives.movement import broadcast, concat, iota
from proa._engine.core.primitives.reduction import sum_
from proa._engine.core.tensor import Tensor, scalar, zeros_like
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec

Grads = list[Tensor | None]


def _dense(grads: Grads, outs: list[Tensor]) -> list[Tensor]:
    return [zeros_like(out) if grad is None else grad for grad, out in zip(grads, outs)]


def _on_diagonal(x: Tensor) -> Tensor:
    return masked(offsets(x) == 0, x)


def _diagonal_matrix(x: Tensor) -> Tensor:
    return masked(offsets(as_column(x) * as_row(x)) == 0, as_row(x))


def _mirrored(x: Tensor) -> Tensor:
    """The Hermitian matrix that has the lower triangle of `x`."""
    return lower(x, -1) + adjoint(lower(x, -1)) + _on_diagonal(real(x))


def _over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """x[i, j] / (values[j] - values[i]). It is 0 on the diagonal, and where both are 0."""
    gaps = as_row(values) - as_column(values)
    is_idle = (offsets(x) == 0) | ((gaps == 0) & (x == 0))
    return masked(~is_idle, x / where(is_idle, scalar(1, gaps.dtype), gaps))


def _folded(basis: Tensor, grad: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The first `count` columns of a unitary matrix, and their gradient. The others move only to stay orthogonal."""
    size, first = basis.shape[-1], columns(basis, 0, count)
    if size == count:
        return basis, grad
    return first, columns(grad, 0, count) - columns(basis, count, size) @ (adjoint(columns(grad, count, size)) @ first)


def _converged(name: str, function: Callable[..., Any], x: np.ndarray, **options: Any) -> Any:
    try:
        result = function(x, **options)
    except np.linalg.LinAlgError as error:
        raise ValueError(f"{name}: {error}. Does the matrix hold an infinity or NaN?") from None
    return tuple(result) if isinstance(result, tuple) else result


class Cholesky(MatrixOp):
    """The lower factor, from the lower triangle."""

    def reference(self, x: np.ndarray) -> np.ndarray:
        try:
            return np.linalg.cholesky(x)
        except np.linalg.LinAlgError:
            raise ValueError("cholesky: a matrix is not positive definite.") from None

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor) -> list[Tensor]:
        return [solve_right(solve(adjoint(out), _mirrored(adjoint(out) @ grad) * 0.5), out, "cholesky")]


class HermitianEigen(MatrixOp):
    """Ascending eigenvalues and the eigenvectors, from the triangle that `side` names."""

    has_many_outputs, saves_outputs = True, (0, 1)

    def infer(self, x: Spec, *, side: str) -> list[Spec]:  # type: ignore[override]
        return [Spec(x.shape[:-1], dtypes.real_of(x.dtype)), super().infer(x)]

    def reference(self, x: np.ndarray, *, side: str) -> Any:
        return _converged("eigh", np.linalg.eigh, x, UPLO=side)

    def gradient(self, grads: Grads, outs: list[Tensor], x: Tensor, *, side: str) -> list[Tensor]:
        values, vectors = outs
        inner = astype(_diagonal_matrix(_dense(grads, outs)[0]), x.dtype)
        if grads[1] is not None:
            turn = adjoint(vectors) @ grads[1]
            inner = inner + _over_gaps((turn - adjoint(turn)) * 0.5, values)
        return [vectors @ inner @ adjoint(vectors)]


class Eigen(MatrixOp):
    """Complex eigenvalues, and right eigenvectors of length 1."""

    has_many_outputs, saves_outputs = True, (0, 1)

    def infer(self, x: Spec) -> list[Spec]:  # type: ignore[override]
        shape, dtype = super().infer(x).shape, dtypes.complex_of(x.dtype)
        return [Spec(shape[:-1], dtype), Spec(shape, dtype)]

    def reference(self, x: np.ndarray) -> Any:
        return _converged("eig", np.linalg.eig, x)

    def gradient(self, grads: Grads, outs: list[Tensor], x: Tensor) -> list[Tensor]:
        values, vectors = outs
        inner, back = _diagonal_matrix(_dense(grads, outs)[0]), adjoint(vectors)
        if grads[1] is not None:
            turn = back @ grads[1]
            stretch = astype(_on_diagonal(real(turn)), turn.dtype)
            inner = inner + _over_gaps(turn - back @ vectors @ stretch, conj(values))
        result = solve(back, inner @ back, what="The gradient of eig")
        return [result if x.dtype.is_complex else real(result)]


class SingularValues(MatrixOp):
    """u, s and vh with x = u @ diag(s) @ vh. With `full`, u and vh are square."""

    has_many_outputs, saves_outputs = True, (0, 1, 2)

    def infer(self, x: Spec, *, full: bool) -> list[Spec]:  # type: ignore[override]
        check_matrices("svd", x, square=False)
        *batch, m, n = x.shape
        k = min(m, n)
        values = Spec((*batch, k), dtypes.real_of(x.dtype))
        return [Spec((*batch, m, m if full else k), x.dtype), values, Spec((*batch, n if full else k, n), x.dtype)]

    def reference(self, x: np.ndarray, *, full: bool) -> Any:
        return _converged("svd", np.linalg.svd, x, full_matrices=full)

    def gradient(self, grads: Grads, outs: list[Tensor], x: Tensor, *, full: bool) -> list[Tensor]:
        s, (grad_u, grad_s, grad_vh) = outs[1], _dense(grads, outs)
        u, grad_u = _folded(outs[0], grad_u, s.shape[-1])
        v, grad_v = _folded(adjoint(outs[2]), adjoint(grad_vh), s.shape[-1])
        if grads[0] is None and grads[2] is None:
            return [(u * as_row(grad_s)) @ adjoint(v)]

        def over_values(y: Tensor) -> Tensor:
            return y / where((as_row(s) == 0) & (y == 0), scalar(1, s.dtype), as_row(s))

        left, right = adjoint(u) @ grad_u, adjoint(v) @ grad_v
        skew_left, skew_right = left - adjoint(left), right - adjoint(right)
        inner = _over_gaps(skew_left * as_row(s) + as_column(s) * skew_right, s * s) + _diagonal_matrix(grad_s)
        if x.dtype.is_complex:
            inner = inner + over_values(_on_diagonal(skew_left)) * 0.5
        result = u @ inner @ adjoint(v)
        if x.shape[-2] > x.shape[-1]:
            result = result + over_values(grad_u - u @ left) @ adjoint(v)
        elif x.shape[-2] < x.shape[-1]:
            result = result + u @ adjoint(over_values(grad_v - v @ right))
        return [result]


class Qr(MatrixOp):
    """q with orthonormal columns and an upper triangular r. With `full`, q is square."""

    has_many_outputs, saves_outputs = True, (0, 1)

    def infer(self, x: Spec, *, full: bool) -> list[Spec]:  # type: ignore[override]
        check_matrices("qr", x, square=False)
        *batch, m, n = x.shape
        k = m if full else min(m, n)
        return [Spec((*batch, m, k), x.dtype), Spec((*batch, k, n), x.dtype)]

    def reference(self, x: np.ndarray, *, full: bool) -> Any:
        return _converged("qr", np.linalg.qr, x, mode="complete" if full else "reduced")

    def gradient(self, grads: Grads, outs: list[Tensor], x: Tensor, *, full: bool) -> list[Tensor]:
        n, k, (grad_q, grad_r) = x.shape[-1], min(x.shape[-2:]), _dense(grads, outs)
        (q, grad_q), r, grad_r = _folded(outs[0], grad_q, k), rows(outs[1], 0, k), rows(grad_r, 0, k)
        # Beyond the square part, r is adjoint(q) @ x.
        grad_rest, r = columns(grad_r, k, n), columns(r, 0, k)
        grad_q = grad_q + columns(x, k, n) @ adjoint(grad_rest)
        inner = _mirrored(r @ adjoint(columns(grad_r, 0, k)) - adjoint(grad_q) @ q)
        square = solve_right(grad_q + q @ inner, adjoint(r), "The gradient of qr")
        return [concat(square, q @ grad_rest, axis=x.ndim - 1)]


@composite
def permutation(pivots: Tensor, *, size: int, dtype: dtypes.DType) -> Tensor:
    """The matrix p of x = p @ l @ u, from the row that each row was swapped with, counted from 1."""
    places = iota(size=size, dtype=pivots.dtype)
    order = broadcast(places, shape=(*pivots.shape[:-1], size))
    for row in range(pivots.shape[-1]):
        is_other = places == columns(pivots, row, row + 1) - 1
        other = sum_(masked(is_other, order), axes=(order.ndim - 1,))
        order = where(places == row, other, where(is_other, columns(order, row, row + 1), order))
    return astype(as_column(places) == as_row(order), dtype)


def triangles(packed: Tensor) -> tuple[Tensor, Tensor]:
    """l and u from the one matrix that holds both."""
    k = min(packed.shape[-2:])
    left = columns(packed, 0, k)
    return lower(left, -1) + identity_like(left), upper(rows(packed, 0, k))


class Lu(MatrixOp):
    """Both triangles in one matrix, and LAPACK's pivots."""

    has_many_outputs, saves_outputs = True, (0, 1)

    def infer(self, x: Spec, *, pivot: bool) -> list[Spec]:  # type: ignore[override]
        check_matrices("lu", x, square=False)
        return [Spec(x.shape, x.dtype), Spec((*x.shape[:-2], min(x.shape[-2:])), dtypes.int32)]

    def reference(self, x: np.ndarray, *, pivot: bool) -> tuple[np.ndarray, np.ndarray]:
        count = int(np.prod(x.shape[:-2]))
        a, each = x.reshape(count, *x.shape[-2:]).copy(), np.arange(count)
        pivots = np.zeros((count, min(x.shape[-2:])), np.int32)
        for k in range(pivots.shape[1]):
            column = a[:, k:, k]
            pivots[:, k] = best = k + (abs(column.real) + abs(column.imag)).argmax(1) * pivot
            a[each, k], a[each, best] = a[each, best], a[each, k]
            head = a[:, k, k, None]
            a[:, k + 1 :, k] /= np.where((head == 0) & (a[:, k + 1 :, k] == 0), 1, head)
            a[:, k + 1 :, k + 1 :] -= a[:, k + 1 :, k, None] * a[:, None, k, k + 1 :]
        return a.reshape(x.shape), (pivots + 1).reshape(*x.shape[:-2], pivots.shape[1])

    def gradient(self, grads: Grads, outs: list[Tensor], x: Tensor, *, pivot: bool) -> list[Tensor]:
        (m, n), k, what = x.shape[-2:], min(x.shape[-2:]), "The gradient of lu"
        grad, packed = _dense(grads, outs)[0], outs[0]
        left, right = map(adjoint, triangles(rows(columns(packed, 0, k), 0, k)))
        # At most one of the parts below and beside the square is not empty.
        below = solve_right(rows(columns(grad, 0, k), k, m), right, what)
        beside = solve(left, columns(rows(grad, 0, k), k, n), what=what)
        square = rows(columns(grad, 0, k), 0, k)
        grad_l = lower(square - beside @ adjoint(columns(rows(packed, 0, k), k, n)), -1)
        grad_u = upper(square - adjoint(rows(columns(packed, 0, k), k, m)) @ below)
        square = solve_right(solve(left, lower(left @ grad_l, -1) + upper(grad_u @ right), what=what), right, what)
        whole = concat(square, below, axis=x.ndim - 2) if m > n else concat(square, beside, axis=x.ndim - 1)
        return [permutation(outs[1], size=m, dtype=x.dtype) @ whole]


cholesky = Cholesky("cholesky")
eigh = HermitianEigen("eigh")
eig = Eigen("eig")
svd = SingularValues("svd")
qr = Qr("qr")
lu = Lu("lu")
