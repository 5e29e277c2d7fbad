"""Losses without parameters of their own, as rows."""

from __future__ import annotations

from typing import Any

from proa import tensor
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.lookup import checked
from proa._engine.core.primitives.movement import positions
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import wrap
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.losses import binary_cross_entropy_with_logits, multi_margin, or_one, reduced
from proa._lib.ops.softmax import exact_log_softmax
from proa._lib.ops.support import formula
from proa.compat.mindspore._tensor import Tensor, as_core, inner, outer, shell, without_paddles_rules
from proa.compat.mindspore.nn._table import define_cells
from proa.compat.mindspore.nn.layer._activation import get_activation
from proa.compat.mindspore.nn.loss._base import L1Loss, LossBase, _distance
from proa.compat.mindspore.ops._table import ROWS
from proa.nn import functional

__all__ = ["MAELoss"]


class MAELoss(L1Loss):
    """`L1Loss`."""

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return shell(_distance(logits._tensor, labels._tensor, is_squared=False, reduction=self._reduces_by()))


def _like(x: Core, other: Any) -> Any:
    return None if other is None else as_core(other, x.dtype)


def _same_shape(name: str, logits: Core, labels: Core) -> Core:
    if logits.shape != labels.shape:
        raise ShapeError(f"{name}: logits {logits.shape} and labels {labels.shape} must have one shape.")
    return _like(logits, labels)


@formula
def _log_loss(x: Core, y: Core, *weight: Core, reduction: str) -> Core:
    x = e.where((x == y) & (x * (1 - x) == 0), wrap(x._value), x)  # A sure hit has no slope.
    loss = -(y * e.log(x + 1e-12) + (1 - y) * e.log((1 - x) + 1e-12))  # A sure mistake costs 27.6, as in the original.
    return reduced("BCELoss", loss * weight[0] if weight else loss, reduction)


def _binary(logits: Core, labels: Core, *, weight: Any = None, reduction: str = "mean") -> Core:
    """The binary cross-entropy of probabilities."""
    weights = [] if weight is None else [_like(logits, weight)]
    return _log_loss(logits, _same_shape("BCELoss", logits, labels), *weights, reduction=reduction)


def _binary_logits(
    logits: Core, labels: Core, *, reduction: str = "mean", weight: Any = None, pos_weight: Any = None
) -> Core:
    """The binary cross-entropy of logits. `pos_weight` scales the term of the positive label."""
    labels, weight = _same_shape("BCEWithLogitsLoss", logits, labels), _like(logits, weight)
    factors = or_one(weight, logits), or_one(_like(logits, pos_weight), logits)
    # Unlike Paddle's function, this gives the labels a gradient.
    return binary_cross_entropy_with_logits(logits, labels, *factors, reduction=reduction)


@without_paddles_rules
def _dice(logits: Core, label: Core, *, smooth: float = 1e-5) -> Core:
    """1 - 2 * sum(x * y) / (sum(x * x) + sum(y * y) + smooth)."""
    label = _same_shape("DiceLoss", logits, label)
    return 1 - 2 * (logits * label).sum() / ((logits * logits).sum() + (label * label).sum() + smooth)


def _dice_by_class(
    logits: Core, label: Core, *, weights: Any = None, ignore_indiex: int | None = None, activation: Any = "softmax"
) -> Core:
    """The mean of `DiceLoss` over axis 1, after `activation`."""
    if cell := get_activation(activation) if isinstance(activation, str) else activation:
        logits = cell(shell(logits))._tensor
    classes = [index for index in range(label.shape[1]) if index != ignore_indiex]
    terms = [_dice(logits[:, i], label[:, i]) * (1 if weights is None else weights[i]) for i in classes]
    return sum(terms[1:], terms[0]) / label.shape[1]


def _focal(logits: Core, labels: Core, *, weight: Any = None, gamma: float = 2.0, reduction: str = "mean") -> Core:
    """-(1 - p) ** gamma * log(p), for labels [N, 1, ...] of indices or [N, C, ...] of shares (Lin and others, 2017)."""
    logs = exact_log_softmax(logits.reshape([*logits.shape[:2], -1]), 1)
    labels, terms = labels.reshape([*labels.shape[:2], -1]), -((1 - e.exp(logs)) ** gamma) * logs
    if weight is not None:
        terms = terms * _like(logits, weight).reshape([-1, 1])
    if labels.shape[1] == 1:
        index = checked("FocalLoss: label", labels.astype("int64"), logs.shape[1])
        return reduced("FocalLoss", e.masked(positions(logs.shape, 1) == index, terms).sum(1).mean(1), reduction)
    return reduced("FocalLoss", (terms * _like(logits, labels)).mean(2), reduction)


