"""Boxes and regions. A box is (left, top, right, bottom), and its last pixel counts: its width is right - left + 1."""

from __future__ import annotations

import math
from typing import Any

from proa import tensor as paddle
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.lookup import checked, take
from proa._engine.core.primitives.movement import positions, reshaped
from proa._engine.core.primitives.sorting import survivors
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import scalar
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.arguments import ints
from proa._lib.ops.support import check_choice
from proa.compat.mindspore._tensor import as_core
from proa.compat.mindspore.ops._table import define, late, refuse

regions = late("vision.ops._regions")
_ZEROS, _ONES = (0.0,) * 4, (1.0,) * 4


def _rows(name: str, boxes: Core, width: int = 4) -> Core:
    """Boxes as constants of at least 32 bits."""
    if boxes.ndim != 2 or boxes.shape[1] != width:
        raise ShapeError(f"{name}: expected boxes of shape [N, {width}], got {boxes.shape}.")
    return e.astype(boxes.detach(), dtypes.float64 if boxes.dtype is dtypes.float64 else dtypes.float32)


def _iou(anchor_boxes: Core, gt_boxes: Core, mode: str = "iou") -> Core:
    """[M, N] for M `gt_boxes` and N anchors: the overlap over the union, or with "iof" over the area of `gt_boxes`."""
    check_choice("iou", "mode", mode, ("iou", "iof"))
    a, b = _rows("iou", anchor_boxes), _rows("iou", gt_boxes).unsqueeze(1)

    def area(low: Core, high: Core) -> Core:
        sides = paddle.clip(high - low + 1, 0)
        return sides[..., 0] * sides[..., 1]

    shared = area(paddle.maximum(a[:, :2], b[..., :2]), paddle.minimum(a[:, 2:], b[..., 2:]))
    whole = area(b[..., :2], b[..., 2:]) + (area(a[:, :2], a[:, 2:]) - shared if mode == "iou" else 0)
    return e.astype(shared / (whole + 1e-10), anchor_boxes.dtype)


def _centred(name: str, boxes: Core) -> tuple[Core, Core]:
    low, high = paddle.split(_rows(name, boxes), 2, 1)
    return (low + high) / 2, high - low + 1


def _encode(anchor_box: Core, groundtruth_box: Core, means: Any = _ZEROS, stds: Any = _ONES) -> Core:
    """The shifts and logarithmic scales that take each anchor to its box, standardised."""
    (centre, size), (target, target_size) = (
        _centred("bounding_box_encode", each) for each in (anchor_box, groundtruth_box)
    )
    deltas = paddle.concat([(target - centre) / size, paddle.log(target_size / size)], 1)
    return e.astype((deltas - as_core(means, size.dtype)) / as_core(stds, size.dtype), anchor_box.dtype)


def _decode(
    anchor_box: Core, deltas: Core, max_shape: Any, means: Any = _ZEROS, stds: Any = _ONES, wh_ratio_clip: float = 0.016
) -> Core:
    """The inverse of `bounding_box_encode`, limited to an image of `max_shape`, which is (height, width)."""
    centre, size = _centred("bounding_box_decode", anchor_box)
    moves = _rows("bounding_box_decode", deltas) * as_core(stds, size.dtype) + as_core(means, size.dtype)
    limit = abs(math.log(wh_ratio_clip))
    centre, half = centre + size * moves[:, :2], (size * paddle.exp(paddle.clip(moves[:, 2:], -limit, limit)) - 1) / 2
    corners = paddle.clip(paddle.concat([centre - half, centre + half], 1), 0)
    return e.astype(paddle.minimum(corners, as_core([max_shape[1], max_shape[0]] * 2, size.dtype)), anchor_box.dtype)


def _check_valid(bboxes: Core, img_metas: Core) -> Core:
    """Whether each box lies inside the image, for which `img_metas` is (height, width, scale)."""
    boxes = _rows("check_valid", bboxes)
    metas = e.astype(img_metas, boxes.dtype)
    return ((boxes[:, :2] >= 0) & (boxes[:, 2:] <= metas[:2].flip(0) * metas[2] - 1)).all(1)


def _nms_with_mask(bboxes: Core, *, iou_threshold: float = 0.5) -> tuple[Core, Core, Core]:
    """The boxes [N, 5] by falling score, their places in that order, and which of them survive suppression."""
    ordered = take(bboxes.detach(), paddle.argsort(_rows("NMSWithMask", bboxes, 5)[:, 4], 0, True, stable=True), axis=0)
    corners = e.widened(ordered[:, :4])
    sides = corners[:, 2:] - corners[:, :2]
    areas = paddle.prod(paddle.clip(sides, 0), 1, keepdim=True)
    settings = scalar(iou_threshold, dtypes.float64), scalar(1, dtypes.float64), scalar(-1, dtypes.int64)
    is_kept = survivors(paddle.concat([corners, areas], 1), *settings, margin=0)
    return ordered, positions([len(ordered)], 0, dtypes.int32), is_kept


