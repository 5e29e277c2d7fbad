"""Anchors, and boxes given relative to them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa import tensor
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor, from_array
from proa._lib.ops.boxes import check_shape, numbers
from proa._lib.programs.op import op
from proa._lib.programs.ragged import like
from proa._lib.programs.results import Result, declares, detached
from proa.compat.fluid.layers._by_image import by_image, last_pixel, overlaps
from proa.compat.fluid.layers._convolution import conv2d
from proa.vision import ops

__all__ = [
    "prior_box", "density_prior_box", "anchor_generator", "multi_box_head", "box_coder", "box_clip", "iou_similarity",
    "box_decoder_and_assign", "yolo_box", "yolov3_loss",
]  # fmt: skip

_VARIANCE = (0.1, 0.1, 0.2, 0.2)


@op
def prior_box(
    input: Tensor, image: Tensor, min_sizes: Any, max_sizes: Any = None, aspect_ratios: Any = (1.0,),
    variance: Sequence[float] = _VARIANCE, flip: bool = False, clip: bool = False, steps: Sequence[float] = (0.0, 0.0),
    offset: float = 0.5, name: str | None = None, min_max_aspect_ratios_order: bool = False,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """SSD's anchors [H, W, anchors, 4] for the map `input`, as fractions of `image`, and `variance` in that shape."""
    shapes = min_sizes, max_sizes, aspect_ratios
    return ops.prior_box(input, image, *shapes, variance, flip, clip, steps, offset, min_max_aspect_ratios_order)


def _with_variance(boxes: np.ndarray, variance: Sequence[float], input: Tensor) -> tuple[Tensor, Tensor]:
    dtype = input.dtype.numpy
    return from_array(boxes.astype(dtype)), from_array(np.full(boxes.shape, variance, dtype))


def _cells(input: Tensor) -> np.ndarray:
    """[H, W, 1, 2]: the column and the row of each cell of a map."""
    return np.stack(np.meshgrid(*map(np.arange, input.shape[:1:-1])), -1)[:, :, None]


