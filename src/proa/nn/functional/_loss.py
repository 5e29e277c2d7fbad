"""Losses that compare element with element, or row with row. `reduction` is "mean", "sum" or "none"."""

from __future__ import annotations

import functools
from typing import Any

from proa._engine import release
from proa._engine.core.checks import broadcast_shapes
from proa._engine.core.primitive import Composite, composite
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.lookup import checked
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.primitives.reduction import sum_
from proa._engine.core.tensor import Tensor, spec_of, wrap
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.ops import losses
from proa._lib.ops.losses import check_same_shape, hinge, logistic_loss, or_one, reduced, total
from proa._lib.ops.numbers import select, smooth_relu
from proa._lib.ops.support import check_choice, check_rank, formula, number
from proa._lib.spellings import Function, respell
from proa.nn.functional._common import pairwise_distance


def _at_least_1d(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_at_least_1d, result))
    return result if result.ndim else reshaped(result, [1])


def loss_function(function: Function) -> Function:
    """Decorate a loss that can be one number, which had the shape [1] before Paddle 2.5. `target` means `label`."""

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        if keywords:
            respell(function.__name__, keywords, {"target": "label"})
        result = function(*args, **keywords)
        return _at_least_1d(result) if release.of("paddle") < (2, 5) else result

    return call  # type: ignore[return-value]


def fixed(label: Tensor) -> Tensor:
    """`label` off the tape. Programs pass computed targets, such as a teacher's, where Paddle gives no gradient."""
    return label if getattr(label, "stop_gradient", True) else wrap(label._value)


def has_closed_hinges() -> bool:
    """Whether a loss that Paddle writes with `clip` has a gradient exactly at its margin."""
    return release.of("paddle") >= (3, 1)


@formula
def _distance_loss(x: Tensor, label: Tensor, *, name: str, reduction: str) -> Tensor:
    broadcast_shapes(name, spec_of(x).shape, spec_of(label).shape)
    error = x - label
    return reduced(name, e.abs_(error) if name == "l1_loss" else error * error, reduction)


@loss_function
def mse_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None) -> Tensor:
    """(input - label) ** 2. The two broadcast, so [N, 1] against [N] compares every pair."""
    return _distance_loss(input, label, name="mse_loss", reduction=reduction)


def square_error_cost(input: Tensor, label: Tensor) -> Tensor:
    """(input - label) ** 2, unreduced."""
    return _distance_loss(input, label, name="square_error_cost", reduction="none")


@loss_function
def l1_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None) -> Tensor:
    """|input - label|."""
    return _distance_loss(input, label, name="l1_loss", reduction=reduction)


@formula
def _smooth_l1_loss(x: Tensor, label: Tensor, delta: Tensor, *, is_huber: bool, reduction: str) -> Tensor:
    check_same_shape("smooth_l1_loss", x, label)
    error = x - label
    loss = e.where(e.abs_(error) <= delta, error * error * 0.5, delta * (e.abs_(error) - delta * 0.5))
    return reduced("smooth_l1_loss", loss if is_huber else loss / delta, reduction)


@loss_function
def smooth_l1_loss(
    input: Tensor,
    label: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    is_huber: bool = True,
    name: str | None = None,
) -> Tensor:
    """Huber's loss: half the squared error up to `delta` and linear beyond. Without `is_huber`, that over `delta`."""
    is_huber = bool(is_huber) or is_huber is None  # Paddle 2 had the name in this position.
    if delta < 0 or (delta == 0 and not is_huber):
        raise ValueError(f"smooth_l1_loss: delta must be positive, got {delta}.")
    return _smooth_l1_loss(input, label, number(delta, input), is_huber=is_huber, reduction=reduction)


def _floored_logs(x: Tensor) -> list[Tensor]:
    return [select(log < -100, -100, log) for log in (e.log(x), e.log1p(-x))]


def _bernoulli_loss(x: Tensor, label: Tensor) -> Tensor:
    yes, no = _floored_logs(x)
    return (label - 1) * no - label * yes


