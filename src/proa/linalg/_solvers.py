"""Linear systems, ranks and condition numbers."""

from __future__ import annotations

from typing import Any

from proa._engine.core.autocast import as_one_op
from proa._engine.core.primitives import matrices as m
from proa._engine.core.primitives.elementwise import abs_, astype, masked, where
from proa._engine.core.primitives.factorizations import triangles
from proa._engine.core.primitives.matmul import swap_last
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor, scalar, spec_of, wrap
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.arguments import public
from proa.linalg._decompositions import eigh, permutation, product, svd, svdvals
from proa.tensor import finfo, matrix_norm, maximum, zeros


@public
def solve(x: Tensor, y: Tensor, left: bool = True) -> Tensor:
    """The z for which x @ z = y, or z @ x = y if not `left`. `y` may be a vector, or one for each matrix."""
    m.check_matrices("solve", spec_of(x))
    if not left:
        if y.ndim < 2:
            raise ShapeError(f"solve: with left=False, y must be matrices, got shape {y.shape}.")
        return m.solve_right(y, x, "solve")
    if y.ndim == 1 or y.shape == x.shape[:-1]:
        return m.solve(x, m.as_column(y))[..., 0]
    return m.solve(x, y)


def _triangle(name: str, x: Tensor, is_upper: bool, is_unit: bool = False) -> Tensor:
    m.check_matrices(name, spec_of(x))
    part = m.upper(x, int(is_unit)) if is_upper else m.lower(x, -int(is_unit))
    return part + m.identity_like(x) if is_unit else part


def _substitute(name: str, triangle: Tensor, y: Tensor, is_upper: bool) -> Tensor:
    """Elimination leaves an upper triangle as it is, so a lower one is turned over and solved as exactly."""
    if is_upper or y.ndim < 2:
        return m.solve(triangle, y, what=name)
    return m.solve(triangle[..., ::-1, ::-1], y[..., ::-1, :], what=name)[..., ::-1, :]


