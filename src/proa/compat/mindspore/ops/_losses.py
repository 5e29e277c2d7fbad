"""Losses."""

from __future__ import annotations

import math
from typing import Any

from proa import tensor as paddle
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.lookup import checked
from proa._engine.core.primitives.movement import positions, reshaped
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import zeros_like
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.losses import multi_margin, reduced
from proa._lib.ops.support import formula, number
from proa.compat.mindspore._gradients import grad
from proa.compat.mindspore._tensor import as_core, shell
from proa.compat.mindspore.ops._math import alike, floating
from proa.compat.mindspore.ops._table import define, late, refuse
from proa.nn import functional

classification, formulas = late("compat.mindspore.nn.loss._classification"), late("compat.mindspore.nn.loss._formulas")


def _difference(input: Core, target: Core) -> Core:
    x, y = alike(input, target)
    return floating(x) - floating(y)


def _huber(input: Core, target: Core, reduction: str = "mean", delta: float = 1.0) -> Core:
    """Half the squared difference up to `delta`, and linear beyond."""
    distance = paddle.abs(_difference(input, target))
    return reduced(
        "huber_loss", e.where(distance < delta, 0.5 * distance * distance, delta * (distance - delta / 2)), reduction
    )


def _smooth_l1(input: Core, target: Core, beta: float = 1.0, reduction: str = "none") -> Core:
    """`huber_loss` over `beta`."""
    if beta == 0:
        return reduced("smooth_l1_loss", paddle.abs(_difference(input, target)), reduction)
    return _huber(input, target, reduction, beta) / beta


