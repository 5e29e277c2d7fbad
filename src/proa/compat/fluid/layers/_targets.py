"""What the stages of R-CNNs and RetinaNet are trained towards. The choices are made in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from proa._engine.core.primitives.lookup import take
from proa._engine.core.tensor import Tensor, from_array
from proa._engine.ir.errors import ShapeError
from proa._lib.programs.op import op
from proa._lib.programs.ragged import sequences
from proa._lib.programs.results import Result, declares, detached
from proa.compat.fluid.layers._by_image import by_image, deltas, joined, overlaps
from proa.compat.fluid.layers._support import numpy_generator

__all__ = ["rpn_target_assign", "retinanet_target_assign", "generate_proposal_labels", "generate_mask_labels"]

_TIE = 1e-5  # between overlaps


def _sample(is_candidate: np.ndarray, most: int | None, generator: np.random.Generator | None) -> np.ndarray:
    """At most so many of the candidates: random ones, or without a generator the first."""
    found = np.flatnonzero(is_candidate)
    if generator is None or most is None or len(found) <= most:
        return found[:most]
    return np.sort(generator.choice(found, most, replace=False))


def _anchor_targets(
    anchors: np.ndarray, boxes: np.ndarray, classes: np.ndarray, thresholds: tuple[float, float],
    quotas: tuple[int, int] | None = None, generator: np.random.Generator | None = None,
) -> list[np.ndarray]:  # fmt: skip
    """The anchors to classify and those to move, then the labels, the deltas and their weights."""
    overlap = overlaps(anchors, boxes, 1)
    best, nearest = overlap.max(1, initial=0), overlap.argmax(1) if len(boxes) else np.zeros(len(anchors), int)
    is_best_of_a_box = (abs(overlap - overlap.max(0, initial=0)) < _TIE).any(1)
    chosen = _sample(is_best_of_a_box | (best >= thresholds[0]), quotas and quotas[0], generator)
    negative = _sample(best < thresholds[1], quotas and quotas[1] - len(chosen), generator)
    # An anchor that is both counts as negative, and leaves a row of weight 0 among those to move.
    positive = np.setdiff1d(chosen, negative)
    moved = np.concatenate([np.repeat(chosen[:1], len(chosen) - len(positive)), positive])
    labels = np.concatenate([classes.ravel()[nearest[positive]], np.zeros(len(negative))])[:, None]
    weights = np.repeat(np.arange(len(moved))[:, None] >= len(moved) - len(positive), 4, 1)
    return [np.concatenate([positive, negative]), moved, labels, deltas(anchors[moved], boxes[nearest[moved]]), weights]


def _gathered(found: list[list[np.ndarray]], logits: Tensor, classes: int, offsets: Tensor, count: int) -> list[Tensor]:
    if offsets.size != len(found) * count * 4 or logits.size != len(found) * count * classes:
        raise ShapeError(f"The predictions {offsets.shape} and {logits.shape} do not fit {count} anchors per image.")
    scored, moved, labels, codes, weights = zip(*found)
    predictions = [
        take(
            x.reshape([-1, width]), from_array(np.concatenate([i * count + own for i, own in enumerate(rows)])), axis=0
        )
        for x, width, rows in ((logits, classes, scored), (offsets, 4, moved))
    ]
    return [*predictions, joined(labels, np.int32), joined(codes, offsets.dtype), joined(weights, offsets.dtype)]


def _for_anchors(given: Any) -> Any:
    dtype, classes = given.bbox_pred.dtype, getattr(given, "num_classes", None)
    made = [Result([-1, width], dtype) for width in (classes or 1, 4)]
    made += [detached([-1, 1], "int32", 1), detached([-1, 4], dtype, 1), detached([-1, 4], dtype, 1)]
    return (*made, detached([-1, 1], "int32", 1)) if classes else tuple(made)


@op
@declares(_for_anchors, draws=1)
def rpn_target_assign(
    bbox_pred: Tensor, cls_logits: Tensor, anchor_box: Tensor, anchor_var: Tensor, gt_boxes: Tensor, is_crowd: Tensor,
    im_info: Tensor, rpn_batch_size_per_im: int = 256, rpn_straddle_thresh: float = 0.0, rpn_fg_fraction: float = 0.5,
    rpn_positive_overlap: float = 0.7, rpn_negative_overlap: float = 0.3, use_random: bool = True,
) -> tuple[Tensor, ...]:  # fmt: skip
    """The logits and offsets of a sample of the anchors, then their labels, wanted offsets and weights."""
    anchors, infos, generator, found = anchor_box.numpy(), im_info.numpy(), numpy_generator(), []
    rules = (
        (rpn_positive_overlap, rpn_negative_overlap),
        (int(rpn_fg_fraction * rpn_batch_size_per_im), rpn_batch_size_per_im),
    )
    for (boxes, crowd), info in zip(by_image("rpn_target_assign", len(infos), gt_boxes, is_crowd), infos):
        slack = rpn_straddle_thresh if rpn_straddle_thresh >= 0 else np.inf
        inside = np.flatnonzero(((anchors[:, :2] >= -slack) & (anchors[:, 2:] < info[1::-1] + slack)).all(1))
        boxes = boxes[crowd.ravel() == 0] * info[2]
        made = _anchor_targets(anchors[inside], boxes, np.ones(len(boxes)), *rules, generator if use_random else None)
        found.append([inside[made[0]], inside[made[1]], *made[2:]])
    return tuple(_gathered(found, cls_logits, 1, bbox_pred, len(anchors)))


@op
@declares(_for_anchors)
def retinanet_target_assign(
    bbox_pred: Tensor, cls_logits: Tensor, anchor_box: Tensor, anchor_var: Tensor, gt_boxes: Tensor, gt_labels: Tensor,
    is_crowd: Tensor, im_info: Tensor, num_classes: int = 1, positive_overlap: float = 0.5,
    negative_overlap: float = 0.4,
) -> tuple[Tensor, ...]:  # fmt: skip
    """As `rpn_target_assign`, with all anchors and with classes; last comes each image's count of positives, plus 1."""
    anchors, infos, found = anchor_box.numpy(), im_info.numpy(), []
    truths = by_image("retinanet_target_assign", len(infos), gt_boxes, gt_labels, is_crowd)
    for (boxes, classes, crowd), info in zip(truths, infos):
        own = crowd.ravel() == 0
        found.append(_anchor_targets(anchors, boxes[own] * info[2], classes[own], (positive_overlap, negative_overlap)))
    counts = joined([np.array([[len(made[1]) + 1]]) for made in found], np.int32)
    return (*_gathered(found, cls_logits, num_classes, bbox_pred, len(anchors)), counts)


