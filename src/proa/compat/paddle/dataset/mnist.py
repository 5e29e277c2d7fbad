"""MNIST: 784 float32 in [-1, 1], and the digit."""

from __future__ import annotations

import numpy as np

from proa.compat.paddle.dataset._images import flat_reader
from proa.compat.paddle.reader import Reader

__all__ = ["train", "test"]


def _centred(image: np.ndarray) -> np.ndarray:
    return image / 255 * 2 - 1


def train() -> Reader:
    """A reader of the 60,000 training samples."""
    return flat_reader("MNIST", "train", _centred)


def test() -> Reader:
    """A reader of the 10,000 test samples."""
    return flat_reader("MNIST", "test", _centred)
