"""Arithmetic, comparisons and logic on pairs of elements."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from proa import tensor
from proa._engine.core.operands import promoted
from proa._engine.core.primitives.elementwise import astype, where
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.numbers import limited
from proa._lib.programs.op import op
from proa._lib.programs.ragged import like, row_wise
from proa._lib.trees import listed
from proa.compat.fluid.layers._activations import activate

Binary = Callable[[Tensor, Tensor], Tensor]


def _towards_zero(x: Tensor, y: Tensor) -> Tensor:
    return where((x < 0) != (y < 0), -(abs(x) // abs(y)), x // y)


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    """With the sign of `x` for integers, and of `y` for floats."""
    x, y = promoted(x, y)
    return x % y if x.dtype.is_float else where(x < 0, -(-x % abs(y)), x % abs(y))


def _equal(x: Tensor, y: Tensor) -> Tensor:
    """Floats are equal within 1e-8."""
    x, y = promoted(x, y)
    return (x == y) | (abs(x - y) < 1e-8) if x.dtype.is_float else x == y


def _divided(x: Any, y: Any) -> Tensor:
    is_integer = all(isinstance(item, int) or (isinstance(item, Tensor) and item.dtype.is_integer) for item in (x, y))
    return _towards_zero(x, y) if is_integer else x / y


_ARITHMETIC: dict[str, Binary] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "pow": operator.pow, "mod": _remainder,
    "div": _divided,
    "floordiv": _towards_zero,
    "max": lambda x, y: where(x > y, x, y),  # Of two equal elements, the second gets the gradient.
    "min": lambda x, y: where(x < y, x, y),
}  # fmt: skip
_COMPARISONS: dict[str, Binary] = {
    "equal": _equal, "not_equal": lambda x, y: ~_equal(x, y), "less_equal": operator.le, "greater_than": operator.gt,
    "greater_equal": operator.ge,
}  # fmt: skip
_LOGIC = ("logical_and", "logical_or", "logical_xor")

__all__ = ["less_than", "logical_not", "scale", "clip", "sum", "sums"]
__all__ += [*(f"elementwise_{name}" for name in _ARITHMETIC), *_COMPARISONS, *_LOGIC]


def _placed(name: str, small: Tensor, large: Tensor, axis: int) -> Tensor:
    """`small` with the rank of `large`, its first axis at `axis`. Axes of size 1 at its end may hang over."""
    shape = [1] * axis + small.shape
    if axis < 0 or any(size != 1 for size in shape[large.ndim :]):
        raise ShapeError(f"{name}: the shape {small.shape} does not fit into {large.shape} at axis {axis}.")
    return like(reshaped(small, (shape + [1] * large.ndim)[: large.ndim]), None if axis else small)


def _install(label: str, function: Callable[..., Tensor], doc: str, **options: Any) -> None:
    function.__name__, function.__qualname__, function.__doc__ = label, label, doc
    globals()[label] = op(function, **options)


def _arithmetic(label: str, function: Binary) -> None:
    def apply(x: Tensor, y: Tensor, axis: int = -1, act: str | None = None, name: str | None = None) -> Tensor:
        if axis != -1 and x.ndim > y.ndim:
            y = _placed(label, y, x, axis)
        elif axis != -1 and x.ndim < y.ndim:
            x = _placed(label, x, y, axis)
        return activate(row_wise(function, 2, x, y), act)

    _install(
        label, apply, "Of each pair of elements, then `act`. The smaller shape lies at `axis` of the other, or last."
    )


def _comparison(label: str, function: Binary) -> None:
    def compare(x: Tensor, y: Tensor, cond: Tensor | None = None, name: str | None = None) -> Tensor:
        return function(x, y)

    _install(label, compare, "Compare each pair of elements, into `cond` if that is given.", rows=2, out="cond")


def _logic(label: str) -> None:
    def combine(x: Tensor, y: Tensor, out: Tensor | None = None, name: str | None = None) -> Tensor:
        return getattr(tensor, label)(x, y)

    _install(label, combine, "Combine each pair of bools, into `out` if that is given.", rows=2, out="out")


for _name, _function in _ARITHMETIC.items():
    _arithmetic(f"elementwise_{_name}", _function)
for _name, _function in _COMPARISONS.items():
    _comparison(_name, _function)
for _name in _LOGIC:
    _logic(_name)


@op(rows=2, out="cond")
def less_than(x: Tensor, y: Tensor, force_cpu: bool | None = None, cond: Tensor | None = None) -> Tensor:
    """x < y, into `cond` if that is given."""
    return x < y


@op(rows=1, out="out")
def logical_not(x: Tensor, out: Tensor | None = None, name: str | None = None) -> Tensor:
    """The opposite of each bool, into `out` if that is given."""
    return tensor.logical_not(x)


@op(rows=1)
def scale(
    x: Tensor, scale: Any = 1.0, bias: float = 0.0, bias_after_scale: bool = True, act: str | None = None,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """scale * x + bias, or scale * (x + bias), in the dtype of `x`; then `act`."""
    if isinstance(scale, Tensor):
        scale = astype(scale, x.dtype)
    elif not x.dtype.is_float:
        scale = int(scale)
    bias = bias if x.dtype.is_float else int(bias)
    return activate(x * scale if not bias else x * scale + bias if bias_after_scale else (x + bias) * scale, act)


def clipped(x: Tensor, low: Any, high: Any) -> Tensor:
    return limited(x, *[each.detach() if isinstance(each, Tensor) else each for each in (low, high)], is_open=True)


@op(rows=1)
def clip(x: Tensor, min: float, max: float, name: str | None = None) -> Tensor:
    """x within [min, max]. An element at a bound gets no gradient."""
    return clipped(x, min, max)


@op(rows=1, out="out")
def sums(input: Any, out: Tensor | None = None) -> Tensor:
    """The sum of a list of tensors, into `out` if that is given."""
    result: Tensor = functools.reduce(operator.add, listed(input))
    return result


def sum(x: Any) -> Tensor:
    """The sum of a list of tensors."""
    return sums(listed(x))
