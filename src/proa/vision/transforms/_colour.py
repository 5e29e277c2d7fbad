"""Transforms of each pixel's value. White is 1 in a floating tensor, and 255 in any array or integer tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core import old_rules
from proa._engine.core.tensor import Tensor, from_array
from proa._engine.ir.errors import ShapeError
from proa._lib.data.images import is_pil, pillow
from proa._lib.ops.support import check_choice
from proa.vision.transforms._pixels import (
    constant,
    elements,
    floating,
    library,
    repack,
    rounded_like,
    size_of,
    take,
    unpack,
)

_FORMATS = ("CHW", "HWC")


def to_tensor(pic: Any, data_format: str = "CHW") -> Tensor:
    """An image as a tensor in `data_format`. 8-bit pixels become float32 in [0, 1]; others keep their values."""
    check_choice("to_tensor", "data_format", data_format := data_format.upper(), _FORMATS)
    if isinstance(pic, Tensor):
        return pic if data_format == "CHW" else pic.transpose([1, 2, 0])
    x = unpack("to_tensor", pic)
    x = x.transpose(2, 0, 1) if data_format == "CHW" else x
    if x.dtype == np.uint8:
        x = x.astype(np.float32, order="C") / np.float32(255)
    elif x.dtype.kind in "bu":  # uint16 would be taken for bfloat16
        x = x.astype(np.float32 if x.dtype.kind == "b" else np.int32 if x.itemsize == 2 else np.int64)
    return from_array(x)


def normalize(img: Any, mean: Any, std: Any, data_format: str = "CHW", to_rgb: bool = False) -> Any:
    """(img - mean) / std for each channel, which `to_rgb` first reverses. A PIL image becomes an array [H, W, C]."""
    check_choice("normalize", "data_format", data_format := data_format.upper(), _FORMATS)
    size_of("normalize", img)
    x = floating(elements(img) if isinstance(img, Tensor) else np.asarray(img))
    axis, shape = (-3, (-1, 1, 1)) if data_format == "CHW" else (-1, (1, 1, -1))
    mean, std = np.asarray(mean, np.float64).reshape(shape), np.asarray(std, np.float64).reshape(shape)
    channels = x.shape[axis] if x.ndim > 2 else 1
    if len({mean.size, std.size, channels} - {1}) > 1 or (x.ndim == 2 and max(mean.shape[2], std.shape[2]) > 1):
        raise ShapeError(
            f"normalize: {mean.size} means and {std.size} deviations do not fit an image of shape {list(x.shape)} "
            f"in data_format {data_format!r}. Apply ToTensor or Transpose first, or change data_format."
        )
    if not std.all():
        raise ValueError(f"normalize: std must not be zero, got {std.reshape(-1).tolist()}.")
    if to_rgb and channels > 1:
        x = take(x, np.arange(channels)[::-1], axis)
    x = (x - constant(mean, x)) / constant(std, x)
    return from_array(x) if isinstance(img, Tensor) and not isinstance(x, Tensor) else x


def _channels(name: str, img: Any) -> Any:
    x = unpack(name, img)
    if x.shape[-1] not in (1, 3):
        layout = "[C, H, W]" if isinstance(img, Tensor) else "[H, W, C]"
        raise ShapeError(f"{name}: expected 1 or 3 channels in {layout}, got shape {list(img.shape)}.")
    return x


def _luma(x: Any) -> Any:
    """The grey level of ITU-R BT.601."""
    return x if x.shape[-1] == 1 else x[..., :1] * 0.299 + x[..., 1:2] * 0.587 + x[..., 2:] * 0.114


def to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """The grey level, in one channel or in three equal ones."""
    if num_output_channels not in (1, 3):
        raise ValueError(f"to_grayscale: num_output_channels must be 1 or 3, got {num_output_channels!r}.")
    if is_pil(img):
        return img.convert("L").convert("L" if num_output_channels == 1 else "RGB")
    x = _channels("to_grayscale", img)
    return repack(take(rounded_like(_luma(floating(x)), x), np.zeros(num_output_channels, np.int64), -1), img)


@old_rules.current
def _mean_luma(x: Any) -> Any:
    grey = _luma(x).astype("float64")
    return grey.mean((-3, -2, -1))[..., None, None, None].astype(x.dtype)


def _enhanced_bytes(enhancer: str, x: np.ndarray, factor: float) -> np.ndarray:
    """The same in few passes, since a data pipeline does it to every image."""
    wide, shares = x.astype(np.float32).reshape(-1, 3), _luma(np.eye(3, dtype=np.float32))
    grey: Any = 0 if enhancer == "Brightness" else wide @ shares
    grey = np.float32(grey.mean(dtype=np.float64)) if enhancer == "Contrast" else grey
    wide *= factor
    wide += np.repeat(grey * (1 - factor), 3, 1) if enhancer == "Color" else grey * (1 - factor)
    wide += 0.5
    return wide.clip(0, 255, out=wide).astype(np.uint8).reshape(x.shape)


def _enhance(name: str, enhancer: str, img: Any, factor: float, neutral: Any) -> Any:
    """Move away from `neutral(x)` by `factor`, or towards it."""
    if not (factor := float(factor)) >= 0:
        raise ValueError(f"{name}: the factor must not be negative, got {factor}.")
    if is_pil(img):
        return getattr(pillow("ImageEnhance"), enhancer)(img).enhance(factor)
    x = _channels(name, img)
    if isinstance(x, np.ndarray) and x.dtype == np.uint8 and x.shape[2:] == (3,):
        return repack(_enhanced_bytes(enhancer, x, factor), img)
    wide, white = floating(x), 1.0 if isinstance(img, Tensor) and img.dtype.is_float else 255.0
    return repack(rounded_like((wide * factor + neutral(wide) * (1 - factor)).clip(0.0, white), x), img)


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    """A factor of 0 gives black, and 1 the image itself."""
    return _enhance("adjust_brightness", "Brightness", img, brightness_factor, lambda x: 0.0)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    """A factor of 0 gives the mean grey everywhere, and 1 the image itself."""
    return _enhance("adjust_contrast", "Contrast", img, contrast_factor, _mean_luma)


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    """A factor of 0 gives the image in grey, and 1 the image itself."""
    return _enhance("adjust_saturation", "Color", img, saturation_factor, _luma)


@old_rules.current
def adjust_hue(img: Any, hue_factor: float) -> Any:
    """Turn every hue by a share of the colour circle, from -0.5 to 0.5. A third takes red to green."""
    if not -0.5 <= (hue_factor := float(hue_factor)) <= 0.5:
        raise ValueError(f"adjust_hue: hue_factor must lie in [-0.5, 0.5], got {hue_factor}.")
    if is_pil(img):
        if pillow().getmodebase(img.mode) == "L":
            return img.copy()
        hue, *others = img.convert("RGB").convert("HSV").split()
        hue = hue.point([(level + int(hue_factor * 255)) % 256 for level in range(256)])
        result = pillow().merge("HSV", (hue, *others)).convert("RGB")
        if img.mode == "RGBA":
            result.putalpha(img.getchannel("A"))
        return result
    x = _channels("adjust_hue", img)
    if x.shape[-1] == 1:
        return repack(x, img)
    lib, wide = library(x), floating(x)
    red, green, blue = (wide[..., channel] for channel in range(3))
    value = lib.maximum(lib.maximum(red, green), blue)
    chroma = value - lib.minimum(lib.minimum(red, green), blue)
    unit = lib.where(chroma == 0, lib.ones_like(chroma), chroma)
    sixths = lib.where(value == green, (blue - red) / unit + 2, (red - green) / unit + 4)
    sixths = lib.where(value == red, (green - blue) / unit, sixths) + 6 * hue_factor
    phases = [sixths + offset for offset in (5, 3, 1)]
    phases = [phase - lib.floor(phase / 6) * 6 for phase in phases]
    channels = [value - chroma * lib.minimum(phase, 4 - phase).clip(0.0, 1.0) for phase in phases]
    return repack(rounded_like(lib.stack(channels, -1), x), img)
