"""The transforms as functions. Each returns the kind of image that it was given, unless it says otherwise."""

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
