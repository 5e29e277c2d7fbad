"""Primitives that address elements by index tensors."""

from __future__ import annotations

from typing import Any, NamedTuple, cast

import numpy as np

from proa._engine.core import foresight
from proa._engine.core.bounds import bounds_of
from proa._engine.core.checks import check_integer, check_same_dtype
from proa._engine.core.primitive import Primitive
from proa._engine.core.primitives.elementwise import astype, masked, where, widened
from proa._engine.core.primitives.movement import Patch, concat, iota, positions, reshaped
from proa._engine.core.primitives.reduction import sum_
from proa._engine.core.recorder import Recorder, computed, peek, run_checks, state, take_back_step
from proa._engine.core.tensor import Tensor, explain_in_caller, filled, from_array, spec_of, wrap, zeros_like
from proa._engine.core.value import Value
from proa._engine.ir import dtypes
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.errors import DivisionError, RangeError, ShapeError
from proa._engine.ir.graph import CheckFailed, Graph, Op, Site
from proa._engine.ir.hot import hot
from proa._engine.ir.spec import Spec
from proa._engine.ir.symbols import Symbol


def _taken(x: Spec, index: Spec, axis: int) -> Spec:
    assert index.dtype is dtypes.int64
    return Spec((*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]), x.dtype)


class Take(Primitive):
    """The entries of `x` at an int64 `index` along `axis`. One out of range gives zeros: see `checked`."""

    saves_inputs = True

    def infer(self, x: Spec, index: Spec, *, axis: int) -> Spec:
        return _taken(x, index, axis)

    def reference(self, x: np.ndarray, index: np.ndarray, *, axis: int) -> np.ndarray:
        size = x.shape[axis]
        padded = np.pad(x, [(0, int(a == axis)) for a in range(x.ndim)])
        return np.take(padded, np.where((index >= 0) & (index < size), index, size), axis)

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, index: Tensor, *, axis: int) -> list[Patch | Rows]:
        if axis:
            return [Patch(spec_of(x), lambda total: scatter(total, index, grad, axis=axis, add=True))]
        return [Rows(spec_of(x), ((reshaped(index, [index.size]), reshaped(grad, [index.size, *x.shape[1:]])),))]


class Scatter(Primitive):
    """`x` with `parts` put or added where `take` would read them, in index order. One out of range is dropped."""

    saves_inputs = True

    def infer(self, x: Spec, index: Spec, parts: Spec, *, axis: int, add: bool) -> Spec:
        check_same_dtype("scatter", x, parts)
        if parts.shape != (shape := _taken(x, index, axis).shape):
            raise ShapeError(f"scatter: expected updates of shape {list(shape)}, got {list(parts.shape)}.")
        return Spec(x.shape, x.dtype)

    def expansion(self, op: Op) -> Graph | None:
        return super().expansion(op) if op.attrs["add"] and op.inputs[0].dtype.is_half else None

    def expand(self, x: Tensor, index: Tensor, parts: Tensor, *, axis: int, add: bool) -> Tensor:
        return astype(scatter(widened(x), index, widened(parts), axis=axis, add=add), x.dtype)

    def reference(self, x: np.ndarray, index: np.ndarray, parts: np.ndarray, *, axis: int, add: bool) -> np.ndarray:
        result = x.copy()
        parts = parts.reshape(*x.shape[:axis], index.size, *x.shape[axis + 1 :])
        target = np.moveaxis(result, axis, 0)
        for row, part in zip(index.ravel(), np.moveaxis(parts, axis, 0)):
            if 0 <= row < len(target):
                target[row] = target[row] + part if add else part
        return result

    def gradient(
        self, grad: Tensor, out: Tensor, x: Tensor, index: Tensor, parts: Tensor, *, axis: int, add: bool
    ) -> list[Tensor | None]:
        taken = take(grad, index, axis=axis)
        if add:
            return [grad, None, taken]
        # Of several writes to one place, only the last reaches the result.
        turn = reshaped(iota(size=index.size, dtype=dtypes.int64), index.shape)
        last = scatter(filled(Spec((x.shape[axis],), dtypes.int64), -1), index, turn, axis=0, add=False)
        is_last = reshaped(take(last, index, axis=0) == turn, index.shape + [1] * (x.ndim - axis - 1))
        return [scatter(grad, index, zeros_like(parts), axis=axis, add=False), None, masked(is_last, taken)]


