"""Losses for regression, ranking and segmentation."""

from __future__ import annotations

import math
from typing import Any

from proa import tensor
from proa._engine.core import views
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.lookup import checked, scatter, take
from proa._engine.core.primitives.movement import positions, reshaped
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.support import check_choice
from proa._lib.programs.op import op
from proa._lib.programs.ragged import like
from proa._lib.programs.results import declares, detached
from proa.compat.fluid._parameters import parameter
from proa.compat.fluid.layers._losses import square_error_cost
from proa.compat.fluid.layers._reductions import mean
from proa.compat.fluid.layers._support import at_least_1d, owner
from proa.nn import functional

__all__ = [
    "log_loss", "smooth_l1", "huber_loss", "mse_loss", "kldiv_loss", "label_smooth", "sigmoid_focal_loss", "dice_loss",
    "npair_loss", "rank_loss", "margin_rank_loss", "bpr_loss", "teacher_student_sigmoid_loss", "center_loss",
    "mean_iou",
]  # fmt: skip


def _check_alike(name: str, first: Tensor, *others: Tensor) -> None:
    if any(other.shape != first.shape for other in others):
        raise ShapeError(f"{name}: the shapes must be equal, got {[each.shape for each in (first, *others)]}.")


@op(rows=2)
def log_loss(input: Tensor, label: Tensor, epsilon: float = 1e-4, name: str | None = None) -> Tensor:
    """The binary cross-entropy of each probability, with `epsilon` inside the logs."""
    return functional.log_loss(input, label.detach(), epsilon)


def _huber(difference: Tensor, delta: float) -> Tensor:
    size = abs(difference)
    return e.where(size <= delta, difference * difference * 0.5, (size - 0.5 * delta) * delta)


@op(rows=4)
def smooth_l1(
    x: Tensor, y: Tensor, inside_weight: Tensor | None = None, outside_weight: Tensor | None = None,
    sigma: float | None = None,
) -> Tensor:  # fmt: skip
    """[N, 1]: the sum for each row of a loss that is quadratic up to 1 / sigma ** 2 and has slope 1 beyond.

    The differences are multiplied by `inside_weight`, and the losses by `outside_weight`.
    """
    _check_alike("smooth_l1", x, y)
    steepness = 1.0 if sigma is None else sigma * sigma
    losses = _huber(x - y if inside_weight is None else (x - y) * inside_weight.detach(), 1 / steepness) * steepness
    losses = losses if outside_weight is None else losses * outside_weight.detach()
    return tensor.sum(reshaped(losses, [x.shape[0], math.prod(x.shape[1:])]), 1, keepdim=True)


@op(rows=2)
def huber_loss(input: Tensor, label: Tensor, delta: float) -> Tensor:
    """Half the squared difference up to `delta`, and linear beyond."""
    _check_alike("huber_loss", input, label)
    return _huber(label - input, delta)


def mse_loss(input: Tensor, label: Tensor) -> Tensor:
    """The mean of `square_error_cost`."""
    return mean(square_error_cost(input, label))


@op
def kldiv_loss(x: Tensor, target: Tensor, reduction: str = "mean", name: str | None = None) -> Tensor:
    """target * (log(target) - x), reduced by "mean", "sum", "batchmean" or "none"."""
    check_choice("kldiv_loss", "reduction", reduction, ("mean", "sum", "batchmean", "none"))
    return at_least_1d(functional.kl_div(x, target.detach(), reduction))


