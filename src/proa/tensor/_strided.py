"""Views given by strides. The storage that they count in is the row-major order of the tensor behind all views."""

from __future__ import annotations

import math

from proa._engine.core import views
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.checks import any_below, check_axis
from proa._engine.core.primitives.lookup import scatter, take
from proa._engine.core.primitives.movement import moveaxis, pad, positions, reshaped
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor, filled
from proa._engine.ir import dtypes
from proa._engine.ir.errors import RangeError, ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.arguments import Ints, ints, public

__all__ = ["as_strided", "unfold", "set_", "resize_"]


def _storage(name: str, x: Tensor) -> Tensor:
    root = views.whole_of(x)
    root = root if root.dtype is x.dtype else root.view(x.dtype)
    if root.size == x.size and views.is_contiguous(x):
        return x
    if not x.stop_gradient and (x._node is None or root.stop_gradient):
        raise NotImplementedError(f"{name}: this view has a gradient that its base lacks. Use a clone() of it.")
    return root


@public
def as_strided(x: Tensor, shape: Ints, stride: Ints, offset: int = 0) -> Tensor:
    """A view of the storage of `x` that starts `offset` bytes in, and steps `stride` elements along each axis."""
    sizes, steps, root = ints("as_strided", shape), ints("as_strided", stride), _storage("as_strided", x)
    start, rest = divmod(offset, x.dtype.itemsize)
    if len(sizes) != len(steps) or rest or any_below(sizes, 0):
        raise ShapeError(
            f"as_strided: shape {list(sizes)}, stride {list(steps)} and {offset} bytes do not fit together."
        )
    reaches, size = [(n - 1) * step for n, step in zip(sizes, steps)], root.size
    low, high = (start + sum(side(reach, 0) for reach in reaches) for side in (min, max))
    if all(sizes) and not 0 <= low <= high < size:
        raise RangeError(f"as_strided: elements {low} to {high} are outside a storage of {size}.")
    places = filled(Spec(sizes, dtypes.int64), start)
    for axis, step in enumerate(steps):
        places = places + positions(sizes, axis) * step
    with grad_mode(state.grad_enabled and not x.stop_gradient):
        return views.view(
            root,
            lambda base: take(reshaped(base, [size]), places, axis=0),
            lambda base, part: reshaped(scatter(reshaped(base, [size]), places, part, axis=0, add=False), base.shape),
            lambda *_: (sizes, steps),
        )


@public
def unfold(x: Tensor, axis: int, size: int, step: int) -> Tensor:
    """A view of the windows of `size` entries along `axis`, `step` apart. Each window lies along a new last axis."""
    axis = check_axis("unfold", axis, x.ndim)
    if not x.ndim or step < 1 or not 0 <= size <= x.shape[axis]:
        raise ShapeError(f"unfold: axis {axis} of {x.shape} has no windows of size {size} with step {step}.")
    grid = [(x.shape[axis] - size) // step + 1, size]
    places = positions(grid, 0) * step + positions(grid, 1)
    return views.view(
        x,
        lambda base: moveaxis(take(base, places, axis=axis), axis + 1, -1),
        lambda base, part: scatter(base, places, moveaxis(part, -1, axis + 1), axis=axis, add=False),
        lambda old, strides: (
            (*old[:axis], grid[0], *old[axis + 1 :], size),
            (*strides[:axis], strides[axis] * step, *strides[axis + 1 :], strides[axis]),
        ),
    )


def _replaced(name: str, x: Tensor, contents: Tensor) -> Tensor:
    views.unlink(x)
    x._grad = x._grad_rows = None
    return views.update(name, x, views.alias(contents))


@public
def set_(
    x: Tensor, source: Tensor | None = None, shape: Ints | None = None, stride: Ints | None = None, offset: int = 0
) -> Tensor:
    """Make `x` share the elements of `source`, or of `as_strided` of it. Without a source, `x` is left with none."""
    if source is None:
        return _replaced("set_", x, filled(Spec((0,), x.dtype), 0))
    if shape is not None or stride is not None or offset:
        sizes = ints("set_", source.shape if shape is None else shape)
        source = as_strided(source, sizes, Spec(sizes, x.dtype).strides if stride is None else stride, offset)
    views.tie(_replaced("set_", x, source), source)
    return x


@public
def resize_(x: Tensor, shape: Ints, fill_zero: bool = False) -> Tensor:
    """Give `x` another shape, keeping as many of its first elements as fit. New ones are zeros."""
    sizes = ints("resize_", shape)
    flat = reshaped(views.alias(x), [x.size])
    return _replaced("resize_", x, reshaped(pad(flat, [(0, math.prod(sizes) - x.size)]), sizes))