def _for_proposals(given: Any) -> Any:
    if given.class_nums is None:
        raise ValueError("generate_proposal_labels: give class_nums.")
    dtype = given.rpn_rois.dtype
    by_class = [detached([-1, 4 * given.class_nums], dtype, 1) for _ in range(3)]
    return detached([-1, 4], dtype, 1), detached([-1, 1], "int32", 1), *by_class


@op
@declares(_for_proposals, draws=1)
def generate_proposal_labels(
    rpn_rois: Tensor, gt_classes: Tensor, is_crowd: Tensor, gt_boxes: Tensor, im_info: Tensor,
    batch_size_per_im: int = 256, fg_fraction: float = 0.25, fg_thresh: float = 0.25, bg_thresh_hi: float = 0.5,
    bg_thresh_lo: float = 0.0, bbox_reg_weights: Sequence[float] = (0.1, 0.1, 0.2, 0.2), class_nums: Any = None,
    use_random: bool = True, is_cls_agnostic: bool = False, is_cascade_rcnn: bool = False,
) -> tuple[Tensor, ...]:  # fmt: skip
    """A sample of the true boxes and the proposals, their labels, and by class their deltas and two equal weights.

    In a cascade the proposals already begin with the true boxes, and all are kept.
    """
    infos, generator, found = im_info.numpy(), numpy_generator(), []
    truths = by_image("generate_proposal_labels", len(infos), rpn_rois, gt_classes, is_crowd, gt_boxes)
    for (rois, classes, crowd, true), info in zip(truths, infos):
        known = rois[: len(true)] if is_cascade_rcnn else true
        boxes = np.concatenate([known, rois[len(true) if is_cascade_rcnn else 0 :] / info[2]])
        overlap = overlaps(boxes, true, 1)
        best = overlap.max(1, initial=0)
        best[np.flatnonzero(crowd.ravel()[: len(boxes)])] = -1
        if is_cascade_rcnn:
            best[(boxes[:, 2:] - boxes[:, :2] + 1 <= 0).any(1)] = -1
        source, is_object = generator if use_random else None, best >= fg_thresh
        positive = _sample(is_object, None if is_cascade_rcnn else int(batch_size_per_im * fg_fraction), source)
        is_background = ~is_object & (best >= bg_thresh_lo) & (best < bg_thresh_hi)
        negative = _sample(is_background, None if is_cascade_rcnn else batch_size_per_im - len(positive), source)
        nearest = (best[positive, None] - overlap[positive] < _TIE).argmax(1) if len(true) else positive
        labels = np.concatenate([classes.ravel()[nearest], np.zeros(len(negative), int)])
        (codes, weights), rows = np.zeros((2, len(labels), class_nums, 4)), np.flatnonzero(labels > 0)
        places = rows, 1 if is_cls_agnostic else labels[rows]
        codes[places], weights[places] = deltas(boxes[positive], true[nearest])[rows] / bbox_reg_weights, 1
        by_class = [each.reshape(len(labels), 4 * class_nums) for each in (codes, weights, weights)]
        found.append([boxes[np.concatenate([positive, negative])] * info[2], labels[:, None], *by_class])
    return tuple(joined(parts, np.int32 if i == 1 else rpn_rois.dtype) for i, parts in enumerate(zip(*found)))


