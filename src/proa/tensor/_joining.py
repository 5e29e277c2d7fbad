"""Functions that join, divide, repeat and reorder tensors. They give copies."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from proa._engine.core.checks import any_below, check_axes, check_axis
from proa._engine.core.primitive import composite
from proa._engine.core.primitives import movement as m
from proa._engine.core.primitives.lookup import take
from proa._engine.core.primitives.movement import Span, reshaped, take_slice
from proa._engine.core.tensor import Tensor, from_array
from proa._engine.core.views import alias
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Shape
from proa._lib.arguments import Axes, Ints, ints, public, spreading
from proa.tensor._shapes import unbind

__all__ = [
    "concat", "cat", "stack", "hstack", "vstack", "split", "chunk", "unstack", "tile", "repeat_interleave", "flip",
    "reverse", "rot90", "roll", "diff",
]  # fmt: skip


def _parts(name: str, tensors: Iterable[Tensor]) -> list[Tensor]:
    parts = list(tensors)
    if not parts:
        raise ValueError(f"{name}: expected at least one tensor.")
    return parts


@public
def concat(x: Sequence[Tensor], axis: Any = 0) -> Tensor:
    """The tensors joined along an axis that they have. One with no axes has the shape [1], as before Paddle 2.5."""
    parts = [part if part._value.spec.ndim else reshaped(part, [1]) for part in _parts("concat", x)]
    return m.concat(*parts, axis=check_axis("concat", axis, parts[0]._value.spec.ndim))


cat = concat


@composite
def _stack(*parts: Tensor, axis: int) -> Tensor:
    shape = parts[0].shape
    if any(part.shape != shape for part in parts):
        raise ShapeError(f"stack: expected one shape, got {[part.shape for part in parts]}.")
    shape.insert(axis, 1)
    return m.concat(*[reshaped(part, shape) for part in parts], axis=axis)


@public
def stack(x: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Tensors of one shape joined along a new axis."""
    parts = _parts("stack", x)
    return _stack(*parts, axis=check_axis("stack", axis, parts[0]._value.spec.ndim + 1))


def _with_rank(x: Tensor, ndim: int) -> Tensor:
    return reshaped(x, [1] * (ndim - x.ndim) + x.shape)


@public
def hstack(x: Sequence[Tensor]) -> Tensor:
    """Vectors joined end to end, or other tensors along axis 1."""
    parts = [_with_rank(part, 1) for part in _parts("hstack", x)]
    return concat(parts, int(parts[0].ndim > 1))


@public
def vstack(x: Sequence[Tensor]) -> Tensor:
    """The tensors joined along axis 0, with a vector as one row."""
    return concat([_with_rank(part, 2) for part in _parts("vstack", x)])


