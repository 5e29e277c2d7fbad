"""The formulas of learning rates. A `step` is a Python number, or a float tensor whose value is never read."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core.primitives import elementwise
from proa._engine.core.tensor import Tensor, filled, spec_of


def _either(on_numbers: Callable[..., Any], on_tensors: Callable[..., Tensor]) -> Callable[..., Any]:
    def apply(x: Any, *others: Any) -> Any:
        if not isinstance(x, Tensor):
            return on_numbers(x, *others)
        return on_tensors(x, *[each if isinstance(each, Tensor) else filled(spec_of(x), each) for each in others])

    return apply


_floor, _ceil = _either(math.floor, elementwise.floor), _either(math.ceil, elementwise.ceil)
_exp, _cos = _either(math.exp, elementwise.exp), _either(math.cos, elementwise.cos)
at_most, _at_least = _either(min, elementwise.minimum), _either(max, elementwise.maximum)


def periods(step: Any, length: Any, staircase: bool) -> Any:
    """How many periods of `length` steps have passed; with `staircase`, how many whole ones."""
    return _floor(step / length) if staircase else step / length


def exponential(step: Any, rate: Any, length: Any, factor: Any, staircase: bool = False) -> Any:
    return rate * factor ** periods(step, length, staircase)


def natural_exp(step: Any, rate: Any, length: Any, factor: Any, staircase: bool = False) -> Any:
    return rate * _exp(-factor * periods(step, length, staircase))


def inverse_time(step: Any, rate: Any, length: Any, factor: Any, staircase: bool = False) -> Any:
    return rate / (1 + factor * periods(step, length, staircase))


def polynomial(step: Any, rate: Any, length: Any, end: Any, power: Any, cycle: bool) -> Any:
    """From `rate` to `end` in `length` steps; with `cycle`, in the first multiple of `length` that is not yet past."""
    if cycle:
        length = length * _at_least(_ceil(step / length), 1)
    return end + (rate - end) * (1 - at_most(step, length) / length) ** power


def noam(step: Any, d_model: Any, warmup_steps: Any, rate: Any) -> Any:
    """Vaswani and others (2017)."""
    return rate * d_model**-0.5 * at_most(_at_least(step, 1) ** -0.5, step * warmup_steps**-1.5)


def linear(start: Any, end: Any, step: Any, length: Any = 1) -> Any:
    return start + (end - start) * step / length


def cosine(start: Any, end: Any, step: Any, length: Any = 1) -> Any:
    """Half a cosine from `start` to `end` in `length` steps, and then back."""
    return linear(end, start, 1 + _cos(math.pi * step / length), 2)


def piecewise(step: Any, boundaries: Sequence[float], values: Sequence[Any]) -> Any:
    """`values[i]` for the first boundary `i` that `step` has not reached, and then the last value."""
    if not isinstance(step, Tensor):
        return next((value for end, value in zip(boundaries, values) if step < end), values[-1])
    rate = values[-1]
    for end, value in reversed(list(zip(boundaries, values))):
        rate = elementwise.where(step < float(end), value, rate)
    return rate
