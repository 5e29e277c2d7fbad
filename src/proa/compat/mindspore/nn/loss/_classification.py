"""Losses over classes."""

from __future__ import annotations

import functools
import warnings
from typing import Any

from proa._engine.core.bounds import bounds_of
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import astype, masked, widened
from proa._engine.core.primitives.lookup import checked
from proa._engine.core.primitives.losses import softmax_cross_entropy
from proa._engine.core.primitives.movement import positions, reshaped
from proa._engine.core.primitives.normalization import log_softmax
from proa._engine.core.primitives.reduction import sum_
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.losses import aligned, class_weights, reduced, total
from proa.compat.mindspore._tensor import Tensor, shell
from proa.compat.mindspore.nn._operators import operator
from proa.compat.mindspore.nn.loss._base import LossBase
from proa.compat.mindspore.ops._neural import soft_cross_entropy

__all__ = ["CrossEntropyLoss", "SoftmaxCrossEntropyWithLogits"]


@composite
def _cross_entropy(x: Core, label: Core, weight: Core | None = None, *, options: tuple[Any, ...]) -> Core:
    (ignore, reduction, smoothing), name, axis = options, "cross_entropy", min(x.ndim - 1, 1)
    classes, wide = positions(x.shape, axis), widened(x)
    weights: Any = 1.0 if weight is None else reshaped(class_weights(name, weight, x, axis), classes.shape)
    if label.dtype.is_float:
        if label.shape != x.shape:
            raise ShapeError(f"{name}: probabilities must have the shape {x.shape} of the logits, got {label.shape}.")
        target = astype(label, wide.dtype) * (1 - smoothing) + smoothing / x.shape[axis]
        loss = -sum_(log_softmax(wide, axis=axis) * target * weights, axes=(axis,))
        return astype(reduced(name, loss.squeeze(axis), reduction), x.dtype)
    index = aligned(name, x, astype(label, dtypes.int64), axis)
    counts, loss = index != ignore, softmax_cross_entropy(x, index, axis=axis)
    share = astype(counts, loss.dtype)
    if weight is not None:
        share = masked(counts, sum_(masked(classes == index, weights), axes=(axis,)))
        loss = loss * share
    if smoothing:
        spread = -sum_(log_softmax(wide, axis=axis) * weights, axes=(axis,))
        loss = loss * (1 - smoothing) + spread * (smoothing / x.shape[axis])
    loss = reshaped(masked(counts, loss), label.shape)
    return astype(total(loss) / total(share) if reduction == "mean" else reduced(name, loss, reduction), x.dtype)


def _fits(label: Core, classes: int) -> bool:
    """Whether the labels are known to."""
    bounds = bounds_of(label._value) if label.dtype.is_integer else None
    return bounds is not None and bounds[0] >= 0 and bounds[1] < classes


def _checked(what: str, label: Core, classes: int, ignore: int | None = None) -> Core:
    """`checked`, which would spend an op on widening the usual int32 labels even when they are known to fit."""
    return label if _fits(label, classes) else checked(what, label, classes, ignore=ignore)


@functools.cache
def _warn_once() -> None:
    message = "SoftmaxCrossEntropyWithLogits: a label may lie outside the classes. As in MindSpore, its loss is 0."
    warnings.warn(message, stacklevel=2)


def _by_one_hot(logits: Core, labels: Core) -> Core:
    if not labels.dtype.is_integer or labels.size != len(logits):
        raise ShapeError(f"SoftmaxCrossEntropyWithLogits: expected {len(logits)} integer labels, got {labels.shape}.")
    _warn_once()
    is_hot = positions(logits.shape, 1) == reshaped(labels, [labels.size, 1])
    return soft_cross_entropy(logits, astype(is_hot, logits.dtype))[0]


def cross_entropy(
    input: Core, target: Core, weight: Core | None = None, ignore_index: int = -100, reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Core:  # fmt: skip
    """The cross-entropy of logits with their classes on axis 1, against indices or probabilities."""
    shape = input._value.spec.shape
    if not target._value.spec.dtype.is_float:
        target = _checked("cross_entropy: label", target, shape[len(shape) > 1], ignore_index)
    options = ignore_index, reduction, label_smoothing
    if weight is None:
        return _cross_entropy(input, target, options=options)
    return _cross_entropy(input, target, weight, options=options)


class CrossEntropyLoss(LossBase):
    """The cross-entropy of logits with their classes on axis 1. The mean leaves out labels of `ignore_index`."""

    def __init__(
        self, weight: Any = None, ignore_index: int = -100, reduction: str = "mean", label_smoothing: float = 0.0
    ) -> None:
        super().__init__(reduction)
        if not 0 <= label_smoothing <= 1:
            raise ValueError(f"CrossEntropyLoss: label_smoothing must be in [0, 1], got {label_smoothing}.")
        self.weight, self.ignore_index, self.label_smoothing = weight, ignore_index, label_smoothing

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        weight = None if self.weight is None else self.weight._tensor
        return shell(
            cross_entropy(
                logits._tensor, labels._tensor, weight, self.ignore_index, self.reduction, self.label_smoothing
            )
        )


class SoftmaxCrossEntropyWithLogits(LossBase):
    """The cross-entropy of logits [N, C] against distributions, or if `sparse` indices. It is unreduced by default."""

    softmax_cross_entropy, one_hot = operator("SoftmaxCrossEntropyWithLogits"), operator("OneHot")
    on_value, off_value = Tensor(1.0), Tensor(0.0)

    def __init__(self, sparse: bool = False, reduction: str | None = "none", *, is_grad: bool = False) -> None:
        super().__init__(reduction)
        if is_grad:
            raise NotImplementedError("SoftmaxCrossEntropyWithLogits: is_grad=True is not supported.")
        self.sparse = sparse

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        if not self.sparse:
            return self.get_loss(shell(soft_cross_entropy(logits._tensor, labels._tensor)[0]))
        if logits.ndim != 2:
            raise ShapeError(f"SoftmaxCrossEntropyWithLogits: logits must be [N, C], got {logits.shape}.")
        if self.reduction != "mean" and not _fits(labels._tensor, logits.shape[1]):
            return self.get_loss(shell(_by_one_hot(logits._tensor, labels._tensor)))
        index = _checked("SoftmaxCrossEntropyWithLogits: label", labels._tensor, logits.shape[1])
        reduction = "mean" if self.reduction == "mean" else self._reduces_by()
        return shell(_cross_entropy(logits._tensor, index, options=(-1, reduction, 0.0)))
