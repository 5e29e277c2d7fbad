"""Metrics of two classes, from predicted probabilities and labels of 0 or 1."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from proa._engine.ir.errors import RangeError, ShapeError
from proa.metric._metric import Metric, as_array


def _columns(name: str, preds: Any, labels: Any, *, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The last of the `width` predictions for each sample, and its label."""
    preds, labels = as_array(f"{name}.update: preds", preds), as_array(f"{name}.update: labels", labels)
    if preds.size != labels.size * width or (width > 1 and preds.shape[-1:] != (width,)):
        raise ShapeError(
            f"{name}.update: expected preds of shape [N, {width}] and N labels, "
            f"got {list(preds.shape)} and {list(labels.shape)}."
        )
    return preds.reshape(-1, width)[:, -1], labels.ravel()


class _Named(Metric):
    def __init__(self, name: str) -> None:
        self._name = name
        self.reset()

    def name(self) -> str:
        return self._name


class Precision(_Named):
    """Of the samples whose prediction rounds to 1, the share labelled 1. A half rounds up."""

    def __init__(self, name: str = "precision") -> None:
        super().__init__(name)

    def update(self, preds: Any, labels: Any) -> None:
        preds, labels = _columns("Precision", preds, labels, width=1)
        is_right = labels[np.floor(preds + 0.5) == 1] == 1
        self.tp += int(is_right.sum())
        self.fp += int((~is_right).sum())

    def accumulate(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)

    def reset(self) -> None:
        self.tp: int = 0
        self.fp: int = 0


class Recall(_Named):
    """Of the samples labelled 1, the share whose prediction rounds to 1. As in Paddle, a half rounds down."""

    def __init__(self, name: str = "recall") -> None:
        super().__init__(name)

    def update(self, preds: Any, labels: Any) -> None:
        preds, labels = _columns("Recall", preds, labels, width=1)
        is_found = np.rint(preds[labels == 1]) == 1
        self.tp += int(is_found.sum())
        self.fn += int((~is_found).sum())

    def accumulate(self) -> float:
        return self.tp / max(self.tp + self.fn, 1)

    def reset(self) -> None:
        self.tp: int = 0
        self.fn: int = 0


class Auc(_Named):
    """The area under the ROC curve, from probabilities [N, 2] that are counted in `num_thresholds` + 1 buckets."""

    _num_thresholds: int

    def __init__(self, curve: str = "ROC", num_thresholds: int = 4095, name: str = "auc") -> None:
        if curve != "ROC":
            raise ValueError(f"Auc: only curve='ROC' is supported, got {curve!r}.")
        if not isinstance(num_thresholds, numbers.Integral) or num_thresholds < 1:
            raise ValueError(f"Auc: num_thresholds must be a positive integer, got {num_thresholds!r}.")
        self._curve, self._num_thresholds = curve, int(num_thresholds)
        super().__init__(name)

    def update(self, preds: Any, labels: Any) -> None:
        preds, labels = _columns("Auc", preds, labels, width=2)
        buckets = np.trunc(preds.astype(np.result_type(preds, np.float32)) * self._num_thresholds)
        if (bad := preds[~((buckets >= 0) & (buckets <= self._num_thresholds))]).size:
            raise RangeError(f"Auc.update: the probability {bad[0]} is out of range [0, 1]. Apply softmax to logits.")
        np.add.at(self._stat_pos, buckets[labels != 0].astype(np.intp), 1.0)
        np.add.at(self._stat_neg, buckets[labels == 0].astype(np.intp), 1.0)

    def accumulate(self) -> float:
        # The chance that a positive outscores a negative, where sharing a bucket counts a half.
        beaten = np.cumsum(self._stat_neg) - self._stat_neg / 2
        pairs = self._stat_pos.sum() * self._stat_neg.sum()
        return (self._stat_pos * beaten).sum() / pairs if pairs else 0.0  # NumPy's float, as in Paddle

    def reset(self) -> None:
        # Programs read these two to merge the counts of several processes.
        self._stat_pos = np.zeros(self._num_thresholds + 1)
        self._stat_neg = np.zeros(self._num_thresholds + 1)
