"""Transforms of an image together with its boxes, which are rows that begin with (x, y, width, height)."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa.compat.mindspore.dataset._operation import Operation, happens
from proa.compat.mindspore.dataset.vision import _geometry
from proa.compat.mindspore.dataset.vision._support import resized, size_of, window

__all__ = [
    "ResizeWithBBox", "RandomResizeWithBBox", "RandomHorizontalFlipWithBBox", "RandomVerticalFlipWithBBox",
    "RandomCropWithBBox", "RandomResizedCropWithBBox", "BoundingBoxAugment",
]  # fmt: skip


class _WithBoxes(Operation):
    def __call__(self, image: Any, boxes: Any) -> tuple[Any, np.ndarray]:
        boxes, size = np.array(boxes, np.float32), size_of(type(self).__name__, image)[::-1]
        self._require(boxes.ndim == 2 and boxes.shape[1] >= 4, f"expected boxes [N, 4 or more], got {boxes.shape}")
        is_inside = (boxes[:, :4] >= 0).all() and (np.floor(boxes[:, :2] + boxes[:, 2:4]) <= size).all()
        self._require(is_inside, f"a box is not inside the image, which is {size[0]} wide and {size[1]} high")
        return self._moved(image, boxes)

    def _moved(self, image: Any, boxes: np.ndarray) -> tuple[Any, np.ndarray]:
        return _scaled(image, self._apply(image), boxes)


def _scaled(old: Any, new: Any, boxes: np.ndarray) -> tuple[Any, np.ndarray]:
    boxes[:, :4] *= np.tile(np.divide(size_of("", new), size_of("", old))[::-1], 2)
    return new, boxes


def _cropped(image: Any, boxes: np.ndarray, top: int, left: int, height: int, width: int) -> tuple[Any, np.ndarray]:
    """Boxes that are left with less than a pixel go."""
    starts = boxes[:, :2] - (left, top)
    starts, ends = (corners.clip(0, (width, height)) for corners in (starts, starts + boxes[:, 2:4]))
    boxes[:, :4] = np.c_[starts, ends - starts]
    return window(image, top, left, height, width), boxes[(boxes[:, 2:4] >= 1).all(1)]


class ResizeWithBBox(_WithBoxes, _geometry.Resize):
    """`Resize`."""

    _takes_stacks = False


class RandomResizeWithBBox(_WithBoxes, _geometry.RandomResize):
    """`RandomResize`."""


class RandomHorizontalFlipWithBBox(_WithBoxes, _geometry.RandomHorizontalFlip):
    """`RandomHorizontalFlip`."""

    def _moved(self, image: Any, boxes: np.ndarray) -> tuple[Any, np.ndarray]:
        if not happens(self.prob):
            return image, boxes
        column = 1 - self._axis
        boxes[:, column] = size_of("", image)[self._axis] - boxes[:, column] - boxes[:, column + 2]
        return _geometry.HorizontalFlip._apply(self, image), boxes


class RandomVerticalFlipWithBBox(RandomHorizontalFlipWithBBox):
    """`RandomVerticalFlip`."""

    _axis = 0


class RandomCropWithBBox(_WithBoxes, _geometry.RandomCrop):
    """`RandomCrop`."""

    def _moved(self, image: Any, boxes: np.ndarray) -> tuple[Any, np.ndarray]:
        image, shift, box = self._placed(image)
        boxes[:, :2] += shift
        return _cropped(image, boxes, *box)


class RandomResizedCropWithBBox(_WithBoxes, _geometry.RandomResizedCrop):
    """`RandomResizedCrop`."""

    def _moved(self, image: Any, boxes: np.ndarray) -> tuple[Any, np.ndarray]:
        part, boxes = _cropped(image, boxes, *self._box(image))
        return _scaled(part, resized(part, self.size, self.interpolation), boxes)


class BoundingBoxAugment(_WithBoxes):
    """Applies `transform` inside each box, with the probability `ratio`."""

    def __init__(self, transform: Any, ratio: float = 0.3) -> None:
        self.transform, self.ratio = transform, self._probability(ratio)

    def _moved(self, image: Any, boxes: np.ndarray) -> tuple[Any, np.ndarray]:
        image = np.array(image)
        for left, top, width, height in boxes[:, :4].astype(int).tolist():
            if happens(self.ratio) and (part := window(image, top, left, height, width)).size:
                part[...] = resized(self.transform(part.copy()), part.shape[:2], _geometry.Inter.LINEAR)
        return image, boxes