class FirstOccurrence(Primitive):
    """For each of the 1-D `ids`, the first position that holds the same id; -1 for one outside [0, size)."""

    def infer(self, ids: Spec, *, size: int) -> Spec:
        assert ids.ndim == 1 and ids.dtype is dtypes.int64
        return ids

    def reference(self, ids: np.ndarray, *, size: int) -> np.ndarray:
        _, first, inverse = np.unique(ids, return_index=True, return_inverse=True)
        return np.where((ids >= 0) & (ids < size), first[inverse], -1)


class CheckRange(Primitive):
    """`index` itself, once every element is in [low, high) or equals `ignore`. Never optimised away."""

    kind = "check"

    def infer(self, index: Spec, **attrs: Any) -> Spec:
        return index

    def reference(self, index: np.ndarray, *, what: str, low: int, high: int, ignore: int | None) -> np.ndarray:
        bad = index[((index < low) | (index >= high)) & (index != ignore)]
        if bad.size:
            raise CheckFailed(0, int(bad[0]))
        return index

    def error(self, value: int, site: Site | None, *, what: str, low: int, high: int, ignore: int | None) -> Exception:
        where = f" The op was called at {site}." if site else ""
        return RangeError(f"{what} {value} is out of range [{low}, {high}).{where}")


class CheckDivisor(CheckRange):
    """The same check, on a flag that is 1 where an integer divisor is zero."""

    def error(self, value: int, site: Site | None, *, what: str, low: int, high: int, ignore: int | None) -> Exception:
        return DivisionError(f"{what}: integer division by zero." + (f" The op was called at {site}." if site else ""))


take = Take("take")
scatter = Scatter("scatter")
first_occurrence = FirstOccurrence("first_occurrence")
check_range = CheckRange("check_range")
_check_divisor = CheckDivisor("check_range", register=False)


@hot
def checked(what: str, index: Tensor, size: int, *, from_end: bool = False, ignore: int | None = None) -> Tensor:
    """`index` as int64, or an error such as "<what> 7 is out of range [0, 3)", with `what` like "embedding: id".

    It raises now, or if that needs the output of a network in training, by the end of `backward`. With `from_end`,
    negative indices count back from `size`. Not for use inside a composite.
    """
    try:
        value, low = index._value, -size if from_end else 0
    except AttributeError as error:
        explain_in_caller(error)
        raise
    if value.spec.dtype is not dtypes.int64:
        check_integer(what.partition(":")[0], value.spec)
        index = astype(index, dtypes.int64)
    bounds = bounds_of(value)
    if bounds is None or bounds[0] < low or bounds[1] >= size:
        index = _checked(check_range, index, value, what=what, low=low, high=size, ignore=ignore)
    if not from_end:
        return index
    return wrap(index._value) if bounds is not None and bounds[0] >= 0 else where(index < 0, index + size, index)


def positions_below(size: int, array: np.ndarray) -> Tensor:
    """A tensor of `array`, whose elements are known to lie in [0, size), which spares its checks a look at them."""
    tensor = from_array(array)
    cast(Buffer, tensor._value.data).bounds = 0, size - 1
    return tensor


