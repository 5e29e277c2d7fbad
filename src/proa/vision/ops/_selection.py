"""Choosing among boxes. How many remain depends on their values, so these read their inputs and work in NumPy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from proa._engine.core.primitives import sorting
from proa._engine.core.tensor import Tensor, from_array, read
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.boxes import areas, check_shape, floats_of
from proa._lib.ops.suppression import as_counts, best_first, proposed, survivors


def nms(
    boxes: Tensor,
    iou_threshold: float = 0.3,
    scores: Tensor | None = None,
    category_idxs: Tensor | None = None,
    categories: Sequence[int] | None = None,
    top_k: int | None = None,
) -> Tensor:
    """The indices, best first, of the `boxes` [R, 4] that no better one of the same category overlaps too much.

    Without `scores`, earlier boxes are better. Only `categories` are considered, and `top_k` limits the result.
    """
    check_shape("nms", "boxes", boxes, "R", 4)
    corners, count = floats_of(boxes), boxes.shape[0]
    if any(each is not None and each.size != count for each in (scores, category_idxs)):
        raise ShapeError(f"nms: scores and category_idxs must have one entry for each of the {count} boxes.")
    order = np.arange(count) if scores is None else best_first(read(scores).astype(float).ravel())
    if category_idxs is None:
        return from_array(order[survivors(corners[order], iou_threshold)][:top_k])
    if categories is None:
        raise ValueError("nms: category_idxs needs categories, the list of the ids to consider.")
    labels, is_kept = read(category_idxs).ravel()[order], np.zeros(count, bool)
    for category in categories:
        members = np.flatnonzero(labels == int(category))
        is_kept[members[survivors(corners[order[members]], iou_threshold)]] = True
    return from_array(order[is_kept][:top_k])


def _decays(boxes: np.ndarray, margin: int, sigma: float | None) -> np.ndarray:
    area = areas(boxes, margin)
    overlaps = np.tril(sorting.overlaps(boxes[:, None], boxes, margin, area[:, None] + area), -1)
    worst = overlaps.max(1, initial=0)
    with np.errstate(all="ignore"):
        factors = (1 - overlaps) / (1 - worst) if sigma is None else np.exp((worst**2 - overlaps**2) * sigma)
    return np.fmin.reduce(factors, 1, initial=1)


def matrix_nms(
    bboxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
    return_index: bool = False,
    return_rois_num: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Lower the `scores` [N, classes, M] of `bboxes` [N, M, 4] by their overlap with better ones (Wang et al., 2020).

    Gives rows of (label, score, box), how many each image has, and their indices among all N * M boxes.
    """
    check_shape("matrix_nms", "bboxes", bboxes, "N", "M", 4)
    check_shape("matrix_nms", "scores", scores, bboxes.shape[0], "classes", bboxes.shape[1])
    sigma, nothing = gaussian_sigma if use_gaussian else None, np.zeros((0, 7))
    found = []
    for image, (boxes, classes) in enumerate(zip(floats_of(bboxes), floats_of(scores))):
        parts = [nothing]
        for label, values in enumerate(classes):
            if label != background_label and (index := np.flatnonzero(values > score_threshold)).size:
                index = index[best_first(values[index], nms_top_k)]
                decayed = values[index] * _decays(boxes[index], int(not normalized), sigma)
                columns = np.full(index.size, label), decayed, boxes[index], index + image * len(boxes)
                parts.append(np.column_stack(columns)[decayed > post_threshold])
        rows = np.concatenate(parts)
        found.append(rows[best_first(rows[:, 1], keep_top_k)])
    rows = np.concatenate([nothing, *found])
    counts = as_counts([len(each) for each in found]) if return_rois_num else None
    return from_array(rows[:, :6].astype(bboxes.dtype.numpy)), counts, as_counts(rows[:, 6:]) if return_index else None