class _BoundedGradient(Composite):
    """The derivative of the logarithm would overflow at a saturated sigmoid, and turn its gradient into NaN."""

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, label: Tensor) -> list[Tensor]:
        spread, (yes, no) = x * (1 - x), _floored_logs(x)
        return [grad * (x - label) / select(spread < 1e-12, 1e-12, spread), grad * (no - yes)]


_bernoulli = _BoundedGradient(_bernoulli_loss)


@composite
def _rounded_outwards(x: Tensor) -> Tensor:
    wide = e.astype(x, dtypes.float64 if x.dtype is dtypes.float64 else dtypes.float32)
    return e.astype(e.where(wide < 0, e.floor(wide), e.ceil(wide)), dtypes.int64)


@formula
def _binary_cross_entropy(x: Tensor, label: Tensor, weight: Tensor, *, reduction: str) -> Tensor:
    check_same_shape("binary_cross_entropy", x, label)
    return reduced("binary_cross_entropy", _bernoulli(x, label) * weight, reduction)


@loss_function
def binary_cross_entropy(
    input: Tensor, label: Tensor, weight: Tensor | None = None, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """-weight * (label * log(input) + (1 - label) * log(1 - input)), with each logarithm at least -100."""
    what = "binary_cross_entropy: an input is not a probability in [0, 1]; rounded away from zero,"
    checked(what, _rounded_outwards(input), 2)
    return _binary_cross_entropy(input, fixed(label), or_one(weight, input), reduction=reduction)


@loss_function
def binary_cross_entropy_with_logits(
    logit: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`binary_cross_entropy` of sigmoid(logit). `pos_weight` scales the positive term; a label of -100 costs 0."""
    factors = or_one(weight, logit), fixed(or_one(pos_weight, logit))
    return losses.binary_cross_entropy_with_logits(logit, fixed(label), *factors, reduction=reduction)


@formula
def _sigmoid_focal_loss(
    x: Tensor, label: Tensor, normalizer: Tensor, alpha: Tensor, *, gamma: float, reduction: str
) -> Tensor:
    check_same_shape("sigmoid_focal_loss", x, label)
    miss = e.sigmoid(-x) * label + e.sigmoid(x) * (1 - label)
    balance = alpha * label + (1 - alpha) * (1 - label)
    loss = balance * miss**gamma * logistic_loss(x, fixed(label)) / normalizer
    return reduced("sigmoid_focal_loss", loss, reduction)


@loss_function
def sigmoid_focal_loss(
    logit: Tensor,
    label: Tensor,
    normalizer: Tensor | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
    name: str | None = None,
) -> Tensor:
    """The logistic loss, scaled down where the prediction is already good (Lin et al., 2017), over `normalizer`."""
    numbers = number(or_one(normalizer, logit), logit), number(alpha, logit)
    return _sigmoid_focal_loss(logit, label, *numbers, gamma=gamma, reduction=reduction)


@formula
def _log_loss(x: Tensor, label: Tensor, *, epsilon: float) -> Tensor:
    check_same_shape("log_loss", x, label)
    return (label - 1) * e.log(1 - x + epsilon) - label * e.log(x + epsilon)


def log_loss(input: Tensor, label: Tensor, epsilon: float = 1e-4, name: str | None = None) -> Tensor:
    """The unreduced binary cross-entropy, with `epsilon` added inside both logarithms."""
    return _log_loss(input, fixed(label), epsilon=epsilon)


@formula
def _kl_div(x: Tensor, label: Tensor, *, reduction: str, log_target: bool) -> Tensor:
    check_choice("kl_div", "reduction", reduction, ("mean", "batchmean", "sum", "none"))
    check_same_shape("kl_div", x, label)
    if log_target:
        loss = e.exp(label) * (label - x)
    else:
        loss = label * select(label <= 0, 0, e.log(select(label <= 0, 1, label)) - x)
    return total(loss) / (x.shape or [1])[0] if reduction == "batchmean" else reduced("kl_div", loss, reduction)


@loss_function
def kl_div(
    input: Tensor, label: Tensor, reduction: str = "mean", log_target: bool = False, name: str | None = None
) -> Tensor:
    """label * (log(label) - input), for log-probabilities `input`. "batchmean" divides the sum by the batch size."""
    log_target = not isinstance(log_target, str) and bool(log_target)
    return _kl_div(input, fixed(label), reduction=reduction, log_target=log_target)


@formula
def _margin_ranking_loss(x: Tensor, other: Tensor, label: Tensor, margin: Tensor, *, reduction: str) -> Tensor:
    return reduced("margin_ranking_loss", e.relu((other - x) * label + margin), reduction)


@loss_function
def margin_ranking_loss(
    input: Tensor, other: Tensor, label: Tensor, margin: float = 0.0, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """max(0, margin - label * (input - other)), for labels 1 and -1."""
    return _margin_ranking_loss(input, other, label, number(margin, input), reduction=reduction)


@formula
def _hinge_embedding_loss(x: Tensor, label: Tensor, margin: Tensor, *, reduction: str) -> Tensor:
    loss = e.masked(label == 1, x) + e.masked(label == -1, e.relu(margin - x))
    return reduced("hinge_embedding_loss", loss, reduction)


@loss_function
def hinge_embedding_loss(
    input: Tensor, label: Tensor, margin: float = 1.0, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """`input` where the label is 1, and max(0, margin - input) where it is -1."""
    return _hinge_embedding_loss(input, label, number(margin, input), reduction=reduction)


@formula
def _soft_margin_loss(x: Tensor, label: Tensor, *, reduction: str) -> Tensor:
    check_same_shape("soft_margin_loss", x, label)
    return reduced("soft_margin_loss", smooth_relu(-x * label), reduction)


@loss_function
def soft_margin_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None) -> Tensor:
    """log(1 + exp(-label * input)), for labels 1 and -1."""
    return _soft_margin_loss(input, label, reduction=reduction)


@formula
def _cosine_embedding_loss(
    x1: Tensor, x2: Tensor, label: Tensor, margin: Tensor, *, is_closed: bool, reduction: str
) -> Tensor:
    name = "cosine_embedding_loss"
    check_rank(name, x1, 1, 2)
    check_rank(f"{name}: label", label, 1)
    if x1.shape != x2.shape:
        raise ShapeError(f"{name}: the inputs must have the same shape, got {x1.shape} and {x2.shape}.")
    dot, first, second = (sum_(a * b, axes=(x1.ndim - 1,)) for a, b in ((x1, x2), (x1, x1), (x2, x2)))
    cosine = reshaped(dot / e.sqrt((first + 1e-11) * (second + 1e-11)), x1.shape[:-1])
    loss = e.masked(label == 1, 1 - cosine) + e.masked(label == -1, hinge(cosine - margin, is_closed))
    return reduced(name, loss, reduction)


@loss_function
def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, label: Tensor, margin: float = 0, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """For the cosine of each pair of rows: 1 - cosine where the label is 1, max(0, cosine - margin) where it is -1."""
    tensors = input1, input2, label, number(margin, input1)
    return _cosine_embedding_loss(*tensors, is_closed=has_closed_hinges(), reduction=reduction)


@formula
def _triplet_margin_loss(
    x: Tensor, positive: Tensor, negative: Tensor, margin: Tensor, *, options: tuple[Any, ...], **metric: Any
) -> Tensor:
    swap, is_closed, reduction = options
    far = pairwise_distance(x, negative, **metric)
    if swap:
        other = pairwise_distance(positive, negative, **metric)
        far = e.minimum(far, other) if is_closed else e.where(far < other, far, other)  # as `minimum` of that release
    excess = pairwise_distance(x, positive, **metric) - far + margin
    return reduced("triplet_margin_loss", hinge(excess, is_closed), reduction)


@loss_function
def triplet_margin_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """max(0, d(input, positive) - d(input, negative) + margin); `swap` measures from whichever is nearer `negative`."""
    tensors = input, positive, negative, number(margin, input)
    return _triplet_margin_loss(*tensors, options=(swap, has_closed_hinges(), reduction), p=p, epsilon=epsilon)
