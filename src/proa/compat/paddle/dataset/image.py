"""`paddle.dataset.image`: OpenCV's images, which are [height, width] or [height, width, blue green red]."""

from __future__ import annotations

import importlib
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

__all__ = [
    "load_image_bytes", "load_image", "resize_short", "to_chw", "center_crop", "random_crop", "left_right_flip",
    "simple_transform", "load_and_transform",
]  # fmt: skip


def _opencv() -> Any:
    try:
        return importlib.import_module("cv2")
    except ImportError as error:
        raise ImportError("paddle.dataset.image needs OpenCV: pip install opencv-python-headless.") from error


def load_image_bytes(bytes: Any, is_color: bool = True) -> Any:
    """The pixels of an encoded image, or None if it is not one."""
    return _opencv().imdecode(np.frombuffer(bytes, np.uint8), int(is_color))


def load_image(file: Any, is_color: bool = True) -> Any:
    """The pixels of an image file, or None if it cannot be read."""
    return _opencv().imread(os.fspath(file), int(is_color))


def resize_short(im: np.ndarray, size: int) -> Any:
    """Scaled, bicubically, so that the shorter side is `size`."""
    cv2, sides = _opencv(), (im.shape[1], im.shape[0])
    return cv2.resize(im, tuple(size * side // min(sides) for side in sides), interpolation=cv2.INTER_CUBIC)


def to_chw(im: np.ndarray, order: Sequence[int] = (2, 0, 1)) -> np.ndarray:
    """With the channels first."""
    return im.transpose(order)


def center_crop(im: np.ndarray, size: int, is_color: bool = True) -> np.ndarray:
    """The square in the middle."""
    top, left = ((side - size) // 2 for side in im.shape[:2])
    return im[top : top + size, left : left + size]


def random_crop(im: np.ndarray, size: int, is_color: bool = True) -> np.ndarray:
    """A square that NumPy's global generator places."""
    top, left = (np.random.randint(side - size + 1) for side in im.shape[:2])
    return im[top : top + size, left : left + size]


def left_right_flip(im: np.ndarray, is_color: bool = True) -> np.ndarray:
    """The mirror image."""
    return im[:, ::-1]


def simple_transform(
    im: np.ndarray, resize_size: int, crop_size: int, is_train: bool, is_color: bool = True, mean: Any = None
) -> np.ndarray:
    """Resized, cropped, and in float32 with the channels first, less `mean`. Training crops and mirrors at random."""
    crop = (random_crop if is_train else center_crop)(resize_short(im, resize_size), crop_size)
    if is_train and not np.random.randint(2):
        crop = left_right_flip(crop)
    planes = (to_chw(crop) if crop.ndim == 3 else crop).astype(np.float32)
    if mean is not None:
        means = np.asarray(mean, np.float32)
        planes -= means.reshape(-1, 1, 1) if is_color and means.ndim == 1 else means
    return planes


def load_and_transform(
    filename: Any, resize_size: int, crop_size: int, is_train: bool, is_color: bool = True, mean: Any = None
) -> np.ndarray:
    """`simple_transform` of an image file."""
    return simple_transform(load_image(filename, is_color), resize_size, crop_size, is_train, is_color, mean)
