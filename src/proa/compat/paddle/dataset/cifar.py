"""CIFAR: 3072 float32 in [0, 1], channel by channel, and the class."""

from __future__ import annotations

import numpy as np

from proa.compat.paddle.dataset._images import flat_reader
from proa.compat.paddle.reader import Reader

__all__ = ["train10", "test10", "train100", "test100"]


def _planes(image: np.ndarray) -> np.ndarray:
    return image.transpose(2, 0, 1) / 255


def train10(cycle: bool = False) -> Reader:
    """A reader of CIFAR-10's training samples; with `cycle`, without end."""
    return flat_reader("Cifar10", "train", _planes, cycle)


def test10(cycle: bool = False) -> Reader:
    """A reader of CIFAR-10's test samples; with `cycle`, without end."""
    return flat_reader("Cifar10", "test", _planes, cycle)


def train100() -> Reader:
    """A reader of CIFAR-100's training samples."""
    return flat_reader("Cifar100", "train", _planes)


def test100() -> Reader:
    """A reader of CIFAR-100's test samples."""
    return flat_reader("Cifar100", "test", _planes)
