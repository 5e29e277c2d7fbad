"""Transforms that blend the images of a batch, and their one-hot labels."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from proa.compat.mindspore.dataset._operation import Operation, between, happens

__all__ = ["ImageBatchFormat", "MixUp", "MixUpBatch", "CutMixBatch"]


class ImageBatchFormat(enum.IntEnum):
    """Where the channels of a batch are."""

    NHWC, NCHW = range(2)


def _blended(first: Any, second: Any, share: Any) -> np.ndarray:
    share = np.reshape(share, (-1, *[1] * (first.ndim - 1)))
    return share * first + (1 - share) * second


class MixUpBatch(Operation):
    """Blends each image with another of its batch, all by one share from Beta(alpha, alpha). Zhang et al. (2018)."""

    def __init__(self, alpha: float = 1.0) -> None:
        self._require(alpha > 0, f"alpha must be positive, got {alpha}")
        self.alpha = alpha

    def __call__(self, images: Any, labels: Any) -> tuple[np.ndarray, np.ndarray]:
        images, labels = np.asarray(images), np.asarray(labels, np.float32)
        is_right = images.ndim == 4 and labels.ndim > 1 and len(images) == len(labels)
        self._require(is_right, f"expected a batch of images and one-hot labels, got {images.shape} and {labels.shape}")
        return self._mixed(images, labels, np.random.permutation(len(images)))

    def _mixed(self, images: np.ndarray, labels: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        share = np.float32(np.random.beta(self.alpha, self.alpha))
        return _blended(images, images[others], share).astype(images.dtype), _blended(labels, labels[others], share)


class CutMixBatch(MixUpBatch):
    """With the probability `prob`, gives each image a rectangle of another. Yun et al. (2019)."""

    def __init__(self, image_batch_format: ImageBatchFormat, alpha: float = 1.0, prob: float = 1.0) -> None:
        super().__init__(alpha)
        self.image_batch_format, self.prob = ImageBatchFormat(image_batch_format), self._probability(prob)

    def _mixed(self, images: np.ndarray, labels: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        result, shares = images.copy(), np.ones(len(images), np.float32)
        old, new = (np.moveaxis(x, 1, -1) if self.image_batch_format else x for x in (images, result))
        for place, other in enumerate(others):
            if happens(self.prob):
                side = (1 - np.random.beta(self.alpha, self.alpha)) ** 0.5
                spans = [(between(0, size - 1), int(size * side) // 2) for size in old.shape[1:3]]
                box = tuple(slice(max(middle - half, 0), middle + half) for middle, half in spans)
                new[place][box] = old[other][box]
                shares[place] = 1 - old[other][box].size / old[other].size
        return result, _blended(labels, labels[others], shares)


class MixUp(MixUpBatch):
    """Blends each image with the next by a share of its own, or without `is_single` with the last batch's result."""

    def __init__(self, batch_size: int, alpha: float, is_single: bool = True) -> None:
        super().__init__(alpha)
        self.is_single = is_single
        self._last: Any = None

    def _mixed(self, images: np.ndarray, labels: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shares, last = np.random.beta(self.alpha, self.alpha, len(images)), self._last
        if self.is_single or last is None or len(last[0]) != len(images):
            last = np.roll(images, -1, 0), np.roll(labels, -1, 0)
        self._last = _blended(images, last[0], shares), _blended(labels, last[1], shares)
        return self._last
