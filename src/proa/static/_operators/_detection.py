"""The operators of detectors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from proa import tensor
from proa._engine.core.tensor import Tensor
from proa._lib.interchange.table import rule
from proa._lib.ops.suppression import multiclass_nms3
from proa.vision import ops


def _pooled(function: Callable[..., Any], x: Tensor, boxes: Tensor, counts: Any, **options: Any) -> Any:
    size = options.pop("pooled_height"), options.pop("pooled_width")
    return function(x, boxes, tensor.to_tensor(boxes.shape[:1], "int32") if counts is None else counts, size, **options)


def _matrix_nms(boxes: Tensor, scores: Tensor, **options: Any) -> tuple[Tensor | None, ...]:
    found, counts, index = ops.matrix_nms(boxes, scores, **options, return_index=True, return_rois_num=True)
    return found, index, counts


def _distributed(rois: Tensor, counts: Tensor | None, **options: Any) -> tuple[Any, Any, Tensor]:
    counts = tensor.to_tensor(rois.shape[:1], "int32") if counts is None else counts
    parts, restore, their_counts = ops.distribute_fpn_proposals(rois, **options, rois_num=counts)
    return parts, their_counts, restore


def _box_coder(priors: Tensor, variances: Tensor | None, targets: Tensor, variance: Any = (), **options: Any) -> Tensor:
    return ops.box_coder(priors, (variance or None) if variances is None else variances, targets, **options)


def _deformable(x: Tensor, offset: Tensor, weight: Tensor, mask: Tensor | None, **options: Any) -> Tensor:
    return ops.deform_conv2d(x, offset, weight, mask=mask, **options)


_POOLED = "pooled_height pooled_width spatial_scale"
rule("roi_align", "...", functools.partial(_pooled, ops.roi_align), f"{_POOLED} sampling_ratio aligned")
rule("roi_pool", "...", functools.partial(_pooled, ops.roi_pool), _POOLED)
rule("nms", ".", ops.nms, "threshold:iou_threshold")
rule(
    "multiclass_nms3", "...", multiclass_nms3,
    "score_threshold nms_top_k keep_top_k nms_threshold normalized nms_eta background_label", 3,
)  # fmt: skip
rule(
    "matrix_nms", "..", _matrix_nms,
    "score_threshold nms_top_k keep_top_k post_threshold use_gaussian gaussian_sigma background_label normalized", 3,
)  # fmt: skip
rule(
    "generate_proposals", ".....", functools.partial(ops.generate_proposals, return_rois_num=True),
    "pre_nms_top_n post_nms_top_n nms_thresh min_size eta pixel_offset", 3,
)  # fmt: skip
rule("distribute_fpn_proposals", "..", _distributed, "min_level max_level refer_level refer_scale pixel_offset", 3)
rule("box_coder", "...", _box_coder, "code_type box_normalized axis variance")
rule(
    "prior_box", "..", lambda x, image, step_w, step_h,
    **options: ops.prior_box(x, image, steps=[step_w, step_h], **options),
    "min_sizes max_sizes aspect_ratios variances:variance flip clip step_w step_h offset min_max_aspect_ratios_order",
    2,
)  # fmt: skip
rule(
    "yolo_box", "..", ops.yolo_box,
    "anchors class_num conf_thresh downsample_ratio clip_bbox scale_x_y iou_aware iou_aware_factor", 2,
)  # fmt: skip
rule(
    "deformable_conv", "....", _deformable,
    "strides:stride paddings:padding dilations:dilation deformable_groups groups -im2col_step",
)  # fmt: skip
