"""Top-k accuracy, found by counting the classes ahead of the label, so that nothing is sorted."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

from proa._engine.core import views
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.movement import positions
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._lib.ops import losses
from proa._lib.ops.losses import ranks
from proa.metric._metric import Metric, as_array


@composite
def _hits(scores: Tensor, label: Tensor, *, k: int) -> Tensor:
    rank, is_class = ranks("Accuracy", scores, label)
    places = positions([*rank.shape[:-1], min(k, scores.shape[-1])], rank.ndim - 1, dtypes.int32)
    return astype((rank == places) & is_class, dtypes.float32)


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
        share, *counts = losses.accuracy.many(input, label, k=int(k))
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
