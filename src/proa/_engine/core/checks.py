"""Argument checks that name the operation and the values it saw."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from proa._engine.ir.errors import AxisError, DTypeError, ShapeError
from proa._engine.ir.hot import hot
from proa._engine.ir.spec import Shape, Spec
from proa._engine.ir.symbols import Symbol


@hot
def check_axis(name: str, axis: Any, ndim: int) -> int:
    """`axis` counted from the front. As in Paddle, a 0-d tensor has the axes 0 and -1."""
    try:
        index = operator.index(axis)
    except TypeError:
        raise TypeError(f"{name}: an axis must be an integer, got {axis!r}.") from None
    rank = max(ndim, 1)
    if not -rank <= index < rank:
        raise AxisError(f"{name}: axis {index} is out of range [{-rank}, {rank}) for a tensor of {ndim} dimensions.")
    return index % rank


def check_axes(name: str, axes: Iterable[Any], ndim: int) -> Shape:
    """Distinct axes, counted from the front and sorted."""
    given = list(axes)
    result = sorted(check_axis(name, axis, ndim) for axis in given)
    if len(set(result)) != len(result):
        raise AxisError(f"{name}: axes {given} name one axis twice.")
    return tuple(result) if ndim else ()


def check_float(name: str, *specs: Spec) -> None:
    for spec in specs:
        if not spec.dtype.is_float:
            raise DTypeError(f"{name}: expected a floating-point tensor, got {spec}. Convert it with astype.")


def check_integer(name: str, spec: Spec, what: str = "indices") -> None:
    if not spec.dtype.is_integer:
        raise DTypeError(f"{name}: {what} must be integers, got {spec}.")


def check_same_dtype(name: str, *specs: Spec) -> None:
    if len({spec.dtype for spec in specs}) > 1:
        raise DTypeError(f"{name}: expected one dtype, got {' and '.join(map(str, specs))}. Convert with astype.")


def broadcast_shapes(name: str, *shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                raise ShapeError(f"{name}: shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast.")
    return tuple(result)


def any_below(sizes: Iterable[int], limit: int) -> bool:
    """`min(sizes) < limit`, without comparing the sizes with each other: among symbols that would leave guards."""
    return any(size < limit for size in sizes)


def as_index(item: Any) -> Any:
    """`operator.index`, but a symbol stays one."""
    return item if type(item) is Symbol else operator.index(item)


def is_same(a: Shape, b: Shape) -> bool:
    """`a == b`, but the ranks come first. Among symbols, comparing sizes that have nothing in common leaves guards."""
    return len(a) == len(b) and a == b
