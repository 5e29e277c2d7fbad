"""NumPy's interface on tensors. Numbers become 32-bit unless a dtype is given."""

import math as _math

from proa.compat.mindspore import dtype as _types
from proa.compat.mindspore.numpy import _arrays, _numbers
from proa.compat.mindspore.ops._table import operator_function as _function

_TYPES = "bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
_NAMES = {
    **{name: _function(name, row) for names, row in (_arrays.TABLE | _numbers.TABLE).items() for name in names.split()},
    **{name: getattr(_types, name) for name in _TYPES.split()},
    "int_": _types.int32, "uint": _types.uint32, "float_": _types.float32, "pi": _math.pi, "e": _math.e,
    "inf": _math.inf, "nan": _math.nan, "PINF": _math.inf, "NINF": -_math.inf, "newaxis": None,
}  # fmt: skip
globals().update(_NAMES)
__all__ = [*_NAMES]
