"""Primitives that put elements in order, and choose among boxes."""

from __future__ import annotations

import numpy as np

from proa._engine.core.primitive import Primitive
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec


class Argsort(Primitive):
    """The stable order along `axis`, in which NaN is largest; or only its first `count` positions."""

    def infer(self, x: Spec, *, axis: int, descending: bool, count: int | None) -> Spec:
        shape = list(x.shape)
        assert count is None or 0 <= count <= shape[axis]
        shape[axis] = shape[axis] if count is None else count
        return Spec(shape, dtypes.int64)

    def reference(self, x: np.ndarray, *, axis: int, descending: bool, count: int | None) -> np.ndarray:
        if descending:  # Reversing before and after keeps equal elements in their order.
            order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)
        else:
            order = np.argsort(x, axis, kind="stable")
        return order[(slice(None),) * axis + (slice(count),)]


def overlaps(a: np.ndarray, b: np.ndarray, margin: int, summed_areas: np.ndarray) -> np.ndarray:
    """The intersection over the union of boxes that broadcast against each other."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    shared = np.where((width < 0) | (height < 0), 0, (width + margin) * (height + margin))
    return np.divide(shared, summed_areas - shared, out=np.zeros_like(shared), where=shared > 0)


class Survivors(Primitive):
    """Which `boxes` [R, corners and area] overlap no earlier survivor by more than `threshold`, up to `most` of them.

    Each survivor multiplies a threshold above 0.5 by an `eta` below 1. Those three are numbers, of 64 bits.
    """

    def infer(self, boxes: Spec, threshold: Spec, eta: Spec, most: Spec, *, margin: int) -> Spec:
        assert boxes.shape[1:] == (5,) and boxes.dtype in (dtypes.float32, dtypes.float64)
        return Spec(boxes.shape[:1], dtypes.bool_)

    def reference(self, boxes: np.ndarray, *numbers: np.ndarray, margin: int) -> np.ndarray:
        threshold, eta, most = (number.item() for number in numbers)
        worst, kept = np.zeros(len(boxes), boxes.dtype), list[int]()
        for index, box in enumerate(boxes):
            if len(kept) != most and (not kept or worst[index] <= boxes.dtype.type(threshold)):
                kept.append(index)
                later = slice(index + 1, None)
                worst[later] = np.maximum(worst[later], overlaps(box, boxes[later], margin, box[4] + boxes[later, 4]))
                threshold *= eta if eta < 1 and threshold > 0.5 else 1
        return np.isin(np.arange(len(boxes)), kept)


argsort = Argsort("argsort")
survivors = Survivors("survivors")