@public
def triangular_solve(
    x: Tensor, y: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Tensor:
    """`solve` with one triangle of `x`, perhaps transposed. With `unitriangular` its diagonal counts as ones."""
    triangle = _triangle("triangular_solve", x, upper, unitriangular)
    return _substitute("triangular_solve", swap_last(triangle) if transpose else triangle, y, upper != transpose)


def _from_cholesky(name: str, factor: Tensor, y: Tensor, upper: bool) -> Tensor:
    low = m.adjoint(_triangle(name, factor, True)) if upper else _triangle(name, factor, False)
    return _substitute(name, m.adjoint(low), _substitute(name, low, y, False), True)


@public
def cholesky_solve(x: Tensor, y: Tensor, upper: bool = False) -> Tensor:
    """The z for which a @ z = x, where `y` is the Cholesky factor of a."""
    return _from_cholesky("cholesky_solve", y, x, upper)


@public
def cholesky_inverse(x: Tensor, upper: bool = False) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is `x`."""
    m.check_matrices("cholesky_inverse", spec_of(x))
    return _from_cholesky("cholesky_inverse", x, m.identity_like(x), upper)


@public
def lu_solve(b: Tensor, lu: Tensor, pivots: Tensor, trans: str = "N") -> Tensor:
    """The z for which a @ z = b, from the results of `lu(a)`. "T" transposes a, and "C" also conjugates it."""
    if trans not in ("N", "T", "C"):
        raise ValueError(f"lu_solve: trans must be 'N', 'T' or 'C', got {trans!r}.")
    p, (low, high) = permutation("lu_solve", lu, pivots), triangles(lu)
    if trans == "N":
        return _substitute("lu_solve", high, _substitute("lu_solve", low, product(swap_last(p), b), False), True)
    turned = swap_last if trans == "T" else m.adjoint
    return product(p, _substitute("lu_solve", turned(low), _substitute("lu_solve", turned(high), b, False), True))


def _largest(values: Tensor) -> Tensor:
    return values.max(-1, keepdim=True) if values.shape[-1] else values.sum(-1, keepdim=True)


def _per_row(bound: Any, values: Tensor) -> Tensor:
    """A number, or one for each matrix, to compare with singular values."""
    return astype(bound, values.dtype)[..., None] if isinstance(bound, Tensor) else scalar(bound, values.dtype)


def _rounding(x: Tensor) -> float:
    return finfo(dtypes.real_of(x.dtype)).eps * max(x.shape[-2:])


@as_one_op("pinv")
def _pinv(x: Tensor, rcond: Any, hermitian: bool = False) -> tuple[Tensor, Tensor]:
    """The pseudo-inverse, and which singular values it kept.

    Singular vectors have no derivative where two values tie, so they serve only as fixed bases. While the rank
    holds, the columns of x @ v span the range of x, and those of adjoint(x) @ u the range of its adjoint.
    """
    if hermitian:
        x = _triangle("pinv", x, False) + m.adjoint(m.lower(x, -1))
    u, s, vh = svd(wrap(x._value))
    is_kept = s > _per_row(rcond, s) * _largest(s)
    inverted = m.as_row(masked(is_kept, 1 / where(is_kept, s, scalar(1, s.dtype))))
    if x.stop_gradient or not state.grad_enabled:
        return (m.adjoint(vh) * inverted) @ m.adjoint(u), is_kept
    change, v = x - wrap(x._value), m.adjoint(vh)  # zero, but on the tape
    # A dropped value that is not zero also turns the kept vectors, which this accounts for to first order.
    across, dropped = m.as_row(is_kept) & ~m.as_column(is_kept), m.as_column(s)
    pull = masked(across, dropped / where(across, m.as_row(s * s) - dropped * dropped, scalar(1, s.dtype)))
    inner = m.adjoint(u) @ change @ v
    turn_u = u @ (pull * (inner * dropped * inverted + m.adjoint(inner)))
    turn_v = v @ (pull * (m.adjoint(inner) * dropped * inverted + inner))
    u, v = masked(m.as_row(is_kept), u), masked(m.as_row(is_kept), v)
    left, right = u + change @ (v * inverted) + turn_u, v + m.adjoint(change) @ (u * inverted) + turn_v
    core = m.adjoint(left) @ change @ right
    identity = m.identity_like(core)
    core = core + (m.adjoint(left) @ u * m.as_row(s)) @ (m.adjoint(v) @ right) + masked(~m.as_row(is_kept), identity)
    moving = right @ m.solve(core, m.adjoint(left), what="pinv")
    return (m.adjoint(vh) * inverted) @ m.adjoint(u) + (moving - wrap(moving._value)), is_kept


@public
def pinv(x: Tensor, rcond: Any = 1e-15, hermitian: bool = False) -> Tensor:
    """The pseudo-inverse. Singular values up to `rcond` times the largest count as zero."""
    return _pinv(x, rcond, hermitian)[0]


@public
def lstsq(x: Tensor, y: Tensor, rcond: float | None = None, driver: str | None = None) -> tuple[Tensor, ...]:
    """The shortest z that minimises |x @ z - y|, the squared residuals, the rank and the singular values.

    As in LAPACK, "gelsy" (the default) gives no residuals or singular values, and "gels" no rank or singular values.
    """
    driver = driver or "gelsy"
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise ValueError(f"lstsq: driver must be 'gels', 'gelsy', 'gelsd' or 'gelss', got {driver!r}.")
    m.check_matrices("lstsq", spec_of(x), square=False)
    if y.shape[:-1] != x.shape[:-1]:
        raise ShapeError(f"lstsq: y must have the batch and the rows of x, got shapes {x.shape} and {y.shape}.")
    default = (1e-15 if dtypes.real_of(x.dtype) is dtypes.float64 else 1e-7) * max(x.shape[-2:])
    inverse, is_kept = _pinv(x, 0 if driver == "gels" else default if rcond is None else rcond)
    solution, real = product(inverse, y), dtypes.real_of(x.dtype)
    has_residuals = driver != "gelsy" and x.shape[-2] > x.shape[-1]
    return (
        solution,
        (abs_(product(x, solution) - y) ** 2).sum(-2) if has_residuals else zeros([0], real),
        zeros([0], dtypes.int64) if driver == "gels" else astype(is_kept.sum(-1), dtypes.int32),
        svdvals(x) if driver in ("gelsd", "gelss") else zeros([0], real),
    )


@public
def matrix_rank(x: Tensor, tol: Any = None, hermitian: bool = False, atol: Any = None, rtol: Any = None) -> Tensor:
    """How many singular values exceed `tol`, or both `atol` and `rtol` times the largest. By default, rounding."""
    if tol is not None and (atol is not None or rtol is not None):
        raise ValueError("matrix_rank: give either tol, or atol and rtol.")
    values, atol = abs_(eigh(x)[0]) if hermitian else svdvals(x), tol if atol is None else atol
    floor = _per_row(0 if atol is None else atol, values)
    if rtol is None:
        relative = scalar(_rounding(x) if tol is None else 0, values.dtype)
        relative = masked(floor <= 0, relative)
    else:
        relative = _per_row(rtol, values)
    return (values > maximum(floor, relative * _largest(values))).sum(-1)


@public
def cond(x: Tensor, p: float | str | None = None) -> Tensor:
    """The condition number: the p-norm of each matrix times that of its inverse. By default p is 2."""
    if p in (None, 2, -2):
        values = svdvals(x)
        if not values.shape[-1]:
            return values.sum(-1)
        return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    return matrix_norm(x, p) * matrix_norm(m.inverse(x, "cond"), p)
