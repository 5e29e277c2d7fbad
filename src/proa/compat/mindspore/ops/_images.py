"""Resizing and sampling images."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa import tensor as paddle
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.pooling import resample
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa._engine.ir.taps import Taps, maker
from proa._lib.arguments import ints
from proa._lib.ops.resizing import step_of, taps_at
from proa._lib.ops.support import check_choice, per_axis
from proa.compat.mindspore._tensor import as_core
from proa.compat.mindspore.ops._table import before, define, refuse
from proa.nn import functional

_RANKS = {"nearest": 0, "nearest-exact": 0, "area": 0, "linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


@maker
def _taps(size: int, outputs: int, scale: float | None, mode: str, align: str) -> Taps:
    """What each output reads. `align` matches the "corners", the pixels' "centres", or just the "origin"."""
    output = np.arange(outputs, dtype=np.float32)  # In float32, since rounding decides which pixel is read.
    source = (output + 0.5 * (align == "centres")) * np.float32(step_of(size, outputs, scale, align == "corners"))
    if mode == "nearest":
        return taps_at(size, source + 0.5 * (align == "corners"), mode)
    source = source.astype(float) - 0.5 * (align == "centres")
    if mode != "bicubic":
        return taps_at(size, source, "bilinear")
    source = np.rint(source * 1024) / 1024  # The original reads its kernel from a table.
    return taps_at(size, source, "catmull_rom", inside_only=True) if align == "centres" else taps_at(size, source, mode)


@composite
def _resample(x: Core, *, options: tuple[Any, ...]) -> Core:
    sizes, scales, mode, align = options
    axes = zip(x.shape[2:], per_axis("resize", "the output's size", sizes, x.ndim - 2), scales or [None] * len(sizes))
    wide = x if x.dtype.is_float else x.astype(dtypes.float64)
    return resample(wide, windows=tuple(_taps(*axis, mode, align) for axis in axes)).astype(x.dtype)


def _resized(x: Core, size: Any, mode: str, align_corners: bool, half_pixel: bool, scales: Any = None) -> Core:
    if align_corners and half_pixel:
        raise ValueError("resize: align_corners and half_pixel_centers cannot both be True.")
    align = "corners" if align_corners else "centres" if half_pixel else "origin"
    if isinstance(size, tuple | list):  # Programs for 1.x compute sizes with `/`.
        size = [int(each) if isinstance(each, float) and each.is_integer() else each for each in size]
    return _resample(x, options=(ints("resize", size), scales, mode, align))


def _interpolate(
    input: Core, size: Any = None, scale_factor: Any = None, mode: Any = None, align_corners: Any = None,
    recompute_scale_factor: Any = None, **old: Any,
) -> Core:  # fmt: skip
    """Resize to `size` or by `scale_factor`. The arguments from before 2.0, such as `sizes`, are also accepted."""
    if old or before(2, 0) or isinstance(mode, tuple | list):
        if isinstance(mode, str):
            old["mode"], mode = mode, None
        given = {"roi": size, "scales": scale_factor, "sizes": mode, "coordinate_transformation_mode": align_corners}
        given |= {"mode": recompute_scale_factor}
        return _old_interpolate(input, **{key: value for key, value in given.items() if value is not None}, **old)
    mode, rank = mode or "nearest", input.ndim - 2
    check_choice("interpolate", "mode", mode, _RANKS)
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: give either size or scale_factor.")
    if _RANKS[mode] not in (0, rank) or (align_corners and not _RANKS[mode]):
        raise ValueError(f"interpolate: {mode!r} does not go with x {input.shape} and align_corners={align_corners}.")
    scales = None
    if size is None:
        scales = tuple(scale_factor) if isinstance(scale_factor, tuple | list) else (scale_factor,) * rank
        size = [int(length * scale) for length, scale in zip(input.shape[2:], scales, strict=True)]
    size = (size,) * rank if isinstance(size, int) else size
    if mode == "area":
        return functional.interpolate(input, list(size), mode="area")
    half_pixel = mode != "nearest" and not align_corners
    return _resized(
        input, size, mode.removesuffix("-exact"), align_corners, half_pixel, None if recompute_scale_factor else scales
    )


def _old_interpolate(
    x: Core, roi: Any = None, scales: Any = None, sizes: Any = None,
    coordinate_transformation_mode: str = "align_corners", mode: str = "linear",
) -> Core:  # fmt: skip
    refuse("interpolate", roi=(roi, None))
    how = coordinate_transformation_mode
    check_choice("interpolate", "mode", mode, ("linear", "bilinear"))
    check_choice("interpolate", "coordinate_transformation_mode", how, ("align_corners", "half_pixel", "asymmetric"))
    if (sizes is None) == (scales is None):
        raise ValueError("interpolate: give either sizes or scales.")
    sizes = [int(length * scale) for length, scale in zip(x.shape, scales, strict=True)][2:] if sizes is None else sizes
    return _resized(x, sizes, mode, how == "align_corners", how == "half_pixel")