def _nll_loss(
    inputs: Core, target: Core, weight: Core | None = None, ignore_index: int = -100, reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Core:  # fmt: skip
    """Minus the log-probability of each target, with the classes on axis 1."""
    if inputs.ndim == 1:
        inputs, target = inputs.unsqueeze(0), reshaped(target, [1])
    weight = paddle.ones([inputs.shape[1]], inputs.dtype) if weight is None else weight
    target = e.astype(target, dtypes.int64)
    loss = functional.nll_loss(inputs, target, weight, ignore_index, "none")
    if label_smoothing:
        spread = e.masked(target != ignore_index, -(paddle.moveaxis(inputs, 1, -1) * weight).mean(-1))
        loss = (1 - label_smoothing) * loss + label_smoothing * spread
    if reduction == "mean":
        return loss.sum() / _total_weight(target, weight, ignore_index)
    return reduced("nll_loss", loss, reduction)


def _total_weight(target: Core, weight: Core, ignore_index: int) -> Core:
    is_counted = paddle.flatten(target) != ignore_index
    return e.masked(is_counted, paddle.gather(weight, e.masked(is_counted, paddle.flatten(target)))).sum()


def _sparse_cross_entropy(logits: Core, labels: Core, *, is_grad: bool = False) -> Core:
    """The mean cross-entropy against indices, or with `is_grad` its gradient."""
    if not is_grad:
        return classification.cross_entropy(logits, labels)
    is_target = positions(logits.shape, 1) == checked("label", labels, logits.shape[1]).unsqueeze(1)
    return (functional.softmax(logits) - e.astype(is_target, logits.dtype)) / len(logits)


def _kl_div(logits: Core, labels: Core, reduction: str = "mean") -> Core:
    """`labels * (log(labels) - logits)`."""
    return functional.kl_div(logits, labels, reduction)


def _binary(logits: Core, labels: Core, weight: Core | None = None, reduction: str = "mean") -> Core:
    """The binary cross-entropy of probabilities."""
    return formulas._binary(logits, labels, weight=weight, reduction=reduction)


def _binary_logits(
    input: Core, target: Core, weight: Any = None, pos_weight: Any = None, reduction: str = "mean"
) -> Core:
    """The binary cross-entropy of logits."""
    return formulas._binary_logits(input, target, reduction=reduction, weight=weight, pos_weight=pos_weight)


def _forward_variables(log_probs: Core, targets: Core, steps: Core, lengths: Core, blank: int) -> Core:
    """[N, T, 2S + 1]: the log-probability of each prefix of the labels between blanks, after each step."""
    count, width = len(targets), 2 * targets.shape[1] + 1
    labels = paddle.full([count, width], blank, dtypes.int64)
    labels[:, 1::2] = e.masked(positions(targets.shape, 1) < lengths.unsqueeze(1), e.astype(targets, dtypes.int64))
    never, place = as_core(float("-inf"), log_probs.dtype), positions([count, width], 1)
    is_used = place <= 2 * lengths.unsqueeze(1)
    may_skip = (place > 1) & (labels != paddle.roll(labels, 2, 1))
    rows: list[Core] = []
    reached = paddle.where(place < 2, paddle.zeros_like(never), never)
    for step, logs in enumerate(log_probs.detach()):
        row = paddle.where(
            is_used & (step < steps).unsqueeze(1), reached + paddle.take_along_axis(logs, labels, 1), never
        )
        moves = [paddle.where(may, paddle.roll(row, by, 1), never) for by, may in ((1, place > 0), (2, may_skip))]
        reached = paddle.logsumexp(paddle.stack([row, *moves]), 0)
        rows.append(row)
    return paddle.stack(rows, 1)


def _ctc_loss(
    log_probs: Core, targets: Core, input_lengths: Any, target_lengths: Any, blank: int = 0, reduction: str = "mean",
    zero_infinity: bool = False,
) -> tuple[Core, Core]:  # fmt: skip
    """The CTC loss of log-probabilities [T, N, C], and the forward variables."""
    lengths = as_core(input_lengths, dtypes.int64), as_core(target_lengths, dtypes.int64)
    settings = {"blank": blank, "reduction": reduction, "zero_infinity": zero_infinity}
    loss = formulas._connectionist(log_probs, targets, *lengths, **settings)
    return loss, _forward_variables(log_probs, targets, *lengths, blank)


def _sparse_ctc_loss(
    x: Core, labels_indices: Core, labels_values: Core, sequence_length: Core, *,
    preprocess_collapse_repeated: bool = False, ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
) -> tuple[Core, Core]:  # fmt: skip
    """The CTC loss of logits [T, N, C] whose last class is the blank, and its gradient.

    `labels_indices` holds the entry and the step of each label. A blank among the labels ends them.
    """
    refuse("CTCLoss", preprocess_collapse_repeated=(preprocess_collapse_repeated, False),
           ctc_merge_repeated=(ctc_merge_repeated, True))  # fmt: skip
    (_, count, classes), entries = x.shape, labels_indices[:, 0]
    blank, longest = classes - 1, int(labels_indices[:, 1].max()) + 1 if labels_values.size else 1
    at = paddle.stack([entries, labels_indices[:, 1]], 1)
    labels = paddle.scatter_nd(at, e.astype(labels_values, dtypes.int64) - blank, [count, longest]) + blank
    is_label = paddle.cumsum(labels >= blank, 1) == 0
    rest = e.masked(is_label, labels).astype("int32"), e.astype(sequence_length, dtypes.int64), is_label.sum(1)

    def loss_of(logits: Core) -> Core:
        return functional.ctc_loss(logits, *rest, blank, "none", zero_infinity=ignore_longer_outputs_than_inputs)

    gradient = grad(lambda logits: shell(loss_of(logits._tensor)))
    return loss_of(x), gradient(shell(x.detach()))._tensor


def _ctc_greedy_decoder(inputs: Core, sequence_length: Core, merge_repeated: bool = True) -> list[Core]:
    """The best class at each step of [T, N, C], without the last class, as indices, values and a shape; and scores."""
    best = paddle.argmax(inputs, 2).T
    is_running = positions(best.shape, 1) < sequence_length.unsqueeze(1)
    is_kept = is_running & (best != inputs.shape[2] - 1)
    if merge_repeated:
        is_kept = is_kept & ((positions(best.shape, 1) == 0) | (best != paddle.roll(best, 1, 1)))
    columns = positions(best.shape, 0), paddle.cumsum(is_kept, 1) - 1, best
    entries, places, values = (paddle.masked_select(column, is_kept) for column in columns)
    shape = paddle.stack([as_core(len(best)), is_kept.sum(1).max()])
    scores = -e.masked(is_running, paddle.amax(inputs, 2).T).sum(1, keepdim=True)
    return [paddle.stack([entries, places], 1), values, shape, scores]


def _multi_margin(
    input: Core, target: Core, p: int = 1, margin: float = 1, weight: Core | None = None, reduction: str = "mean"
) -> Core:
    """The mean hinge loss of the target's score against each other."""
    return multi_margin(input, target, p, margin, weight, reduction)


@formula
def _hinge(x: Core, target: Core, margin: Core, *, reduction: str) -> Core:
    loss = e.masked(target > 0, x) + e.masked(target < 0, e.maximum(margin - x, zeros_like(margin)))
    return reduced("hinge_embedding_loss", loss, reduction)


@formula
def _ranking(x: Core, y: Core, target: Core, margin: Core, *, reduction: str) -> Core:
    return reduced("margin_ranking_loss", paddle.clip(margin - target * (x - y), 0), reduction)


def _cosine_embedding(input1: Core, input2: Core, target: Core, margin: float = 0.0, reduction: str = "mean") -> Core:
    """1 - cosine where the target is 1, and max(cosine - margin, 0) where it is -1."""
    pair = [floating(each) for each in alike(input1, input2)]
    x, y = map(e.widened, pair)
    if x.shape != y.shape or target.size != math.prod(x.shape[:-1]):
        raise ShapeError(f"cosine_embedding_loss: inputs {x.shape} and {y.shape} do not fit the target {target.shape}.")
    norms = paddle.vector_norm(x, 2, -1) * paddle.vector_norm(y, 2, -1)
    cosine = (x * y).sum(-1) / paddle.where(norms == 0, 1.0, norms)
    target = reshaped(target, cosine.shape)
    loss = e.masked(target == 1, 1 - cosine) + e.masked(target == -1, e.maximum(*alike(cosine - margin, 0)))
    return e.astype(reduced("cosine_embedding_loss", loss, reduction), pair[0].dtype)


def _gaussian(x: Core, target: Core, var: Core, full: bool = False, eps: float = 1e-6, reduction: str = "mean") -> Core:
    """The negative log-likelihood under a normal distribution. A variance below `eps` counts as that."""
    floor = paddle.where(var < 0, var, as_core(eps, var.dtype))  # A negative one must still be refused.
    return functional.gaussian_nll_loss(x, target, e.maximum(var, floor), full, eps, reduction)


define({
    "mse_loss": lambda input, target, reduction="mean": reduced(
        "mse_loss", paddle.square(_difference(input, target)), reduction),
    "l1_loss": lambda input, target, reduction="mean": _smooth_l1(input, target, 0, reduction),
    "huber_loss": _huber,
    "smooth_l1_loss": _smooth_l1,
    "SmoothL1Loss": lambda logits, labels, *, beta=1.0, reduction="none": _smooth_l1(logits, labels, beta, reduction),
    "cross_entropy": lambda input, target, weight=None, ignore_index=-100, reduction="mean", label_smoothing=0.0: (
        classification.cross_entropy(input, target, weight, ignore_index, reduction, label_smoothing)),
    "SparseSoftmaxCrossEntropyWithLogits": _sparse_cross_entropy,
    "nll_loss": _nll_loss,
    "NLLLoss": lambda logits, labels, weight, *, reduction="mean", ignore_index=-100: (
        _nll_loss(logits, labels, weight, ignore_index, reduction), _total_weight(labels, weight, ignore_index)),
    "binary_cross_entropy": _binary,
    "BinaryCrossEntropy": lambda logits, labels, weight=None, *, reduction="mean": _binary(
        logits, labels, weight, reduction),
    "binary_cross_entropy_with_logits": _binary_logits,
    "BCEWithLogitsLoss": lambda input, target, weight=None, pos_weight=None, *, reduction="mean": _binary_logits(
        input, target, weight, pos_weight, reduction),
    "SigmoidCrossEntropyWithLogits": lambda logits, label: _binary_logits(logits, label.detach(), reduction="none"),
    "kl_div": _kl_div,
    "KLDivLoss": lambda logits, labels, *, reduction="mean": _kl_div(logits, labels, reduction),
    "SoftMarginLoss": lambda logits, labels, *, reduction="mean": functional.soft_margin_loss(
        logits, labels, reduction),
    "soft_margin_loss": lambda input, target, reduction="mean": functional.soft_margin_loss(input, target, reduction),
    "multi_margin_loss": _multi_margin,
    "MultiMarginLoss": lambda inputs, target, weight=None, *, p=1, margin=1.0, reduction="mean": _multi_margin(
        inputs, target, p, margin, weight, reduction),
    "multilabel_margin_loss": lambda input, target, reduction="mean": functional.multi_label_margin_loss(
        input, target, reduction),
    "multilabel_soft_margin_loss": lambda input, target, weight=None, reduction="mean": (
        functional.multi_label_soft_margin_loss(*alike(input, target), weight, reduction)),
    "margin_ranking_loss": lambda input1, input2, target, margin=0.0, reduction="mean": _ranking(
        input1, input2, as_core(target, input1.dtype), number(margin, input1), reduction=reduction),
    "hinge_embedding_loss": lambda inputs, targets, margin=1.0, reduction="mean": _hinge(
        inputs, as_core(targets, inputs.dtype), number(margin, inputs), reduction=reduction),
    "cosine_embedding_loss": _cosine_embedding,
    "triplet_margin_loss": lambda anchor, positive, negative, margin=1.0, p=2, eps=1e-6, swap=False, reduction="mean": (
        functional.triplet_margin_loss(anchor, positive, negative, margin, p, eps, swap, reduction)),
    "gaussian_nll_loss": _gaussian,
    "ctc_loss": _ctc_loss,
    "CTCLossV2": lambda log_probs, targets, input_lengths, target_lengths, *, blank=0, reduction="none",
    zero_infinity=False: _ctc_loss(log_probs, targets, input_lengths, target_lengths, blank, reduction, zero_infinity),
    "CTCLoss": _sparse_ctc_loss,
    "ctc_greedy_decoder": _ctc_greedy_decoder,
    "CTCGreedyDecoder": lambda inputs, sequence_length, *, merge_repeated=True: _ctc_greedy_decoder(
        inputs, sequence_length, merge_repeated),
})  # fmt: skip
