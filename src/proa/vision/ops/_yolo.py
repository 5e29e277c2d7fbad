"""The head of YOLOv3 (Redmon and Farhadi, 2018): its boxes and its loss."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa._engine.core.primitive import composite, composite_many
from proa._engine.core.primitives.elementwise import (
    abs_,
    astype,
    exp,
    floor,
    log,
    masked,
    maximum,
    minimum,
    sigmoid,
    where,
    widened,
)
from proa._engine.core.primitives.lookup import checked, scatter, take
from proa._engine.core.primitives.movement import concat, moveaxis, positions, reshaped, split
from proa._engine.core.primitives.reduction import max_, min_, sum_
from proa._engine.core.tensor import Tensor, filled, scalar, spec_of
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.ops.boxes import check_shape
from proa._lib.ops.support import frozen
from proa.nn.functional import binary_cross_entropy_with_logits


def _constant(numbers: Sequence[float], dtype: dtypes.DType, *shape: int) -> Tensor:
    return reshaped(concat(*[filled(Spec((1,), dtype), number) for number in numbers], axis=0), shape)


def _check_anchors(name: str, anchors: Any) -> None:
    if not isinstance(anchors, tuple) or not anchors or len(anchors) % 2:
        raise ShapeError(f"{name}: anchors must be widths and heights in turn, got {anchors}.")


def _by_anchor(x: Tensor, anchors: int) -> Tensor:
    """[N, anchors * K, H, W] as [N, anchors, H, W, K]."""
    return moveaxis(reshaped(x, [x.shape[0], anchors, x.shape[1] // anchors, *x.shape[2:]]), 2, -1)


def _corners(head: Tensor, anchors: Sequence[float], stride: int, scale: float) -> list[Tensor]:
    """The low and high corners [N, anchors, H, W, 2] of the predicted boxes, as fractions of the image."""
    shift, growth, _ = split.many(head, axis=4, sizes=(2, 2, head.shape[4] - 4))
    cells = _constant(head.shape[3:1:-1], head.dtype, 2)
    row, column = (positions(shift.shape, axis, dtypes.int32) for axis in (2, 3))
    cell = astype(where(positions(shift.shape, 4) == 0, column, row), head.dtype)
    centre = (cell + sigmoid(shift) * scale - (scale - 1) / 2) / cells
    half = exp(growth) * _constant(anchors, head.dtype, len(anchors) // 2, 1, 1, 2) / (cells * (2 * stride))
    return [centre - half, centre + half]


@composite_many
def _yolo_box(x: Tensor, img_size: Tensor, threshold: Tensor, *, options: tuple[Any, ...]) -> list[Tensor]:
    anchors, classes, stride, clips, scale, iou_aware, iou_factor = options
    _check_anchors("yolo_box", anchors)
    count, wide = len(anchors) // 2, widened(x)
    check_shape("yolo_box", "x", x, "N", count * (5 + classes + iou_aware), "H", "W")
    batch, total = x.shape[0], count * x.shape[2] * x.shape[3]
    if img_size.shape != [batch, 2]:
        raise ShapeError(f"yolo_box: img_size must have the shape [{batch}, 2], got {img_size.shape}.")
    if iou_aware:
        quality, wide = split.many(wide, axis=1, sizes=(count, x.shape[1] - count))
    head = _by_anchor(wide, count)
    _, confidence, scores = split.many(head, axis=4, sizes=(4, 1, classes))
    confidence = sigmoid(confidence)
    if iou_aware:
        confidence = confidence ** (1 - iou_factor) * sigmoid(_by_anchor(quality, count)) ** iou_factor
    pixels = split.many(reshaped(astype(img_size, wide.dtype), [batch, 1, 1, 1, 2]), axis=4, sizes=(1, 1))
    size = concat(*pixels[::-1], axis=4)
    low, high = (corner * size for corner in _corners(head, anchors, stride, scale))
    if clips:
        low, high = maximum(low, scalar(0, low.dtype)), minimum(high, size - 1)
    results = concat(low, high, axis=4), confidence * sigmoid(scores)
    is_kept = ~(confidence < threshold)
    return [astype(reshaped(masked(is_kept, y), [batch, total, y.shape[4]]), x.dtype) for y in results]


def yolo_box(
    x: Tensor,
    img_size: Tensor,
    anchors: Sequence[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """The boxes [N, M, 4], in pixels of `img_size` [N, 2], and scores [N, M, class_num] that the head `x` predicts.

    Both are zero where the confidence is below `conf_thresh`.
    """
    options = frozen(anchors), class_num, downsample_ratio, clip_bbox, scale_x_y, bool(iou_aware), iou_aware_factor
    boxes, scores = _yolo_box.many(
        x.detach(), img_size, scalar(conf_thresh, dtypes.accumulator(x.dtype)), options=options
    )
    return boxes, scores


def _area(sides: Tensor) -> Tensor:
    width, height = split.many(sides, axis=sides.ndim - 1, sizes=(1, 1))
    return width * height


def _overlap(shared_sides: Tensor, first_sides: Tensor, second_sides: Tensor) -> Tensor:
    shared = _area(maximum(shared_sides, scalar(0, shared_sides.dtype)))
    return shared / (_area(first_sides) + _area(second_sides) - shared)


def _best_anchor(size: Tensor, priors: Tensor) -> Tensor:
    """For sizes [N, B, 2], the first of `priors` [A, 2] that is most alike."""
    size = reshaped(size, [*size.shape[:2], 1, 2])
    overlaps = _overlap(minimum(size, priors), size, priors)
    is_best = overlaps == max_(overlaps, axes=(2,))
    first = min_(where(is_best, positions(overlaps.shape, 2), scalar(priors.shape[0], dtypes.int64)), axes=(2,))
    return reshaped(first, size.shape[:2])


def _is_ignored(corners: list[Tensor], centre: Tensor, size: Tensor, is_real: Tensor, threshold: float) -> Tensor:
    """For each prediction, flat, whether it overlaps a true box by more than `threshold`."""
    batch, boxes, _ = size.shape
    low, high = (reshaped(corner, [batch, 1, corner.size // max(2 * batch, 1), 2]) for corner in corners)
    centre, size = (reshaped(each, [batch, boxes, 1, 2]) for each in (centre, size))
    overlaps = _overlap(minimum(high, centre + size / 2) - maximum(low, centre - size / 2), high - low, size)
    hits = sum_(astype((overlaps > threshold) & reshaped(is_real, [batch, boxes, 1, 1]), size.dtype), axes=(1,))
    return reshaped(hits > 0, [hits.size])


def _logistic(logits: Tensor, targets: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, targets, reduction="none")


@composite
def _yolo_loss(x: Tensor, boxes: Tensor, labels: Tensor, scores: Tensor, *, options: tuple[Any, ...]) -> Tensor:
    anchors, chosen, classes, threshold, stride, smooths, scale = options
    _check_anchors("yolo_loss", anchors)
    if not chosen or not all(0 <= anchor < len(anchors) // 2 for anchor in chosen):
        raise ShapeError(f"yolo_loss: anchor_mask {chosen} must pick among the {len(anchors) // 2} anchors.")
    check_shape("yolo_loss", "x", x, boxes.shape[0], len(chosen) * (5 + classes), "H", "W")
    head, (batch, count, _), (height, width) = _by_anchor(widened(x), len(chosen)), boxes.shape, x.shape[2:]
    dtype, predictions, each = head.dtype, len(chosen) * height * width, [batch, count, 1]
    centre, size = split.many(astype(boxes, dtype), axis=2, sizes=(2, 2))
    cells, priors = _constant((width, height), dtype, 2), _constant(anchors, dtype, len(anchors) // 2, 2)
    is_real, scores = min_(size, axes=(2,)) >= 1e-6, reshaped(astype(scores, dtype), each)

    # Each true box is answered for by one prediction: that of its cell and of the anchor most like it.
    best, cell = _best_anchor(size, priors / (cells * stride)), floor(centre * cells)
    cell = minimum(maximum(cell, scalar(0, dtype)), cells - 1)
    slots = [chosen.index(anchor) if anchor in chosen else -1 for anchor in range(len(anchors) // 2)]
    slot = reshaped(take(_constant(slots, dtypes.int64, len(slots)), best, axis=0), each)
    column, row = split.many(astype(cell, dtypes.int64), axis=2, sizes=(1, 1))
    is_matched, place = is_real & (slot >= 0), positions(each, 0) * predictions + (slot * height + row) * width + column
    place = reshaped(where(is_matched, place, scalar(-1, dtypes.int64)), each[:2])
    rows = reshaped(head, [batch * predictions, 5 + classes])
    shift, growth, _, logits = split.many(take(rows, place, axis=0), axis=2, sizes=(2, 2, 1, classes))

    true_growth = masked(is_matched, log(size * (cells * stride) / take(priors, best, axis=0)))
    misplaced = sum_(_logistic(shift, centre * cells - cell) + abs_(growth - true_growth), axes=(2,))
    smoothing = min(1 / classes, 1 / 40) if smooths else 0
    is_label = positions(logits.shape, 2) == reshaped(labels, each)
    misnamed = sum_(
        _logistic(logits, where(is_label, scalar(1 - smoothing, dtype), scalar(smoothing, dtype))), axes=(2,)
    )
    matched = sum_(masked(is_matched, (misplaced * (2 - _area(size)) + misnamed) * scores), axes=(1, 2))

    corners = _corners(head.detach(), [anchors[2 * a + side] for a in chosen for side in (0, 1)], stride, scale)
    ignored = -astype(_is_ignored(corners, centre, size, is_real, threshold), dtype)
    state = reshaped(scatter(ignored, place, reshaped(scores, each[:2]), axis=0, add=False), [batch, predictions])
    objectness = reshaped(split.many(head, axis=4, sizes=(4, 1, classes))[1], [batch, predictions])
    weight = where(state > 1e-5, state, astype(state > -0.5, dtype))
    unsure = sum_(_logistic(objectness, astype(state > 1e-5, dtype)) * weight, axes=(1,))
    return astype(reshaped(matched, [batch]) + reshaped(unsure, [batch]), x.dtype)


def yolo_loss(
    x: Tensor,
    gt_box: Tensor,
    gt_label: Tensor,
    anchors: Sequence[int],
    anchor_mask: Sequence[int],
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: int,
    gt_score: Tensor | None = None,
    use_label_smooth: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> Tensor:
    """The loss [N] of the head `x` for `gt_box` [N, B, 4]: centres and sizes as fractions, or zeros as padding.

    The head predicts the anchors in `anchor_mask`. `gt_score` weighs the true boxes, as mixup needs.
    """
    check_shape("yolo_loss", "gt_box", gt_box, "N", "B", 4)
    check_shape("yolo_loss", "gt_label", gt_label, *gt_box.shape[:2], integers=True)
    scores = filled(Spec(spec_of(gt_label).shape, x.dtype), 1) if gt_score is None else gt_score.detach()
    check_shape("yolo_loss", "gt_score", scores, *gt_box.shape[:2])
    labels = checked("yolo_loss: label", gt_label, class_num, ignore=-1)
    options = frozen(anchors), frozen(anchor_mask), class_num, ignore_thresh, downsample_ratio, use_label_smooth
    return _yolo_loss(x, gt_box.detach(), labels, scores, options=(*options, scale_x_y))
