"""The code of each elementwise primitive and reduction."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from proa._engine.backends.cpu.codegen import elements, mathlib
from proa._engine.backends.cpu.codegen.values import Val
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType


def _maximum(a: Val, b: Val) -> Val:
    return a.code.select((a > b) | a.ne(a), a, b)  # NaN wins from either side


def _minimum(a: Val, b: Val) -> Val:
    return a.code.select((a < b) | a.ne(a), a, b)


def _sign(x: Val) -> Val:
    return x.code.select(x > 0, 1, x.code.select(x < 0, -1, x))


def _divisor(b: Val) -> Val:
    # The CPU traps on x / 0 and on the lowest integer / -1.
    return b if b.type.is_float else b.code.select(b.eq(0) | b.eq(-1), 1, b)


def _needs_flooring(rest: Val, b: Val) -> Any:
    return rest.ne(0) & ((rest < 0) ^ (b < 0))


def _remainder(a: Val, b: Val) -> Val:
    rest = a.signed_rem(_divisor(b))
    rest = a.code.select(_needs_flooring(rest, b), rest + b, rest)
    return a.code.intrinsic("copysign", rest, b) if a.type.is_float else rest


def _floor_divide(a: Val, b: Val) -> Val:
    code, rest = a.code, a.signed_rem(_divisor(b))
    quotient = code.intrinsic("roundeven", (a - rest) / b) if a.type.is_float else a.signed_div(_divisor(b))
    quotient = code.select(_needs_flooring(rest, b), quotient - 1, quotient)
    if a.type.is_float:
        return code.select(b.eq(0), a / b, quotient)
    return code.select(b.eq(0), 0, code.select(b.eq(-1), -a, quotient))


def _integer_power(x: Val, y: Val) -> Val:
    code = x.code
    result, square, bits = code.variable(1, x.type), code.variable(x), code.variable(y)
    with code.forever() as loop:
        code.leave(loop, ~code.any(bits.value.ne(0)))
        result.value = code.select((bits.value & 1).ne(0), result.value * square.value, result.value)
        square.value, bits.value = square.value * square.value, bits.value >> 1
    return code.select((y < 0) & x.ne(1) & x.ne(-1), 0, result.value)


def _intrinsic(name: str) -> Callable[[Val], Val]:
    return lambda x: x.code.intrinsic(name, x)


_COMMON: dict[str, Callable[..., Any]] = {
    "copy": lambda x: x,
    "neg": operator.neg,
    "sign": _sign,
    "relu": lambda x: x.code.select(x < 0, 0, x),
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "maximum": _maximum,
    "minimum": _minimum,
    "equal": Val.eq,
    "not_equal": Val.ne,
    "less_than": operator.lt,
    "less_equal": operator.le,
    "where": lambda condition, a, b: a.code.select(condition, a, b),
}
_FLOATS: dict[str, Callable[..., Any]] = _COMMON | {
    "abs": _intrinsic("fabs"),
    "rint": _intrinsic("roundeven"),
    "divide": operator.truediv,
    "pow": mathlib.power,
    **{name: _intrinsic(name) for name in ("floor", "ceil", "trunc", "sqrt")},
    **{name: getattr(mathlib, name) for name in "exp expm1 log log1p sin cos tanh sigmoid erf".split()},  # noqa: SIM905
}
_INTEGERS: dict[str, Callable[..., Any]] = _COMMON | {
    "abs": lambda x: x.code.select(x < 0, -x, x),
    "pow": _integer_power,
    "bitwise_not": operator.invert,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_left_shift": lambda a, b: a.code.select(b.below(a.type.bits), a << b, 0),
    "bitwise_right_shift": lambda a, b: a.signed_shift(a.code.select(b.below(a.type.bits), b, a.type.bits - 1)),
}
_KEEPS_ELEMENTS = {"copy", "where", "neg", "abs", "relu", "maximum", "minimum"}  # so they need no rounding

COMBINERS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}


def apply(name: str, operands: Sequence[Val], source: DType, result: DType) -> Val:
    """One elementwise op. `source` is the dtype of its last operand."""
    if name == "cast":
        return elements.convert(operands[0], source, result)
    if source in (dtypes.uint8, dtypes.bool_) and name not in ("where", "copy"):
        # Unsigned values are computed as signed ones twice as wide.
        wide = _INTEGERS[name](*(x.resize("i16", signed=False) for x in operands))
        if source is dtypes.bool_ and name == "bitwise_not":
            wide = wide & 1
        return elements.convert(wide, dtypes.int16, result)
    value: Val = (_FLOATS if source.is_float else _INTEGERS)[name](*operands)
    return value if name in _KEEPS_ELEMENTS else elements.rounded(value, result)


def identity(reduction: str, dtype: DType) -> float:
    if reduction in ("sum", "prod"):
        return int(reduction == "prod")
    if dtype.is_float:
        return -math.inf if reduction == "max" else math.inf
    if dtype is dtypes.bool_:
        return int(reduction == "min")
    limits = np.iinfo(dtype.numpy)
    return int(limits.min if reduction == "max" else limits.max)
