"""Elementwise arithmetic."""

from __future__ import annotations

import math
from typing import Any

from proa import tensor as paddle
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import zeros_like
from proa._engine.ir import dtypes
from proa._lib.ops.numbers import blended, limited
from proa.compat.mindspore._tensor import BINARY, Function, as_core
from proa.compat.mindspore.ops._table import define


def floating(x: Any) -> Core:
    """`x` as a tensor, in float32 unless it is of a floating type."""
    x = as_core(x)
    return x if x.dtype.is_float else e.astype(x, dtypes.float32)


def _unary(function: Function) -> Function:
    return lambda input: function(input if type(input) is Core else as_core(input))


def _binary(function: Function) -> Function:
    """Either operand may be a number or a sequence."""

    def call(input: Any, other: Any) -> Core:
        if type(input) is not Core or type(other) is not Core:
            input, other = (as_core(each) if isinstance(each, tuple | list) else each for each in (input, other))
            input = input if isinstance(other, Core) else as_core(input)
        return function(input, other)

    return call


def alike(x: Any, y: Any) -> tuple[Core, Core]:
    """Two operands as tensors of their common dtype. A number takes the tensor's, if that is of its kind or higher."""
    if not isinstance(y, int | float):
        if isinstance(x, int | float):
            return alike(y, x)[::-1]
        x, y = as_core(x), as_core(y)
        common = dtypes.promote(x.dtype, y.dtype)
        return e.astype(x, common), e.astype(y, common)
    x = floating(x) if isinstance(y, float) else as_core(x)
    return alike(x, as_core(y)) if x.dtype is dtypes.bool_ else (x, as_core(y, x.dtype))


def _of_tensors(function: Function) -> Function:
    return lambda input, other: function(*alike(input, other))


def _of_floats(function: Function) -> Function:
    return lambda input, other: function(*map(floating, alike(input, other)))


def _logical(function: Function) -> Function:
    return lambda input, other: function(as_core(input, dtypes.bool_), as_core(other, dtypes.bool_))


def _fmod(x: Core, y: Core) -> Core:
    sign = paddle.where(x < 0, -paddle.ones_like(x), paddle.ones_like(x))  # never 0, so that 0 has a slope too
    return paddle.remainder(x * sign, paddle.abs(y)) * sign


def _quotient_unless(is_zero: Core, x: Core, y: Core) -> Core:
    return e.astype(paddle.where(is_zero, zeros_like(x), x) / paddle.where(is_zero, zeros_like(y) + 1, y), x.dtype)


def _div(input: Any, other: Any, rounding_mode: str | None = None) -> Core:
    """The quotient, which `rounding_mode` may round by "floor" or "trunc"."""
    if rounding_mode is None:
        return _binary(BINARY["truediv"])(input, other)
    return paddle.divide(*alike(input, other), rounding_mode=rounding_mode)


def _scaled(function: Function) -> Function:
    operate = _binary(function)
    return lambda input, other, *, alpha=1: operate(input, other if alpha == 1 else other * alpha)


def clip_by_value(x: Any, clip_value_min: Any = None, clip_value_max: Any = None) -> Any:
    """A tensor, or each of several, limited to a range."""
    if clip_value_min is None and clip_value_max is None:
        raise ValueError("clip_by_value: give clip_value_min, clip_value_max or both.")
    if isinstance(x, tuple | list):
        return [clip_by_value(each, clip_value_min, clip_value_max) for each in x]
    for limit, nearer in ((clip_value_min, e.maximum), (clip_value_max, e.minimum)):
        x = x if limit is None else nearer(x, as_core(limit, x.dtype))
    return x


def _clamp(input: Any, min: Any = None, max: Any = None) -> Any:
    """`input` limited to a range. At a bound it keeps its whole gradient."""
    if isinstance(input, tuple | list):
        return [_clamp(each, min, max) for each in input]
    if min is None and max is None:
        raise ValueError("clamp: give min, max or both.")
    if isinstance(min, int | float) and isinstance(max, int | float) and min > max:
        min = max
    return limited(input, min, max)


