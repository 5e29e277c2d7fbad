"""Reading image files, and the late import of Pillow."""

from __future__ import annotations

import functools
import importlib
import numbers
import os
import sys
from typing import Any

import numpy as np

from proa._engine.extras import install_hint

_backend = "pil"


@functools.cache
def pillow(module: str = "Image") -> Any:
    try:
        return importlib.import_module(f"PIL.{module}")
    except ImportError as error:
        raise ImportError(
            f"Image files and PIL images need Pillow. {install_hint('vision')} "
            "Without it, MNIST and CIFAR give arrays with backend='cv2'."
        ) from error


def is_pil(image: Any) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(image, module.Image)


def chosen_backend(name: str, backend: str | None) -> str:
    if backend not in (None, "pil", "cv2"):
        raise ValueError(f"{name}: backend must be 'pil' for PIL images or 'cv2' for arrays, got {backend!r}.")
    return backend or _backend


def set_image_backend(backend: str) -> None:
    """Have datasets give PIL images (`'pil'`) or arrays (`'cv2'`, for which OpenCV is not needed)."""
    global _backend
    _backend = chosen_backend("set_image_backend", backend)


def get_image_backend() -> str:
    """What `set_image_backend` chose; at first `'pil'`."""
    return _backend


def _decoded(path: Any) -> Any:
    open_image = pillow().open
    with open(path, "rb") as file:
        try:
            image = open_image(file)
            image.load()
        except Exception as error:  # Decoders raise many kinds.
            cause = "it is not in a known image format" if isinstance(error, pillow().UnidentifiedImageError) else error
            raise OSError(f"Cannot read the image {os.fspath(path)!r}: {cause}.") from error
    return image


def _rgb(image: Any) -> Any:
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM")):
        image = pillow().fromarray((np.asarray(image) >> 8).astype(np.uint8))  # `convert` would clip to white
    elif "transparency" in image.info:
        image = image.convert("RGBA")
    return image.convert("RGB")


def load_rgb(path: Any) -> Any:
    """Any image file with 8-bit red, green and blue, as a PIL image or an array, by the backend."""
    image = _rgb(_decoded(path))
    return image if _backend == "pil" else np.array(image)


def image_load(path: Any, backend: str | None = None) -> Any:
    """A PIL image in the file's own mode; or with `'cv2'` an upright array in blue, green, red order."""
    if chosen_backend("image_load", backend) == "pil":
        return _decoded(path)
    image = _decoded(path)
    pillow("ImageOps").exif_transpose(image, in_place=True)
    return np.asarray(_rgb(image))[..., ::-1].copy()


def pair(name: str, size: Any) -> tuple[int, int]:
    """A height and a width from one positive integer or two."""
    sizes = list(size) if isinstance(size, list | tuple | np.ndarray) else [size, size]
    if len(sizes) != 2 or not all(isinstance(n, numbers.Real) and int(float(n)) == n and float(n) > 0 for n in sizes):
        raise ValueError(f"{name}: a size must be a positive integer, or a height and a width, got {size!r}.")
    return int(sizes[0]), int(sizes[1])


def scaled_size(name: str, size: Any, rows: int, columns: int) -> tuple[int, int]:
    """`pair`, where one integer is the shorter side of an image that keeps its proportions."""
    height, width = pair(name, size)
    if isinstance(size, list | tuple | np.ndarray):
        return height, width
    return height * rows // min(rows, columns), width * columns // min(rows, columns)
