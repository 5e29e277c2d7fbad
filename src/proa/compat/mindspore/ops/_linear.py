"""Products, factorizations and Fourier transforms."""

from __future__ import annotations

from typing import Any

from proa import tensor as paddle
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.movement import positions, reshaped
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa.compat.mindspore._tensor import BINARY, Function, as_core
from proa.compat.mindspore.ops._math import floating
from proa.compat.mindspore.ops._table import define, late, refuse
from proa.nn import functional

linalg, fft, signal = late("linalg"), late("fft"), late("signal")
_matmul = BINARY["matmul"]


def _product(x: Core, y: Core, *, transpose_a: bool = False, transpose_b: bool = False) -> Core:
    """The product of matrices, or of batches of them."""
    return paddle.matmul(x, y, transpose_a, transpose_b)


def _added(input: Core, product: Core, beta: Any, alpha: Any) -> Core:
    return alpha * product if beta == 0 else beta * input + alpha * product


def dot(input: Core, other: Core) -> Core:
    """The sum of products over the last axis of `input` and the last but one of `other`."""
    if not input.ndim or not other.ndim:
        return input * other
    return paddle.tensordot(input, other, [[input.ndim - 1], [max(other.ndim - 2, 0)]])


def _tensor_dot(x1: Core, x2: Core, axes: Any = 2) -> Core:
    """The sum of products over the last `axes` axes of `x1` and the first of `x2`, or over two lists of axes."""
    if not isinstance(axes, int):
        axes = [[axis % x.ndim for axis in ([own] if isinstance(own, int) else own)] for x, own in zip((x1, x2), axes)]
    return paddle.tensordot(x1, x2, axes)


def _batch_dot(x1: Core, x2: Core, axes: Any = None) -> Core:
    """For each entry of the batch, the sum of products over one axis of each."""
    axes = (-1, -2 if x2.ndim > 2 else -1) if axes is None else (axes, axes) if isinstance(axes, int) else axes
    x, y = paddle.moveaxis(x1, axes[0], -1), paddle.moveaxis(x2, axes[1], 1)
    flat = paddle.matmul(x.reshape([len(x), -1, x.shape[-1]]), y.reshape([*y.shape[:2], -1]))
    return reshaped(flat, [len(x), *(x.shape[1:-1] + y.shape[2:] or [1])])


def _dense(input: Core, weight: Core, bias: Core | None = None) -> Core:
    """`input @ weight.T + bias`."""
    y = paddle.matmul(input, weight, False, weight.ndim > 1)
    return y if bias is None else y + bias


def _bidense(input1: Core, input2: Core, weight: Core, bias: Core | None = None) -> Core:
    """The bilinear form of the two inputs for each matrix of `weight`."""
    y = functional.bilinear(input1.reshape([-1, input1.shape[-1]]), input2.reshape([-1, input2.shape[-1]]), weight)
    return reshaped(y if bias is None else y + bias, [*input1.shape[:-1], len(weight)])


def _adjoint(x: Core, is_wanted: bool = True) -> Core:
    return paddle.conj(paddle.matrix_transpose(x)) if is_wanted else x


def _cross(input: Core, other: Core, dim: int | None = None) -> Core:
    """The cross product along `dim`, or along the first axis of length 3."""
    return paddle.cross(input, other) if dim in (None, -65530) else paddle.cross(input, other, dim)


