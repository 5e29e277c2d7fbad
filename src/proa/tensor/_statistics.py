"""Quantiles, modes, histograms and integrals."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from proa._engine.core.checks import broadcast_shapes, check_axis, check_float
from proa._engine.core.indexing import permuted
from proa._engine.core.operands import as_tensor, floating, promoted
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives import lookup
from proa._engine.core.primitives.elementwise import astype, masked, where, widened
from proa._engine.core.primitives.lookup import require, take_along
from proa._engine.core.primitives.movement import positions, reshaped, take_slice
from proa._engine.core.primitives.reduction import sum_to
from proa._engine.core.tensor import Tensor, filled, scalar, wrap
from proa._engine.core.views import alias
from proa._engine.ir.dtypes import float32, float64, int64
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.arguments import Axes, Function, converted, ints, named, number, public, reduced_axes
from proa.tensor._creation import linspace
from proa.tensor._joining import diff
from proa.tensor._sorting import Ranked, argsort, searchsorted, shared_by_equals, sort

__all__ = [
    "quantile", "nanquantile", "nanmedian", "mode", "isin", "histogram", "histogram_bin_edges", "histogramdd",
    "trapezoid", "cumulative_trapezoid", "reduce_as",
]  # fmt: skip

_PLACES: dict[str, tuple[Function, Function]] = {
    "linear": (e.floor, e.ceil), "midpoint": (e.floor, e.ceil), "lower": (e.floor, e.floor),
    "higher": (e.ceil, e.ceil), "nearest": (e.rint, e.rint),
}  # fmt: skip


def _as_rows(name: str, x: Tensor, axis: Axes, keepdim: bool) -> tuple[Tensor, list[int]]:
    """`x` with a row for each result of a reduction, and the shape of those results."""
    axes = reduced_axes(name, x, axis)
    kept = [a for a in range(x.ndim) if a not in axes]
    rows, size = (math.prod(x.shape[a] for a in group) for group in (kept, axes))
    if not size:
        raise ShapeError(f"{name}: axes {list(axes)} of {x.shape} hold no elements.")
    shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdim or a in kept]
    return reshaped(permuted(x, [*kept, *axes]), [rows, size]), shape


def _fractions(name: str, q: Any) -> Tensor:
    fractions = converted(q, float64)
    if fractions.ndim > 1 or not fractions.size:
        raise ShapeError(f"{name}: q must be a number or a vector of them, got shape {fractions.shape}.")
    if isinstance(q, Tensor):
        require(f"{name}: the count of q outside [0, 1],", (fractions >= 0) & (fractions <= 1))
    elif not all(0 <= each <= 1 for each in fractions.numpy().ravel()):
        raise ValueError(f"{name}: q must be in [0, 1], got {q}.")
    return reshaped(fractions, [fractions.size])


def _quantile(name: str, doc: str) -> Function:
    def function(x: Tensor, q: Any, axis: Axes = None, keepdim: bool = False, interpolation: str = "linear") -> Tensor:
        if interpolation not in _PLACES:
            raise ValueError(f"{name}: interpolation must be one of {', '.join(_PLACES)}, got {interpolation!r}.")
        rows, shape = _as_rows(name, floating(x), axis, keepdim)
        fractions, ordered = _fractions(name, q), widened(sort(rows))
        count, last = (rows == rows).sum(1, keepdim=True), rows.shape[1] - 1
        place = astype((count - 1).clip(0), float64) * fractions
        if name == "quantile":  # NaN sorts last
            place = where(count <= last, scalar(last, float64), place)
        low, high = (take_along(ordered, astype(rounded(place), int64), 1) for rounded in _PLACES[interpolation])
        weight = astype(place - e.floor(place), low.dtype) if interpolation == "linear" else 0.5
        result = where((low == high) & low.isinf(), low, low + (high - low) * weight)
        result = permuted(astype(result, rows.dtype), [1, 0])
        return reshaped(result, shape if fractions.size == 1 else [fractions.size, *shape])

    return public(named(name, doc, function))


quantile = _quantile("quantile", "The value below which the share `q` lies. Several `q` add a first axis.")
nanquantile = _quantile("nanquantile", "`quantile` of the elements that are not NaN.")


@public
def nanmedian(x: Tensor, axis: Axes = None, keepdim: bool = False, mode: str = "avg") -> Any:
    """`median` of the elements that are not NaN. Where all are, the index is -1."""
    if mode not in ("avg", "min"):
        raise ValueError(f"nanmedian: mode must be 'avg' or 'min', got {mode!r}.")
    rows, shape = _as_rows("nanmedian", x, axis, keepdim)
    if mode == "avg":
        middle = nanquantile(rows, 0.5, 1, True, "midpoint")
        return reshaped(shared_by_equals(middle, rows, 1, (rows == middle).any(1, keepdim=True)), shape)
    count = (rows == rows).sum(1, keepdim=True)
    places = take_along(argsort(rows), (count - 1).clip(0) // 2, 1)
    values = take_along(rows, places, 1)
    if axis is None or len(ints("nanmedian", axis)) != 1:
        return reshaped(shared_by_equals(values, rows, 1, count > 0), shape)
    return Ranked(reshaped(values, shape), reshaped(where(count == 0, scalar(-1, int64), places), shape))


@public
def mode(x: Tensor, axis: int = -1, keepdim: bool = False) -> Ranked:
    """The most frequent element along `axis`, of several the smallest, and the last index that holds it."""
    rows, shape = _as_rows("mode", x, check_axis("mode", axis, x.ndim), keepdim)
    order = argsort(rows)
    ordered = take_along(rows, order, 1)
    earlier_equals = masked(ordered == ordered, positions(rows.shape, 1) - searchsorted(ordered, ordered))
    places = take_along(order, earlier_equals.argmax(1, keepdim=True), 1)
    return Ranked(reshaped(take_along(rows, places, 1), shape), reshaped(places, shape))


@public
def isin(x: Tensor, test_x: Tensor, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """Which elements of `x` occur in `test_x`, or with `invert` do not."""
    x, known = promoted(x, test_x)
    known = sort(reshaped(known, [known.size]))
    if not known.size:
        return x.new_full(x.shape, invert, dtype="bool")
    nearest = lookup.take(known, searchsorted(known, x).clip(max=known.size - 1), axis=0)
    return nearest != x if invert else nearest == x


def _span(name: str, x: Tensor, ends: Sequence[Any] | None, margin: float) -> tuple[Tensor, Tensor]:
    """The range to divide into bins: `ends`, or that of `x`, and wider by `margin` if it is one point."""
    if ends is None and x.size:
        require(f"{name}: the count of elements that are not finite,", x.isfinite())
        low, high = x.min(), x.max()
    else:
        first, last = map(number, ends or (0, 0))
        if not -math.inf < first <= last < math.inf:
            raise ValueError(f"{name}: [{first}, {last}] is not a finite range.")
        low, high = scalar(first, x.dtype), scalar(last, x.dtype)
    extra = masked(low == high, scalar(margin, x.dtype))
    return low - extra, high + extra


def _samples(x: Tensor) -> Tensor:
    x = wrap(x._value)
    return widened(x) if x.dtype.is_float else astype(x, float64)


def _bin_count(name: str, bins: Any) -> int:
    (count,) = ints(name, bins)
    if count < 1:
        raise ValueError(f"{name}: bins must be at least 1, got {count}.")
    return count


def _totals(name: str, places: Tensor, is_inside: Tensor, weights: Tensor | None, size: int) -> Tensor:
    if weights is not None and weights.size != places.size:
        raise ShapeError(f"{name}: expected {places.size} weights, got shape {weights.shape}.")
    parts = filled(Spec(places.shape, int64), 1) if weights is None else reshaped(_samples(weights), places.shape)
    places = where(is_inside, places, scalar(-1, int64))  # which `scatter` drops
    return lookup.scatter(filled(Spec((size,), parts.dtype), 0), places, parts, axis=0, add=True)


@public
def histogram(
    input: Tensor, bins: int = 100, min: Any = 0.0, max: Any = 0.0, weight: Tensor | None = None, density: bool = False
) -> Tensor:
    """How many elements, or how much `weight`, lies in each equal part of [min, max]; by default of their range."""
    x, bins = reshaped(_samples(input), [input.size]), _bin_count("histogram", bins)
    low, high = _span("histogram", x, None if number(min) == number(max) else (min, max), 1)
    places = astype((x - low) * bins / (high - low), int64).clip(max=bins - 1)
    totals = _totals("histogram", places, (x >= low) & (x <= high), weight, bins)
    if density:
        return astype(astype(totals, float64) / totals.sum() * bins / (high - low), float32)
    return totals if weight is None else astype(totals, float32)


@public
def histogram_bin_edges(input: Tensor, bins: int = 100, min: Any = 0.0, max: Any = 0.0) -> Tensor:
    """The ends of `bins` equal parts of [min, max]; by default of the range of `input`."""
    name, ends = "histogram_bin_edges", None if number(min) == number(max) == 0 else (min, max)
    return linspace(*_span(name, _samples(input), ends, 0.5), _bin_count(name, bins) + 1)


@public
def histogramdd(
    x: Tensor, bins: Any = 10, ranges: Any = None, density: bool = False, weights: Tensor | None = None
) -> tuple[Tensor, list[Tensor]]:
    """The histogram of the points along the last axis, and its edges. `bins` gives counts, or edges for each axis."""
    name = "histogramdd"
    check_float(name, x._value.spec)
    if x.ndim < 2:
        raise ShapeError(f"{name}: expected at least 2 dimensions, got shape {x.shape}.")
    depth = x.shape[-1]
    points = reshaped(wrap(x._value), [math.prod(x.shape[:-1]), depth])
    bins = bins if isinstance(bins, list | tuple) else [bins] * depth
    if len(bins) != depth or (ranges is not None and len(ranges) != 2 * depth):
        raise ValueError(f"{name}: points of {depth} coordinates need {depth} bins and {2 * depth} ends of ranges.")
    edges: list[Tensor] = []
    places, is_inside, volumes = scalar(0, int64), as_tensor(True), scalar(1, x.dtype)
    for axis, (column, given) in enumerate(zip(points.unbind(1), bins)):
        if isinstance(given, Tensor) and given.ndim:
            line = astype(given, x.dtype)
        else:
            ends = None if ranges is None else ranges[2 * axis : 2 * axis + 2]
            line = linspace(*_span(name, column, ends, 0.5), _bin_count(name, given) + 1, x.dtype)
        edges.append(line)
        places = places * (line.size - 1) + searchsorted(line[1:-1], column, right=True)
        is_inside = is_inside & (column >= line[0]) & (column <= line[-1])
        volumes = volumes.unsqueeze(-1) * diff(line)
    totals = astype(reshaped(_totals(name, places, is_inside, weights, volumes.size), volumes.shape), x.dtype)
    return totals / totals.sum() / volumes if density else totals, edges


def _strips(name: str, y: Tensor, x: Tensor | None, dx: Any, axis: int) -> Tensor:
    if x is not None and dx is not None:
        raise ValueError(f"{name}: give x or dx, not both.")
    index = check_axis(name, axis, y.ndim)
    if x is None:
        widths = 1.0 if dx is None else dx
    elif x.ndim == 1:
        widths = reshaped(diff(x), [x.size - 1] + [1] * (y.ndim - index - 1))
    else:
        widths = diff(x, axis=index - y.ndim)
    later, earlier = (take_slice(y, {index: range(y.shape[index])[part]}) for part in (slice(1, None), slice(-1)))
    return (later + earlier) * widths / 2


@public
def trapezoid(y: Tensor, x: Tensor | None = None, dx: Any = None, axis: int = -1) -> Tensor:
    """The integral of samples `y` by the trapezoid rule. They lie at `x`, or `dx` apart, by default 1."""
    return _strips("trapezoid", y, x, dx, axis).sum(axis)


@public
def cumulative_trapezoid(y: Tensor, x: Tensor | None = None, dx: Any = None, axis: int = -1) -> Tensor:
    """`trapezoid` up to each sample after the first."""
    return _strips("cumulative_trapezoid", y, x, dx, axis).cumsum(axis)


@public
def reduce_as(x: Tensor, target: Tensor) -> Tensor:
    """`x` summed to the shape of `target`, which must broadcast to it."""
    shape = target._value.spec.shape
    if x.shape != broadcast_shapes("reduce_as", x._value.spec.shape, shape):
        raise ShapeError(f"reduce_as: {target.shape} does not broadcast to {x.shape}.")
    return alias(sum_to(x if x.dtype.is_float else astype(x, int64), shape))
