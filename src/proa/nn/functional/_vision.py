"""Resizing images and moving their pixels between space and channels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from proa._engine import release
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.movement import reshaped, transpose
from proa._engine.core.primitives.pooling import resample
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.resizing import picked, resizing, smoothing
from proa._lib.ops.support import channels_first, check_choice, check_rank, frozen, in_format, per_axis
from proa._lib.spellings import also

_RANKS = {"nearest": (3, 4, 5), "area": (3, 4, 5), "linear": (3,), "bilinear": (4,), "bicubic": (4,), "trilinear": (5,)}


def _scaled(size: int, scale: float) -> int:
    """Their product in float32, as in Paddle. Where that is exact, it holds for a size that changes."""
    numerator, denominator = float(np.float32(scale)).as_integer_ratio()
    if 0 <= size * numerator < 1 << 24:
        return size * numerator // denominator
    return int(np.float32(int(size)) * np.float32(scale))


@composite
def _interpolate(x: Tensor, *, size: Any, options: tuple[Any, ...]) -> Tensor:
    factor, mode, align_corners, align_mode, data_format, recompute, antialias, centres_lone = options
    check_choice("interpolate", "mode", mode, _RANKS)
    check_choice("interpolate", "align_mode", align_mode, (0, 1))
    check_rank(f"interpolate in {mode} mode", x, *_RANKS[mode])
    if align_corners and mode == "nearest":
        raise ValueError(f"interpolate: align_corners has no meaning in {mode} mode.")
    if antialias:
        check_choice("interpolate", "the mode with antialias", mode, ("bilinear", "bicubic"))
    x = channels_first("interpolate", x, data_format)
    old = x.shape[2:]
    scales: Any = [None] * len(old)
    if size is None:
        factors = factor if isinstance(factor, tuple) else (factor,) * len(old)
        if factor is None or len(factors) != len(old):
            raise ShapeError(f"interpolate: give size, or a scale_factor for {len(old)} axes; got {factor!r}.")
        size = list(map(_scaled, old, factors))
        scales = scales if recompute else factors
    elif factor is not None:
        raise ValueError(f"interpolate: give size or scale_factor, not both; got {size} and {factor}.")
    if 0 in old:
        raise ShapeError(f"interpolate: x {x.shape} has no pixels.")
    axes = zip(old, per_axis("interpolate", "the output's size", size, len(old)), scales)
    mode = "bilinear" if mode.endswith("linear") and not centres_lone else mode  # Along an axis, only that differs.
    windows = tuple((smoothing if antialias else resizing)(*axis, mode, align_corners, align_mode) for axis in axes)
    if x.dtype.is_integer and mode == "nearest":
        return in_format(picked(x, windows), data_format)
    return in_format(resample(x, windows=windows), data_format)


@also(input="x")
def interpolate(
    x: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resize to `size` or by `scale_factor`: "nearest", "linear", "bilinear", "trilinear", "bicubic" or "area".

    `align_corners` maps the corner pixels onto each other. Otherwise `align_mode` 0 scales about the pixels'
    centres, and 1 about their first corners. `antialias` also averages over the pixels that shrinking would skip.
    """
    method = mode.lower(), align_corners, align_mode, (data_format or "NCHW").upper(), recompute_scale_factor
    centres_lone = release.of("paddle") >= (3, 3)
    return _interpolate(x, size=frozen(size), options=(frozen(scale_factor), *method, antialias, centres_lone))


def upsample(
    x: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Another name for `interpolate`."""
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format)


@composite
def _shuffle(x: Tensor, *, name: str, factor: int, data_format: str) -> Tensor:
    x = channels_first(name, x, data_format, 2)
    (n, c, h, w), (r,) = x.shape, per_axis(name, "the factor", factor, 1)
    parts, perm, shape = {
        "pixel_shuffle": ([n, c // r**2, r, r, h, w], (0, 1, 4, 2, 5, 3), [n, c // r**2, h * r, w * r]),
        "pixel_unshuffle": ([n, c, h // r, r, w // r, r], (0, 1, 3, 5, 2, 4), [n, c * r**2, h // r, w // r]),
        "channel_shuffle": ([n, r, c // r, h, w], (0, 2, 1, 3, 4), x.shape),
    }[name]
    if math.prod(parts) != x.size:
        raise ShapeError(f"{name}: {c} channels of size {h}x{w} do not divide by the factor {r}.")
    return in_format(reshaped(transpose(reshaped(x, parts), perm=perm), shape), data_format)


def pixel_shuffle(x: Tensor, upscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """[N, C * r * r, H, W] to [N, C, H * r, W * r]: channels become blocks of pixels."""
    return _shuffle(x, name="pixel_shuffle", factor=upscale_factor, data_format=data_format)


def pixel_unshuffle(x: Tensor, downscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    return _shuffle(x, name="pixel_unshuffle", factor=downscale_factor, data_format=data_format)


def channel_shuffle(x: Tensor, groups: int, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Interleave the channels of `groups` groups."""
    return _shuffle(x, name="channel_shuffle", factor=groups, data_format=data_format)
