"""Elementwise primitives. 37 elements leave a tail at every vector width."""

import numpy as np
from engine.core.primitives.table import (
    ANY,
    FLOATS,
    INTEGERS,
    NUMBERS,
    SPECIAL_PAIRS,
    Case,
    Misuse,
    between,
    normal,
    special,
    typed,
    values,
)

from proa._engine.core.primitive import REGISTRY
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.tensor import scalar
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError, ShapeError

BITS = (dtypes.bool_, *INTEGERS)
NOISE, POSITIVE, CONDITION = normal(37, scale=2), between(0.5, 4, 37), typed(dtypes.bool_, normal(37))

# Each row: primitives, their dtypes, inputs at which they are smooth, and whether they are rounded exactly.
_ROWS = [
    ([e.neg, e.abs_, e.sign, e.relu], NUMBERS, [NOISE], True),
    ([e.floor, e.ceil, e.trunc, e.rint], FLOATS, [NOISE], True),
    ([e.sqrt], FLOATS, [POSITIVE], True),
    ([e.exp, e.expm1, e.sin, e.cos, e.tanh, e.sigmoid, e.erf], FLOATS, [NOISE], False),
    ([e.log, e.log1p], FLOATS, [POSITIVE], False),
    ([e.add, e.multiply, e.maximum, e.minimum], ANY, [NOISE, NOISE], True),
    ([e.subtract, e.remainder], NUMBERS, [NOISE, NOISE], True),
    ([e.floor_divide], NUMBERS, [NOISE, NOISE], False),
    ([e.divide], FLOATS, [NOISE, POSITIVE], True),
    ([e.pow_], NUMBERS, [POSITIVE, NOISE], False),
    ([e.invert], BITS, [NOISE], True),
    ([e.bitwise_and, e.bitwise_or, e.bitwise_xor], BITS, [NOISE, NOISE], True),
    ([e.shift_left, e.shift_right], INTEGERS, [NOISE, between(0, 8, 37)], True),
    ([e.equal, e.not_equal, e.less, e.less_equal], ANY, [NOISE, NOISE], True),
]
_ZERO_OF_EITHER_SIGN = (e.relu, e.sign, e.maximum, e.minimum)  # NumPy's own choice depends on the CPU


def _rows():
    for primitives, types, inputs, exact in _ROWS:
        for primitive in primitives:
            yield Case(primitive, "noise", inputs, dtypes=types, exact=exact, derivatives=0 if primitive.gives else 2)
            edges = SPECIAL_PAIRS if len(inputs) == 2 else [special]
            is_exact = exact and primitive not in _ZERO_OF_EITHER_SIGN
            yield Case(primitive, "special", edges, dtypes=types, exact=is_exact, derivatives=0)


def _to_every_dtype(x):
    return [e.cast(x, dtype=dtype) for dtype in ANY]


def _saturated(x):
    return np.array([0, 2**63 - 1, -(2**63), 2, -2, 2**63 - 1])


CASES = [
    *_rows(),
    Case(e.add, "broadcast", [normal(3, 1, 5), normal(4, 1)], exact=True),
    Case(e.multiply, "0-d", [normal(), normal(2, 3)], exact=True),
    Case(e.multiply, "empty", [normal(0, 3), normal(1, 3)], exact=True),
    Case(e.pow_, "negative-base", [between(-3, -1, 4)], through=lambda x: e.pow_(x, scalar(3, x.dtype))),
    Case(e.maximum, "tied", [NOISE], through=lambda x: e.maximum(x, x), exact=True),
    Case(e.where, "noise", [CONDITION, NOISE, NOISE], dtypes=ANY, exact=True),
    Case(e.where, "broadcast", [typed(dtypes.bool_, normal(3, 1)), normal(5), normal()], exact=True),
    Case(e.cast, "special", [special], dtypes=ANY, through=_to_every_dtype, exact=True, derivatives=0),
    Case(e.cast, "widening", [NOISE], dtype=dtypes.float64, exact=True),
    Case(
        e.cast, "saturating", [values([np.nan, np.inf, -np.inf, 2.9, -2.9, 1e30])], dtype=dtypes.int64,
        dtypes=(dtypes.float32, dtypes.float64), derivatives=0, expect=_saturated,
    ),
    Case(e.copy, "reordered", [normal(3, 5, 7)], order=(2, 0, 1), dtypes=ANY, exact=True),
    Case(REGISTRY["commit"], "new", [NOISE, NOISE], exact=True, expect=lambda old, new: new),
]  # fmt: skip

_INTEGER = typed(dtypes.int32, normal(3))
MISUSES = [
    Misuse(e.add, "shapes", [normal(2, 3), normal(4)], ShapeError, r"add.*\[2, 3\].*\[4\]"),
    Misuse(e.add, "dtypes", [normal(3), _INTEGER], DTypeError, "add.*float32.*int32"),
    Misuse(e.exp, "integer", [_INTEGER], DTypeError, "exp.*int32"),
    Misuse(e.neg, "bool", [CONDITION], DTypeError, "neg.*bool"),
    Misuse(e.bitwise_and, "float", [NOISE, NOISE], DTypeError, "bitwise_and.*float32"),
    Misuse(e.shift_left, "bool", [CONDITION, CONDITION], DTypeError, "left_shift.*bool"),
    Misuse(e.where, "condition", [NOISE, NOISE, NOISE], DTypeError, "where.*bool.*float32"),
    Misuse(e.add, "too-large", [normal(1 << 21, 1), normal(1 << 21)], MemoryError, "add.*GiB"),
]
