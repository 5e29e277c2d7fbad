"""Losses, which are never reduced, and measures."""

from __future__ import annotations

import math
from typing import Any

from proa import static, tensor
from proa._engine.core.primitive import composite
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.lookup import checked
from proa._engine.core.primitives.movement import positions, reshaped
from proa._engine.core.primitives.reduction import sum_
from proa._engine.core.tensor import Tensor, scalar
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.losses import accuracy as _counted
from proa._lib.programs.op import op, put
from proa._lib.programs.ragged import like, row_wise
from proa.compat.fluid.layers._activations import softmax
from proa.compat.fluid.layers._support import at_least_1d
from proa.nn import functional

__all__ = [
    "cross_entropy", "softmax_with_cross_entropy", "sigmoid_cross_entropy_with_logits", "square_error_cost", "accuracy",
    "auc",
]  # fmt: skip


def _surprise(probability: Tensor) -> Tensor:
    """-log, and 1e20 for a probability of 0."""
    return e.where(probability == 0, scalar(1e20, probability.dtype), -e.log(probability))


@composite
def _hard_cross_entropy(input: Tensor, label: Tensor, *, ignore_index: int) -> Tensor:
    column = reshaped(label, [*input.shape[:-1], 1])
    is_chosen = positions(input.shape, input.ndim - 1) == column
    chosen = reshaped(sum_(e.masked(is_chosen, input), axes=(input.ndim - 1,)), column.shape)
    return reshaped(_surprise(e.where(column == ignore_index, scalar(1, input.dtype), chosen)), label.shape)


@op(rows=2)
def cross_entropy(input: Tensor, label: Tensor, soft_label: bool = False, ignore_index: int = -100) -> Tensor:
    """-log of the probability, in the last axis of `input`, of each label; or its mean under a `soft_label`."""
    if soft_label:
        return tensor.sum(label * _surprise(input), -1, keepdim=True)
    if label.shape not in (input.shape[:-1], [*input.shape[:-1], 1]):
        raise ShapeError(f"cross_entropy: labels of shape {label.shape} do not fit probabilities {input.shape}.")
    label = checked("cross_entropy: label", label, input.shape[-1], ignore=ignore_index)
    return _hard_cross_entropy(input, label, ignore_index=ignore_index)


def _floored(logits: Tensor, axis: int) -> Tensor:
    """Logits raised to within 64 of the largest. One that is finite keeps its gradient."""
    shifted = logits - tensor.max(logits.detach(), axis, keepdim=True)
    finite = e.masked(abs(logits.detach()) < math.inf, logits)
    return e.where(shifted < -64, finite - finite.detach() - 64, shifted)


@op
def _softmax_with_cross_entropy(
    logits: Tensor, label: Tensor, soft_label: bool = False, ignore_index: int = -100,
    numeric_stable_mode: bool = True, return_softmax: bool = False, axis: int = -1,
) -> Any:  # fmt: skip
    if soft_label:  # A class that is masked with -inf adds nothing.
        logits = row_wise(_floored, int(axis % logits.ndim > 0), logits, axis)
    options = soft_label, ignore_index, True, return_softmax, axis
    return row_wise(functional.softmax_with_cross_entropy, 2 if axis % logits.ndim else 0, logits, label, *options)


def softmax_with_cross_entropy(
    logits: Tensor, label: Tensor, soft_label: bool = False, ignore_index: int = -100,
    numeric_stable_mode: bool = True, return_softmax: bool = False, axis: int = -1,
) -> Any:  # fmt: skip
    """`cross_entropy` of the softmax along `axis`, and with `return_softmax` that too."""
    loss = _softmax_with_cross_entropy(logits, label, soft_label, ignore_index, numeric_stable_mode, False, axis)
    # A call of its own, so that the probabilities can be exported without the labels.
    return (loss, softmax(logits, axis=axis)) if return_softmax else loss


@op
def sigmoid_cross_entropy_with_logits(
    x: Tensor, label: Tensor, ignore_index: int = -100, name: str | None = None, normalize: bool = False
) -> Tensor:
    """The binary cross-entropy of each logit; with `normalize`, divided by the number that are not ignored."""

    def losses(x: Tensor, label: Tensor) -> Tensor:
        each = functional.binary_cross_entropy_with_logits(x, label, reduction="none")
        return e.masked(label != ignore_index, each)

    if not normalize:
        return row_wise(losses, 2, x, label)
    return like(losses(x, label) / tensor.clip(tensor.sum(e.astype(label != ignore_index, x.dtype)), 1e-5), x)


@op(rows=2)
def square_error_cost(input: Tensor, label: Tensor) -> Tensor:
    """(input - label) squared."""
    return tensor.square(input - label)


@op
def _accuracy(input: Tensor, label: Tensor, k: int) -> list[Tensor]:
    share, *counts = _counted.many(input.detach(), label, k=k)
    return [at_least_1d(share), *(at_least_1d(tensor.cast(count, "int32")) for count in counts)]


def accuracy(
    input: Tensor, label: Tensor, k: int = 1, correct: Tensor | None = None, total: Tensor | None = None
) -> Tensor:
    """The share of rows whose label is among the `k` highest scores. `correct` and `total` receive the counts."""
    share, right, rows = _accuracy(input, label, int(k))
    put(correct, right)
    put(total, rows)
    return share


def auc(
    input: Any, label: Any, curve: str = "ROC", num_thresholds: int = 4095, topk: int = 1, slide_steps: int = 1,
    ins_tag_weight: None = None,
) -> tuple[Any, Any, list[Any]]:  # fmt: skip
    """The AUC of the last column of `input` over all runs, that over the last `slide_steps`, and four histograms."""
    total, recent, state = static.auc(input, label, curve, num_thresholds, topk, slide_steps, ins_tag_weight)
    program = static.default_main_program()
    vars(program)["_histograms"] = (*getattr(program, "_histograms", ()), *state)  # for `Executor.run`
    return total, recent, state
