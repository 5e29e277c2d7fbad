"""Tensors from raw bytes, which the safetensors package asks Paddle for."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor, from_bits
from proa._engine.ir.dtypes import as_dtype


def frombuffer(buffer: Any, dtype: Any = "uint8", count: int = -1, offset: int = 0) -> Tensor:
    """A copy of `count` elements of `buffer`, from the byte `offset` on."""
    dtype = as_dtype(dtype)
    return from_bits(np.frombuffer(buffer, dtype.numpy, count, offset), dtype)


class MmapStorage:
    """The first `nbytes` of a file, of which slices are read when they are asked for."""

    def __init__(self, filename: str | os.PathLike[str], nbytes: int) -> None:
        self._bytes = np.memmap(filename, np.uint8, "r", shape=nbytes)

    def get_slice(self, dtype: Any = "uint8", start: int = 0, stop: int = -1, step: int = 1) -> Tensor:
        """A copy of the bytes from `start` to `stop`, as `dtype`. A `stop` of -1 is the end."""
        if step != 1:
            raise NotImplementedError(f"MmapStorage.get_slice: step={step} is not supported.")
        return frombuffer(self._bytes[start : None if stop < 0 else stop], dtype)
