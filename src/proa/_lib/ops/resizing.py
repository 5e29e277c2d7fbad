"""The taps that resize an axis. Each framework places its outputs in its own way, and `_around` weighs the pixels.

A `source` is a position among the input's pixels, where the centre of the first is 0.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable

import numpy as np

from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.lookup import take
from proa._engine.core.primitives.movement import iota
from proa._engine.core.primitives.pooling import resample
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes, taps
from proa._engine.ir.taps import Taps, maker


def _cubic(distance: np.ndarray, a: float) -> np.ndarray:
    """The kernel of cubic convolution (Keys, 1981)."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    return np.where(distance <= 1, near, ((distance - 5) * distance + 8) * distance * a - 4 * a)


# The number of taps, and the weight at a distance.
_KERNELS: dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]] = {
    "nearest": (1, np.ones_like),
    "bilinear": (2, lambda distance: 1 - distance),
    "bicubic": (4, lambda distance: _cubic(distance, -0.75)),
    "catmull_rom": (4, lambda distance: _cubic(distance, -0.5)),
    "lanczos": (8, lambda distance: np.sinc(distance) * np.sinc(distance / 4)),
}


def _around(source: np.ndarray, mode: str) -> tuple[np.ndarray, np.ndarray]:
    """The pixels about each position, which may lie outside the image, and their weights, along a new first axis."""
    width, weigh = _KERNELS[mode]
    index = np.add.outer(np.arange(width) - (width - 1) // 2, np.floor(source))
    return index, weigh(abs(source - index))


def step_of(size: int, outputs: int, scale: float | None, align_corners: bool) -> float:
    """How many input pixels lie between two outputs."""
    return (size - 1) / max(outputs - 1, 1) if align_corners else 1 / scale if scale else size / outputs


def taps_at(size: int, source: np.ndarray, mode: str, *, inside_only: bool = False) -> Taps:
    """Read at `source`; "nearest" rounds it down. The edge's pixel repeats, or those inside share all the weight."""
    index, weight = _around(source.clip(0, size - 1) if mode == "bilinear" else source, mode)
    if inside_only:
        weight = np.where((index >= 0) & (index < size), weight, 0)
        weight /= weight.sum(0)
    return Taps(size, np.where(weight == 0, -1, index.clip(0, size - 1)).T.astype(int, "C"), weight.T.copy())


@maker
def resizing(size: int, outputs: int, scale: float | None, mode: str, align_corners: bool, align_mode: int) -> Taps:
    """As Paddle's `interpolate` reads."""
    if mode == "area":
        return taps.adaptive(size, outputs)
    output, step = np.arange(outputs), step_of(size, outputs, scale, align_corners)
    if outputs == 1 and mode not in ("linear", "trilinear"):
        step = 0  # Paddle's choice: in these modes a lone output reads the first input.
    if mode == "nearest":  # In float32 as in Paddle, since rounding decides which pixel is read.
        return taps_at(size, output.astype(np.float32) * np.float32(step), mode)
    from_centres = not align_corners and (align_mode == 0 or mode == "bicubic")
    source = (output + 0.5) * step - 0.5 if from_centres else output * step
    return taps_at(size, source, mode if mode == "bicubic" else "bilinear")


@maker
def smoothing(size: int, outputs: int, scale: float | None, mode: str, align_corners: bool, align_mode: int) -> Taps:
    """With antialiasing: the kernel is widened when it shrinks, and renormalised where it meets an edge."""
    step = step_of(size, outputs, scale, align_corners)
    width, weigh = _KERNELS["catmull_rom" if mode == "bicubic" else "bilinear"]
    stretch, centre = max(step, 1), (np.arange(outputs)[:, None] + 0.5) * step
    reach = stretch * width / 2
    index = np.floor(centre - reach + 0.5).astype(int) + np.arange(int(2 * reach) + 2)
    distance = abs(index + 0.5 - centre) / stretch
    inside = (index >= 0) & (index < size) & (distance * stretch < reach)
    weight = np.where(inside, weigh(distance), 0)
    return Taps(size, np.where(inside, index, -1), weight / weight.sum(1, keepdims=True))


def axis_taps(centres: np.ndarray, size: int, mode: str) -> tuple[np.ndarray, np.ndarray]:
    """As OpenCV reads, at coordinates from the image's corner. The taps lie along a new first axis."""
    # For the nearest pixel, a rounding error must not decide a tie.
    index, weights = _around(centres + 1e-9 if mode == "nearest" else centres - 0.5, mode)
    return index.clip(0, size - 1).astype(np.int64), weights / weights.sum(0)


@functools.lru_cache(1024)
def image_taps(size: int, outputs: int, mode: str) -> tuple[np.ndarray, np.ndarray]:
    """`axis_taps` for a whole axis that is resized."""
    edges = np.arange(outputs + 1) * size / outputs
    if mode != "area":
        return axis_taps(edges[:-1] if mode == "nearest" else (edges[:-1] + edges[1:]) / 2, size, mode)
    index = np.add.outer(np.arange(math.ceil(size / outputs) + 1), np.floor(edges[:-1]))
    overlap = (np.minimum(index + 1, edges[1:]) - np.maximum(index, edges[:-1])).clip(0)
    return index.clip(0, size - 1).astype(np.int64), overlap / overlap.sum(0)


def column_taps(size: int, outputs: int, mode: str, channels: int) -> tuple[np.ndarray, np.ndarray]:
    """`image_taps` with the channels folded into the columns, which makes NumPy's inner loops long."""
    index, weights = image_taps(size, outputs, mode)
    return (index[..., None] * channels + np.arange(channels)).reshape(len(index), -1), weights.repeat(channels, 1)


@functools.lru_cache(maxsize=1024)
def _fixed_taps(size: int, outputs: int) -> np.ndarray:
    index, weights = image_taps(size, outputs, "bilinear")
    return np.ascontiguousarray(np.vstack([index, np.rint(weights * 2048)]).T, np.int32)


def bilinear_bytes(x: np.ndarray, height: int, width: int) -> np.ndarray:
    """A uint8 image [H, W, C] resized with the roundings of OpenCV."""
    from proa._engine.backends.cpu.kernels import pixels  # LLVM is slow to import.

    rows, columns, channels = x.shape
    x, depth = x if x[0].flags.c_contiguous else np.ascontiguousarray(x), 1 if channels % 3 else 3
    wide, out = np.empty((2, width, channels), np.int32), np.empty((height, width, channels), np.uint8)
    down, across = _fixed_taps(rows, height), _fixed_taps(columns, width)
    inner = min(int(across[:, 1].searchsorted(columns - 1)), width - 1) if channels == 3 else 0
    taps = down.ctypes.data, height, across.ctypes.data, width, inner
    pixels.bilinear(depth)(x.ctypes.data, x.strides[0], channels // depth, *taps, wide.ctypes.data, out.ctypes.data)
    return out


def picked(x: Tensor, windows: Iterable[Taps]) -> Tensor:
    """Resize integers by taps that each read one pixel. They are picked, since a float cannot hold every integer."""
    for axis, window in enumerate(windows, 2):
        places = astype(iota(size=x.shape[axis], dtype=dtypes.int64), dtypes.float64).reshape([1, 1, -1])
        x = take(x, astype(resample(places, windows=(window,)), dtypes.int64).reshape([-1]), axis=axis)
    return x
