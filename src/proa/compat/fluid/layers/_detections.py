"""Choosing among boxes by their scores. These read their inputs and work in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor, from_array
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.boxes import check_shape
from proa._lib.ops.suppression import best_first, multiclass_nms3, proposed, survivors
from proa._lib.programs.op import op
from proa._lib.programs.ragged import LoD, with_lod
from proa._lib.programs.results import declares, detached
from proa._lib.unsupported import unsupported
from proa.compat.fluid.layers._activations import softmax
from proa.compat.fluid.layers._boxes import box_coder
from proa.compat.fluid.layers._by_image import by_image, counts_of, joined, last_pixel
from proa.compat.fluid.layers._shapes import transpose
from proa.compat.fluid.layers._support import integers
from proa.vision import ops

__all__ = [
    "multiclass_nms", "matrix_nms", "detection_output", "retinanet_detection_output", "generate_proposals",
    "distribute_fpn_proposals", "collect_fpn_proposals", "locality_aware_nms",
]  # fmt: skip

locality_aware_nms = unsupported("paddle.fluid.layers.locality_aware_nms", "the overlap of polygons is not built.")


def _detected(given: Any) -> Any:
    """As in 1.8, the declared number of rows is that of the candidates, and not of those that remain."""
    rows = given.bboxes.shape[1] if given.scores.ndim == 3 else -1
    found = detached([rows, given.bboxes.shape[2] + 2], given.bboxes.dtype, 1)
    return (found, detached([rows, 1], "int32", 1)) if given.return_index else found


@op
@declares(_detected)
def multiclass_nms2(
    bboxes: Tensor, scores: Tensor, score_threshold: float, nms_top_k: int, keep_top_k: int, nms_threshold: float = 0.3,
    normalized: bool = True, nms_eta: float = 1.0, background_label: int = 0, return_index: bool = False,
    name: str | None = None,
) -> Any:  # fmt: skip
    """`multiclass_nms`, and with `return_index` the place of each detection among all boxes."""
    rules = score_threshold, nms_top_k, keep_top_k, nms_threshold, normalized, nms_eta, background_label
    rows, index, counts = multiclass_nms3(bboxes, scores, from_array(np.array(counts_of(bboxes))), *rules)
    lod = LoD.of_lengths([integers(counts)])
    if return_index:
        return with_lod(rows, lod), with_lod(index, lod)
    return with_lod(rows, lod) if lod.rows else joined([np.array([[-1]])], rows.dtype)


def multiclass_nms(
    bboxes: Tensor, scores: Tensor, score_threshold: float, nms_top_k: int, keep_top_k: int, nms_threshold: float = 0.3,
    normalized: bool = True, nms_eta: float = 1.0, background_label: int = 0, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Rows of (label, score, box) by image, after NMS within each class; [[-1]] if no image has any.

    It takes `bboxes` [N, M, 4] with `scores` [N, classes, M], or [R, classes, 4] with [R, classes] and a LoD.
    """
    limits = score_threshold, nms_top_k, keep_top_k
    return multiclass_nms2(bboxes, scores, *limits, nms_threshold, normalized, nms_eta, background_label)


@op
@declares(_detected)
def matrix_nms(
    bboxes: Tensor, scores: Tensor, score_threshold: float, post_threshold: float, nms_top_k: int, keep_top_k: int,
    use_gaussian: bool = False, gaussian_sigma: float = 2.0, background_label: int = 0, normalized: bool = True,
    return_index: bool = False, name: str | None = None,
) -> Any:  # fmt: skip
    """As `multiclass_nms`, but overlaps lower the scores, and those above `post_threshold` remain."""
    limits, decay = (score_threshold, post_threshold, nms_top_k, keep_top_k), (use_gaussian, gaussian_sigma)
    made: Any = ops.matrix_nms(bboxes, scores, *limits, *decay, background_label, normalized, True)
    rows, counts, index = made
    lod = LoD.of_lengths([integers(counts)])
    return (with_lod(rows, lod), with_lod(index, lod)) if return_index else with_lod(rows, lod)


def detection_output(
    loc: Tensor, scores: Tensor, prior_box: Tensor, prior_box_var: Tensor, background_label: int = 0,
    nms_threshold: float = 0.3, nms_top_k: int = 400, keep_top_k: int = 200, score_threshold: float = 0.01,
    nms_eta: float = 1.0, return_index: bool = False,
) -> Any:  # fmt: skip
    """SSD's detections: `multiclass_nms` of the decoded offsets [N, M, 4] and the softmax of [N, M, classes]."""
    boxes, chances = box_coder(prior_box, prior_box_var, loc, "decode_center_size"), softmax(scores)
    rules = score_threshold, nms_top_k, keep_top_k, nms_threshold, True, nms_eta, background_label
    return multiclass_nms2(boxes, transpose(chances, [0, 2, 1]), *rules, return_index)