@op(rows=1)
def label_smooth(
    label: Tensor, prior_dist: Tensor | None = None, epsilon: float = 0.1, dtype: Any = "float32",
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """One-hot rows mixed with the share `epsilon` of `prior_dist`, which is uniform by default."""
    return functional.label_smooth(label.detach(), prior_dist, epsilon).detach()


@op(rows=2)
def sigmoid_focal_loss(x: Tensor, label: Tensor, fg_num: Tensor, gamma: float = 2.0, alpha: float = 0.25) -> Tensor:
    """The focal loss of each logit [N, classes], over `fg_num`. Labels count from 1; 0 is background, -1 ignored."""
    column = reshaped(label, [x.shape[0], 1])
    target = e.astype(e.astype(column, dtypes.int64) == positions(x.shape, 1) + 1, x.dtype)
    count = tensor.clip(e.astype(fg_num, x.dtype), 1.0)
    return e.masked(column != -1, functional.sigmoid_focal_loss(x, target, None, alpha, gamma, "none") / count)


@op
def dice_loss(input: Tensor, label: Tensor, epsilon: float = 1e-5, name: str | None = None) -> Tensor:
    """The mean over the samples of 1 less Dice's overlap of the probabilities with the labels."""
    return at_least_1d(functional.dice_loss(input, label, epsilon))


@op
def npair_loss(anchor: Tensor, positive: Tensor, labels: Tensor, l2_reg: float = 0.002) -> Tensor:
    """The cross-entropy of picking the positives of each anchor's label, and a penalty on the norms (Sohn, 2016)."""
    return at_least_1d(functional.npair_loss(anchor, positive, reshaped(labels, [labels.size]), l2_reg))


@op(rows=3)
def rank_loss(label: Tensor, left: Tensor, right: Tensor, name: str | None = None) -> Tensor:
    """RankNet's loss, where `label` is the probability that `left` comes first."""
    return functional.binary_cross_entropy_with_logits(left - right, label.detach(), reduction="none")


@op(rows=3)
def margin_rank_loss(
    label: Tensor, left: Tensor, right: Tensor, margin: float = 0.1, name: str | None = None
) -> Tensor:
    """max(0, margin - label * (left - right))."""
    _check_alike("margin_rank_loss", label, left, right)
    return functional.relu(margin - label.detach() * (left - right))


@op(rows=2)
def bpr_loss(input: Tensor, label: Tensor, name: str | None = None) -> Tensor:
    """The mean over the other classes of -log(sigmoid(the label's score less theirs))."""
    classes = input.shape[-1]
    is_own = positions(input.shape, input.ndim - 1) == checked("bpr_loss: label", label, classes)
    own = tensor.sum(e.masked(is_own, input), -1, keepdim=True)
    return tensor.sum(e.masked(~is_own, functional.softplus(input - own)), -1, keepdim=True) / (classes - 1)


@op(rows=2)
def teacher_student_sigmoid_loss(
    input: Tensor, label: Tensor, soft_max_up_bound: float = 15.0, soft_max_lower_bound: float = -15.0
) -> Tensor:
    """The logistic losses against a click and a teacher's score: `label` is their sum, or the click less 2.

    Logits beyond the bounds get no gradient.
    """
    label = e.astype(label.detach(), input.dtype)
    x = e.where((input > soft_max_lower_bound) & (input < soft_max_up_bound), input, input.detach())
    smooth = functional.softplus(x)
    return e.where(label < 0, smooth - e.masked(label >= -1, x), 2 * smooth - x * label)


@op
def _center_loss(x: Tensor, label: Tensor, centers: Tensor, rate: Any, training: bool) -> Tensor:
    ids, old = checked("center_loss: label", reshaped(label, [x.shape[0]]), centers.shape[0]), wrap(centers._value)
    difference = x - take(old, ids, axis=0)
    if training:
        total = scatter(tensor.zeros_like(old), ids, difference.detach(), axis=0, add=True)
        counts = scatter(tensor.ones_like(old[:, :1]), ids, tensor.ones([ids.size, 1], old.dtype), axis=0, add=True)
        views.write(centers, (old + total / counts * rate)._value)
    return like(tensor.sum(difference * difference, 1, keepdim=True) * 0.5, x)


def center_loss(
    input: Tensor, label: Tensor, num_classes: int, alpha: Any, param_attr: Any, update_center: bool = True
) -> Tensor:
    """Half the squared distance of each row from its class's centre, which moves towards it at the rate `alpha`."""
    centers = parameter(owner("center_loss", None), [num_classes, input.shape[1]], input.dtype, param_attr)
    centers.stop_gradient = True
    return _center_loss(input, label, centers, alpha, update_center)


@op
@declares(lambda given: (detached([1], "float32"), *(detached([given.num_classes], "int32") for _ in range(2))))
def mean_iou(input: Tensor, label: Tensor, num_classes: int) -> tuple[Tensor, Tensor, Tensor]:
    """The mean intersection over union of the classes that occur, and the wrong and the correct pixels of each."""
    guess, truth = (checked("mean_iou: class", reshaped(each, [input.size]), num_classes) for each in (input, label))
    none, is_right = tensor.zeros([num_classes], "int32"), e.astype(guess == truth, dtypes.int32)
    correct, wrong = scatter(none, truth, is_right, axis=0, add=True), none
    for classes in (guess, truth):
        wrong = scatter(wrong, classes, 1 - is_right, axis=0, add=True)
    union = e.astype(wrong + correct, dtypes.float32)
    total = tensor.sum(e.astype(correct, dtypes.float32) / tensor.clip(union, 1.0), 0, keepdim=True)
    return total / tensor.sum(tensor.sign(union)), wrong, correct
