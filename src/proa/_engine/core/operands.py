"""Brings the operands of arithmetic to tensors of one dtype, by Paddle's rules."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core.primitives.complex_numbers import from_parts
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.tensor import Tensor, from_array, scalar
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._engine.ir.errors import DTypeError
from proa._engine.ir.hot import hot


def as_tensor(x: Any) -> Tensor:
    """`x` itself, or a tensor of it. Python floats take the default dtype, and NumPy's keep their own."""
    if isinstance(x, Tensor):
        return x
    if isinstance(x, np.ndarray | np.generic):
        return from_array(np.asarray(x))
    if isinstance(x, int | float):
        return scalar(x, _number_dtype(x, dtypes.bool_))
    array = np.array(x)
    if array.dtype.kind == "c":
        return from_array(array.astype(dtypes.complex_of(dtypes.default_float()).numpy))
    if array.dtype.kind not in "biuf":
        raise DTypeError(f"Expected a tensor, an array or numbers, got {type(x).__name__}: {x!r:.80}.")
    return from_array(array.astype(dtypes.default_float().numpy) if array.dtype == np.float64 else array)


def complex_scalar(number: complex, dtype: DType) -> Tensor:
    """`scalar` for a number that has an imaginary part."""
    part = dtypes.real_of(dtype)
    return from_parts(scalar(number.real, part), scalar(number.imag, part))


@hot
def _number_dtype(number: float, beside: DType) -> DType:
    if beside.is_float or isinstance(number, bool):
        return beside
    if isinstance(number, float):
        return dtypes.default_float()
    if beside is dtypes.bool_:
        return dtypes.int64
    return beside if beside is dtypes.int64 or beside.limits[0] <= number <= beside.limits[1] else dtypes.int64


@hot
def promoted(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    """Two operands in their common dtype. A number, or a 0-d tensor of the same kind, does not widen the other."""
    if not isinstance(x, Tensor):
        if isinstance(y, Tensor):
            return promoted(y, x)[::-1]
        x = as_tensor(x)
    a = x._value.spec
    if not isinstance(y, Tensor):
        if isinstance(y, np.generic):
            y = y.item()
        if isinstance(y, int | float):
            dtype = _number_dtype(y, a.dtype)
            return astype(x, dtype), scalar(y, dtype)
        if isinstance(y, complex):
            dtype = dtypes.complex_of(a.dtype)
            return astype(x, dtype), complex_scalar(y, dtype)
        y = as_tensor(y)
    b = y._value.spec
    if a.dtype is b.dtype:
        return x, y
    dtype = dtypes.promote(a.dtype, b.dtype)
    if a.dtype.is_float and b.dtype.is_float and bool(a.ndim) != bool(b.ndim):
        kept = a.dtype if a.ndim else b.dtype
        dtype = dtypes.complex_of(kept) if dtype.is_complex else kept
    return astype(x, dtype), astype(y, dtype)


def floating(x: Tensor) -> Tensor:
    """`x`, in the default floating dtype if it holds integers."""
    return x if x._value.spec.dtype.is_float else astype(x, dtypes.default_float())
