"""Padding with a constant or with the tensor's own edges."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa._engine.core.primitive import composite
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.convolution import padded
from proa._lib.ops.support import check_choice, frozen, is_channels_last

MODES = ("constant", "reflect", "replicate", "circular")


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
