"""The tables of byte offsets through which products address their operands."""

from __future__ import annotations

import functools
import math

import numpy as np

from proa._engine.backends.cpu.commands import View
from proa._engine.ir.spec import Shape


@functools.lru_cache(1024)
def merged(shape: Shape, strides: Shape) -> tuple[tuple[int, int], ...]:
    """(size, stride) of each evenly spaced stretch."""
    runs: list[tuple[int, int]] = []
    for size, stride in zip(shape, strides):
        if size > 1 and runs and runs[-1][1] == size * stride:
            runs[-1] = (runs[-1][0] * size, stride)
        elif size > 1:
            runs.append((size, stride))
    return tuple(runs)


def build_offsets(runs: tuple[tuple[int, int], ...], itemsize: int) -> np.ndarray:
    tables = [np.arange(size, dtype=np.int64) * (stride * itemsize) for size, stride in runs or [(1, 0)]]
    return functools.reduce(np.add.outer, tables).ravel()


small_offsets = functools.lru_cache(256)(build_offsets)


def offsets(view: View, axes: slice) -> np.ndarray:
    """The byte offset of each element of some axes, in row-major order."""
    build = small_offsets if math.prod(view.shape[axes]) <= 4096 else build_offsets
    return build(merged(view.shape[axes], view.strides[axes]), view.dtype.itemsize)


def batch_table(a: View, b: View, c: View, axes: slice) -> np.ndarray:
    return np.array([offsets(view, axes) for view in (a, b, c)]).T.copy()


def is_consecutive(view: View, axes: slice, lanes: int) -> bool:
    """Whether these axes are consecutive in memory within each group of `lanes`."""
    runs = merged(view.shape[axes], view.strides[axes])
    return bool(runs) and runs[-1][1] == 1 and (len(runs) == 1 or runs[-1][0] % lanes == 0)
