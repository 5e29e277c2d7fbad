"""The functions of detectors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from proa._engine.ir.dtypes import bool_, int32, int64
from proa._lib.interchange.builder import Builder
from proa._lib.interchange.calls.networks import with_bias
from proa._lib.interchange.graph import Value
from proa._lib.ops.support import per_axis
from proa._lib.trees import leaves

_WHOLE = (
    "nms_top_k", "keep_top_k", "background_label", "pre_nms_top_n", "post_nms_top_n", "sampling_ratio", "axis",
    "min_level", "max_level", "refer_level", "refer_scale", "class_num", "downsample_ratio",
)  # fmt: skip
_FLAGS = (
    "normalized", "use_gaussian", "pixel_offset", "aligned", "clip_bbox", "iou_aware", "box_normalized", "flip",
    "clip", "min_max_aspect_ratios_order",
)  # fmt: skip


def _typed(attrs: dict[str, Any]) -> dict[str, Any]:
    """A program may say 1 where a file must have 1.0."""
    return {name: (int if name in _WHOLE else bool if name in _FLAGS else float)(n) for name, n in attrs.items()}


def _fresh(b: Builder) -> list[Value]:
    return [each.another() for each in b.wanted]


def _multiclass_nms(b: Builder, bboxes: Value, scores: Value, rois_num: Any, **attrs: Any) -> Any:
    return b.add("multiclass_nms3", [bboxes, scores, rois_num and b.cast(rois_num, int32)], _fresh(b), **_typed(attrs))


def _matrix_nms(
    b: Builder, bboxes: Value, scores: Value, return_index: bool, return_rois_num: bool, **attrs: Any
) -> Any:
    outputs = [b.wanted[0].another(), Value(int32, (-1, 1)), Value(int32, (-1,))]
    found, index, counts = b.add("matrix_nms", [bboxes, scores], outputs, **_typed(attrs))
    return [found, *[counts] * bool(return_rois_num), *[index] * bool(return_index)]


def _nms(
    b: Builder, boxes: Value, iou_threshold: float, scores: Any, category_idxs: Any, categories: Any, top_k: Any
) -> Any:
    def kept(some: Value) -> Value:
        return b.op("nms", [some], int64, [-1], threshold=float(iou_threshold))

    if scores is None:
        return kept(boxes) if top_k is None else None
    order = b.add(
        "argsort", [scores], [scores.another(), Value(int64, scores.shape)], axis=0, descending=True, stable=True
    )[1]
    boxes = b.gather(boxes, order, 0)
    if category_idxs is None:
        found = kept(boxes)
    else:
        kinds, parts = b.gather(category_idxs, order, 0), []
        for category in categories:
            own = b.entry(b.op("nonzero", [b.cast(b.binary("equal", kinds, category), bool_)], int64, [-1, 1]), 1, 0)
            parts.append(b.gather(own, kept(b.gather(boxes, own, 0)), 0))
        outputs = [Value(int64, (-1,)) for _ in range(2)]
        found = b.add("argsort", [b.concat(parts, 0)], outputs, axis=0, descending=False, stable=True)[0]
    return b.gather(order, found if top_k is None else b.slice(found, 0, 0, b.integer(top_k)), 0)


def _pooled(kind: str, b: Builder, x: Value, boxes: Value, boxes_num: Value, output_size: Any, **attrs: Any) -> Any:
    sizes = dict(zip(("pooled_height", "pooled_width"), per_axis(kind, "output_size", output_size, 2)))
    outputs = _fresh(b) + [Value(int64, b.wanted[0].shape)] * (kind == "roi_pool")
    return b.add(kind, [x, boxes, b.cast(boxes_num, int32)], outputs, **sizes, **_typed(attrs))[0]


def _proposals(
    b: Builder, scores: Value, bbox_deltas: Value, img_size: Value, anchors: Value, variances: Value,
    return_rois_num: bool, **attrs: Any,
) -> Any:  # fmt: skip
    inputs, outputs = [scores, bbox_deltas, img_size, anchors, variances], [*_fresh(b)[:2], Value(int32, (-1,))]
    return b.add("generate_proposals", inputs, outputs, **_typed(attrs))[: len(b.wanted)]


def _distributed(b: Builder, fpn_rois: Value, rois_num: Value | None, **attrs: Any) -> Any:
    levels = attrs["max_level"] - attrs["min_level"] + 1
    counts = b.cast(rois_num or b.unsqueeze(b.number(b.size(fpn_rois, 0)), 0), int32)
    outputs = [_fresh(b)[:levels], [Value(int32, (-1,)) for _ in range(levels)], Value(int32, (-1, 1))]
    parts, their_counts, restore = b.add("distribute_fpn_proposals", [fpn_rois, counts], outputs, **_typed(attrs))
    return [*parts, restore, *their_counts][: len(b.wanted)]


def _box_coder(
    b: Builder, prior_box: Value, prior_box_var: Any, target_box: Value, code_type: str, **attrs: Any
) -> Value:
    given = prior_box_var if isinstance(prior_box_var, Value) else None
    listed = [] if given else [float(n) for n in prior_box_var or ()]
    return b.last("box_coder", prior_box, given, target_box, code_type=code_type, variance=listed, **_typed(attrs))


def _prior_box(
    b: Builder, input: Value, image: Value, min_sizes: Any, max_sizes: Any, aspect_ratios: Any, variance: Any,
    steps: Any,
    **attrs: Any,
) -> Any:  # fmt: skip
    lists = {
        "min_sizes": min_sizes,
        "max_sizes": max_sizes or (),
        "aspect_ratios": aspect_ratios,
        "variances": variance,
    }
    lists = {name: [float(n) for n in leaves(items)] for name, items in lists.items()}
    return b.add(
        "prior_box", [input, image], _fresh(b), **lists, **_typed(attrs | {"step_w": steps[0], "step_h": steps[1]})
    )


def _yolo_box(b: Builder, x: Value, img_size: Value, anchors: Any, **attrs: Any) -> Any:
    return b.add("yolo_box", [x, img_size], _fresh(b), anchors=[int(n) for n in leaves(anchors)], **_typed(attrs))


def _deformable(
    b: Builder, x: Value, offset: Value, weight: Value, bias: Any, mask: Any, deformable_groups: int, groups: int,
    **window: Any
) -> Value:  # fmt: skip
    attrs = {f"{name}s": list(per_axis("deform_conv2d", name, n, 2, least=0)) for name, n in window.items()}
    counts = {"deformable_groups": deformable_groups, "groups": groups, "im2col_step": 1}
    return with_bias(b, b.last("deformable_conv", x, offset, weight, mask, **attrs, **counts), bias)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "roi_align": functools.partial(_pooled, "roi_align"), "roi_pool": functools.partial(_pooled, "roi_pool"),
    "matrix_nms": _matrix_nms, "nms": _nms, "generate_proposals": _proposals, "distribute_fpn_proposals": _distributed,
    "box_coder": _box_coder, "prior_box": _prior_box, "yolo_box": _yolo_box, "deform_conv2d": _deformable,
}  # fmt: skip
RULES = {f"vision.ops.{name}": rule for name, rule in _FUNCTIONS.items()} | {"multiclass_nms3": _multiclass_nms}