@hot
def true_positions(mask: Tensor) -> Tensor:
    """The row-major positions of the elements that are not zero. It reads `mask`, once for all its uses."""
    value = mask._value
    data = computed(value)
    if not isinstance(data, Buffer):
        return from_array(np.flatnonzero(peek(value)))
    if data.derived is None or "positions" not in data.derived:
        found = positions_below(value.spec.size, data.array(value.spec).ravel().nonzero()[0])._value
        data.derived = (data.derived or {}) | {"positions": found}
    return wrap(data.derived["positions"])


def _checked(check: CheckRange, index: Tensor, value: Value, **attrs: Any) -> Tensor:
    """Check `value`, which has the elements of `index`: now, unless a backward pass may yet share its graph."""

    known: Value | None = value if isinstance(value.data, Buffer | int) else None
    if type(value.data) is Recorder and type(state.recorder) is Recorder:
        known = foresight.foreseen(value)
    if known is None:
        index = check(index, **attrs)
        if not state.grad_enabled:
            run_checks()
    elif (bounds := bounds_of(known)) is None or bounds[0] < attrs["low"] or bounds[1] >= attrs["high"]:
        try:
            check.reference(peek(known).astype(np.int64), **attrs)
        except CheckFailed as failure:
            take_back_step()
            raise check.error(failure.value, None, **attrs) from None
    return index


def require(what: str, holds: Tensor) -> None:
    """Check values without reading them. `what` is like "bernoulli: the count of probabilities outside [0, 1],"."""
    checked(what, sum_(astype(~holds, dtypes.int64), axes=tuple(range(holds.ndim))), 1)


def checked_divisor(name: str, y: Tensor) -> Tensor:
    """`y`, or an error if it is an integer tensor that holds a zero, since the quotient would have no value."""
    attrs: dict[str, Any] = {"what": name, "low": 0, "high": 1, "ignore": None}
    data = y._value.data
    if not y.dtype.is_integer or data is None or (type(data) is Symbol and y.dtype is dtypes.int64 and data):
        return y
    if (bounds := bounds_of(y._value)) is not None and (bounds[0] > 0 or bounds[1] < 0):
        return y
    if type(data) is Buffer or type(data) is int:
        if not peek(y._value).all():
            raise _check_divisor.error(0, None, **attrs)
        return y
    is_zero = astype(y == 0, dtypes.int64)
    flags = _checked(_check_divisor, is_zero, is_zero._value, **attrs)
    return y if flags is is_zero else y + astype(flags, y.dtype)


def flat_positions(shape: list[int], index: Tensor, axis: int) -> Tensor:
    """Row-major positions in `shape` of the elements that `index` picks along `axis`."""
    strides = Spec(shape, dtypes.int64).strides
    flat = index if axis == len(shape) - 1 else index * strides[axis]
    for other in range(len(shape)):
        if other != axis and index.shape[other] > 1:
            flat = flat + positions(index.shape, other) * strides[other]
    return flat


def take_along(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """One element of `x` for each of `index`, a checked tensor of the same rank and no larger on other axes."""
    return take(reshaped(x, [x.size]), flat_positions(x.shape, index, axis), axis=0)


def merge_rows(ids: Tensor, rows: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Row-sparse `ids` and `rows` with each id once, holding its sum. Freed places get the id -1 and zeros."""
    first = first_occurrence(ids, size=size)
    is_first = first == iota(size=ids.size, dtype=dtypes.int64)
    return where(is_first, ids, filled(spec_of(ids), -1)), scatter(zeros_like(rows), first, rows, axis=0, add=True)


class Rows(NamedTuple):
    """The gradient of row lookups: pairs of ids [n] and the rows [n, ...] to add there."""

    spec: Spec
    parts: tuple[tuple[Tensor, Tensor], ...]

    def joined(self) -> tuple[Tensor, Tensor]:
        if len(self.parts) == 1:
            return self.parts[0]
        ids, rows = zip(*self.parts)
        return concat(*ids, axis=0), concat(*rows, axis=0)

    def add_to(self, total: Tensor) -> Tensor:
        return scatter(total, *self.joined(), axis=0, add=True)
