"""Readers of flat images from the classes of `vision.datasets`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from proa.compat.paddle.reader import Reader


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
