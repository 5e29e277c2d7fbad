"""Arrays and tensors in one form, [..., H, W, C], so that each transform is written once for both.

A tensor that is computed and needs no gradient is worked on in NumPy: one sample's ops, in shapes that keep
changing, would cost more to plan than to run. Any other tensor goes through the same formulas as recorded ops.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from proa import tensor as ops
from proa._engine.core.recorder import peek
from proa._engine.core.tensor import Tensor, from_array
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.errors import ShapeError
from proa._lib.data.images import is_pil


def size_of(name: str, image: Any) -> tuple[int, int]:
    """Height and width. It also checks that `image` is one."""
    if isinstance(image, np.ndarray):
        if image.ndim in (2, 3):
            return image.shape[0], image.shape[1]
    elif isinstance(image, Tensor):
        if image.ndim in (2, 3, 4):
            return image.shape[-2], image.shape[-1]
    elif is_pil(image):
        return image.height, image.width
    else:
        raise TypeError(f"{name}: expected a PIL image, an array or a tensor, got {type(image).__name__}.")
    raise ShapeError(f"{name}: expected an array [H, W, C] or a tensor [C, H, W], got shape {list(image.shape)}.")


def elements(tensor: Tensor) -> Any:
    """A read-only view of a tensor that can be worked on in NumPy, else the tensor."""
    return peek(tensor._value) if tensor.stop_gradient and type(tensor._value.data) is Buffer else tensor


def unpack(name: str, image: Any) -> Any:
    size_of(name, image)
    x = elements(image) if isinstance(image, Tensor) else np.asarray(image)
    if x.ndim == 2:
        return x[..., None]
    return x.transpose([1, 2, 0] if x.ndim == 3 else [0, 2, 3, 1]) if isinstance(image, Tensor) else x


def repack(x: Any, image: Any) -> Any:
    """`x` in the kind and layout of `image`, an array or tensor with which it then shares no memory."""
    if image.ndim == 2 and x.shape[-1] == 1:
        x = x[..., 0]
    elif isinstance(image, Tensor):
        x = x.transpose([2, 0, 1] if x.ndim == 3 else [0, 3, 1, 2])
    if isinstance(image, Tensor):
        return x.clone() if isinstance(x, Tensor) else from_array(x)
    return x.copy() if np.may_share_memory(x, image) else np.ascontiguousarray(x)


def library(x: Any) -> Any:
    """NumPy or proa, for the functions that they have in common."""
    return ops if isinstance(x, Tensor) else np


def constant(values: Any, x: Any) -> Any:
    """Numbers as an operand for `x`, in its dtype."""
    if isinstance(x, Tensor):
        return from_array(np.asarray(values).astype(x.dtype.numpy))
    return np.asarray(values).astype(x.dtype)


def take(x: Any, index: np.ndarray, axis: int) -> Any:
    return ops.index_select(x, from_array(index), axis) if isinstance(x, Tensor) else x.take(index, axis)


def where(mask: np.ndarray, x: Any, other: Any) -> Any:
    return ops.where(from_array(mask), x, other) if isinstance(x, Tensor) else np.where(mask, x, other)


def numpy_dtype(x: Any) -> np.dtype:
    return x.dtype.numpy if isinstance(x, Tensor) else x.dtype


def floating(x: Any) -> Any:
    return x if numpy_dtype(x) in (np.float32, np.float64) else x.astype("float32")


def rounded_like(result: Any, x: Any) -> Any:
    """A floating result in the dtype of `x`; integers round to the nearest, and saturate."""
    if (dtype := numpy_dtype(x)).kind in "iub":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        result = library(x).floor(result + 0.5).clip(float(low), float(high))
    return result if result.dtype == x.dtype else result.astype(x.dtype)


def colour(name: str, fill: Any, channels: int) -> list[Any]:
    """`fill` with one number for each channel."""
    values = np.asarray(0 if fill is None else fill)
    if values.dtype.kind not in "iufb" or values.size not in (1, channels):
        raise ValueError(f"{name}: fill must be a number, or one for each of {channels} channels, got {fill!r}.")
    return np.broadcast_to(values.reshape(-1), channels).tolist()


def pil_colour(name: str, fill: Any, image: Any) -> Any:
    if isinstance(fill, str):
        return fill
    values = [value if image.mode == "F" else int(value) for value in colour(name, fill, len(image.getbands()))]
    return values[0] if len(values) == 1 else tuple(values)
