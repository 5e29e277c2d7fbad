"""Solving, determinants and the exponential of batches of square matrices. They run in NumPy's LAPACK."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core.autograd.engine import pullback
from proa._engine.core.checks import broadcast_shapes, check_same_dtype
from proa._engine.core.primitive import Primitive
from proa._engine.core.primitives.complex_numbers import conj, real
from proa._engine.core.primitives.elementwise import astype, masked
from proa._engine.core.primitives.matmul import swap_last
from proa._engine.core.primitives.movement import concat, positions, reshaped, span, take_slice
from proa._engine.core.tensor import Tensor, zeros_like
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._engine.ir.spec import Spec


def adjoint(x: Tensor) -> Tensor:
    """The conjugate transpose."""
    return conj(swap_last(x))


def offsets(x: Tensor) -> Tensor:
    """For each place in a matrix of `x`, its column minus its row."""
    return positions(x.shape[-2:], 1) - positions(x.shape[-2:], 0)


def lower(x: Tensor, diagonal: int = 0) -> Tensor:
    return masked(offsets(x) <= diagonal, x)


def upper(x: Tensor, diagonal: int = 0) -> Tensor:
    return masked(offsets(x) >= diagonal, x)


def identity_like(x: Tensor) -> Tensor:
    return astype(offsets(x) == 0, x.dtype)


def rows(x: Tensor, start: int, stop: int) -> Tensor:
    return take_slice(x, {x.ndim - 2: span(start, stop)})


def columns(x: Tensor, start: int, stop: int) -> Tensor:
    return take_slice(x, {x.ndim - 1: span(start, stop)})


def as_row(x: Tensor) -> Tensor:
    return reshaped(x, [*x.shape[:-1], 1, x.shape[-1]])


def as_column(x: Tensor) -> Tensor:
    return reshaped(x, [*x.shape, 1])


def per_matrix(x: Tensor) -> Tensor:
    """One number for each matrix, shaped to broadcast against them."""
    return reshaped(x, [*x.shape, 1, 1])


def check_matrices(name: str, x: Spec, *, square: bool = True) -> None:
    if not x.dtype.is_float or x.dtype.is_half:
        raise DTypeError(f"{name}: expected float32, float64 or complex matrices, got {x}. Convert with astype.")
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        raise ShapeError(f"{name}: expected {'square ' * square}matrices, got shape {list(x.shape)}.")


class MatrixOp(Primitive):
    """A function of each matrix in a batch. By default it keeps the shape."""

    takes_complex = saves_inputs = is_costly = may_raise = True
    saves_outputs: tuple[int, ...] = (0,)

    def infer(self, x: Spec, *others: Spec, **attrs: Any) -> Any:
        check_matrices(self.name, x)
        return Spec(x.shape, x.dtype)


class Solve(MatrixOp):
    """The x for which a @ x = b. `what` names the caller in errors."""

    def infer(self, a: Spec, b: Spec, *, what: str = "solve") -> Spec:  # type: ignore[override]
        check_matrices(what, a)
        check_same_dtype(what, a, b)
        if b.ndim < 2 or b.shape[-2] != a.shape[-1]:
            raise ShapeError(f"{what}: the right side {list(b.shape)} does not fit the matrix {list(a.shape)}.")
        return Spec(broadcast_shapes(what, a.shape[:-2], b.shape[:-2]) + b.shape[-2:], a.dtype)

    def reference(self, a: np.ndarray, b: np.ndarray, *, what: str = "solve") -> np.ndarray:
        try:
            if a.ndim == 2 and b.ndim > 2 and b.size:  # One factorisation serves the whole batch.
                sides = np.moveaxis(b, -2, 0)
                return np.moveaxis(np.linalg.solve(a, sides.reshape(len(a), -1)).reshape(sides.shape), 0, -2)
            return np.linalg.solve(a, b.reshape((1,) * (a.ndim - b.ndim) + b.shape))
        except np.linalg.LinAlgError:
            raise ValueError(f"{what}: a matrix is singular. Use pinv or lstsq for such a system.") from None

    def gradient(self, grad: Tensor, out: Tensor, a: Tensor, b: Tensor, **attrs: Any) -> list[Tensor]:
        grad_b = solve(adjoint(a), grad, **attrs)
        return [-(grad_b @ adjoint(out)), grad_b]


def inverse(x: Tensor, what: str = "inverse") -> Tensor:
    check_matrices(what, x._value.spec)
    return solve(x, identity_like(x), what=what)


def solve_right(b: Tensor, a: Tensor, what: str) -> Tensor:
    """The x for which x @ a = b."""
    return swap_last(solve(swap_last(a), swap_last(b), what=what))


class Determinant(MatrixOp):
    may_raise = False

    def infer(self, x: Spec) -> Spec:  # type: ignore[override]
        return Spec(super().infer(x).shape[:-2], x.dtype)

    def reference(self, x: np.ndarray) -> Any:
        return np.linalg.det(x)

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor) -> list[Tensor]:
        return [per_matrix(grad) * adjoint(adjugate(x))]


class Adjugate(MatrixOp):
    """det(x) * inverse(x), also where `x` is singular."""

    def reference(self, x: np.ndarray) -> np.ndarray:
        try:
            return np.linalg.det(x)[..., None, None] * np.linalg.inv(x)
        except np.linalg.LinAlgError:
            u, s, vh = np.linalg.svd(x)
            others = np.where(np.eye(s.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
            return np.linalg.det(u @ vh)[..., None, None] * ((u * others[..., None, :]) @ vh).conj().swapaxes(-1, -2)

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor) -> Any:
        return pullback(lambda a: per_matrix(det(a)) * inverse(a, "The second derivative of det"), [x], [grad])


class LogDeterminant(MatrixOp):
    """The determinant's sign, or phase, and the logarithm of its magnitude."""

    may_raise = False

    has_many_outputs = True

    def infer(self, x: Spec) -> list[Spec]:  # type: ignore[override]
        batch = super().infer(x).shape[:-2]
        return [Spec(batch, x.dtype), Spec(batch, dtypes.real_of(x.dtype))]

    def reference(self, x: np.ndarray) -> tuple[Any, ...]:
        return tuple(np.linalg.slogdet(x))

    def gradient(self, grads: list[Tensor | None], outs: list[Tensor], x: Tensor) -> list[Tensor]:
        grad_sign, grad_log = grads
        total = zeros_like(outs[0]) if grad_log is None else grad_log
        if grad_sign is not None and x.dtype.is_complex:
            turn = grad_sign * conj(outs[0])
            total = total + (turn - real(turn))
        return [per_matrix(total) * adjoint(inverse(x, "The gradient of slogdet"))]


class Exponential(MatrixOp):
    may_raise = False

    def reference(self, x: np.ndarray) -> np.ndarray:
        # Each matrix is halved until its norm is below 1, where 18 terms of the series reach double precision.
        x = x.astype(np.result_type(x.dtype, np.float64))
        halvings = np.maximum(np.frexp(abs(x).sum(-2).max(-1, initial=0))[1], 0)[..., None, None]
        small = x / 2.0**halvings
        result = identity = np.eye(x.shape[-1])
        for k in range(18, 0, -1):
            result = identity + small @ result / k
        for turn in range(halvings.max(initial=0)):
            result = np.where(turn < halvings, result @ result, result)
        return result

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor) -> list[Tensor]:
        # The derivative is a corner of the exponential of a block matrix (Mathias, 1996).
        n, last, a = x.shape[-1], x.ndim - 1, adjoint(x)
        block = concat(concat(a, grad, axis=last), concat(zeros_like(a), a, axis=last), axis=last - 1)
        return [columns(rows(matrix_exp(block), 0, n), n, 2 * n)]


solve = Solve("solve")
det = Determinant("det")
adjugate = Adjugate("adjugate")
slogdet = LogDeterminant("slogdet")
matrix_exp = Exponential("matrix_exp")
