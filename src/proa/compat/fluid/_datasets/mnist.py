"""MNIST: 784 float32 in [-1, 1], and the digit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

__all__ = ["train", "test"]

Reader = Callable[[], Iterator[tuple[np.ndarray, int]]]


def flat_reader(kind: str, mode: str, convert: Callable[[np.ndarray], np.ndarray], cycle: bool = False) -> Reader:
    """The samples of a class of `vision.datasets`, whose files are opened on first use."""

    def samples() -> Iterator[tuple[np.ndarray, int]]:
        from proa.vision import datasets

        dataset: Any = getattr(datasets, kind)(mode=mode, backend="cv2")
        while True:
            for index in range(len(dataset)):
                image, label = dataset[index]
                yield convert(np.asarray(image, np.float32)).ravel(), int(np.asarray(label).item())
            if not cycle:
                return

    return samples


def _centred(image: np.ndarray) -> np.ndarray:
    return image / 255 * 2 - 1


def train() -> Reader:
    """A reader of the 60,000 training samples."""
    return flat_reader("MNIST", "train", _centred)


def test() -> Reader:
    """A reader of the 10,000 test samples."""
    return flat_reader("MNIST", "test", _centred)