@op
def density_prior_box(
    input: Tensor, image: Tensor, densities: Any = None, fixed_sizes: Any = None, fixed_ratios: Any = None,
    variance: Sequence[float] = _VARIANCE, clip: bool = False, steps: Sequence[float] = (0.0, 0.0), offset: float = 0.5,
    flatten_to_2d: bool = False, name: str | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """As `prior_box`, with the boxes of each size and ratio repeated on a grid of density x density in each cell."""
    if not fixed_ratios or not densities or len(densities) != len(fixed_sizes or ()):
        raise ValueError("density_prior_box: give fixed_ratios, and as many densities as fixed_sizes.")
    pixels = np.array(image.shape[:1:-1])
    step = np.array(steps) if all(steps) else pixels / input.shape[:1:-1]
    cell, shapes = int(step.mean()), []
    for (size, density), ratio in itertools.product(zip(fixed_sizes, map(int, densities)), fixed_ratios):
        half = np.array([math.sqrt(ratio), 1 / math.sqrt(ratio)]) * size / 2
        shifts = (np.indices([density] * 2).reshape(2, -1).T[:, ::-1] + 0.5) * (cell // density) - cell / 2
        shapes.append(np.hstack([shifts - half, shifts + half]))
    boxes = (np.tile((_cells(input) + offset) * step, 2) + np.concatenate(shapes)) / np.tile(pixels, 2)
    boxes = boxes.clip(0, 1) if clip else boxes.clip([0, 0, -np.inf, -np.inf], [np.inf, np.inf, 1, 1])
    return _with_variance(boxes.reshape(-1, 4) if flatten_to_2d else boxes, variance, input)


@op
def anchor_generator(
    input: Tensor, anchor_sizes: Any = None, aspect_ratios: Any = None, variance: Sequence[float] = _VARIANCE,
    stride: Any = None, offset: float = 0.5, name: str | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Faster R-CNN's anchors [H, W, ratios * sizes, 4] in pixels, and `variance` in that shape."""
    step, sides = np.array(numbers(stride)), []
    if len(step) != 2 or anchor_sizes is None or aspect_ratios is None:
        raise ValueError("anchor_generator: give anchor_sizes, aspect_ratios, and a stride of two numbers.")
    for ratio, size in itertools.product(numbers(aspect_ratios), numbers(anchor_sizes)):
        width = math.floor(math.sqrt(step.prod() / ratio) + 0.5)
        sides.append(size / step * [width, math.floor(width * ratio + 0.5)])
    centres, halves = _cells(input) * step + offset * (step - 1), (np.array(sides) - 1) / 2
    return _with_variance(np.concatenate([centres - halves, centres + halves], -1), variance, input)


@op
def _by_anchor(maps: list[Tensor], width: int) -> Tensor:
    rows = [reshaped(x.transpose([0, 2, 3, 1]), [x.shape[0], math.prod(x.shape[1:]) // width, width]) for x in maps]
    return tensor.concat(rows, 1)


def multi_box_head(
    inputs: Sequence[Tensor], image: Tensor, base_size: int, num_classes: int, aspect_ratios: Any,
    min_ratio: Any = None, max_ratio: Any = None, min_sizes: Any = None, max_sizes: Any = None, steps: Any = None,
    step_w: Any = None, step_h: Any = None, offset: float = 0.5, variance: Sequence[float] = _VARIANCE,
    flip: bool = True, clip: bool = False, kernel_size: Any = 1, pad: Any = 0, stride: Any = 1, name: str | None = None,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    """SSD's head on several maps: offsets [N, P, 4], scores [N, P, classes], and the priors and variances [P, 4]."""
    count = len(inputs)
    if min_sizes is None and max_sizes is None and count > 2:
        gap = (max_ratio - min_ratio) // (count - 2)
        percents = [(10, 20)] + [(low, low + gap) for low in range(min_ratio, max_ratio + 1, gap)]
        min_sizes, max_sizes = ([base_size * each / 100 for each in side][:count] for side in zip(*percents))
    across, down = (steps or given or [0.0] * count for given in (step_w, step_h))
    levels = [min_sizes or (), max_sizes or (), aspect_ratios or [()] * count, across, down]
    if any(len(level) < count for level in levels):
        raise ValueError(
            f"multi_box_head: the sizes, aspect ratios and steps need an entry for each of {count} inputs."
        )
    offsets, scores, priors = [], [], []
    for x, least, most, ratios, *step in zip(inputs, *levels):
        made = prior_box(
            x, image, least, most, ratios, variance, flip, clip, step, offset, None, min_max_aspect_ratios_order
        )
        offsets.append(conv2d(x, made[0].shape[2] * 4, kernel_size, stride, pad))
        scores.append(conv2d(x, made[0].shape[2] * num_classes, kernel_size, stride, pad))
        priors.append(made)
    boxes, variances = (tensor.concat([each.reshape([-1, 4]) for each in side]) for side in zip(*priors))
    return _by_anchor(offsets, 4), _by_anchor(scores, num_classes), boxes, variances


def _coded(given: Any) -> Any:
    prior, target = given.prior_box, given.target_box
    if given.code_type.startswith("encode"):
        return detached([target.shape[0], prior.shape[0], 4], target.dtype, target.lod_level)
    return detached(target.shape, target.dtype, (prior if given.axis else target).lod_level)


@op
@declares(_coded)
def box_coder(
    prior_box: Tensor, prior_box_var: Any, target_box: Tensor, code_type: str = "encode_center_size",
    box_normalized: bool = True, name: str | None = None, axis: int = 0,
) -> Tensor:  # fmt: skip
    """Encode boxes [N, 4] against each of M priors as [N, M, 4], or decode such codes with the priors along `axis`."""
    result = ops.box_coder(prior_box, prior_box_var, target_box, code_type, box_normalized, axis)
    return like(result, prior_box if axis and code_type.startswith("decode") else target_box)


@op
@declares(lambda given: detached(given.input.shape, given.input.dtype, given.input.lod_level))
def box_clip(input: Tensor, im_info: Tensor, name: str | None = None) -> Tensor:
    """Boxes within their original image, whose height and width are those in `im_info` over its scale."""
    images, bounds = by_image("box_clip", im_info.shape[0], input), last_pixel(im_info.numpy())
    parts = [np.minimum(boxes.reshape(-1, 4), bound).clip(0) for (boxes,), bound in zip(images, bounds)]
    return like(from_array(np.concatenate(parts).reshape(input.shape).astype(input.dtype.numpy)), input)


@op
@declares(lambda given: detached([given.x.shape[0], given.y.shape[0]], given.x.dtype, given.x.lod_level))
def iou_similarity(x: Tensor, y: Tensor, box_normalized: bool = True, name: str | None = None) -> Tensor:
    """[N, M]: the intersection over the union of each box of `x` with each of `y`."""
    check_shape("iou_similarity", "x", x, "N", 4)
    check_shape("iou_similarity", "y", y, "M", 4)
    return like(from_array(overlaps(x.numpy(), y.numpy(), int(not box_normalized))), x)


def _assigned(given: Any) -> Any:
    prior = given.prior_box
    return detached(given.target_box.shape, prior.dtype), detached(prior.shape, prior.dtype, prior.lod_level)


@op
@declares(_assigned)
def box_decoder_and_assign(
    prior_box: Tensor, prior_box_var: Tensor, target_box: Tensor, box_score: Tensor, box_clip: float,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The boxes [N, classes * 4] decoded with a log growth of at most `box_clip`, and each row's of its best class."""
    rows, classes = box_score.shape
    codes = reshaped(target_box, [rows, classes, 4]) * prior_box_var.flatten()[:4]
    codes = tensor.concat([codes[..., :2], tensor.clip(codes[..., 2:], max=box_clip)], 2)
    boxes = ops.box_coder(prior_box, None, codes, "decode_center_size", False, 1)
    best = prior_box.detach()
    if classes > 1:
        best = boxes[tensor.arange(rows), tensor.argmax(box_score[:, 1:], 1) + 1]
    return reshaped(boxes, target_box.shape), like(best, prior_box)


def _yolo_boxes(given: Any) -> Any:
    batch, _, *sides = given.x.shape
    count = -1 if -1 in sides else math.prod(sides) * (len(given.anchors) // 2)
    return tuple(detached([batch, count, width], given.x.dtype) for width in (4, given.class_num))


@op
@declares(_yolo_boxes)
def yolo_box(
    x: Tensor, img_size: Tensor, anchors: Sequence[int], class_num: int, conf_thresh: float, downsample_ratio: int,
    clip_bbox: bool = True, name: str | None = None, scale_x_y: float = 1.0,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """YOLOv3's boxes [N, M, 4] and scores [N, M, classes], which are zeros below `conf_thresh`."""
    return ops.yolo_box(x, img_size, anchors, class_num, conf_thresh, downsample_ratio, clip_bbox, None, scale_x_y)


@op
@declares(lambda given: Result(given.x.shape[:1], given.x.dtype))
def yolov3_loss(
    x: Tensor, gt_box: Tensor, gt_label: Tensor, anchors: Sequence[int], anchor_mask: Sequence[int], class_num: int,
    ignore_thresh: float, downsample_ratio: int, gt_score: Tensor | None = None, use_label_smooth: bool = True,
    name: str | None = None, scale_x_y: float = 1.0,
) -> Tensor:  # fmt: skip
    """YOLOv3's loss of each image, for the anchors in `anchor_mask`."""
    truth, rules = (gt_box, gt_label, anchors, anchor_mask), (class_num, ignore_thresh, downsample_ratio)
    return ops.yolo_loss(x, *truth, *rules, gt_score, use_label_smooth, None, scale_x_y)
