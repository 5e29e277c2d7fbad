"""Python's arithmetic operators on tensors, which gradient rules and the API are both written in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from proa._engine import release
from proa._engine.core import old_rules
from proa._engine.core.autocast import as_one_op
from proa._engine.core.operands import as_tensor, floating, promoted
from proa._engine.core.primitive import Primitive, composite
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.lookup import checked_divisor
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor, scalar, wrap
from proa._engine.core.tracing import Tracer
from proa._engine.core.views import alias, running_total
from proa._engine.ir.dtypes import float32

Binary = Callable[[Any, Any], Tensor]

_NUMBERS = (int, float, np.integer, np.floating)
_OPERANDS = (Tensor, int, float, np.ndarray, np.generic, list, tuple, complex)
# Set by the dialect: an operator of Paddle 1.x by name, such as "rsub", which gives None where it is like later ones.
of_fluid: Callable[[str, Any, Any], Any] | None = None


def promoting(primitive: Primitive) -> Binary:
    return lambda x, y: primitive(*promoted(x, y))


def _dividing(primitive: Primitive) -> Binary:
    def function(x: Any, y: Any) -> Tensor:
        x, y = promoted(x, y)
        return primitive(x, checked_divisor(primitive.name, y))

    return function


@composite
def _scale(x: Tensor, number: Tensor, *, primitive: Primitive, is_number_first: bool) -> Tensor:
    return e.astype(primitive(number, e.widened(x)) if is_number_first else primitive(e.widened(x), number), x.dtype)


def _arithmetic(primitive: Primitive) -> Binary:
    """`promoting`, but a number beside a 16-bit tensor stays in float32: 1e5 and 1e-8 do not fit in float16."""

    def function(x: Any, y: Any) -> Tensor:
        a, b = promoted(x, y)
        dtype = a._value.spec.dtype
        if dtype.is_half and isinstance(y, _NUMBERS):
            return _scale(a, scalar(float(y), float32), primitive=primitive, is_number_first=False)
        if dtype.is_half and isinstance(x, _NUMBERS):
            return _scale(b, scalar(float(x), float32), primitive=primitive, is_number_first=True)
        return primitive(floating(a), floating(b)) if primitive is e.divide else primitive(a, b)

    return function


divide = _arithmetic(e.divide)


@as_one_op("power")
def power(x: Any, y: Any) -> Tensor:
    """x ** y. Common exponents are structure: they become products and roots."""
    base, exponent = promoted(x, y)
    if not isinstance(y, int | float):
        return e.pow_(base, exponent)
    if y == 1:
        return alias(base)
    if y in (2, 3, 4):
        wide = e.widened(base)
        square = wide * wide
        return e.astype(square if y == 2 else square * (wide if y == 3 else square), base.dtype)
    if base.dtype.is_float and y in (0.5, -0.5, -1):
        root = e.widened(base) if y == -1 else e.sqrt(e.widened(base))
        return e.astype(root if y > 0 else 1 / root, base.dtype)
    return e.pow_(base, exponent)


def follows_paddle_2() -> bool:
    """Whether Paddle 2's arithmetic holds. It never does in a traced function, whose graph serves every release."""
    return release.of("paddle")[0] == 2 and not isinstance(state.recorder, Tracer)


def _gives_way() -> bool:
    return release.of("paddle")[0] == 2 and bool(old_rules.thread.rules & old_rules.CASTS)


def _remainder(x: Any, y: Any) -> Tensor:
    x, y = promoted(x, y)
    result = e.remainder(x, checked_divisor("remainder", y))
    return wrap(result._value) if follows_paddle_2() else result  # which has no gradient for it


def swapped(function: Binary) -> Binary:
    return lambda x, y: function(y, x)


ARITHMETIC: dict[str, Binary] = {
    "add": _arithmetic(e.add),
    "sub": _arithmetic(e.subtract),
    "mul": _arithmetic(e.multiply),
    "truediv": divide,
    "floordiv": _dividing(e.floor_divide),
    "mod": _remainder,
    "pow": power,
    "and": promoting(e.bitwise_and),
    "or": promoting(e.bitwise_or),
    "xor": promoting(e.bitwise_xor),
    "lshift": promoting(e.shift_left),
    "rshift": promoting(e.shift_right),
}
COMPARISONS: dict[str, Binary] = {
    "eq": promoting(e.equal),
    "ne": promoting(e.not_equal),
    "lt": promoting(e.less),
    "le": promoting(e.less_equal),
    "gt": swapped(promoting(e.less)),
    "ge": swapped(promoting(e.less_equal)),
}


def _operator(method: str, function: Binary, *, is_augmented: bool = False) -> Callable[[Tensor, Any], Any]:
    def apply(x: Tensor, y: Any) -> Any:
        if not isinstance(y, _OPERANDS):
            return NotImplemented
        if is_augmented and (type(x) is not Tensor or type(y) not in (Tensor, int, float)):
            return NotImplemented  # Python goes on to the plain operator.
        if of_fluid and old_rules.has_fluids_operators() and (found := of_fluid(method, x, y)) is not None:
            return found
        if not x._value.spec.dtype.is_float and isinstance(y, Tensor | np.ndarray) and _gives_way():
            y = e.astype(as_tensor(y), x.dtype)  # There, integers and bools do not promote: the other gives way.
        # As in Paddle, `x += y` binds `x` to a new tensor. But a running total must outlast a graph that fails.
        return running_total(x, function(x, y)) if is_augmented else function(x, y)

    return apply


def _attach() -> None:
    for name, function in (ARITHMETIC | COMPARISONS).items():
        setattr(Tensor, f"__{name}__", _operator(name, function))
    for name, function in ARITHMETIC.items():
        setattr(Tensor, f"__r{name}__", _operator(f"r{name}", swapped(function)))
    for name in ("add", "sub", "mul", "truediv"):
        setattr(Tensor, f"__i{name}__", _operator(name, ARITHMETIC[name], is_augmented=True))
    for name, primitive in {"neg": e.neg, "abs": e.abs_, "invert": e.invert}.items():
        setattr(Tensor, f"__{name}__", lambda x, primitive=primitive: primitive(x))


_attach()