def generate_proposals(
    scores: Tensor,
    bbox_deltas: Tensor,
    img_size: Tensor,
    anchors: Tensor,
    variances: Tensor,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    pixel_offset: bool = False,
    return_rois_num: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Faster R-CNN's proposals: the best `anchors` [H, W, A, 4], moved by `bbox_deltas`, clipped and thinned by NMS.

    Gives boxes [R, 4], their scores [R, 1], and how many each image has. An image with none gets one of zeros.
    """
    check_shape("generate_proposals", "scores", scores, "N", "A", "H", "W")
    batch, count, height, width = scores.shape
    check_shape("generate_proposals", "bbox_deltas", bbox_deltas, batch, 4 * count, height, width)
    total, margin = count * height * width, int(pixel_offset)
    if anchors.size != 4 * total or variances.size != 4 * total or img_size.shape[:1] != [batch]:
        raise ShapeError(
            f"generate_proposals: scores {scores.shape} need {total} anchors and variances and {batch} image sizes, "
            f"got {anchors.shape}, {variances.shape} and {img_size.shape}."
        )
    priors, spreads = floats_of(anchors).reshape(-1, 4), floats_of(variances).reshape(-1, 4)
    found = []
    for values, deltas, image in zip(floats_of(scores), floats_of(bbox_deltas), read(img_size)):
        values, deltas = np.moveaxis(values, 0, -1).ravel(), np.moveaxis(deltas, 0, -1).reshape(-1, 4)
        best, image = best_first(values, pre_nms_top_n or -1), image[1::-1].astype(values.dtype)
        boxes = proposed(priors[best], deltas[best] * spreads[best], image, margin)
        size = boxes[:, 2:] - boxes[:, :2] + margin
        rows = np.column_stack([boxes, values[best]])[(size >= max(min_size, 1)).all(1)]
        if nms_thresh > 0:
            rows = rows[survivors(rows[:, :4], nms_thresh, margin, eta, post_nms_top_n or -1)]
        found.append(rows if len(rows) else np.zeros((1, 5)))
    rows = np.concatenate([np.zeros((0, 5)), *found]).astype(scores.dtype.numpy)
    counts = as_counts([len(each) for each in found]) if return_rois_num else None
    return from_array(rows[:, :4]), from_array(rows[:, 4:]), counts


def distribute_fpn_proposals(
    fpn_rois: Tensor,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: float,
    pixel_offset: bool = False,
    rois_num: Tensor | None = None,
    name: str | None = None,
) -> tuple[list[Tensor], Tensor, list[Tensor] | None]:
    """Sort boxes [R, 4] into a pyramid's levels by size, with a side of `refer_scale` at `refer_level`.

    Gives each level's boxes, the index [R, 1] that restores their order once joined, and each level's `rois_num`.
    """
    check_shape("distribute_fpn_proposals", "fpn_rois", fpn_rois, "R", 4)
    if max_level < min_level:
        raise ValueError(f"distribute_fpn_proposals: max_level {max_level} is below min_level {min_level}.")
    sides = np.sqrt(areas(floats_of(fpn_rois), int(pixel_offset)))
    levels = np.floor(np.log2(sides / refer_scale + 1e-6) + refer_level)
    levels = np.fmin(np.fmax(levels, min_level), max_level)
    members = [np.flatnonzero(levels == level) for level in range(min_level, max_level + 1)]
    boxes, restore = read(fpn_rois), as_counts(np.argsort(np.concatenate(members))[:, None])
    rois = [from_array(boxes[each]) for each in members]
    if rois_num is None:
        return rois, restore, None
    ends = np.cumsum([0, *read(rois_num).ravel()])
    if ends[-1] != len(boxes):
        raise ShapeError(f"distribute_fpn_proposals: rois_num counts {ends[-1]} boxes, but there are {len(boxes)}.")
    return rois, restore, [as_counts(np.diff(np.searchsorted(each, ends))) for each in members]
