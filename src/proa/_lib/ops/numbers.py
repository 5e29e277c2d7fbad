"""Arithmetic that the dialects build on: rounding, limits and extremes with their gradients, and `Formula`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from proa._engine import release
from proa._engine.core.operands import floating, promoted
from proa._engine.core.primitive import Composite, composite
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives import reduction as r
from proa._engine.core.primitives.elementwise import astype, where, widened
from proa._engine.core.tensor import Tensor, scalar
from proa._engine.core.views import alias
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Shape
from proa._lib.arguments import Function, named


def blended(x: Tensor, y: Tensor, weight: Any) -> Tensor:
    x, y = map(floating, promoted(x, y))
    wide = dtypes.accumulator(x.dtype)
    return _lerp(x, y, astype(weight, wide) if isinstance(weight, Tensor) else scalar(weight, wide))


def like(x: Tensor, value: float) -> Tensor:
    return scalar(value, x.dtype)


def round_outwards(x: Tensor) -> Tensor:
    """The nearest whole number, with ties going away from 0."""
    whole = e.trunc(x)
    return where(e.abs_(x - whole) >= 0.5, whole + e.sign(x), whole)


@composite
def clip(x: Tensor, low: Tensor, high: Tensor, *, has_low: bool, has_high: bool, is_open: bool) -> Tensor:
    # Unlike maximum and minimum, this passes the whole gradient at a bound, or with `is_open` none.
    low, high = astype(low, x.dtype), astype(high, x.dtype)
    x = where(x <= low if is_open else x < low, low, x) if has_low else x
    return where(x >= high if is_open else x > high, high, x) if has_high else x


def limited(x: Tensor, min: Any, max: Any, *, is_open: bool = False) -> Tensor:
    """`x` within the bounds that are given. With `is_open`, or before Paddle 3.1, one at a bound gets no gradient."""
    if min is None and max is None:
        return alias(x)
    if isinstance(min, int | float) and isinstance(max, int | float) and min > max:
        raise ValueError(f"clip: min {min} is above max {max}.")
    bounds, version, given = [], release.of("paddle"), x
    for bound in (min, max):
        if bound is not None and not (isinstance(bound, Tensor) and x.dtype.is_float):
            x, bound = promoted(x, bound)
        bounds.append(like(x, 0) if bound is None else bound)
    result = clip(x, *bounds, has_low=min is not None, has_high=max is not None, is_open=is_open or version < (3, 1))
    return astype(result, given.dtype) if version < (3, 2) else result


class _Unshared(Composite):
    """An extreme whose ties each get the whole gradient."""

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, *, axes: Shape) -> list[Tensor]:
        return [e.masked((x == self.expand(x, axes=axes)) | (x != x), grad)]


unshared_max = _Unshared(named("unshared_max", "", lambda x, axes: r.max_(x, axes=axes)))
unshared_min = _Unshared(named("unshared_min", "", lambda x, axes: r.min_(x, axes=axes)))


def select(condition: Tensor, x: Tensor | float, otherwise: Tensor) -> Tensor:
    """`where` with a number allowed. Formulas put their input last, so that NaN passes through them."""
    return e.where(condition, x if isinstance(x, Tensor) else scalar(x, otherwise.dtype), otherwise)


def smooth_relu(x: Tensor) -> Tensor:
    """log(1 + exp(x)), without overflow and with the right derivatives at zero."""
    return e.masked(x > 0, x) + e.log1p(e.exp(e.where(x > 0, -x, x)))


class Formula(Composite):
    """An elementwise formula that rounds once. `slopes` gives its derivatives where its own steps would not."""

    def __init__(self, name: str, function: Function, slopes: Callable[..., Sequence[Tensor]] | None = None) -> None:
        super().__init__(named(name, "", lambda *xs: astype(function(*map(widened, xs)), xs[0].dtype)))
        self.slopes = slopes

    def gradient(self, grad: Tensor, out: Tensor, *inputs: Tensor) -> Sequence[Any]:
        if self.slopes is None:
            return super().gradient(grad, out, *inputs)
        return [widened(grad) * slope for slope in self.slopes(*map(widened, inputs))]


_lerp = Formula("lerp", lambda x, y, weight: x + weight * (y - x))
