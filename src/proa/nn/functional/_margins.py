"""Losses for overlap, likelihood and margins between classes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from proa._engine.core.checks import broadcast_shapes, check_float
from proa._engine.core.primitive import composite
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.lookup import checked, take_along
from proa._engine.core.primitives.matmul import matmul, swap_last
from proa._engine.core.primitives.movement import positions, reshaped
from proa._engine.core.primitives.normalization import log_softmax
from proa._engine.core.primitives.reduction import mean, sum_
from proa._engine.core.tensor import Tensor, scalar, spec_of, wrap
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.losses import (
    check_same_shape,
    hinge,
    logistic_loss,
    multi_margin,
    or_one,
    reduced,
    total,
)
from proa._lib.ops.numbers import select
from proa._lib.ops.support import before_first, check_rank, formula, number
from proa.nn.functional._activation import softmax
from proa.nn.functional._classification import softmax_with_cross_entropy
from proa.nn.functional._common import pairwise_distance
from proa.nn.functional._loss import has_closed_hinges, loss_function
from proa.tensor import minimum


@composite
def _dice_loss(x: Tensor, label: Tensor, *, epsilon: float) -> Tensor:
    check_float("dice_loss", spec_of(x))
    if x.ndim < 2 or label.shape != [*x.shape[:-1], 1]:
        raise ShapeError(f"dice_loss: input {x.shape} needs labels of shape {[*x.shape[:-1], 1]}, got {label.shape}.")
    axes, wide = tuple(range(1, x.ndim)), e.widened(x)
    overlap = sum_(e.masked(positions(x.shape, x.ndim - 1) == label, wide), axes=axes)
    loss = 1 - 2 * overlap / (sum_(wide, axes=axes) + math.prod(label.shape[1:]) + epsilon)
    return e.astype(reduced("dice_loss", loss, "mean"), x.dtype)


@loss_function
def dice_loss(input: Tensor, label: Tensor, epsilon: float = 1e-5, name: str | None = None) -> Tensor:
    """One minus the Dice overlap of probabilities [N, ..., classes] with labels [N, ..., 1], averaged over N."""
    return _dice_loss(input, checked("dice_loss: label", label, (input.shape or [0])[-1]), epsilon=epsilon)


@composite
def _npair_loss(anchor: Tensor, positive: Tensor, labels: Tensor, penalty: Tensor) -> Tensor:
    if anchor.ndim != 2 or positive.shape != anchor.shape or labels.size != anchor.shape[0]:
        raise ShapeError(
            f"npair_loss: expected [N, D], [N, D] and [N], got {anchor.shape}, {positive.shape}, {labels.shape}."
        )
    count, a, b = labels.size, e.widened(anchor), e.widened(positive)
    same = e.astype(reshaped(labels, [count, 1]) == reshaped(labels, [1, count]), a.dtype)
    entropy = -total(same / sum_(same, axes=(1,)) * log_softmax(matmul(a, swap_last(b)), axis=1))
    return e.astype((entropy + total(a * a + b * b) * penalty / 4) / count, anchor.dtype)


@loss_function
def npair_loss(anchor: Tensor, positive: Tensor, labels: Tensor, l2_reg: float = 0.002) -> Tensor:
    """The cross-entropy of picking, by dot product, a positive with the anchor's label, plus a penalty on lengths."""
    return _npair_loss(anchor, positive, labels, number(l2_reg, anchor))


@formula
def _poisson_nll_loss(
    x: Tensor, label: Tensor, *, log_input: bool, full: bool, epsilon: float, reduction: str
) -> Tensor:
    check_same_shape("poisson_nll_loss", x, label)
    if not epsilon > 0:
        raise ValueError(f"poisson_nll_loss: epsilon must be positive, got {epsilon}.")
    loss = e.exp(x) - label * x if log_input else x - label * e.log(x + epsilon)
    if full:
        count = select(label <= 1, 1, label)
        loss = loss + e.masked(label > 1, count * (e.log(count) - 1) + e.log(count * math.tau) / 2)
    return reduced("poisson_nll_loss", loss, reduction)


@loss_function
def poisson_nll_loss(
    input: Tensor, label: Tensor, log_input: bool = True, full: bool = False, epsilon: float = 1e-8,
    reduction: str = "mean", name: str | None = None,
) -> Tensor:  # fmt: skip
    """rate - label * log(rate), for a rate or its logarithm. `full` adds Stirling's estimate of log(label!)."""
    return _poisson_nll_loss(input, label, log_input=log_input, full=full, epsilon=epsilon, reduction=reduction)


@formula
def _gaussian_nll_loss(
    x: Tensor, label: Tensor, variance: Tensor, lift: Tensor, *, full: bool, reduction: str
) -> Tensor:
    variance, error = variance + lift, x - label
    if variance.shape == x.shape[:-1]:
        variance = reshaped(variance, [*variance.shape, 1])
    if variance.shape not in (x.shape, [*x.shape[:-1], 1]):
        raise ShapeError(f"gaussian_nll_loss: a variance of shape {variance.shape} does not fit input {x.shape}.")
    loss = (e.log(variance) + error * error / variance + full * math.log(math.tau)) / 2
    return reduced("gaussian_nll_loss", loss, reduction)


