"""Linear algebra that needs no factorisation."""

from proa.tensor._norms import matrix_norm, norm, vector_norm
from proa.tensor._products import cross, matmul, matrix_power, matrix_transpose, multi_dot

__all__ = ["cross", "matmul", "matrix_norm", "matrix_power", "matrix_transpose", "multi_dot", "norm", "vector_norm"]
