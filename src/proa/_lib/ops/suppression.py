"""Picks boxes, and suppresses those that overlap. It runs in NumPy."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from proa._engine.core.autocast import casting
from proa._engine.core.primitives import sorting
from proa._engine.core.tensor import Tensor, from_array, read, scalar
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.boxes import areas, check_shape, floats_of

_MOST_GROWTH = math.log(1000 / 16)


def best_first(scores: np.ndarray, most: int = -1) -> np.ndarray:
    return np.argsort(-scores, kind="stable")[: None if most < 0 else most]


def survivors(boxes: np.ndarray, threshold: float, margin: int = 0, eta: float = 1, most: int = -1) -> np.ndarray:
    """The boxes that overlap no earlier survivor by more than `threshold`, which `eta` lowers until it passes 0.5."""
    if len(boxes) < 2:
        return np.arange(len(boxes) if most else 0)
    settings = scalar(threshold, dtypes.float64), scalar(eta, dtypes.float64), scalar(most, dtypes.int64)
    with casting(None):
        is_kept = sorting.survivors(
            from_array(np.column_stack([boxes, areas(boxes, margin)])), *settings, margin=int(margin)
        )
    return np.flatnonzero(read(is_kept))


def proposed(anchors: np.ndarray, deltas: np.ndarray, image: np.ndarray, margin: int) -> np.ndarray:
    size = anchors[:, 2:] - anchors[:, :2] + margin
    centre = anchors[:, :2] + size / 2 + deltas[:, :2] * size
    half = np.exp(np.minimum(deltas[:, 2:], _MOST_GROWTH)) * size / 2
    return np.maximum(np.minimum(np.hstack([centre - half, centre + half - margin]), np.tile(image, 2) - margin), 0)


Image = tuple[np.ndarray, np.ndarray, np.ndarray]  # boxes [classes, M, 4], scores [classes, M], and their indices


def _images(bboxes: Tensor, scores: Tensor, rois_num: Tensor | None) -> list[Image]:
    check_shape("multiclass_nms3", "bboxes", bboxes, "N", "M", 4)
    boxes, values, (outer, inner, _) = floats_of(bboxes), floats_of(scores), bboxes.shape
    places = np.arange(outer * inner).reshape(outer, inner)
    if scores.ndim != 2:
        check_shape("multiclass_nms3", "scores", scores, outer, "classes", inner)
        return [
            (np.broadcast_to(shared, (*own.shape, 4)), own, np.broadcast_to(place, own.shape))
            for shared, own, place in zip(boxes, values, places)
        ]
    check_shape("multiclass_nms3", "scores", scores, outer, inner)
    ends = np.cumsum([0, *([outer] if rois_num is None else read(rois_num).ravel())])
    if ends[-1] != outer:
        raise ShapeError(f"multiclass_nms3: rois_num counts {ends[-1]} boxes, but there are {outer}.")
    return [(boxes[rows].swapaxes(0, 1), values[rows].T, places[rows].T) for rows in map(slice, ends, ends[1:])]


def multiclass_nms3(
    bboxes: Tensor,
    scores: Tensor,
    rois_num: Tensor | None,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """NMS within each class, of `bboxes` [N, M, 4] with `scores` [N, classes, M], or [R, classes, 4] with [R, classes].

    Gives rows of (label, score, box) by image and label, their indices among all boxes, and how many each image has.
    """
    nothing, found = np.zeros((0, 7)), []
    for boxes, values, places in _images(bboxes, scores, rois_num):
        parts = [nothing]
        for label, own in enumerate(values):
            if label != background_label and (index := np.flatnonzero(own > score_threshold)).size:
                index = index[best_first(own[index], nms_top_k)]
                index = index[survivors(boxes[label, index], nms_threshold, int(not normalized), nms_eta, keep_top_k)]
                columns = np.full(index.size, label), own[index], boxes[label, index], places[label, index]
                parts.append(np.column_stack(columns))
        rows = np.concatenate(parts)
        rows = rows[np.sort(best_first(rows[:, 1], keep_top_k))]
        found.append(rows[np.lexsort((rows[:, 6], rows[:, 0]))] if scores.ndim == 2 else rows)
    rows = np.concatenate([nothing, *found])
    return from_array(rows[:, :6].astype(bboxes.dtype.numpy)), as_counts(rows[:, 6:]), as_counts(list(map(len, found)))


def as_counts(numbers: Sequence[int] | np.ndarray) -> Tensor:
    return from_array(np.array(numbers, np.int32))
