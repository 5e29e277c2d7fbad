"""Transforms that move or replace whole pixels."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core import views
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa._lib.data.images import is_pil, pair, pillow
from proa._lib.ops.support import check_choice
from proa.vision.transforms._pixels import colour, constant, pil_colour, repack, size_of, take, unpack, where


def hflip(img: Any) -> Any:
    """Left and right swapped."""
    if is_pil(img):
        return img.transpose(pillow().Transpose.FLIP_LEFT_RIGHT)
    return repack(unpack("hflip", img)[..., ::-1, :], img)


def vflip(img: Any) -> Any:
    """Top and bottom swapped."""
    if is_pil(img):
        return img.transpose(pillow().Transpose.FLIP_TOP_BOTTOM)
    return repack(unpack("vflip", img)[..., ::-1, :, :], img)


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """A rectangle of the image. Past its edge a PIL image is black; an array or tensor ends there."""
    if is_pil(img):
        return img.crop((left, top, left + width, top + height))
    rows, columns = size_of("crop", img)
    if not (0 <= top < rows and 0 <= left < columns and min(height, width) > 0):
        raise ShapeError(f"crop: {height}x{width} at ({top}, {left}) does not start in an image of {rows}x{columns}.")
    return repack(unpack("crop", img)[..., top : top + height, left : left + width, :], img)


def center_crop(img: Any, output_size: Any) -> Any:
    """The middle of the image. One that is too small gets a border of zeros."""
    (height, width), (rows, columns) = pair("center_crop", output_size), size_of("center_crop", img)
    top, left = round((rows - height) / 2), round((columns - width) / 2)
    if height > rows or width > columns:
        return pad(img, [-left, -top, width - columns + left, height - rows + top])
    return crop(img, top, left, height, width)


def pad(img: Any, padding: Any, fill: Any = 0, padding_mode: str = "constant") -> Any:
    """Add a border of one width, of (left and right, top and bottom), or of (left, top, right, bottom)."""
    check_choice("pad", "padding_mode", padding_mode, ("constant", "edge", "reflect", "symmetric"))
    widths = np.asarray(padding).reshape(-1)
    if widths.dtype.kind not in "iu" or len(widths) not in (1, 2, 4):
        raise ValueError(f"pad: padding must be 1, 2 or 4 integers, got {padding!r}.")
    left, top, right, bottom = widths.tolist() * (4 // len(widths))
    height, width = size_of("pad", img)
    if min(height + top + bottom, width + left + right) <= 0:
        raise ShapeError(f"pad: {padding!r} leaves nothing of an image of {height}x{width}.")
    if is_pil(img) and padding_mode == "constant":
        result = img.crop((-left, -top, width + right, height + bottom))  # which keeps a palette
        result.paste(pil_colour("pad", fill, img), (0, 0, *result.size))
        result.paste(img, (left, top))
        return result
    rows, columns = _sources(height, top, bottom, padding_mode), _sources(width, left, right, padding_mode)
    x = take(take(unpack("pad", img), rows.clip(0), -3), columns.clip(0), -2)
    if padding_mode == "constant":
        x = where(((rows >= 0)[:, None] & (columns >= 0))[..., None], x, constant(colour("pad", fill, x.shape[-1]), x))
    return _as_pil(x, img) if is_pil(img) else repack(x, img)


def _sources(size: int, before: int, after: int, mode: Any) -> np.ndarray:
    """The index that each place of a padded axis reads, or -1. A negative width crops."""
    index, widths = np.arange(size), (max(before, 0), max(after, 0))
    index = np.pad(index, widths, constant_values=-1) if mode == "constant" else np.pad(index, widths, mode)
    return index[-min(before, 0) : len(index) + min(after, 0)]


def _as_pil(x: np.ndarray, like: Any) -> Any:
    if like.mode == "1":
        return pillow().fromarray(x[..., 0])
    image = pillow().frombytes(like.mode, x.shape[1::-1], x.tobytes())
    if like.palette is not None:
        image.putpalette(like.getpalette())
    return image


def erase(img: Any, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Any:
    """Set `h` rows from `i` and `w` columns from `j` to `v`, which broadcasts against that part of the image."""
    size_of("erase", img)
    if is_pil(img):
        x = unpack("erase", img).copy()
        x[i : i + h, j : j + w] = np.asarray(v)[..., None] if np.ndim(v) == 2 else v
        erased = _as_pil(x, img)
        if inplace:
            img.paste(erased)
        return img if inplace else erased
    if not isinstance(img, Tensor):
        result = img if inplace else img.copy()
        result[i : i + h, j : j + w] = v
        return result
    if isinstance(unpack("erase", img), Tensor) or (isinstance(v, Tensor) and not v.stop_gradient):
        result = img if inplace else img.clone()
        result[..., i : i + h, j : j + w] = v.astype(img.dtype) if isinstance(v, Tensor) else constant(v, img)
        return result
    x = unpack("erase", img).copy()
    np.moveaxis(x, -1, -3)[..., i : i + h, j : j + w] = v
    if inplace:
        views.write(img, repack(x, img)._value)
    return img if inplace else repack(x, img)