def _roi_align(
    features: Core, rois: Core, *, pooled_height: int, pooled_width: int, spatial_scale: float, sample_num: int = 2,
    roi_end_mode: int = 1,
) -> Core:  # fmt: skip
    """The mean of bilinear samples in each bin of `rois` [R, 5], whose first column is the image.

    With `roi_end_mode` 1 a box includes its last pixel, and with 0 it is at least one feature wide.
    """
    check_choice("ROIAlign", "roi_end_mode", roi_end_mode, (0, 1))
    rois, bins = _rows("ROIAlign", rois, 5), (pooled_height, pooled_width)
    images = checked("ROIAlign: image", e.astype(rois[:, 0], dtypes.int64), len(features))
    boxes = e.astype(rois[:, 1:], dtypes.accumulator(features.dtype))
    boxes = (boxes + as_core([0, 0, roi_end_mode, roi_end_mode], boxes.dtype)) * spatial_scale
    geometry = regions._bins(boxes + 0.5 * roi_end_mode, bins=bins, aligned=bool(roi_end_mode))
    if sample_num > 0:
        samples = paddle.tile(as_core([sample_num, sample_num, 0, 0], boxes.dtype), [len(boxes), 1])
        y = regions._aligned(
            features, images, paddle.concat([geometry, samples], 1), bins=bins, samples=(sample_num,) * 2
        )
    else:
        y = regions._adaptive(features, images, geometry, bins)
    return e.astype(y.moveaxis(-1, 1), features.dtype)


def _ps_roi_pooling(
    features: Core, rois: Core, *, pooled_height: int, pooled_width: int, num_rois: int, spatial_scale: float,
    out_dim: int, group_size: int,
) -> tuple[Core, Core]:  # fmt: skip
    """The mean of each bin of `rois` [R, 5] in a channel of its own, and the number of that channel."""
    refuse("PsROIPooling", pooled_height=(pooled_height, group_size), pooled_width=(pooled_width, group_size))
    rois, shape = _rows("PsROIPooling", rois, 5), (num_rois, out_dim, group_size, group_size)
    if len(rois) != num_rois or features.shape[1] != math.prod(shape[1:]):
        raise ShapeError(f"PsROIPooling: features {features.shape} and rois {rois.shape} do not give {shape}.")
    images = checked("PsROIPooling: image", e.astype(rois[:, 0], dtypes.int64), len(features))
    boxes = e.astype(rois[:, 1:], dtypes.accumulator(features.dtype))
    y = regions._psroi_pool(features, boxes, images, scalar(spatial_scale, boxes.dtype), bins=shape[2:])
    return y, paddle.arange(features.shape[1], dtype=dtypes.int32).reshape(shape[1:]).expand(shape)


def _crop_taps(low: Core, high: Core, count: int, size: int, method: str) -> tuple[list[tuple[Core, Any]], Core]:
    """The (index, weight) pairs along one axis of each crop, and where it lies inside the image."""
    steps = e.astype(positions([1, count], 1), low.dtype)
    at = (
        low * (size - 1) + steps * ((high - low) * (size - 1) / (count - 1))
        if count > 1
        else (low + high) / 2 * (size - 1)
    )
    is_inside = (at >= 0) & (at <= size - 1)
    at = e.masked(is_inside, at)
    if method == "nearest":
        return [(e.astype(paddle.floor(at + 0.5), dtypes.int64), paddle.ones_like(at))], is_inside
    share = at - paddle.floor(at)
    return [
        (e.astype(paddle.floor(at), dtypes.int64), 1 - share),
        (e.astype(paddle.ceil(at), dtypes.int64), share),
    ], is_inside


def _crop_and_resize(
    image: Core, boxes: Core, box_indices: Core, crop_size: Any, method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Core:  # fmt: skip
    """Crops of `image` [N, H, W, C] in float32. `boxes` are (top, left, bottom, right) as shares of the image."""
    check_choice("crop_and_resize", "method", method, ("bilinear", "nearest"))
    (count, height, width, channels), size = image.shape, ints("crop_size", crop_size)
    top, left, bottom, right = paddle.split(e.astype(_rows("crop_and_resize", boxes), dtypes.float32), 4, 1)
    down, is_row = _crop_taps(top, bottom, size[0], height, method)
    across, is_column = _crop_taps(left, right, size[1], width, method)
    first = checked("crop_and_resize: image", box_indices, count)[:, None, None] * height
    pixels = reshaped(e.astype(image, dtypes.float32), [count * height * width, channels])
    y = paddle.add_n([
        take(pixels, (first + row[:, :, None]) * width + column[:, None], axis=0)
        * (a[:, :, None] * b[:, None])[..., None]
        for row, a in down for column, b in across
    ])  # fmt: skip
    return paddle.where((is_row[:, :, None] & is_column[:, None])[..., None], y, as_core(extrapolation_value, y.dtype))


define({
    "iou": _iou,
    "IOU": lambda anchor_boxes, gt_boxes, *, mode="iou": _iou(anchor_boxes, gt_boxes, mode),
    "bounding_box_encode": _encode,
    "BoundingBoxEncode": lambda anchor_box, groundtruth_box, *, means=_ZEROS, stds=_ONES: _encode(
        anchor_box, groundtruth_box, means, stds),
    "bounding_box_decode": _decode,
    "BoundingBoxDecode": lambda anchor_box, deltas, *, max_shape, means=_ZEROS, stds=_ONES, wh_ratio_clip=0.016: (
        _decode(anchor_box, deltas, max_shape, means, stds, wh_ratio_clip)),
    "CheckValid check_valid": _check_valid,
    "NMSWithMask": _nms_with_mask,
    "PsROIPooling": _ps_roi_pooling,
    "ROIAlign": _roi_align,
    "crop_and_resize": _crop_and_resize,
    "CropAndResize": lambda x, boxes, box_index, crop_size, *, method="bilinear", extrapolation_value=0.0: (
        _crop_and_resize(x, boxes, box_index, crop_size, method, extrapolation_value)),
})  # fmt: skip
