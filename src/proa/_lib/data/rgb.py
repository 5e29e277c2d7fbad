"""Single native passes over images of bytes [H, W, 3], where NumPy would take several, or loop over three elements."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import numpy as np

from proa._lib.data.images import pillow


@functools.cache
def _kernels() -> Any:
    from proa._engine.backends.cpu.kernels import pixels  # LLVM is slow to import.

    return pixels


@functools.cache
def prepare() -> None:
    """Load Pillow and the kernels once, before each epoch forks its workers."""
    with contextlib.suppress(ImportError):  # Arrays can do without it.
        pillow().preinit()
    kernels = _kernels()
    kernels.packed(4, False), kernels.packed(3, True), kernels.grey_sum(), kernels.blended(False), kernels.blended(True)


def is_rgb(image: Any) -> bool:
    """Whether the functions here take `image`."""
    return type(image) is np.ndarray and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size > 0


def packed(image: np.ndarray, *, mirrors: bool = False) -> np.ndarray:
    """A row-major copy of the first three channels, perhaps with left and right swapped."""
    image = image if image[0].flags.c_contiguous else np.ascontiguousarray(image)
    height, width, step = image.shape
    out = np.empty((height, width, 3), np.uint8)
    _kernels().packed(step, mirrors)(image.ctypes.data, image.strides[0], height, width, out.ctypes.data)
    return out


def _blended(image: np.ndarray, factor: float, rest: Any, with_grey: bool) -> np.ndarray:
    image, numbers = np.ascontiguousarray(image), np.array([factor, rest], np.float32)
    out = np.empty(image.shape, np.uint8)
    _kernels().blended(with_grey)(image.ctypes.data, image.size // 3, numbers.ctypes.data, out.ctypes.data)
    return out


def brightened(image: np.ndarray, factor: float) -> np.ndarray:
    """`factor` times as far from black."""
    return _blended(image, factor, 0, False)


def contrasted(image: np.ndarray, factor: float) -> np.ndarray:
    """`factor` times as far from the mean grey."""
    image, total = np.ascontiguousarray(image), np.empty(1)
    _kernels().grey_sum()(image.ctypes.data, image.size // 3, total.ctypes.data)
    return _blended(image, factor, np.float32(total[0] / (image.size // 3)) * np.float32(1 - factor), False)


def saturated(image: np.ndarray, factor: float) -> np.ndarray:
    """`factor` times as far from each pixel's grey."""
    return _blended(image, factor, 1 - factor, True)


def into_planes(images: np.ndarray, tables: np.ndarray, out: np.ndarray) -> None:
    """Fill the row-major float32 `out` [N, 3, H, W] with the entries of `tables` [3, 256] for `images` [N, H, W, 3]."""
    images, tables = np.ascontiguousarray(images), np.ascontiguousarray(tables, np.float32)
    _kernels().planes()(images.ctypes.data, len(images), images[0].size // 3, tables.ctypes.data, out.ctypes.data)
