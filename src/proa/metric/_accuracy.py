"""Top-k accuracy, found by counting the classes ahead of the label, so that nothing is sorted."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

from proa._core import views
from proa._core.autograd.tape import grad_mode
from proa._core.primitive import composite, composite_many
from proa._core.primitives.elementwise import astype, masked, widened
from proa._core.primitives.movement import positions, reshaped
from proa._core.primitives.reduction import sum_
from proa._core.tensor import Tensor, scalar
from proa._ir import dtypes
from proa._ir.errors import RangeError, ShapeError
from proa.metric._metric import Metric, as_array


def _ranks(name: str, scores: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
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


@composite
def _hits(scores: Tensor, label: Tensor, *, k: int) -> Tensor:
    rank, is_class = _ranks("Accuracy", scores, label)
    places = positions([*rank.shape[:-1], min(k, scores.shape[-1])], rank.ndim - 1, dtypes.int32)
    return astype((rank == places) & is_class, dtypes.float32)


@composite_many
def _accuracy(scores: Tensor, label: Tensor, *, k: int) -> list[Tensor]:
    rank, is_class = _ranks("accuracy", scores, label)
    if not 1 <= k <= scores.shape[-1]:
        raise RangeError(f"accuracy: k={k} is out of range [1, {scores.shape[-1]}] for scores of {scores.shape}.")
    correct = reshaped(sum_(astype((rank < k) & is_class, dtypes.int32), axes=tuple(range(rank.ndim))), [])
    return [astype(correct, dtypes.float32) / max(rank.size, 1), correct, scalar(rank.size, dtypes.int32)]


def _check_tensors(name: str, *values: Any) -> None:
    for value in values:
        if not isinstance(value, Tensor):
            raise TypeError(f"{name}: expected a Tensor, got {type(value).__name__}. Use to_tensor.")


def accuracy(
    input: Tensor,
    label: Tensor,
    k: int = 1,
    correct: Tensor | None = None,
    total: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The share of rows whose label is among the `k` highest scores. `correct` and `total` receive the counts."""
    _check_tensors("accuracy", input, label)
    with grad_mode(False):
        share, *counts = _accuracy.many(input, label, k=int(k))
        for target, count in zip((correct, total), counts):
            if target is not None:
                views.write(target, count._value)
    return share


class Accuracy(Metric):
    """The share of rows whose label is among the k highest scores, for each k in `topk`.

    Of equal scores the lower class comes first. A label that is no class, such as -100, counts as a miss.
    """

    total: list[float]
    count: list[int]

    def __init__(self, topk: Sequence[int] = (1,), name: str | None = None) -> None:
        if not (isinstance(topk, Sequence) and topk and all(isinstance(k, numbers.Integral) and k > 0 for k in topk)):
            raise ValueError(f"Accuracy: topk must be a list of positive integers, such as (1, 5), got {topk!r}.")
        self.topk, self.maxk = topk, int(max(topk))
        stem = name or "acc"
        self._name = [f"{stem}_top{k}" for k in topk] if self.maxk > 1 else [stem]
        self.reset()

    def compute(self, pred: Tensor, label: Tensor, *args: Any) -> Tensor:
        """Rows of `max(topk)` floats, with a 1 at the label's place among the highest scores."""
        _check_tensors("Accuracy.compute", pred, label)
        with grad_mode(False):
            return _hits(pred, label, k=self.maxk)

    def update(self, correct: Any, *args: Any) -> Any:
        """Count what `compute` gave, and return this batch's own accuracy."""
        hits = as_array("Accuracy.update: correct", correct)
        rows, found = math.prod(hits.shape[:-1]), [float(hits[..., :k].sum(dtype="float64")) for k in self.topk]
        self.total = [before + now for before, now in zip(self.total, found)]
        self.count = [before + rows for before in self.count]
        return _shares(found, [rows] * len(found))

    def accumulate(self) -> Any:
        """The accuracy so far, or a list if `topk` has several entries."""
        return _shares(self.total, self.count)

    def reset(self) -> None:
        self.total = [0.0] * len(self.topk)
        self.count = [0] * len(self.topk)

    def name(self) -> list[str]:
        return self._name


def _shares(hits: list[float], rows: list[int]) -> float | list[float]:
    shares = [part / whole if whole else 0.0 for part, whole in zip(hits, rows)]
    return shares if len(shares) > 1 else shares[0]
