"""Questions about dtypes, and the process-wide default."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core.recorder import set_default_float
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError
from proa._lib.arguments import public

__all__ = [
    "get_default_dtype", "set_default_dtype", "finfo", "iinfo", "is_tensor", "is_floating_point", "is_integer",
    "is_complex",
]  # fmt: skip


def get_default_dtype() -> str:
    """The name of the dtype that Python floats and new parameters get."""
    return dtypes.default_float().name


def set_default_dtype(d: Any) -> None:
    """Choose the floating dtype that Python floats and new parameters get."""
    set_default_float(dtypes.as_dtype(d))


class finfo:
    """The limits of a floating dtype."""

    def __init__(self, dtype: Any) -> None:
        dtype = dtypes.real_of(dtypes.as_dtype(dtype))
        if not (dtype.is_float or dtype.is_float8):
            raise DTypeError(f"finfo: expected a floating dtype, got {dtype.name}. Use iinfo for integers.")
        import ml_dtypes  # slow to load

        info = ml_dtypes.finfo(dtype.name)
        self.min, self.max, self.eps = float(info.min), float(info.max), float(info.eps)
        self.tiny = self.smallest_normal = float(info.tiny)
        self.resolution, self.bits, self.dtype = 10.0 ** -int(info.precision), info.bits, dtype.name

    def __repr__(self) -> str:
        return f"finfo(min={self.min:g}, max={self.max:g}, eps={self.eps:g}, tiny={self.tiny:g}, dtype={self.dtype})"


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, dtype: Any) -> None:
        dtype = dtypes.as_dtype(dtype)
        if not dtype.is_integer:
            raise DTypeError(f"iinfo: expected an integer dtype, got {dtype.name}. Use finfo for floats.")
        info = np.iinfo(dtype.numpy)
        self.min, self.max, self.bits, self.dtype = info.min, info.max, info.bits, dtype.name

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor."""
    return isinstance(x, Tensor)


@public
def is_floating_point(x: Tensor) -> bool:
    """Whether `x` holds real floats."""
    return x.dtype.is_float and not x.dtype.is_complex


@public
def is_integer(x: Tensor) -> bool:
    """Whether `x` holds integers."""
    return x._value.spec.dtype.is_integer


@public
def is_complex(x: Tensor) -> bool:
    """Whether `x` holds complex numbers."""
    return x._value.spec.dtype.is_complex
