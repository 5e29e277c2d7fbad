"""The last step of most detectors, which Paddle offers only as an internal operator. It works in NumPy."""

from __future__ import annotations

import numpy as np

from proa._core.tensor import Tensor, from_array, read
from proa._ir.errors import ShapeError
from proa.vision.ops._selection import _best_first, _counts, survivors
from proa.vision.ops._support import check_shape, floats_of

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
                index = index[_best_first(own[index], nms_top_k)]
                index = index[survivors(boxes[label, index], nms_threshold, int(not normalized), nms_eta, keep_top_k)]
                columns = np.full(index.size, label), own[index], boxes[label, index], places[label, index]
                parts.append(np.column_stack(columns))
        rows = np.concatenate(parts)
        rows = rows[np.sort(_best_first(rows[:, 1], keep_top_k))]
        found.append(rows[np.lexsort((rows[:, 6], rows[:, 0]))] if scores.ndim == 2 else rows)
    rows = np.concatenate([nothing, *found])
    return from_array(rows[:, :6].astype(bboxes.dtype.numpy)), _counts(rows[:, 6:]), _counts(list(map(len, found)))
