"""Linear algebra."""

from proa import linalg as _core
from proa.compat.mindspore import ops as _ops
from proa.compat.mindspore.mint._functions import functions as _functions

inv, norm, matrix_norm, vector_norm = _ops.inverse, _ops.norm, _ops.matrix_norm, _ops.vector_norm
qr = _functions({"qr": lambda A, mode="reduced": _core.qr(A, mode)})["qr"]

__all__ = ["inv", "norm", "matrix_norm", "vector_norm", "qr"]
