"""A search within rectangles of images."""

from __future__ import annotations

import numpy as np

from proa._engine.core.primitive import Primitive
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec


class RegionArgmax(Primitive):
    """For x [rows, W, C] and `bounds` [R, 4] (top, bottom, left, right), the flat position [R, C] of each maximum.

    The first of equal ones wins, and an empty region gives -1. It runs in NumPy.
    """

    def infer(self, x: Spec, bounds: Spec) -> Spec:
        assert x.ndim == 3 and bounds.dtype is dtypes.int64
        return Spec((bounds.shape[0], x.shape[2]), dtypes.int64)

    def reference(self, x: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        _, width, channels = x.shape
        result, channel = np.full((len(bounds), channels), -1), np.arange(channels)
        for found, (top, bottom, left, right) in zip(result, np.maximum(bounds, 0).tolist()):
            if (region := x[top:bottom, left:right]).size:
                row, column = np.divmod(region.reshape(-1, channels).argmax(0), region.shape[1])
                found[:] = ((top + row) * width + left + column) * channels + channel
        return result


region_argmax = RegionArgmax("region_argmax")
