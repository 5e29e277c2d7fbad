"""8-bit floats can be stored, moved and converted. To the back ends they are bytes, so any other op refuses them."""

from __future__ import annotations

import numpy as np

from proa._engine.core.primitive import Primitive
from proa._engine.core.primitives.elementwise import cast
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._engine.ir.errors import DTypeError
from proa._engine.ir.graph import Op
from proa._engine.ir.spec import Spec

_MOVING = "where copy commit reshape transpose broadcast slice update_slice concat split take scatter".split()  # noqa: SIM905


class _Convert(Primitive):
    def infer(self, x: Spec, *, source: DType, dtype: DType) -> Spec:
        return x.with_dtype(dtype)

    def reference(self, x: np.ndarray, *, source: DType, dtype: DType) -> np.ndarray:
        numbers = dtypes.float8_numbers(x, source) if source.is_float8 else x
        return dtypes.float8_bits(numbers, dtype) if dtype.is_float8 else cast.reference(numbers, dtype=dtype)

    def gradient(self, *args: object, **attrs: object) -> list[None]:
        return [None]


_convert = _Convert("convert float8", register=False)


def on_float8(op: Op, primitive: Primitive) -> Op:
    """What stands for `op`, which takes or gives 8-bit floats."""
    if primitive is cast:
        return Op(_convert, {"source": op.inputs[0].dtype, **op.attrs}, op.inputs, ())
    if op.inputs and (primitive.expand is not None or op.name in _MOVING) and not op.attrs.get("add"):
        return op
    raise DTypeError(f"{op.name} is not defined for 8-bit floats. Convert them with astype.")


Primitive.on_float8 = staticmethod(on_float8)