@op
@declares(lambda given: detached([given.bboxes[0].shape[1], 6], given.bboxes[0].dtype, 1))
def retinanet_detection_output(
    bboxes: Sequence[Tensor], scores: Sequence[Tensor], anchors: Sequence[Tensor], im_info: Tensor,
    score_threshold: float = 0.05, nms_top_k: int = 1000, keep_top_k: int = 100, nms_threshold: float = 0.3,
    nms_eta: float = 1.0,
) -> Tensor:  # fmt: skip
    """Rows of (label from 1, score, box) by image, best first, from the offsets and scores of a pyramid's levels."""
    levels, found = [[each.numpy() for each in level] for level in zip(bboxes, scores, anchors, strict=True)], []
    for image, info in enumerate(im_info.numpy()):
        parts = []
        for number, (codes, values, priors) in enumerate(levels, 1):
            flat = values[image].ravel()
            best = np.flatnonzero(flat > (score_threshold if number < len(levels) else 0))
            best = best[best_first(flat[best], nms_top_k)]
            place, label = np.divmod(best, values.shape[-1])
            boxes = proposed(priors[place], codes[image, place], np.full(2, np.inf), 1) / info[2]
            parts.append(np.column_stack([label + 1, flat[best], np.minimum(boxes, last_pixel(info))]))
        rows = np.concatenate(parts)
        rows = rows[best_first(rows[:, 1])]
        classes = [rows[rows[:, 0] == label] for label in np.unique(rows[:, 0])]
        rows = np.concatenate([rows[:0], *(own[survivors(own[:, 2:], nms_threshold, 1, nms_eta)] for own in classes)])
        found.append(rows[best_first(rows[:, 1], keep_top_k)])
    return joined(found, bboxes[0].dtype)


def _proposals(given: Any) -> Any:
    made = [detached([-1, width], given.scores.dtype, 1) for width in (4, 1)]
    return (*made, detached([-1], "int64")) if given.return_rois_num else tuple(made)


@op
@declares(_proposals)
def generate_proposals(
    scores: Tensor, bbox_deltas: Tensor, im_info: Tensor, anchors: Tensor, variances: Tensor, pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000, nms_thresh: float = 0.5, min_size: float = 0.1, eta: float = 1.0,
    name: str | None = None, return_rois_num: bool = False,
) -> tuple[Tensor, ...]:  # fmt: skip
    """Faster R-CNN's proposals and their scores by image, and perhaps where each image's end.

    `min_size` is measured in the original image. An image with no proposal gets one of zeros.
    """
    check_shape("generate_proposals", "im_info", im_info, scores.shape[0], 3)
    priors, spreads, found = anchors.numpy().reshape(-1, 4), variances.numpy().reshape(-1, 4), []
    for values, codes, info in zip(scores.numpy(), bbox_deltas.numpy(), im_info.numpy(), strict=True):
        values, codes = np.moveaxis(values, 0, -1).ravel(), np.moveaxis(codes, 0, -1).reshape(-1, 4)
        if not len(values) == len(codes) == len(priors) == len(spreads):
            raise ShapeError(
                f"generate_proposals: scores {scores.shape} need {len(values)} deltas, anchors, variances."
            )
        best = best_first(values, pre_nms_top_n or -1)
        boxes = proposed(priors[best], codes[best] * spreads[best], info[1::-1], 1)
        is_large = ((boxes[:, 2:] - boxes[:, :2]) / info[2] + 1 >= max(min_size, 1)).all(1)
        rows = np.column_stack([boxes, values[best]])[is_large]
        rows = rows[survivors(rows[:, :4], nms_thresh, 1, eta, post_nms_top_n or -1)] if nms_thresh > 0 else rows
        found.append(rows if len(rows) else np.zeros((1, 5)))
    made = [joined([rows[:, part] for rows in found], scores.dtype) for part in (slice(4), slice(4, 5))]
    return (*made, from_array(np.cumsum(counts_of(made[0])))) if return_rois_num else tuple(made)


def _distributed(given: Any) -> Any:
    levels = range(given.min_level, given.max_level + 1)
    return [detached([-1, 4], given.fpn_rois.dtype, 1) for _ in levels], detached([-1, 1], "int32")


@op
@declares(_distributed)
def distribute_fpn_proposals(
    fpn_rois: Tensor, min_level: int, max_level: int, refer_level: int, refer_scale: float, name: str | None = None
) -> tuple[list[Tensor], Tensor]:
    """The boxes of each level of a pyramid, by their size, and the index that restores their order once joined."""
    pyramid, totals = (min_level, max_level, refer_level, refer_scale), from_array(np.array(counts_of(fpn_rois)))
    levels, restore, counts = ops.distribute_fpn_proposals(fpn_rois, *pyramid, True, totals)
    return [with_lod(rois, LoD.of_lengths([integers(own)])) for rois, own in zip(levels, counts or ())], restore


@op
@declares(lambda given: detached([given.post_nms_top_n, 4], given.multi_rois[0].dtype, 1))
def collect_fpn_proposals(
    multi_rois: Sequence[Tensor], multi_scores: Sequence[Tensor], min_level: int, max_level: int, post_nms_top_n: int,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """The `post_nms_top_n` best boxes of all levels and images together, by image."""
    rois, scores = (given[: max_level - min_level + 1] for given in (multi_rois, multi_scores))
    images = range(len(by_image("collect_fpn_proposals", None, *rois)))
    best = best_first(np.concatenate([level.numpy().ravel() for level in scores]), post_nms_top_n)
    boxes = np.concatenate([level.numpy() for level in rois])[best]
    owners = np.concatenate([np.repeat(images, counts_of(level)) for level in rois])[best]
    return joined([boxes[owners == image] for image in images], rois[0].dtype)
