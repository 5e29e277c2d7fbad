"""Anchor boxes, and boxes given relative to them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import abs_, astype, exp, log
from proa._engine.core.primitives.movement import concat, reshaped, split
from proa._engine.core.tensor import Tensor, from_array
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.boxes import check_shape, numbers
from proa._lib.ops.support import check_choice, check_rank


def _prior_sizes(least: list[float], most: list[float], ratios: list[float], largest_second: bool) -> np.ndarray:
    if most and (len(most) != len(least) or any(high <= low for low, high in zip(least, most))):
        raise ValueError(f"prior_box: max_sizes {most} must have a larger size for each of min_sizes {least}.")
    sizes = []
    for index, size in enumerate(least):
        boxes = [(size * math.sqrt(ratio), size / math.sqrt(ratio)) for ratio in ratios]
        if most:
            side = math.sqrt(size * most[index])
            boxes.insert(1 if largest_second else len(boxes), (side, side))
        sizes += boxes
    return np.reshape(sizes, (-1, 2))


def prior_box(
    input: Tensor,
    image: Tensor,
    min_sizes: Sequence[float] | float,
    max_sizes: Sequence[float] | float | None = None,
    aspect_ratios: Sequence[float] | float = (1.0,),
    variance: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
    flip: bool = False,
    clip: bool = False,
    steps: Sequence[float] = (0.0, 0.0),
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """SSD's anchors [H, W, anchors, 4] for the map `input`, as fractions of `image`, and `variance` in that shape."""
    check_rank("prior_box: input", input, 4)
    check_rank("prior_box: image", image, 4)
    step, spread, ratios = numbers(steps), numbers(variance), [1.0]
    if len(step) != 2 or len(spread) != 4:
        raise ValueError(f"prior_box: expected 2 steps and a variance of 4 numbers, got {steps} and {variance}.")
    for ratio in numbers(aspect_ratios):
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    halves = _prior_sizes(numbers(min_sizes), numbers(max_sizes), ratios, min_max_aspect_ratios_order) / 2
    cells, pixels = np.array(input.shape[:1:-1]), np.array(image.shape[:1:-1])
    grid = np.stack(np.meshgrid(*map(np.arange, cells)), -1)[:, :, None]
    centres = (grid + offset) * (step if all(step) else pixels / cells)
    boxes = np.concatenate([(centres - halves) / pixels, (centres + halves) / pixels], -1)
    dtype = (input.dtype if input.dtype.is_float else dtypes.float32).numpy
    boxes = boxes.clip(0, 1) if clip else boxes
    return from_array(boxes.astype(dtype)), from_array(np.full(boxes.shape, spread).astype(dtype))


def _halves(boxes: Tensor) -> list[Tensor]:
    return split.many(boxes, axis=boxes.ndim - 1, sizes=(2, 2))


@composite
def _box_coder(priors: Tensor, variance: Tensor, target: Tensor, *, encodes: bool, margin: int, axis: int) -> Tensor:
    check_shape("box_coder", "prior_box", priors, "M", 4)
    count, dtype = priors.shape[0], dtypes.accumulator(target.dtype)
    if variance.shape not in ([4], priors.shape):
        raise ShapeError(f"box_coder: prior_box_var must be [4] or {priors.shape}, got {variance.shape}.")
    shape = [count, 1, 4] if axis and not encodes else [1, count, 4]
    check_shape("box_coder", "target_box", target, *(["N"] if encodes else [count, "M"] if axis else ["N", count]), 4)
    variance = astype(variance if variance.ndim == 1 else reshaped(variance, shape), dtype)
    low, high = _halves(reshaped(astype(priors, dtype), shape))
    size = high - low + margin
    centre = low + size / 2
    if encodes:
        low, high = _halves(reshaped(astype(target, dtype), [target.shape[0], 1, 4]))
        result = concat(((low + high) / 2 - centre) / size, log(abs_((high - low + margin) / size)), axis=2) / variance
    else:
        shift, growth = _halves(astype(target, dtype) * variance)
        centre, half = shift * size + centre, exp(growth) * size / 2
        result = concat(centre - half, centre + half - margin, axis=2)
    return astype(result, target.dtype)


def box_coder(
    prior_box: Tensor,
    prior_box_var: Tensor | Sequence[float] | None,
    target_box: Tensor,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    name: str | None = None,
) -> Tensor:
    """Encode boxes [N, 4] as shifts and log sizes [N, M, 4] against each of M priors, or decode such codes to boxes.

    In decoding, the priors are repeated along `axis`. Sides are one longer unless `box_normalized`.
    """
    check_choice("box_coder", "code_type", code_type, ("encode_center_size", "decode_center_size"))
    check_choice("box_coder", "axis", axis, (0, 1))
    if not isinstance(prior_box_var, Tensor):
        prior_box_var = from_array(np.array(numbers(prior_box_var) or [1.0] * 4))
    encodes, margin = code_type.startswith("encode"), int(not box_normalized)
    return _box_coder(prior_box, prior_box_var, target_box, encodes=encodes, margin=margin, axis=axis).detach()
