"""Tensors in the COO and CSR layouts, in dynamic mode. Gradients flow through their stored values."""

from proa._lib.paths import provide
from proa.sparse import _functions, nn
from proa.sparse._functions import (
    add,
    cast,
    coalesce,
    divide,
    is_same_shape,
    mask_as,
    multiply,
    pca_lowrank,
    pow,
    reshape,
    slice,
    subtract,
    sum,
    transpose,
)
from proa.sparse._products import addmm, masked_matmul, matmul, mv
from proa.sparse._tensor import SparseTensor, sparse_coo_tensor, sparse_csr_tensor

__all__ = [
    "sparse_coo_tensor", "sparse_csr_tensor", "add", "subtract", "multiply", "divide", "pow", "cast", "coalesce",
    "is_same_shape", "mask_as", "pca_lowrank", "reshape", "slice", "sum", "transpose", "matmul", "mv", "addmm",
    "masked_matmul", "nn", *_functions.UNARY,
]  # fmt: skip

globals().update({name: _functions.on_entries(name) for name in _functions.UNARY})
_OPERATORS = {
    "add": add, "sub": subtract, "mul": multiply, "rmul": multiply, "truediv": divide, "matmul": matmul,
    "rmatmul": lambda y, x: matmul(x, y), "neg": globals()["neg"],
}  # fmt: skip
for _name, _function in _OPERATORS.items():
    setattr(SparseTensor, f"__{_name}__", _function)

provide(__name__, {"creation unary binary multiary": __name__})