def _isclose(input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Core:
    """Where the two differ by at most `atol + rtol * |other|`."""
    x, y = paddle.broadcast_tensors([floating(each) for each in alike(input, other)])
    return paddle.isclose(x, y, rtol, atol, equal_nan)


def _erfc(input: Core) -> Core:
    """1 - erf(input), without cancellation."""
    far = paddle.clip(floating(input), 0.5, 30)  # The branch that is not taken must have a finite slope.
    return paddle.where(input > 0.5, paddle.gammaincc(*alike(0.5, far * far)), 1 - paddle.erf(input))


def _population_count(input_x: Core) -> Core:
    """The number of bits that are set."""
    bits = [paddle.bitwise_right_shift(*alike(input_x, place)) & 1 for place in range(8 * input_x.dtype.itemsize)]
    return e.astype(paddle.add_n(bits), dtypes.uint8)


_UNARY = {
    "Abs abs absolute": "abs", "Neg neg negative neg_tensor": "neg", "positive": "positive", "Square square": "square",
    "Sqrt sqrt": "sqrt", "Rsqrt rsqrt": "rsqrt", "Reciprocal reciprocal Inv inv": "reciprocal",
    "Exp exp tensor_exp": "exp", "Expm1 expm1 tensor_expm1": "expm1", "Log log": "log", "Log1p log1p": "log1p",
    "log2": "log2", "log10": "log10", "Sin sin": "sin", "Cos cos": "cos", "Tan tan": "tan", "Sinh sinh": "sinh",
    "Cosh cosh": "cosh", "Asin asin arcsin": "asin", "ACos acos arccos": "acos", "Atan atan arctan": "atan",
    "Asinh asinh arcsinh": "asinh", "Acosh acosh arccosh": "acosh", "Atanh atanh arctanh": "atanh",
    "Sinc sinc": "sinc", "Floor floor": "floor", "Ceil ceil": "ceil", "Trunc trunc": "trunc", "frac": "frac",
    "Round Rint": "round", "Sign sign": "sign", "sgn": "sgn", "signbit": "signbit", "Erf erf": "erf",
    "Erfinv erfinv": "erfinv", "Lgamma lgamma": "lgamma", "Digamma digamma": "digamma", "deg2rad": "deg2rad",
    "rad2deg": "rad2deg", "IsFinite isfinite": "isfinite", "IsInf isinf": "isinf", "IsNan isnan": "isnan",
    "isposinf": "isposinf", "isneginf": "isneginf", "isreal": "isreal", "LogicalNot logical_not": "logical_not",
    "Invert invert bitwise_not": "bitwise_not", "Real real": "real", "Imag imag": "imag", "Conj conj": "conj",
    "Angle angle": "angle", "ComplexAbs": "abs", "view_as_real": "as_real", "BesselI0 bessel_i0 i0": "i0",
    "BesselI0e bessel_i0e": "i0e", "BesselI1 bessel_i1": "i1", "BesselI1e bessel_i1e": "i1e",
}  # fmt: skip
_OPERATORS = {
    "Add TensorAdd tensor_add": "add", "Sub tensor_sub": "sub", "Mul mul multiply tensor_mul": "mul",
    "Div true_divide tensor_div": "truediv", "Pow pow pows tensor_pow": "pow", "Equal equal eq": "eq",
    "FloorDiv floor_divide floor_div floordiv tensor_floordiv": "floordiv", "NotEqual not_equal ne": "ne",
    "FloorMod floor_mod floormod remainder tensor_mod": "mod", "Less less lt tensor_lt": "lt",
    "LessEqual less_equal le tensor_le": "le", "Greater greater gt tensor_gt": "gt",
    "GreaterEqual greater_equal ge tensor_ge": "ge",
}  # fmt: skip
_OF_TENSORS: dict[str, Function] = {
    "Maximum maximum": paddle.maximum, "Minimum minimum": paddle.minimum, "Fmax fmax": paddle.fmax,
    "Fmin fmin": paddle.fmin, "BitwiseAnd bitwise_and": paddle.bitwise_and, "BitwiseOr bitwise_or": paddle.bitwise_or,
    "BitwiseXor bitwise_xor": paddle.bitwise_xor, "LeftShift bitwise_left_shift": paddle.bitwise_left_shift,
    "RightShift bitwise_right_shift": paddle.bitwise_right_shift, "Gcd gcd": paddle.gcd, "Lcm lcm": paddle.lcm,
    "Heaviside": paddle.heaviside, "NextAfter nextafter": paddle.nextafter, "Complex": paddle.complex,
    "Mod TruncateMod fmod truncate_mod": _fmod,
    "TruncateDiv truncate_div": lambda x, y: _div(x, y, "trunc"),
    "SquaredDifference": lambda x, y: paddle.square(x - y),
    "DivNoNan": lambda x, y: _quotient_unless(y == 0, x, y),
    "Xdivy xdivy": lambda x, y: _quotient_unless(x == 0, x, y),
    "MulNoNan": lambda x, y: paddle.where((y == 0) & ~paddle.isfinite(x), zeros_like(x), x) * y,
}  # fmt: skip
_OF_FLOATS: dict[str, Function] = {
    "Atan2 atan2 arctan2": paddle.atan2, "Hypot hypot": paddle.hypot, "copysign": paddle.copysign,
    "logaddexp": paddle.logaddexp, "Igamma igamma": paddle.gammainc, "Igammac igammac": paddle.gammaincc,
    "logaddexp2": lambda x, y: paddle.logaddexp(x * math.log(2), y * math.log(2)) / math.log(2),
    "ldexp": lambda x, y: x * 2.0**y,
    "Xlogy xlogy": lambda x, y: x * paddle.log(paddle.where((x == 0) & (y <= 0), zeros_like(y) + 1, y)),
}  # fmt: skip

define({names: _unary(getattr(paddle, name)) for names, name in _UNARY.items()})
define({names: _binary(BINARY[name]) for names, name in _OPERATORS.items()})
define({names: _of_tensors(function) for names, function in _OF_TENSORS.items()})
define({names: _of_floats(function) for names, function in _OF_FLOATS.items()})
define({
    "add": _scaled(BINARY["add"]),
    "sub subtract": _scaled(BINARY["sub"]),
    "div divide": _div,
    "RealDiv": _of_tensors(lambda x, y: x / y if x.dtype.is_float else _div(x, y, "trunc")),
    "LogicalAnd logical_and": _logical(paddle.logical_and),
    "LogicalOr logical_or": _logical(paddle.logical_or),
    "LogicalXor logical_xor": _logical(paddle.logical_xor),
    "Erfc erfc": _erfc,
    "exp2": lambda input: 2.0 ** floating(input),
    "float_power": lambda input, exponent: as_core(input, dtypes.float64) ** as_core(exponent, dtypes.float64),
    "heaviside": lambda input, values: paddle.heaviside(*alike(input, values)),
    "round": lambda input, decimals=0: paddle.round(input, decimals),
    "Logit": lambda x, *, eps=-1.0: paddle.logit(x, eps if eps > 0 else None),
    "logit": lambda input, eps=None: paddle.logit(input, eps if eps and eps > 0 else None),
    "Polar polar": lambda abs, angle: paddle.polar(abs, angle),
    "Polygamma polygamma": lambda n, input: paddle.polygamma(input, int(n)),
    "Mvlgamma": lambda x, *, p: paddle.multigammaln(x, p),
    "mvlgamma": lambda input, p: paddle.multigammaln(input, p),
    "NanToNum": lambda x, *, nan=0.0, posinf=None, neginf=None: paddle.nan_to_num(x, nan or 0.0, posinf, neginf),
    "nan_to_num": lambda input, nan=0.0, posinf=None, neginf=None: paddle.nan_to_num(input, nan or 0.0, posinf, neginf),
    "Lerp lerp": lambda input, end, weight: blended(input, end, weight),
    "Addcmul addcmul": lambda input, tensor1, tensor2, value=1: input + tensor1 * tensor2 * value,
    "Addcdiv addcdiv": lambda input, tensor1, tensor2, value=1: input + tensor1 / tensor2 * value,
    "AddN addn AccumulateNV2 accumulate_n": lambda x: paddle.add_n(x),
    "clip_by_value": clip_by_value,
    "clamp clip": _clamp,
    "isclose": _isclose,
    "IsClose": lambda x, y, *, rtol=1e-5, atol=1e-8, equal_nan=False: _isclose(x, y, rtol, atol, equal_nan),
    "ApproximateEqual": lambda x, y, *, tolerance=1e-5: paddle.abs(x - y) < tolerance,
    "approximate_equal": lambda x, y, tolerance=1e-5: paddle.abs(x - y) < tolerance,
    "PopulationCount population_count": _population_count,
    "Eps eps": lambda x: zeros_like(x) + paddle.finfo(x.dtype).eps,
})  # fmt: skip
