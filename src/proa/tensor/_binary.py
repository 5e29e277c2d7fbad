"""Functions of several tensors, element by element. Operands broadcast and promote as those of operators do."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from proa._engine import release
from proa._engine.core import operators
from proa._engine.core.operands import as_tensor, floating, promoted
from proa._engine.core.operators import ARITHMETIC, COMPARISONS
from proa._engine.core.primitive import composite
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.elementwise import astype, where, widened
from proa._engine.core.tensor import Tensor, scalar, wrap
from proa._engine.core.views import alias
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.arguments import Function, OfTensor, named, public
from proa._lib.ops.numbers import Formula, blended
from proa.tensor._elementwise import angle, with_sign_of

__all__ = [
    "multiply", "floor_divide", "remainder", "pow", "maximum", "minimum", "fmax", "fmin", "atan2", "hypot", "logaddexp",
    "copysign", "equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal", "logical_and",
    "logical_or", "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor",
    "mod", "floor_mod", "mul", "less", "greater", "add", "subtract", "divide", "sub", "div",
    "add_n", "lerp", "isclose", "allclose", "equal_all",
]  # fmt: skip


def _binary(name: str, doc: str, apply: Function) -> OfTensor:
    return public(named(name, doc, lambda x, y: apply(x, y)))


def _real(name: str, doc: str, function: Function, slopes: Function | None = None) -> OfTensor:
    formula = Formula(name, function, slopes)
    return _binary(name, doc, lambda x, y: formula(*map(floating, promoted(x, y))))


def _logical(name: str, doc: str, primitive: Function) -> OfTensor:
    return _binary(name, doc, lambda x, y: primitive(*[astype(as_tensor(z), dtypes.bool_) for z in (x, y)]))


def _ignoring_nan(name: str, doc: str, prefers_first: Function) -> OfTensor:
    def choose(x: Any, y: Any) -> Tensor:
        x, y = promoted(x, y)
        return where(prefers_first(x, y) | (y != y), x, y)

    return _binary(name, doc, choose)


def _extreme(name: str, doc: str, primitive: Function, prefers_first: Function) -> OfTensor:
    def choose(x: Any, y: Any) -> Tensor:
        x, y = promoted(x, y)
        if release.of("paddle") < (3, 1):  # A tie gives all of the gradient to `y`, not half.
            return where(prefers_first(x, y) | (x != x), x, y)
        return primitive(x, y)

    return _binary(name, doc, choose)


def _hypot(x: Tensor, y: Tensor) -> Tensor:
    a, b = e.abs_(x), e.abs_(y)
    large = e.maximum(a, b)
    ratio = where(a == b, scalar(1, a.dtype), e.minimum(a, b) / large)
    return large * e.sqrt(1 + ratio * ratio)


def _gap(x: Tensor, y: Tensor) -> Tensor:
    """x - y, and 0 rather than NaN between equal infinities."""
    return e.masked((x != y) | (e.abs_(x) < math.inf), x - y)


def _logaddexp(x: Tensor, y: Tensor) -> Tensor:
    return e.maximum(x, y) + e.log1p(e.exp(-e.abs_(_gap(x, y))))


multiply = _binary("multiply", "x * y.", ARITHMETIC["mul"])
floor_divide = _binary("floor_divide", "x / y, rounded down.", ARITHMETIC["floordiv"])
remainder = _binary("remainder", "x % y, which has the sign of `y`.", ARITHMETIC["mod"])
pow = _binary("pow", "x ** y.", operators.power)
maximum = _extreme("maximum", "The larger of each pair; NaN if either is.", e.maximum, COMPARISONS["gt"])
minimum = _extreme("minimum", "The smaller of each pair; NaN if either is.", e.minimum, COMPARISONS["lt"])
fmax = _ignoring_nan("fmax", "The larger of each pair, passing over NaN.", COMPARISONS["ge"])
fmin = _ignoring_nan("fmin", "The smaller of each pair, passing over NaN.", COMPARISONS["le"])
atan2 = _real("atan2", "The angle whose tangent is x / y.", angle, lambda x, y: [z / (x * x + y * y) for z in (y, -x)])
hypot: Function = _real(
    "hypot", "sqrt(x * x + y * y), without overflow.", _hypot, lambda x, y: [z / hypot(x, y) for z in (x, y)]
)
logaddexp = _real(
    "logaddexp", "log(exp(x) + exp(y)).", _logaddexp, lambda x, y: [e.sigmoid(_gap(x, y)), e.sigmoid(_gap(y, x))]
)
copysign = _real("copysign", "|x| with the sign of `y`.", lambda x, y: with_sign_of(e.abs_(x), y))
equal = _binary("equal", "x == y.", COMPARISONS["eq"])
not_equal = _binary("not_equal", "x != y.", COMPARISONS["ne"])
less_than = _binary("less_than", "x < y.", COMPARISONS["lt"])
less_equal = _binary("less_equal", "x <= y.", COMPARISONS["le"])
greater_than = _binary("greater_than", "x > y.", COMPARISONS["gt"])
greater_equal = _binary("greater_equal", "x >= y.", COMPARISONS["ge"])
logical_and = _logical("logical_and", "Where both are nonzero.", e.bitwise_and)
logical_or = _logical("logical_or", "Where either is nonzero.", e.bitwise_or)
logical_xor = _logical("logical_xor", "Where exactly one is nonzero.", e.bitwise_xor)
bitwise_and = _binary("bitwise_and", "x & y.", ARITHMETIC["and"])
bitwise_or = _binary("bitwise_or", "x | y.", ARITHMETIC["or"])
bitwise_xor = _binary("bitwise_xor", "x ^ y.", ARITHMETIC["xor"])
mod = remainder
floor_mod = remainder
mul = multiply
less = less_than
greater = greater_than


@public
def add(x: Any, y: Any, *, alpha: float = 1) -> Tensor:
    """x + alpha * y."""
    return e.add(*promoted(x, y if alpha == 1 else y * alpha))


@public
def subtract(x: Any, y: Any, *, alpha: float = 1) -> Tensor:
    """x - alpha * y."""
    return e.subtract(*promoted(x, y if alpha == 1 else y * alpha))


@public
def divide(x: Any, y: Any, *, rounding_mode: str | None = None) -> Tensor:
    """x / y, as floats; or rounded by "floor" or "trunc", which keeps integers. Paddle 2 truncates integers."""
    if rounding_mode is None and operators.follows_paddle_2():
        are_integers = all(isinstance(z, Tensor) and z.dtype.is_integer for z in (x, y))
        rounding_mode = "trunc" if are_integers else None
    if rounding_mode is None:
        return operators.divide(x, y)
    if rounding_mode not in ("floor", "trunc"):
        raise ValueError(f"divide: rounding_mode must be None, 'floor' or 'trunc', got {rounding_mode!r}.")
    x, y = promoted(x, y)
    if rounding_mode == "floor":
        return x // y
    return e.trunc(x / y) if x.dtype.is_float else x // y + astype((x % y != 0) & ((x < 0) != (y < 0)), x.dtype)


sub = subtract
div = divide


@composite
def _add_n(*terms: Tensor) -> Tensor:
    if any((term.shape or [1]) != (terms[0].shape or [1]) for term in terms):
        raise ShapeError(f"add_n: expected one shape, got {[term.shape for term in terms]}.")
    dtype = functools.reduce(dtypes.promote, [term.dtype for term in terms])
    return astype(functools.reduce(e.add, [widened(astype(term, dtype)) for term in terms]), dtype)


@public
def add_n(inputs: Tensor | Sequence[Tensor]) -> Tensor:
    """The sum of tensors of one shape."""
    terms = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    if not terms:
        raise ValueError("add_n: expected at least one tensor.")
    return _add_n(*terms) if len(terms) > 1 else alias(terms[0])


@public
def lerp(x: Tensor, y: Tensor, weight: Any) -> Tensor:
    """x + weight * (y - x). As in Paddle, `weight` gets no gradient."""
    return blended(x, y, wrap(weight._value) if isinstance(weight, Tensor) else weight)


@composite
def _isclose(x: Tensor, y: Tensor, rtol: Tensor, atol: Tensor, *, equal_nan: bool) -> Tensor:
    x, y = (astype(each, dtypes.promote(each.dtype, dtypes.float64)) for each in (x, y))
    gap = e.abs_(x - y)
    close = (x == y) | ((gap <= atol + rtol * e.abs_(y)) & (gap < math.inf))
    return close | ((x != x) & (y != y)) if equal_nan else close


@public
def isclose(x: Tensor, y: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Where |x - y| <= atol + rtol * |y|."""
    return _isclose(*promoted(x, y), scalar(rtol, dtypes.float64), scalar(atol, dtypes.float64), equal_nan=equal_nan)


@public
def allclose(x: Tensor, y: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether `isclose` holds everywhere, as a 0-d tensor."""
    return isclose(x, y, rtol, atol, equal_nan).all()


@public
def equal_all(x: Tensor, y: Tensor) -> Tensor:
    """Whether the shapes and all the elements are equal, as a 0-d tensor."""
    return (x == y).all() if x._value.spec.shape == y._value.spec.shape else scalar(False, dtypes.bool_)
