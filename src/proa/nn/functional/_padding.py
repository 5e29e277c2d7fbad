"""Padding with a constant or with the tensor's own edges."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from proa._core.primitive import composite
from proa._core.primitives import movement
from proa._core.primitives.movement import broadcast, concat, take_slice
from proa._core.tensor import Tensor, spec_of
from proa._ir.errors import ShapeError
from proa.nn.functional._support import check_choice, frozen, is_channels_last

MODES = ("constant", "reflect", "replicate", "circular")


def _margins(x: Tensor, axis: int, before: int, after: int, mode: str) -> tuple[list[Tensor], list[Tensor]]:
    size = x.shape[axis]
    if not size or (mode == "reflect" and max(before, after) >= size):
        raise ShapeError(f"pad: axis {axis} of {x.shape} is too short for {mode} padding of {before} and {after}.")

    def part(*span: int) -> Tensor:
        return take_slice(x, {axis: range(*span)})

    def repeated(edge: int, width: int) -> Tensor:
        shape = tuple(width if a == axis else n for a, n in enumerate(x.shape))
        return broadcast(part(edge, edge + 1), shape=shape, order=spec_of(x).order)

    if mode == "reflect":
        return [part(before, 0, -1)], [part(size - 2, size - 2 - after, -1)]
    if mode == "replicate":
        return [repeated(0, before)], [repeated(size - 1, after)]
    return [part(size - before % size, size), *[x] * (before // size)], [*[x] * (after // size), part(after % size)]


def padded(x: Tensor, widths: Sequence[tuple[int, int]], mode: str, value: float = 0) -> Tensor:
    """`x` with (before, after) added on each axis. A negative width crops."""
    if mode == "constant":
        return movement.pad(x, widths, value)
    for axis, (before, after) in enumerate(widths):
        if max(before, after) > 0:
            head, tail = _margins(x, axis, max(before, 0), max(after, 0), mode)
            x = concat(*[part for part in (*head, x, *tail) if part.shape[axis]], axis=axis)
    crops = [(min(before, 0), min(after, 0)) for before, after in widths]
    return movement.pad(x, crops) if any(itertools.chain(*crops)) else x


@composite
def _pad(x: Tensor, *, pad: Any, mode: str, fill: Any, data_format: str | None, from_left: bool) -> Tensor:
    value = fill[0]
    check_choice("pad", "mode", mode, MODES)
    if not isinstance(pad, tuple) or len(pad) % 2 or not all(hasattr(width, "__index__") for width in pad):
        raise ShapeError(f"pad: expected integers in pairs of before and after, got {pad!r}.")
    pairs = [(int(before), int(after)) for before, after in zip(pad[::2], pad[1::2])]
    is_spatial = len(pairs) == x.ndim - 2
    if len(pairs) > x.ndim or not (is_spatial or mode == "constant"):
        raise ShapeError(f"pad: {len(pad)} widths do not fit x {x.shape} in {mode} mode.")
    if len(pairs) == x.ndim and from_left:
        return padded(x, pairs, mode, value)
    if is_spatial and data_format is not None and is_channels_last("pad", data_format):
        pairs.insert(0, (0, 0))
    return padded(x, [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1], mode, value)


def pad(
    x: Tensor,
    pad: Sequence[int] | Tensor,
    mode: str = "constant",
    value: float = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Tensor:
    """Pad with `value`, or in the mode "reflect", "replicate" or "circular".

    `pad` holds (before, after) pairs, flat. With one for each spatial axis they start from the last spatial axis.
    Only "constant" takes other counts: one for every axis starts from the first if `pad_from_left_axis`, and all
    else starts from the last axis.
    """
    fill = (value := frozen(value)), repr(value)  # As a key, the number alone would not tell 0.0 from -0.0.
    return _pad(x, pad=frozen(pad), mode=mode, fill=fill, data_format=data_format, from_left=pad_from_left_axis)


def zeropad2d(x: Tensor, padding: Sequence[int] | Tensor, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Surround images with zeros; `padding` is left, right, top, bottom."""
    return pad(x, padding, data_format=data_format)
