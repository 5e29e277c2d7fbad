"""102 kinds of flower: 3 * 224 * 224 float32, as planes of blue, green and red less their means, and the kind."""

from __future__ import annotations

import functools
import io
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from proa._lib.data.images import pillow
from proa.compat.paddle.reader import Reader, map_readers, xmap_readers
from proa.vision.datasets import Flowers

__all__ = ["train", "test", "valid", "train_mapper", "test_mapper"]

Mapper = Callable[[tuple[bytes, int]], Any]
_MEANS = np.array([103.94, 116.78, 123.68], np.float32)


def _prepared(is_random: bool, sample: tuple[bytes, int]) -> tuple[np.ndarray, int]:
    """A crop from a JPEG file whose shorter side is made 256: a random one, perhaps mirrored, or the central one."""
    image = pillow().open(io.BytesIO(sample[0])).convert("RGB")
    pixels = np.asarray(image.resize([256 * side // min(image.size) for side in image.size]), np.float32)
    top, left = (np.random.randint(side - 223) if is_random else (side - 224) // 2 for side in pixels.shape[:2])
    crop = pixels[top : top + 224, left : left + 224, ::-1] - _MEANS
    return (crop[:, ::-1] if is_random and np.random.randint(2) else crop).transpose(2, 0, 1).ravel(), sample[1]


train_mapper, test_mapper = functools.partial(_prepared, True), functools.partial(_prepared, False)


def _reader(mode: str, mapper: Mapper, ahead: int, use_xmap: bool, cycle: bool = False) -> Reader:
    found = Flowers(mode=mode)
    samples = [(found._encoded[name], int(found.labels[i - 1]) - 1) for name, i in zip(found._names, found.indexes)]

    def encoded() -> Iterator[Any]:
        return itertools.cycle(samples) if cycle else iter(samples)

    # With one thread, a seed gives the same crops.
    return xmap_readers(mapper, encoded, 1, ahead) if use_xmap else map_readers(mapper, encoded)


def train(
    mapper: Mapper = train_mapper, buffered_size: int = 1024, use_xmap: bool = True, cycle: bool = False
) -> Reader:
    """A reader of `mapper` of each training file and its label; with `cycle`, without end."""
    return _reader("train", mapper, buffered_size, use_xmap, cycle)


def test(mapper: Mapper = test_mapper, buffered_size: int = 1024, use_xmap: bool = True, cycle: bool = False) -> Reader:
    """The same for the test files."""
    return _reader("test", mapper, buffered_size, use_xmap, cycle)


def valid(mapper: Mapper = test_mapper, buffered_size: int = 1024, use_xmap: bool = True) -> Reader:
    """The same for the validation files."""
    return _reader("valid", mapper, buffered_size, use_xmap)
