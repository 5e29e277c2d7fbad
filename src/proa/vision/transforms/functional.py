"""The transforms as functions. Each returns the kind of image that it was given, unless it says otherwise."""

import numpy as np

from proa._engine.core.tensor import Tensor
from proa._lib.data.images import is_pil
from proa.vision.transforms._colour import (
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
    normalize,
    to_grayscale,
    to_tensor,
)
from proa.vision.transforms._framing import center_crop, crop, erase, hflip, pad, vflip
from proa.vision.transforms._resampling import affine, perspective, resize, rotate

__all__ = [
    "to_tensor", "normalize", "to_grayscale", "adjust_brightness", "adjust_contrast", "adjust_saturation", "adjust_hue",
    "crop", "center_crop", "pad", "hflip", "vflip", "erase", "resize", "rotate", "affine", "perspective",
]  # fmt: skip


# Paddle's manual has custom transforms call these.
_is_pil_image = is_pil


def _is_numpy_image(img: object) -> bool:
    return isinstance(img, np.ndarray) and img.ndim in (2, 3)


def _is_tensor_image(img: object) -> bool:
    return isinstance(img, Tensor)
