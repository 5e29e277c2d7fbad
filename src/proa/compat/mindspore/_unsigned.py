"""uint16, uint32 and uint64, which are held in signed types, wrap round as their own would."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core.primitives.lookup import require
from proa._engine.core.tensor import Tensor as Core
from proa.compat.mindspore.dtype import Type, uint16, uint32, uint64

_MASKS: dict[Type, int | None] = {uint16: 2**16 - 1, uint32: 2**32 - 1, uint64: None}
_BY_NAME = {each._name: each for each in _MASKS}

# The operators, functions and methods whose result has the type of their operands.
_KEEPING = """
Add TensorAdd add Sub sub subtract Mul mul multiply Pow pow Square square Neg neg negative FloorDiv floor_divide
FloorMod remainder Mod fmod Invert invert bitwise_not BitwiseAnd bitwise_and BitwiseOr bitwise_or BitwiseXor bitwise_xor
LeftShift bitwise_left_shift RightShift bitwise_right_shift Maximum maximum Minimum minimum ReduceSum ReduceProd
ReduceMax ReduceMin amax amin CumSum cumsum Reshape reshape Transpose transpose permute Flatten flatten ravel ExpandDims
expand_dims unsqueeze Squeeze squeeze Tile tile BroadcastTo broadcast_to copy T
"""
KEEPING = frozenset(_KEEPING.split())


def unsigned_type(dtype: Any) -> Type | None:
    """The wide unsigned type that `dtype` names, if it does."""
    if isinstance(dtype, Type):
        return dtype if dtype in _MASKS else None
    if isinstance(dtype, np.dtype):
        return _BY_NAME.get(dtype.name) if dtype.kind == "u" else None
    return _BY_NAME.get(dtype if isinstance(dtype, str) else getattr(dtype, "__name__", ""))


def wrapped(x: Core, dtype: Type) -> Core:
    """`x`, of the signed type that holds `dtype`, in the range of `dtype`."""
    if (mask := _MASKS[dtype]) is not None:
        return x & mask
    require("proa holds uint64 as int64; the count of values that do not fit,", x >= 0)
    return x
