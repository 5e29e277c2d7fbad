"""The parts of losses, and accuracy."""

from __future__ import annotations

from typing import Any

from proa._engine.core.checks import check_float
from proa._engine.core.primitive import composite, composite_many
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.elementwise import astype, masked, widened
from proa._engine.core.primitives.lookup import checked, take, take_along
from proa._engine.core.primitives.movement import positions, reshaped
from proa._engine.core.primitives.reduction import mean, sum_
from proa._engine.core.tensor import Tensor, scalar, spec_of
from proa._engine.ir import dtypes
from proa._engine.ir.errors import RangeError, ShapeError
from proa._lib.ops.numbers import select, smooth_relu
from proa._lib.ops.support import check_choice, check_rank, formula, number


def total(x: Tensor) -> Tensor:
    return reshaped(sum_(x, axes=tuple(range(x.ndim))), ()) if x.ndim else x


def reduced(name: str, loss: Tensor, reduction: str) -> Tensor:
    check_choice(name, "reduction", reduction, ("mean", "sum", "none"))
    if reduction == "none":
        return loss
    return total(loss) if reduction == "sum" else total(loss) / loss.size


def check_same_shape(name: str, x: Tensor, label: Tensor) -> None:
    if x.shape != label.shape:
        raise ShapeError(f"{name}: input {x.shape} and label {label.shape} must have the same shape.")


def or_one(factor: Tensor | None, beside: Tensor) -> Tensor:
    return number(1, beside) if factor is None else factor


def logistic_loss(x: Tensor, label: Tensor, positive: Tensor | float = 1) -> Tensor:
    return label * positive * smooth_relu(-x) + (1 - label) * smooth_relu(x)


@formula
def binary_cross_entropy_with_logits(
    x: Tensor, label: Tensor, weight: Tensor, positive: Tensor, *, reduction: str
) -> Tensor:
    name = "binary_cross_entropy_with_logits"
    check_same_shape(name, x, label)
    return reduced(name, e.masked(label != -100, logistic_loss(x, label, positive)) * weight, reduction)


def aligned(name: str, x: Tensor, label: Tensor, axis: int) -> Tensor:
    """Class indices with an axis of size 1 where `x` has its classes."""
    check_float(name, spec_of(x))
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    if label.shape not in (before + after, [*before, 1, *after]):
        raise ShapeError(
            f"{name}: input {x.shape} with its classes on axis {axis} needs labels of shape {before + after} "
            f"or {[*before, 1, *after]}, got {label.shape}."
        )
    return reshaped(label, [*before, 1, *after])


def class_weights(name: str, weight: Tensor, x: Tensor, axis: int) -> Tensor:
    if weight.size != x.shape[axis]:
        raise ShapeError(f"{name}: input {x.shape} has {x.shape[axis]} classes, but weight has shape {weight.shape}.")
    return astype(reshaped(weight, [weight.size]), widened(x).dtype)


@composite
def _multi_margin_loss(x: Tensor, label: Tensor, margin: Tensor, *weight: Tensor, options: tuple[Any, ...]) -> Tensor:
    p, is_closed, reduction = options
    if label.size != x.shape[0] or any(each.size != x.shape[1] for each in weight):
        raise ShapeError(f"multi_margin_loss: input {x.shape} needs a label for each row and a weight for each class.")
    label, wide = reshaped(label, [label.size, 1]), e.widened(x)
    misses = e.masked(positions(x.shape, 1) != label, hinge(margin - take_along(wide, label, 1) + wide, is_closed) ** p)
    loss = mean(misses, (1,))
    for each in weight:
        loss = loss * take(reshaped(each, [each.size]), label, axis=0)
    return e.astype(reduced("multi_margin_loss", reshaped(loss, [label.size]), reduction), x.dtype)


def multi_margin(
    x: Tensor, label: Tensor, p: int, margin: float, weight: Tensor | None, reduction: str, *, is_closed: bool = False
) -> Tensor:
    check_rank("multi_margin_loss", x, 2)
    label, weights = checked("multi_margin_loss: label", label, x.shape[1]), [] if weight is None else [weight]
    return _multi_margin_loss(x, label, number(margin, x), *weights, options=(p, is_closed, reduction))


def ranks(name: str, scores: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
    """The place of each label in a stable descending sort with NaN first, and whether it is a class at all."""
    if not scores.ndim or label.shape not in (scores.shape[:-1], [*scores.shape[:-1], 1], scores.shape):
        raise ShapeError(
            f"{name}: labels of shape {label.shape} do not fit scores of shape {scores.shape}. "
            "Give one class for each row of scores, or one-hot rows."
        )
    *rows, classes = scores.shape
    if label.shape == scores.shape and classes != 1:
        label = label.argmax(-1)
    label, scores, axes = reshaped(astype(label, dtypes.int64), [*rows, 1]), widened(scores), (len(rows),)
    index = positions(scores.shape, len(rows))
    own = sum_(masked(index == label, scores), axes=axes)
    is_nan, own_is_nan = scores != scores, own != own
    is_ahead = (scores > own) | (is_nan & ~own_is_nan) | (((scores == own) | is_nan) & (index < label))
    return sum_(astype(is_ahead, dtypes.int32), axes=axes), (label >= 0) & (label < classes)


@composite_many
def accuracy(scores: Tensor, label: Tensor, *, k: int) -> list[Tensor]:
    rank, is_class = ranks("accuracy", scores, label)
    if not 1 <= k <= scores.shape[-1]:
        raise RangeError(f"accuracy: k={k} is out of range [1, {scores.shape[-1]}] for scores of {scores.shape}.")
    correct = reshaped(sum_(astype((rank < k) & is_class, dtypes.int32), axes=tuple(range(rank.ndim))), [])
    return [astype(correct, dtypes.float32) / max(rank.size, 1), correct, scalar(rank.size, dtypes.int32)]


def hinge(x: Tensor, is_closed: bool) -> Tensor:
    return select(x < 0, 0, x) if is_closed else e.relu(x)