@public
def split(x: Tensor, num_or_sections: Ints, axis: Any = 0) -> list[Tensor]:
    """`x` in a number of equal parts, or in parts of the listed sizes, of which one may be -1."""
    shape = x._value.spec.shape
    axis, sizes = check_axis("split", axis, len(shape)), ints("split", num_or_sections)
    if not shape or not sizes:
        raise ShapeError(f"split: cannot divide shape {list(shape)} into {list(sizes)}.")
    if not isinstance(num_or_sections, list | tuple) and not getattr(num_or_sections, "ndim", 0):
        if sizes[0] < 1 or shape[axis] % sizes[0]:
            raise ShapeError(f"split: axis {axis} of {list(shape)} does not divide into {sizes[0]} equal parts.")
        sizes = (shape[axis] // sizes[0],) * sizes[0]
    elif sizes.count(-1) == 1:
        sizes = tuple(shape[axis] - sum(sizes) - 1 if size == -1 else size for size in sizes)
    return m.split.many(x, axis=axis, sizes=sizes)


@public
def chunk(x: Tensor, chunks: int, axis: Any = 0) -> list[Tensor]:
    """`x` in `chunks` equal parts."""
    return split(x, chunks, axis)


@public
def unstack(x: Tensor, axis: int = 0, num: int | None = None) -> list[Tensor]:
    """Copies of the `num` entries along `axis`, without that axis."""
    parts = unbind(x, axis)
    if num not in (None, len(parts)):
        raise ShapeError(f"unstack: axis {axis} of {x.shape} does not have {num} entries.")
    return [alias(part) for part in parts]


def _repeated(name: str, x: Tensor, counts: Sequence[int], *, whole: bool) -> Tensor:
    """`x` with each axis repeated, as a whole or element by element."""
    if any_below(counts, 0):
        raise ValueError(f"{name}: counts cannot be negative, got {list(counts)}.")
    before: list[int] = []
    after: list[int] = []
    for size, count in zip(x.shape, counts):
        before += [size] if count == 1 else [1, size] if whole else [size, 1]
        after += [size] if count == 1 else [count, size] if whole else [size, count]
    return reshaped(m.broadcast(reshaped(x, before), shape=tuple(after)), [a * b for a, b in zip(x.shape, counts)])


@composite
def _tile(x: Tensor, *, counts: Shape) -> Tensor:
    return _repeated("tile", _with_rank(x, len(counts)), (1,) * (x.ndim - len(counts)) + counts, whole=True)


@spreading
def tile(x: Tensor, repeat_times: Ints) -> Tensor:
    """`x` repeated along each of its last axes, gaining leading axes if there are more counts than axes."""
    return _tile(x, counts=ints("tile", repeat_times))


@public
def repeat_interleave(
    x: Tensor, repeats: int | Tensor, axis: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Each entry along `axis`, or of the flattened tensor, repeated in place: all equally, or each by its own count."""
    index = 0 if axis is None else check_axis("repeat_interleave", axis, x.ndim)
    x, counts = reshaped(x, [x.size]) if axis is None or not x.ndim else x, ints("repeat_interleave", repeats)
    if output_size not in (None, -1, total := counts[0] * x.shape[index] if len(counts) == 1 else sum(counts)):
        raise ShapeError(f"repeat_interleave: the counts add up to {total}, not to output_size={output_size}.")
    if len(counts) == 1:
        return _repeated("repeat_interleave", x, [counts[0] if a == index else 1 for a in range(x.ndim)], whole=False)
    if len(counts) != x.shape[index] or any_below(counts, 0):
        raise ShapeError(f"repeat_interleave: axis {index} of {x.shape} needs one count >= 0 each, got {counts!r:.80}.")
    return take(x, from_array(np.repeat(np.arange(len(counts), dtype=np.int64), counts)), axis=index)


@spreading
def flip(x: Tensor, axis: Ints) -> Tensor:
    """`x` with the given axes reversed."""
    axes = check_axes("flip", ints("flip", axis), x.ndim)
    return take_slice(x, {a: Span(x.shape[a] - 1, x.shape[a], -1) for a in axes}) if axes else alias(x)


reverse = flip


@public
def rot90(x: Tensor, k: int = 1, axes: Ints = (0, 1)) -> Tensor:
    """`x` turned `k` quarter turns from the first of `axes` towards the second."""
    pair = ints("rot90", axes)
    if len(check_axes("rot90", pair, x.ndim)) != 2:
        raise ShapeError(f"rot90: expected two axes, got {list(pair)} for shape {x.shape}.")
    flipped = flip(x, [(), pair[1:], pair, pair[:1]][k % 4])
    return flipped.swapaxes(*pair) if k % 2 else flipped


@public
def roll(x: Tensor, shifts: Ints, axis: Axes = None) -> Tensor:
    """`x` shifted along each axis, or as if flattened, with what leaves at one end coming in at the other."""
    if axis is None or not x.ndim:
        return reshaped(roll(reshaped(x, [x.size]), shifts, 0 if axis is None else axis), x.shape)
    steps, axes = ints("roll", shifts), ints("roll", axis)
    if len(steps) != len(axes):
        raise ValueError(f"roll: shifts {list(steps)} and axes {list(axes)} differ in length.")
    result = x
    for step, each in zip(steps, axes):
        index = check_axis("roll", each, x.ndim)
        size = x.shape[index]
        if size and step % size:
            head, tail = m.split.many(result, axis=index, sizes=(size - step % size, step % size))
            result = m.concat(tail, head, axis=index)
    return alias(x) if result is x else result


@public
def diff(x: Tensor, n: int = 1, axis: int = -1, prepend: Tensor | None = None, append: Tensor | None = None) -> Tensor:
    """The differences of neighbours along `axis`, taken `n` times, after joining `prepend` and `append` to `x`."""
    if n < 1:
        raise ValueError(f"diff: n must be at least 1, got {n}.")
    axis = check_axis("diff", axis, x.ndim)
    x = concat([part for part in (prepend, x, append) if part is not None], axis)
    for _ in range(n):
        later, earlier = (take_slice(x, {axis: range(x.shape[axis])[s]}) for s in (slice(1, None), slice(-1)))
        x = later != earlier if x.dtype is dtypes.bool_ else later - earlier
    return x