@loss_function
def gaussian_nll_loss(
    input: Tensor, label: Tensor, variance: Tensor, full: bool = False, epsilon: float = 1e-6,
    reduction: str = "mean", name: str | None = None,
) -> Tensor:  # fmt: skip
    """(log(variance) + (input - label) ** 2 / variance) / 2, with a variance of at least `epsilon`.

    `full` adds the constant log(2 pi) / 2.
    """
    checked("gaussian_nll_loss: a variance is negative; its sign", -e.astype(variance < 0, dtypes.int64), 1)
    lift = e.relu(epsilon - wrap(variance._value))  # a constant, so that a variance below the floor still learns
    return _gaussian_nll_loss(input, label, variance, lift, full=bool(full), reduction=reduction)


@loss_function
def multi_margin_loss(
    input: Tensor, label: Tensor, p: int = 1, margin: float = 1.0, weight: Tensor | None = None,
    reduction: str = "mean", name: str | None = None,
) -> Tensor:  # fmt: skip
    """The sum over the wrong classes of max(0, margin - right score + their score) ** p, over the number of classes."""
    return multi_margin(input, label, p, margin, weight, reduction, is_closed=has_closed_hinges())


@composite
def _multi_label_margin_loss(x: Tensor, label: Tensor, *, reduction: str) -> Tensor:
    check_same_shape("multi_label_margin_loss", x, label)
    (rows, classes), wide = x.shape, e.widened(x)
    listed = reshaped(before_first(label < 0), [rows, classes, 1])
    hits = listed & (reshaped(label, [rows, classes, 1]) == positions([rows, classes, classes], 2))
    is_wrong = sum_(e.astype(hits, wide.dtype), axes=(1,)) == 0
    gaps = reshaped(take_along(wide, label, 1), [rows, classes, 1]) - reshaped(wide, [rows, 1, classes])
    misses = e.maximum(1 - gaps, scalar(0, gaps.dtype))  # as in Paddle, with half the gradient at the margin
    loss = sum_(e.masked(listed & is_wrong, misses), axes=(1, 2)) / classes
    return e.astype(reduced("multi_label_margin_loss", reshaped(loss, [rows]), reduction), x.dtype)


@loss_function
def multi_label_margin_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None) -> Tensor:
    """The hinge loss of every pair of a right and a wrong class. A row of `label` lists the right ones, up to a -1."""
    check_rank("multi_label_margin_loss", input, 2)
    label = checked("multi_label_margin_loss: label", label, input.shape[1], ignore=-1)
    return _multi_label_margin_loss(input, label, reduction=reduction)


@formula
def _multi_label_soft_margin_loss(x: Tensor, label: Tensor, weight: Tensor, *, reduction: str) -> Tensor:
    name = "multi_label_soft_margin_loss"
    check_same_shape(name, x, label)
    return reduced(name, reshaped(mean(logistic_loss(x, label) * weight, (x.ndim - 1,)), x.shape[:-1]), reduction)


@loss_function
def multi_label_soft_margin_loss(
    input: Tensor, label: Tensor, weight: Tensor | None = None, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """The logistic loss of each class, averaged over the last axis."""
    return _multi_label_soft_margin_loss(input, label, or_one(weight, input), reduction=reduction)


@loss_function
def triplet_margin_with_distance_loss(
    input: Tensor, positive: Tensor, negative: Tensor, distance_function: Callable[..., Tensor] | None = None,
    margin: float = 1.0, swap: bool = False, reduction: str = "mean", name: str | None = None,
) -> Tensor:  # fmt: skip
    """`triplet_margin_loss` with any `distance_function` of two tensors; by default `pairwise_distance`."""
    what = "triplet_margin_with_distance_loss"
    if margin < 0:
        raise ValueError(f"{what}: margin must not be negative, got {margin}.")
    broadcast_shapes(what, *(spec_of(x).shape for x in (input, positive, negative)))
    distance = distance_function or pairwise_distance
    far = minimum(distance(input, negative), distance(positive, negative)) if swap else distance(input, negative)
    return reduced(what, hinge(distance(input, positive) - far + margin, has_closed_hinges()), reduction)


@loss_function
def margin_cross_entropy(
    logits: Tensor, label: Tensor, margin1: float = 1.0, margin2: float = 0.5, margin3: float = 0.0,
    scale: float = 64.0, group: Any = None, return_softmax: bool = False, reduction: str | None = "mean",
) -> Any:  # fmt: skip
    """The cross-entropy of scale * cosines, where the label's becomes cos(margin1 * angle + margin2) - margin3."""
    name = "margin_cross_entropy"
    if getattr(group, "nranks", 1) > 1:
        raise NotImplementedError(f"{name}: a group, over which the classes would be divided, is not supported.")
    check_rank(name, logits, 2)
    label = reshaped(checked(f"{name}: label", label, logits.shape[1]), [logits.shape[0], 1])
    cosine: Any = take_along(logits, label, 1)
    if (margin1, margin2) != (1, 0):
        cosine = (cosine.acos() * margin1 + margin2).cos()
    scores = e.where(positions(logits.shape, 1) == label, cosine - margin3, logits) * scale
    loss = reduced(name, softmax_with_cross_entropy(scores, label), reduction or "none")
    return (loss, softmax(scores)) if return_softmax else loss
