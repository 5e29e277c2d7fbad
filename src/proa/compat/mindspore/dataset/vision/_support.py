"""What the transforms of images share. A PIL image stays one, and an array is [H, W, C] or [H, W]."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from proa._lib.data import rgb
from proa._lib.data.images import is_pil, pillow, scaled_size
from proa._lib.ops.resizing import bilinear_bytes
from proa.vision.transforms import functional as F


class Inter(enum.IntEnum):
    """Ways to interpolate. Arrays are resized as OpenCV does, without antialiasing, except by the two of Pillow's."""

    NEAREST = 0
    ANTIALIAS = 1
    BILINEAR = LINEAR = 2
    BICUBIC = CUBIC = 3
    AREA = 4
    PILCUBIC = 5


class Border(enum.StrEnum):
    """Ways to pad."""

    CONSTANT = "constant"
    EDGE = "edge"
    REFLECT = "reflect"
    SYMMETRIC = "symmetric"


MODES = dict(zip(Inter, ["nearest", "lanczos", "bilinear", "bicubic", "area", "bicubic"]))
augment_error_message = "Expected a PIL image, got {}. Apply Decode or ToPIL first."


def file_bytes(value: Any) -> bytes:
    return value if isinstance(value, bytes) else np.asarray(value).tobytes()


def size_of(name: str, image: Any) -> tuple[int, int]:
    if is_pil(image):
        return image.height, image.width
    if not isinstance(image, np.ndarray) or image.ndim < 2:
        kind = f"the shape {image.shape}. Apply Decode first" if hasattr(image, "shape") else type(image).__name__
        raise RuntimeError(f"{name}: expected a PIL image or an array [H, W, C], got {kind}.")
    return image.shape[-3:-1] if image.ndim > 2 else image.shape


def to_pil(image: Any) -> Any:
    if is_pil(image):
        return image
    array = np.asarray(image)
    if array.ndim not in (2, 3) or (array.ndim == 3 and array.shape[2] > 1 and array.dtype != np.uint8):
        raise TypeError(f"A PIL image needs uint8 pixels [H, W, C], got {array.dtype} of the shape {array.shape}.")
    return pillow().fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def through_pil(function: Callable[[Any], Any], image: Any) -> Any:
    """A function of PIL images, for arrays too."""
    if is_pil(image):
        return function(image)
    result = np.array(function(to_pil(image)))
    return result[..., None] if result.ndim < image.ndim else result


def window(image: Any, top: int, left: int, height: int, width: int) -> Any:
    if is_pil(image):
        return image.crop((left, top, left + width, top + height))
    rows, columns = slice(top, top + height), slice(left, left + width)
    return image[..., rows, columns, :] if image.ndim > 2 else image[rows, columns]


def resized(image: Any, size: Any, interpolation: Inter) -> Any:
    """Arrays may have more axes in front. One integer for `size` is the shorter side."""
    rows, columns = size_of("Resize", image)
    height, width = scaled_size("Resize", size, rows, columns)
    mode = MODES[interpolation]
    if is_pil(image):
        return F.resize(image, (height, width), "box" if mode == "area" else mode)
    if interpolation in (Inter.ANTIALIAS, Inter.PILCUBIC) and image.ndim < 4:
        return through_pil(lambda picture: F.resize(picture, (height, width), mode), image)
    if interpolation in (Inter.ANTIALIAS, Inter.PILCUBIC):
        return np.array([resized(each, size, interpolation) for each in image])
    if mode == "bilinear" and rgb.is_rgb(image):
        return bilinear_bytes(image, height, width)
    # With all other axes last, one call does many images.
    planes = np.moveaxis(image, (-3, -2), (0, 1)) if image.ndim > 2 else image
    flat = planes.reshape(rows, columns, -1)
    is_exact = mode == "bilinear" and image.dtype == np.uint8
    flat = bilinear_bytes(flat, height, width) if is_exact else F.resize(flat, (height, width), mode)
    result = flat.reshape(height, width, *planes.shape[2:])
    return np.moveaxis(result, (0, 1), (-3, -2)) if image.ndim > 2 else result


def prepare_resizing() -> None:
    """Load the kernel once, before each epoch forks its workers."""
    bilinear_bytes(np.zeros((1, 1, 3), np.uint8), 1, 1)


def padded(image: Any, padding: tuple[int, ...], fill: Any, mode: Border) -> Any:
    if isinstance(image, np.ndarray) and image.ndim < 4 and mode is Border.CONSTANT:
        left, top, right, bottom = padding * (4 // len(padding))
        rows, columns, *depth = image.shape
        result = np.empty((top + rows + bottom, left + columns + right, *depth), image.dtype)
        result[...] = fill[: depth[0] if depth else 1] if isinstance(fill, tuple | list) else fill
        result[top : top + rows, left : left + columns] = image
        return result
    return F.pad(image, padding, fill, mode.value)


adjust_brightness, adjust_contrast, adjust_saturation = F.adjust_brightness, F.adjust_contrast, F.adjust_saturation
