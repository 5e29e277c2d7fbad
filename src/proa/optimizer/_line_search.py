"""A line search for the strong Wolfe conditions (Nocedal and Wright, Numerical Optimization, section 3.5)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

_DECREASE, _FLATTENING = 1e-4, 0.9
_MAX_TRIALS = 25


class Point(NamedTuple):
    """The loss, its slope along the line and its gradient, `step` along the line."""

    step: float
    loss: float
    slope: float
    grad: Any


def _cubic_minimum(a: Point, b: Point, low: float, high: float) -> float:
    """Where in [low, high] the cubic with the losses and slopes of both points is least."""
    a, b = (a, b) if a.step <= b.step else (b, a)
    try:
        skew = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.step - b.step)
        root = math.sqrt(skew * skew - a.slope * b.slope)
        best = b.step - (b.step - a.step) * (b.slope + root - skew) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        best = math.nan
    return (low + high) / 2 if math.isnan(best) else min(max(best, low), high)


def strong_wolfe(evaluate: Callable[[float], Point], start: Point, step: float, resolution: float) -> Point:
    """A point where the loss has fallen and flattened enough, or the best one found. `step` is the first try."""

    def is_too_high(point: Point) -> bool:
        return not point.loss <= start.loss + _DECREASE * point.step * start.slope

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -_FLATTENING * start.slope

    near, far, trials = start, evaluate(step), 0
    while not (is_too_high(far) or (trials > 1 and far.loss >= near.loss)):
        if is_flat(far) or trials == _MAX_TRIALS:
            return far
        if far.slope >= 0:
            break
        step = _cubic_minimum(near, far, far.step + 0.01 * (far.step - near.step), 10 * far.step)
        near, far, trials = far, evaluate(step), trials + 1

    best, other = (far, near) if far.loss < near.loss else (near, far)
    was_at_edge = False
    for _ in range(trials, _MAX_TRIALS):
        low, high = sorted((best.step, other.step))
        if high - low < resolution:
            break
        step, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        # Trials that keep hugging an end would hardly narrow the bracket.
        is_at_edge = not low + margin <= step <= high - margin
        if is_at_edge and (was_at_edge or step in (low, high)):
            step, is_at_edge = min(max(step, low + margin), high - margin), False
        point, was_at_edge = evaluate(step), is_at_edge
        if is_too_high(point) or point.loss >= best.loss:
            best, other = (point, best) if point.loss < best.loss else (best, point)
        elif is_flat(point):
            return point
        else:
            best, other = point, best if point.slope * (other.step - best.step) >= 0 else other
    return best
