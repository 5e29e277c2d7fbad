"""The taps that resize an axis."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from proa._engine.ir import taps
from proa._engine.ir.taps import Taps


def cubic(distance: np.ndarray, a: float = -0.75) -> np.ndarray:
    """The kernel of cubic convolution (Keys, 1981)."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    return np.where(distance <= 1, near, ((distance - 5) * distance + 8) * distance * a - 4 * a)


@functools.lru_cache(512)
def resizing(size: int, outputs: int, scale: float | None, mode: str, align_corners: bool, align_mode: int) -> Taps:
    if mode == "area":
        return taps.adaptive(size, outputs)
    output = np.arange(outputs)[:, None]
    step = (size - 1) / max(outputs - 1, 1) if align_corners else 1 / scale if scale else size / outputs
    if outputs == 1 and mode not in ("linear", "trilinear"):
        step = 0  # Paddle's choice: in these modes a lone output reads the first input.
    if mode == "nearest":
        # In float32 as in Paddle, since rounding decides which pixel is read.
        index = (output.astype(np.float32) * np.float32(step)).astype(int)
        return Taps(size, np.minimum(index, size - 1), np.ones(index.shape))
    from_centres = not align_corners and (align_mode == 0 or mode == "bicubic")
    source = (output + 0.5) * step - 0.5 if from_centres else output * step
    if mode != "bicubic":
        source = np.clip(source, 0, size - 1)
    index = np.floor(source).astype(int) + (np.arange(-1, 3) if mode == "bicubic" else np.arange(2))
    weight = cubic(abs(source - index)) if mode == "bicubic" else 1 - abs(source - index)
    return Taps(size, np.where(weight == 0, -1, np.clip(index, 0, size - 1)), weight)


class _Kernel(NamedTuple):
    radius: int
    weight: Callable[[np.ndarray], np.ndarray]  # of the distance


KERNELS = {
    "bilinear": _Kernel(1, lambda distance: 1 - distance),
    "bicubic": _Kernel(2, cubic),
    "lanczos": _Kernel(4, lambda distance: np.sinc(distance) * np.sinc(distance / 4)),
}


def axis_taps(centres: np.ndarray, size: int, mode: str) -> tuple[np.ndarray, np.ndarray]:
    """The pixels to read for each coordinate, and their weights, along a new first axis."""
    if mode == "nearest":
        index = np.floor(centres + 1e-9)[None]  # A rounding error must not decide a tie.
        weights = np.ones(index.shape)
    else:
        radius, weight = KERNELS[mode]
        index = np.add.outer(np.arange(1 - radius, 1 + radius), np.floor(centres - 0.5))
        weights = weight(abs(centres - 0.5 - index))
    return index.clip(0, size - 1).astype(np.int64), weights / weights.sum(0)


@functools.lru_cache(1024)
def image_taps(size: int, outputs: int, mode: str) -> tuple[np.ndarray, np.ndarray]:
    edges = np.arange(outputs + 1) * size / outputs
    if mode != "area":
        return axis_taps(edges[:-1] if mode == "nearest" else (edges[:-1] + edges[1:]) / 2, size, mode)
    index = np.add.outer(np.arange(math.ceil(size / outputs) + 1), np.floor(edges[:-1]))
    overlap = (np.minimum(index + 1, edges[1:]) - np.maximum(index, edges[:-1])).clip(0)
    return index.clip(0, size - 1).astype(np.int64), overlap / overlap.sum(0)