def _grid_sample(
    input: Core, grid: Core, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: Any = False
) -> Core:
    """Samples of `input` at the points of `grid`, whose coordinates run from -1 to 1."""
    return functional.grid_sample(input, grid, mode, padding_mode, bool(align_corners))


def _on_last_axes(function: Any) -> Any:
    """A function of [N, C, H, W] for any number of leading axes."""

    def call(x: Core, factor: int) -> Core:
        y = function(x.reshape([-1, *x.shape[-3:]]), factor)
        return y.reshape([*x.shape[:-3], *y.shape[1:]])

    return call


def _channel_shuffle(x: Core, groups: int) -> Core:
    """The channels of `groups` groups, interleaved."""
    return x.unflatten(1, [groups, -1]).swapaxes(1, 2).flatten(1, 2)


def _to_hsv(images: Core) -> Core:
    """Hue, saturation and value for red, green and blue on the last axis."""
    (red, green, blue), value = paddle.unbind(images, -1), paddle.amax(images, -1)
    spread = value - paddle.amin(images, -1)
    sixths = paddle.where(
        red == value, green - blue, paddle.where(green == value, blue - red + 2 * spread, red - green + 4 * spread)
    )
    hue = paddle.where(spread > 0, sixths / (6 * spread) % 1, 0.0)
    return paddle.stack([hue, paddle.where(value > 0, spread / value, 0.0), value], -1)


def _to_rgb(x: Core) -> Core:
    """The inverse of `RGBToHSV`."""
    hue, saturation, value = paddle.split(x, 3, -1)
    sector = (as_core([5, 3, 1], x.dtype) + 6 * hue) % 6
    return value * (1 - saturation * paddle.clip(paddle.minimum(sector, 4 - sector), 0, 1))


def _adjusted(image: Core, shift: Any = 0.0, scale: Any = 1.0) -> Core:
    hue, saturation, value = paddle.unbind(_to_hsv(image), -1)
    return _to_rgb(paddle.stack([(hue + shift) % 1, paddle.clip(saturation * scale, 0, 1), value], -1))


define({
    "interpolate upsample": _interpolate,
    "ResizeBilinear": lambda x, *, size, align_corners=False, half_pixel_centers=False: _resized(
        x, size, "bilinear", align_corners, half_pixel_centers),
    "ResizeBilinearV2": lambda x, size, *, align_corners=False, half_pixel_centers=False: _resized(
        x, size, "bilinear", align_corners, half_pixel_centers),
    "ResizeNearestNeighbor": lambda input_x, *, size, align_corners=False, half_pixel_centers=False: _resized(
        input_x, size, "nearest", align_corners, half_pixel_centers),
    "ResizeNearestNeighborV2": lambda x, size, *, align_corners=False, half_pixel_centers=False: _resized(
        x, size, "nearest", align_corners, half_pixel_centers),
    "ResizeBicubic": lambda images, size, *, align_corners=False, half_pixel_centers=False: _resized(
        images, size, "bicubic", align_corners, half_pixel_centers),
    "ResizeLinear1D": lambda x, size, *, coordinate_transformation_mode="align_corners": _old_interpolate(
        x, None, None, size, coordinate_transformation_mode),
    "UpsampleNearest3D": lambda x, output_size=None, scales=None: _interpolate(x, output_size, scales),
    "UpsampleTrilinear3D": lambda x, output_size=None, scales=None, *, align_corners=False: _interpolate(
        x, output_size, scales, "trilinear", align_corners),
    "grid_sample": _grid_sample,
    "GridSampler2D GridSampler3D": lambda input_x, grid, *, interpolation_mode="bilinear", padding_mode="zeros",
    align_corners=False: _grid_sample(input_x, grid, interpolation_mode, padding_mode, align_corners),
    "affine_grid": lambda theta, size, align_corners=False: functional.affine_grid(theta, size, align_corners),
    "AffineGrid": lambda theta, size, *, align_corners=False: functional.affine_grid(theta, size, align_corners),
    "pixel_shuffle": lambda input, upscale_factor: _on_last_axes(functional.pixel_shuffle)(input, upscale_factor),
    "pixel_unshuffle": lambda input, downscale_factor: _on_last_axes(
        functional.pixel_unshuffle)(input, downscale_factor),
    "channel_shuffle": _channel_shuffle,
    "ChannelShuffle": lambda x, *, group: _channel_shuffle(x, group),
    "RGBToHSV": _to_hsv,
    "HSVToRGB": _to_rgb,
    "AdjustHue": lambda image, delta: _adjusted(image, shift=delta),
    "AdjustSaturation": lambda image, scale: _adjusted(image, scale=scale),
})  # fmt: skip
