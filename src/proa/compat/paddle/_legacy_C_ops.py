"""Paddle's older internal operators that programs call directly. After the tensors come names and values in turn."""

from __future__ import annotations

from typing import Any

from proa._engine.core.tensor import Tensor
from proa._lib.ops import suppression
from proa.compat.paddle._C_ops import argsort, asgd_
from proa.vision import ops

__all__ = [
    "argsort", "asgd_", "box_coder", "distribute_fpn_proposals", "generate_proposals_v2", "matrix_nms",
    "multiclass_nms3", "prior_box",
]  # fmt: skip

_KEYWORDS = {"variances": "variance", "pre_nms_topN": "pre_nms_top_n", "post_nms_topN": "post_nms_top_n"}


def _named(settings: tuple[Any, ...]) -> dict[str, Any]:
    if len(settings) % 2 or not all(isinstance(name, str) for name in settings[::2]):
        raise TypeError(f"An operator's settings must be names and values in turn, got {settings}.")
    return {_KEYWORDS.get(name, name): value for name, value in zip(settings[::2], settings[1::2])}


def box_coder(prior_box: Tensor, prior_box_var: Tensor | None, target_box: Tensor, *settings: Any) -> Tensor:
    """`vision.ops.box_coder`. The setting `variance` serves if there is no `prior_box_var`."""
    given = _named(settings)
    listed = given.pop("variance", None) or None
    return ops.box_coder(prior_box, listed if prior_box_var is None else prior_box_var, target_box, **given)


def distribute_fpn_proposals(
    fpn_rois: Tensor, rois_num: Tensor | None, _levels: int, _counts: int, *settings: Any
) -> Any:
    """`vision.ops.distribute_fpn_proposals`. The two numbers of results follow from the settings."""
    return ops.distribute_fpn_proposals(fpn_rois, rois_num=rois_num, **{"pixel_offset": True, **_named(settings)})


def generate_proposals_v2(
    scores: Tensor, bbox_deltas: Tensor, im_shape: Tensor, anchors: Tensor, variances: Tensor, *settings: Any
) -> Any:
    """`vision.ops.generate_proposals`, with the number of boxes of each image."""
    given = {"pixel_offset": True, **_named(settings)}
    return ops.generate_proposals(scores, bbox_deltas, im_shape, anchors, variances, return_rois_num=True, **given)


def matrix_nms(bboxes: Tensor, scores: Tensor, *settings: Any) -> Any:
    """`vision.ops.matrix_nms`, giving the rows, their indices, and how many each image has."""
    rows, counts, index = ops.matrix_nms(bboxes, scores, return_index=True, **_named(settings))
    return rows, index, counts


def multiclass_nms3(bboxes: Tensor, scores: Tensor, rois_num: Tensor | None, *settings: Any) -> Any:
    """NMS within each class. Gives rows of (label, score, box), their indices, and how many each image has."""
    return suppression.multiclass_nms3(bboxes, scores, rois_num, **_named(settings))


def prior_box(input: Tensor, image: Tensor, *settings: Any) -> Any:
    """`vision.ops.prior_box`, with `step_w` and `step_h` for its `steps`."""
    given = {"flip": True, "clip": True, **_named(settings)}
    steps = given.pop("step_w", 0.0), given.pop("step_h", 0.0)
    return ops.prior_box(input, image, steps=steps, **given)
