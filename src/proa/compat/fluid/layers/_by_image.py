"""What the detection layers share. The boxes of a batch are the rows of one tensor, whose LoD parts the images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor, from_array
from proa._engine.ir.errors import ShapeError
from proa._lib.programs.ragged import LoD, Ragged, with_lod


def counts_of(x: Tensor) -> list[int]:
    """How many rows each image has. Without a LoD there is one image."""
    return x.lod.lengths.tolist() if type(x) is Ragged else [x.shape[0]]


def by_image(name: str, images: int | None, *tensors: Tensor) -> list[tuple[np.ndarray, ...]]:
    """The rows that each tensor has for each of so many images."""
    parts = [np.split(x.numpy(), np.cumsum(counts_of(x))[:-1]) for x in tensors]
    if len({images or len(parts[0]), *map(len, parts)}) > 1:
        found = [len(part) for part in parts]
        raise ShapeError(f"{name}: the LoDs must describe {images or 'the same'} images, but have {found} sequences.")
    return list(zip(*parts))


def joined(parts: Sequence[np.ndarray], dtype: Any) -> Tensor:
    """The rows of all images, with their LoD."""
    rows = from_array(np.concatenate(parts).astype(getattr(dtype, "numpy", dtype)))
    return with_lod(rows, LoD.of_lengths([[len(part) for part in parts]]))


def overlaps(a: np.ndarray, b: np.ndarray, margin: int) -> np.ndarray:
    """[len(a), len(b)]: the intersection over the union of boxes whose sides are `margin` longer than they seem."""
    sides = [np.minimum(a[:, None, i + 2], b[:, i + 2]) - np.maximum(a[:, None, i], b[:, i]) + margin for i in (0, 1)]
    shared = np.maximum(sides[0], 0) * np.maximum(sides[1], 0)
    first, second = ((boxes[:, 2:] - boxes[:, :2] + margin).prod(1) for boxes in (a, b))
    return np.divide(shared, first[:, None] + second - shared, out=np.zeros_like(shared), where=shared > 0)


def deltas(boxes: np.ndarray, targets: np.ndarray, margin: int = 1) -> np.ndarray:
    """The shifts and the log growth that turn each box into its target."""
    size, wanted = (each[:, 2:] - each[:, :2] + margin for each in (boxes, targets))
    return np.hstack([(targets[:, :2] + wanted / 2 - boxes[:, :2] - size / 2) / size, np.log(np.abs(wanted / size))])


def last_pixel(info: np.ndarray) -> np.ndarray:
    """The bounds [..., 4] of the original images, from their height, width and scale."""
    return np.tile(np.floor(info[..., 1::-1] / info[..., 2:3] + 0.5) - 1, 2)