def _filled(corners: np.ndarray, side: int, fine: int = 5) -> np.ndarray:
    """The pixels inside a polygon, by COCO's rule: its outline is traced on a finer grid, and columns are filled."""
    corners, outline = (corners * fine + 0.5).astype(int), []
    for start, stop in zip(corners, np.roll(corners, -1, 0)):
        major = int(abs(stop - start)[1] > abs(stop - start)[0])
        way, length = -1 if start[major] > stop[major] else 1, abs(stop - start)[major]
        start, stop = (start, stop)[::way]
        points = (start + np.arange(length + 1)[:, None] * ((stop - start) / max(length, 1)) + 0.5).astype(int)
        points[:, major] = start[major] + np.arange(length + 1)
        outline.append(points[::way])
    (x, y), (next_x, next_y) = np.concatenate(outline)[:-1].T, np.concatenate(outline)[1:].T
    column, rest = np.divmod(np.where(next_x < x, next_x, next_x - 1) - fine // 2, fine)
    row = np.ceil(np.clip((np.minimum(y, next_y) + 0.5) / fine - 0.5, 0, side)).astype(int)
    crossings = (column * side + row)[(x != next_x) & (rest == 0) & (column >= 0) & (column < side)]
    return np.bincount(crossings, minlength=side * side + 1).cumsum()[:-1].reshape(side, side).T % 2 == 1


def _for_masks(given: Any) -> Any:
    width = given.num_classes * given.resolution**2
    return detached([-1, 4], given.rois.dtype, 1), detached([-1, 1], "int32", 1), detached([-1, width], "int32", 1)


@op
@declares(_for_masks)
def generate_mask_labels(
    im_info: Tensor, gt_classes: Tensor, is_crowd: Tensor, gt_segms: Tensor, rois: Tensor, labels_int32: Tensor,
    num_classes: int, resolution: int,
) -> tuple[Tensor, ...]:  # fmt: skip
    """The boxes that hold objects, their places among `rois`, and their masks by class, where -1 is to be ignored.

    The levels of `gt_segms` are images, objects and polygons. An image without objects gets one ignored box.
    """
    firsts, objects, ends = sequences("generate_mask_labels", gt_segms).lod.levels
    polygons, infos, found = np.split(gt_segms.numpy(), ends[1:-1]), im_info.numpy(), []
    truths = by_image("generate_mask_labels", len(infos), gt_classes, is_crowd, rois, labels_int32)
    for (classes, crowd, boxes, labels), info, first in zip(truths, infos, firsts):
        shapes = [polygons[objects[i] : objects[i + 1]] for i in first + np.flatnonzero((classes > 0) & (crowd == 0))]
        bounds = np.array([[*np.vstack(shape).min(0), *np.vstack(shape).max(0)] for shape in shapes]).reshape(-1, 4)
        positive = np.flatnonzero(labels > 0)
        kept = positive if len(positive) else np.flatnonzero(labels == 0)[:1]
        masks = np.full((len(kept), num_classes, resolution, resolution), -1, np.int32)
        for mask, label, box in zip(masks, labels.ravel()[positive], boxes[positive] / info[2]):
            shape, size = shapes[overlaps(box[None], bounds, 1).argmax()], np.maximum(box[2:] - box[:2], 1)
            mask[label] = np.any([_filled((part - box[:2]) * resolution / size, resolution) for part in shape], 0)
        found.append([boxes[kept], kept[:, None], masks.reshape(len(kept), num_classes * resolution**2)])
    return tuple(joined(parts, np.int32 if i else rois.dtype) for i, parts in enumerate(zip(*found)))
