"""Padding."""

from __future__ import annotations

from typing import Any

from proa._engine.core.primitive import composite
from proa._engine.core.primitives.movement import concat
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.convolution import padded
from proa._lib.ops.support import check_choice, frozen
from proa.compat.mindspore._tensor import Function
from proa.compat.mindspore.nn._table import define_cells

__all__: list[str] = []


@composite
def _padded(x: Core, *, widths: Any, mode: str, value: float = 0) -> Core:
    if len(widths) != x.ndim or any(not isinstance(pair, tuple) or len(pair) != 2 for pair in widths):
        raise ShapeError(f"Pad: x {x.shape} needs {x.ndim} pairs of (before, after), got {widths}.")
    if mode != "symmetric":
        return padded(x, widths, mode, value)
    for axis, (before, after) in enumerate(widths):
        size = x.shape[axis]
        if not 0 <= min(before, after) <= max(before, after) <= size:
            raise ShapeError(f"Pad: the axis {axis} of {x.shape} cannot be mirrored by {before} and {after}.")
        if before or after:
            mirror, lead = x.flip(axis), (slice(None),) * axis
            x = concat(mirror[(*lead, slice(size - before, size))], x, mirror[(*lead, slice(after))], axis=axis)
    return x


def _pad(x: Core, *, paddings: Any, mode: str = "CONSTANT") -> Core:
    """Adds (before, after) on each axis: zeros, or a mirror image without the edge ("REFLECT") or with it."""
    check_choice("Pad", "mode", mode, ("CONSTANT", "REFLECT", "SYMMETRIC"))
    return _padded(x, widths=frozen(paddings), mode=mode.lower())


def _from_the_end(x: Core, rank: int, padding: Any, mode: str, value: float = 0) -> Core:
    flat = (padding,) * (2 * rank) if isinstance(padding, int) else frozen(padding)
    if len(flat) % 2 or len(flat) > 2 * x.ndim:
        raise ShapeError(f"Pad: expected pairs of widths for the last axes of {x.shape}, got {padding}.")
    pairs = tuple(zip(flat[::2], flat[1::2]))[::-1]
    return _padded(x, widths=((0, 0),) * (x.ndim - len(pairs)) + pairs, mode=mode, value=value)


def _constant(rank: int) -> Function:
    return lambda x, *, padding, value: _from_the_end(x, rank, padding, "constant", value)


def _plain(rank: int, mode: str) -> Function:
    return lambda x, *, padding: _from_the_end(x, rank, padding, mode)


define_cells(globals(), {
    "Pad": _pad,
    "ZeroPad2d": _plain(2, "constant"),
    **{f"ConstantPad{rank}d": _constant(rank) for rank in (1, 2, 3)},
    **{f"ReflectionPad{rank}d": _plain(rank, "reflect") for rank in (1, 2, 3)},
    **{f"ReplicationPad{rank}d": _plain(rank, "replicate") for rank in (1, 2, 3)},
})  # fmt: skip
