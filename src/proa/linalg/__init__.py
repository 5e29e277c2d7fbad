"""Linear algebra on batches of matrices, which are the last two axes."""

from proa._lib.unsupported import unsupported as _unsupported
from proa.linalg._decompositions import (
    det,
    eig,
    eigh,
    eigvals,
    householder_product,
    lu,
    lu_unpack,
    matrix_exp,
    ormqr,
    pca_lowrank,
    qr,
    slogdet,
    svd,
    svd_lowrank,
    svdvals,
)
from proa.linalg._solvers import (
    cholesky_inverse,
    cholesky_solve,
    cond,
    lstsq,
    lu_solve,
    matrix_rank,
    pinv,
    solve,
    triangular_solve,
)
from proa.linalg._statistics import corrcoef, cov
from proa.tensor import (
    cholesky,
    cross,
    diagonal,
    eigvalsh,
    matmul,
    matrix_norm,
    matrix_power,
    matrix_transpose,
    multi_dot,
    norm,
    vecdot,
    vector_norm,
)
from proa.tensor import inverse as inv

fp8_fp8_half_gemm_fused = _unsupported("paddle.linalg.fp8_fp8_half_gemm_fused", "proa has no 8-bit floats.")

__all__ = [
    "cholesky", "cholesky_inverse", "cholesky_solve", "cond", "corrcoef", "cov", "cross", "det", "diagonal", "eig",
    "eigh", "eigvals", "eigvalsh", "householder_product", "inv", "lstsq", "lu", "lu_solve", "lu_unpack", "matmul",
    "matrix_exp", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "multi_dot", "norm", "ormqr",
    "pca_lowrank", "pinv", "qr", "slogdet", "solve", "svd", "svd_lowrank", "svdvals", "triangular_solve", "vecdot",
    "vector_norm",
]  # fmt: skip
