"""Resizing images. Unlike Paddle 2, fluid aligns the corners by default, and a scale only sets the size."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core.checks import any_below, check_float
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.pooling import resample
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.taps import Taps, maker
from proa._lib.ops.resizing import picked, resizing, step_of, taps_at
from proa._lib.ops.support import channels_first, check_choice, check_rank, in_format, is_channels_last
from proa._lib.programs.op import op
from proa.compat.fluid.layers._support import integers, planned_as

__all__ = ["image_resize", "interpolate", "resize_bilinear", "resize_trilinear", "resize_nearest", "image_resize_short"]

_RANKS = {"BILINEAR": 4, "NEAREST": 4, "BICUBIC": 4, "TRILINEAR": 5}


@maker
def _taps(size: int, outputs: int, method: str, align_corners: bool, align_mode: int) -> Taps:
    if method == "NEAREST" and align_corners:
        # In float32 as in Paddle, since rounding decides which pixel is read.
        source = np.arange(outputs, dtype=np.float32) * np.float32(step_of(size, outputs, None, align_corners))
        return taps_at(size, source.astype(float) + 0.5, "nearest")
    return resizing(size, outputs, None, method.lower().replace("tri", "bi"), align_corners, align_mode)


@composite
def _resized(x: Tensor, *, sizes: tuple[int, ...], how: tuple[Any, ...], data_format: str) -> Tensor:
    x = channels_first("image_resize", x, data_format)
    if len(sizes) != x.ndim - 2 or any_below([*sizes, *x.shape[2:]], 1):
        raise ShapeError(f"image_resize: cannot resize images of {x.shape[2:]} to {list(sizes)}.")
    windows = tuple(_taps(*axis, *how) for axis in zip(x.shape[2:], sizes))
    if x.dtype.is_integer and how[0] == "NEAREST":
        return in_format(picked(x, windows), data_format)
    check_float(f"image_resize by {how[0]}", x._value.spec)
    return in_format(resample(x, windows=windows), data_format)


@op(rows=1)
def _interp(
    x: Tensor, out_shape: Any = None, scale: Any = None, method: str = "BILINEAR", align_corners: bool = True,
    align_mode: int = 1, data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    check_rank(f"image_resize by {method}", x, _RANKS[method])
    if out_shape is None:
        old = x.shape[1:-1] if is_channels_last("image_resize", data_format) else x.shape[2:]
        factor = np.float32(scale.item() if isinstance(scale, Tensor) else scale)
        out_shape = [int(np.float32(size) * factor) for size in old]
    how = method, bool(align_corners), align_mode
    return _resized(x, sizes=tuple(integers(out_shape)), how=how, data_format=data_format)


def image_resize(
    input: Tensor, out_shape: Any = None, scale: Any = None, name: str | None = None, resample: str = "BILINEAR",
    actual_shape: Tensor | None = None, align_corners: bool = True, align_mode: int = 1, data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """Resize to `actual_shape`, or else to `out_shape`, or else by `scale`.

    Without `align_corners`, `align_mode` 0 scales about the pixels' centres, and 1 about their first corners.
    """
    check_choice("image_resize", "resample", resample, _RANKS)
    check_choice("image_resize", "align_mode", align_mode, (0, 1))
    if out_shape is None and scale is None:
        raise ValueError("image_resize: give out_shape or scale.")
    how = resample, align_corners, align_mode, data_format
    is_fixed = isinstance(out_shape, list | tuple) and not any(isinstance(size, Tensor) for size in out_shape)
    if actual_shape is None or not (is_fixed or out_shape is None):
        return _interp(input, out_shape, scale, *how)
    result = _interp(input, actual_shape, None, *how)
    if not is_fixed:
        return result
    first = 1 if is_channels_last("image_resize", data_format) else 2
    return planned_as(result, dict(enumerate(out_shape, first)))


interpolate = image_resize


def _by(method: str, usual_format: str) -> Any:
    def resize(
        input: Tensor, out_shape: Any = None, scale: Any = None, name: str | None = None,
        actual_shape: Tensor | None = None, align_corners: bool = True, align_mode: int = 1,
        data_format: str = usual_format,
    ) -> Tensor:  # fmt: skip
        """`image_resize` by linear interpolation along each axis."""
        return image_resize(input, out_shape, scale, name, method, actual_shape, align_corners, align_mode, data_format)

    resize.__name__ = resize.__qualname__ = f"resize_{method.lower()}"
    return resize


resize_bilinear, resize_trilinear = _by("BILINEAR", "NCHW"), _by("TRILINEAR", "NCDHW")


def resize_nearest(
    input: Tensor, out_shape: Any = None, scale: Any = None, name: str | None = None,
    actual_shape: Tensor | None = None, align_corners: bool = True, data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """`image_resize` by the nearest pixel."""
    return image_resize(input, out_shape, scale, name, "NEAREST", actual_shape, align_corners, 1, data_format)


@op(rows=1)
def image_resize_short(input: Tensor, out_short_len: int, resample: str = "BILINEAR") -> Tensor:
    """Resize in proportion, so that the shorter side is `out_short_len`."""
    factor = out_short_len / min(input.shape[2:])
    return image_resize(input, [int(size * factor + 0.5) for size in input.shape[2:]], resample=resample)