def _svd(input: Core, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    """The singular values, and with `compute_uv` the left and right vectors as columns."""
    if not compute_uv:
        return linalg.svdvals(input)
    u, s, vh = linalg.svd(input, full_matrices)
    return s, u, _adjoint(vh)


def _slogdet(input: Core) -> tuple[Core, Core]:
    """The sign of the determinant, and the logarithm of its magnitude."""
    sign, magnitude = linalg.slogdet(input)
    return sign, magnitude


def _pinv(x: Core, *, atol: Any = None, rtol: Any = None, hermitian: bool = False) -> Core:
    """The pseudo-inverse, without the singular values below `rtol` of the largest."""
    refuse("pinv", atol=(atol, None))
    return linalg.pinv(x, max(x.shape[-2:]) * paddle.finfo(x.dtype).eps if rtol is None else float(rtol), hermitian)


def _cov(input: Core, *, correction: int = 1, fweights: Any = None, aweights: Any = None) -> Core:
    """The covariances of the rows."""
    if correction not in (0, 1):
        raise NotImplementedError(f"cov: correction must be 0 or 1, got {correction}.")
    return linalg.cov(floating(input), True, bool(correction), fweights, aweights)


def _band_part(x: Core, lower: Any, upper: Any) -> Core:
    """Zeros beyond `lower` diagonals below the main one and `upper` above. A negative count keeps all."""
    above = positions(x.shape[-2:], 1) - positions(x.shape[-2:], 0)
    lower, upper = (max(x.shape) if int(count) < 0 else int(count) for count in (lower, upper))
    return e.masked((above >= -lower) & (above <= upper), x)


def _transform(name: str) -> Function:
    """One of the Fourier transforms, along one axis, two or all."""
    if name[-1] == "t":
        return lambda input, n=None, dim=-1, norm=None: getattr(fft, name)(floating(input), n, dim, norm or "backward")
    axes = (-2, -1) if name[-1] == "2" else None
    return lambda input, s=None, dim=axes, norm=None: getattr(fft, name)(floating(input), s, dim, norm or "backward")


def _fft_with_size(
    x: Core, *, signal_ndim: int, inverse: bool, real: bool, norm: str = "backward", onesided: bool = True,
    signal_sizes: Any = (),
) -> Core:  # fmt: skip
    """A Fourier transform along the last `signal_ndim` axes."""
    name = "i" * inverse + "r" * (real and onesided) + "fftn"
    y = getattr(fft, name)(x, signal_sizes or None, list(range(-signal_ndim, 0)), norm)
    return paddle.real(y) if real and inverse else y


def _stft(
    x: Core, n_fft: int, hop_length: Any = None, win_length: Any = None, window: Any = None, center: bool = True,
    pad_mode: str = "REFLECT", normalized: bool = False, onesided: Any = None, return_complex: Any = None,
) -> Core:  # fmt: skip
    """The Fourier transforms of sliding windows, by default as pairs of real numbers."""
    onesided = not x.dtype.is_complex if onesided is None else onesided
    y = signal.stft(x, n_fft, hop_length, win_length, window, center, pad_mode.lower(), normalized, onesided)
    return y if (x.dtype.is_complex if return_complex is None else return_complex) else paddle.as_real(y)


define({name: _transform(name) for kind in ("", "i", "r", "ir", "h", "ih") for end in ("", "2", "n")
        for name in [f"{kind}fft{end}"]})  # fmt: skip
define({
    "MatMul BatchMatMul": _product,
    "matmul mm bmm": _matmul,
    "mv": lambda mat, vec: paddle.mv(mat, vec),
    "dot": dot,
    "tensor_dot": _tensor_dot,
    "batch_dot": _batch_dot,
    "inner": lambda input, other: paddle.inner(input, other),
    "Ger ger outer": lambda input, vec2: paddle.outer(input, vec2),
    "kron": lambda input, other: paddle.kron(input, other),
    "vecdot": lambda x, y, *, axis=-1: paddle.vecdot(x, y, axis),
    "Cross": lambda x1, x2, *, dim=None: _cross(x1, x2, dim),
    "cross": _cross,
    "Einsum": lambda operands, *, equation: paddle.einsum(equation, *operands),
    "einsum": lambda equation, *operands: paddle.einsum(equation, *operands),
    "Dense dense": _dense,
    "bidense": _bidense,
    "addmm": lambda input, mat1, mat2, *, beta=1, alpha=1: _added(input, _matmul(mat1, mat2), beta, alpha),
    "addmv": lambda input, mat, vec, *, beta=1, alpha=1: _added(input, _matmul(mat, vec), beta, alpha),
    "addr": lambda x, vec1, vec2, beta=1, alpha=1: _added(x, paddle.outer(vec1, vec2), beta, alpha),
    "baddbmm": lambda input, batch1, batch2, beta=1, alpha=1: _added(input, _matmul(batch1, batch2), beta, alpha),
    "addbmm": lambda input, batch1, batch2, *, beta=1, alpha=1: _added(
        input, _matmul(batch1, batch2).sum(0), beta, alpha),
    "adjoint": lambda x: _adjoint(x),
    "ConjugateTranspose": lambda x, perm: paddle.conj(paddle.transpose(x, perm)),
    "Trace trace": lambda input: e.astype(paddle.trace(input), input.dtype),
    "vander": lambda x, N=None: paddle.vander(x, N),
    "cov": _cov,
    "MatrixBandPart matrix_band_part": _band_part,
    "MatrixInverse": lambda x, *, adjoint=False: linalg.inv(_adjoint(x, adjoint)),
    "inverse": lambda input: linalg.inv(input),
    "pinv": _pinv,
    "MatrixDeterminant matrix_determinant det": lambda input: linalg.det(input),
    "LogMatrixDeterminant log_matrix_determinant slogdet": _slogdet,
    "logdet": lambda input: paddle.log(_slogdet(input)[0]) + _slogdet(input)[1],
    "MatrixPower": lambda x, *, n: linalg.matrix_power(x, n),
    "matrix_power": lambda input, n: linalg.matrix_power(input, n),
    "MatrixExp matrix_exp": lambda input: linalg.matrix_exp(input),
    "MatrixSolve": lambda matrix, rhs, *, adjoint=False: linalg.solve(_adjoint(matrix, adjoint), rhs),
    "matrix_solve": lambda matrix, rhs, adjoint=False: linalg.solve(_adjoint(matrix, adjoint), rhs),
    "MatrixTriangularSolve": lambda matrix, rhs, *, lower=True, adjoint=False: linalg.triangular_solve(
        matrix, rhs, not lower, adjoint),
    "Cholesky": lambda input_x, *, upper=False: linalg.cholesky(input_x, upper),
    "cholesky": lambda input_x, upper=False: linalg.cholesky(input_x, upper),
    "CholeskyInverse": lambda x, *, upper=False: linalg.cholesky_inverse(x, upper),
    "cholesky_inverse": lambda input_x, upper=False: linalg.cholesky_inverse(input_x, upper),
    "CholeskySolve": lambda x1, x2, *, upper=False: linalg.cholesky_solve(x1, x2, upper),
    "cholesky_solve": lambda input, input2, upper=False: linalg.cholesky_solve(input, input2, upper),
    "Qr": lambda x, *, full_matrices=False: linalg.qr(x, "complete" if full_matrices else "reduced"),
    "qr": lambda input, mode="reduced": linalg.qr(input, mode),
    "Orgqr orgqr": lambda input, input2: linalg.householder_product(input, input2),
    "ormqr": lambda input, tau, other, left=True, transpose=False: linalg.ormqr(input, tau, other, left, transpose),
    "Svd": lambda x, *, full_matrices=False, compute_uv=True: _svd(x, full_matrices) if compute_uv
    else (linalg.svdvals(x), as_core(0, x.dtype), as_core(0, x.dtype)),
    "svd": _svd,
    "Eig": lambda x, *, compute_v=False: linalg.eig(x),
    "eig": lambda A: linalg.eig(A),
    "eigvals": lambda A: linalg.eigvals(A),
    "cond": lambda A, p=None: linalg.cond(A, p),
    "Lstsq": lambda x, a: linalg.lstsq(x, a)[0],
    "lstsq": lambda input, A: linalg.lstsq(input, A)[0],
    "LuSolve lu_solve": lambda b, LU_data, LU_pivots: linalg.lu_solve(b, LU_data, LU_pivots),
    "LuUnpack": lambda LU_data, LU_pivots, *, unpack_data=True, unpack_pivots=True: linalg.lu_unpack(
        LU_data, LU_pivots),
    "lu_unpack": lambda LU_data, LU_pivots, unpack_data=True, unpack_pivots=True: linalg.lu_unpack(
        LU_data, LU_pivots, unpack_data, unpack_pivots),
    "fftshift": lambda input, dim=None: fft.fftshift(input, dim),
    "ifftshift": lambda input, dim=None: fft.ifftshift(input, dim),
    "fftfreq": lambda n, d=1.0, dtype=None: fft.fftfreq(n, d, dtype or dtypes.float32),
    "rfftfreq": lambda n, d=1.0, dtype=None: fft.rfftfreq(n, d, dtype or dtypes.float32),
    "FFTWithSize": _fft_with_size,
    "stft": _stft,
})  # fmt: skip
