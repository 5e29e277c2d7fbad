"""Losses over classes."""

from __future__ import annotations

from typing import Any

from proa._engine.core.checks import check_axis, check_float
from proa._engine.core.primitive import composite
from proa._engine.core.primitives import normalization
from proa._engine.core.primitives.elementwise import astype, log, masked, widened
from proa._engine.core.primitives.lookup import checked, take
from proa._engine.core.primitives.losses import softmax_cross_entropy
from proa._engine.core.primitives.movement import positions, reshaped
from proa._engine.core.primitives.reduction import sum_
from proa._engine.core.tensor import Tensor, explain_in_caller, spec_of
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._lib.ops.losses import aligned, class_weights, reduced, total
from proa._lib.ops.numbers import select
from proa._lib.ops.support import number
from proa.nn.functional._activation import softmax
from proa.nn.functional._loss import fixed, loss_function


def _classes(name: str, x: Tensor, axis: int) -> int:
    try:
        return x._value.spec.shape[axis]
    except AttributeError as error:
        explain_in_caller(error)
        raise
    except (IndexError, TypeError):
        check_axis(name, axis, x.ndim)
        raise ShapeError(f"{name}: the input needs an axis of classes, got shape {x.shape}.") from None


def _weighted(name: str, loss: Tensor, share: Tensor, reduction: str) -> Tensor:
    """`loss` reduced, where the mean divides by the sum of `share` and is 0 if that is."""
    if reduction != "mean":
        return reduced(name, loss, reduction)
    shares = total(share)
    return total(loss) / select(shares == 0, 1, shares)


@composite
def _hard_labels(x: Tensor, label: Tensor, weight: Tensor | None = None, *, options: tuple[Any, ...]) -> Tensor:
    name, holds, axis, ignore, reduction = options
    axis %= x.ndim
    index = aligned(name, x, label, axis)
    counts = index != ignore
    if holds == "logits":
        loss = softmax_cross_entropy(x, index, axis=axis)
    else:
        picked = sum_(masked(positions(x.shape, axis) == index, widened(x)), axes=(axis,))
        loss = -log(select(~counts, 1, picked)) if holds == "probabilities" else -picked
    share = astype(counts, loss.dtype)
    if weight is not None:
        share = masked(counts, take(class_weights(name, weight, x, axis), index, axis=0))
        loss = loss * share
    return astype(_weighted(name, reshaped(masked(counts, loss), label.shape), share, reduction), x.dtype)


@composite
def _soft_labels(
    x: Tensor, label: Tensor, smoothing: Tensor, weight: Tensor | None = None, *, options: tuple[Any, ...]
) -> Tensor:
    name, holds, axis, ignore, reduction = options
    check_float(name, spec_of(x))
    axis, wide = axis % x.ndim, widened(x)
    counts = None
    if ignore is not None:  # Class indices, which smoothing makes soft.
        index = aligned(name, x, label, axis)
        label, counts = positions(x.shape, axis) == index, index != ignore
    elif label.shape != x.shape:
        raise ShapeError(f"{name}: soft labels must have the input's shape {x.shape}, got {label.shape}.")
    target = astype(label, wide.dtype) * (1 - smoothing) + smoothing / x.shape[axis]
    if counts is not None:
        target = masked(counts, target)
    # A class that is impossible and not asked for costs nothing, rather than 0 * inf.
    if holds == "logits":
        logs = normalization.log_softmax(wide, axis=axis)
        logs = select((target == 0) & (logs == float("-inf")), 0, logs)
    else:
        logs = log(select((target == 0) & (wide == 0), 1, wide))
    loss = -sum_(fixed(target) * logs, axes=(axis,))
    if weight is not None:
        weights = reshaped(class_weights(name, weight, x, axis), positions(x.shape, axis).shape)
        share = sum_(target * weights, axes=(axis,))
        return astype(_weighted(name, loss * share, share, reduction), x.dtype)
    if counts is not None:
        return astype(_weighted(name, loss, astype(counts, loss.dtype), reduction), x.dtype)
    return astype(reduced(name, loss, reduction), x.dtype)


@loss_function
def cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """The cross-entropy of logits, or without `use_softmax` of probabilities, with the classes on `axis`.

    `label` holds class indices, with or without an axis of size 1 for the classes, or with `soft_label`
    distributions. `weight` has one factor for each class. The mean divides by the summed weights of the labels
    that are not `ignore_index`, and is 0 if there are none.
    """
    classes = _classes("cross_entropy", input, axis)
    holds = "logits" if use_softmax else "probabilities"
    weights = () if weight is None else (weight,)
    try:
        is_float = label._value.spec.dtype.is_float
    except AttributeError as error:
        explain_in_caller(error)
        raise
    if not (soft_label or label_smoothing):
        if is_float:
            raise DTypeError(f"cross_entropy: labels must be integers unless soft_label=True, got {spec_of(label)}.")
        label = checked("cross_entropy: label", label, classes, ignore=ignore_index)
        return _hard_labels(input, label, *weights, options=("cross_entropy", holds, axis, ignore_index, reduction))
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"cross_entropy: label_smoothing must be between 0 and 1, got {label_smoothing}.")
    are_indices = bool(label_smoothing) and not is_float and (classes == 1 or label.shape != input.shape)
    if are_indices:
        label = checked("cross_entropy: label", label, classes, ignore=ignore_index)
    elif ignore_index != -100:
        raise ValueError(f"cross_entropy: soft labels have no index to ignore, got ignore_index={ignore_index}.")
    options = "cross_entropy", holds, axis, ignore_index if are_indices else None, reduction
    label = fixed(label) if weight is None else label  # The weights are mixed by the label, with a gradient.
    return _soft_labels(input, label, number(label_smoothing, input), *weights, options=options)


def softmax_with_cross_entropy(
    logits: Tensor,
    label: Tensor,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Any:
    """The unreduced `cross_entropy`, with size 1 on `axis`; with `return_softmax` also the probabilities."""
    name = "softmax_with_cross_entropy"
    classes = _classes(name, logits, axis)
    if soft_label:
        loss = _soft_labels(logits, fixed(label), number(0, logits), options=(name, "logits", axis, None, "none"))
    else:
        index = aligned(
            name, logits, checked(f"{name}: label", label, classes, ignore=ignore_index), axis % logits.ndim
        )
        loss = _hard_labels(logits, index, options=(name, "logits", axis, ignore_index, "none"))
    return (loss, softmax(logits, axis)) if return_softmax else loss


@loss_function
def nll_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Minus the log-probability of each label, from `input` [N, classes, ...]. It reduces as `cross_entropy` does."""
    label = checked("nll_loss: label", label, _classes("nll_loss", input, 1), ignore=ignore_index)
    if input.ndim == label.ndim == 2 and label.shape[1] == 1:
        label = reshaped(label, label.shape[:1])
    weights = () if weight is None else (fixed(weight),)
    return _hard_labels(input, label, *weights, options=("nll_loss", "logs", 1, ignore_index, reduction))