def _connectionist(
    log_probs: Core, targets: Core, input_lengths: Any, target_lengths: Any, *, blank: int = 0,
    reduction: str = "mean", zero_infinity: bool = False,
) -> Core:  # fmt: skip
    """The CTC loss of log-probabilities [T, N, C] or [T, C]. The mean first divides by each target's length."""
    x = log_probs if log_probs.ndim == 3 else log_probs.unsqueeze(1)
    steps, lengths = (as_core(each, "int64").reshape([-1]) for each in (input_lengths, target_lengths))
    labels = targets.reshape([x.shape[1], -1]).astype("int32")
    loss = functional.ctc_loss(x, labels, steps, lengths, blank, "none", zero_infinity=zero_infinity)
    # The core takes logits. What it divides out of each step's probabilities is put back.
    totals = tensor.logsumexp(x, 2)
    rest = totals - e.exp(totals)  # The original's gradient has exp(x) where the core's has softmax(x).
    offsets = e.masked(positions((x.shape[0], 1), 0) < steps, totals.detach() + (rest - rest.detach())).sum(0)
    loss = loss - (e.masked(loss != 0, offsets) if zero_infinity else offsets)
    loss = loss / lengths.clip(1).astype(loss.dtype) if reduction == "mean" else loss
    return reduced("CTCLoss", loss if log_probs.ndim == 3 else loss[0], reduction)


def _triplet(
    x: Core, positive: Core, negative: Core, given: Any = None, *, p: float = 2, swap: bool = False, eps: float = 1e-6,
    reduction: str = "mean", margin: Any = 1.0,
) -> Core:  # fmt: skip
    """max(d(x, positive) - d(x, negative) + margin, 0). A margin in the call replaces the cell's."""
    margin = margin if given is None else given
    return _triplet_with(
        x, positive, negative, swap=swap, reduction=reduction, margin=margin,
        distance_function=lambda a, b: outer(functional.pairwise_distance(a._tensor, b._tensor, p, eps)),
    )  # fmt: skip


def _triplet_with(
    x: Core, positive: Core, negative: Core, *, distance_function: Any = None, swap: bool = False,
    reduction: str = "mean", margin: Any = 1.0,
) -> Core:  # fmt: skip
    """`TripletMarginLoss` with any distance, by default the Euclidean."""

    def distance(a: Core, b: Core) -> Core:
        if distance_function is None:
            return functional.pairwise_distance(a, b, 2, 0.0)
        return inner(distance_function(shell(a), shell(b)))

    far = tensor.minimum(distance(x, negative), distance(positive, negative)) if swap else distance(x, negative)
    return reduced("TripletMarginLoss", ROWS["maximum"](distance(x, positive) - far + margin, 0), reduction)


define_cells(globals(), {
    "BCELoss": _binary, "BCEWithLogitsLoss": _binary_logits, "DiceLoss": _dice, "MultiClassDiceLoss": _dice_by_class,
    "FocalLoss": _focal, "CTCLoss": _connectionist, "TripletMarginLoss": _triplet,
    "TripletMarginWithDistanceLoss": _triplet_with,
    "RMSELoss": lambda logits, label: e.sqrt(_distance(logits, label, is_squared=True, reduction="mean")),
    "SmoothL1Loss": lambda logits, labels, *, beta=1.0, reduction="none": ROWS["smooth_l1_loss"](
        logits, _same_shape("SmoothL1Loss", logits, labels), beta, reduction),
    "HuberLoss": lambda logits, labels, *, reduction="mean", delta=1.0: ROWS["huber_loss"](
        logits, labels, reduction, delta),
    "SoftMarginLoss": lambda logits, labels, *, reduction="mean": functional.soft_margin_loss(
        logits, _like(logits, labels), reduction),
    "NLLLoss": lambda logits, labels, *, weight=None, ignore_index=-100, reduction="mean": functional.nll_loss(
        logits, labels.astype("int64"), _like(logits, weight), ignore_index, reduction),
    "KLDivLoss": lambda logits, labels, *, reduction="mean": functional.kl_div(logits, labels, reduction),
    "PoissonNLLLoss": lambda input, target, *, log_input=True, full=False, eps=1e-8, reduction="mean":
        functional.poisson_nll_loss(input, _like(input, target), log_input, full, eps, reduction),
    "GaussianNLLLoss": lambda logits, labels, var, *, full=False, eps=1e-6, reduction="mean":
        ROWS["gaussian_nll_loss"](logits, labels, var, full, eps, reduction),
    "MarginRankingLoss": lambda input1, input2, target, *, margin=0.0, reduction="mean":
        ROWS["margin_ranking_loss"](input1, input2, target, margin, reduction),
    "HingeEmbeddingLoss": lambda logits, labels, *, margin=1.0, reduction="mean": ROWS["hinge_embedding_loss"](
        logits, labels, margin, reduction),
    "CosineEmbeddingLoss": lambda logits_x1, logits_x2, labels, *, margin=0.0, reduction="mean":
        ROWS["cosine_embedding_loss"](logits_x1, logits_x2, labels, margin, reduction),
    "MultiLabelSoftMarginLoss": lambda x, target, *, weight=None, reduction="mean":
        functional.multi_label_soft_margin_loss(x, _like(x, target), _like(x, weight), reduction),
    "MultiMarginLoss": lambda x, target, given=None, *, p=1, margin=1.0, reduction="mean", weight=None:
        multi_margin(x, target, p, margin, weight if given is None else given, reduction),
    "MultilabelMarginLoss": lambda x, target, *, reduction="mean": functional.multi_label_margin_loss(
        x, target, reduction),
}, LossBase)  # fmt: skip
